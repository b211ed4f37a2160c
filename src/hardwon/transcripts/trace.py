"""One episode of an export, and the parts from which it is put together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from hardwon.core.chat import messages_of
from hardwon.core.data import Input, Json, as_text, digest, normalise
from hardwon.transcripts.feedback import BAD, Feedback
from hardwon.transcripts.step import Step

SpanKind = Literal["trace", "agent", "model", "tool", "other", "judge"]
"""`trace` is the platform's record of the whole. `agent` is any of the application's own code, and `other` a
retriever or the like. A `judge` only carries feedback, and it and its children are no part of the episode.
"""


@dataclass(slots=True)
class Span:
    """One operation of a trace, in any platform's words. Records with one id are merged."""

    trace: str | None
    """The trace's id. Without it, the span belongs to the trace of its parent."""
    id: str
    kind: SpanKind | None
    """None in a record that only adds to another."""
    parent: str | None = None
    name: str | None = None
    start: float | None = None
    """When it started. This and `end` are in Unix time."""
    end: float | None = None
    rank: str | None = None
    """What sorts the spans, where that is not their start."""
    input: Json = None
    """This and `output` are as they were recorded. `payloads` finds the request and the answer in them."""
    output: Json = None
    error: str | None = None
    """Why it failed. It is None unless the format marks it as failed."""
    conversation: str | None = None
    task: str | None = None
    """The task of a benchmark, of which there may be several trials."""
    call_id: str | None = None
    """For a tool, the id under which it counts once, if that is not the span's."""
    steps: list[Step] | None = None
    """Its steps, if the format spells them out."""


@dataclass(frozen=True)
class Attached:
    """Feedback with what it is about: a trace, one of its spans or a conversation."""

    feedback: Feedback
    trace: str | None = None
    span: str | None = None
    conversation: str | None = None
    id: str | None = None
    """The platform's id for it. Of several versions, the last one counts."""


@dataclass(frozen=True)
class Reference:
    """The right answer to a trace's input, from its data set or from a person."""

    trace: str
    answer: Json


Part: TypeAlias = Span | Attached | Reference


@dataclass(frozen=True)
class Trace:
    """One request, evaluation sample or coding session. Its text is as it was on disk, and untrusted."""

    id: str
    """The platform's id for it."""
    format: str
    """The name of its file's format."""
    input: Input | None = None
    """What the agent was asked, without its instructions, or None if that was not recorded."""
    output: Json = None
    """What it answered, or None if that was not recorded."""
    steps: Sequence[Step] = ()
    """The messages and tool calls, in order."""
    feedback: Sequence[Feedback] = ()
    """The scores, votes, comments and corrections."""
    conversation: str | None = None
    """The id of its session or thread."""
    expected: Json = None
    """A correction, or else a reference answer. It is never taken from `output`."""
    error: str | None = None
    """Why the whole episode failed, if it did."""
    at: str | None = None
    """When it started, in UTC."""
    instructions: str = ""
    """The agent's system prompt."""
    task: str | None = None
    """The task of a benchmark, of which there may be several trials."""
    history: int = field(default=0, repr=False)
    """How many of its first steps repeat earlier turns of its conversation."""
    is_continuation: bool = field(default=False, repr=False)
    """Whether it only holds further steps of the trace before it, which had too many to hold at once."""

    @property
    def group(self) -> str:
        """A name that the traces of one conversation share. Without an id, they share the first message."""
        opening = messages_of(self.input or self.id)[0]["content"]
        return self.conversation or self.task or digest(normalise(opening))[:16]

    @property
    def score(self) -> float | None:
        """Its lowest score, from 0 to 1, or None. A correction is a 0.

        People's verdicts outrank all others, and the trace's own feedback outranks its conversation's.
        """
        own = [feedback for feedback in self.feedback if feedback.scope != "conversation"]
        if self._is_corrected:
            return 0.0
        for tier in (self._by_people, own, self.feedback):
            if scores := [feedback.score for feedback in tier if feedback.score is not None]:
                return min(scores)
        return None

    @property
    def failed(self) -> bool:
        """Whether its feedback says that the answer was bad."""
        return (score := self.score) is not None and score <= BAD

    @property
    def human_label(self) -> Literal["good", "bad"] | None:
        """`good` if people gave its answer full marks, and `bad` if one of them failed or corrected it."""
        scores = [feedback.score for feedback in self._by_people if feedback.score is not None]
        if self._is_corrected or (scores and min(scores) <= BAD):
            return "bad"
        return "good" if scores and min(scores) == 1 else None

    @property
    def actions(self) -> list[Json]:
        """What happened between the request and the answer, as JSON.

        A tool call has `tool`, `arguments`, and `result` or `error`. A message has `user` or `agent`.
        """
        actions: list[Json] = []
        waiting = {}
        for step in self.steps[self.history :]:
            if step.kind == "call":
                waiting[step.id] = {"tool": step.tool, "arguments": step.args}
                actions.append(waiting[step.id])
            elif step.kind == "result" and step.id in waiting:
                waiting.pop(step.id)["error" if step.mark else "result"] = step.text
            elif step.kind == "agent" or (step.kind == "user" and actions):
                actions.append({step.kind: step.text})
        return actions[:-1] if actions[-1:] == [{"agent": as_text(self.output)}] else actions

    @property
    def _by_people(self) -> list[Feedback]:
        """A person's praise for one side of an answer, such as its tone, says nothing of the rest."""
        by_people = (feedback for feedback in self._on_the_answer if feedback.source == "person")
        return [feedback for feedback in by_people if feedback.is_verdict or feedback.is_bad]

    @property
    def _on_the_answer(self) -> list[Feedback]:
        return [feedback for feedback in self.feedback if feedback.scope == "trace"]

    @property
    def _is_corrected(self) -> bool:
        corrected = any(feedback.correction is not None for feedback in self._on_the_answer)
        return corrected and normalise(self.expected) != normalise(self.output)
