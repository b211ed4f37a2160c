"""Putting traces together from spans and feedback, which may come in any order and in several files."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import reduce

from hardwon.core.data import Input, Json, as_text, digest, words_of
from hardwon.core.errors import InputError
from hardwon.store.spool import Spool
from hardwon.transcripts import payloads
from hardwon.transcripts.feedback import Feedback, Scales
from hardwon.transcripts.shapes import from_role, utc
from hardwon.transcripts.step import Step, call, result
from hardwon.transcripts.trace import Attached, Part, Reference, Span, Trace

MAX_STEP_BYTES = 16 * 2**20
"""About how much memory the steps of one trace may take at a time."""
STEP_OVERHEAD = 400
"""About how many bytes a step takes beside its text and its arguments."""

_REMEMBERED_MESSAGES = 10_000
_SPAN_FIELDS = [field.name for field in fields(Span)]


class Assembly:
    """Takes the parts of any number of traces, and then yields the traces."""

    def __init__(self, spool: Spool, scales: Scales) -> None:
        self._spool, self._scales = spool, scales

    def add(self, part: Part, format: str) -> None:
        """Add a part from a file in this format."""
        spool = self._spool
        if isinstance(part, Span):
            spool.add_span(
                pickle.dumps((format, [getattr(part, name) for name in _SPAN_FIELDS])),
                trace=part.trace,
                id=part.id,
                parent=part.parent,
                conversation=part.conversation,
                start=part.start,
                rank=part.rank or part.start,
            )
        elif isinstance(part, Reference):
            id = f"reference to {part.trace}"
            spool.add_feedback(pickle.dumps(part), id=id, trace=part.trace, span=None, conversation=None)
        else:
            self._scales.observe(part.feedback)
            id = part.id or digest(repr(part))
            spool.add_feedback(
                pickle.dumps(part), id=id, trace=part.trace, span=part.span, conversation=part.conversation
            )

    def traces(self) -> Iterator[Trace]:
        """Yield the traces in the order of the files, but with those of one conversation together."""
        self._spool.sort()
        for id, conversation in self._spool.traces():
            builder = _Builder(id, conversation)
            attached = list(map(pickle.loads, self._spool.feedback(id, conversation)))
            for records in self._spool.spans(id):
                builder.format, values = reduce(_merged, map(pickle.loads, records))
                builder.add(Span(*values))
                if builder.size > MAX_STEP_BYTES:
                    yield builder.take(attached, self._scales, is_whole=False)
            if builder.has_spans:
                yield builder.take(attached, self._scales, is_whole=True)

    def orphans(self) -> int:
        """Return how much of the feedback is about traces that were not added. Call it after `traces`."""
        return self._spool.orphans()


@contextmanager
def assembling(scales: Scales | None = None) -> Iterator[Assembly]:
    """Yield an empty assembly, and delete what it has stored afterwards."""
    spool = Spool()
    try:
        yield Assembly(spool, scales or Scales())
    except sqlite3.OperationalError as error:
        raise InputError(
            f"Cannot sort the traces in the temporary folder ({error}). That takes about as much space as "
            "the export. Set TMPDIR to a folder that has it."
        ) from error
    finally:
        spool.close()


class Narrator:
    """Turns traces into one sequence of steps, in which each trace is followed by its feedback."""

    def __init__(self) -> None:
        self._said: dict[int, None] = {}
        self._conversation: str | None = None

    def steps(self, trace: Trace) -> Iterator[Step]:
        """Yield the next trace's steps, without the earlier turns that other traces have already given."""
        history, rest = trace.steps[: trace.history], trace.steps[trace.history :]
        told = [step for step in history if _key(step) in self._said]
        goes_on = trace.is_continuation or any(step.kind != "system" for step in told)
        opens = not goes_on and (trace.conversation is None or trace.conversation != self._conversation)
        self._conversation = trace.conversation
        verdicts = (_feedback_step(feedback, trace) for feedback in trace.feedback)
        for step in [*(step for step in history if _key(step) not in self._said), *rest, *verdicts]:
            if step.kind in ("call", "result"):
                step.id = f"{trace.id}/{step.id}"
            else:
                self._said[_key(step)] = None
            step.opens, opens = opens, False
            yield step
        if len(self._said) > 2 * _REMEMBERED_MESSAGES:
            self._said = dict.fromkeys(list(self._said)[-_REMEMBERED_MESSAGES:])


def _feedback_step(feedback: Feedback, trace: Trace) -> Step:
    right = "" if feedback.correction is None else f" (The right answer: {as_text(feedback.correction)})"
    about = trace.conversation if feedback.scope == "conversation" else trace.id
    step = Step("feedback", f"{feedback}{right}", trace.at, key=f"{about}/{feedback.name}")
    step.mark = "failed" if feedback.is_bad else None
    return step


def _key(step: Step) -> int:
    return hash((step.kind, step.text))


def _merged(first: tuple[str, list[Json]], second: tuple[str, list[Json]]) -> tuple[str, list[Json]]:
    """Merge two records of one span. The later one wins wherever it has a value."""
    pairs = zip(first[1], second[1], strict=True)
    return first[0], [old if new is None or new == {} else new for old, new in pairs]


class _Builder:
    """Goes through one trace's spans in order, and holds on only to what the trace will need."""

    def __init__(self, id: str, conversation: str | None) -> None:
        self.format = ""
        self.size = 0
        """About how many bytes the steps that have not been taken hold."""
        self.has_spans = False
        self._id, self._conversation = id, conversation
        self._steps: list[Step] = []
        self._said: set[int] = set()
        self._called: set[str] = set()
        self._requested: list[Step] = []  # The calls that a model has asked for, and no span has shown.
        self._shown: set[str] = set()  # The ids of the others.
        self._judges: set[str] = set()
        self._roots: list[str] = []
        self._input: Input | None = None
        self._input_rank = (False, False, False, False)
        self._output: Json = None
        self._output_rank = (False, False, False, -1.0)
        self._output_span = ""
        self._has_own_output = False  # Whether the output is the application's, and not just a model's.
        self._last_model: tuple[str, Json] = ("", None)  # Its id and its answer.
        self._instructions = ""
        self._error: str | None = None
        self._task: str | None = None
        self._start: float | None = None
        self._history: int | None = None  # It is set once a span has spelled out its steps.
        self._taken = False

    def add(self, span: Span) -> None:
        if span.kind == "judge" or span.parent in self._judges:
            self._judges.add(span.id)
            return
        self.has_spans = True
        self._task, self._start = self._task or span.task, self._start or span.start
        if span.kind == "tool":
            self._add_tool(span)
            return
        if span.parent is None:
            self._roots += [span.id] if span.kind != "trace" and len(self._roots) < 2 else []
            self._error = self._error or span.error
        self._consider_input(span)
        self._consider_output(span)
        if span.steps is not None:
            self._add_spelled_out(span, span.steps)
        elif span.kind == "model":
            self._add_model(span)
        elif (span.name or "").startswith("tool.") or self._request_for(span):
            self._add_tool(span)  # Older SDKs record a tool as a plain span.

    def take(self, attached: Sequence[Attached | Reference], scales: Scales, *, is_whole: bool) -> Trace:
        """Return the trace, or if it has been taken before, its further steps."""
        # A model's last words are not the answer if the trace broke off, or goes on.
        is_final = (is_whole and self._error is None) or self._has_own_output
        output = self._output if is_final else None
        if is_whole and self._history is None:
            self._add_unanswered()
            if not _are_calls(output):
                self._say(Step("agent", "" if output is None else as_text(output)))
        steps, self._steps, self.size = self._steps, [], 0
        self._called, self._shown = set(), set()
        if self._taken:
            return Trace(
                self._id, self.format, None, None, steps, (), self._conversation, is_continuation=True
            )
        self._taken = True
        opening = self._opening() if self._history is None else []
        feedback = self._feedback((part for part in attached if isinstance(part, Attached)), scales, output)
        answers = [part.answer for part in attached if isinstance(part, Reference)]
        corrections = (given.correction for given in feedback if given.scope == "trace")
        answers += [correction for correction in corrections if correction is not None]
        return Trace(
            self._id,
            self.format,
            self._input,
            output,
            [*opening, *steps],
            feedback,
            self._conversation,
            expected=answers[-1] if answers else None,
            error=self._error,
            at=utc(self._start),
            instructions=self._instructions,
            task=self._task,
            history=self._history or max(0, len(opening) - 1),
        )

    def _consider_input(self, span: Span) -> None:
        """Take a span's input as the request if no outer span has one. Text is better than an object."""
        if payloads.is_empty(span.input):
            return
        place = span.kind == "trace", span.kind != "other", span.parent is None
        wanted = (*place, True) > self._input_rank
        if wanted or (span.kind == "model" and not self._last_model[0]):
            span.input = payloads.unpacked(span.input)
            self._instructions = self._instructions or payloads.instructions_in(span.input)
        if wanted and (request := payloads.request_in(span.input)) is not None:
            rank = *place, not isinstance(request, dict)
            if rank > self._input_rank or self._input is None:
                self._input, self._input_rank = request, rank

    def _consider_output(self, span: Span) -> None:
        """Take a span's output as the answer, unless an outer span or one that ends later has one."""
        rank = span.kind == "trace", span.kind != "other", span.parent is None, span.end or span.start or 0.0
        if span.kind == "model" or rank >= self._output_rank:
            span.output = payloads.unpacked(span.output)
            answer = payloads.answer_in(span.output)
            if span.kind == "model":
                self._last_model = span.id, answer
            if answer is not None and rank >= self._output_rank:
                self._output, self._output_rank, self._output_span = answer, rank, span.id
                self._has_own_output = span.parent is None and span.kind != "model"

    def _request_for(self, span: Span) -> Step | None:
        names = span.name, (span.name or "").rpartition(".")[2]
        return next((request for request in self._requested if request.tool and request.tool in names), None)

    def _add_tool(self, span: Span) -> None:
        # The span of a call may have another name than its request.
        if request := self._request_for(span) or next(iter(self._requested), None):
            self._shown.add(request.id)
            self._requested.remove(request)
        id = span.call_id or span.id
        if id in self._called:
            return
        self._called.add(id)
        made = call(id, span.name, payloads.arguments_in(span.input), span.start)
        made.mark = None if span.kind == "tool" else "hinted"
        text = span.error or payloads.result_in(span.output)
        self._append(made)
        self._append(result(id, text, None if span.error is None else "failed", span.start))

    def _add_model(self, span: Span) -> None:
        if self._requested:
            self._add_unanswered(payloads.messages_in(span.input))
        messages = payloads.messages_in(span.output)
        if not messages and isinstance(span.output, str):
            self._say(Step("agent", span.output, span.start))
        for message in messages:
            if message.role == "assistant":
                self._say(Step("agent", message.text, span.start))
                for number, step in enumerate(message.calls):
                    self._requested.append(replace(step, at=span.start, id=step.id or f"{span.id}#{number}"))

    def _add_unanswered(self, later: Sequence[payloads.Message] | None = None) -> None:
        """Add the calls that have no span, if `later` messages show their results, or at the end in any case.

        They are not counted, since only a span says that a tool ran.
        """
        results = {step.id: step for message in later or () for step in message.results}
        for request in self._requested:
            if request.id not in self._shown and (later is None or request.id in results):
                self._shown.add(request.id)
                self._append(replace(request, mark="hinted"))
                if request.id in results:
                    self._append(results[request.id])
        self._requested = [step for step in self._requested[-100:] if step.id not in self._shown]

    def _add_spelled_out(self, span: Span, steps: list[Step]) -> None:
        if span.kind == "trace":  # It is the whole episode, in which the same words may well be said twice.
            self._history, self._steps = 0, steps
            return
        if self._history is None:
            asked = [position for position, step in enumerate(steps) if step.kind == "user"]
            self._history = asked[-1] if asked and not self._steps else 0
        for step in steps:
            self._say(step)

    def _say(self, step: Step) -> None:
        """Add a message once, although each request repeats the conversation so far."""
        if step.text.strip() and (key := _key(step)) not in self._said:
            if len(self._said) > _REMEMBERED_MESSAGES:
                self._said.pop()
            self._said.add(key)
            self._append(step)

    def _append(self, step: Step) -> None:
        self._steps.append(step)
        self.size += STEP_OVERHEAD + len(step.text) + (4 * len(str(step.args)) if step.args else 0)

    def _opening(self) -> list[Step]:
        if isinstance(self._input, list):
            steps = [from_role(turn["role"], words_of([turn]), self._start) for turn in self._input]
        else:
            steps = [] if self._input is None else [from_role("user", as_text(self._input), self._start)]
        return [Step("system", self._instructions, self._start), *steps] if self._instructions else steps

    def _feedback(self, attached: Iterable[Attached], scales: Scales, output: Json) -> list[Feedback]:
        """Return the feedback with its scope and its score.

        Feedback on the root, or on the span that gave the answer, is about the trace.
        """
        whole = {None, *(self._roots if len(self._roots) == 1 else ())}
        if output is not None:
            whole |= {self._output_span, self._last_model[0] if self._last_model[1] == output else None}
        found = []
        for part in attached:
            feedback = part.feedback
            if part.trace is None and part.span is None:
                feedback = replace(feedback, scope="conversation")
            elif part.span not in whole:
                feedback = replace(feedback, scope="span")
            if feedback.source == "model":  # A model's idea of the right answer is not the truth.
                feedback = replace(feedback, correction=None)
            found.append(scales.read(feedback))
        itemised = {feedback.name for feedback in found if not feedback.is_summary}
        return [feedback for feedback in found if not (feedback.is_summary and feedback.name in itemised)]


def _are_calls(answer: Json) -> bool:
    return isinstance(answer, list) and all(isinstance(item, dict) and "function" in item for item in answer)
