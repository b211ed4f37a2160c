"""Finding the request, the answer and the messages in whatever a span recorded as its input and output.

Platforms store the arguments and the return value of the traced function. So these may be text, the
application's own objects, or any provider's or framework's messages, and often as JSON inside JSON.
"""

import ast
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic_core import from_json, to_json

from hardwon.core.chat import ToolCall
from hardwon.core.data import Input, Json, as_text
from hardwon.core.images import images_in
from hardwon.transcripts.shapes import Record, as_dict, decoded, dicts, text_of
from hardwon.transcripts.step import Step, call, result

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
_HOLDERS = (
    *("messages", "new_message", "contents", "input", "prompt", "output"),
    *("choices", "generations", "candidates", "message", "content"),
)
"""The keys under which requests and responses hold their messages."""
_SYSTEM_KEYS = ("system", "system_prompt", "system_instruction", "instructions")
_SETTINGS = (
    *("self", "model", "temperature", "max_tokens", "top_p", "stream", "config", "run_config", "callbacks"),
    *("tools", "tool_choice", "user_id", "session_id", "thread_id", "conversation_id", "request_id"),
    *("reset", "max_steps"),
)
"""Arguments that say how to answer, or to whom, and are no part of what was asked."""
_ANSWER_KEYS = ("output", "final_output", "output_text", "raw")
_LONE_ANSWER_KEYS = ("answer", "response", "result", "reply", "text", "content", "completion", "outputs")
_ECHOED_KEYS = {"input", "question", "query"}
"""A chain may return its input, and what it has retrieved, beside its answer."""
_CALL_PARTS = ("tool_use", "tool_call", "tool-call", "function_call")
_RESULT_PARTS = ("tool_result", "tool_call_response", "tool-result", "function_call_output")
_TEXT_PARTS = (None, "text", "input_text", "output_text")
_LONGEST_LITERAL = 2**16
_NO_LITERAL = (ValueError, TypeError, SyntaxError, RecursionError, MemoryError)
_PRINTED_OBJECT = re.compile(r"[A-Z]\w+\(\w+=|\w+=[A-Z]\w+\(")


@dataclass
class Message:
    """One chat message, from any provider or framework."""

    role: str
    """`user`, `assistant`, `system` or `tool`."""
    text: str = ""
    calls: list[Step] = field(default_factory=list)
    results: list[Step] = field(default_factory=list)
    with_images: Json = None
    """The content as it was recorded, if it has images."""


def unpacked(value: Json) -> Json:
    """Parse text that holds JSON, however often it was encoded, or an object as Python prints it."""
    while isinstance(value, str) and (inner := decoded(value)) is not value:
        value = inner
    if isinstance(value, str) and value.startswith(("{'", "[{'")) and len(value) < _LONGEST_LITERAL:
        with suppress(*_NO_LITERAL), warnings.catch_warnings(action="ignore"):
            return from_json(to_json(ast.literal_eval(value)))
    return value


def messages_in(value: Json) -> list[Message]:
    """Return the chat messages of a request or a response. Any other value has none."""
    value = unpacked(value)
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:  # LangChain's short form.
            return [_message(_ROLES[value[0]], {"content": value[1]})]
        return [message for item in value if not isinstance(item, str) for message in messages_in(item)]
    if not isinstance(value, dict):
        return []
    if message := _as_message(value):
        return [message]
    inner = (messages_in(value[key]) for key in _HOLDERS if isinstance(value.get(key), list | dict))
    return next(filter(None, inner), [])


def request_in(value: Json) -> Input | None:
    """Return what was asked: text, a chat that ends with the user's message, or the application's object."""
    value = unpacked(value)
    if messages := messages_in(value):
        return _chat(messages)
    if isinstance(value, list):
        return request_in(value[0]) if len(value) == 1 else as_text(value) if value else None
    if not isinstance(value, dict):
        return None if is_empty(value) else as_text(value)
    if value and value.keys() <= {"args", "kwargs"}:  # What a decorator records of a function's arguments.
        value = as_dict(value.get("kwargs")) | {"args": value.get("args")}
    given = {name: item for name, item in value.items() if not is_empty(item) and name not in _SETTINGS}
    if given.keys() & {"prompt", "contents", "input"}:
        given = {name: item for name, item in given.items() if name not in _SYSTEM_KEYS}
    if len(value) > 1 and any(
        isinstance(item, str) and _PRINTED_OBJECT.match(item) for item in given.values()
    ):
        return None  # These are a framework's internals, and a model's span shows what was asked.
    if len(given) == 1:
        ((name, only),) = given.items()
        if isinstance(only, str) or name in ("args", "input", "inputs", "request") or messages_in(only):
            return request_in(only)
    return given or None


def instructions_in(value: Json) -> str:
    """Return the system prompt of a request."""
    value = unpacked(value)
    fields, messages = as_dict(value), messages_in(value)
    is_request = messages or fields.keys() & {"prompt", "contents", "input"}
    settings = as_dict(fields.get("config")) | fields
    texts = [text_of(settings.get(name)) for name in _SYSTEM_KEYS if is_request]
    return "\n\n".join(
        filter(None, texts + [message.text for message in messages if message.role == "system"])
    )


def answer_in(value: Json) -> Json:
    """Return what was answered: text, tool calls in OpenAI's form, or the application's object."""
    value = unpacked(value)
    fields = as_dict(value)
    if fields.get("structured_response") is not None:  # LangChain's agents return it beside the messages.
        return fields["structured_response"]
    if messages := messages_in(value):
        return _last_answer(messages)
    if generations := fields.get("generations"):  # A completion without messages.
        return text_of(generations[0] if isinstance(generations, list) else None) or None
    names = _ANSWER_KEYS + (_LONE_ANSWER_KEYS if len(fields) == 1 or fields.keys() & _ECHOED_KEYS else ())
    if name := next((name for name in names if name in fields), None):
        inner = fields[name]
        return answer_in(inner) if isinstance(inner, dict | list) else None if is_empty(inner) else inner
    return None if value in (None, "", {}) else _parts_as_text(value)


def arguments_in(value: Json) -> Json:
    """Return a tool's arguments, without what a framework has wrapped them in."""
    value = unpacked(value)
    if isinstance(value, dict) and value.keys() == {"input"}:
        return inner if isinstance(inner := unpacked(value["input"]), dict) else value
    return value["args"] if as_dict(value).get("type") == "tool_call" and "args" in value else value


def result_in(value: Json) -> str:
    """Return what a tool answered, without what a framework has wrapped it in."""
    value = unpacked(value)
    while isinstance(value, dict) and len(value) == 1 and value.keys() <= {"output", "content"}:
        (value,) = value.values()
    if isinstance(value, dict) and (message := _as_message(value)):
        return message.results[0].text if message.results else message.text
    return "" if value is None else as_text(_parts_as_text(value))


def is_empty(value: Json) -> bool:
    """Whether nothing was recorded. 0 and false are something."""
    return value is None or (isinstance(value, str | list | dict) and not value) or value == "null"


def _parts_as_text(value: Json) -> Json:
    parts = dicts(value)
    return text_of(value) if parts and all(part.get("type") == "text" for part in parts) else value


def _chat(messages: list[Message]) -> Input | None:
    """Return the conversation up to the user's last message, without tool calls, or its only text."""
    spoken = [
        {"role": message.role, "content": message.with_images or message.text}
        for message in messages
        if message.role in ("user", "assistant") and (message.text.strip() or message.with_images)
    ]
    while spoken and spoken[-1]["role"] != "user":
        spoken.pop()
    if len(spoken) == 1 and isinstance(text := spoken[0]["content"], str):
        return text
    return spoken or None


def _last_answer(messages: list[Message]) -> Json:
    for message in reversed(messages):
        if message.role == "user" and message.text:
            break  # What comes before answered an earlier request.
        if message.role == "assistant" and message.text.strip():
            return message.text
        if message.calls:
            return [ToolCall("", step.tool, as_text(step.args or {})).as_answer for step in message.calls]
    return None


def _as_message(item: Record) -> Message | None:
    kind = item.get("type")
    if kind == "constructor" and isinstance(item.get("id"), list) and item["id"]:  # LangChain's classes.
        name, item = str(item["id"][-1]), as_dict(item.get("kwargs"))
        kind = name.removesuffix("Chunk").removesuffix("Message")
    elif isinstance(kind, str) and kind in _ROLES and isinstance(item.get("data"), dict):
        item = item["data"]
    elif kind is None and "type" in as_dict(item.get("kwargs")):
        kind, item = item["kwargs"]["type"], item["kwargs"]
    if kind in (*_CALL_PARTS, *_RESULT_PARTS) or "toolCallId" in item:  # Items that are not in a message.
        return _message("assistant", {"content": [item]})
    named = str(item.get("role") or kind).lower().removesuffix("messagechunk").removeprefix("messagerole.")
    has_content = not item.keys().isdisjoint(("content", "contents", "parts", "text", "tool_calls"))
    return _message(_ROLES[named], item) if named in _ROLES and has_content else None


def _message(role: str, item: Record) -> Message:
    content = next((item[key] for key in ("content", "contents", "parts", "text") if item.get(key)), "")
    message, texts = Message(role), []
    for part in content if isinstance(content, list) else [content]:
        kind = as_dict(part).get("type")
        if not isinstance(part, dict):
            texts.append(text_of(part))
        elif kind in _RESULT_PARTS or part.get("function_response"):
            answer = next(
                (part[key] for key in ("content", "output", "result", "response") if key in part), None
            )
            message.results.append(result(_call_id(part), result_in(answer)))
        elif (
            kind in _CALL_PARTS or "toolName" in part or part.get("function_call") or part.get("functionCall")
        ):
            message.calls.append(_call(part))
        elif kind in _TEXT_PARTS and not part.get("thought"):
            texts.append(
                text_of(part.get("text", part.get("content", None if part is not content else part)))
            )
    message.text = "\n".join(filter(None, texts))
    listed = item.get("tool_calls") or as_dict(item.get("additional_kwargs")).get("tool_calls")
    message.calls = list(map(_call, dicts(listed))) or message.calls
    if role == "tool" and not message.results:
        message.results.append(result(item.get("tool_call_id"), message.text))
    if role == "user" and isinstance(content, list) and any(images_in(content)):
        message.with_images = content
    return message


def _call(part: Record) -> Step:
    inner = as_dict(part.get("function") or part.get("function_call") or part.get("functionCall")) or part
    arguments = next((inner[key] for key in ("arguments", "args", "input") if key in inner), None)
    return call(_call_id(part), inner.get("name") or inner.get("toolName"), decoded(arguments))


def _call_id(part: Record) -> Json:
    return part.get("call_id") or part.get("tool_use_id") or part.get("toolCallId") or part.get("id")
