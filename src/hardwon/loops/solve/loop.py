"""The method: plan, ideate, write tests, then work and verify one task at a time, and finalise."""

from dataclasses import dataclass

from hardwon.core.errors import BudgetExhausted
from hardwon.loops.solve.attempts import Attempts, Stuck
from hardwon.loops.solve.crew import WHOLE_TASK
from hardwon.loops.solve.state import GREEN, MOST_TASKS, Branch, Difficulty, State, Task
from hardwon.runs.events import Caution, Notice
from hardwon.runs.run import Run

RESERVE = 0.15
"""The share of the budget that is kept for the last worker."""


@dataclass(frozen=True)
class Ending:
    reason: str
    """`verified`, `iterations`, `budget`, `stalled` or `blocked`."""
    detail: str


@dataclass
class Solving:
    run: Run
    state: State
    attempts: Attempts
    difficulty: Difficulty | None
    passed_before: bool = False
    last_words: str = ""

    async def until_verified(self) -> Ending:
        try:
            with self.run.budget.holding_back(RESERVE):
                await self._take_stock()
                await self._work()
            ending = Ending("iterations", "The iterations ran out.")
        except BudgetExhausted as error:
            ending = Ending("budget", str(error))
        except Stuck as stuck:
            ending = Ending(stuck.reason, str(stuck))
        try:
            await self._finalise(ending)
        except BudgetExhausted as error:
            ending = Ending("budget", str(error))
        verified = self.attempts.verifier.is_green(self.state.best.change)
        return Ending("verified", "The checks pass.") if verified else ending

    async def _take_stock(self) -> None:
        """What an earlier run left is verified again, whatever its log says."""
        state, verifier = self.state, self.attempts.verifier
        untouched = await verifier.before_any_work()
        self.passed_before = untouched.check.green
        if self.passed_before:
            self.run.emit(
                Caution("The check already passes before any work, so it cannot show that the task is done.")
            )
        best, current = state.best.change, state.current.change
        if best:
            self.run.emit(Notice(f"Resuming from the ledger {self.attempts.ledger.name}."))
        state.best = (await verifier.verify(best) if best else untouched).scored()
        if current == best or state.best.score == GREEN:
            state.current = state.best
        else:
            state.current = (await verifier.verify(current) if current else untouched).scored()
        if state.best.score < GREEN:
            self._reopen()

    def _reopen(self) -> None:
        state = self.state
        if not state.tasks or state.pending:
            for branch in (branch for task in state.pending for branch in task.branches):
                branch.last_brief = ""  # A stall was reported once, and the user has asked again.
            return
        if not any(task.status == "failed" for task in state.tasks):
            whole = Task(id=state.tasks[-1].id + 1, desc=WHOLE_TASK, difficulty=state.difficulty)
            state.tasks = [*state.tasks[-MOST_TASKS + 1 :], whole]
        for task in state.tasks:
            if task.status == "failed":
                task.status, task.iterations, task.branches = "pending", 0, []
        state.current = state.best

    async def _work(self) -> None:
        state, attempts = self.state, self.attempts
        await attempts.preparation.plan(self.difficulty)
        await attempts.preparation.catch_up()
        await self._close_what_is_shown()
        while task := state.next_task():
            await attempts.at(task)
            await self._close_what_is_shown()
            attempts.ledger.save(state)

    async def _close_what_is_shown(self) -> None:
        """Once the checks are green, only a task with a failing check of its own is left to do."""
        state, verifier = self.state, self.attempts.verifier
        for task in state.pending if state.current.score == GREEN else ():
            if await verifier.shows_done(task, state.current.change):
                task.status, task.result = "done", ""

    async def _finalise(self, ending: Ending) -> None:
        state, attempts = self.state, self.attempts
        if state.best.score < GREEN and ending.reason in ("iterations", "budget"):
            candidate = await attempts.crew.work(
                None, Branch(approach="whatever gets furthest", at=state.best)
            )
            state.attempts += 1
            self.last_words = candidate.report.text
            if candidate.change != state.best.change:
                await attempts.check(candidate, None)
        if state.best.score == GREEN and not attempts.verifier.is_green(state.best.change):
            state.best = (await attempts.verifier.verify(state.best.change)).scored()  # Tests came later.
