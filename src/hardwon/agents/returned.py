"""Turning what a user's function returns into an answer: streams, numpy's numbers and typed objects."""

import dataclasses
import json
from collections.abc import AsyncIterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from hardwon.agents.agent import AgentFailed, Reply
from hardwon.core.data import Json
from hardwon.core.tasks import in_thread
from hardwon.core.text import clip
from hardwon.user_code import describe

_MOST_PIECES = 1_000_000


@dataclass(frozen=True)
class TypedReply(Reply):
    """The reply of a function that returned more than plain JSON data."""

    returned: Any = None
    """The function's own object."""
    forms: tuple[Json, ...] = ()
    """Other ways to write it as JSON: fields by name in place of their aliases, and decimals as numbers."""


@dataclass(frozen=True)
class StreamedReply(Reply):
    """The reply of a function that yielded its text in pieces."""

    pieces: tuple[str, ...] = ()


def drained(returned: Any) -> Any:
    """Read a sync stream to its end. Call it on the thread that made the stream."""
    stream = returned.output if isinstance(returned, Reply) else returned
    if not isinstance(stream, Iterator):
        return returned
    pieces: list[Any] = []
    for piece in stream:
        _add(pieces, piece)
    return _joined(returned, pieces)


async def collected(returned: Any) -> Reply:
    """Return what a function returned as a `Reply`, with any stream read to its end."""
    stream = returned.output if isinstance(returned, Reply) else returned
    if isinstance(stream, AsyncIterable):
        pieces: list[Any] = []
        async for piece in stream:
            _add(pieces, piece)
        returned = _joined(returned, pieces)
    elif isinstance(stream, Iterator):
        returned = await in_thread(drained, returned)
    return returned if isinstance(returned, Reply) else Reply(returned)


def as_data(reply: Reply) -> Reply:
    """Return a reply whose output and steps are JSON data."""
    steps = reply.steps if isinstance(reply.steps, list | tuple) else [reply.steps] if reply.steps else []
    steps = to_jsonable_python(steps, fallback=_step, bytes_mode="base64")
    if isinstance(reply, StreamedReply):
        return replace(reply, steps=steps)
    try:
        output = _json(reply.output, by_alias=True)
        forms = [_json(reply.output, by_alias=False)]
        forms += [_json(_with_numbers(reply.output, by_alias), by_alias) for by_alias in (True, False)]
    except (TypeError, ValueError, RecursionError) as error:
        problem = clip(describe(error), 600)
        raise AgentFailed(f"The agent returned neither text nor JSON data: {problem}") from error
    others = {json.dumps(form): form for form in forms if form != output}
    return TypedReply(output, steps, reply.usage, reply.output, tuple(others.values()))


def _add(pieces: list[Any], piece: Any) -> None:
    if len(pieces) >= _MOST_PIECES:
        raise AgentFailed(f"The agent yielded more than {_MOST_PIECES:,} pieces.")
    pieces.append(piece)


def _joined(returned: Any, pieces: list[Any]) -> Reply:
    """Join the pieces of a stream into one reply.

    A `Reply` that is yielded last gives the steps and the usage, and the output if it has one.
    """
    reply = returned if isinstance(returned, Reply) else Reply(None)
    if pieces and isinstance(pieces[-1], Reply):
        reply = pieces.pop()
        if reply.output is not None:
            return Reply(reply.output, reply.steps, reply.usage)
    if pieces and all(isinstance(piece, bytes) for piece in pieces):
        pieces = [b"".join(pieces).decode(errors="replace")]
    texts = [text for piece in pieces if (text := _text_of(piece)) is not None]
    if len(texts) < len(pieces):
        return Reply(pieces, reply.steps, reply.usage)
    usage = reply.usage or (getattr(pieces[-1], "usage", None) if pieces else None)
    return StreamedReply("".join(texts), reply.steps, usage, tuple(texts))


def _text_of(piece: Any) -> str | None:
    """Return the text in a piece of a stream, which may be a chunk from OpenAI's SDK or from LangChain."""
    if piece is None or isinstance(piece, str):
        return piece or ""
    if getattr(piece, "object", None) == "chat.completion.chunk":
        return "".join(choice.delta.content or "" for choice in piece.choices[:1])
    return str(piece.text) if getattr(piece, "type", None) == "AIMessageChunk" else None


def _json(value: Any, by_alias: bool) -> Json:
    def converted(item: Any) -> Json:
        return to_jsonable_python(item, by_alias=by_alias, fallback=_from_numpy)

    return json.loads(json.dumps(_with_plain_keys(value), default=converted, allow_nan=False))


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {
            _from_numpy(key) if hasattr(key, "tolist") else key: _with_plain_keys(item)
            for key, item in value.items()
        }
    return [_with_plain_keys(item) for item in value] if isinstance(value, list | tuple) else value


def _from_numpy(value: Any) -> Json:
    """Convert a number or an array of numpy, pandas or PyTorch."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a value of type {type(value).__name__} is not JSON")
    if str(getattr(value, "dtype", "")) in ("float16", "float32"):  # Widened, their 0.1 is 0.10000000149.
        return value.astype(str).astype(float).tolist()
    return value.tolist()


def _step(value: Any) -> Json:
    return _from_numpy(value) if hasattr(value, "tolist") else str(value)


def _with_numbers(value: Any, by_alias: bool) -> Any:
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=by_alias)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _with_numbers(item, by_alias) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_with_numbers(item, by_alias) for item in value]
    return value
