"""A case as a conversation: its turns, tool calls and tools, in whichever provider's form they were saved."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from hardwon.core.data import Input, Json, as_text, is_chat, words_of
from hardwon.core.images import image_in, images_in, in_order, without_images

_SYSTEM_ROLES = ("system", "developer")
_TOOL_COLUMNS = ("tools", "functions")
_TEXT_PARTS = ("text", "input_text", "output_text")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_OTHER_MEDIA = ("input_audio", "audio", "audio_url", "file", "input_file", "document", "video", "video_url")
_NO_RESULT = "(The result is not shown.)"


@dataclass(frozen=True)
class Tool:
    """A function that a model may call."""

    name: str
    description: str
    parameters: dict[str, Json]
    """A JSON schema."""


@dataclass(frozen=True)
class ToolCall:
    """A model's call of a tool."""

    id: str
    name: str
    arguments: str
    """JSON, if the model kept to the schema."""

    @property
    def as_answer(self) -> dict[str, Json]:
        """The call in OpenAI's form. It has no id, since that differs every time."""
        return {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}


@dataclass(frozen=True)
class Turn:
    """One message of a conversation."""

    role: Literal["user", "assistant"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    """Those that an assistant turn makes, or the one whose result a user turn is."""
    original: Json = None
    """A turn with calls as its provider sent it, since reasoning has to go back with its signature."""
    images: tuple[str, ...] = ()
    """The URLs of a user turn's images. Their marks in `text` say where they belong."""

    @property
    def as_message(self) -> dict[str, Json]:
        """The turn in OpenAI's form."""
        if self.calls and self.role == "user":
            return {"role": "tool", "tool_call_id": self.calls[0].id, "content": self.text}
        if self.calls:
            calls = [{"id": call.id, **call.as_answer} for call in self.calls]
            return {"role": "assistant", "content": self.text, "tool_calls": calls}
        parts = [
            {"type": "text", "text": value}
            if kind == "text"
            else {"type": "image_url", "image_url": {"url": value}}
            for kind, value in in_order(self.text, self.images)
        ]
        return {"role": self.role, "content": parts if self.images else self.text}


def messages_of(input: Input) -> list[dict[str, Json]]:
    """Return an input's messages. An input that is no chat is one message from the user."""
    if isinstance(input, dict) and tools_of(input) and len(input) == 2:
        input = next(filter(is_chat, input.values()), input)
    return input if isinstance(input, list) and is_chat(input) else [{"role": "user", "content": input}]


def system_texts(input: Input) -> list[str]:
    """Return the text of each of an input's system messages."""
    contents = (message["content"] for message in messages_of(input) if message["role"] in _SYSTEM_ROLES)
    return [_text(content) if _is_parts(content) else words_of(content) for content in contents]


def turns_of(input: Input) -> list[Turn]:
    """Return an input's turns, without its system messages."""
    return _paired(_spoken(input), "call")


def example_turns(examples: Iterable[tuple[Input, Json]], *, has_tools: bool | None = None) -> list[Turn]:
    """Return inputs and their right answers as earlier turns.

    An answer is shown as tool calls if the model `has_tools`, or, where that is not known, if it can be
    nothing else.
    """
    turns: list[Turn] = []
    for input, output in examples:
        calls = () if has_tools is False else _calls_in_answer(output, bare=bool(has_tools))
        turns += [*_spoken(input), Turn("assistant", "" if calls else as_text(without_images(output)), calls)]
    return _paired(turns, "shot")


def tools_of(columns: Mapping[str, Json]) -> tuple[Tool, ...]:
    """Return the tools that a column named `tools` or `functions` defines. Other values there are data."""
    for name, value in columns.items():
        listed = _parsed(value) if name.strip().lower() in _TOOL_COLUMNS else None
        if listed and isinstance(listed, list) and None not in (tools := list(map(_tool, listed))):
            return tuple(filter(None, tools))
    return ()


def other_media(input: Input) -> str | None:
    """Return the type of a part that is neither text, an image nor a tool's, such as "input_audio"."""
    contents = (message["content"] for message in messages_of(input))
    kinds = (part["type"] for content in contents if _is_parts(content) for part in content)
    return next((kind for kind in kinds if kind in _OTHER_MEDIA), None)


def is_plain(input: Input) -> bool:
    """Whether an input has no images, tool turns or messages in parts."""
    return not any(images_in(input)) and not any(
        _is_parts(message["content"]) or _calls_in(message) for message in messages_of(input)
    )


def _spoken(input: Input) -> Iterator[Turn]:
    """Yield an input's turns as they were saved. A tool's result is not yet paired with its call."""
    for message in messages_of(input):
        role, content = message["role"], message["content"]
        if role == "assistant":
            calls = _calls_in(message)
            yield Turn("assistant", _text(content or "" if calls else content), calls)
        elif role in ("tool", "function"):
            yield _result(content, message.get("tool_call_id"), message.get("name"))
        elif role not in _SYSTEM_ROLES:
            if results := _parts(content, "tool_result"):
                yield from (_result(part.get("content", ""), part.get("tool_use_id")) for part in results)
                content = [part for part in content if part not in results]
            if content or not results:
                yield Turn("user", _text(content), images=tuple(images_in(content)))


def _result(content: Json, id: Json, name: Json = None) -> Turn:
    call = ToolCall(str(id or ""), str(name or ""), "")
    return Turn("user", _text(content), (call,), images=tuple(images_in(content)))


def _paired(turns: Iterable[Turn], prefix: str) -> list[Turn]:
    """Give each call one result and an id of its own, as providers demand and saved chats often lack.

    Ids have nine letters and digits, the one form that all providers take. A result that answers no call
    is a plain user turn, and a result's images follow the results, where every provider takes them.
    """
    paired: list[Turn] = []
    # Each call that has no result yet, with the id that it was saved under.
    waiting: dict[ToolCall, str] = {}
    images: list[str] = []
    number = 0

    def close() -> None:
        paired.extend(Turn("user", _NO_RESULT, (call,)) for call in waiting)
        paired.extend([Turn("user", "", images=tuple(images))] if images else [])
        waiting.clear()
        images.clear()

    for turn in turns:
        if turn.role == "user" and turn.calls and waiting:
            named = turn.calls[0]
            call = max(waiting, key=lambda call: (waiting[call] == named.id, call.name == named.name))
            del waiting[call]
            paired.append(Turn("user", turn.text, (call,)))
            images += turn.images
            continue
        close()
        for call in turn.calls if turn.role == "assistant" else ():
            waiting[replace(call, id=f"{prefix}{(number := number + 1):05}")] = call.id
        paired.append(replace(turn, calls=tuple(waiting)))
    close()
    return paired


def _calls_in(message: dict[str, Json]) -> tuple[ToolCall, ...]:
    saved = (
        message.get("tool_calls") or message.get("function_call") or _parts(message["content"], "tool_use")
    )
    return _calls_in_answer(saved, bare=True)


def _calls_in_answer(value: Json, *, bare: bool) -> tuple[ToolCall, ...]:
    """With `bare`, a name with arguments is enough to make a call."""
    value = _parsed(value)
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if not isinstance(item, dict):
            return ()
        if item.get("type") in (*_TEXT_PARTS, *_THOUGHTS):
            continue
        call = item["function"] if isinstance(item.get("function"), dict) else item
        given = [call[key] for key in ("arguments", "args", "input") if key in call]
        is_marked = item.get("type") in ("function", "function_call", "tool_call", "tool_use")
        if not (isinstance(call.get("name"), str) and given and (bare or is_marked)):
            return ()
        calls.append(ToolCall(str(item.get("id") or ""), call["name"], as_text(given[0] or {})))
    return tuple(calls)


def _tool(item: Json) -> Tool | None:
    if not isinstance(item, dict):
        return None
    tool = item["function"] if isinstance(item.get("function"), dict) else item
    schema = _parsed(tool.get("parameters", tool.get("input_schema")))
    if not isinstance(tool.get("name"), str) or not (
        isinstance(schema, dict) or item.get("type") == "function"
    ):
        return None
    return Tool(
        tool["name"], str(tool.get("description") or ""), schema or {"type": "object", "properties": {}}
    )


def _is_parts(content: Json) -> bool:
    """Whether a message's content is a list of parts, and not a list that is data."""
    known = (*_TEXT_PARTS, *_OTHER_MEDIA, "tool_use", "tool_result")
    return (
        isinstance(content, list)
        and all(isinstance(part, dict) and "type" in part for part in content)
        and any(part["type"] in known or image_in(part) for part in content)
    )


def _parts(content: Json, kind: str) -> list[dict[str, Json]]:
    return [part for part in content if part["type"] == kind] if _is_parts(content) else []


def _text(content: Json) -> str:
    if not _is_parts(content):
        return as_text(without_images(content))
    said = (part for part in without_images(content) if part["type"] not in ("tool_use", *_THOUGHTS))
    return "\n".join(
        as_text(part.get("text", part) if part["type"] in _TEXT_PARTS else part) for part in said
    )


def _parsed(value: Json) -> Json:
    """A spreadsheet's cell holds JSON as text."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
