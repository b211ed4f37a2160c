"""Anthropic's Messages protocol."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel, Field

from hardwon.agents.gateway.call import (
    Answer,
    Call,
    Completion,
    Content,
    Function,
    Temperature,
    TokenLimit,
    event,
    offered,
)
from hardwon.core.chat import turns_of
from hardwon.core.data import Json
from hardwon.models.model import Sampling


class _Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: Content


class _Tool(Function):
    type: Literal["custom"] | None = None
    parameters: dict[str, Json] | None = Field(default=None, alias="input_schema")


class _ToolChoice(BaseModel):
    type: Literal["auto", "none", "any", "tool"] = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool | None = None


class _Format(BaseModel):
    definition: dict[str, Json] = Field(alias="schema")


class _OutputConfig(BaseModel):
    format: _Format | None = None


class MessageRequest(BaseModel):
    """The body of `POST /messages`."""

    messages: list[_Message] = Field(min_length=1)
    system: Content | None = None
    temperature: Temperature | None = None
    max_tokens: TokenLimit | None = None
    stop_sequences: list[str] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _ToolChoice | None = None
    output_config: _OutputConfig | None = None
    output_format: _Format | None = None
    stream: bool | None = None

    def call(self) -> Call:
        messages, prefill = [message.model_dump() for message in self.messages], ""
        last = turns_of(messages[-1:])
        if messages[-1]["role"] == "assistant" and not last[0].calls:
            messages, prefill = messages[:-1], last[0].text
        choice = self.tool_choice or _ToolChoice()
        shape = (self.output_config and self.output_config.format) or self.output_format
        return Call(
            [{"role": "system", "content": self.system or ""}, *messages],
            Sampling(self.temperature, self.max_tokens, tuple(self.stop_sequences or ())),
            *offered([tool.tool for tool in self.tools or ()], choice.type, choice.name),
            parallel_calls=not choice.disable_parallel_tool_use,
            schema=shape.definition if shape else None,
            prefill=prefill,
        )

    def document(self, answer: Answer) -> dict[str, Json]:
        (completion,), usage = answer.completions, answer.usage
        blocks: list[Json] = [
            {"type": "tool_use", "id": call.id, "name": call.name, "input": _as_object(call.arguments)}
            for call in completion.calls
        ]
        if completion.text or not blocks:
            blocks.insert(0, {"type": "text", "text": completion.text})
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": blocks,
            "stop_reason": _stop_reason(completion),
            "stop_sequence": completion.stopped_at,
            "usage": {
                "input_tokens": max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens),
                "cache_read_input_tokens": usage.cached_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "output_tokens": usage.output_tokens,
            },
        }

    def events(self, document: dict[str, Json]) -> Iterator[str]:
        return (event(data, named=True) for data in _stream(document))


def _stream(message: dict[str, Json]) -> Iterator[dict[str, Json]]:
    ending = {name: message[name] for name in ("stop_reason", "stop_sequence")}
    empty = {"content": [], "usage": message["usage"] | {"output_tokens": 0}} | dict.fromkeys(ending)
    yield {"type": "message_start", "message": message | empty}
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            start, delta = block | {"text": ""}, {"type": "text_delta", "text": block["text"]}
        else:
            start = block | {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _stop_reason(completion: Completion) -> str:
    if completion.cut_off:
        return "max_tokens"
    return "tool_use" if completion.calls else "stop_sequence" if completion.stopped_at else "end_turn"


def _as_object(arguments: str) -> dict[str, Json]:
    """Parse a call's arguments. Any but an object are left out, since this protocol cannot hold them."""
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(arguments), dict):
            return parsed
    return {}
