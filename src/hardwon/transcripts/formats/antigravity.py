"""Antigravity's steps, and Mantis's normalised entries, which have their shape and free values."""

import heapq
import re
from collections import deque
from collections.abc import Iterable, Iterator

from hardwon.transcripts.shapes import Record, decoded, from_user, nonzero, record, records, text_of
from hardwon.transcripts.step import Mark, Step, call, result

_NOT_RESULTS = (
    "CHECKPOINT",
    "CONVERSATION_HISTORY",
    "EPHEMERAL_MESSAGE",
    "KNOWLEDGE_ARTIFACTS",
    "SYSTEM_MESSAGE",
)
_REPLIES = ("PLANNER_RESPONSE", "MESSAGE", "RESPONSE", "THOUGHT", "THINKING", "ASSISTANT", "TEXT", "FINAL")
_REQUEST = re.compile(r"<USER_REQUEST>\s*(.*?)(?:</USER_REQUEST>|\Z)", re.DOTALL)
_TIMES = re.compile(r"\A(?:(?:Created|Completed) At: .*\n)+")
_EXIT = re.compile(r"The command (?:failed with exit code:|exited with code) (-?\d{1,9})")
_WINDOW = 256
"""How far out of order a line may be."""


def recognises(one: Record) -> bool:
    return "step_index" in one and "source" in one and "type" in one


def read(source: Iterable[Record]) -> Iterator[Step]:
    waiting: deque[str] = deque()
    for index, entry in _in_order(source):
        kind, origin = (str(entry.get(name)).upper() for name in ("type", "source"))
        text, at, calls = text_of(entry.get("content")), entry.get("created_at"), entry.get("tool_calls")
        if kind == "USER_INPUT" or (origin == "USER" and not waiting):
            request = _REQUEST.search(text)
            waiting.clear()
            yield from_user(request[1].strip() if request else text, at)
        elif kind in _NOT_RESULTS:
            yield Step("system", text, at)
        elif calls or kind in _REPLIES:
            waiting = deque(f"#{index}.{number}" for number in range(len(records(calls))))
            # A normalised entry may hold a call together with how it failed.
            alone = kind != "PLANNER_RESPONSE" and len(waiting) == 1 and _mark(entry, text) == "failed"
            yield Step("thought", text_of(entry.get("thinking")), at)
            yield Step("agent", "" if alone else text, at)
            for id, tool in zip(waiting, records(calls), strict=True):
                args = {name: decoded(value) for name, value in record(tool.get("args")).items()}
                yield call(id, tool.get("name"), args, at)
            if alone:
                yield result(waiting.pop(), text, "failed", at)
        elif waiting or "answers" in entry:
            id = f"#{entry['answers']}.0" if "answers" in entry else waiting.popleft()
            yield result(id, _TIMES.sub("", text_of(entry.get("error")) or text), _mark(entry, text), at)
        elif _mark(entry, text) and kind != "ERROR_MESSAGE":  # That one is the model's, or its quota's.
            yield result(None, text, "hinted", at)
        else:
            yield Step("agent" if origin in ("MODEL", "AGENT", "ASSISTANT") else "system", text, at)


def _in_order(source: Iterable[Record]) -> Iterator[tuple[int, Record]]:
    """By `step_index`; of two lines with one index, the later."""
    held: dict[int, Record] = {}
    order: list[int] = []
    for entry in source:
        if isinstance(index := entry.get("step_index"), int):
            if index not in held:
                heapq.heappush(order, index)
            held[index] = entry
            if len(order) > _WINDOW:
                yield order[0], held.pop(heapq.heappop(order))
    yield from sorted(held.items())


def _mark(entry: Record, text: str) -> Mark | None:
    status = str(entry.get("status")).upper()
    if status in ("CANCELED", "CANCELLED", "REFUSED"):
        return "refused"
    flagged = status in ("ERROR", "FAILED", "FAILURE") or entry.get("type") == "ERROR_MESSAGE"
    exited = None if "answers" in entry else _EXIT.search(text, 0, 400)
    failed = flagged or entry.get("error") or nonzero(entry.get("exit_code")) or (exited and int(exited[1]))
    return "failed" if failed else None
