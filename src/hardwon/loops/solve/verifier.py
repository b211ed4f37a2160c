"""Verifying a change. It is green if the user's check, the tasks' own and the generated tests pass."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hardwon.core.data import digest
from hardwon.core.text import clip, count
from hardwon.loops.solve import roles
from hardwon.loops.solve.generated_tests import run_test
from hardwon.loops.solve.state import GREEN, ScoredChange, Task, Test, first_characters
from hardwon.loops.solve.workspace import Workspace
from hardwon.sandbox.change import Change, fingerprint
from hardwon.sandbox.check import CheckResult
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.protection import is_checker, shell_words

_MAX_FAILING_SCORE = 7
"""The highest score of a change that fails the user's check."""
_MAX_FAILURES_SHOWN = 2
_UNCHANGED = "the project as it is"


@dataclass(frozen=True)
class Verdict:
    """The results of all checks on one change."""

    change: Change
    check: CheckResult
    baseline: CheckResult
    """The result of the user's check on the unchanged project."""
    task_check: CheckResult | None = None
    """The result of the task's own check, if it has one."""
    failing_tests: Sequence[tuple[Test, CheckResult]] = ()
    """The generated tests that failed, and that this change had to pass."""
    later_tests: int = 0
    """How many more failed, which only the last task has to pass."""
    passing_tests: frozenset[str] = frozenset()
    """The names of the generated tests that passed."""
    broken_tasks: Sequence[tuple[Task, CheckResult]] = ()
    """The finished tasks whose own checks no longer pass."""
    broken_tests: Sequence[str] = ()
    """The user's tests that passed with the work of the finished tasks, and no longer do."""
    is_partial: bool = False
    """Whether other tasks are still to do, so that the user's check need not pass yet."""

    @property
    def green(self) -> bool:
        """Whether something has changed, and all that the whole work has to pass does."""
        return bool(self.change) and self.check.green and self.breaks_nothing and not self.later_tests

    @property
    def breaks_nothing(self) -> bool:
        """Whether all that passed with the work of the finished tasks still does."""
        return not (self.broken_tests or self.broken_tasks or self.failing_tests)

    @property
    def measures_progress(self) -> bool:
        """Whether the checks say how far the change got, and not only that it failed."""
        return any(result.green or result.passed for result in (self.check, self.baseline))

    @property
    def summary(self) -> str:
        """Why the change is not green, in one line."""
        for name, result in self._failures():
            return f"{name} {result.problem}. {result.last_line}".strip()
        return "Nothing has changed." if self.change else "The change is empty."

    @property
    def feedback(self) -> str:
        """The output of the failed checks and the code of the failed tests, for the next worker."""
        outputs = [f"{name} {result.problem}.\n{result.output}".strip() for name, result in self._failures()]
        if self.is_partial and self.broken_tests:
            outputs.insert(0, f"The change breaks {clip(', '.join(self.broken_tests), 600)}.")
        tests = [test for test, _ in self.failing_tests[:_MAX_FAILURES_SHOWN]]
        return "\n\n".join([*outputs, *(f"{test.name} is:\n{clip(test.code, 800)}" for test in tests)])

    def scored(self, opinion: int = 1) -> ScoredChange:
        """Score the change from 0 to 10.

        `opinion` is a model's score. It counts only if the checks give no measure, and never as a pass.
        """
        if self.check.green:
            failures = len(self.failing_tests) + self.later_tests + len(self.broken_tasks)
            score = max(GREEN - failures, _MAX_FAILING_SCORE + 1) if self.change else 0
        elif self.measures_progress:
            tests = max(result.tests.ran if result.tests else 1 for result in (self.check, self.baseline))
            score = math.ceil(_MAX_FAILING_SCORE * self.check.passed / max(tests, 1))
        else:
            score = max(0, min(opinion, _MAX_FAILING_SCORE)) if self.change else 0
        return ScoredChange(change=self.change, score=score, passed=self.check.passed, feedback=self.feedback)

    def _failures(self) -> list[tuple[str, CheckResult]]:
        results = [("The task's own check", self.task_check)] if self.task_check is not self.check else []
        results += ((f"The check of task {task.id}", result) for task, result in self.broken_tasks)
        # The user's check comes last where it is no reason for the failure.
        at = len(results) if self.is_partial and not self.broken_tests else 0
        results.insert(at, ("The check", self.check))
        for test, failure in self.failing_tests[:_MAX_FAILURES_SHOWN]:
            results.append((f"The generated {test.name}", failure))
        return [(name, result) for name, result in results if result and result.problem]


async def verify(
    workspace: Workspace, change: Change, task: Task | None = None, *, so_far: bool = False
) -> Verdict:
    """Run all checks on a change in a fresh copy. Nothing is journalled, so a resumed run checks again.

    The change is an attempt at `task`, or else at all that is left. With `so_far` it is earlier work, which
    need not hold the unfinished tasks.
    """
    state, check = workspace.state, workspace.check
    screened = workspace.protection.screen(change)
    change, label = screened.change, f"change {screened.change.id}"
    async with workspace.run.budget.on_time():
        with check.copy(change) as copy:
            result = await _run_check(workspace, copy, label)
            task_check = await _run_own_check(workspace, task, copy, label, result) if task else None
            finished = [
                (done, await _run_own_check(workspace, done, copy, label, result))
                for done in state.tasks
                if done.status == "done"
            ]
            failing = await _failing_tests(workspace, copy, label) if result.green and change else []
        if result.green and screened.without_new_tests is not None:
            with check.copy(screened.without_new_tests) as copy:
                without_new_tests = await _run_check(workspace, copy, f"{label} without its new tests")
            if not without_new_tests.green:
                result, failing = without_new_tests, []
    if task and task_check and task_check.cannot_run:
        remove_check(workspace, task, f"cannot run: {task_check.cannot_run}")
        task_check = None
    is_partial = bool(state.unfinished) if so_far else not state.is_last(task)
    failed = {test.name for test, _ in failing}
    binding = [pair for pair in failing if not is_partial or pair[0].name in workspace.passing_tests]
    verdict = Verdict(
        change,
        result,
        await check.baseline(),
        task_check,
        [(test, failure) for test, failure in binding if await _is_upheld(workspace, test, failure)],
        later_tests=len(failing) - len(binding),
        passing_tests=frozenset({test.name for test in state.live_tests} - failed if result.green else ()),
        broken_tasks=[(done, own) for done, own in finished if own and not own.green],
        broken_tests=result.broken_since(workspace.current_result),
        is_partial=is_partial,
    )
    workspace.verified[change.id] = len(state.tests) if verdict.green else -1
    outcome = _outcome(verdict, len(state.live_tests))
    workspace.ledger.log(f"{label}: {_colour(verdict)}. {outcome}")
    workspace.announce("verify", outcome)
    return verdict


def _colour(verdict: Verdict) -> str:
    if verdict.task_check and not verdict.task_check.green:
        return "NOT GREEN"
    if verdict.green:
        return "GREEN"
    return "NOT GREEN YET" if verdict.is_partial and verdict.breaks_nothing else "NOT GREEN"


def _outcome(verdict: Verdict, tests: int) -> str:
    if verdict.task_check and not verdict.task_check.green:
        return verdict.summary
    if verdict.green:
        return f"The check passes{', and ' + count(tests, 'generated test') if tests else ''}."
    if verdict.is_partial and verdict.breaks_nothing and verdict.change:
        return "The task's own check passes, and nothing broke." if verdict.task_check else "Nothing broke."
    return verdict.summary


def adopt(workspace: Workspace, verdict: Verdict) -> None:
    """Make a verified change the work of the finished tasks, which later changes must not break."""
    workspace.state.move_to(verdict.scored())
    workspace.current_result, workspace.passing_tests = verdict.check, verdict.passing_tests


async def go_back_to(workspace: Workspace, change: Change) -> None:
    """Make an earlier change the work of the finished tasks. What was built since is no longer the best."""
    verdict = await verify(workspace, change, so_far=True) if change else await baseline(workspace)
    workspace.state.best = verdict.scored()
    adopt(workspace, verdict)


async def baseline(workspace: Workspace) -> Verdict:
    """Run the user's check on the unchanged project."""
    async with workspace.run.budget.on_time():
        result = await workspace.check.baseline()
    _log(workspace, _UNCHANGED, workspace.check.command, result)
    return Verdict(Change(), result, result)


def is_verified(workspace: Workspace) -> bool:
    """Whether this run has seen the finished tasks' work green, with all the tests that there are now."""
    return workspace.verified.get(workspace.state.current.change.id) == len(workspace.state.tests)


async def run_later_tests(workspace: Workspace) -> None:
    """Once no task is left, verify the work again if tests or tasks have changed since it was verified."""
    state = workspace.state
    could_be_green = state.nothing_to_work_on and state.current.change and workspace.current_result.green
    if could_be_green and not is_verified(workspace):
        adopt(workspace, await verify(workspace, state.current.change))


async def run_own_checks(
    workspace: Workspace, tasks: Sequence[Task], change: Change
) -> list[tuple[Task, CheckResult]]:
    """Run the own checks of those tasks that have one, on a change."""
    if not any(task.check for task in tasks):
        return []
    label = f"change {change.id}" if change else _UNCHANGED
    known = workspace.current_result if change == workspace.state.current.change else None
    async with workspace.run.budget.on_time():
        with workspace.check.copy(change) as copy:
            results = [(task, await _run_own_check(workspace, task, copy, label, known)) for task in tasks]
    return [(task, result) for task, result in results if result]


def remove_check(workspace: Workspace, task: Task, fault: str) -> None:
    """Take from a task a check that can show nothing, and say why."""
    workspace.record("plan", f"The check of task {task.id} {fault}, so it is not used: {task.check}")
    task.check = None


async def is_already_applied(workspace: Workspace) -> bool:
    """Whether the project holds the ledger's green solution, and passes all checks as it is."""
    state = workspace.state
    files = state.best.change.files
    if (
        (state.check, state.best.score) != (workspace.problem.check, GREEN)
        or not state.all_done
        or any(workspace.original.file(name) != file for name, file in files.items())
        or all(fingerprint(file) == state.made_from.get(name) for name, file in files.items())
    ):
        return False
    with workspace.check.copy(Change()) as copy:
        result = await _run_check(workspace, copy, _UNCHANGED)
        return not await _failing_tests(workspace, copy, _UNCHANGED) and result.green


async def _run_check(workspace: Workspace, copy: Copy, label: str) -> CheckResult:
    # A test that only a later task can pass must not keep pytest from showing what an earlier one broke.
    result = await workspace.check.on(copy, to_the_end=len(workspace.state.tasks) > 1)
    return _log(workspace, label, workspace.check.command, result)


async def _run_own_check(
    workspace: Workspace, task: Task, copy: Copy, label: str, users_result: CheckResult | None
) -> CheckResult | None:
    """Run a task's own check. If that is the user's check, whose result is known, it is not run again."""
    if not task.check:
        return None
    if users_result and task.check == workspace.check.command:
        return users_result
    result = await workspace.check.run_other(task.check, copy)
    if result.green and (script := _edited_script(workspace, task.check, copy.made_with)):
        result = replace(result, problem=f"exited with status 0, but the change edits its script {script}")
    return _log(workspace, label, task.check, result)


def _edited_script(workspace: Workspace, command: str, change: Change) -> str | None:
    """Return a checking script that the command names and the change edits, unless a task names it too."""
    state, words = workspace.state, shell_words(command)
    scripts = {
        name
        for name in change.files
        if name in workspace.original.files
        and is_checker(name)
        and any(f"/{name}".endswith(f"/{word}") for word in words)
    }
    asked_for = "\n".join([state.task, *(task.desc for task in state.tasks)])
    return min(scripts and scripts - workspace.files_named_in(asked_for), default=None)


async def _failing_tests(workspace: Workspace, copy: Copy, label: str) -> list[tuple[Test, CheckResult]]:
    results = [
        (test, _log(workspace, label, f"generated {test.name}", await run_test(test, copy, workspace.check)))
        for test in workspace.state.live_tests
    ]
    return [(test, result) for test, result in results if not result.green]


async def _is_upheld(workspace: Workspace, test: Test, failure: CheckResult) -> bool:
    """Ask the judge, once for each distinct failure, whether a generated test is right. Strike it if not."""
    failure_hash = digest(failure.last_line)
    if failure_hash in test.upheld or not (ruling := await roles.rule(workspace, test, failure.output)):
        return True
    message = f"{test.name} is {ruling.test_is}: {first_characters(ruling.reason, 400)}"
    workspace.ledger.log(f"RULING {message}")
    workspace.announce("judge", message)
    if ruling.test_is == "wrong":
        test.struck = first_characters(ruling.reason, 300) or "It was ruled wrong."
    else:
        test.upheld.append(failure_hash)
    return test.struck is None


def _log(workspace: Workspace, label: str, command: str, result: CheckResult) -> CheckResult:
    """Write a result to `verify.log`, and return it."""
    counts = f" ({result.tests.passed} of {result.tests.ran} tests passed)" if result.tests else ""
    outcome = f"PASS{counts}" if result.green else f"FAIL, it {result.problem}{counts}"
    workspace.ledger.log(f"{label}: `{command}`: {outcome}", "" if result.green else result.output)
    return result
