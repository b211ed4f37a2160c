"""What a run tells its `on_event` handler. `str(event)` is a line for people."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from hardwon.core.masking import mask
from hardwon.core.text import count, one_line
from hardwon.core.usage import Usage


@dataclass(frozen=True)
class Event:
    """Something that happened in a run. Later versions add kinds, so ignore those you do not know."""

    kind: ClassVar[str] = "event"
    stored: ClassVar[bool] = True
    """Whether `runs show` lists it."""
    warning: ClassVar[bool] = False


Handler = Callable[[Event], object]


@dataclass(frozen=True)
class RunStarted(Event):
    kind = "run_started"
    run: str
    command: str
    resumed: bool

    def __str__(self) -> str:
        return f"{'Resuming' if self.resumed else 'Starting'} {self.command} run {self.run}."


@dataclass(frozen=True)
class RunEnded(Event):
    kind = "run_ended"
    status: str
    usage: Usage
    seconds: float

    def __str__(self) -> str:
        return f"Run {self.status} after {self.seconds:.1f} s: {self.usage}."


@dataclass(frozen=True)
class Notice(Event):
    kind = "notice"
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Caution(Notice):
    """A notice that should change how far the user trusts the result."""

    kind = "caution"
    warning = True


@dataclass(frozen=True)
class Planned(Event):
    """Sent once, before anything is spent."""

    kind = "planned"
    calls: int
    summary: str

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class BudgetWarning(Event):
    """Sent once, when the run first reaches `warn_at` (80%) of any limit."""

    kind = "budget_warning"
    warning = True
    limit: str
    used: float
    allowed: float

    def __str__(self) -> str:
        share = self.used / self.allowed
        return f"{share:.0%} of the budget is used (--max-{self.limit} {self.allowed:g})."


@dataclass(frozen=True)
class ModelCalled(Event):
    kind = "model_called"
    stored = False
    role: str
    usage: Usage
    seconds: float

    def __str__(self) -> str:
        used = self.usage
        tokens = (
            f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out" if used.calls else "tokens unknown"
        )
        return f"{self.role}: {self.seconds:.1f} s, {tokens}."


@dataclass(frozen=True)
class CaseScored(Event):
    kind = "case_scored"
    stored = False
    phase: str
    done: int
    total: int
    mean: float

    def __str__(self) -> str:
        return f"{self.phase}: {self.done}/{self.total}, mean score {self.mean:.0%}"


@dataclass(frozen=True)
class BatchLearned(Event):
    kind = "batch_learned"
    failures: int
    proposed: int
    added: int
    edited: int
    removed: int
    """These three count the whole draft so far."""

    def __str__(self) -> str:
        return (
            f"{count(self.failures, 'failure')} gave {count(self.proposed, 'proposal')}. "
            f"The draft adds {self.added}, edits {self.edited} and removes {self.removed}."
        )


@dataclass(frozen=True)
class StepSkipped(Event):
    kind = "step_skipped"
    warning = True
    reason: str

    def __str__(self) -> str:
        return f"Skipped a batch. {self.reason}"


@dataclass(frozen=True)
class DeltaRejected(Event):
    kind = "delta_rejected"
    op: str
    tactic: str
    reason: str

    def __str__(self) -> str:
        return f'Rejected: {self.op} "{self.tactic}" ({self.reason}).'


@dataclass(frozen=True)
class FindingsDistilled(Event):
    kind = "findings_distilled"
    stored = False
    done: int
    total: int

    def __str__(self) -> str:
        return f"Distilled {self.done} of {count(self.total, 'finding')}."


@dataclass(frozen=True)
class SolveStep(Event):
    """One line of a solve's timeline."""

    kind = "solve_step"
    phase: str
    """plan, ideate, tests, work, verify, judge or finalise."""
    text: str

    def __str__(self) -> str:
        return f"{self.phase}: {one_line(mask(self.text), 300)}"


@dataclass(frozen=True)
class SearchStep(Event):
    """One line of a search's timeline."""

    kind = "search_step"
    iter_id: str
    phase: str
    """propose, implement, commit or skip."""
    text: str

    def __str__(self) -> str:
        return f"{self.iter_id} {self.phase}: {one_line(mask(self.text), 300)}"


@dataclass(frozen=True)
class RoundEnded(Event):
    kind = "round_ended"
    iteration: int
    approved: bool
    feedback: str

    def __str__(self) -> str:
        said = f": {one_line(mask(self.feedback), 300)}" if self.feedback else "."
        return f"Round {self.iteration} {'approved' if self.approved else 'not approved'}{said}"


@dataclass(frozen=True)
class RoundsExhausted(Event):
    """With the last output and the last feedback."""

    kind = "rounds_exhausted"
    warning = True
    iterations: int
    output: Any
    feedback: str

    def __str__(self) -> str:
        kept = "There is no usable draft." if self.output is None else "The last draft is kept."
        return f"Not approved in {count(self.iterations, 'round')}. {kept}"
