"""The actor writes the first draft, and revises it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from hardwon.core.data import Input
from hardwon.loops.refine.voice import Voice, as_data, built
from hardwon.models.prompts import load_prompt
from hardwon.playbook.guidance import Guidance

RetryPrompt = Callable[[Any, Any, str], str]
"""Takes the task, the last output and the feedback."""


@dataclass(frozen=True)
class Actor:
    voice: Voice
    task: Any
    guidance: Guidance
    output_type: type[BaseModel] | None = None
    retry_prompt: RetryPrompt | None = None

    async def write(self, draft: Any, feedback: str | None) -> Any:
        """The next draft; with no feedback yet, the first. Raises `UnusableReply` if there is none."""
        return await self.voice.say(self._question(draft, feedback), self.guidance, self.output_type)

    def _question(self, draft: Any, feedback: str | None) -> Input:
        task: Input = as_data(self.task)
        if feedback is None:
            return task
        if self.retry_prompt and draft is not None:
            return built("retry_prompt", self.retry_prompt, self.task, draft, feedback)
        return load_prompt(__package__, "actor").block(
            "retry", task=task, draft=as_data(draft), feedback=feedback
        )
