"""The agent that is just a model with instructions."""

from hardwon.agents.agent import AgentFailed, Reply
from hardwon.core.data import Input, as_text, digest, is_chat, words_of
from hardwon.core.errors import UnusableReply
from hardwon.models.client import ModelClient
from hardwon.models.exchange import Prompt, Turn
from hardwon.playbook.guidance import Guidance, tactics_of

_SYSTEM_ROLES = ("system", "developer")


class ModelAgent:
    def __init__(self, model: ModelClient, instructions: str, seed: int | None) -> None:
        self._model = model
        self._instructions = instructions
        self.identity = digest(model.spec.identity, instructions, seed) if model.spec.repeatable else None

    async def answer(self, input: Input, guidance: Guidance) -> Reply:
        try:
            return Reply(await self._model.text(prompt_for(self._instructions, input, guidance)))
        except UnusableReply as error:
            raise AgentFailed(f"The reply was not used: {error}.") from error


def prompt_for(instructions: str, input: Input, guidance: Guidance) -> Prompt:
    """Instructions and general lessons, then this input's lessons, its worked examples, and the input."""
    chat = input if isinstance(input, list) and is_chat(input) else [{"role": "user", "content": input}]
    own_system = [words_of(message["content"]) for message in chat if message["role"] in _SYSTEM_ROLES]
    turns = [
        Turn("assistant" if message["role"] == "assistant" else "user", as_text(message["content"]))
        for message in [*guidance.messages, *chat]
        if message["role"] not in _SYSTEM_ROLES
    ]
    return Prompt(
        stable="\n\n".join(filter(None, [instructions, tactics_of(guidance.general)])),
        varying="\n\n".join(filter(None, [*own_system, tactics_of(guidance.specific)])),
        turns=tuple(turns),
    )
