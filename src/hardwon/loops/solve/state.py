"""Everything that a solve knows. It is stored as `state.json`, so its field names must not change."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from hardwon.core.masking import mask
from hardwon.sandbox.change import Change

Difficulty = Literal["easy", "medium", "hard"]
Language = Literal["python", "javascript", "shell"]
TestKind = Literal["edge case", "property"]

ITERATIONS: dict[Difficulty, int] = {"easy": 2, "medium": 6, "hard": 12}
"""How many iterations a task of each difficulty gets."""
GREEN = 10
"""The score of a change that passes all checks."""
WHOLE_TASK = "The whole task."
"""The description of a task that stands for all the work."""

BEST_SO_FAR = "the best change so far"
"""The approach of a branch that goes on from where an earlier run ended."""

_MAX_FINDINGS_WORDS = 160
_PATIENCE = 2
"""After this many attempts without progress, an approach is abandoned."""

_StoredChange = Annotated[
    Change,
    PlainValidator(lambda value: value if isinstance(value, Change) else Change.from_json(value)),
    PlainSerializer(Change.to_json),
]


class Approach(BaseModel):
    """One way to do a task."""

    name: str
    idea: str
    pitfalls: str
    value: int = 0
    """How promising the ideator or the manager finds it, from 0 to 9."""
    task: int | None = None
    """The id of the task that it is for. With None it is for every task."""


class Reflection(BaseModel):
    """What a failed attempt teaches the next worker."""

    model_config = ConfigDict(frozen=True)
    task: int
    approach: str
    root_cause: str
    wrong_assumption: str
    signal: str
    """What in the checks' output shows the failure."""
    do_instead: str


class Test(BaseModel):
    """A test that a model wrote: a program that exits with 0 if it passes."""

    name: str = Field(pattern=r"^\w+$")
    kind: TestKind
    description: str
    language: Language
    code: str
    struck: str | None = None
    """The judge's reason, if the test was ruled wrong."""
    upheld: list[str] = []
    """The hashes of the failures on which the test was ruled right."""


class ScoredChange(BaseModel):
    """A change, and how far it got."""

    change: _StoredChange = Field(default_factory=Change)
    score: int = 0
    """From 0 to `GREEN`."""
    passed: int = 0
    """How many of the user's tests pass, if the check counts them."""
    feedback: str = ""

    @property
    def rank(self) -> tuple[int, int]:
        """The key by which changes are compared. Higher is better."""
        return self.score, self.passed


class Branch(BaseModel):
    """The work on a task by one approach."""

    approach: str
    at: ScoredChange
    """The best change of this approach, from which its next worker starts."""
    idle: int = 0
    """How many attempts in a row have made no progress."""
    last_brief: str = ""
    """A hash of the approach and the reflections that its last worker got."""
    value: int | None = None
    """The manager's score of its last attempt, from 0 to 9."""
    abandoned: bool = False
    """Whether it is a dead end: the manager said so, or its worker repeated a failed change."""

    @property
    def open(self) -> bool:
        """Whether the approach is still worth an attempt."""
        return self.idle < _PATIENCE and not self.abandoned


class Task(BaseModel):
    """One part of the work, as the planner split it."""

    id: int
    desc: str
    status: Literal["pending", "done", "failed"] = "pending"
    difficulty: Difficulty
    value: int = 3
    """How much it moves the whole work, from 1 to 5."""
    result: str = ""
    needs: list[int] = []
    """The ids of the tasks that it builds on."""
    check: str | None = None
    """A command that shows this task to be done, where the user's check does not."""
    iterations: int = 0
    branches: list[Branch] = []
    shown_by_check: bool = True
    """Whether it is done once all checks pass, even if no worker has had it. That holds for the whole task,
    and for the plans of release 0.1.0, whose planner gave no check to a task that the user's would show."""
    asked_for: bool = True
    """Whether the user's text asks for it. If so, the manager cannot drop it."""
    ideations: int = 0
    failed_changes: list[str] = []
    """The ids of the changes that have failed at it."""
    repeats: int = 0
    """How many iterations in a row have brought only changes that had failed before."""
    unchanged: bool = False
    """Whether its worker found nothing left to change. The manager then drops it or reopens it."""
    reopened: list[str] = []
    """Why it was reopened, each time."""
    revision: int = 0
    """The state's revision at which it was done."""
    replaced: _StoredChange = Field(default_factory=Change)
    """The files that its work changed, as they were before. This is what undoes it."""
    risks: list[str] = []
    """How its work could be wrong, according to its worker."""
    parts: list[int] = []
    """The ids of the tasks into which it was split."""

    def start_again(self) -> None:
        """Make it pending, with all its iterations."""
        self.status, self.unchanged, self.branches = "pending", False, []
        self.iterations = self.ideations = self.repeats = 0


class Workflow(BaseModel):
    """What a verified solution teaches about similar tasks in the same project."""

    use_when: str
    steps: list[str]
    avoid: list[str]


class State(BaseModel):
    """The plan, the notes and the changes of a solve. A later run with the same task continues from it."""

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
    current: ScoredChange = ScoredChange()
    """The work of all finished tasks."""
    best: ScoredChange = ScoredChange()
    made_from: dict[str, str] = {}
    """A hash of the original of each changed file. If the original changes, the change no longer fits."""
    attempts: int = 0
    checkpoints: int = 0
    removed: list[Task] = []
    """The tasks that the manager has dropped or split. The `result` of each says why."""
    plan_changes: int = 0
    """How often the manager has changed the plan, since the user last asked for more."""
    final_reviews: int = 0
    """How many more times the manager may review the finished work."""
    revision: int = 0
    """How often `current` has changed."""
    best_revision: int = 0
    """The revision on which `best` was built."""
    draws: int = 0
    """How many whole answers have been drawn for a small task."""
    workflow: Workflow | None = None

    @property
    def difficulty(self) -> Difficulty:
        """The difficulty of the hardest task, which decides the phases of the run."""
        return max((task.difficulty for task in self.tasks), key=ITERATIONS.__getitem__, default="easy")

    @property
    def pending(self) -> list[Task]:
        """The tasks that are neither done nor failed."""
        return [task for task in self.tasks if task.status == "pending"]

    @property
    def unfinished(self) -> list[Task]:
        """The tasks that are not done."""
        return [task for task in self.tasks if task.status != "done"]

    @property
    def all_done(self) -> bool:
        """Whether there is a plan, and every task in it is done."""
        return bool(self.tasks) and not self.unfinished

    @property
    def nothing_to_work_on(self) -> bool:
        """Whether there is a plan, and every task in it is done or was found to need no change."""
        return bool(self.tasks) and all(task.unchanged for task in self.unfinished)

    @property
    def furthest(self) -> ScoredChange:
        """The best change that holds the work of all finished tasks."""
        return self.best if self.best_revision == self.revision else self.current

    @property
    def next_id(self) -> int:
        """The id of the next task to be added."""
        return max((task.id for task in (*self.tasks, *self.removed)), default=0) + 1

    def is_last(self, task: Task | None) -> bool:
        """Whether no other task is left to work on, so that this one has to pass all checks."""
        return task is None or all(other is task or other.unchanged for other in self.unfinished)

    def approaches_to(self, task: Task) -> list[Approach]:
        """Return the approaches that have been thought of for a task."""
        return [approach for approach in self.approaches if approach.task in (None, task.id)]

    def add_whole_task(self, difficulty: Difficulty) -> Task:
        """Add a task that stands for all the work that is left."""
        self.tasks.append(task := Task(id=self.next_id, desc=WHOLE_TASK, difficulty=difficulty))
        return task

    @property
    def live_tests(self) -> list[Test]:
        """The generated tests that the judge has not struck."""
        return [test for test in self.tests if test.struck is None]

    def next_task(self) -> Task | None:
        """Return the most valuable pending task that waits for no other."""
        waiting = {task.id for task in self.pending}
        ready = [task for task in self.pending if waiting.isdisjoint(task.needs)] or self.pending
        return max(ready, key=lambda task: task.value, default=None)

    def add_finding(self, finding: str) -> None:
        """Put a finding before the others, of which the oldest may then be cut."""
        self.replace_findings(f"{first_words(mask(finding), 40)} {self.findings}")

    def replace_findings(self, findings: str) -> None:
        """Replace the findings, unless the new text is empty."""
        self.findings = first_words(mask(findings), _MAX_FINDINGS_WORDS) or self.findings

    def changed_files(self) -> set[str]:
        """Return the files that any change in this state touches."""
        branches = (branch.at for task in self.tasks for branch in task.branches)
        changes = [scored.change for scored in (self.current, self.best, *branches)]
        changes += (task.replaced for task in self.tasks)
        return {name for change in changes for name in change.files}

    def update_best(self, scored: ScoredChange, *, even_if_equal: bool = False) -> None:
        """Make `scored` the best change if it ranks higher, or if it is a newer score of the same change."""
        best = self.best
        wins_tie = scored.rank == best.rank and (even_if_equal or not best.change)
        if scored.change == best.change:
            self.best = scored
        elif scored.rank > best.rank or wins_tie:
            self.best, self.best_revision = scored, self.revision

    def move_to(self, scored: ScoredChange) -> None:
        """Make `scored` the work of the finished tasks. Branches that started from other files are closed."""
        if moved := scored.change != self.current.change:
            self.revision += 1
            for task in self.tasks:
                task.branches = []
        self.current = scored
        self.update_best(scored, even_if_equal=moved)

    def reopen(self) -> None:
        """Give a new run something to do, where the last one ended without a solution."""
        if not self.tasks or self.pending:
            for task in self.pending:  # A stall has been reported once, and the user has asked again.
                task.repeats = 0
                for branch in task.branches:
                    branch.last_brief = ""
            return
        self.plan_changes, self.final_reviews = 0, max(self.final_reviews, 1)
        for task in self.unfinished or [self.add_whole_task(self.difficulty)]:
            task.start_again()
            task.failed_changes = []
        if (first := self.next_task()) and self.furthest.change != self.current.change:
            first.branches = [Branch(approach=BEST_SO_FAR, at=self.furthest)]


def first_words(text: str, limit: int) -> str:
    """Return the first `limit` words of a text, with an ellipsis if there were more."""
    words = re.findall(r"(\S+)(\s*)", unwrapped(text))
    kept = "".join(word[:200] + spaces[:40] for word, spaces in words[:limit])
    return kept.rstrip() + ("…" if len(words) > limit else "")


def first_characters(text: str, limit: int) -> str:
    """Return the start of a text on one line, in up to `limit` characters and without half a word.

    This is for prose, whose start says most. `one_line` keeps both ends, as an error or a log needs.
    """
    if len(line := " ".join(text.split())) <= limit:
        return line
    words = line[:limit].rpartition(" ")[0]
    return f"{words if len(words) > limit // 2 else line[: limit - 1]}…"  # Some scripts have no spaces.


def unwrapped(text: str) -> str:
    """Join a text's lines. The spaces within a line stay, since an example may be about those."""
    return " ".join(filter(None, map(str.strip, text.splitlines())))
