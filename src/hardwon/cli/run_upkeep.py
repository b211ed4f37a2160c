"""`hardwon runs export` and `prune`."""

import csv
import io
import json
from dataclasses import asdict
from pathlib import Path

import click

from hardwon.cli.options import store_options
from hardwon.cli.output import say, say_json
from hardwon.config import Config, Settings
from hardwon.core.data import Json, as_text
from hardwon.core.masking import mask_data
from hardwon.core.text import count, well_formed
from hardwon.core.user_files import UserFile
from hardwon.playbook import Playbook
from hardwon.store.database import Database
from hardwon.store.runs import SCORE_FIELDS, RunStore


@click.command()
@click.argument("run", default="last")
@click.option(
    "--out", type=click.Path(path_type=Path), metavar="FILE", help="JSON, or only the scores as .csv."
)
@store_options
def export(run: str, out: Path | None, state: str | None, playbook: str | None, as_json: bool) -> None:
    """Write a run's settings, result and the score of each case in each phase."""
    store = RunStore(Database(Settings().state_folder(state)))
    found = store.find(run, playbook=playbook)
    scores = store.scores(found.id)
    document = {
        "run": found.id,
        **{
            name: getattr(found, name)
            for name in ("command", "playbook", "status", "started", "inputs", "result")
        },
        "settings": mask_data(found.setup | found.options),
        "usage": asdict(store.usage(found.id)),
        "cases": scores,
    }
    if out is None:
        say_json(document)
        return
    text = _table(scores) if out.suffix.lower() == ".csv" else json.dumps(document, indent=2) + "\n"
    UserFile(out, "").write(text)
    if as_json:
        say_json({"path": str(out), "n": len(scores)})
    else:
        say(f"Wrote {count(len(scores), 'score')} to {out}.")


def _table(scores: list[dict[str, Json]]) -> str:
    def cell(value: Json) -> str:
        """Return a value as text that no spreadsheet runs as a formula."""
        text = "" if value is None else well_formed(as_text(value))
        is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
        return f"'{text}" if is_formula else text

    columns, text = ("phase", *SCORE_FIELDS), io.StringIO()
    csv.writer(text).writerows([columns, *([cell(row[name]) for name in columns] for row in scores)])
    return f"\ufeff{text.getvalue()}"


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="Such as 30d or 12h.")
@click.option("--dry-run", is_flag=True, help="Only count them.")
@store_options
def prune(older_than: str, dry_run: bool, state: str | None, playbook: str | None, as_json: bool) -> None:
    """Delete old runs with their journals and episodes, and give the space back. Lessons stay."""
    if not older_than.endswith(("s", "h", "d", "w")):
        raise click.BadParameter("it needs the unit h, d or w, as in 30d.", param_hint="--older-than")
    database = Database(Settings().state_folder(state))
    runs = RunStore(database).older_than(Config.max_time.checked(older_than, "--older-than"), playbook)
    histories = (opened.history() for opened in Playbook.all_in(database))
    waiting = {draft.run for history in histories for draft in history.waiting_drafts()}
    runs, before = [run for run in runs if run not in waiting], database.size
    if runs and not dry_run:
        RunStore(database).delete(runs)
    freed = max(0, before - database.size)
    if as_json:
        say_json({"runs": runs, "freed_bytes": freed, "dry_run": dry_run})
    elif dry_run:
        say(f"{count(len(runs), 'run')} would go.")
    else:
        say(f"Deleted {count(len(runs), 'run')}, and freed {freed >> 10:,} KB.")
