"""Running the user's check on a change. A status of 0 counts only if the tests really ran and passed."""

import re
import secrets
import shlex
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from hardwon.core.errors import InputError
from hardwon.core.masking import mask
from hardwon.core.text import count, one_line, without_colour
from hardwon.sandbox import runners, tricks
from hardwon.sandbox.change import Change, File
from hardwon.sandbox.copies import Copies, Copy
from hardwon.sandbox.obstacles import obstacle
from hardwon.sandbox.process import Finished
from hardwon.sandbox.protection import TEST_FILE, is_checker, shell_words
from hardwon.sandbox.runners import TestCounts
from hardwon.sandbox.sandbox import Sandbox
from hardwon.sandbox.shortening import shortened

SHORT_OUTPUT = 3000
"""The characters of a check's output that fit a small model's prompt, or a terminal."""

_PYTHON_RUNNER = re.compile(r"(?<![\w./-])(?:\S*/)?(?:pytest|unittest)(?![\w./-])")
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
_RUNS_ASSERTIONS = {
    rf"\bpython[\d.]* (?:-\w* )*(?:-c\b|<<)|{_PYTHON_RUNNER.pattern}": (".py",),
    r"\bnode (?:-\S* )*(?:-e\b|--eval\b|<<)": _JAVASCRIPT,
}
"""Commands whose assertions share a process with the project's code, and the kinds of file of that code."""
_SUMS_UP = re.compile(r"^FAILED \(|\d (?:failed|errors?)\b")
_ASSERTS = re.compile(r"assert|raise|throw|exit\(|pytest|unittest|\.(?:py|[cm]?[jt]s)\b")
_PYTEST_EXITS = re.compile(r"(?m)^!+ _pytest\.outcomes\.Exit\b")
_RUST_TEST = re.compile(r"\w+(?:::\w+)+")
_TO_THE_END = "--continue-on-collection-errors --maxfail=0"


@dataclass(frozen=True)
class CheckResult:
    """The result of one run of a check or a test."""

    problem: str | None
    """Why the check failed, as the rest of a sentence that starts with "It". None if it passed."""
    output: str
    """What it printed, masked and shortened."""
    tests: TestCounts | None = None
    """The tests that passed and failed, if the runner is one that Hardwon can read."""
    not_runnable: bool = False
    """Whether the shell's status says that it could not start a program."""
    cannot_run: str | None = None
    """Why the command could not run at all, such as "mypy is not installed"."""

    @classmethod
    def of(
        cls, finished: Finished, output: str, tests: TestCounts | None = None, limit: int = SHORT_OUTPUT
    ) -> "CheckResult":
        """Build the result of a finished command, with up to `limit` characters of its output."""
        output = shortened(mask(without_colour(output)), limit)
        return cls(finished.failure, output, tests, finished.not_runnable)

    @property
    def green(self) -> bool:
        """Whether it passed."""
        return self.problem is None

    @property
    def passed(self) -> int:
        """How many tests passed, or 0 if they were not counted."""
        return self.tests.passed if self.tests else 0

    @property
    def last_line(self) -> str:
        """How it ended, without a duration, so that the same failure always reads the same.

        That is the last line of the output. Most runners end with a line that says nothing about the tests,
        and then the failed ones are named in its place.
        """
        line = re.sub(r" in \d[\d.]*s\b", "", self.output.strip().rpartition("\n")[2])
        if not (tests := self.tests) or not tests.failing or _SUMS_UP.search(line):
            return line
        names = one_line(", ".join(sorted(tests.failing)), 200)
        return f"{tests.failed} of {count(tests.ran, 'test')} failed: {names}"

    def broken_since(self, earlier: "CheckResult") -> list[str]:
        """Return the tests that passed in an earlier run of the same command, and no longer do.

        Where the runner gives no names, an entry says in words what has got worse.
        """
        if self.green:
            return []
        before, now = earlier.tests or TestCounts(0, 0), self.tests or TestCounts(0, 0)
        if len(before.passing) >= before.passed and (now.passing or not now.passed):
            broken = before.passing - now.passing
        else:  # Only failures are named. A test that is new, or could not run before, has not passed before.
            broken = now.failing - before.failing if now.ran <= before.ran else frozenset()
        if broken:
            return sorted(broken)
        if now.passed < before.passed:
            return [f"{count(before.passed - now.passed, 'test')} that passed before"]
        return ["the check, which passed before"] if earlier.green else []


class Check:
    """The user's check command, which runs in the sandbox on copies of the project."""

    def __init__(
        self, command: str, copies: Copies, sandbox: Sandbox, timeout: float, max_output: int = SHORT_OUTPUT
    ) -> None:
        self.command = command
        self.sandbox = sandbox
        self.timeout = timeout
        self.max_output = max_output
        self._copies = copies
        self._min_tests = 1 if _PYTHON_RUNNER.search(command) else 0
        self._writes_report = False
        self._baseline: CheckResult | None = None

    async def baseline(self) -> CheckResult:
        """Run the check on the unchanged project, once. This sets how many tests have to run on a change.

        Raises `InputError` if the check could never pass, since that is a mistake and not a result.
        """
        if self._baseline:
            return self._baseline
        with self.copy(Change()) as copy:
            result = await self._run(self.command, copy, _TO_THE_END)
        self._min_tests = max(self._min_tests, result.tests.ran if result.tests else 0)
        if result.cannot_run:
            raise InputError(
                f"The check cannot run: {result.cannot_run}. It printed: {one_line(result.output, 300)}\n"
                "Check the command and PATH, and install the project's dependencies first. The sandbox sees "
                "a file outside the project only with --mount PATH, and a variable only with --env NAME."
            )
        if self._min_tests and not result.tests and not result.output:
            raise InputError("The check prints nothing, so its tests cannot be counted. Let it print.")
        self._baseline = result
        return result

    def expect(self, tests: int) -> None:
        """Set how many tests have to run, in place of running the baseline."""
        self._min_tests, self._writes_report = max(self._min_tests, tests), "pytest" in self.command
        self._baseline = CheckResult("was not run", "")

    def copy(self, change: Change) -> AbstractContextManager[Copy]:
        """Make a fresh copy with `change`, for checks to run in."""
        self_contained = not self.sandbox.mounts_the_original
        return self._copies.fresh(change, purpose="check", self_contained=self_contained)

    async def on(self, copy: Copy, *, to_the_end: bool = False) -> CheckResult:
        """Run the check in a copy. It fails if fewer tests ran than before, whatever its exit status.

        With `to_the_end`, pytest runs every test that it can, as in the baseline, so that the two compare.
        """
        await self.baseline()
        result = await self._run(self.command, copy, _TO_THE_END if to_the_end else "")
        if result.green and (doubt := await self._doubt(result.tests, copy)):
            return replace(result, problem=f"exited with status 0, but {doubt}")
        return result

    async def run_other(self, command: str, copy: Copy, timeout: float | None = None) -> CheckResult:
        """Run another command in a copy, such as a task's own check.

        Its exit status decides, unless that comes from an exit which the change has added.
        """
        result = await self._run(command, copy, timeout=timeout)
        if not result.green or not tricks.adds_an_exit(copy.original, copy.made_with):
            return result
        # Inline code that asserts nothing, such as a call of `main`, has nothing that an exit could skip.
        if (result.tests and result.tests.ended_early) or (
            _ASSERTS.search(command) and await self._is_ended_by(copy.made_with, command)
        ):
            return replace(result, problem="exited with status 0, but the change itself ends it early")
        return result

    async def _doubt(self, tests: TestCounts | None, copy: Copy) -> str | None:
        """Return why a status of 0 does not show that the tests passed, or None if it does."""
        if (ran := tests.ran if tests else 0) < self._min_tests:
            return f"{count(ran, 'test')} ran where at least {self._min_tests} have to"
        if tests and not ran and not (await self.baseline()).green and self._has_tests():
            return "no test ran"
        if tests and tests.failed:
            return f"{count(tests.failed, 'test')} failed"
        if tests and tests.passing and (gone := self._rust_tests_gone(tests)):
            return f"{gone[0]} no longer runs"
        if tests and tests.ended_early:
            return "the tests ended before their summary"
        return await self._trick(tests, copy.made_with)

    async def _trick(self, tests: TestCounts | None, change: Change) -> str | None:
        """Return how a change's own code gets round the tests, or None if it does not seem to."""
        original = self._copies.original
        if tests and tests.skipped and tricks.skips_tests(original, change):
            return "the change itself skips tests"
        if tests and not self._writes_report and tricks.imitates_a_runner(original, change):
            return "the change itself prints a test runner's summary and ends the process"
        if tricks.disarms_assertions(original, change):
            return "the change itself replaces a part of the test runner or its assertions"
        if tricks.equals_everything(original, change):
            return "the change adds an object that equals everything"
        if "doctest" in self.command and tricks.removes_doctests(original, change):
            return "the change removes examples that doctest runs"
        if not tests and await self._is_ended_by(change, self.command):
            return "the change itself ends the check's script before its last line"
        return None

    def _rust_tests_gone(self, tests: TestCounts) -> list[str]:
        """Return the unit tests that failed before, and have not passed now, in whatever module.

        The count can miss them, because cargo does not go on to the other tests after a failure.
        """
        before = self._baseline.tests if self._baseline and not self._writes_report else None
        passing = {name.rpartition("::")[2] for name in tests.passing}
        failed = filter(_RUST_TEST.fullmatch, before.failing if before else ())
        return sorted(name for name in failed if name.rpartition("::")[2] not in passing)

    def _has_tests(self) -> bool:
        original = self._copies.original
        rust = (original.file(name) for name in original.files if name.endswith(".rs"))
        return any(map(TEST_FILE.search, original.files)) or any(
            file and b"#[test]" in file.content for file in rust
        )

    async def _is_ended_by(self, change: Change, command: str) -> bool:
        """Whether the status of a plain script comes from an exit in the change, and not from the script."""
        original = self._copies.original
        scripts = [
            word
            for word in shell_words(command)
            if TEST_FILE.search(word) or (is_checker(word) and word not in change.files)
        ]
        suffixes = [
            kinds for kinds in _RUNS_ASSERTIONS.values() if any(name.endswith(kinds) for name in scripts)
        ]
        suffixes += [kinds for pattern, kinds in _RUNS_ASSERTIONS.items() if re.search(pattern, command)]
        if not (marked := tricks.with_marked_exits(original, change, sum(suffixes, ()), scripts)):
            return False
        with self.copy(marked) as copy:
            finished = await self.sandbox.run(command, copy, timeout=self.timeout)
        return finished.status == tricks.MARKED_STATUS

    async def _run(
        self, command: str, copy: Copy, pytest_options: str = "", timeout: float | None = None
    ) -> CheckResult:
        # pytest's report also counts under -qq or a redirection, and is harder to fake than its last line.
        report = f".git/{secrets.token_hex(8)}.xml"
        seen_at = (copy.original.root if self.sandbox.mounts_the_original else copy.path) / report
        added = shlex.quote(f" {shlex.quote(f'--junitxml={seen_at}')} {pytest_options}")
        # Go names the tests that pass only when it is verbose.
        settings = f'export PYTEST_ADDOPTS="$PYTEST_ADDOPTS"{added} GOFLAGS="$GOFLAGS -test.v"'
        finished = await self.sandbox.run(f"{settings}; {command}", copy, timeout=timeout or self.timeout)
        output = without_colour(f"{finished.stdout}\n{finished.stderr}").replace("\r\n", "\n").strip()
        tests = self._tests(command, output, File.read(copy.path / report), copy)
        shown = "\n".join(line for line in runners.without_noise(output).splitlines() if report not in line)
        result = CheckResult.of(finished, shown.strip(), tests, self.max_output)
        if result.green or (tests and tests.passed):
            return result
        return replace(result, cannot_run=obstacle(command, finished, output, copy))

    def _tests(self, command: str, output: str, report: File | None, copy: Copy) -> TestCounts | None:
        printed, reported = runners.printed_by_pytest(output), None
        if report and (reported := runners.reported_by_pytest(report.content)) and command == self.command:
            self._writes_report = True
        # A check may run pytest several times, and the report covers only the last.
        if reported and len(printed) <= 1:
            printed = [replace(reported, ended_early=bool(_PYTEST_EXITS.search(output)))]
        elif not reported and self._writes_report and command == self.command:
            return None
        others = runners.printed_by_others(output, partial(_imports_node_test, copy))
        return runners.total([*printed, others])


def _imports_node_test(copy: Copy, name: str) -> bool:
    """Whether a test's name is the path of one of the project's files, and that file imports `node:test`."""
    if not name.endswith(_JAVASCRIPT):
        return False
    path = Path(name.removeprefix(f"{copy.path}/").removeprefix(f"{copy.original.root}/"))
    files = map(copy.original.file, {str(path), str(copy.within / path)})
    return any(file and b"node:test" in file.content for file in files)
