"""ace-framework's pipeline: the teacher is its reflector and its skill manager, and the student its agent.

Its built-in agent does not suit a small model. The model cannot call the tool that the answer goes through,
and under a JSON schema it copies the samples in that agent's prompt. So the student is an agent of our own,
which the pipeline allows. It gets the skillbook and the instructions, and gives a bare answer.
"""

import itertools
import logging
import os
import sys

from ace import ACE, EnvironmentResult, Reflector, Sample, Skillbook, SkillManager, TaskEnvironment
from ace.core.outputs import AgentOutput
from job import chat, finish, grade, job, out_of_tokens, student


class NoReplyError(Exception):
    """The student's server turned the prompt down, as it does once the skillbook outgrows the context."""


class Student:
    def __init__(self, url):
        self.ask = student(url, refused=None)

    def generate(self, *, question, context, skillbook, **_):
        system = f"{skillbook.as_prompt()}\n\n{context}".strip()
        if (reply := self.ask(chat(system, question))) is None:
            raise NoReplyError
        return AgentOutput(reasoning="", final_answer=reply)

    def answer(self, text, skillbook):
        """Return the answer, or None if there was no reply."""
        try:
            return self.generate(question=text, context=job.instructions, skillbook=skillbook).final_answer
        except NoReplyError:
            return None


class Graded(TaskEnvironment):
    def evaluate(self, sample, agent_output):
        score, feedback = grade(sample.ground_truth, agent_output.final_answer)
        return EnvironmentResult(feedback, sample.ground_truth, {"accuracy": score})


def count_failure(record):
    """Its skill manager only logs a failure, and the case's result does not show it."""
    details["failed_updates"] += record.levelno >= logging.ERROR
    return True


def learn():
    """Learn case by case, in epochs, and return the last skillbook that fits the student's context."""
    agent, settings = Student(job.learning_url), {"timeout": job.patience}
    runner = ACE.from_roles(
        agent=agent,
        reflector=Reflector("openai-chat:reflector", model_settings=settings),
        skill_manager=SkillManager("openai-chat:manager", model_settings=settings),
        environment=Graded(),
    )
    fitted, cases = Skillbook(), itertools.cycle(job.train)
    while not out_of_tokens():
        (text, expected), before = next(cases), runner.skillbook.clone()
        [result] = runner.run([Sample(text, job.instructions, expected)])
        if isinstance(result.error, NoReplyError):
            return fitted
        fitted = before
        details["cases"] += 1
        details["failed_updates"] += bool(result.error)
        print(f"Case {details['cases']}: {len(runner.skillbook.skills())} skills", result.error or "")
        if details["failed_updates"] == details["cases"] == 3:
            sys.exit("Its reflector or its skill manager failed on each of the first cases.")
    longest = max((text for text, _ in job.train), key=len)
    return fitted if agent.answer(longest, runner.skillbook) is None else runner.skillbook


# The skill manager's search asks LiteLLM for embeddings, which reads these too.
os.environ.update(dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{job.learning_url}/v1"))
os.environ["OPENAI_API_KEY"] = "none"
details = {"cases": 0, "failed_updates": 0}
logging.getLogger("ace.implementations.skill_manager").addFilter(count_failure)
skillbook, tested = learn(), Student(job.test_url)
finish(
    lambda text: tested.answer(text, skillbook) or "",
    skillbook.as_prompt(),
    ["ace-framework", "pydantic-ai-slim"],
    skills=len(skillbook.skills()),
    **details,
)
