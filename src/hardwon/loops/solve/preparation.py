"""The phases before the work: plan, ideate and write tests, as far as the hardest task calls for them."""

from dataclasses import dataclass

from hardwon.core.text import count
from hardwon.loops.solve.crew import WHOLE_TASK
from hardwon.loops.solve.generated import file_name
from hardwon.loops.solve.ledger import Ledger
from hardwon.loops.solve.roles import Roles
from hardwon.loops.solve.state import Difficulty, State, Task
from hardwon.runs.events import SolveStep
from hardwon.sandbox.change import Change, File

_MOST_IDEATIONS = 3
_MOST_TEST_ROUNDS = 3
_PLAIN_PLAN = (
    "One worker takes the whole task. The check judges its change. A failure goes to the next worker."
)


@dataclass(frozen=True)
class Preparation:
    state: State
    ledger: Ledger
    roles: Roles

    async def plan(self, forced: Difficulty | None) -> None:
        state = self.state
        if not state.tasks:
            plan, tasks = await self.roles.plan()
            state.plan = plan or _PLAIN_PLAN
            state.tasks = tasks or [Task(id=1, desc=WHOLE_TASK, difficulty="medium")]
        for task in state.tasks:
            task.difficulty = forced or task.difficulty
        self._tell("plan", f"{count(len(state.tasks), 'task')}; the hardest is {state.difficulty}.")

    async def catch_up(self) -> None:
        """Also after a failure, which may have shown an easy run to be harder."""
        if not self.state.ideations:
            await self.ideate()
        if not self.state.test_rounds:
            await self.more_tests()

    async def ideate(self) -> None:
        state = self.state
        if state.difficulty != "easy" and state.ideations < _MOST_IDEATIONS:
            difficulty, approaches = await self.roles.ideate()
            state.core_difficulty = difficulty or state.core_difficulty
            state.approaches += approaches
            state.ideations += 1
            self._tell("ideate", "; ".join(one.name for one in approaches) or "No new approach.")

    async def more_tests(self, solution: str = "") -> None:
        state = self.state
        if state.difficulty != "easy" and state.test_rounds < _MOST_TEST_ROUNDS:
            state.tests += (tests := await self.roles.write_tests(solution))
            state.test_rounds += 1
            files = {file_name(test): File(test.code.encode(errors="replace")) for test in state.tests}
            self.ledger.keep_files("tests", Change(files))
            self._tell("tests", f"{count(len(tests), 'test')} written.")

    def _tell(self, phase: str, text: str) -> None:
        self.ledger.save(self.state)
        self.roles.run.emit(SolveStep(phase, text))
