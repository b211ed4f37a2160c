"""Who plays a role: a model with instructions, or the user's own agent."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from hardwon.agents.agent import Agent, AgentFailed
from hardwon.agents.imports import describe
from hardwon.agents.metered import metered_answer
from hardwon.agents.model import prompt_for
from hardwon.core.data import Input, Json, as_text
from hardwon.core.errors import Fault, InputError, UnusableReply
from hardwon.core.usage import Usage
from hardwon.models.client import ModelClient, parse_typed
from hardwon.models.replies import without_thinking
from hardwon.playbook.guidance import Guidance
from hardwon.runs.events import ModelCalled
from hardwon.runs.run import Run

OutputType = type[BaseModel] | None


class Voice(Protocol):
    async def say(self, question: Input, guidance: Guidance, output_type: OutputType = None) -> Any:
        """Raises `UnusableReply` for a reply that is empty, cut off or not of `output_type`."""


@dataclass(frozen=True)
class ModelVoice:
    model: ModelClient
    instructions: str

    async def say(self, question: Input, guidance: Guidance, output_type: OutputType = None) -> Any:
        if output_type is None:
            return _not_empty(await self.model.text(prompt_for(self.instructions, question, guidance)))
        # Some servers enforce a schema without showing it to the model, descriptions and all.
        shape = (
            f"Reply with one JSON object that fits this schema: {json.dumps(output_type.model_json_schema())}"
        )
        prompt = prompt_for(f"{self.instructions}\n\n{shape}".strip(), question, guidance)
        return await self.model.typed(prompt, output_type)


@dataclass(frozen=True)
class AgentVoice:
    run: Run
    role: str
    agent: Agent

    async def say(self, question: Input, guidance: Guidance, output_type: OutputType = None) -> Any:
        async def answer() -> Json:
            started = time.monotonic()
            try:
                reply = await metered_answer(self.run, self.role, self.agent, question, guidance)
            except AgentFailed as failure:  # It may have side effects, so it gets no second round unasked.
                raise Fault(f"The {self.role} failed. {failure}") from failure
            usage = reply.usage if isinstance(reply.usage, Usage) else Usage()
            self.run.emit(ModelCalled(self.role, usage, time.monotonic() - started))
            return reply.output

        output = await self.run.once([self.role, question], answer)
        output = _not_empty(without_thinking(output) if isinstance(output, str) else output)
        return parse_typed(as_text(output), output_type) if output_type else output


def as_data(value: Any) -> Json:
    """A task or a draft, which may be a pydantic model, as text or JSON data."""
    return to_jsonable_python(value) if not isinstance(value, str) else value


def built(name: str, builder: Callable[..., str], *arguments: Any) -> str:
    """The prompt that a user's builder makes."""
    try:
        prompt = builder(*arguments)
    except Exception as error:
        raise InputError(f"{name} raised {describe(error)}") from error
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(f"{name} has to return the prompt as text, but it returned {prompt!r}.")
    return prompt


def _not_empty(output: Json) -> Json:
    if output is None or (isinstance(output, str) and not output.strip()):
        raise UnusableReply("it was empty")
    return output
