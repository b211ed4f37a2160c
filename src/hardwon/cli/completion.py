"""`hardwon completion`, and what the shell is offered for paths, lessons, runs and playbooks."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import click
from click.shell_completion import CompletionItem, get_completion_class

from hardwon.cli.output import brief, say
from hardwon.core.errors import HardwonError
from hardwon.playbook import Playbook

Offers = Callable[[Playbook], Iterable[tuple[str, str]]]

_MOST_RUNS = 50


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that completes commands, options, paths, lesson ids and runs in SHELL.

    \b
    bash, zsh:  eval "$(hardwon completion bash)"    in ~/.bashrc or ~/.zshrc
    fish:       hardwon completion fish | source     in config.fish
    """
    kind = get_completion_class(shell)
    assert kind is not None
    say(kind(click.get_current_context().find_root().command, {}, "hardwon", "_HARDWON_COMPLETE").source())


def offering(command: click.Command) -> click.Command:
    """Give a command's parameters the types that offer completions. Call it only while completing."""
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _type_for(parameter)
    for inner in getattr(command, "commands", {}).values():
        offering(inner)
    return command


def _type_for(parameter: click.Parameter) -> "click.ParamType[Any]":
    stored = {"id": _lessons, "ids": _lessons, "run": _runs, "resume": _runs, "playbook": _playbooks}
    if parameter.name in stored:
        return _Stored(stored[parameter.name])
    label = parameter.metavar or (parameter.name or "").upper()
    if label == "DIR":
        return click.Path(file_okay=False)
    return click.Path() if any(word in label for word in ("FILE", "PATH", "CASES", "GRAPH")) else click.STRING


class _Stored(click.types.StringParamType):
    def __init__(self, offers: Offers) -> None:
        self._offers = offers

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        with contextlib.suppress(HardwonError):
            offers = self._offers(Playbook.open(ctx.params.get("state"), ctx.params.get("playbook")))
            return [CompletionItem(word, help=note) for word, note in offers if word.startswith(incomplete)]
        return []


def _lessons(playbook: Playbook) -> Iterable[tuple[str, str]]:
    return ((lesson.id, brief(lesson.tactic, 60)) for lesson in playbook.lessons())


def _runs(playbook: Playbook) -> Iterable[tuple[str, str]]:
    from hardwon.store.runs import RunStore

    runs = RunStore(playbook.database).latest(_MOST_RUNS, playbook.name)
    return [("last", ""), *((run.id, f"{run.command}, {run.status}") for run in runs)]


def _playbooks(playbook: Playbook) -> Iterable[tuple[str, str]]:
    return ((other.name, "") for other in Playbook.all_in(playbook.database))
