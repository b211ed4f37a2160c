"""Inspect's evaluation logs: one JSON document, or the header and the samples of an `.eval` archive."""

from collections.abc import Iterable, Iterator

from hardwon.core.data import Json
from hardwon.transcripts.feedback import Feedback
from hardwon.transcripts.payloads import is_empty
from hardwon.transcripts.shapes import (
    Record,
    as_dict,
    dicts,
    from_role,
    identifier,
    items,
    text_of,
    unix_time,
)
from hardwon.transcripts.step import Step, Unknown, call, result, unknown
from hardwon.transcripts.trace import Attached, Part, Reference, Span

_GRADES: dict[str, tuple[float, str]] = {
    "C": (1, "correct"),
    "P": (0.5, "partly correct"),
    "I": (0, "incorrect"),
    "N": (0, "no answer"),
}
_ATTACHMENTS = ("attachment://", "tc://")


def recognises(record: Record) -> bool:
    return "task" in as_dict(record.get("eval")) or {"eval", "plan"} <= record.keys() or _is_sample(record)


def read(source: Iterable[Record]) -> Iterator[Part | Unknown]:
    run = ""
    for record in source:
        if "eval" in record:
            header = as_dict(record["eval"])
            run = text_of(header.get("eval_id") or header.get("task_id") or header.get("run_id"))
            yield from (part for sample in items(record, "samples") for part in _parts(sample, run))
        elif _is_sample(record):
            yield from _parts(record, run)
        else:
            yield unknown(record.get("type"))


def _is_sample(record: Record) -> bool:
    return {"id", "epoch", "input", "target"} <= record.keys()


def _parts(sample: Record, run: str) -> Iterator[Part]:
    id = identifier(sample.get("uuid")) or f"{run}/{sample.get('id')}/{sample.get('epoch')}"
    attachments = as_dict(sample.get("attachments"))
    input, messages, output, scores, target = (
        _resolved(sample.get(name), attachments)
        for name in ("input", "messages", "output", "scores", "target")
    )
    if choices := sample.get("choices"):  # The target is a letter, which means nothing without them.
        input = {"question": input, "choices": dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", choices, strict=False))}
    start = unix_time(sample.get("started_at") or next(iter(items(sample, "events")), {}).get("timestamp"))
    system = [message for message in dicts(messages) if message.get("role") == "system"]
    error = sample.get("error")
    yield Span(
        id,
        id,
        "trace",
        start=start,
        input={"input": input, "system": "\n\n".join(text_of(message.get("content")) for message in system)},
        output=output if items(as_dict(output), "choices") else {"output": as_dict(output).get("completion")},
        error=text_of(as_dict(error).get("message", error)) if error else None,
        steps=list(_steps(dicts(messages), start)),
    )
    if isinstance(target, list) and len(target) == 1:
        (target,) = target
    if not is_empty(target):
        yield Reference(id, target.strip() if isinstance(target, str) else target)
    for name, score in (as_dict(scores) or {"score": sample.get("score")}).items():
        yield from (Attached(feedback, id) for feedback in _feedback(name, as_dict(score)))


def _resolved(value: Json, attachments: Record) -> Json:
    if not attachments:
        return value
    if isinstance(value, dict):
        return {name: _resolved(item, attachments) for name, item in value.items()}
    if isinstance(value, list):
        return [_resolved(item, attachments) for item in value]
    if isinstance(value, str) and value.startswith(_ATTACHMENTS):
        return attachments.get(value.partition("://")[2], value)
    return value


def _steps(messages: list[Record], at: float | None) -> Iterator[Step]:
    """Yield the steps. A model may use one id for several calls, so each call gets its position as id."""
    ids: dict[str, str] = {}
    for position, message in enumerate(messages):
        role, text = message.get("role"), text_of(message.get("content"))
        if role == "tool":
            error = message.get("error") or message.get("tool_error")
            why = text_of(as_dict(error).get("message", error))
            yield result(
                ids.get(str(message.get("tool_call_id"))), why or text, "failed" if error else None, at
            )
            continue
        thoughts = (part.get("reasoning") for part in items(message, "content") if not part.get("redacted"))
        said = Step("thought", text_of(list(thoughts)), at), from_role(role, text, at)
        yield from (step for step in said if step.text.strip())
        for index, tool in enumerate(items(message, "tool_calls")):
            id = ids[str(tool.get("id"))] = f"{position}.{index}"
            yield call(id, tool.get("function"), tool.get("arguments"), at)


def _feedback(name: str, score: Record) -> Iterator[Feedback]:
    given = score.get("value")
    values = (
        {f"{name}.{key}": item for key, item in given.items()} if isinstance(given, dict) else {name: given}
    )
    # Most scorers give the answer itself as their explanation.
    explanation = text_of(score.get("explanation")) if score.get("explanation") != score.get("answer") else ""
    for name, value in values.items():
        if value is not None and value == value:  # An unscored sample has NaN.
            number, label = _GRADES.get(str(value), (value, ""))
            yield Feedback(name, number, explanation, "code", label)
