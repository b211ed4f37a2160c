"""Helpers that take values out of JSON records whose shape cannot be relied on."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import TypeAlias

from pydantic_core import from_json

from hardwon.core.data import Json, as_text
from hardwon.core.text import well_formed
from hardwon.transcripts.step import Step

Record: TypeAlias = dict[str, Json]

_INJECTED = re.compile(
    r"\s*(?:<(?:system-reminder|command-\w+|local-command-\w+|bash-\w+|task-notification|teammate-message"
    r"|[\w-]*[-_](?:context|instructions|hook|hook_prompt)|ide_\w+|turn_aborted|skill|user_shell_command"
    r"|subagent_notification)[ >]|# AGENTS\.md instructions|Caveat: The messages below"
    r"|This session is being continued from)"
)
_CHAT_ROLES = (
    "system",
    "developer",
    "user",
    "human",
    "assistant",
    "agent",
    "model",
    "ai",
    "tool",
    "function",
)
_REMINDER = re.compile(r"\s*<system-reminder>.*?</system-reminder>", re.DOTALL)


class LargeRecord(dict[str, Json]):
    """A record from a long line. It counts as several in a reader's window, to limit the memory used."""

    UNIT = 2**16
    weight = 1


def weight(record: Record) -> int:
    """Return how many ordinary records this one counts as in a reader's window."""
    return record.weight if isinstance(record, LargeRecord) else 1


def parse(content: bytes) -> Json:
    """Parse JSON, replacing damaged characters. Returns None if it is not JSON."""
    try:
        return from_json(content, cache_strings="keys")
    except ValueError:
        pass
    try:  # The quick parser refuses a BOM, stray bytes and halves of characters.
        value = json.loads(content.decode("utf-8-sig", "replace"), strict=False)
        return from_json(well_formed(json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None


def as_dict(value: Json) -> Record:
    """Return the value if it is an object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def dicts(value: Json) -> list[Record]:
    """Return the objects in a list. Any other value has none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text_of(content: Json) -> str:
    """Return a value as text, joining a list of parts. Images and the like are left out."""
    if isinstance(content, str):
        return content
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return "" if content is None else as_text(content)


def decoded(value: Json) -> Json:
    """Parse a string that holds JSON. Any other value is returned as it is."""
    if isinstance(value, str) and value[:1] in '{["':
        with suppress(ValueError):  # It also refuses what is nested too deeply to be walked.
            return from_json(value)
    return value


def nonzero(exit_code: Json) -> bool:
    """Whether an exit code means failure."""
    return exit_code not in (None, 0, "0", "")


def seconds(milliseconds: Json) -> float | None:
    """Convert a Unix time in milliseconds. Any other value gives None."""
    return milliseconds / 1000 if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e15 else None


def unix_time(value: Json) -> float | None:
    """Convert a time in ISO's form, or in any unit since 1970. A time without a zone is taken as UTC."""
    with suppress(TypeError, ValueError, OverflowError):
        if isinstance(value, str) and not value.replace(".", "", 1).isdecimal():
            moment = datetime.fromisoformat(value.strip('"'))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if (number := float(value)) > 0 and math.isfinite(number):
            return number / next((unit for unit in (1, 1e3, 1e6) if number < unit * 1e11), 1e9)
    return None


def utc(at: Json) -> str | None:
    """Convert a step's time to the form that Hardwon stores. A time without a zone is taken as local."""
    try:
        moment = datetime.fromisoformat(at) if isinstance(at, str) else datetime.fromtimestamp(at, UTC)
        return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (TypeError, ValueError, OverflowError, OSError):
        return None


def either(record: Record, name: str) -> Json:
    """Return the field with this name in snake_case, or else in camelCase."""
    value = record.get(name)
    return record.get(_camel_case(name)) if value is None else value


def identifier(value: Json) -> str | None:
    """Return an id as text, or None if there is none."""
    return str(value) if isinstance(value, str | int) and value != "" else None


def items(record: Record, *names: str) -> list[Record]:
    """Return the objects in those lists of a record that have these names, as a page of results does."""
    return [item for name in names for item in dicts(record.get(name))]


@cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


def from_user(text: str, at: Json = None) -> Step:
    """Make the step for a message in the user's role, which is often the harness speaking."""
    if (reminder := _REMINDER.match(text)) and (rest := text[reminder.end() :].strip()):
        text = rest
    return Step("system" if _INJECTED.match(text) else "user", text, at)


def is_role(role: Json) -> bool:
    """Whether a value is one of the roles that chat messages have."""
    return role in _CHAT_ROLES


def from_role(role: Json, text: str, at: Json = None) -> Step:
    """Make the step for a chat message in any role."""
    if role in ("user", "human"):
        return from_user(text, at)
    return Step("agent" if role in ("assistant", "agent", "model", "ai") else "system", text, at)


def messages(source: Iterable[Record]) -> Iterator[Record]:
    """Yield the chat messages from records that are messages themselves, or hold lists of them.

    A record that holds none is yielded as it is, and has no `role`.
    """
    for record in source:
        if "role" in record:
            yield record
        elif listed := dicts(record.get("messages")) or _wrapped_messages(record):
            if record.get("system"):
                yield {"role": "system", "content": record["system"]}
            yield from listed
        else:
            yield record


def _wrapped_messages(record: Record) -> list[Record]:
    """Return the messages that a record holds under names of its own, such as `traj` or `conversation`."""
    lists = (dicts(value) for value in record.values() if isinstance(value, list))
    return [message for listed in lists if listed and _is_message(listed[0]) for message in listed]


def _is_message(record: Record) -> bool:
    return is_role(record.get("role")) and ("content" in record or "tool_calls" in record)
