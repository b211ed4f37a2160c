"""Google's Agent Development Kit: a saved session or its events, in camelCase or snake_case."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator

from hardwon.core.data import Json
from hardwon.transcripts.shapes import Record, from_user, record, records, text_of
from hardwon.transcripts.step import Step, call, result


def recognises(one: Record) -> bool:
    lone_event = "author" in one and ("invocationId" in one or "invocation_id" in one)
    return lone_event or any("author" in event for event in records(one.get("events")))


def read(source: Iterable[Record]) -> Iterator[Step]:
    unanswered: defaultdict[str, deque[str]] = defaultdict(lambda: deque(maxlen=100))
    events = (event for one in source for event in records(one.get("events")) or [one])
    for position, event in enumerate(events):
        at = event.get("timestamp")
        parts = [] if event.get("partial") else records(record(event.get("content")).get("parts"))
        for index, part in enumerate(parts):
            if asked := record(part.get("functionCall") or part.get("function_call")):
                id = str(asked.get("id") or f"#{position}.{index}")
                unanswered[str(asked.get("name"))].append(id)
                yield call(id, asked.get("name"), asked.get("args"), at)
            elif answer := record(part.get("functionResponse") or part.get("function_response")):
                waiting, id = unanswered[str(answer.get("name"))], str(answer.get("id") or "")
                if id in waiting:
                    waiting.remove(id)
                elif waiting and (not id or waiting[0].startswith("#")):
                    id = waiting.popleft()
                response = answer.get("response")
                yield result(id, _text(response), "failed" if _failed(record(response)) else None, at)
            elif event.get("author") == "user":
                yield from_user(text_of(part.get("text")), at)
            else:
                yield Step("thought" if part.get("thought") else "agent", text_of(part.get("text")), at)
        yield Step("system", text_of(event.get("errorMessage") or event.get("error_message")), at)


def _failed(response: Record) -> bool:
    flagged = response.get("error") or response.get("isError") or response.get("is_error")
    return bool(flagged) or response.get("status") == "error"


def _text(response: Json) -> str:
    fields = record(response)
    said = fields.get("error") or fields.get("error_message") or fields.get("content")
    return text_of(said if isinstance(said, str | list) else response)
