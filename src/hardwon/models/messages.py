"""What goes to a model and what comes back, whatever carries it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Literal, Protocol

from hardwon.core.chat import Tool, ToolCall, Turn
from hardwon.core.data import Json
from hardwon.core.errors import CaseFault, Fault
from hardwon.core.images import IMAGE_TOKENS, mark_of
from hardwon.core.text import estimate_tokens
from hardwon.core.usage import Usage

__all__ = ["Backend", "FailedRequest", "Prompt", "Request", "Response", "Tool", "ToolCall", "Turn"]

_TOOLS_IN_WORDS = (
    "You can call the tools below. To do so, reply with nothing but a JSON list such as "
    '[{"name": "TOOL", "arguments": {"PARAMETER": "VALUE"}}].'
)


@dataclass(frozen=True)
class Prompt:
    """A prompt, in the order in which it is sent. What changes least comes first, where caches find it."""

    stable: str
    turns: tuple[Turn, ...]
    varying: str = ""
    """System text that differs from call to call. It follows `stable`."""
    tools: tuple[Tool, ...] = ()
    """Tools that belong to the question. A model that cannot call tools is told of them in words."""

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [self.stable, self.varying, *(turn.text for turn in self.turns)]))

    @property
    def images(self) -> list[str]:
        """The URLs of all its images."""
        return [url for turn in self.turns for url in turn.images]

    @property
    def tokens(self) -> int:
        """An estimate of the size of its text and its images."""
        return estimate_tokens(self.text) + IMAGE_TOKENS * len(self.images)

    def showing(self, images: Iterable[str]) -> "Prompt":
        """Return a prompt that also shows those of `images` whose marks are in its text."""
        shown = self.images
        missing = [url for url in dict.fromkeys(images) if url not in shown and mark_of(url) in self.text]
        if not missing:
            return self
        *earlier, last = self.turns
        if last.calls or last.role != "user":
            earlier, last = [*earlier, last], Turn("user", "")
        return replace(self, turns=(*earlier, replace(last, images=(*missing, *last.images))))

    def with_tools_in_words(self) -> "Prompt":
        """Return the prompt for a model that cannot call tools: tools, calls and results are plain text."""
        listed = [json.dumps(asdict(tool), ensure_ascii=False) for tool in self.tools]
        tools = "\n".join([_TOOLS_IN_WORDS, *listed]) if listed else ""
        return Prompt(
            "\n\n".join(filter(None, [self.stable, tools])), tuple(map(_in_words, self.turns)), self.varying
        )


def _in_words(turn: Turn) -> Turn:
    if not turn.calls:
        return turn
    if turn.role == "user":
        return Turn("user", f"The result of {turn.calls[0].name}: {turn.text}")
    calls = ", ".join(
        f'{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}' for call in turn.calls
    )
    return Turn("assistant", f"{turn.text}\n[{calls}]".strip())


@dataclass(frozen=True)
class Request:
    """One call of a model. The names of its fields, and of those inside, are part of the journal's keys."""

    prompt: Prompt
    reply_limit: int
    temperature: float | None = None
    seed: int | None = None
    schema: dict[str, Json] | None = None
    tools: tuple[Tool, ...] = ()
    stop: tuple[str, ...] = ()
    must_call: bool = False
    """Whether the reply has to call one of the tools."""

    @property
    def identity(self) -> dict[str, Json]:
        """What the journal knows it by. Fields that release 0.1.0 lacked count only where they are used."""
        fields = asdict(self)
        for holder, name in [
            (fields, "must_call"),
            (fields["prompt"], "tools"),
            *((turn, "images") for turn in fields["prompt"]["turns"]),
        ]:
            if not holder[name]:
                del holder[name]
        return fields


@dataclass(frozen=True)
class Response:
    """A model's reply, and what it used."""

    text: str
    usage: Usage
    unfinished: str | None = None
    """Why the text is not a whole reply."""
    calls: tuple[ToolCall, ...] = ()
    original: Json = None
    refusal: str | None = None
    """Why the provider withheld the reply. It has charged for the request all the same."""
    needs_higher_limit: bool = False
    """Whether the model was still thinking at the request's reply limit."""


class FailedRequest(Exception):
    """A request that brought no reply."""

    def __init__(
        self,
        message: str,
        remedy: Literal["stop", "retry", "slow down", "resend"],
        *,
        wait: float | None = None,
        arrived: bool = True,
        fault: type[Fault] = Fault,
        status: int | None = None,
        usage: Usage | None = None,
    ) -> None:
        """The remedy `resend` means that the backend has changed how it asks. `arrived` says whether the
        server saw the request, and `fault` is the error to raise if no attempt succeeds.
        """
        super().__init__(message)
        self.remedy = remedy
        self.wait = wait
        self.arrived = arrived
        self.fault = fault
        self.status = status
        """The HTTP status of an outage or of a refused key, if the server sent one."""
        self.usage = usage
        """What the server charged for a reply that it began and did not finish."""

    @property
    def timed_out(self) -> bool:
        """Whether it ran out of time, which is the one fault of a case that is worth another attempt."""
        return self.remedy == "retry" and issubclass(self.fault, CaseFault)

    @property
    def error_type(self) -> str:
        """The HTTP status, or else the name of the type of the error behind this one."""
        return str(getattr(self.__cause__, "status_code", None) or type(self.__cause__ or self).__name__)


class Backend(Protocol):
    """One way of reaching a model. It sends each request exactly once."""

    async def open(self) -> None:
        """Get ready for the first request. Calling it again does nothing."""

    async def send(self, request: Request) -> Response: ...

    def price(self, input_tokens: int, output_tokens: int) -> float | None: ...

    async def close(self) -> None: ...
