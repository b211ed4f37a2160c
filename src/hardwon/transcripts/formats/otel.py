"""OpenTelemetry's spans with GenAI's attributes and evaluation events.

One file may mix these with OpenInference's and MLflow's attributes, so `read` reads all three formats.
"""

from collections.abc import Iterable, Iterator
from itertools import count

from hardwon.core.data import Json, digest
from hardwon.transcripts.feedback import Feedback
from hardwon.transcripts.formats import mlflow, openinference
from hardwon.transcripts.payloads import is_empty
from hardwon.transcripts.shapes import Record, decoded, dicts, either, from_role, identifier, text_of
from hardwon.transcripts.spans import Recorded, is_otlp, logs_in, spans_in
from hardwon.transcripts.step import Unknown, unknown
from hardwon.transcripts.trace import Attached, Part, Span

_NO_ID = (None, "", "<not specified>")
_EVALUATION = "gen_ai.evaluation.result"
_DETAILS = "gen_ai.client.inference.operation.details"
"""An event or a log record with a model's messages, for those who keep them off the span."""
_MESSAGE_EVENTS = {"gen_ai.user.message": "user", "gen_ai.assistant.message": "assistant"}
_OWN_CODE = (None, "invoke_agent", "invoke_workflow")


def recognises(record: Record) -> bool:
    return any(name.startswith("gen_ai.") for span in spans_in(record) for name in span.attributes)


def has_spans(record: Record) -> bool:
    """Whether a record holds spans or logs of any kind. Later ones may still show another vocabulary."""
    return is_otlp(record) or any(span.trace and span.as_span("agent", "").start for span in spans_in(record))


def read(source: Iterable[Record]) -> Iterator[Part | Unknown]:
    positions = count()
    for record in source:
        if traces := list(mlflow.traces_in(record)):
            yield from (part for trace in traces for part in mlflow.parts(trace))
            continue
        parts = [part for span in spans_in(record) for part in _parts(span, f"#{next(positions)}")]
        parts += [part for log in logs_in(record) for part in _parts_of_log(log)]
        parts += openinference.annotations_in(record)
        yield from parts
        if not parts and not is_otlp(record) and record.get("data") != []:
            yield unknown(record.get("type"))


def _parts(recorded: Recorded, fallback_id: str) -> Iterator[Part]:
    span, kind = recorded.as_span("agent", fallback_id), openinference.kind_of(recorded)
    is_gen_ai_tool = recorded.attributes.get("gen_ai.operation.name") == "execute_tool"
    if mlflow.has_attributes(recorded):
        mlflow.describe(recorded, span)
    elif kind and not (is_gen_ai_tool and kind != "TOOL"):
        openinference.describe(recorded, span)
    if span.input is None and span.output is None:
        _describe(recorded, span)
    # Feedback that came after a span had ended is on another span, which links to it.
    may_carry = kind == "EVALUATOR" or (
        is_empty(span.input) and is_empty(span.output) and span.kind != "tool"
    )
    target = next(iter(recorded.links), recorded) if may_carry else recorded
    feedback = list(openinference.feedback_on(recorded, target))
    feedback += [attached for event in recorded.events for attached in _evaluation(event, target)]
    only_sessions = kind in (None, "EVALUATOR") and all(attached.conversation for attached in feedback)
    if may_carry and feedback and (target is not recorded or only_sessions):
        span.kind, span.conversation = "judge", None
    yield span
    yield from feedback


def _describe(recorded: Recorded, span: Span) -> None:
    """Fill in what GenAI's attributes and events say about a span."""
    for event in recorded.events:
        if _name(event) == _DETAILS:
            recorded = Recorded(recorded.record, event.attributes | recorded.attributes)
    fields = recorded.attributes
    if (operation := fields.get("gen_ai.operation.name")) != "execute_tool":
        span.kind = span.kind if operation in _OWN_CODE else "other" if operation == "embeddings" else "model"
        asked, answered = _messages(recorded, "input", "prompt"), _messages(recorded, "output", "completion")
        said = (message for message in asked + answered if message["role"] != "tool")
        span.steps = [from_role(message["role"], message["content"], span.start) for message in said] or None
        system = [part.get("content") for part in dicts(decoded(fields.get("gen_ai.system_instructions")))]
        request = {"messages": asked, "system": system}
        span.input = request if asked else fields.get("gcp.vertex.agent.llm_request")
        span.output = answered or fields.get("gcp.vertex.agent.llm_response")
    elif "(merged tools)" not in f"{span.name} {fields.get('gen_ai.tool.name')}":
        span.kind, span.name = "tool", identifier(fields.get("gen_ai.tool.name"))
        span.call_id = None if (id := fields.get("gen_ai.tool.call.id")) in _NO_ID else str(id)
        span.input = fields.get("gen_ai.tool.call.arguments") or fields.get("gcp.vertex.agent.tool_call_args")
        span.output = fields.get("gen_ai.tool.call.result") or fields.get("gcp.vertex.agent.tool_response")
        if span.error == "" and not span.output:
            span.error = text_of(fields.get("error.type"))


def _messages(span: Recorded, side: str, numbered: str) -> list[Json]:
    """Return the messages of the input or the output, from whichever of three places holds them."""
    fields, found = span.attributes, []
    for message in dicts(decoded(fields.get(f"gen_ai.{side}.messages"))):
        parts = [part.get("content") for part in dicts(message.get("parts")) if part.get("type") == "text"]
        found.append((message.get("role"), text_of(parts or message.get("content"))))
    keys = [name for name in fields if name.startswith(f"gen_ai.{numbered}.") and name.endswith(".content")]
    for name in sorted(keys, key=lambda name: (len(name), name)):
        found.append((fields.get(f"{name.removesuffix('content')}role"), text_of(fields[name])))
    roles = _MESSAGE_EVENTS if side == "input" else {"gen_ai.choice": "assistant"}
    for event in span.events:
        if role := roles.get(str(event.record.get("name"))):
            content = event.attributes.get("content") or event.attributes.get("message")
            found.append((role, text_of(decoded(content))))
    return [{"role": role, "content": text} for role, text in found if text]


def _name(event: Recorded) -> Json:
    return (
        either(event.record, "event_name") or event.record.get("name") or event.attributes.get("event.name")
    )


def _parts_of_log(log: Recorded) -> Iterator[Part]:
    """Yield what a log record adds to its span: an evaluation, or a model's messages."""
    yield from _evaluation(log, log)
    if _name(log) == _DETAILS and log.trace and log.id:
        _describe(log, span := Span(log.trace, log.id, "model"))
        yield span


def _evaluation(event: Recorded, target: Recorded) -> Iterator[Attached]:
    """Yield the feedback in an evaluation's event. One with `error.type` has none: its evaluator failed."""
    fields = event.attributes
    if _name(event) != _EVALUATION or "error.type" in fields:
        return
    value, label = (
        fields.get("gen_ai.evaluation.score.value"),
        text_of(fields.get("gen_ai.evaluation.score.label")),
    )
    feedback = Feedback(
        text_of(fields.get("gen_ai.evaluation.name")),
        (label or None) if value is None else value,
        text_of(fields.get("gen_ai.evaluation.explanation")),
        label=label,
    )
    yield Attached(feedback, target.trace or None, target.id, id=digest(target.trace, target.id, fields))
