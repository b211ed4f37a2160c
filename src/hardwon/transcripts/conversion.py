"""What `hardwon cases from-traces` does: choose traces, and turn each into a case or a labelled output."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from hardwon.core.data import Json
from hardwon.core.errors import InputError
from hardwon.core.images import images_in
from hardwon.core.masking import Redact, mask_data, redacted
from hardwon.transcripts.exports import Exports
from hardwon.transcripts.trace import Trace

_NAMES_SHOWN = 12
_NOT_TEXTS = ("group", "trace_id", "label", "score")


@dataclass(frozen=True)
class Selection:
    """Which traces to take."""

    score_name: str | None = None
    """The score that the limits are about. Without it, they are about `Trace.score`."""
    below: float | None = None
    at_least: float | None = None
    with_expected: bool = False
    """Whether to take only those whose right answer is known."""

    def __post_init__(self) -> None:
        limits = [limit for limit in (self.below, self.at_least) if limit is not None]
        if not self.score_name and not all(0 <= limit <= 1 for limit in limits):
            raise InputError(
                "A trace's score is from 0 to 1. To compare a score on its own scale, add --score-name NAME."
            )
        if len(limits) == 2 and limits[0] <= limits[1]:
            raise InputError(f"No score is below {limits[0]:g} and at least {limits[1]:g}.")

    def why_not(self, trace: Trace) -> str | None:
        """Return why a trace is not taken, or None if it is."""
        if self.with_expected and expected_answer(trace) is None:
            return "no expected answer"
        if not self.score_name and self.below is None and self.at_least is None:
            return None
        if (value := self._value(trace)) is None:
            return f"no score named {self.score_name}" if self.score_name else "no score"
        if self.below is not None and value >= self.below:
            return f"not below {self.below:g}"
        return f"below {self.at_least:g}" if self.at_least is not None and value < self.at_least else None

    def _value(self, trace: Trace) -> float | None:
        if not self.score_name:
            return trace.score
        named = (feedback for feedback in trace.feedback if feedback.name == self.score_name)
        values = (feedback.score if feedback.number is None else feedback.number for feedback in named)
        known = [value for value in values if value is not None]
        return fmean(known) if known else None


@dataclass
class Conversion:
    """The rows of a file of cases or labels. It can be iterated once, and the counts are final then."""

    exports: Exports
    selection: Selection
    as_labels: bool = False
    """Whether to make a row for each output that a person has judged, in place of cases."""
    redact: Redact | None = None
    traces: int = 0
    rows: int = 0
    with_expected: int = 0
    """How many of the cases have an expected answer."""
    has_system_prompts: bool = False
    """Whether any case records the agent's system prompt."""
    skipped: Counter[str] = field(default_factory=Counter)
    """How many traces were left out, by the reason."""

    def __iter__(self) -> Iterator[dict[str, Json]]:
        for trace in self.exports:
            if not self.traces:
                self._require_names()
            self.traces += 1
            if reason := self._why_not(trace):
                self.skipped[reason] += 1
                continue
            row = _label(trace) if self.as_labels else _case(trace)
            self.rows += 1
            self.with_expected += row["expected"] is not None
            self.has_system_prompts |= bool(row.get("production_system"))
            kept = (name for name, value in row.items() if value is not None or name == "production_output")
            yield {name: self._safe(name, row[name]) for name in kept}

    def _why_not(self, trace: Trace) -> str | None:
        if trace.input is None:
            return "no input was recorded"
        if self.redact and any(images_in(trace.input)):
            return "an image cannot be redacted"
        if self.as_labels and (trace.human_label is None or (trace.output is None and trace.error is None)):
            return "no person has judged its answer"
        return self.selection.why_not(trace)

    def _safe(self, name: str, value: Json) -> Json:
        return mask_data(redacted(value, self.redact)) if name not in _NOT_TEXTS else value

    def _require_names(self) -> None:
        """Refuse a score's name that the files lack. A mistyped one would silently have no effect."""
        scales = self.exports.scales
        for name in filter(None, (self.selection.score_name, *scales.stated, *scales.human)):
            if name not in scales.names:
                known = ", ".join(map(repr, sorted(scales.names)[:_NAMES_SHOWN])) or "none"
                raise InputError(f"No score is named {name!r}. The names in these files are: {known}.")


def expected_answer(trace: Trace) -> Json:
    """Return a trace's correction or reference answer, or its own answer if a person has approved that."""
    return trace.output if trace.expected is None and trace.human_label == "good" else trace.expected


def _case(trace: Trace) -> dict[str, Json]:
    return {
        "input": trace.input,
        "expected": expected_answer(trace),
        "group": trace.group,
        "production_output": trace.output,  # A column named `output` would be read as the expected answer.
        "score": trace.score,
        "feedback": "\n".join(map(str, trace.feedback)) or None,
        "production_system": trace.instructions or None,
        "trace_id": trace.id,
    }


def _label(trace: Trace) -> dict[str, Json]:
    corrected = any(feedback.correction is not None for feedback in trace.feedback)
    comments = (feedback.comment for feedback in trace.feedback if feedback.source == "person")
    return {
        "input": trace.input,
        "output": "" if trace.output is None else trace.output,
        "label": trace.human_label,
        "note": "\n".join(filter(None, comments)) or None,
        "correction": trace.expected if corrected else None,
        "expected": None if corrected else trace.expected,
        "steps": trace.actions or None,
        "instructions": trace.instructions or None,
        "group": trace.group,
        "trace_id": trace.id,
    }
