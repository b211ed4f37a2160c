"""What a model can do. Code outside this package asks the profile, and never which provider a model is."""

import re
from dataclasses import dataclass, replace

from pydantic import BaseModel, ConfigDict, Field

from hardwon.core.usage import Usage

_CHARACTERS_PER_TOKEN = 3
_BILLIONS = re.compile(r"(?i)(?<![a-z\d.])(\d+(?:\.\d+)?)b(?![a-z])")
_FEWEST_BILLIONS_FOR_TOOLS = 7


class Price(BaseModel):
    """US dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)
    """For input that is read from the provider's cache. By default, the price of other input."""
    cache_write: float | None = Field(default=None, ge=0)
    """For input that is written to that cache, with the same default."""

    def of(self, usage: Usage) -> float:
        """Return the cost of these tokens."""
        parts = [
            (max(0, usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens), self.input),
            (usage.cached_tokens, self.cached),
            (usage.cache_write_tokens, self.cache_write),
            (usage.output_tokens, self.output),
        ]
        return sum(tokens * (self.input if price is None else price) for tokens, price in parts) / 1e6


@dataclass(frozen=True)
class Profile:
    """The abilities and limits of a model. The defaults are those of a model that we do not know."""

    context_tokens: int = 200_000
    """How long a prompt and its reply may be together."""
    reply_tokens: int = 8192
    """How long a reply may be."""
    supports_tools: bool = True
    """Whether it can call tools."""
    supports_images: bool = True
    """Whether it can be shown images."""
    supports_prefill: bool = False
    """Whether it continues a reply that we have started for it."""
    strong: bool = True
    """Whether it follows long prompts that hold several items. A weak model gets short prompts with one."""
    concurrency: int = 8
    """How many requests to send at once, to begin with."""
    max_concurrency: int | None = 64
    """How far that rises while the server keeps up. With None it does not rise."""
    can_change: bool = True
    """Whether what answers to its name can change from one call to the next."""
    free: bool = False
    """Whether calls cost nothing, so that a run needs no default limit on them."""

    def characters(self, share: float, most: int) -> int:
        """Return how many characters fit in a share of the context, up to `most`."""
        return min(most, int(self.context_tokens * share * _CHARACTERS_PER_TOKEN))


PROGRAM = Profile(supports_tools=False, supports_images=False, max_concurrency=None)
"""A command or a coding agent, which takes one text and returns one."""
_EMBEDDED = Profile(
    8192,
    1024,
    supports_tools=False,
    supports_images=False,
    supports_prefill=True,
    strong=False,
    concurrency=1,
    max_concurrency=None,
    can_change=False,
    free=True,
)


def embedded_profile(name: str) -> Profile:
    """Return the profile of weights that we serve ourselves. They are small unless their name says not."""
    sizes = _BILLIONS.findall(name.rpartition("/")[2])
    if max(map(float, sizes), default=0) < _FEWEST_BILLIONS_FOR_TOOLS:
        return _EMBEDDED
    return replace(_EMBEDDED, context_tokens=32_768, reply_tokens=8192, supports_tools=True, strong=True)
