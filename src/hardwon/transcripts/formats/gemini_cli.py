"""Gemini CLI: a session as one document, or as a log of changes to it."""

import re
from collections.abc import Iterable, Iterator

from hardwon.transcripts.shapes import Record, as_dict, dicts, from_user, text_of, weight
from hardwon.transcripts.step import Mark, Step, Unknown, call, result, unknown

_EXIT = re.compile(r"^Exit Code: (-?\d{1,9})\b", re.MULTILINE)
_FRAME = re.compile(
    r"\A(?:Command: (?s:.*?)\nDirectory: .*\n)?(?:Output|Stdout): "
    r"|^(?:(?:Error|Stderr): \((?:none|empty)\)|(?:Signal|Background PIDs|Process Group PGID): .*)\n?",
    re.MULTILINE,
)
_UNTRUSTED = re.compile(r"\A\s*<untrusted_context[^>]*>\n?(.*?)\n?</untrusted_context>", re.DOTALL)
_HOOK_CONTEXT = re.compile(r"\s*<hook_context>[^<]*</hook_context>")
_TYPES = ("user", "gemini", "info", "warning", "error")
_WINDOW = 256
"""A message is written again as it grows, so it is held back until this many newer ones have come."""
_MAX_SEEN = 100_000


def recognises(record: Record) -> bool:
    return "sessionId" in record and "projectHash" in record


def read(source: Iterable[Record]) -> Iterator[Step | Unknown]:
    seen: set[str] = set()
    for id, message in _last_versions(source):
        at = message.get("timestamp")
        if message.get("type") not in _TYPES and "toolCalls" not in message:
            yield unknown(message.get("type") or next(iter(message), None))
        elif id not in seen:
            yield from _text_steps(message)
            seen = {id} if len(seen) > _MAX_SEEN else seen
            seen.add(id)
        for index, tool in enumerate(dicts(message.get("toolCalls"))):
            call_id = tool.get("id") or f"#{id}.{index}"
            yield call(call_id, tool.get("name"), tool.get("args"), at)
            if tool.get("result") or tool.get("status") in ("success", "error", "cancelled"):
                text = _output(tool)
                yield result(call_id, text, _mark(tool, text), at)


def _last_versions(source: Iterable[Record]) -> Iterator[tuple[str, Record]]:
    """Yield the last version of each message. A rewind is ignored, because what it undid still happened."""
    pending: dict[str, Record] = {}
    sizes: dict[str, int] = {}
    total_weight = 0
    for position, line in enumerate(source):
        listed = dicts(line.get("messages") or as_dict(line.get("$set")).get("messages"))
        for index, message in enumerate(listed or ([] if _is_bookkeeping(line) else [line])):
            id = str(message.get("id") or f"#{position}.{index}")
            if earlier := dicts(pending.get(id, {}).get("toolCalls")):
                ids = [tool.get("id") for tool in dicts(message.get("toolCalls"))]
                lost = [tool for tool in earlier if tool.get("id") not in ids]
                message = {**message, "toolCalls": [*lost, *dicts(message.get("toolCalls"))]}
            pending[id] = message
            size = max(1, weight(line) // max(1, len(listed)))
            total_weight, sizes[id] = total_weight + size - sizes.get(id, 0), size
            while total_weight > _WINDOW:
                total_weight -= sizes.pop(oldest := next(iter(pending)))
                yield oldest, pending.pop(oldest)
    yield from pending.items()


def _is_bookkeeping(line: Record) -> bool:
    """Whether a line holds no new message.

    A `$patch` brings earlier messages in line with the model's context, where output may be masked.
    """
    return "type" not in line and any(key in line for key in ("$set", "$patch", "$rewindTo", "sessionId"))


def _text_steps(message: Record) -> Iterator[Step]:
    kind, text, at = message.get("type"), text_of(message.get("content")), message.get("timestamp")
    thoughts = [thought.get("description") for thought in dicts(message.get("thoughts"))]
    yield Step("thought", text_of(thoughts), at)
    if kind == "user":
        yield from_user(_HOOK_CONTEXT.sub("", text), at)
    else:
        yield Step("agent" if kind == "gemini" else "system", text, at)


def _output(tool: Record) -> str:
    parts = dicts(tool.get("result"))
    responses = [as_dict(as_dict(part.get("functionResponse")).get("response")) for part in parts]
    outputs = [text_of(response.get("error") or response.get("output")) for response in responses]
    text = "\n".join(map(_unwrapped, outputs or [text_of(tool.get("result") or tool.get("resultDisplay"))]))
    return _FRAME.sub("", text) if tool.get("name") == "run_shell_command" else text


def _unwrapped(output: str) -> str:
    """Return a tool's output without the tags around it, and without what hooks appended to it."""
    return _UNTRUSTED.sub(r"\1", _HOOK_CONTEXT.sub("", output))


def _mark(tool: Record, text: str) -> Mark | None:
    if tool.get("status") == "cancelled":
        return "refused"
    shell = tool.get("name") == "run_shell_command" and "Exit Code" in text
    codes = _EXIT.findall(text) if shell else []
    return "failed" if tool.get("status") == "error" or (codes and int(codes[-1])) else None
