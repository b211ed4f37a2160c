"""Whether an outside agent's tool call stays in its folder, as far as its own description shows.

This catches mistakes. It is no sandbox, since an agent can do what it does not describe.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from hardwon.core.data import Json, words_of

_PATH_FIELD = re.compile(r"(?i)path|file|dir|cwd|folder|source|dest|target|^(?:to|from)$")
_COMMAND_FIELDS = ("command", "cmd", "script", "args")
_IN_A_COMMAND = re.compile(
    r"""(?:^|(?<=[\s=:'"<>|;&(]))(?:/[\w.]|/(?=\s|$)|~|\$\{?HOME|[\w./-]*\.\.(?![\w.]))[^\s'"<>|;&()]*"""
)
_HARMLESS = re.compile(r"/dev/(?:null|std(?:in|out|err))$|(?:/usr(?:/local)?)?/s?bin/[\w.+-]+$")
_URL = re.compile(r"\b[a-z]+://")


def reaches_outside(call: dict[str, Json], folder: Path, cwd: Path) -> bool:
    """Whether a call reaches outside `folder`, as a fetch or an edit that names no file may."""
    kind, given = call.get("kind"), call.get("raw_input")
    places = [
        item["path"] for item in [*call.get("locations", []), *call.get("content", [])] if "path" in item
    ]
    places += _paths(given)
    commands = (
        [words_of(given[name]) for name in _COMMAND_FIELDS if name in given]
        if isinstance(given, dict)
        else []
    )
    command = " ".join(commands or ([] if places else [call.get("title", ""), words_of(given)]))
    places += [word for word in _IN_A_COMMAND.findall(command) if _is_a_place(word, command)]
    if (
        kind in ("fetch", "switch_mode")
        or _URL.search(command)
        or (kind in ("edit", "delete", "move") and not places)
    ):
        return True
    return any(
        "\0" in place
        or place.startswith(("~", "$"))
        or not Path(os.path.realpath(cwd / place)).is_relative_to(folder)
        for place in places
    )


def _is_a_place(word: str, command: str) -> bool:
    """Whether a word is a path, and not a pattern of sed or awk, a route, or a division."""
    if word == "/":
        return " / " not in " ".join(re.findall(r"""'[^']*'|"[^"]*\"""", command)) or "rm " in command
    on_this_machine = not word.startswith("/") or os.path.lexists("/" + word.split("/")[1])
    return (
        on_this_machine or re.search(rf">\s*{re.escape(word)}", command) is not None
    ) and not _HARMLESS.match(word)


def _paths(value: Json, named: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from [name] if name.startswith("/") else ()  # Some agents key their edits by path.
            yield from _paths(inner, _PATH_FIELD.search(name) is not None)
    elif isinstance(value, list):
        yield from (path for inner in value for path in _paths(inner, named))
    elif named and isinstance(value, str) and "\n" not in value:
        yield value
