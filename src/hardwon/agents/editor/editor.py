"""The editor's loop: ask the model, run its tool calls, and ask again until it reports."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from pydantic import BaseModel

from hardwon.agents.agent import AgentFailed, Reply
from hardwon.agents.editor.tools import Toolbox
from hardwon.agents.editor.whole_files import edit_whole_files, take_files
from hardwon.core.data import Json
from hardwon.core.errors import UnusableReply
from hardwon.core.text import clip
from hardwon.models.messages import Prompt, Turn
from hardwon.models.model import Model, parse_typed
from hardwon.models.prompts import load_prompt
from hardwon.sandbox.copies import Copy
from hardwon.sandbox.sandbox import Sandbox

Typed = TypeVar("Typed", bound=BaseModel)

MAX_STEPS = 40
"""How many rounds of tool calls one attempt may take."""

_CONVERSATION_SHARE, _MAX_CONVERSATION = 0.4, 240_000
"""Past this share of the context, or this many characters, the oldest results of tools are clipped."""
_RETRY_TEMPERATURE = 0.8
_WARNING_ROUNDS = 5
"""From this many rounds before the limit, the model is told how many are left."""
_READING_ROUNDS = 8


@dataclass(frozen=True)
class Editor:
    """The built-in worker: a model that edits a work copy, and runs commands in the sandbox."""

    model: Model
    sandbox: Sandbox
    timeout: float
    """The seconds that one command may take."""
    write_refusal: Callable[[str], str | None]
    """Returns why a file may not be written, or None if it may."""
    temperature: float = 0.0

    @property
    def reports(self) -> bool:
        """Whether the model is asked for a report. A weak model would write one in place of the code."""
        return self.model.profile.strong

    def for_a_retry(self) -> "Editor":
        """Return the editor for a later attempt. At temperature 0, a weak model repeats itself."""
        return self if self.reports else replace(self, temperature=_RETRY_TEMPERATURE)

    async def work(self, brief: str, copy: Copy) -> Reply:
        """Carry out a brief in a copy."""
        run_command = partial(self.sandbox.run, copy=copy, timeout=self.timeout)
        toolbox = Toolbox.of(copy, self.write_refusal, run_command)
        return await edit(self.model, toolbox, brief, self.temperature)


async def edit(model: Model, toolbox: Toolbox, brief: str, temperature: float = 0.0) -> Reply:
    """Have a model change files as the brief says, with tools if it has them.

    Raises `AgentFailed` if a reply is cut off, or if the steps run out.
    """
    try:
        if model.profile.supports_tools:
            system = load_prompt(__package__, "editor").block("with_tools")
            steps: list[Json] = []
            text = await _converse(model, toolbox, Prompt(system, (Turn("user", brief),)), MAX_STEPS, steps)
            report, written = (text, []) if steps else take_files(toolbox, text, None)
            if steps or written:
                return Reply(report, steps)
        # A model with tools comes here too if its server refused them or ignored them.
        report, written = await edit_whole_files(model, toolbox, brief, temperature)
    except UnusableReply as error:
        raise AgentFailed(f"The reply was not used: {error}.") from error
    return Reply(report, [{"call": "write", "arguments": name} for name in written])


async def consult(
    model: Model,
    toolbox: Toolbox,
    prompt: Prompt,
    reply_type: type[Typed],
    *,
    max_rounds: int = _READING_ROUNDS,
) -> Typed:
    """Return a typed reply from a model that may first use the tools. One without tools is simply asked.

    The errors are those of `Model.typed`.
    """
    if not model.profile.supports_tools:
        return await model.typed(prompt, reply_type)
    schema = json.dumps(reply_type.model_json_schema())
    how = load_prompt(__package__, "editor").block("consulting", rounds=max_rounds, schema=schema)
    steps: list[Json] = []
    text = ""
    with suppress(UnusableReply):
        text = await _converse(
            model, toolbox, replace(prompt, stable=f"{prompt.stable}\n\n{how}"), max_rounds, steps
        )
        return parse_typed(text, reply_type)
    # Not every provider takes a schema beside tool calls, so what the model has read goes along as text.
    read = "\n\n".join(f"{step['call']} {step['arguments']}\n{step['result']}" for step in steps)
    limit = model.profile.characters(_CONVERSATION_SHARE, _MAX_CONVERSATION)
    notes = load_prompt(__package__, "editor").block("consulted", read=clip(read, limit), said=text)
    *earlier, last = prompt.turns
    turns = (*earlier, replace(last, text=f"{last.text}\n\n{notes}".rstrip()))
    return await model.typed(replace(prompt, turns=turns), reply_type)


async def _converse(
    model: Model, toolbox: Toolbox, prompt: Prompt, max_rounds: int, steps: list[Json]
) -> str:
    """Run the model's tool calls until it replies without any, and return that reply.

    The calls are added to `steps`, so that they outlast an error. The model is warned before its rounds run
    out. Raises `UnusableReply` if it goes on all the same.
    """
    turns = list(prompt.turns)
    limit = model.profile.characters(_CONVERSATION_SHARE, _MAX_CONVERSATION)
    for left in reversed(range(max_rounds)):
        turn = await model.act(replace(prompt, turns=tuple(turns)), toolbox.tools)
        if not turn.calls:
            return turn.text
        turns.append(turn)
        for call in turn.calls:
            result = await toolbox.use(call)
            turns.append(Turn("user", result, (call,)))
            steps.append({"call": call.name, "arguments": call.arguments, "result": result})
        is_running_out = left <= min(_WARNING_ROUNDS, max(1, max_rounds // 4))
        if is_running_out or (left == max_rounds - 1 and toolbox.write_refusal):
            block = "running_out" if is_running_out else "first_result"
            note = load_prompt(__package__, "editor").block(block, left=left - 1)
            turns[-1] = replace(turns[-1], text=f"{turns[-1].text}\n\n{note}")
        if sum(len(turn.text) for turn in turns) > limit:
            half = len(turns) // 2
            turns[:half] = map(_shortened, turns[:half])
    raise UnusableReply(f"it had not finished after {max_rounds} rounds of tool calls")


def _shortened(turn: Turn) -> Turn:
    """Shorten an old tool call's text or result, and say so, since the model may need it again."""
    if not turn.calls or len(turn.text) <= 300:
        return turn
    note = "\n(This old result was shortened. Call the tool again if you need it.)" * (turn.role == "user")
    return replace(turn, text=clip(turn.text, 200) + note)
