"""The method: training cases make deltas, validation cases choose among them, test cases judge once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hardwon.core.data import Json
from hardwon.core.errors import BudgetExhausted, Fault
from hardwon.evaluation.cases.case import Case
from hardwon.evaluation.cases.splits import Splits, marks
from hardwon.evaluation.held_out import Pair
from hardwon.evaluation.runner import Runner
from hardwon.loops.learn.method import Method
from hardwon.loops.learn.pairs import attempt_both, net_harmful, with_counts
from hardwon.loops.learn.selection import Selection
from hardwon.loops.learn.teacher import Teacher
from hardwon.playbook.draft import Draft
from hardwon.playbook.memory import Memory, Purpose
from hardwon.runs.run import Run


@dataclass(frozen=True)
class Outcome:
    draft: Draft
    pairs: Sequence[Pair] = ()
    """The draft against the starting playbook, on every test case or on none."""
    untested: Draft | None = None
    """Under `--online`: the draft with the last window's deltas too."""
    stopped: str | None = None
    """Why the budget ended the run early."""


@dataclass
class Learning:
    run: Run
    runner: Runner
    teacher: Teacher
    method: Method
    memory: Memory
    calls: dict[str, int] = field(default_factory=dict)
    """Model calls by phase."""
    _chosen: Draft | None = None

    async def on(self, splits: Splits) -> Outcome:
        """At the budget's end the best draft so far is kept, untested."""
        try:
            return await (self._online(splits) if self.method.online else self._held_out(splits))
        except BudgetExhausted as error:
            phase = next((name for name in ("training", "validation") if name not in self.calls), "test")
            self.calls[phase] = self.run.usage.calls - sum(self.calls.values())
            draft = self.teacher.curated if self._chosen is None else self._chosen
            return Outcome(draft, stopped=f"{error} It cut the {phase} short.")

    async def _held_out(self, splits: Splits) -> Outcome:
        await self._train(splits.train)
        await self._end_phase("training")
        draft = self._chosen = await self._validate(splits.validation)
        self._require_a_working_agent()
        await self._end_phase("validation")
        pairs = await self._test(draft, splits.test) if draft else []
        await self._end_phase("test")
        return Outcome(with_counts(draft, pairs), pairs)

    async def _train(self, cases: Sequence[Case]) -> None:
        for epoch in range(self.method.epochs):
            windows = self.method.windows(self.method.shuffled(cases, epoch))
            for number, window in enumerate(windows, 1 + epoch * len(windows)):
                phase = f"training {number}/{len(windows) * self.method.epochs}"
                episodes = await self.runner.attempt(window, self.teacher.curated.recall, phase)
                self._note_use("learning", window)
                await self.teacher.study(episodes, finish=window is windows[-1])

    async def _validate(self, cases: Sequence[Case]) -> Draft:
        drafts = {"curated lessons": self.teacher.curated, "worked examples": self.teacher.examples}
        if any(drafts.values()):
            self._note_use("learning", cases)
        selection = Selection(self.run, self.runner, self.teacher.guards)
        draft = await selection.choose(Draft(self.teacher.curated.base), drafts, cases)
        return with_counts(draft, selection.pairs)

    async def _test(self, draft: Draft, cases: Sequence[Case]) -> list[Pair]:
        self._note_use("test", cases)
        return await attempt_both(self.runner, cases, draft, "test")

    async def _online(self, splits: Splits) -> Outcome:
        """Each window is answered both ways before anything is learned from it."""
        counted = {id(case) for case in splits.test}
        windows = self.method.windows(splits.train)
        draft = self.teacher.both()
        pairs: list[Pair] = []
        record: list[Pair] = []
        for number, window in enumerate(windows, 1):
            draft = self.teacher.both()
            answered = await attempt_both(self.runner, window, draft, f"window {number}/{len(windows)}")
            pairs += [pair for pair in answered if id(pair.case) in counted]
            self._note_use("learning", window)
            record += answered
            # The pairs of earlier, sounder drafts must not carry a late harmful delta through the gate.
            self.teacher.drop(harmful := net_harmful(draft, record))
            draft = draft.without(*(delta.id for delta in harmful))
            await self.teacher.study([pair.after for pair in answered], finish=True)
        self._require_a_working_agent()
        await self._end_phase("training")
        return Outcome(with_counts(draft, pairs), pairs, with_counts(self.teacher.both(), pairs))

    def _require_a_working_agent(self) -> None:
        if self.runner.first_error and not self.runner.answered:
            self.run.journal.forget()  # So that a resume asks the mended agent, and replays no crash.
            raise Fault(
                f"The agent answered no case at all, so nothing was learned. {self.runner.first_error}"
            )

    def _note_use(self, purpose: Purpose, cases: Sequence[Case]) -> None:
        """Before the use, so that a run that is killed in the middle of it still counts."""
        self.memory.keep_case_uses(purpose, (mark for case in cases for mark in marks(case)))

    async def _end_phase(self, phase: str) -> None:
        async def calls_so_far() -> Json:
            return self.run.usage.calls

        self.calls[phase] = await self.run.journal.once(phase, calls_so_far) - sum(self.calls.values())
