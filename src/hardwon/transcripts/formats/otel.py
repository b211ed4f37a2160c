"""OpenTelemetry's GenAI spans as OTLP JSON, one export or one in each line."""

import heapq
from collections.abc import Iterable, Iterator

from hardwon.core.data import Json
from hardwon.transcripts.shapes import Large, Record, decoded, from_role, record, records, text_of
from hardwon.transcripts.step import Step, call, result

_WINDOW = 1000
"""Spans come in no order. So many are sorted at a time."""
_NO_ID = (None, "", "<not specified>")


def recognises(one: Record) -> bool:
    return any(isinstance(one.get(name), list) for name in ("resourceSpans", "batches"))


def read(source: Iterable[Record]) -> Iterator[Step]:
    said: dict[int, None] = {}
    for step in _in_order(source):
        if step.kind not in ("call", "result"):  # Each request repeats the conversation so far.
            if (key := hash((step.kind, step.text))) in said:
                continue
            said[key] = None
            if len(said) > _WINDOW:
                del said[next(iter(said))]
        yield step


def _in_order(source: Iterable[Record]) -> Iterator[Step]:
    held: list[tuple[int, int, list[Step]]] = []
    taken = 0
    for position, span in enumerate(span for export in source for span in _spans(export)):
        start = str(span.get("startTimeUnixNano"))
        nanoseconds = int(start) if start.isdecimal() and len(start) < 30 else 0
        if steps := list(_steps(span, nanoseconds / 1e9 or None)):
            heapq.heappush(held, (nanoseconds, position, steps))
            taken += _places(steps)
        while taken > _WINDOW:
            taken -= _places(steps := heapq.heappop(held)[2])
            yield from steps
    yield from (step for _, _, steps in sorted(held) for step in steps)


def _places(steps: list[Step]) -> int:
    return 1 + sum(len(step.text) + len(str(step.args)) for step in steps) * 4 // Large.UNIT


def _spans(export: Record) -> Iterator[Record]:
    for resource in records(export.get("resourceSpans") or export.get("batches")):
        for scope in records(resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans")):
            yield from records(scope.get("spans"))


def _steps(span: Record, at: float | None) -> Iterator[Step]:
    facts = _attributes(span)
    if facts.get("gen_ai.operation.name") != "execute_tool":
        yield from (from_role(role, text, at) for role, text in _messages(span, facts))
    elif "(merged tools)" not in f"{span.get('name')} {facts.get('gen_ai.tool.name')}":
        id = facts.get("gen_ai.tool.call.id")
        id = span.get("spanId") if id in _NO_ID else id
        args = facts.get("gen_ai.tool.call.arguments") or facts.get("gcp.vertex.agent.tool_call_args")
        yield call(id, facts.get("gen_ai.tool.name"), decoded(args), at)
        status = record(span.get("status"))
        failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR") or "error.type" in facts
        output = facts.get("gen_ai.tool.call.result") or facts.get("gcp.vertex.agent.tool_response")
        thrown = (_attributes(event).get("exception.message") for event in records(span.get("events")))
        why = status.get("message") or next(filter(None, thrown), None) or output or facts.get("error.type")
        yield result(id, text_of(why if failed else output), "failed" if failed else None, at)


def _messages(span: Record, facts: Record) -> Iterator[tuple[Json, str]]:
    for name in ("gen_ai.input.messages", "gen_ai.output.messages"):
        for message in records(decoded(facts.get(name))):
            parts = [
                part.get("content") for part in records(message.get("parts")) if part.get("type") == "text"
            ]
            yield message.get("role"), text_of(parts or message.get("content"))
    for name in facts:
        if name.startswith(("gen_ai.prompt.", "gen_ai.completion.")) and name.endswith(".content"):
            role = facts.get(f"{name.removesuffix('content')}role")
            yield role, "" if role == "tool" else text_of(facts[name])
    for event in records(span.get("events")):
        if event.get("name") in ("gen_ai.user.message", "gen_ai.assistant.message", "gen_ai.choice"):
            content = _attributes(event).get("content") or _attributes(event).get("message")
            yield "user" if "user" in event["name"] else "assistant", text_of(decoded(content))


def _attributes(holder: Record) -> Record:
    listed = records(holder.get("attributes"))
    return {str(one.get("key")): next(iter(record(one.get("value")).values()), None) for one in listed}
