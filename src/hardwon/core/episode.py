"""What happened when an agent worked on a task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from hardwon.core.data import Input, Json
from hardwon.core.masking import Redact, redacted


@dataclass(frozen=True)
class Episode:
    """A task, the steps taken and the outcome."""

    input: Input
    """What the agent was asked."""
    output: Json
    """What it answered."""
    score: float
    """From 0 to 1. Anything below 1 is a failure to learn from."""
    feedback: str = ""
    """What the scorer said about the answer."""
    expected: Json = None
    """The case's expected answer, if it has one."""
    steps: tuple[Json, ...] = ()
    """What the agent did on the way, such as its tool calls."""
    lessons: tuple[str, ...] = ()
    """The ids of the lessons that the agent was given."""
    error: str | None = None
    """Why the agent gave no usable output, if it crashed or was cut off."""
    cut_off: bool = False
    """Whether that error is a model's reply that was not whole."""
    stages: tuple[str, ...] = ()
    """The agent's stages that took guidance, in order. The one that gave the final answer comes last."""
    refused: bool = False
    """Whether a provider refused to answer or to grade it. Its score then says nothing about the agent."""

    def redacted(self, redact: Redact | None) -> "Episode":
        """Return the episode with `redact` applied to all its text."""
        texts = {
            name: redacted(getattr(self, name), redact)
            for name in ("input", "output", "feedback", "expected", "error")
        }
        return replace(self, steps=tuple(redacted(self.steps, redact)), **texts) if redact else self

    @property
    def passed(self) -> bool:
        """Whether it has the full score."""
        return self.score >= 1


AnyEpisode = TypeVar("AnyEpisode", bound=Episode)


def most_typical(repeats: Sequence[AnyEpisode], mean: float) -> AnyEpisode:
    """Return the answer to a case whose score is nearest to their mean. A refused one is the last choice."""
    return min(repeats, key=lambda episode: (episode.refused, abs(episode.score - mean)))
