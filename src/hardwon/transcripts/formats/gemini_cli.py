"""Gemini CLI: a session as one document, or as a log of changes to it."""

import re
from collections.abc import Iterable, Iterator

from hardwon.transcripts.shapes import Record, from_user, places, record, records, text_of
from hardwon.transcripts.step import Mark, Step, call, result

_EXIT = re.compile(r"^Exit Code: (-?\d{1,9})\b", re.MULTILINE)
_FRAME = re.compile(
    r"\A(?:Command: (?s:.*?)\nDirectory: .*\n)?(?:Output|Stdout): "
    r"|^(?:(?:Error|Stderr): \((?:none|empty)\)|(?:Signal|Background PIDs|Process Group PGID): .*)\n?",
    re.MULTILINE,
)
_WINDOW = 256
"""A message is written again as it grows, so it is held back until this many newer ones have come."""
_MOST_REMEMBERED = 100_000


def recognises(one: Record) -> bool:
    return "sessionId" in one and "projectHash" in one


def read(source: Iterable[Record]) -> Iterator[Step]:
    told: set[str] = set()
    for id, message in _last_versions(source):
        at = message.get("timestamp")
        if id not in told:
            yield from _words(message)
            told = {id} if len(told) > _MOST_REMEMBERED else told
            told.add(id)
        for index, tool in enumerate(records(message.get("toolCalls"))):
            call_id = tool.get("id") or f"#{id}.{index}"
            yield call(call_id, tool.get("name"), tool.get("args"), at)
            if tool.get("result") or tool.get("status") in ("success", "error", "cancelled"):
                text = _output(tool)
                yield result(call_id, text, _mark(tool, text), at)


def _last_versions(source: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    """A rewind is ignored: what was taken back still happened."""
    held: dict[str, Record] = {}
    sizes: dict[str, int] = {}
    taken = 0
    for position, line in enumerate(source):
        listed = records(line.get("messages") or record(line.get("$set")).get("messages"))
        for index, message in enumerate(listed or ([line] if "type" in line else [])):
            id = str(message.get("id") or f"#{position}.{index}")
            if earlier := records(held.get(id, {}).get("toolCalls")):
                kept = [tool.get("id") for tool in records(message.get("toolCalls"))]
                lost = [tool for tool in earlier if tool.get("id") not in kept]
                message = {**message, "toolCalls": [*lost, *records(message.get("toolCalls"))]}
            held[id] = message
            size = max(1, places(line) // max(1, len(listed)))
            taken, sizes[id] = taken + size - sizes.get(id, 0), size
            while taken > _WINDOW:
                taken -= sizes.pop(oldest := next(iter(held)))
                yield oldest, held.pop(oldest)
    yield from held.items()


def _words(message: Record) -> Iterator[Step]:
    kind, text, at = message.get("type"), text_of(message.get("content")), message.get("timestamp")
    thoughts = [thought.get("description") for thought in records(message.get("thoughts"))]
    yield Step("thought", text_of(thoughts), at)
    yield from_user(text, at) if kind == "user" else Step("agent" if kind == "gemini" else "system", text, at)


def _output(tool: Record) -> str:
    responses = [record(part.get("functionResponse")).get("response") for part in records(tool.get("result"))]
    said = [text_of(record(one).get("error") or record(one).get("output")) for one in responses]
    text = "\n".join(said) if said else text_of(tool.get("result") or tool.get("resultDisplay"))
    return _FRAME.sub("", text) if tool.get("name") == "run_shell_command" else text


def _mark(tool: Record, text: str) -> Mark | None:
    if tool.get("status") == "cancelled":
        return "refused"
    shell = tool.get("name") == "run_shell_command" and "Exit Code" in text
    codes = _EXIT.findall(text) if shell else []
    return "failed" if tool.get("status") == "error" or (codes and int(codes[-1])) else None
