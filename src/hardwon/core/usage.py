"""What model calls have consumed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hardwon.core.data import Json
from hardwon.core.text import count


@dataclass(frozen=True)
class Usage:
    """Requests sent, their tokens and their price."""

    calls: int = 0
    """The number of requests that were sent, including those that failed and were sent again."""
    input_tokens: int = 0
    """The tokens in the prompts, cached or not."""
    output_tokens: int = 0
    """The tokens in the replies, with their reasoning."""
    cost: float | None = None
    """The price in US dollars, or None if any part of it is unknown."""
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from the provider's cache."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that was written to the provider's cache."""
    reasoning_tokens: int = 0
    """The part of `output_tokens` that was reasoning, where the provider tells it apart."""
    by_role: "dict[str, Usage]" = field(default_factory=dict, compare=False, repr=False)
    """In a run's result, what each role has used, in the order of their first calls."""

    @classmethod
    def from_json(cls, data: Mapping[str, Json]) -> "Usage":
        """Read a usage that has been through JSON."""
        by_role = {role: cls.from_json(used) for role, used in data.get("by_role", {}).items()}
        return replace(cls(**data), by_role=by_role)

    @classmethod
    def of_roles(cls, by_role: Mapping[str, "Usage"]) -> "Usage":
        """Return the total of what these roles have used."""
        return replace(sum(by_role.values(), NOTHING), by_role=dict(by_role))

    @property
    def tokens(self) -> int:
        """The input and output tokens together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        added = {role: self.by_role.get(role, NOTHING) + used for role, used in other.by_role.items()}
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost is None or other.cost is None else self.cost + other.cost,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.by_role | added,
        )

    def __str__(self) -> str:
        cost = "cost unknown" if self.cost is None else f"${self.cost:.4f}" if self.cost else "no charge"
        calls = count(self.calls, "model call")
        cached = f" ({self.cached_tokens:,} cached)" if self.cached_tokens else ""
        reasoning = f" ({self.reasoning_tokens:,} reasoning)" if self.reasoning_tokens else ""
        tokens = f"{self.input_tokens:,} tokens in{cached}, {self.output_tokens:,} out{reasoning}"
        return f"{calls}, {tokens}, {cost}"


NOTHING = Usage(cost=0.0)
