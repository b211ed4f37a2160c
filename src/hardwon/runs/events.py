"""The events that a run sends to its `on_event` handler. `str(event)` is a line for people to read."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

from hardwon.core.data import Json
from hardwon.core.masking import mask
from hardwon.core.text import count, one_line
from hardwon.core.usage import Usage


@dataclass(frozen=True)
class Event:
    """Something that happened in a run. Later versions add kinds, so ignore those that you do not know."""

    kind: ClassVar[str] = "event"
    """The name of this kind of event, as `runs show --json` gives it."""
    stored: ClassVar[bool] = True
    """Whether events of this kind are stored, so that `runs show` lists them."""
    warning: ClassVar[bool] = False
    """Whether events of this kind are shown as warnings."""

    def to_json(self) -> dict[str, Json]:
        """Return the fields to store. They hold no more text than `str(event)` shows."""
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "Event":
        """Return an event that shows the same line as the one that `data` came from."""
        return cls(**data)


Handler = Callable[[Event], object]
"""A function that receives each event. It may be async."""


@dataclass(frozen=True)
class RunStarted(Event):
    """A run has started or resumed. This is its first event."""

    kind = "run_started"
    run: str
    """The run's id."""
    command: str
    """The command that it runs, such as `learn`."""
    resumed: bool
    """Whether it continues an earlier attempt."""

    def __str__(self) -> str:
        return f"{'Resuming' if self.resumed else 'Starting'} {self.command} run {self.run}."


@dataclass(frozen=True)
class RunEnded(Event):
    """A run has ended, for whatever reason. This is its last event."""

    kind = "run_ended"
    status: str
    """`done`, `out of budget`, `interrupted` or `failed`."""
    usage: Usage
    """What it has spent, over all its attempts."""
    seconds: float
    """How long it has run, over all its attempts."""

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "RunEnded":
        """Return the event that `data` came from."""
        return cls(**{**data, "usage": Usage.from_json(data["usage"])})

    def __str__(self) -> str:
        return f"Run {self.status} after {self.seconds:.1f} s: {self.usage}."


@dataclass(frozen=True)
class Notice(Event):
    """Something that the user may want to know."""

    kind = "notice"
    text: str
    """The message."""

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Caution(Notice):
    """A notice that should change how far the user trusts the result."""

    kind = "caution"
    warning = True


@dataclass(frozen=True)
class Planned(Event):
    """What a run intends to do. It is sent once, before anything is spent."""

    kind = "planned"
    calls: int
    """About how many model calls the run will make."""
    summary: str
    """The plan in words, over several lines."""
    cost: float | None = None
    """About how many US dollars those calls will cost, or None if a price is unknown."""

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class CaseShown(Event):
    """One case as the agent will see it. It follows the plan, and is not stored, since it is users' text."""

    kind = "case_shown"
    stored = False
    input: str
    """The case's input on one line: masked, redacted and shortened."""

    def __str__(self) -> str:
        return f"One case, as the agent will see it: {self.input}"


@dataclass(frozen=True)
class BudgetWarning(Event):
    """A run is close to a limit. It is sent once, when the run first reaches `warn_at` (80%) of any limit."""

    kind = "budget_warning"
    warning = True
    limit: str
    """The limit's name, such as `calls` for --max-calls."""
    used: float
    """How much has been used, in the limit's unit."""
    allowed: float
    """The limit's value."""

    def __str__(self) -> str:
        share = self.used / self.allowed
        return f"{share:.0%} of the budget is used (--max-{self.limit} {self.allowed:.10g})."


@dataclass(frozen=True)
class Waiting(Event):
    """Requests are held back for a rate limit or an outage. A provider sends at most one a second."""

    kind = "waiting"
    stored = False
    provider: str
    """The model that is waited for, or whose provider it is if the user's own code calls it."""
    reason: str
    """Why, in a few words."""
    seconds: float
    """How long until the next request."""

    def __str__(self) -> str:
        how_long = f" {self.seconds:.0f} s" if self.seconds >= 1 else ""
        return f"Waiting{how_long} for {self.provider}: {self.reason}."


@dataclass(frozen=True)
class CallFailed(Event):
    """One attempt to call a model has brought no reply. Another may follow."""

    kind = "call_failed"
    stored = False
    role: str
    """The role that made the call."""
    error_type: str
    """The HTTP status, or else the name of the error's type. It never holds the server's text."""
    seconds: float
    """How long the attempt took."""

    def __str__(self) -> str:
        return f"A call of the {self.role} failed ({self.error_type})."


@dataclass(frozen=True)
class ModelCalled(Event):
    """A model has answered one call."""

    kind = "model_called"
    stored = False
    role: str
    """The role that made the call, such as `agent` or `reflector`."""
    usage: Usage
    """What the call used. It is empty if the model did not report that."""
    seconds: float
    """How long the call took."""

    def __str__(self) -> str:
        used = self.usage
        tokens = (
            f"{used.input_tokens:,} tokens in, {used.output_tokens:,} out" if used.calls else "tokens unknown"
        )
        return f"{self.role}: {self.seconds:.1f} s, {tokens}."


@dataclass(frozen=True)
class CaseScored(Event):
    """One more case has been answered and scored."""

    kind = "case_scored"
    stored = False
    phase: str
    """The part of the run that the case belongs to, such as `test`."""
    done: int
    """How many cases of this phase have been scored."""
    total: int
    """How many cases this phase has."""
    mean: float
    """The mean score so far, from 0 to 1."""

    def __str__(self) -> str:
        return f"{self.phase}: {self.done}/{self.total}, mean score {self.mean:.0%}"


@dataclass(frozen=True)
class BatchLearned(Event):
    """`learn` has turned one batch of failures into changes to its draft."""

    kind = "batch_learned"
    failures: int
    """How many failures the batch held."""
    proposed: int
    """How many lessons were proposed for them."""
    added: int
    """How many lessons the whole draft now adds."""
    edited: int
    """How many lessons the whole draft now edits."""
    removed: int
    """How many lessons the whole draft now removes."""

    def __str__(self) -> str:
        return (
            f"{count(self.failures, 'failure')} gave {count(self.proposed, 'proposal')}. "
            f"The draft adds {self.added}, edits {self.edited} and removes {self.removed}."
        )


@dataclass(frozen=True)
class StepSkipped(Event):
    """A strategy of `learn` has skipped a batch, because a model's reply was unusable."""

    kind = "step_skipped"
    warning = True
    reason: str
    """What was wrong with the reply."""

    def __str__(self) -> str:
        return f"Skipped a batch. {self.reason}"


@dataclass(frozen=True)
class DeltaRejected(Event):
    """`learn` has turned down a change to a lesson."""

    kind = "delta_rejected"
    op: str
    """`add`, `edit` or `remove`."""
    tactic: str
    """The lesson's text, shortened to one line."""
    reason: str
    """Why the change was turned down."""

    def __str__(self) -> str:
        return f'Rejected: {self.op} "{self.tactic}" ({self.reason}).'


@dataclass(frozen=True)
class FindingsDistilled(Event):
    """`reflect` has had a model turn more of its findings into insights."""

    kind = "findings_distilled"
    stored = False
    done: int
    """How many findings have been distilled."""
    total: int
    """How many findings this run will distil."""

    def __str__(self) -> str:
        return f"Distilled {self.done} of {count(self.total, 'finding')}."


@dataclass(frozen=True)
class SolveStep(Event):
    """`solve` has taken a step. These events make up its timeline."""

    kind = "solve_step"
    phase: str
    """`plan`, `ideate`, `tests`, `work`, `verify`, `judge` or `finalise`."""
    text: str
    """What happened."""

    def to_json(self) -> dict[str, Json]:
        """Return the fields to store, with the text shortened as it is shown."""
        return asdict(self) | {"text": _shortened(self.text)}

    def __str__(self) -> str:
        return f"{self.phase}: {_shortened(self.text)}"


@dataclass(frozen=True)
class SearchStep(Event):
    """`evolve` has taken a step. These events make up its timeline."""

    kind = "search_step"
    iter_id: str
    """The iteration that the step belongs to, such as `iter_3`."""
    phase: str
    """`propose`, `implement`, `commit` or `skip`."""
    text: str
    """What happened."""

    def to_json(self) -> dict[str, Json]:
        """Return the fields to store, with the text shortened as it is shown."""
        return asdict(self) | {"text": _shortened(self.text)}

    def __str__(self) -> str:
        return f"{self.iter_id} {self.phase}: {_shortened(self.text)}"


@dataclass(frozen=True)
class RoundEnded(Event):
    """`refine` has had one draft judged."""

    kind = "round_ended"
    iteration: int
    """The round's number, from 1."""
    approved: bool
    """Whether the draft was approved."""
    feedback: str
    """What the checks or the critic said about the draft."""

    def to_json(self) -> dict[str, Json]:
        """Return the fields to store, with the feedback shortened as it is shown."""
        return asdict(self) | {"feedback": _shortened(self.feedback)}

    def __str__(self) -> str:
        said = f": {_shortened(self.feedback)}" if self.feedback else "."
        return f"Round {self.iteration} {'approved' if self.approved else 'not approved'}{said}"


@dataclass(frozen=True)
class RoundsExhausted(Event):
    """`refine` has used all its rounds, and no draft was approved."""

    kind = "rounds_exhausted"
    warning = True
    iterations: int
    """How many rounds there were."""
    output: Any
    """The last usable draft, or None if there was none."""
    feedback: str
    """The feedback of the last round."""

    def to_json(self) -> dict[str, Json]:
        """Return the fields to store. The draft and the feedback are not shown, so they are left out."""
        return {"iterations": self.iterations, "has_output": self.output is not None}

    @classmethod
    def from_json(cls, data: dict[str, Json]) -> "RoundsExhausted":
        """Return the event that `data` came from, with empty text for its draft and its feedback."""
        return cls(data["iterations"], "" if data["has_output"] else None, "")

    def __str__(self) -> str:
        kept = "There is no usable draft." if self.output is None else "The last draft is kept."
        return f"Not approved in {count(self.iterations, 'round')}. {kept}"


_BY_KIND = {event.kind: event for event in (*Event.__subclasses__(), *Notice.__subclasses__())}


def render(kind: str, data: dict[str, Json] | None, stored_message: str) -> str:
    """Return the line for a stored event.

    It is made from the event's data. The stored message stands in if there is no data, as in a store of
    format 5, or if another version of Hardwon stored a kind or fields that this one does not know.
    """
    if data is None:
        return stored_message
    try:
        return mask(str(_BY_KIND[kind].from_json(data)))
    except (KeyError, TypeError, ValueError):
        return stored_message


def _shortened(text: str) -> str:
    return one_line(mask(text), 300)
