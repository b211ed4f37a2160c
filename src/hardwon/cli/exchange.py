"""`hardwon playbook export` and `import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from hardwon.cli.lessons import say_deltas
from hardwon.cli.options import store_options
from hardwon.cli.output import say, say_answer, say_json, tell
from hardwon.core.text import count
from hardwon.playbook.playbook import Playbook, shelf_of
from hardwon.playbook.shelf import Shelf


def _shelf(state: str | None, name: str | None) -> Shelf:
    playbook = Playbook.open(state, name)
    return Shelf.create(shelf_of(playbook).database, playbook.name)


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@click.option(
    "--format",
    type=click.Choice(["markdown", "skill", "ace", "jsonl", "snapshot"]),
    help="[default: by its name]",
)
@click.option(
    "--max-bytes", type=click.IntRange(200), metavar="N", help="Of a Markdown block. [default: 8000]"
)
@click.option("--with-examples", "examples", is_flag=True, help="Worked examples too, in Markdown.")
@click.option("--force", is_flag=True, help="Overwrite edits that were never imported.")
@store_options
def export(file: Path | None, state: str | None, playbook: str | None, as_json: bool, **options: Any) -> None:
    """Write lessons to AGENTS.md or the like, a skill's folder, ACE's .txt, .jsonl or a .json snapshot."""
    from hardwon.playbook.exchange.files import MAX_BYTES, export_lessons

    options["max_bytes"] = options["max_bytes"] or MAX_BYTES
    done = export_lessons(shelf := _shelf(state, playbook), None if str(file) == "-" else file, **options)
    if as_json:
        say_json(asdict(done))
    elif done.path:
        size = "" if done.format in ("jsonl", "snapshot") else f", about {done.tokens:,} tokens"
        say(f"Wrote {count(len(done.lessons), 'lesson')} to {done.path}{size}.")
    else:
        say_answer(done.text.rstrip("\n"))
    if done.format == "snapshot" and (untested := sum(one.status == "accepted" for one in shelf.all())):
        tell(f"Of its lessons, {untested} stand on a person's word. Test the whole with `eval --snapshot`.")
    if done.left_out:
        tell(f"Left out: {count(len(done.left_out), 'live lesson')}, for lack of room. See --max-bytes.")
    if done.format in ("jsonl", "snapshot") and '"example": {' in done.text:
        tell("It holds worked examples, which are the text of cases.")


@click.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Only show the deltas.")
@store_options
def import_(file: Path, dry_run: bool, state: str | None, playbook: str | None, as_json: bool) -> None:
    """Take in the lessons of FILE, and the edits that people made there, as one version."""
    from hardwon.playbook.exchange.files import import_lessons

    say_deltas(import_lessons(_shelf(state, playbook), file, dry_run=dry_run), as_json)
