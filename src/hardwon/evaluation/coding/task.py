"""The columns of a coding case, and the project that it starts from."""

import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from pathlib import Path

from pydantic import BaseModel, ValidationError

from hardwon.cases.case import Case
from hardwon.core.data import Json, as_text
from hardwon.core.errors import InputError
from hardwon.core.text import one_line
from hardwon.evaluation.coding.dependencies import prepared
from hardwon.models.specs import describe_problems
from hardwon.sandbox.change import Change
from hardwon.sandbox.check import Check
from hardwon.sandbox.copies import Copies, copies_of
from hardwon.sandbox.history import Repository
from hardwon.sandbox.original import StartingPoint
from hardwon.sandbox.sandbox import Sandbox
from hardwon.store.project import Project


class CodingTask(BaseModel):
    """The columns of a coding case, apart from its input."""

    check: str
    start: str | None = None
    """The commit that the agent starts from. With None, it starts from the project as it is."""
    commit: str | None = None
    tests: list[str] = []
    """Files of `commit` that the agent never sees, and that are put in place for the check."""
    passing: int = 0
    """How many tests have to run, where that is known."""
    setup: str | None = None
    files: dict[str, Json] = {}
    """Files that replace those of `start`, as `Change.to_json` gives them."""
    dir: str = "."
    """Where commands run."""

    @classmethod
    def of(cls, case: Case) -> "CodingTask":
        """Read a case's columns, or say why it cannot be run."""
        try:
            task = cls.model_validate(
                {name: value for name, value in case.extra.items() if value not in ("", None)}
            )
            # A change refuses any path that leads out of the project.
            Change.from_json(task.files)
            Change(dict.fromkeys([*task.tests, f"{task.dir}/x".removeprefix("./")]))
        except (ValueError, LookupError, TypeError) as error:
            why = describe_problems(error) if isinstance(error, ValidationError) else error
            raise InputError(
                f'The case "{one_line(as_text(case.input), 60)}" cannot be run: {why}.'
            ) from None
        if task.setup and not task.start:
            raise InputError("A case's `setup` installs the dependencies of a commit, so it needs a `start`.")
        return task

    def hidden_tests(self) -> Change:
        """Return the test files that are put in place only for the check."""
        return Repository(Project.find().root).files_of(self.commit, self.tests) if self.commit else Change()

    @contextlib.asynccontextmanager
    async def opened(
        self,
        state: Path | None,
        sandbox: Sandbox,
        timeout: float,
        adjust: Callable[[Path, Collection[str]], Change] = lambda *_: Change(),
    ) -> AsyncIterator[tuple[Copies, Check]]:
        """Yield copies of the start, which hold no history, and the check for them."""
        repository = Repository(root := Project.find().root)
        if not self.start and Path.home().is_relative_to(root):
            raise InputError(f"{root} holds your whole home folder. Run this in the cases' project.")
        if self.setup and self.start:
            root, state = await prepared(repository, self.commit or self.start, self.setup, timeout), None

        def overlay(folder: Path, names: Collection[str]) -> Change:
            (own := Change.from_json(self.files)).write_into(folder)
            return Change({**own.files, **adjust(folder, [*names, *own.files]).files})

        with copies_of(root, state, self.dir, StartingPoint(repository, self.start, overlay)) as copies:
            confined = sandbox.for_project(root, copies.original.borrowed, self.check)
            yield copies, Check(self.check, copies, confined, timeout)
