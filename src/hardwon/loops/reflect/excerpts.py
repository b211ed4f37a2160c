"""Short, safe pieces of a transcript. Each text is masked whole before anything is cut from it."""

import re
from dataclasses import replace

from hardwon.core.data import as_text
from hardwon.core.masking import mask, mask_data
from hardwon.core.text import one_line, printable, well_formed, without_colour
from hardwon.loops.reflect.attempt import Attempt, without_plumbing
from hardwon.loops.reflect.cues import telling_sentences
from hardwon.loops.reflect.symptoms import telling_line, unwrapped

_FOLDERS = re.compile(r"(?<![\w:/.])(?:/[\w.@+-]+){2,}(?=(?:/[\w.@+-]+){2})")
_MOVE = re.compile(r"cd /\S* *&& *")
_ARGUMENTS_SHOWN = 3


class Excerpts:
    def __init__(self, cwd: str | None) -> None:
        self._cwd = f"{cwd.rstrip('/')}/" if cwd and cwd.count("/") > 1 else None

    def words(self, text: str, limit: int = 300) -> str:
        return self._short(mask(without_colour(text)), limit)

    def admission(self, text: str) -> str:
        return self._short(telling_sentences(mask(without_colour(text))), 300)

    def error(self, text: str) -> str:
        return self._short(telling_line(mask(without_colour(unwrapped(text)[0])))[0], 240)

    def entity(self, attempt: Attempt) -> str:
        return self._short(_masked(attempt).entity, 60)

    def attempt(self, attempt: Attempt, beside: Attempt | None = None) -> str:
        """As much as tells it from the attempt that it will stand `beside`."""
        safe, other = _masked(attempt), beside and _masked(beside)
        if safe.command:
            move = _MOVE.match(safe.command)
            shared = move and (other is None or other.command.startswith(move[0]))
            command = without_plumbing(safe.command[move.end() :] if move and shared else safe.command)
            first, _, script = command.partition("\n")
            return self._short(first, 120) + (" …" if script else "")
        given = {name: self._short(as_text(value), 60) for name, value in safe.arguments.items()}
        changed = [name for name in given if other and other.arguments.get(name) != safe.arguments[name]]
        names = changed or [name for name, value in given.items() if len(value) < 60]
        shown = ", ".join(f"{name}={given[name]}" for name in names[:_ARGUMENTS_SHOWN])
        return self._short(f"{safe.step.tool}({shown})" if shown else safe.step.tool, 160)

    def change(self, attempt: Attempt) -> str:
        """What a step between a failure and its fix did, more briefly."""
        safe = _masked(attempt)
        return self._short(safe.core.partition("\n")[0] or f"{safe.step.tool} {safe.target}", 90)

    def _short(self, masked: str, limit: int) -> str:
        text = masked if len(masked) <= 20 * limit else f"{masked[: 10 * limit]} {masked[-10 * limit :]}"
        text = text.replace(self._cwd, "") if self._cwd else text
        return printable(well_formed(one_line(_FOLDERS.sub("…", text), limit)))


def _masked(attempt: Attempt) -> Attempt:
    step = attempt.step
    # A command that comes as a list of words is masked once it is one text again.
    args = {"command": attempt.command} if attempt.command else step.args
    return Attempt(replace(step, tool=mask(step.tool), args=mask_data(args)))
