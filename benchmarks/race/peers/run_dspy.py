"""DSPy's MIPROv2 on one typed `Predict`, with the teacher writing both instructions and demonstrations.

That is how its tutorials pair a small model with a large one. It makes the whole run of `auto="medium"`, and
then more trials if some of the allowance is left.
"""

import json
from typing import Literal

import dspy
import optuna
from dspy.utils.exceptions import AdapterParseError
from job import finish, grade, job, out_of_tokens

MEDIUM_TRIALS = 18
MOST_TRIALS = 200
"""A trial that repeats another is answered from DSPy's cache, so the tokens alone might never end the run."""


class Served(dspy.LM):
    """DSPy sends a schema only to the models that it knows. llama.cpp enforces one with a grammar."""

    supports_response_schema = True

    @property
    def supported_params(self):
        return super().supported_params | {"response_format"}


class UntilSpent(dspy.MIPROv2):
    """MIPROv2 has no limit on tokens, so this one looks at them before each trial."""

    def _set_num_trials_from_num_candidates(self, *_):
        return MOST_TRIALS

    def _select_and_insert_instructions_and_demos(self, program, instructions, demos, trial, *rest):
        if out_of_tokens() and trial.number > MEDIUM_TRIALS:
            trial.study.stop()
            raise optuna.TrialPruned
        return super()._select_and_insert_instructions_and_demos(program, instructions, demos, trial, *rest)


def model(url, role, **settings):
    server = {"api_base": f"{url}/v1", "api_key": "none", "timeout": job.patience}
    return Served(f"openai/{role}", model_type="chat", **server, **settings)


def examples(cases):
    return [dspy.Example(text=text, answer=expected).with_inputs("text") for text, expected in cases]


def answer(text):
    try:
        return program(text=text).answer
    except (AdapterParseError, dspy.LMError):
        return ""


# Where the instructions list the answers, a user of DSPy would make them the type of the output.
labels = sorted({expected for _, expected in job.train})
kind = Literal[tuple(labels)] if all(label in job.instructions for label in labels) else str
signature = dspy.Signature(
    {"text": (str, dspy.InputField()), "answer": (kind, dspy.OutputField())}, job.instructions
)

dspy.configure(lm=model(job.learning_url, "student", temperature=0), adapter=dspy.JSONAdapter())
optimiser = UntilSpent(
    metric=lambda example, prediction, trace=None: grade(example.answer, prediction.answer)[0],
    prompt_model=model(job.learning_url, "proposer"),
    teacher_settings={"lm": model(job.learning_url, "demonstrator")},
    auto="medium",
    num_threads=job.threads,
    max_errors=10**6,
)
program = optimiser.compile(
    dspy.Predict(signature), trainset=examples(job.train), valset=examples(job.validation)
)
program.set_lm(model(job.test_url, "student", temperature=0, cache=False))
learned = {"instructions": program.signature.instructions, "demos": [dict(demo) for demo in program.demos]}
finish(
    answer,
    json.dumps(learned, indent=2),
    ["dspy", "optuna"],
    trials=len(program.candidate_programs) - 1,
    demos=len(program.demos),
    validation=program.score / 100,
)
