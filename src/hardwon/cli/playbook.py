"""`hardwon playbook`."""

import functools
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from hardwon.cli.exchange import export, import_
from hardwon.cli.lessons import budget_warnings, diff_field, say_deltas, say_diff, say_lesson, say_lessons
from hardwon.cli.options import read_long_text, store_options
from hardwon.cli.output import for_this_playbook, say, say_json, say_table, tell
from hardwon.core.data import Json
from hardwon.core.lesson import Version
from hardwon.playbook import Playbook


@click.group("playbook")
def command() -> None:
    """Read and change the lessons. Every change is a version that can be reverted."""


command.add_command(export)
command.add_command(import_)


def _with_playbook(function: Callable[..., None]) -> Callable[..., None]:
    @store_options
    @functools.wraps(function)
    def opened(state: str | None, playbook: str | None, **arguments: Any) -> None:
        function(Playbook.open(state, playbook), **arguments)

    return opened


def _warn_of_budgets(playbook: Playbook) -> None:
    for warning in budget_warnings(playbook):
        tell(warning)


@command.command("list")
@click.option("--all", "retired", is_flag=True, help="Retired lessons too.")
@_with_playbook
def list_(playbook: Playbook, retired: bool, as_json: bool) -> None:
    """List the lessons, in order."""
    hint = "No lessons yet. Learn some with `hardwon learn`, or write one with `hardwon playbook add`."
    say_lessons(playbook.lessons(retired=retired), as_json, if_none=hint)
    if not as_json and (edited := playbook.live_edit()):
        tell(for_this_playbook(f"The instructions are edited. See `hardwon playbook show {edited.id}`."))


@command.command()
@click.argument("id")
@_with_playbook
def show(playbook: Playbook, id: str, as_json: bool) -> None:
    """Show one lesson in full, or edited instructions as a diff."""
    lesson = playbook.get(id)
    say_lesson(playbook, lesson, as_json, playbook.history().evidence(lesson, playbook.current_answerer()))


@command.command()
@click.argument("text", callback=read_long_text)
@click.option(
    "--tokens",
    type=click.IntRange(0),
    metavar="N",
    help="One budget for all lessons. [default: as was tested]",
)
@_with_playbook
def recall(playbook: Playbook, text: str, tokens: int | None, as_json: bool) -> None:
    """List the lessons that an agent would get for TEXT."""
    # A prompt holds the text and the example of a lesson for all inputs apart. The list has it once, whole.
    lessons = {
        lesson.id: playbook.get(lesson.id) if lesson.recall == "all" else lesson
        for lesson in playbook.recall(text, tokens).lessons
    }
    say_lessons(list(lessons.values()), as_json, if_none="No live lesson matches.")


@command.command()
@click.argument("tactic", callback=read_long_text)
@click.option("--section", default="general", metavar="NAME", help="A heading to file it under.")
@click.option(
    "--always", is_flag=True, help="Recall it for every input, not only for those that share words."
)
@click.option("--stage", metavar="NAME", help="Give it only to this stage of the agent.")
@_with_playbook
def add(playbook: Playbook, tactic: str, as_json: bool, **fields: Any) -> None:
    """Add a lesson. It is live at once."""
    say_lesson(playbook, playbook.add(tactic, **fields), as_json)
    _warn_of_budgets(playbook)


@command.command()
@click.argument("id")
@click.argument("tactic", required=False, callback=read_long_text)
@click.option("--section", metavar="NAME", help="A heading to file it under.")
@click.option("--always/--not-always", default=None, help="Whether it is recalled for every input.")
@click.option("--stage", metavar="NAME", help="Give it only to this stage, or with '' to every stage.")
@_with_playbook
def edit(playbook: Playbook, id: str, tactic: str | None, as_json: bool, **changes: Any) -> None:
    """Change a lesson. It becomes accepted."""
    if tactic is None and all(value is None for value in changes.values()):
        raise click.UsageError("Give a new TACTIC, --section, --stage, --always or --not-always.")
    say_lesson(playbook, playbook.edit(id, tactic, **changes), as_json)
    _warn_of_budgets(playbook)


@command.command()
@click.argument("id")
@_with_playbook
def remove(playbook: Playbook, id: str, as_json: bool) -> None:
    """Retire a lesson. It stays in the history."""
    say_lesson(playbook, playbook.remove(id), as_json)


@command.command()
@click.argument("ids", nargs=-1)
@click.option("--run", metavar="RUN", help="That run's whole waiting draft; `last` works.")
@_with_playbook
def accept(playbook: Playbook, ids: tuple[str, ...], run: str | None, as_json: bool) -> None:
    """Make proposed lessons live, on your own word."""
    if bool(ids) == bool(run):
        raise click.UsageError("Give either the ids of lessons or --run RUN.")
    if run:
        from hardwon.store.runs import RunStore

        taught_by = "calibrate" if playbook.history().judge_checks() else "learn"
        lessons = playbook.accept_draft(RunStore(playbook.database).find(run, taught_by, playbook.name).id)
    else:
        lessons = playbook.accept(*ids)
    say_lessons(lessons, as_json, if_none="Nothing to accept.")
    _warn_of_budgets(playbook)


@command.command()
@_with_playbook
def review(playbook: Playbook, as_json: bool) -> None:
    """Go through the proposed lessons. Without a terminal, list them."""
    records = [*playbook.lessons(), *playbook.instruction_edits()]
    proposed = [lesson for lesson in records if lesson.status == "proposed"]
    if as_json:
        say_json([lesson.to_json() | diff_field(playbook, lesson) for lesson in proposed])
    elif not proposed or not sys.stdin.isatty():
        say_lessons(proposed, as_json, if_none="No lesson is proposed.")
        for edited in (lesson for lesson in proposed if lesson.replaces):
            say(f"\n{edited.id} would edit the instructions:")
            say_diff(playbook.instructions_diff(edited))
    else:
        from hardwon.cli.review import go_through

        go_through(playbook, proposed)
    for draft in playbook.history().waiting_drafts() if not as_json else ():
        if changes := [delta for delta in draft.deltas if delta.op != "add"]:
            say(f"\nRun {draft.run} would also change live lessons; `accept --run` takes its whole draft:")
            say_deltas(playbook, changes)


@command.command()
@_with_playbook
def log(playbook: Playbook, as_json: bool) -> None:
    """List the versions, oldest first."""
    versions = playbook.log()
    if as_json:
        say_json([_version_as_json(playbook, version) for version in versions])
        return
    say_table(("VERSION", "AT", "DELTAS", "NOTE", "RUN"), list(map(_version_as_row, versions)))
    for version in versions:
        for delta in version.deltas:
            if delta.after.replaces and (delta.after.live or (delta.before and delta.before.live)):
                say(f"\nVersion {version.number} changed the instructions ({delta.id}):")
                say_diff(playbook.instructions_diff(delta))


def _version_as_json(playbook: Playbook, version: Version) -> dict[str, Json]:
    fields = {"version": version.number, "at": version.at, "note": version.note, "run": version.run}
    deltas = [{"op": delta.op, "id": delta.id, **diff_field(playbook, delta)} for delta in version.deltas]
    return {**fields, "deltas": deltas}


def _version_as_row(version: Version) -> list[object]:
    ops = Counter(delta.op for delta in version.deltas if delta.after.replaces is None)
    edited = ", instructions" if ops.total() < len(version.deltas) else ""
    changes = f"+{ops['add']} ~{ops['edit']} -{ops['remove']}{edited}"
    return [version.number, version.at, changes, version.note, version.run or ""]


@command.command()
@click.argument("old", type=int)
@click.argument("new", type=int, required=False)
@_with_playbook
def diff(playbook: Playbook, old: int, new: int | None, as_json: bool) -> None:
    """Show the deltas from version OLD to NEW, by default the latest."""
    say_deltas(playbook, playbook.diff(old, playbook.version if new is None else new), as_json)


@command.command()
@click.argument("version", type=int)
@click.option("--since", is_flag=True, help="Undo all later versions too.")
@_with_playbook
def revert(playbook: Playbook, version: int, since: bool, as_json: bool) -> None:
    """Undo one version's deltas, as a new version."""
    say_deltas(playbook, playbook.revert(version, since=since), as_json)
    tell(f"The playbook is at version {playbook.version}.")
