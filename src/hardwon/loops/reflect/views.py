"""The steps of a transcript as a model is shown them: numbered, masked, and shortened to fit."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from hardwon.core.redaction import Redactor
from hardwon.core.text import clip
from hardwon.loops.reflect.calls import ToolCall, outcome_of
from hardwon.loops.reflect.excerpts import Excerpts
from hardwon.transcripts.shapes import utc
from hardwon.transcripts.step import Step
from hardwon.transcripts.transcript import Transcript

LINE_OVERHEAD = 20
"""The characters that a step's number and label take."""

_LONGEST_STEP = 12_000
_SHORTEST_STEP = 60
_SKIMMED = {
    "system": 150,
    "user": 900,
    "agent": 360,
    "thought": 260,
    "call": 240,
    "result": 220,
    "feedback": 600,
}
_SKIMMED_FAILURE = 400
_SKIMMED_LOOKUP = 100


@dataclass(frozen=True)
class Line:
    """One step. Its texts are redacted and masked."""

    number: int
    kind: str
    label: str
    """What the step is, such as `user`, `call Bash` or `result (failed)`."""
    text: str
    skimmed: int
    """How many of its characters are enough to follow the transcript."""
    at: str | None
    """When it happened, in UTC, if the transcript records the time."""
    command: str = ""
    """For a call, its shell command."""
    error: str = ""
    """For a failed call's result, its most informative line."""

    def clipped(self, limit: int) -> "Line":
        """Return it with at most `limit` characters of text. The cut spares the line of its error."""
        text = clip(self.text, limit)
        if text != self.text and self.error and self.error not in " ".join(text.split()):
            error = clip(self.error, 2 * limit // 3)
            around = (limit - len(error) - 2) // 2
            text = f"{self.text[:around]}…{error}…{self.text[len(self.text) - around :]}"
        return replace(self, text=text)


@dataclass(frozen=True)
class View:
    """Some steps of one transcript, in order."""

    transcript: str
    """The transcript's path, which no model is told."""
    steps: int
    """How many steps the whole transcript has."""
    lines: Sequence[Line]
    folder: str = ""
    """The name of the folder in which the agent ran, if the run's transcripts may be of several projects."""


def skimmed_length(step: Step) -> int:
    """Return how many characters of a step are enough to follow the transcript."""
    if step.kind == "result":
        if outcome_of(step) in ("failed", "refused"):
            return _SKIMMED_FAILURE
        if step.call and ToolCall(step.call).is_read_only:
            return _SKIMMED_LOOKUP
    return _SKIMMED[step.kind]


def read_lines(transcript: Transcript, wanted: Collection[int], redact: Redactor) -> dict[int, Line]:
    """Return the wanted steps by number, with the first task and the user's last message before each."""
    excerpts, end = Excerpts(transcript.cwd, redact), max(wanted, default=0)
    lines: dict[int, Line] = {}
    request: Step | None = None
    acted = False
    for step in transcript:
        if step.number > end:
            break
        starts_acting = not acted and step.kind not in ("system", "user")
        acted = acted or starts_acting
        if step.kind == "user":
            request = step
        if request and (starts_acting or step.number in wanted):
            lines[request.number], request = _line(request, excerpts), None
        if step.number in wanted and step.number not in lines:
            lines[step.number] = _line(step, excerpts)
    return lines


def with_requests(lines: Mapping[int, Line], numbers: Iterable[int]) -> list[Line]:
    """Return those of `lines` that have these numbers, with the task and the requests that they answer."""
    wanted = set(numbers) & lines.keys()
    request, chosen = None, set(wanted)
    for number in sorted(lines):
        if lines[number].kind == "user":
            if request is None:
                chosen.add(number)
            request = number
        if request and number in wanted:
            chosen.add(request)
    return [lines[number] for number in sorted(chosen)] if wanted else []


def fitted(lines: Sequence[Line], important: Collection[int], budget: int) -> list[Line]:
    """Shorten lines to about `budget` characters. Short ones leave their share to the others."""
    weights = {line: line.skimmed * (3 if line.number in important else 1) for line in lines}
    left, shares, limits = budget - LINE_OVERHEAD * len(lines), sum(weights.values()), {}
    for line in sorted(lines, key=lambda line: len(line.text) / weights[line]):
        limits[line] = max(_SHORTEST_STEP, left * weights[line] // shares)
        left, shares = left - min(len(line.text), limits[line]), shares - weights[line]
    return [line.clipped(limits[line]) for line in lines]


def _line(step: Step, excerpts: Excerpts) -> Line:
    text = excerpts.step(step, _LONGEST_STEP)
    line = Line(step.number, step.kind, step.kind, text, skimmed_length(step), utc(step.at))
    if step.kind == "call":
        call = ToolCall(step)
        return replace(line, label=f"call {excerpts.tool(call)}".strip(), command=excerpts.command(call))
    if step.kind == "result":
        outcome = outcome_of(step)
        late = f" of {step.call.number}" if step.call and step.call.number != step.number - 1 else ""
        label = f"result{late}" + (f" ({outcome})" if outcome in ("failed", "refused") else "")
        return replace(line, label=label, error=excerpts.error(step) if outcome == "failed" else "")
    return line
