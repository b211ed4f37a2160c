"""OpenAI's chat messages: a list of them, or a request that holds one."""

from collections.abc import Iterable, Iterator

from hardwon.transcripts.shapes import Record, decoded, from_role, messages, record, records, text_of
from hardwon.transcripts.step import Step, call, result


def recognises(one: Record) -> bool:
    return any("content" in message or "tool_calls" in message for message in messages([one]))


def has_calls(one: Record) -> bool:
    return any(message.get("tool_calls") for message in messages([one]))


def read(source: Iterable[Record]) -> Iterator[Step]:
    unnamed: list[str] = []
    for position, message in enumerate(messages(source)):
        role, text = message.get("role"), text_of(message.get("content"))
        if role in ("tool", "function"):
            yield result(message.get("tool_call_id") or (unnamed.pop(0) if unnamed else None), text)
            continue
        yield Step("thought", text_of(message.get("reasoning_content")))
        yield from_role(role, text)
        unnamed = []
        for index, step in enumerate(calls(message)):
            if not step.id:
                step.id = f"#{position}.{index}"
                unnamed.append(step.id)
            yield step


def calls(message: Record) -> Iterator[Step]:
    for one in records(message.get("tool_calls")) or records([message.get("function_call")]):
        function = record(one.get("function")) or one
        yield call(one.get("id"), function.get("name"), decoded(function.get("arguments")))
