"""The only place that can call a change green: the user's check and the generated tests pass on it."""

from dataclasses import dataclass, field, replace

from hardwon.core.data import digest
from hardwon.core.text import count, one_line
from hardwon.loops.solve.generated import run_test
from hardwon.loops.solve.ledger import Ledger
from hardwon.loops.solve.roles import Roles
from hardwon.loops.solve.state import State, Task, Test
from hardwon.loops.solve.verdict import Verdict
from hardwon.runs.events import SolveStep
from hardwon.runs.run import Run
from hardwon.sandbox.change import Change
from hardwon.sandbox.check import Check, Checked, summarised
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.protection import Protection


@dataclass(frozen=True)
class Verifier:
    run: Run
    ledger: Ledger
    state: State
    roles: Roles
    check: Check
    protection: Protection
    _green: dict[str, int] = field(default_factory=dict)
    """By a change's id, how many generated tests there were when it was last seen green."""

    def is_green(self, change: Change) -> bool:
        """Whether this run has seen it green, with every test that there is now."""
        return self._green.get(change.id) == len(self.state.tests)

    async def holds_as_it_is(self) -> bool:
        with self.check.copy(Change()) as copy:
            results = [
                await self.check.on(copy),
                *[await run_test(t, copy, self.check) for t in self.state.live_tests],
            ]
        for what, checked in zip(
            [self.check.command, *(test.name for test in self.state.live_tests)], results, strict=True
        ):
            self._log("the project as it is", what, checked)
        return all(checked.green for checked in results)

    async def shows_done(self, task: Task, change: Change) -> bool:
        if task.check is None:
            return True
        async with self.run.budget.on_time():
            with self.check.copy(change) as copy:
                return (await self._own(task.check, copy, f"change {change.id}")).green

    async def before_any_work(self) -> Verdict:
        async with self.run.budget.on_time():
            checked = await self.check.before_any_work()
        self._log("the project as it is", self.check.command, checked)
        return Verdict(Change(), checked, checked)

    async def verify(self, change: Change, task: Task | None = None) -> Verdict:
        """Nothing here is journalled: a resumed solve verifies again."""
        screened = self.protection.screen(change)
        change, label = screened.change, f"change {screened.change.id}"
        async with self.run.budget.on_time():
            verdict = await self._run(change, task, label)
            if verdict.check.green and screened.new_tests:
                with self.check.copy(change.without(screened.new_tests)) as copy:
                    alone = await self.check.on(copy)
                self._log(f"{label} without its new test files", self.check.command, alone)
                verdict = verdict if alone.green else replace(verdict, check=alone, failing=[])
        standing = [pair for pair in verdict.failing if await self._stands(*pair)]
        verdict = replace(verdict, failing=standing)
        self._green[change.id] = len(self.state.tests) if verdict.green else -1
        self.ledger.log(f"{label}: {'GREEN' if verdict.green else 'NOT GREEN'}")
        tests = (
            f", and {count(len(self.state.live_tests), 'generated test')}" if self.state.live_tests else ""
        )
        self.run.emit(SolveStep("verify", f"The check passes{tests}." if verdict.green else verdict.signal))
        return verdict

    async def _run(self, change: Change, task: Task | None, label: str) -> Verdict:
        with self.check.copy(change) as copy:
            checked = await self.check.on(copy)
            self._log(label, self.check.command, checked)
            own = await self._own(task.check, copy, label) if task and task.check else None
            failing = []
            for test in self.state.live_tests if checked.green and change else ():
                self._log(label, f"generated {test.name}", result := await run_test(test, copy, self.check))
                failing += [] if result.green else [(test, result)]
        return Verdict(change, checked, await self.check.before_any_work(), own, failing)

    async def _own(self, command: str, copy: Copy, label: str) -> Checked:
        finished = await self.check.sandbox.run(command, copy, timeout=self.check.timeout)
        self._log(label, command, checked := summarised(finished, finished.stdout + finished.stderr))
        return checked

    async def _stands(self, test: Test, failure: Checked) -> bool:
        """Only a generated test is open to a ruling, and one failure is not put to the judge twice."""
        mark = digest(failure.last_line)
        if mark in test.upheld or (ruling := await self.roles.rule(test, failure.output)) is None:
            return True
        said = f"{test.name} is {ruling.test_is}: {one_line(ruling.reason, 400)}"
        self.ledger.log(f"RULING {said}")
        self.run.emit(SolveStep("judge", said))
        if ruling.test_is == "wrong":
            test.struck = one_line(ruling.reason, 300) or "It was ruled wrong."
        else:
            test.upheld = [*test.upheld, mark]
        return test.struck is None

    def _log(self, label: str, what: str, checked: Checked) -> None:
        counted = f" ({checked.tests.passed} of {checked.tests.ran} tests passed)" if checked.tests else ""
        verdict = f"PASS{counted}" if checked.green else f"FAIL, it {checked.problem}{counted}"
        self.ledger.log(f"{label}: `{what}`: {verdict}", "" if checked.green else checked.output)
