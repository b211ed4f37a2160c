"""Getting the reply that a call asks for from any model, even one without tools or prefill."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from hardwon.agents.gateway.call import Call, Completion
from hardwon.core.chat import Tool, ToolCall, Turn
from hardwon.core.data import Json, as_text
from hardwon.core.errors import UnusableReply
from hardwon.core.usage import NOTHING
from hardwon.models.messages import Prompt, Response
from hardwon.models.model import Model, Sampling
from hardwon.models.replies import final_object

_START_OF_A_CALL = re.compile(r'\{\s*"name"')


class Completing:
    """The model calls behind one completion. There is one, unless a model has to be led to a tool."""

    def __init__(self, model: Model, call: Call, sampling: Sampling) -> None:
        self._model = model
        self._call = call
        self._sampling = sampling
        self._usage = NOTHING
        self.original: Json = None
        """The provider's own form of a reply with calls, which it wants back with their results."""

    async def complete(self, prompt: Prompt) -> Completion:
        """Return the reply to a prompt that has no tools yet."""
        call, native = self._call, self._model.profile.supports_tools
        if not call.tools:
            return await self._write(prompt.with_tools_in_words())
        if native or not call.must_call:
            schema = call.schema if native and not call.must_call else None
            response = await self._ask(replace(prompt, tools=call.tools), schema, must_call=call.must_call)
            if calls := self._calls_in(response):
                self.original = response.original if calls == response.calls else None
                text = response.text if response.calls else ""
                return Completion(text, calls, self._usage, bool(response.unfinished))
            needs_a_shape = (call.schema and not schema) or call.any_object
            if response.unfinished or not (call.must_call or needs_a_shape):
                return self._as_text(response)
        prompt = prompt.with_tools_in_words()
        return await (self._force_a_call(prompt) if call.must_call else self._write(prompt))

    async def _write(self, prompt: Prompt) -> Completion:
        call, profile = self._call, self._model.profile
        if call.schema:
            return self._as_text(await self._ask(prompt, call.schema))
        if call.any_object:
            prompt = _told(prompt, "Reply with nothing but one JSON object.")
        start = call.prefill or ("{" if call.any_object and profile.supports_prefill else "")
        if start and profile.supports_prefill:
            prompt = replace(prompt, turns=(*prompt.turns, Turn("assistant", start)))
        elif start:
            prompt = _told(prompt, f"Begin your reply with exactly this text, and go on from it:\n{start}")
        response = await self._ask(prompt)
        rest = response.text.removeprefix(start)
        return self._as_text(replace(response, text=rest if call.prefill else start + rest))

    async def _force_a_call(self, prompt: Prompt) -> Completion:
        """Ask for the tool and then for its arguments, each by a schema that a server can enforce."""
        tools = self._call.tools
        tool = await self._choose(prompt, tools) if len(tools) > 1 else tools[0]
        request = f"Reply with the arguments for a call of the tool {tool.name}. {tool.description}"
        response = await self._ask(_told(prompt, request.strip()), tool.parameters)
        calls = (ToolCall("", tool.name, _object_in(response.text)),)
        return Completion("", calls, self._usage, bool(response.unfinished))

    async def _choose(self, prompt: Prompt, tools: Sequence[Tool]) -> Tool:
        listed = "".join(f"\n- {tool.name}: {tool.description}" for tool in tools)
        names = {"type": "string", "enum": [tool.name for tool in tools]}
        schema = {"type": "object", "properties": {"tool": names}, "required": ["tool"]}
        reply = await self._ask(_told(prompt, f"Choose which of these tools to call next:{listed}"), schema)
        return next((tool for tool in tools if json.dumps(tool.name) in reply.text), tools[0])

    async def _ask(
        self, prompt: Prompt, schema: dict[str, Json] | None = None, *, must_call: bool = False
    ) -> Response:
        if schema and not self._model.profile.strong:  # A grammar holds it to the schema, but shows it none.
            prompt = _told(prompt, f"Reply with one JSON object that fits this schema: {json.dumps(schema)}")
        response = await self._model.respond(prompt, self._sampling, schema=schema, must_call=must_call)
        self._usage += response.usage
        return response

    def _calls_in(self, response: Response) -> tuple[ToolCall, ...]:
        names = [tool.name for tool in self._call.tools]
        calls = response.calls or _calls_in_words(response.text, names)
        if self._call.schema:  # Some providers give a typed reply as the call of one more tool.
            calls = tuple(call for call in calls if call.name in names)
        return calls if self._call.parallel_calls else calls[:1]

    def _as_text(self, response: Response) -> Completion:
        """Return a response as text. It is cut at a stop sequence, since not every model takes those."""
        text = response.calls[-1].arguments if response.calls else response.text
        if ends := [(at, stop) for stop in self._sampling.stop if stop and (at := text.find(stop)) >= 0]:
            end, stop = min(ends)
            return Completion(text[:end], (), self._usage, stopped_at=stop)
        if (self._call.schema or self._call.any_object) and not response.unfinished:
            text = _object_in(text)
        return Completion(text, (), self._usage, bool(response.unfinished))


def _told(prompt: Prompt, instruction: str) -> Prompt:
    return replace(prompt, varying="\n\n".join(filter(None, [prompt.varying, instruction])))


def _object_in(text: str) -> str:
    """Return the JSON in a reply without any fence or preamble, or the reply as it is if it holds none."""
    with suppress(ValueError, RecursionError):
        json.loads(text)
        return text
    with suppress(UnusableReply):
        return json.dumps(final_object(text), ensure_ascii=False)
    return text


def _calls_in_words(text: str, names: Sequence[str]) -> tuple[ToolCall, ...]:
    """Return the calls that a model wrote out as JSON, as `Prompt.with_tools_in_words` asks it to."""
    calls, position = [], 0
    while start := _START_OF_A_CALL.search(text, position):
        try:
            found, position = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):
            break
        if found["name"] in names and "arguments" in found:
            calls.append(ToolCall("", found["name"], as_text(found["arguments"] or {})))
    return tuple(calls)
