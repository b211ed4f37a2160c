"""Taking what is wanted from a record whose shape cannot be relied on."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeAlias

from pydantic_core import from_json

from hardwon.core.data import Json, as_text
from hardwon.transcripts.step import Step

Record: TypeAlias = dict[str, Json]

_INJECTED = re.compile(
    r"\s*(?:<(?:system-reminder|command-\w+|local-command-\w+|bash-\w+|task-notification|teammate-message"
    r"|[\w-]*[-_](?:context|instructions|hook|hook_prompt)|ide_\w+|turn_aborted|skill|user_shell_command"
    r"|subagent_notification)[ >]|# AGENTS\.md instructions|Caveat: The messages below"
    r"|This session is being continued from)"
)
_REMINDER = re.compile(r"\s*<system-reminder>.*?</system-reminder>", re.DOTALL)


class Large(dict[str, Json]):
    """A record from a long line. It takes several places in a reader's window, which so stays small."""

    UNIT = 2**16
    places = 1


def places(one: Record) -> int:
    return one.places if isinstance(one, Large) else 1


def record(value: Json) -> Record:
    return value if isinstance(value, dict) else {}


def records(value: Json) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: Json) -> str:
    """Text, or the text of a list of parts. Images and the like are left out."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return "" if content is None else as_text(content)


def decoded(value: Json) -> Json:
    """The JSON inside a string, if there is any."""
    if isinstance(value, str) and value[:1] in '{["':
        with suppress(ValueError):  # It also refuses what is nested too deeply to be walked.
            return from_json(value)
    return value


def nonzero(exit_code: Json) -> bool:
    return exit_code not in (None, 0, "0", "")


def from_user(text: str, at: Json = None) -> Step:
    """A message in the user's role, which is often the harness speaking."""
    if (reminder := _REMINDER.match(text)) and (rest := text[reminder.end() :].strip()):
        text = rest
    return Step("system" if _INJECTED.match(text) else "user", text, at)


def from_role(role: Json, text: str, at: Json = None) -> Step:
    if role in ("user", "human"):
        return from_user(text, at)
    return Step("agent" if role in ("assistant", "agent", "model", "ai") else "system", text, at)


def messages(source: Iterable[Record]) -> Iterator[Record]:
    """The chat messages among records that are messages themselves, or hold a list of them."""
    for one in source:
        if "role" in one:
            yield one
        elif held := records(one.get("messages")):
            if one.get("system"):
                yield {"role": "system", "content": one["system"]}
            yield from held
