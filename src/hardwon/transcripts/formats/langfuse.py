"""Langfuse: a downloaded trace, the API's objects and pages, and the exports of its tables."""

from collections.abc import Iterable, Iterator

from hardwon.core.data import Json
from hardwon.transcripts.feedback import Author, Feedback, is_measure
from hardwon.transcripts.payloads import answer_in, is_empty, unpacked
from hardwon.transcripts.shapes import (
    Record,
    as_dict,
    dicts,
    either,
    identifier,
    items,
    text_of,
    unix_time,
)
from hardwon.transcripts.step import Unknown, unknown
from hardwon.transcripts.trace import Attached, Part, Span, SpanKind

_KINDS: dict[str, SpanKind] = {
    "TOOL": "tool",
    "GENERATION": "model",
    **dict.fromkeys(("SPAN", "AGENT", "CHAIN"), "agent"),
    **dict.fromkeys(("EVENT", "RETRIEVER", "EMBEDDING", "GUARDRAIL", "EVALUATOR"), "other"),
}
_SOURCES: dict[str, Author] = {"ANNOTATION": "person", "EVAL": "model", "API": "unknown"}
_TRACE_SIGNS = ("projectId", "project_id", "bookmarked", "htmlPath", "html_path", "observations")
_LOG_SIGNS = ("tool", "tool_name", "toolName", "type", "role", "event", "kind", "action", "command")
"""A row with an id, a time, an input and an output is from a table of traces, unless it has one of these."""
_NOT_SCORES = {
    *("id", "name", "timestamp", "input", "output", "metadata", "tags", "tracetags", "comments", "scores"),
    *("observations", "toolcalls", "toolcallnames", "userid", "sessionid", "projectid", "externalid"),
    *("release", "version", "environment", "bookmarked", "public", "latency", "totalcost", "htmlpath"),
    *("createdat", "updatedat", "traceid", "parentobservationid", "isdeleted", "unnamed: 0"),
}
"""The columns of a table that are not named after a score, in lower case and without underscores."""


def recognises(record: Record) -> bool:
    listed = [record, as_dict(record.get("trace")), *items(record, "data", "traces", "observations")[:1]]
    return any(_is_trace(item) or _is_observation(item) or _is_score(item) for item in listed)


def read(source: Iterable[Record]) -> Iterator[Part | Unknown]:
    for record in source:
        yield from _parts(record, None)


def _parts(record: Record, trace: str | None) -> Iterator[Part | Unknown]:
    if _is_observation(record):
        yield from _observation(record, trace)
        yield from _feedback_columns(record, identifier(either(record, "trace_id")), identifier(record["id"]))
    elif _is_score(record):
        yield _score(record, trace)
    elif isinstance(record.get("trace"), dict):
        yield from _trace(_without_repeats(record["trace"], items(record, "observations")))
        yield from _children(record, identifier(record["trace"].get("id")))
    elif "id" in record and not record.keys().isdisjoint(("timestamp", "input", "observations")):
        yield from _trace(record)
    elif any(isinstance(record.get(name), list) for name in ("data", "traces", "observations", "scores")):
        for item in items(record, "data", "traces", "observations", "scores"):
            yield from _parts(item, trace)
    else:
        yield unknown(record.get("type"))


def _without_repeats(trace: Record, observations: list[Record]) -> Record:
    """Return a trace without the observations that are listed beside it.

    A downloaded trace lists its observations a second time, without their inputs and outputs.
    """
    ids = {identifier(observation.get("id")) for observation in observations}
    others = [item for item in items(trace, "observations") if identifier(item.get("id")) not in ids]
    return trace | {"observations": others}


def _is_trace(record: Record) -> bool:
    if "id" not in record or not ("timestamp" in record or "observations" in record):
        return False
    is_row = {"input", "output"} <= record.keys() and record.keys().isdisjoint(_LOG_SIGNS)
    has_content = not record.keys().isdisjoint(("input", "observations", "bookmarked"))
    return is_row or (has_content and not record.keys().isdisjoint(_TRACE_SIGNS))


def _is_observation(record: Record) -> bool:
    is_placed = "traceId" in record or "trace_id" in record
    return is_placed and "id" in record and str(record.get("type")) in _KINDS


def _is_score(record: Record) -> bool:
    has_value = not record.keys().isdisjoint(("value", "stringValue", "string_value"))
    is_typed = str(record.get("source")) in _SOURCES or either(record, "data_type") is not None
    is_placed = not record.keys().isdisjoint(
        ("traceId", "trace_id", "sessionId", "session_id", "subject", "projectId")
    )
    return has_value and "name" in record and is_typed and is_placed


def _trace(record: Record) -> Iterator[Part | Unknown]:
    id = identifier(record.get("id")) or ""
    yield Span(
        id,
        f"trace {id}",
        "trace",
        start=unix_time(record.get("timestamp")),
        input=record.get("input"),
        output=record.get("output"),
        conversation=identifier(either(record, "session_id")),
    )
    yield from _children(record, id)
    yield from _feedback_columns(record, id, None)


def _children(record: Record, trace: str | None) -> Iterator[Part | Unknown]:
    """Yield a trace's observations and scores. Bare ids, as the API's lists have, are passed over."""
    for observation in items(record, "observations"):
        yield from _observation(observation, trace)
    yield from (_score(score, trace) for score in items(record, "scores", "corrections"))


def _observation(record: Record, trace: str | None) -> Iterator[Part | Unknown]:
    trace, id = identifier(either(record, "trace_id")) or trace, identifier(record.get("id"))
    if id is None:
        yield unknown("observation", record.get("type"))
        return
    is_root = either(record, "is_root_observation") is True  # Its parent is in the service that called it.
    yield Span(
        trace,
        id,
        _KINDS.get(str(record.get("type")), "other"),
        parent=None if is_root else identifier(either(record, "parent_observation_id")),
        name=identifier(record.get("name")),
        start=unix_time(either(record, "start_time")),
        end=unix_time(either(record, "end_time")),
        input=record.get("input"),
        output=record.get("output"),
        error=text_of(either(record, "status_message")) if record.get("level") == "ERROR" else None,
        conversation=identifier(either(record, "session_id")),
    )
    yield from (_score({"observation_id": id} | score, trace) for score in items(record, "scores"))


def _score(record: Record, trace: str | None) -> Attached:
    subject = as_dict(record.get("subject"))
    about = {f"{subject.get('kind')}_id": subject.get("id"), "traceId": subject.get("traceId")}
    record = record | {name: value for name, value in about.items() if value}
    kind, value, words = either(record, "data_type"), record.get("value"), either(record, "string_value")
    comment, correction = text_of(record.get("comment")), None
    if kind == "CORRECTION":
        value, correction = None, answer_in(either(record, "long_string_value") or words or text_of(value))
    elif kind == "TEXT":
        value, comment = None, " ".join(filter(None, (text_of(words or value), comment)))
    elif kind == "BOOLEAN" or (words and kind != "NUMERIC"):  # A category's number may be a placeholder.
        value = words or (value in (1, "1", "true", "True", "TRUE"))
    source = _SOURCES.get(str(record.get("source")), "unknown")
    feedback = Feedback(text_of(record.get("name")), value, comment, source, correction=correction)
    span, session = identifier(either(record, "observation_id")), identifier(either(record, "session_id"))
    trace = identifier(either(record, "trace_id")) or (None if session and not span else trace)
    return Attached(feedback, trace, span, session, identifier(record.get("id")))


def _feedback_columns(row: Record, trace: str | None, span: str | None) -> Iterator[Attached]:
    """Yield the team's comments and the scores in a table's row.

    A table has a column for each score's name, with a list of its labels or of their average.
    """
    for comment in dicts(unpacked(row.get("comments"))):
        if text := text_of(comment.get("content")):
            yield Attached(Feedback("comment", None, text, "person"), trace, span)
    for name, cell in row.items():
        if is_empty(cell) or name.lower().replace("_", "") in _NOT_SCORES:
            continue
        values: Json = unpacked(cell)
        if not isinstance(values, list):  # Observations have many numbers of their own, and traces a few.
            is_score = span is None and not is_measure(name) and Feedback(name, values).number is not None
            values = [values] if is_score else []
        for value in values:
            if isinstance(value, str | int | float):
                yield Attached(Feedback(name, value, is_summary=True), trace, span)
