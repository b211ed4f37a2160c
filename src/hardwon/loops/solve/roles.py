"""The roles that think: each call is a fresh context with a typed reply. Code keeps what fits its limits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field

from hardwon.core.data import normalise
from hardwon.core.errors import UnusableReply
from hardwon.core.masking import mask
from hardwon.core.text import clip, one_line
from hardwon.loops.solve.generated import can_fail
from hardwon.loops.solve.notes import notes, sentences
from hardwon.loops.solve.state import Approach, Difficulty, State, Task, Test
from hardwon.models.client import ModelClient
from hardwon.models.prompts import load_prompt
from hardwon.runs.events import Caution
from hardwon.runs.run import Run

ROLES = ("planner", "ideator", "tester", "manager", "judge")

Reply = TypeVar("Reply", bound=BaseModel)

_MOST_PLANNED, _LONGEST_PLAN, _MOST_SENTENCES = 6, 4000, 6
_MOST_APPROACHES, _MOST_EDGE_CASES, _MOST_PROPERTIES = 5, 8, 2
_CODE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)


def _between(least: int, most: int) -> object:
    """Servers that enforce the schema hold the model to it. Of a longer list, code takes the start."""
    return Field(min_length=least, json_schema_extra={"maxItems": most})


class Planned(BaseModel):
    desc: str
    difficulty: Difficulty
    value: int
    needs: list[int]
    check: str | None


class Plan(BaseModel):
    plan: str
    tasks: Annotated[list[Planned], _between(3, _MOST_PLANNED)]


class Ideas(BaseModel):
    core_difficulty: str
    approaches: Annotated[list[Approach], _between(3, _MOST_APPROACHES)]


class Written(BaseModel):
    description: str
    code: str


class Tests(BaseModel):
    language: Literal["python", "javascript", "shell"]
    edge_cases: Annotated[list[Written], _between(3, _MOST_EDGE_CASES)]
    properties: Annotated[list[Written], _between(1, _MOST_PROPERTIES)]


class Review(BaseModel):
    root_cause: str
    wrong_assumption: str
    signal: str
    do_instead: str
    score: int
    difficulty: Difficulty
    findings: str


class Ruling(BaseModel):
    reason: str
    test_is: Literal["right", "wrong"]


class Comparison(BaseModel):
    defects_of_the_worse: Annotated[list[str], Field(json_schema_extra={"maxItems": 3})]
    better: Literal["A", "B", "unsure"]


@dataclass(frozen=True)
class Roles:
    """A role that has no model, or gives no usable reply, returns nothing, and the solve goes on without."""

    run: Run
    models: Mapping[str, ModelClient]
    state: State
    project: str
    """Its files, as far as they fit a prompt."""
    experience: Sequence[str]
    """Matching workflows and recalled lessons."""
    other_ideator: bool
    """Whether a hard task may take its ideas from another of the run's models."""

    async def plan(self) -> tuple[str, list[Task]]:
        if (reply := await self._ask("planner", Plan)) is None:
            return "", []
        tasks = [
            Task(
                id=number,
                desc=one_line(_prose(one.desc), 600),
                difficulty=one.difficulty,
                value=one.value,
                needs=[needed for needed in one.needs if 0 < needed < number],
                check=(one.check or "").replace("\0", "").strip() or None,
            )
            for number, one in enumerate(reply.tasks[:_MOST_PLANNED], 1)
        ]
        said = sentences(_prose(reply.plan))
        said += [f"Task {task.id}: {task.desc.rstrip('.')}." for task in tasks[: max(0, 3 - len(said))]]
        return clip(" ".join(said[:_MOST_SENTENCES]), _LONGEST_PLAN - 1), tasks

    async def ideate(self) -> tuple[str, list[Approach]]:
        """Only approaches that are not in the notes already."""
        if (reply := await self._ask("ideator", Ideas)) is None:
            return "", []
        seen = {normalise(text) for one in self.state.approaches for text in (one.name, one.idea)}
        fresh = []
        for one in reply.approaches[:_MOST_APPROACHES]:
            approach = Approach(
                name=one_line(_prose(one.name), 60), idea=_prose(one.idea), pitfalls=_prose(one.pitfalls)
            )
            if approach.name and seen.isdisjoint(
                marks := {normalise(approach.name), normalise(approach.idea)}
            ):
                seen |= marks
                fresh.append(approach)
        return _prose(reply.core_difficulty), fresh

    async def write_tests(self, solution: str = "") -> list[Test]:
        """Apart from any solution; or, given its patch, aimed at what that may get wrong."""
        if (reply := await self._ask("tester", Tests, solution=solution)) is None:
            return []
        kinds: list[tuple[Literal["edge case", "property"], list[Written]]] = [
            ("edge case", reply.edge_cases[:_MOST_EDGE_CASES]),
            ("property", reply.properties[:_MOST_PROPERTIES]),
        ]
        known = {test.code for test in self.state.tests}
        written = {one.code: (kind, one) for kind, some in kinds for one in some if one.code not in known}
        usable = [pair for code, pair in written.items() if can_fail(reply.language, code)]
        return [
            Test(
                name=f"test_{n}",
                kind=kind,
                description=one_line(one.description, 300),
                language=reply.language,
                code=one.code,
            )
            for n, (kind, one) in enumerate(usable, len(self.state.tests) + 1)
        ]

    async def review(
        self, task: Task, approach: str, patch: str, report: str, feedback: str
    ) -> Review | None:
        return await self._ask(
            "manager", Review, task=task, approach=approach, patch=patch, report=report, feedback=feedback
        )

    async def rule(self, test: Test, output: str) -> Ruling | None:
        """The judge sees neither the solution nor who wrote the test."""
        return await self._ask("judge", Ruling, "ruling", test=test, output=output)

    async def compare(self, first: str, second: str) -> Comparison | None:
        return await self._ask("judge", Comparison, "comparison", first=first, second=second)

    async def _ask(self, role: str, kind: type[Reply], file: str = "", **values: object) -> Reply | None:
        if role not in self.models:
            return None
        shared = {"state": self.state, "notes": notes(self.state), "project": self.project}
        prompt = load_prompt(__package__, file or role).render(**shared, experience=self.experience, **values)
        try:
            return await self._model(role).typed(prompt, kind)
        except UnusableReply as error:
            self.run.emit(Caution(f"{error} The solve goes on without it."))
            return None

    def _model(self, role: str) -> ModelClient:
        """A model that is not the worker's is less likely to share its blind spots."""
        if role == "ideator" and self.other_ideator and self.state.difficulty == "hard":
            workers = self.models.get("worker", self.models[role]).spec
            others = (model for model in (self.models[role], *self.models.values()) if model.spec != workers)
            return next(others, self.models[role]).playing(role)
        return self.models[role]


def _prose(text: str) -> str:
    return " ".join(_CODE.sub(" ", mask(text)).split())
