"""Printing. Results go to stdout and all else to stderr, and outside text never steers the terminal."""

import json
import os
import re
import shlex
import sys
from collections.abc import Sequence
from typing import NoReturn, TextIO

import click

from hardwon.core.data import Json, as_text
from hardwon.core.errors import BudgetExhausted
from hardwon.core.masking import mask
from hardwon.core.text import one_line, printable, well_formed
from hardwon.core.usage import Usage


def say(text: str = "") -> None:
    """Print a result on stdout, with control characters escaped."""
    _write(sys.stdout, printable(text))


def tell(text: str) -> None:
    """Print a log line on stderr, with secrets masked."""
    _write(sys.stderr, printable(mask(text)))


def say_answer(text: str) -> None:
    """Print an answer: exactly as it is into a pipe, and with control characters escaped on a terminal."""
    _write(sys.stdout, printable(text) if sys.stdout.isatty() else well_formed(text))


def say_json(document: Json) -> None:
    _write(sys.stdout, json.dumps(document, indent=2))


def say_roles(usage: Usage) -> None:
    """Print what each role has spent, if there were several."""
    for role, used in usage.by_role.items() if len(usage.by_role) > 1 else ():
        say(f"  {role}: {used}.")


def say_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    say("\n".join(table_lines(header, rows)))


def table_lines(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [header, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def brief(value: Json, limit: int = 100) -> str:
    """Return any value as one masked line of at most `limit` characters."""
    return one_line(mask(as_text(value)), limit)


def points(gain: float) -> str:
    """Return a difference of scores in points, such as `+12.5` for 0.125."""
    return f"{gain * 100:+.1f}"


def for_this_playbook(advice: str) -> str:
    """Give each command in `advice` the --state and --playbook of this one, so that it can be pasted."""
    given = click.get_current_context().params

    def completed(found: re.Match[str]) -> str:
        missing = (
            name for name in ("state", "playbook") if given.get(name) and f" --{name} " not in found[1]
        )
        return f"`{found[1]}{''.join(f' --{name} {shlex.quote(given[name])}' for name in missing)}`"

    return re.sub(r"`(hardwon [^`]*)`", completed, advice)


def exit_if_stopped(stopped: str | None, advice: str) -> None:
    """If the budget has ended a run, say why and what to do, and exit with the budget's code."""
    if stopped:
        tell(f"{stopped} {advice}")
        click.get_current_context().exit(BudgetExhausted.exit_code)


def fail(context: click.Context, message: str, code: int, *, resumable: bool) -> NoReturn:
    """Print an error and exit. `context.meta` holds `json` if it was asked for, and any started `run`."""
    run = context.meta.get("run")
    tell(f"Error: {message}" if code in (2, 3) else message)
    if run and resumable:
        tell(f"Nothing is lost. Continue with: {resume_command(run)}")
    if context.meta.get("json"):
        say_json({"error": mask(message), "exit": code, "run": run})
    context.exit(code)


def resume_command(run: str) -> str:
    """Return the current command line, with `--resume` for this run in place of any that it had."""
    words, skip = [], False
    for word in sys.argv[1:]:
        if not skip and word.partition("=")[0] != "--resume":
            words.append(word)
        skip = word == "--resume"
    end = words.index("--") if "--" in words else len(words)
    return shlex.join(["hardwon", *words[:end], "--resume", run, *words[end:]])


def _write(stream: TextIO, line: str) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + "\n")
        stream.flush()
    except OSError:
        if stream is not sys.stderr:
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # A closed log must not end a run.
