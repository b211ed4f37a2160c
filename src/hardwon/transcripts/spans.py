"""OpenTelemetry's spans, however they were saved: as OTLP, or flat as SDKs, Phoenix and MLflow write them.

The formats `otel`, `openinference` and `mlflow` share these envelopes, and differ in their attributes.
"""

import base64
import binascii
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from hardwon.core.data import Json
from hardwon.transcripts.payloads import unpacked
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
from hardwon.transcripts.trace import Span, SpanKind

_OTLP_LISTS = ("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs")
_FAILED = (2, "2", "STATUS_CODE_ERROR", "ERROR")


@dataclass(frozen=True)
class Recorded:
    """A span or a log record, with its attributes by their dotted names."""

    record: Record
    attributes: Record

    @property
    def trace(self) -> str:
        """The id of its trace."""
        return self._id("trace_id") or ""

    @property
    def id(self) -> str | None:
        """The id of the span."""
        return self._id("span_id")

    @property
    def events(self) -> list["Recorded"]:
        """Its events."""
        return list(map(recorded, dicts(unpacked(self.record.get("events")))))

    @property
    def links(self) -> list["Recorded"]:
        """Its links to other spans."""
        return list(map(recorded, dicts(self.record.get("links"))))

    @property
    def error(self) -> str | None:
        """The reason that it gives for its failure, which may be empty, or None if it did not fail."""
        status = as_dict(self.record.get("status"))
        code = status.get("code") or status.get("status_code") or either(self.record, "status_code")
        if code not in _FAILED and "error.type" not in self.attributes:
            return None
        thrown = (event.attributes.get("exception.message") for event in self.events)
        message = status.get("message") or status.get("description") or either(self.record, "status_message")
        return text_of(message or next(filter(None, thrown), None))

    def as_span(self, kind: SpanKind, fallback_id: str) -> Span:
        """Return it with all that does not depend on its attributes' vocabulary."""
        record, attributes = self.record, self.attributes
        return Span(
            self.trace,
            self.id or fallback_id,
            kind,
            parent=hexadecimal(either(record, "parent_span_id") or either(record, "parent_id")),
            name=identifier(record.get("name")),
            start=_time(record, "start_time"),
            end=_time(record, "end_time"),
            error=self.error,
            conversation=identifier(attributes.get("session.id") or attributes.get("gen_ai.conversation.id")),
        )

    def _id(self, name: str) -> str | None:
        record = self.record
        given = as_dict(record.get("context")).get(name) or record.get(f"context.{name}")
        return hexadecimal(given or either(record, name))


def is_otlp(record: Record) -> bool:
    """Whether a record is an export of spans or logs in OTLP's JSON."""
    return any(isinstance(record.get(name), list) for name in _OTLP_LISTS)


def spans_in(record: Record) -> Iterator[Recorded]:
    """Yield the spans of a record, which is one itself or holds them."""
    for resource in items(record, "resourceSpans", "resource_spans", "batches"):
        for scope in items(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans"):
            yield from map(recorded, items(scope, "spans"))
    if is_span(record):
        yield recorded(record)
    else:
        for item in items(record, "spans", "data", "traces"):
            yield from spans_in(item)


def logs_in(record: Record) -> Iterator[Recorded]:
    """Yield the log records of an OTLP export."""
    for resource in items(record, "resourceLogs", "resource_logs"):
        for scope in items(resource, "scopeLogs", "scope_logs"):
            yield from map(recorded, items(scope, "logRecords", "log_records"))


def is_span(record: Record) -> bool:
    """Whether a record is one span."""
    if "context.span_id" in record or "span_id" in as_dict(record.get("context")):
        return True
    return "attributes" in record and either(record, "span_id") is not None


def recorded(record: Record) -> Recorded:
    """Find the attributes of a span, an event or a log record."""
    given = unpacked(record.get("attributes"))
    if isinstance(given, list):
        return Recorded(record, {str(item.get("key")): _value(item.get("value")) for item in dicts(given)})
    if not isinstance(given, dict):  # A data frame has a column for each.
        columns = ((name.partition("."), value) for name, value in record.items())
        given = {name: unpacked(value) for (prefix, _, name), value in columns if prefix == "attributes"}
    return Recorded(record, dict(_flattened(given)))


def hexadecimal(id: Json) -> str | None:
    """Return an id in one spelling, since writers also use base64, capitals and a leading `0x`."""
    if (text := identifier(id)) is None:
        return None
    if len(text) in (12, 24) and text.endswith("="):
        with suppress(binascii.Error, ValueError):
            return base64.b64decode(text, validate=True).hex()
    return text.lower().removeprefix("0x") if text.strip("0") else None


def _time(record: Record, name: str) -> float | None:
    if (nanoseconds := str(either(record, f"{name}_unix_nano"))).isdecimal() and len(nanoseconds) < 30:
        return int(nanoseconds) / 1e9 or None
    return unix_time(either(record, name))


def _value(typed: Json) -> Json:
    """Unwrap a value, which OTLP puts in an object that names its type."""
    for kind, value in as_dict(typed).items():
        if value is None:
            continue
        if kind in ("arrayValue", "array_value"):
            return list(map(_value, dicts(as_dict(value).get("values"))))
        if kind in ("kvlistValue", "kvlist_value"):
            return {
                str(item.get("key")): _value(item.get("value")) for item in items(as_dict(value), "values")
            }
        return value
    return None


def _flattened(nested: Record, prefix: str = "") -> Iterator[tuple[str, Json]]:
    """Yield attributes by their dotted names, which Phoenix may nest. A value that is JSON stays whole."""
    for key, value in nested.items():
        name = f"{prefix}{key}"
        is_content = name.endswith((".value", ".arguments", ".parameters")) or name.startswith(
            ("mlflow.", "gen_ai.")
        )
        if isinstance(value, dict) and not is_content:
            yield from _flattened(value, f"{name}.")
        elif not is_content and dicts(value):
            yield from _flattened({str(index): item for index, item in enumerate(value)}, f"{name}.")
        elif value is not None:
            yield name, value
