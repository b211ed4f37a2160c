"""The critic reviews a draft. Its instructions need no protocol words, because a trailer adds them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hardwon.core.data import as_text
from hardwon.loops.refine.verdict import Keywords, Review, read_verdict
from hardwon.loops.refine.voice import Voice, as_data, built
from hardwon.models.prompts import load_prompt
from hardwon.playbook.guidance import Guidance

CriticPrompt = Callable[[Any, Any, int], str]
"""Takes the task, the output and the iteration, counted from 1."""


def default_instructions() -> str:
    return load_prompt(__package__, "critic").block("system")


@dataclass(frozen=True)
class Critic:
    voice: Voice
    task: Any
    keywords: Keywords
    trailer: str | None = None
    """None is the usual one, and empty text is none at all."""
    critic_prompt: CriticPrompt | None = None

    async def review(self, draft: Any, iteration: int) -> Review:
        """Raises `UnusableReply` if the critic's reply is empty or cut off."""
        reply = await self.voice.say(self._question(draft, iteration), Guidance())
        return read_verdict(as_text(reply), as_data(draft), self.keywords)

    def _question(self, draft: Any, iteration: int) -> str:
        prompt = load_prompt(__package__, "critic")
        if self.critic_prompt:
            question = built("critic_prompt", self.critic_prompt, self.task, draft, iteration)
        else:
            question = prompt.block("user", task=as_data(self.task), draft=as_data(draft))
        trailer = prompt.block("trailer", keywords=self.keywords) if self.trailer is None else self.trailer
        return f"{question}\n\n{trailer}" if trailer else question
