"""The scorers that `--score` can name, apart from `check`, which is in `coding/`."""

import copy
import inspect
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, ClassVar

from pydantic import BaseModel, Field, create_model

from hardwon.agents.python import needs_its_thread, remedy_for_place
from hardwon.cases.assertions import holds_assertions, is_assertion, plain_answer
from hardwon.cases.case import Case
from hardwon.core.data import Json, as_text, digest
from hardwon.core.errors import CaseFault, InputError, ScorerFailed, UnusableReply
from hardwon.core.event_loops import CalledInTheWrongPlace
from hardwon.core.images import images_in
from hardwon.core.masking import mask
from hardwon.core.tasks import call_function
from hardwon.core.text import count, one_line
from hardwon.evaluation.assertions import check_assertions, objection
from hardwon.evaluation.judge import Judge, to_grade
from hardwon.evaluation.matching import MATCHERS, Score, accepted_answers
from hardwon.evaluation.numbers import is_number
from hardwon.evaluation.returned import read_score
from hardwon.evaluation.rubrics import UNIT, Scale, scale_of
from hardwon.evaluation.structures import parsed
from hardwon.models.messages import Prompt
from hardwon.models.profile import Profile
from hardwon.models.prompts import PromptFile, load_prompt
from hardwon.models.user_errors import sort_user_error
from hardwon.playbook import Guidance
from hardwon.run import Run
from hardwon.sandbox.process import run_command
from hardwon.user_code import code_identity, describe, import_object, spec_of, stored_name

_JUDGED_CHARACTERS = 60_000
"""The most that a judge reads of the instructions, and of the steps."""


@dataclass(frozen=True)
class Context:
    """What a scorer may look at besides the case and the output."""

    instructions: str
    """The user's own, filled for the case. An edit must not change what its answers are graded against."""
    steps: Sequence[Json]
    """What the agent did on the way."""
    returned: Any
    """The object that a function returned, or else the output."""
    forms: Sequence[Json] = ()
    """Other ways to write that object as JSON."""


@dataclass(frozen=True)
class Scorer:
    """Gives an answer a score from 0 to 1, with feedback. It can be sent to another machine."""

    spec: Any
    """What the user gave: text, or a function."""
    reason: str = field(default="", kw_only=True, compare=False)
    """Why this is the run's scorer, for its plan."""
    is_default: bool = field(default=False, kw_only=True, compare=False)
    """Whether it was chosen from the expected answers."""
    advised: set[str] = field(default_factory=set, init=False, compare=False)
    """The advice of its scores that the user has had."""
    roles: ClassVar[Sequence[str]] = ()
    """The roles whose models it calls, once each."""

    @property
    def name(self) -> str:
        """Its spec, as a run stores it."""
        return str(stored_name(self.spec))

    @property
    def version(self) -> Json:
        """What has to stay the same for two of its scores to be compared."""
        return code_identity(self.spec)

    @property
    def takes_the_object(self) -> bool:
        """Whether it needs the agent's own object, which no journal can hold."""
        return False

    def require_scorable(self, cases: Sequence[Case]) -> None:
        """Refuse, before anything is spent, what it would not be able to score."""

    def describe(self) -> list[str]:
        """Return the lines that a plan needs besides its name."""
        return []

    def right_answer(self, case: Case) -> Json:
        """Return an answer that a worked example or a teacher may show as right, or None if none is known."""
        return plain_answer(case)

    def identity(self, run: Run) -> str | None:
        """Return a hash of all that decides a score, if a score costs money and may be reused."""
        return None

    async def score(self, run: Run, case: Case, output: Json, context: Context) -> Score:
        """Score one answer."""
        raise NotImplementedError


class MatchScorer(Scorer):
    """Compares the output with the expected answer."""

    def require_scorable(self, cases: Sequence[Case]) -> None:
        if any(holds_assertions(case.expected) for case in cases):
            raise InputError(
                f"The expected values are promptfoo's assertions, which the scorer {self.spec} would take "
                "for answers. Give --score assert."
            )
        self._require(cases, "an expected answer", lambda value: value is not None and value != "")
        if self.spec == "number":
            self._require(cases, "an expected number (with commas only between thousands)", is_number)
        if self.spec in ("json", "json-ordered"):
            self._require(cases, "an expected JSON object or list", lambda value: parsed(value) is not None)
        if self.spec == "any":
            self._require(cases, "an accepted answer", lambda value: bool(accepted_answers(value)))

    def right_answer(self, case: Case) -> Json:
        return accepted_answers(case.expected)[0] if self.spec == "any" else case.expected

    async def score(self, run: Run, case: Case, output: Json, context: Context) -> Score:
        scores = (MATCHERS[self.spec](case.expected, form) for form in (output, *context.forms))
        return max(scores, key=lambda score: score.value)

    def _require(self, cases: Sequence[Case], what: str, holds: Callable[[Json], bool]) -> None:
        if lacking := [(place, case) for place, case in enumerate(cases, 1) if not holds(case.expected)]:
            place, case = lacking[0]
            raise InputError(
                f"The scorer {self.spec} needs {what}, which is missing from {count(len(lacking), 'case')}; "
                f'the first is case {place}, "{_brief(case.input)}". Fill it in, or choose another --score.'
            )


class AssertionScorer(Scorer):
    """`assert`: the expected values are promptfoo's assertions."""

    def require_scorable(self, cases: Sequence[Case]) -> None:
        for place, case in enumerate(cases, 1):
            if problem := objection(case.expected):
                raise InputError(
                    f"Case {place} {problem}. Change it, or give another scorer: --score judge:RUBRIC, "
                    "py:MODULE:NAME or cmd:COMMAND."
                )

    def right_answer(self, case: Case) -> Json:
        is_answer = not isinstance(case.expected, list) and not is_assertion(as_text(case.expected))
        return case.expected if is_answer else None

    async def score(self, run: Run, case: Case, output: Json, context: Context) -> Score:
        return check_assertions(case.expected, output)


class Grade(BaseModel):
    feedback: str
    score: float = Field(ge=0, le=1)


@dataclass(frozen=True)
class JudgeScorer(Scorer):
    """`judge:RUBRIC`: a model grades the output."""

    reads_context: bool = True
    """False in a run that release 0.1.0 started, whose cases all have to be graded in the same way."""
    judge: Judge | None = field(default=None, compare=False)
    """What `calibrate` has taught it, and measured of it."""
    roles = ("judge",)

    @property
    def rubric(self) -> str:
        """What the judge is told to look for."""
        return str(self.spec).removeprefix("judge:")

    @cached_property
    def scale(self) -> Scale:
        """The grades that the rubric asks for."""
        return scale_of(self.rubric)

    @property
    def taught(self) -> list[str]:
        """A hash of what it has been taught, in a list that is empty if that is nothing."""
        return [self.judge.version] if self.judge and self.judge.version else []

    @property
    def version(self) -> Json:
        return [code_identity(self.spec), *self.taught] if self.taught else code_identity(self.spec)

    def describe(self) -> list[str]:
        if self.scale == UNIT:
            return []
        return [
            f"The rubric has its own scale: {self.scale.worst:g} scores 0%, and {self.scale.best:g} scores "
            "100%. If that is wrong, add a line such as `Scale: 0 to 1` to it, with the worst grade first."
        ]

    def identity(self, run: Run) -> str | None:
        spec = run.models["judge"].spec
        is_reusable = spec.repeatable and self.reads_context
        return digest(spec.identity, self.rubric, self._prompt.hash, *self.taught) if is_reusable else None

    async def score(self, run: Run, case: Case, output: Json, context: Context) -> Score:
        asked = to_grade(case.input, output, case.expected, context.steps)
        grade = await self.grade(
            run, case, output, context, self.judge.guidance(asked) if self.judge else Guidance()
        )
        return _checked((self.scale.share(grade.score), grade.feedback), self.name)

    async def grade(self, run: Run, case: Case, output: Json, context: Context, guidance: Guidance) -> Grade:
        """Return the grade on the rubric's scale. `guidance` has the lessons and any edited rubric."""
        worst, best = (f"{grade:g}" for grade in self.scale)
        rubric = guidance.instructions or self.rubric
        prompt = self._prompt.render(rubric=rubric, case=case, output=output, worst=worst, best=best)
        prompt, judge = _with_lessons(prompt, guidance), run.models["judge"]
        if self.reads_context:
            prompt = _with_context(prompt, context, judge.profile)
        if judge.profile.supports_images:
            prompt = prompt.showing(images_in([case.input, output]))
        try:
            return await judge.typed(prompt, _grade_on(self.scale))
        except UnusableReply as error:
            raise CaseFault(f"{error} If that goes on, use a stronger --role judge=SPEC.") from error

    @property
    def _prompt(self) -> PromptFile:
        return load_prompt(__package__, "judge" if self.scale == UNIT else "judge_on_scale")


def _with_lessons(prompt: Prompt, guidance: Guidance) -> Prompt:
    """Add what the judge has been taught. The lessons that every answer gets go where caches find them."""
    if not guidance:
        return prompt
    parts = (
        prompt.stable,
        load_prompt(__package__, "judge_lessons").block("system"),
        str(Guidance(guidance.general)),
    )
    return replace(prompt, stable="\n\n".join(filter(None, parts)), varying=str(Guidance(guidance.specific)))


def _with_context(prompt: Prompt, context: Context, judge: Profile) -> Prompt:
    """Put the instructions and the steps before the answer, as far as they fit the judge's context."""
    limit = judge.characters(0.2, _JUDGED_CHARACTERS)
    steps, most = list(context.steps), limit // 200
    if len(steps) > most:
        steps[most // 2 : -(most // 2)] = [f"({len(steps) - most // 2 * 2} steps are left out.)"]
    fits = sum(len(as_text(step)) for step in steps) <= limit
    shown = load_prompt(__package__, "judge_context").block(
        "user",
        instructions=context.instructions,
        steps=steps,
        limit=limit,
        step_limit=limit if fits else limit // len(steps),
    )
    *earlier, last = prompt.turns
    return replace(prompt, turns=(*earlier, replace(last, text=f"{shown}\n{last.text}".lstrip("\n"))))


@cache
def _grade_on(scale: Scale) -> type[Grade]:
    if scale == UNIT:
        return Grade
    return create_model("Grade", __base__=Grade, score=(float, Field(ge=min(scale), le=max(scale))))


class PythonScorer(Scorer):
    """`py:MODULE:NAME`, or a function of a case and an output. Further parameters name what else it wants."""

    @property
    def takes_the_object(self) -> bool:
        return "returned" in self._wanted

    def require_scorable(self, cases: Sequence[Case]) -> None:
        if not callable(self._function):
            raise InputError(f"The scorer {self.name} is no function.")

    async def score(self, run: Run, case: Case, output: Json, context: Context) -> Score:
        return await run.user_calls.patiently("scorer", partial(self._score, run, case, output, context))

    async def _score(self, run: Run, case: Case, output: Json, context: Context) -> Score:
        name = self.spec if isinstance(self.spec, str) else spec_of(self.spec)
        call = partial(self._call, case, output, context)
        try:
            try:
                returned = await call(here=run.config.jobs == 1)
            except Exception as error:
                if run.config.jobs == 1 or not needs_its_thread(error):
                    raise
                returned = await call(here=True)
        except CalledInTheWrongPlace:
            raise
        except (Exception, SystemExit) as error:
            if remedy := remedy_for_place(error):
                raise ScorerFailed(
                    f"The scorer {mask(name)} raised {describe(error).rstrip('.')}. {remedy}"
                ) from error
            if failure := sort_user_error(error):
                raise failure.fault(f"The scorer's provider failed: {describe(error)}") from error
            raise _failed(name, f"raised {describe(error)}") from error
        return _checked(returned, name)

    async def _call(self, case: Case, output: Json, context: Context, *, here: bool) -> Any:
        offered = vars(replace(context, steps=copy.deepcopy(list(context.steps))))
        wanted = {name: offered[name] for name in self._wanted}
        function = partial(self._function, **wanted) if wanted else self._function
        return await call_function(function, copy.deepcopy(case), copy.deepcopy(output), here=here)

    @cached_property
    def _wanted(self) -> list[str]:
        """A parameter with a default of its own, such as `steps=3`, is meant for something else."""
        try:
            parameters = list(inspect.signature(self._function).parameters.values())[2:]
        except ValueError:
            return []
        return [
            parameter.name
            for parameter in parameters
            if parameter.name in ("steps", "instructions", "returned")
            and parameter.default in (parameter.empty, None, "", (), [])
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker imports the function for itself."""
        return PythonScorer, (self.spec,)

    @cached_property
    def _function(self) -> Any:
        return import_object(self.spec) if isinstance(self.spec, str) else self.spec


class CommandScorer(Scorer):
    """`cmd:COMMAND`: it reads the case and the output as JSON, and its last line is the score."""

    async def score(self, run: Run, case: Case, output: Json, context: Context) -> Score:
        stdin = {"case": {**case.extra, "input": case.input, "expected": case.expected}, "output": output}
        stdin |= {name: told for name in ("steps", "instructions") if (told := getattr(context, name))}
        command = self.spec.removeprefix("cmd:")
        finished = await run_command(command, json.dumps(stdin) + "\n", timeout=run.config.timeout)
        if finished.problem:
            raise _failed(self.spec, finished.problem)
        if (document := parsed(finished.stdout)) is not None:
            return _checked(document, self.spec)
        above, _, last_line = finished.stdout.strip().rpartition("\n")
        score = _checked(parsed(last_line) or last_line, self.spec)
        return score._replace(feedback=f"{above.strip()}\n{score.feedback}".strip())


SCORERS: dict[str, type[Scorer]] = {
    **dict.fromkeys(MATCHERS, MatchScorer),
    "assert": AssertionScorer,
    "judge:": JudgeScorer,
    "py:": PythonScorer,
    "cmd:": CommandScorer,
}
"""By their spec, or by its start where more follows."""


def named_scorer(spec: object) -> Scorer:
    """Return the scorer that a spec names."""
    if callable(spec):
        return PythonScorer(spec)
    kind, colon, rest = str(spec).partition(":")
    if kind + colon not in SCORERS or (colon and not rest.strip()):
        forms = ", ".join([*MATCHERS, "assert", "check", "judge:RUBRIC", "py:MODULE:NAME"])
        raise InputError(f"Unknown scorer {spec!r}. Give {forms} or cmd:COMMAND.")
    return SCORERS[kind + colon](spec)


def _checked(returned: Any, scorer: str) -> Score:
    if (score := read_score(returned)) is None:
        raise _failed(scorer, f"gave {_brief(repr(returned))}, which is not a score from 0 to 1")
    return score


def _failed(scorer: str, what: str) -> ScorerFailed:
    return ScorerFailed(f"The scorer {mask(scorer)} {what}. Fix the scorer.")


def _brief(value: Json) -> str:
    return one_line(mask(as_text(value)), 80)
