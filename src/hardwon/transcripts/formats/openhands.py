"""OpenHands: the events of V1, which have a `kind`, and of V0, which are actions and observations."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from hardwon.core.data import Json
from hardwon.transcripts.shapes import Record, from_role, nonzero, record, records, text_of
from hardwon.transcripts.step import Mark, Step, call, result

_TOOL_ACTIONS = ("run", "run_ipython", "read", "write", "edit", "browse")
_ASIDES = ("thought", "kind", "security_risk", "confirmation_state", "impl_source", "translated_ipython_code")


def recognises(one: Record) -> bool:
    return any("source" in event and _is_event(event) for event in _events(one)[:3])


def _is_event(event: Record) -> bool:
    action = isinstance(event.get("action"), str) and "args" in event
    observation = isinstance(event.get("observation"), str) and "content" in event
    return action or observation or str(event.get("kind")).endswith("Event")


def read(source: Iterable[Record]) -> Iterator[Step]:
    for one in source:
        for event in _events(one):
            yield from _v1(event) if "kind" in event else _v0(event)


def _events(one: Record) -> list[Record]:
    """Evaluation runs keep them under `history`, at first in pairs."""
    history = one.get("history") or one.get("events")
    if not isinstance(history, list):
        return [one]
    return [event for item in history for event in records(item if isinstance(item, list) else [item])]


def _v1(event: Record) -> Iterator[Step]:
    at, id = event.get("timestamp"), event.get("tool_call_id")
    match event["kind"]:
        case "MessageEvent":
            yield from_role(event.get("source"), text_of(record(event.get("llm_message")).get("content")), at)
        case "SystemPromptEvent":
            yield Step("system", text_of([event.get("system_prompt")]), at)
        case "ActionEvent":
            action = record(event.get("action"))
            yield Step("thought", text_of(event.get("reasoning_content") or event.get("thought")), at)
            if event.get("tool_name") == "finish":
                yield Step("agent", text_of(action.get("message")), at)
            yield call(id, event.get("tool_name"), _arguments(action), at)
        case "ObservationEvent":
            seen = record(event.get("observation"))
            failed = seen.get("is_error") or _exited_badly(seen.get("exit_code"))
            yield result(
                id, text_of(seen.get("content") or seen.get("output")), "failed" if failed else None, at
            )
        case "AgentErrorEvent":
            yield result(id, text_of(event.get("error")), "failed", at)
        case "UserRejectObservation":
            yield result(id, text_of(event.get("rejection_reason")), "refused", at)


def _v0(event: Record) -> Iterator[Step]:
    at, tool = event.get("timestamp"), record(event.get("tool_call_metadata"))
    args, extras = record(event.get("args")), record(event.get("extras"))
    if action := event.get("action"):
        if action in ("message", "system"):
            role = event.get("source") if action == "message" else "system"
            yield from_role(role, text_of(args.get("content")), at)
        elif action == "finish":
            yield Step("agent", text_of(args.get("final_thought") or event.get("message")), at)
        else:
            yield Step("thought", text_of(args.get("thought")), at)
        if tool:
            yield call(tool.get("tool_call_id"), tool.get("function_name"), _arguments(args), at)
        elif action in _TOOL_ACTIONS:  # From before function calls: a step, but no call to count.
            yield replace(call(f"#{event.get('id')}", action, _arguments(args), at), mark="hinted")
    elif (seen := event.get("observation")) and (tool or seen in ("error", "user_rejected", *_TOOL_ACTIONS)):
        code = record(extras.get("metadata")).get("exit_code", extras.get("exit_code"))
        failed = seen == "error" or extras.get("error") is True or _exited_badly(code)
        mark: Mark | None = "refused" if seen == "user_rejected" else "failed" if failed else None
        yield result(
            tool.get("tool_call_id") or f"#{event.get('cause')}", text_of(event.get("content")), mark, at
        )


def _arguments(action: Record) -> Record:
    return {name: value for name, value in action.items() if value and name not in _ASIDES}


def _exited_badly(code: Json) -> bool:
    return nonzero(code) and code != -1  # That stands for "still running".
