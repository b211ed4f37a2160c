"""What every reader yields."""

from dataclasses import dataclass
from typing import Literal

from hardwon.core.data import Json

Kind = Literal["system", "user", "thought", "agent", "call", "result"]
"""`user` is the person alone. What a harness writes in the user's name is `system`."""

Mark = Literal["failed", "hinted", "refused"]
"""`failed` is the format's own marker. `hinted` is a sign of failure that the format does not define,
or a call that it does not count."""


@dataclass(slots=True)
class Step:
    """One message, tool call or tool result. Its text is as it was on disk: unmasked, and untrusted."""

    kind: Kind
    text: str = ""
    at: Json = None
    """The time, however the format writes it."""
    id: str = ""
    """What ties a result to its call."""
    mark: Mark | None = None
    tool: str = ""
    args: Json = None
    number: int = 0
    """From 1. `Transcript` fills it in, and `call` too."""
    call: "Step | None" = None


def call(id: Json, tool: Json, args: Json, at: Json = None) -> Step:
    return Step("call", "", at, str(id or ""), None, tool if isinstance(tool, str) else "", args)


def result(id: Json, text: str, mark: Mark | None = None, at: Json = None) -> Step:
    return Step("result", text, at, str(id or ""), mark)
