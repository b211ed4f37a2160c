"""All that a solve knows. The ledger's files are written from it, and a resumed solve reads it back."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from hardwon.sandbox.change import Change

Difficulty = Literal["easy", "medium", "hard"]

ITERATIONS: dict[Difficulty, int] = {"easy": 2, "medium": 6, "hard": 12}
MOST_TASKS = 12
GREEN = 10
PATIENCE = 2
"""Attempts without progress, after which an approach is left."""

StoredChange = Annotated[
    Change,
    PlainValidator(lambda value: value if isinstance(value, Change) else Change.from_json(value)),
    PlainSerializer(Change.to_json),
]


class Approach(BaseModel):
    name: str
    idea: str
    pitfalls: str


class Reflection(BaseModel):
    model_config = ConfigDict(frozen=True)
    task: int
    approach: str
    root_cause: str
    wrong_assumption: str
    signal: str
    do_instead: str


class Test(BaseModel):
    """One that a model wrote. It is a program that exits with 0 if it passes."""

    name: str = Field(pattern=r"^\w+$")
    kind: Literal["edge case", "property"]
    description: str
    language: Literal["python", "javascript", "shell"]
    code: str
    struck: str | None = None
    """The judge's reason, if the test was ruled wrong."""
    upheld: list[str] = []
    """Hashes of the failures on which it was ruled right."""


class Scored(BaseModel):
    """A state of the project, and how far it got: from 0 to 10, which is green."""

    change: StoredChange = Field(default_factory=Change)
    score: int = 0
    passed: int = 0
    """The user's tests, where the check counts them."""
    feedback: str = ""


class Branch(BaseModel):
    """One approach to a task, at its best state so far."""

    approach: str
    at: Scored
    idle: int = 0
    last_brief: str = ""

    @property
    def open(self) -> bool:
        return self.idle < PATIENCE


class Task(BaseModel):
    id: int
    desc: str
    status: Literal["pending", "done", "failed"] = "pending"
    difficulty: Difficulty
    value: int = 3
    result: str = ""
    needs: list[int] = []
    check: str | None = None
    """A command that shows this task alone to be done, where the user's check does not."""
    iterations: int = 0
    branches: list[Branch] = []


class State(BaseModel):
    format: Literal[1] = 1
    task: str
    check: str
    plan: str = ""
    tasks: list[Task] = []
    core_difficulty: str = ""
    approaches: list[Approach] = []
    ideations: int = 0
    tests: list[Test] = []
    test_rounds: int = 0
    findings: str = ""
    reflections: list[Reflection] = []
    current: Scored = Scored()
    """With the work of all finished tasks."""
    best: Scored = Scored()
    made_from: dict[str, str] = {}
    """For each changed file, a hash of what it was. If that has moved, the change no longer fits."""
    attempts: int = 0
    checkpoints: int = 0

    @property
    def difficulty(self) -> Difficulty:
        """The hardest task sets the run's phases."""
        return max((task.difficulty for task in self.tasks), key=ITERATIONS.__getitem__, default="easy")

    @property
    def pending(self) -> list[Task]:
        return [task for task in self.tasks if task.status == "pending"]

    @property
    def live_tests(self) -> list[Test]:
        return [test for test in self.tests if test.struck is None]

    def next_task(self) -> Task | None:
        """The most valuable that waits for no other."""
        waiting = {task.id for task in self.pending}
        ready = [task for task in self.pending if waiting.isdisjoint(task.needs)] or self.pending
        return max(ready, key=lambda task: task.value, default=None)

    def changes(self) -> list[Change]:
        branches = (branch.at for task in self.tasks for branch in task.branches)
        return [scored.change for scored in (self.current, self.best, *branches)]
