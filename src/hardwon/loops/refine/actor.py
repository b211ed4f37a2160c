"""The actor writes the first draft, and revises it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from hardwon.core.data import Input, is_chat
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

    async def write(self, draft: Any, feedback: str) -> Any:
        """The next draft; with no feedback yet, the first. Raises `UnusableReply` if there is none."""
        question = self._retry(draft, feedback) if feedback else as_data(self.task)
        return await self.voice.say(question, self.guidance, self.output_type)

    def _retry(self, draft: Any, feedback: str) -> Input:
        if self.retry_prompt and draft is not None:
            return built("retry_prompt", self.retry_prompt, self.task, draft, feedback)
        task = as_data(self.task)
        *earlier, last = task if is_chat(task) else [{"content": task}]
        prompt = load_prompt(__package__, "actor")
        text = prompt.block("retry", task=last["content"], draft=as_data(draft), feedback=feedback)
        return [*earlier, {"role": "user", "content": text}] if earlier else text
