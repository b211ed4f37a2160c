"""OpenCode: a session as `opencode export` prints it, or the messages of one in its database."""

from collections.abc import Iterable, Iterator

from hardwon.core.data import Json
from hardwon.transcripts.shapes import Record, as_dict, dicts, from_role, nonzero, seconds, text_of
from hardwon.transcripts.step import Mark, Step, Unknown, call, result, unknown

_BOOKKEEPING = ("step-start", "step-finish", "snapshot", "patch", "file", "agent", "retry", "compaction")
_REFUSALS = ("The user rejected permission", "The user dismissed", "Tool execution aborted")
_FEEDBACK = "with the following feedback:"


def recognises(record: Record) -> bool:
    if isinstance(record.get("messages"), list) and as_dict(record.get("info")).keys() >= {"id", "directory"}:
        return True
    first = (dicts(record.get("messages")) or [record])[0]
    return "parts" in first and "role" in as_dict(first.get("info"))


def read(source: Iterable[Record]) -> Iterator[Step | Unknown]:
    messages = (message for record in source for message in _messages(record))
    for position, message in enumerate(messages):
        if "parts" not in message:
            yield unknown(message.get("type"))
        info = as_dict(message.get("info"))
        at = seconds(as_dict(info.get("time")).get("created"))
        for index, part in enumerate(dicts(message.get("parts"))):
            kind, text = part.get("type"), text_of(part.get("text"))
            if kind == "text":
                harness = part.get("synthetic") or part.get("ignored") or info.get("summary") is True
                yield from_role("system" if harness else info.get("role"), _unquoted(text), at)
            elif kind == "reasoning":
                yield Step("thought", text, at)
            elif kind == "subtask":
                yield Step("system", text_of(part.get("prompt")), at)
            elif kind == "tool":
                yield from _tool(f"#{position}.{index}", part, at)
            elif kind not in _BOOKKEEPING:
                yield unknown("part", kind)
        yield Step("system", text_of(as_dict(as_dict(info.get("error")).get("data")).get("message")), at)


def _messages(record: Record) -> list[Record]:
    return dicts(record["messages"]) if "messages" in record else [record]


def _unquoted(text: str) -> str:
    """Remove the quotes that `opencode run` puts around a prompt that has a space."""
    inner = text[1:-1]
    quoted = text[:1] == text[-1:] == '"' and " " in inner and '"' not in inner.replace('\\"', "")
    return inner.replace('\\"', '"') if quoted else text


def _tool(id: str, part: Record, message_at: Json) -> Iterator[Step]:
    """Yield a call and its result. Their id is their position, as some providers reuse a `callID`."""
    state = as_dict(part.get("state"))
    start, tool = seconds(as_dict(state.get("time")).get("start")), part.get("tool")
    at, invalid = start or message_at, tool == "invalid"
    yield call(id, (invalid and as_dict(state.get("input")).get("tool")) or tool, state.get("input"), at)
    if state.get("status") in ("completed", "error"):
        text, mark = _outcome(state, invalid=invalid)
        answer = result(id, text, mark, at)
        answer.key = f"{part.get('callID')} {start}" if start else ""
        yield answer


def _outcome(state: Record, *, invalid: bool) -> tuple[str, Mark | None]:
    error = text_of(state.get("error"))
    if error.removeprefix("Error: ").startswith(_REFUSALS):
        return error.partition(_FEEDBACK)[2].strip(), "refused"
    failed = invalid or state["status"] == "error" or nonzero(as_dict(state.get("metadata")).get("exit"))
    return error or text_of(state.get("output")), "failed" if failed else None
