"""Flags, made from the table of options in `config/table.py`."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from hardwon.cli.output import tell
from hardwon.config import COMMANDS, IGNORED, OPTIONS
from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.core.long_text import long_text

Command = TypeVar("Command", bound=Callable[..., Any])

_LONG_TEXTS = ("instructions", "actor", "critic", "trailer")
_NO_EFFECT = "It has no effect on this command."


def read_long_text(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    """Return the text that an argument stands for: itself, @FILE, or - for standard input."""
    if value == "-" and context.meta.setdefault("stdin", parameter.name) != parameter.name:
        raise click.UsageError("Only one text can come from standard input.")
    return value and long_text(value, context.params.get("encoding"))


def _read_rubric(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value and value.startswith("judge:"):
        return f"judge:{read_long_text(context, parameter, value.removeprefix('judge:'))}"
    return value


def _read_changes(context: click.Context, parameter: click.Parameter, value: tuple[str, ...]) -> object:
    changes = OPTIONS["vs"].checked(value)
    if "instructions" in changes:
        changes["instructions"] = read_long_text(context, parameter, changes["instructions"])
    return changes or None


def _note_json(context: click.Context, parameter: click.Parameter, value: bool) -> bool:
    context.meta["json"] = value
    return value


def _warn_if_given(context: click.Context, parameter: click.Parameter, value: object) -> None:
    if value is not None:
        tell(f"Warning: {parameter.opts[0]} has no effect on `{context.command_path}`.")


def flag(name: str, command: str = "", **overrides: Any) -> Callable[[Command], Command]:
    """Return the flag of an option. Its value is None unless it is given, and `Config` has its default."""
    option = OPTIONS[name]
    assert option.flag is not None
    help = option.help if isinstance(option.help, str) else option.help[command]
    if shown := option.shown_default or (option.metavar and option.default):
        help += f" [default: {shown}]"
    settings: dict[str, Any] = {"help": _NO_EFFECT if name in IGNORED.get(command, ()) else help}
    if option.metavar is None:
        settings |= {"default": None} | ({} if "/" in option.flag else {"flag_value": not option.default})
    elif isinstance(option.metavar, tuple):
        settings["type"] = click.Choice(option.metavar)
    else:
        callback = (
            read_long_text if name in _LONG_TEXTS else {"score": _read_rubric, "vs": _read_changes}.get(name)
        )
        settings |= {"metavar": option.metavar, "multiple": option.repeats, "callback": callback}
    settings["is_eager"] = name == "encoding"  # It is needed before any @FILE is read.
    settings["required"] = (command, name) == ("solve", "check")
    return click.option(option.flag, name, **settings | overrides)


def ignored_flag(name: str) -> Callable[[Command], Command]:
    """Return a flag that a command accepts although it has no use for it, and that says so."""
    return flag(name, help=_NO_EFFECT, callback=_warn_if_given, expose_value=False)


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that applies several, in the order in which the help lists them."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def run_flags(command: str) -> Callable[[Command], Command]:
    """Return all the flags of a command that calls a model, and `--json`."""
    return together(*(flag(name, command) for name in COMMANDS[command] if OPTIONS[name].flag), json_option)


json_option = click.option(
    "--json", "as_json", is_flag=True, is_eager=True, callback=_note_json, help="Print one JSON document."
)
store_options = together(flag("state"), flag("playbook"), json_option)
ignored_store_options = together(ignored_flag("state"), ignored_flag("playbook"), json_option)
installation_options = together(
    click.argument("agent", type=click.Choice(list(CODING_AGENTS))),
    click.option("--shared", is_flag=True, help="The team's settings, which you commit, not your own."),
    click.option("--dry-run", is_flag=True, help="Only show the change."),
)
