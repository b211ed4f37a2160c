"""What goes to a model and what comes back, whatever carries it."""

from dataclasses import dataclass
from typing import Literal, Protocol

from hardwon.core.data import Json
from hardwon.core.usage import Usage

TOO_LONG = "the prompt is too long for it"
"""In the message of that fault, on whichever machine it arose."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Json]
    """A JSON schema."""


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON, if the model kept to the schema."""


@dataclass(frozen=True)
class Turn:
    role: Literal["user", "assistant"]
    text: str
    calls: tuple[ToolCall, ...] = ()
    """Those that an assistant turn makes, or the one whose result a user turn is."""
    original: Json = None
    """A turn with calls as its provider sent it, since reasoning has to go back with its signature."""


@dataclass(frozen=True)
class Prompt:
    """In the order in which it is sent: what changes least comes first, where caches find it."""

    stable: str
    turns: tuple[Turn, ...]
    varying: str = ""
    """System text that differs from call to call. It follows `stable`."""

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.stable, self.varying, *(turn.text for turn in self.turns)]))


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    reply_limit: int
    temperature: float | None = None
    seed: int | None = None
    schema: dict[str, Json] | None = None
    tools: tuple[Tool, ...] = ()
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class Response:
    text: str
    usage: Usage
    unfinished: str | None = None
    """Why the text is not a whole reply."""
    calls: tuple[ToolCall, ...] = ()
    original: Json = None


class FailedRequest(Exception):
    """A request that brought no reply."""

    def __init__(
        self,
        message: str,
        remedy: Literal["stop", "retry", "slow down", "resend"],
        *,
        wait: float | None = None,
        arrived: bool = True,
    ) -> None:
        """`resend` means that the backend has changed how it asks. `arrived`: the server saw it."""
        super().__init__(message)
        self.remedy = remedy
        self.wait = wait
        self.arrived = arrived


class Backend(Protocol):
    """One way of reaching a model. It sends each request exactly once."""

    async def open(self) -> None:
        """Get ready for the first request. Calling it again does nothing."""

    async def send(self, request: Request) -> Response: ...

    def price(self, input_tokens: int, output_tokens: int) -> float | None: ...

    async def close(self) -> None: ...
