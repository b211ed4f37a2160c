"""`hardwon runs`."""

import sys
from dataclasses import asdict, replace

import click

from hardwon.cli.options import store_options
from hardwon.cli.output import brief, points, say, say_json, say_table
from hardwon.cli.run_upkeep import export, prune
from hardwon.config import Settings
from hardwon.core.data import Json
from hardwon.core.masking import mask_data
from hardwon.core.text import count
from hardwon.store.database import Database
from hardwon.store.runs import RunStore, StoredRun


@click.group("runs")
def command() -> None:
    """Look at earlier runs."""


command.add_command(export)
command.add_command(prune)


@command.command("list")
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, metavar="N", help="[default: 50]")
@store_options
def list_(limit: int, state: str | None, playbook: str | None, as_json: bool) -> None:
    """List runs, newest first: those of all playbooks, unless one is named."""
    store = RunStore(Database(Settings().state_folder(state)))
    runs = store.latest(limit, playbook)
    if as_json:
        say_json([describe(store, run) for run in runs])
    elif not runs:
        say("No runs yet.")
    else:
        rows = [
            (
                run.id,
                run.command,
                run.playbook,
                run.status,
                run.started,
                store.usage(run.id).calls,
                headline(run),
            )
            for run in runs
        ]
        say_table(("RUN", "COMMAND", "PLAYBOOK", "STATUS", "STARTED", "CALLS", "RESULT"), rows)


@command.command()
@click.argument("run", default="last")
@store_options
def show(run: str, state: str | None, playbook: str | None, as_json: bool) -> None:
    """Show a run's setup, events, spending and result. RUN is an id, its start, or `last`."""
    from hardwon.runs.events import render

    store = RunStore(Database(Settings().state_folder(state)))
    found = store.find(run, playbook=playbook)
    by_role = store.usage_by_role(found.id)
    events = [
        replace(event, message=render(event.kind, event.data, event.message))
        for event in store.events(found.id)
    ]
    if as_json:
        details = {
            "setup": mask_data(found.setup),
            "inputs": found.inputs,
            "result": found.result,
            "events": list(map(asdict, events)),
            "episode": (episode := store.episode(found.id)) and asdict(episode),
        }
        roles = {role: asdict(usage) for role, usage in by_role.items()}
        say_json(describe(store, found) | details | {"roles": roles})
        return
    say(f"Run {found.id}: {found.command} on the playbook {found.playbook}, {found.status}.")
    say_setup(found.setup)
    say()
    for event in events:
        say(f"{event.at}  " + event.message.replace("\n", "\n" + " " * 22))
    say()
    for role, usage in by_role.items():
        say(f"{role}: {usage}.")
    if found.command == "compare" and found.result:
        _say_comparison(found.result)
    elif headline(found):
        say(f"Result: {headline(found)}")


def _say_comparison(result: Json) -> None:
    from pydantic import TypeAdapter

    from hardwon.cli.compare_summary import as_text
    from hardwon.loops.compare.result import CompareReport

    say(as_text(TypeAdapter(CompareReport).validate_python(result)))


def describe(store: RunStore, run: StoredRun) -> dict[str, Json]:
    """Return the fields that every JSON output has for a run."""
    fields = {
        name: getattr(run, name) for name in ("id", "command", "playbook", "status", "started", "seconds")
    }
    return fields | {
        "run": run.id,
        "name": run.options.get("name"),
        "usage": asdict(store.usage(run.id)),
        "headline": headline(run),
    }


def headline(run: StoredRun) -> str:
    """Return a run's name and its result in a few words."""
    name = run.options.get("name")
    result = run.result or {}
    unchecked = ", by an unchecked judge" * (not (result.get("judge") or {}).get("checked", True))
    return ": ".join(filter(None, [name and brief(name, 40), _outcome(result)])) + unchecked


def _outcome(result: dict[str, Json]) -> str:
    if "approved" in result:
        verdict = "approved" if result["approved"] else "not approved"
        return f"{verdict} after {count(result['iterations'], 'round')}"
    if "solved" in result:
        return "solved" if result["solved"] else f"not solved ({result['reason']})"
    if "whole" in result:
        found = [lesson["verdict"] for lesson in result["lessons"]]
        return f"{result['verdict']}: {found.count('better')} help, {found.count('worse')} harm"
    if "duplicates" in result:
        return f"{count(result['added'], 'insight')} added"
    if test := result.get("test"):
        interval = f"{points(test['low'])} to {points(test['high'])}"
        margin = f", not worse by {result['margin']:g}" if result.get("not_worse") else ""
        return f"{result['verdict']}{margin}: {test['before']:.0%} -> {test['after']:.0%} ({interval} points)"
    if agreement := result.get("agreement"):
        return f"agrees on {agreement['score']:.1%} of {agreement['n']}"
    if "baseline" in result:
        return "no verdict"
    if result.get("score") is not None:
        return f"{result['score']:.1%} on {result['n']}"
    return brief(result.get("verdict") or result.get("output") or result.get("error") or "", 60)


def say_setup(setup: dict[str, Json]) -> None:
    """Print a setup. Whatever can run is shown whole, since people read it here before they trust it."""
    for name, value in setup.items():
        if value:
            say(f"  {name}: {brief(value, 300 if name == 'instructions' else sys.maxsize)}")
