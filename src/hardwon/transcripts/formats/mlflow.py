"""MLflow's traces with their assessments, in schema versions 2 and 3, and its spans' attributes."""

import re
from collections.abc import Iterator
from contextlib import suppress

from pydantic_core import from_json

from hardwon.core.data import Json
from hardwon.transcripts.feedback import Author, Feedback
from hardwon.transcripts.shapes import Record, as_dict, decoded, dicts, identifier, items, text_of, unix_time
from hardwon.transcripts.spans import Recorded, hexadecimal, recorded, spans_in
from hardwon.transcripts.trace import Attached, Part, Reference, Span, SpanKind

_KINDS: dict[str, SpanKind] = {
    "TOOL": "tool",
    **dict.fromkeys(("LLM", "CHAT_MODEL"), "model"),
    **dict.fromkeys(("RETRIEVER", "EMBEDDING", "RERANKER", "PARSER", "MEMORY", "GUARDRAIL"), "other"),
}
_SOURCES: dict[str, Author] = {"HUMAN": "person", "LLM_JUDGE": "model", "AI_JUDGE": "model", "CODE": "code"}
_SESSION = "mlflow.trace.session"
_ANSWER = re.compile(r"(?i)response|answer|output")
_NO_ANSWER = re.compile(r"(?i)guideline|context|document|tool")


def recognises(record: Record) -> bool:
    return any(traces_in(record)) or any(map(has_attributes, spans_in(record)))


def has_attributes(span: Recorded) -> bool:
    """Whether a span is in MLflow's vocabulary."""
    return any(f"mlflow.span{name}" in span.attributes for name in ("Type", "Inputs", "Outputs"))


def describe(recorded: Recorded, span: Span) -> None:
    """Fill in a span's kind, input and output. Each attribute is JSON text."""
    attributes = recorded.attributes
    span.kind = _KINDS.get(str(decoded(attributes.get("mlflow.spanType"))), "agent")
    span.input, span.output = attributes.get("mlflow.spanInputs"), attributes.get("mlflow.spanOutputs")
    span.trace = identifier(decoded(attributes.get("mlflow.traceRequestId"))) or span.trace
    span.conversation = identifier(decoded(span.conversation))


def traces_in(record: Record) -> Iterator[Record]:
    """Yield the traces of a record: itself, a page of results, or a row of `search_traces`."""
    info = as_dict(record.get("info"))
    if ("trace_id" in info or "request_id" in info) and ("data" in record or "assessments" in info):
        yield record
    elif ("spans" in record and "assessments" in record) or "trace_metadata" in record:
        whole = as_dict(decoded(record.get("trace")))
        yield whole if "info" in whole else {"info": record, "data": record}
    for trace in items(record, "traces"):
        yield from traces_in(trace)


def parts(trace: Record) -> Iterator[Part]:
    """Yield the spans, the feedback and the reference answer of a trace."""
    info, data = as_dict(trace.get("info")), as_dict(trace.get("data"))
    id = identifier(info.get("trace_id") or info.get("request_id")) or ""
    metadata = as_dict(info.get("trace_metadata") or info.get("request_metadata"))
    spans = dicts(data.get("spans"))
    yield Span(
        id,
        f"trace {id}",
        "trace",
        start=unix_time(info.get("request_time") or info.get("timestamp_ms")),
        # The previews in `info` are cut short, so they are not taken for the input or the output.
        input=None if spans else data.get("request"),
        output=None if spans else data.get("response"),
        conversation=identifier(metadata.get(_SESSION)),
    )
    for position, given in enumerate(map(recorded, spans)):
        describe(given, span := given.as_span("agent", f"#{position}"))
        span.trace = id
        yield span
    assessments = [item for item in items(info, "assessments") if item.get("valid") is not False]
    for assessment in assessments:
        yield from _feedback(assessment, id)
    roots = {None} | {given.id for given in map(recorded, spans) if given.as_span("agent", "").parent is None}
    expectations = [
        item for item in assessments if _is_reference(item) and hexadecimal(item.get("span_id")) in roots
    ]
    if expectations:
        best = max(reversed(expectations), key=lambda item: bool(_ANSWER.search(_name(item))))
        yield Reference(id, _expected(best["expectation"]))


def _name(assessment: Record) -> str:
    return text_of(assessment.get("assessment_name") or assessment.get("name"))


def _source(assessment: Record) -> Author:
    return _SOURCES.get(str(as_dict(assessment.get("source")).get("source_type")), "unknown")


def _session(assessment: Record) -> str | None:
    """Return the session that an assessment is about, if it is about a whole one.

    An assessment of a whole session is stored on its first trace. Only its metadata tells it apart.
    """
    return identifier(as_dict(assessment.get("metadata")).get(_SESSION))


def _is_reference(assessment: Record) -> bool:
    is_answer = as_dict(assessment.get("expectation")) and not _NO_ANSWER.search(_name(assessment))
    return bool(is_answer) and _source(assessment) != "model" and not _session(assessment)


def _expected(expectation: Record) -> Json:
    with suppress(ValueError, TypeError, KeyError):
        return from_json(expectation["serialized_value"]["value"])
    return expectation.get("value")


def _feedback(assessment: Record, trace: str) -> Iterator[Attached]:
    """Yield an assessment's feedback. One without a value is an expectation, or a judge that failed."""
    name, value = _name(assessment), as_dict(assessment.get("feedback")).get("value")
    values = (
        {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
    )
    for name, item in values.items():
        if item is not None:
            feedback = Feedback(name, item, text_of(assessment.get("rationale")), _source(assessment))
            id = identifier(assessment.get("assessment_id"))
            id = id and f"{id}/{name}"
            if session := _session(assessment):
                yield Attached(feedback, conversation=session, id=id)
            else:
                yield Attached(feedback, trace, hexadecimal(assessment.get("span_id")), id=id)
