"""Cases from a repository's history: commits whose tests fail before them, and pass after."""

import re
import shlex
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.evaluation.coding.dependencies import SetupFailed
from hardwon.evaluation.coding.task import CodingTask
from hardwon.sandbox.change import Change
from hardwon.sandbox.history import Commit, Repository
from hardwon.sandbox.protection import TEST_FILE, Protection
from hardwon.sandbox.sandbox import Sandbox

MOST_FILES = 50
"""A larger commit is no task that one message could describe."""

_RUNNABLE = re.compile(
    r"(?:^|/)(?:test[_.-][^/]*|[^/]*[._-](?:tests?|spec)\.\w+|tests\.py)$|(?:^|/)(?:test|__tests__)/.*\.[cm]?[jt]sx?$"
)
_CODE = (
    ".py",
    ".js",
    ".mjs",
    ".cjs",
    ".jsx",
    ".ts",
    ".tsx",
    ".mts",
    ".rb",
    ".go",
    ".rs",
    ".sh",
    ".php",
    ".java",
)
_PROSE = (".md", ".rst", ".txt")
_TRAILER = re.compile(r"(?mi)^(?:[\w-]+-by|change-id): .*\n?")


@dataclass(frozen=True)
class Examined:
    """A commit with the case that it gives, or with the reason why it gives none."""

    commit: Commit
    case: dict[str, Json] | None
    why_not: str = ""
    output: str = ""


@dataclass
class Mining:
    """A search of one repository's commits for cases."""

    repository: Repository
    check: str
    setup: str | None
    state: Path | None
    sandbox: Sandbox
    timeout: float
    paths: Sequence[Path] = ()
    """If given, `{tests}` prefers the test files under them."""
    _has_run: bool = False

    async def through(self, commits: list[Commit]) -> AsyncIterator[Examined]:
        """Examine each commit in turn."""
        for commit in commits:
            try:
                yield await self._examine(commit)
            except SetupFailed as error:
                yield Examined(commit, None, "its setup fails", str(error))

    async def _examine(self, commit: Commit) -> Examined:
        changed = self.repository.changed_files(commit.parent, commit.id)
        tests = [
            name for name in changed if TEST_FILE.search(name) or PurePosixPath(name).name == "conftest.py"
        ]
        if not tests or all(name in tests or name.endswith(_PROSE) for name in changed):
            return Examined(commit, None, "it does not change both source and tests")
        if len(changed) > MOST_FILES or not (message := _TRAILER.sub("", commit.message).strip()):
            return Examined(commit, None, f"it changes over {MOST_FILES} files, or has no message")
        files = self.repository.files_of(commit.id, changed).files
        runnable = [name for name in tests if files[name] and name.endswith(_CODE) and _RUNNABLE.search(name)]
        root = self.repository.root
        runnable = [
            name for name in runnable if any(map((root / name).is_relative_to, self.paths))
        ] or runnable
        if "{tests}" in self.check and not runnable:
            return Examined(commit, None, "it changes no file that {tests} could name")
        named = shlex.join(f"./{name}" if name.startswith("-") else name for name in runnable)
        task = CodingTask(
            check=self.check.replace("{tests}", named),
            start=commit.parent,
            commit=commit.id,
            tests=tests,
            setup=self.setup,
        )
        hidden = {name: files[name] for name in tests}
        async with task.opened(self.state, self.sandbox, self.timeout) as (copies, check):
            # The commit is screened as an agent's change is, so that no case needs a protected file changed.
            solution = (
                Protection(copies.original, task.check, message).screen(Change(files).without(tests)).change
            )
            check.expect(0)
            with check.copy(Change({**solution.files, **hidden})) as copy:
                after = await check.on(copy)
            if after.not_runnable and not self.setup and not self._has_run:
                raise InputError(
                    f"The check cannot run: {after.last_line}. Check the command, or give --setup."
                )
            self._has_run = True
            if not after.green:
                return Examined(commit, None, "its tests fail after it", after.output)
            check.expect(passing := after.tests.ran if after.tests else 0)
            with check.copy(Change(hidden)) as copy:
                if (await check.on(copy)).green:
                    return Examined(commit, None, "its tests pass before it")
        columns = task.model_copy(update={"passing": passing}).model_dump(exclude_defaults=True)
        return Examined(commit, {"input": mask(message), **columns})
