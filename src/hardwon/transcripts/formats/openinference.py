"""OpenInference's attributes, as Phoenix and others export them, and Phoenix's annotations."""

import re
from collections.abc import Iterator

from hardwon.core.data import Json
from hardwon.transcripts.feedback import Author, Feedback
from hardwon.transcripts.payloads import is_empty
from hardwon.transcripts.shapes import Record, as_dict, either, identifier, items, text_of
from hardwon.transcripts.spans import Recorded, hexadecimal, spans_in
from hardwon.transcripts.trace import Attached, Span, SpanKind

_KINDS: dict[str, SpanKind] = {"TOOL": "tool", "LLM": "model", "AGENT": "agent", "CHAIN": "agent"}
_SOURCES: dict[str, Author] = {"HUMAN": "person", "LLM": "model", "CODE": "code"}
_FEEDBACK = re.compile(
    r"((?:(trace|session)\.)?(?:annotation|evaluation)s\.\d+)\.(?:annotation|evaluation)\.(\w+)"
)
_INDEXED = re.compile(r"(\d{1,9})\.(.+)")


def recognises(record: Record) -> bool:
    described = (kind_of(span) or any(feedback_on(span, span)) for span in spans_in(record))
    return any(described) or any(annotations_in(record))


def kind_of(span: Recorded) -> str | None:
    """Return the span's kind, such as `TOOL`, or None if it is in another vocabulary."""
    own = span.record.get("span_kind")  # Phoenix moves it out of the attributes.
    kind = span.attributes.get("openinference.span.kind") or (own if own != "UNKNOWN" else None)
    return str(kind).upper() if kind else None


def describe(recorded: Recorded, span: Span) -> None:
    """Fill in a span's kind, input and output."""
    attributes = recorded.attributes
    span.kind = _KINDS.get(kind_of(recorded) or "", "other")
    span.input, span.output = attributes.get("input.value"), attributes.get("output.value")
    if span.kind == "tool":
        span.name = identifier(attributes.get("tool.name")) or span.name
        span.input = attributes.get("tool.parameters") if is_empty(span.input) else span.input
    elif span.kind == "model":
        span.input = _messages(attributes, "llm.input_messages.", "user") or span.input
        span.output = _messages(attributes, "llm.output_messages.", "assistant") or span.output


def feedback_on(span: Recorded, target: Recorded) -> Iterator[Attached]:
    """Yield the feedback that a span has about `target`, which is itself or the span that it links to."""
    found: dict[str, Record] = {}
    for key, value in span.attributes.items():
        if "tions." in key and (match := _FEEDBACK.fullmatch(key)):
            found.setdefault(match[1], {"scope": match[2]})[match[3]] = value
    for fields in [*found.values(), *items(span.record, "annotations", "notes")]:
        if fields.get("scope") == "session":
            yield Attached(_feedback(fields), conversation=identifier(span.attributes.get("session.id")))
        else:
            yield Attached(
                _feedback(fields), target.trace or None, None if fields.get("scope") else target.id
            )


def annotations_in(record: Record) -> Iterator[Attached]:
    """Yield the annotations that are records of their own, or that are listed beside a trace's spans."""
    beside = items(record, "annotations", "notes") if "spans" in record else []
    for item in [
        record,
        *items(record, "data"),
        *({"trace_id": either(record, "trace_id")} | note for note in beside),
    ]:
        # In a frame of spans that was joined with their annotations, most rows have empty cells for those.
        if identifier(item.get("annotator_kind")) or (beside and "result" in item):
            trace = hexadecimal(item.get("trace_id"))
            span = hexadecimal(item.get("span_id") or item.get("context.span_id"))
            yield Attached(_feedback(item), trace, span, identifier(item.get("session_id")))


def _feedback(fields: Record) -> Feedback:
    result = as_dict(fields.get("result")) or {name.removeprefix("result."): fields[name] for name in fields}
    score, label = result.get("score"), text_of(result.get("label"))
    return Feedback(
        text_of(fields.get("annotation_name") or fields.get("name")),
        (label or None) if score is None else score,
        text_of(result.get("explanation")),
        _SOURCES.get(str(fields.get("annotator_kind")), "unknown"),
        label,
    )


def _messages(attributes: Record, prefix: str, usual_role: str) -> list[Json]:
    """Rebuild messages from keys such as `llm.input_messages.0.message.role`."""
    return [
        {
            "role": fields.get("message.role", usual_role),
            "content": fields.get("message.content")
            or list(map(_part, _listed(fields, "message.contents."))),
            "tool_call_id": fields.get("message.tool_call_id"),
            "tool_calls": [
                {
                    "id": tool.get("tool_call.id"),
                    "name": tool.get("tool_call.function.name"),
                    "arguments": tool.get("tool_call.function.arguments"),
                }
                for tool in _listed(fields, "message.tool_calls.")
            ],
        }
        for fields in _listed(attributes, prefix)
    ]


def _part(fields: Record) -> Record:
    if url := fields.get("message_content.image.image.url"):
        return {"type": "image_url", "image_url": {"url": url}}
    return {
        "type": fields.get("message_content.type", "text"),
        "text": fields.get("message_content.text", ""),
    }


def _listed(attributes: Record, prefix: str) -> list[Record]:
    listed: dict[int, Record] = {}
    for key, value in attributes.items():
        if key.startswith(prefix) and (match := _INDEXED.fullmatch(key, len(prefix))):
            listed.setdefault(int(match[1]), {})[match[2]] = value
    return [listed[index] for index in sorted(listed)]
