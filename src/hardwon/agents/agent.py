"""What every kind of agent does."""

from dataclasses import dataclass
from typing import Protocol

from hardwon.core.data import Input, Json, as_text
from hardwon.core.usage import Usage
from hardwon.playbook.guidance import Guidance
from hardwon.sandbox.copies import Copy


@dataclass(frozen=True)
class Reply:
    """An agent's output, with the steps that the learning roles may read and what it spent."""

    output: Json
    steps: Json = ()
    """A list of text or JSON data."""
    usage: Usage | dict[str, float] | None = None


class AgentFailed(Exception):
    """The agent's own crash, timeout or cut-off reply. Unlike a fault, it scores 0."""

    steps: Json = ()
    """What it did before."""
    usage: Usage | None = None


class Agent(Protocol):
    @property
    def identity(self) -> str | None:
        """A hash of all that decides its answers, or None where that cannot be known."""

    async def answer(self, input: Input, guidance: Guidance) -> Reply:
        """Raises `AgentFailed` for its own failure, and `Fault` for a provider's."""


class Worker(Protocol):
    """An agent whose work is what it does to files. Its reply is only its report."""

    async def work(self, brief: str, copy: Copy) -> Reply:
        """Raises as `Agent.answer` does. What it changed before it failed still counts."""


def with_lessons(input: Input, guidance: Guidance) -> str:
    """For an agent that takes one text."""
    return f"{guidance}\n\n{as_text(input)}" if guidance else as_text(input)
