"""`hardwon status`."""

from collections import Counter
from dataclasses import asdict
from typing import get_args

import click

from hardwon.cli.lessons import budget_warnings, say_diff
from hardwon.cli.observations import say_recurrences, say_stale
from hardwon.cli.options import store_options
from hardwon.cli.output import for_this_playbook, say, say_json
from hardwon.cli.runs import describe, say_setup
from hardwon.config import Settings
from hardwon.core.data import Json
from hardwon.core.lesson import Status
from hardwon.core.masking import mask_data
from hardwon.core.text import count
from hardwon.playbook import Playbook
from hardwon.playbook.observations import Recurrence, recurrences
from hardwon.playbook.staleness import StaleLesson, stale_lessons
from hardwon.store.runs import RunStore


@click.command("status")
@store_options
def command(state: str | None, playbook: str | None, as_json: bool) -> None:
    """Show where the state is, what the playbook holds, the last run and what waits for you.

    It also shows how often each live lesson's failure occurred before and since, and lessons to retire.
    """
    status = _gather(Playbook.open(state, playbook), Settings())
    if as_json:
        say_json(status)
    else:
        _say_status(status)


def _gather(playbook: Playbook, settings: Settings) -> dict[str, Json]:
    store = RunStore(playbook.database)
    lessons = playbook.lessons(retired=True)
    statuses = Counter(lesson.status for lesson in lessons)
    last = store.latest(1, playbook.name)
    edit = playbook.live_edit()
    return {
        "state": str(playbook.state),
        "settings": str(settings.file) if settings.content else None,
        "untrusted_settings": [] if settings.trusted else sorted(settings.guarded),
        "playbook": playbook.name,
        "playbooks": [other.name for other in Playbook.all_in(playbook.database)],
        "version": playbook.version,
        "lessons": {status: statuses[status] for status in get_args(Status)},
        "learned_with": mask_data(playbook.history().setup()),
        "edited_instructions": edit
        and {"id": edit.id, "status": edit.status, "diff": playbook.instructions_diff(edit)},
        "over_budget": {"general": playbook.general_over_budget(), "written": playbook.over_budget()},
        "warnings": budget_warnings(playbook),
        "waiting": [
            {
                "run": draft.run,
                "deltas": len(draft.deltas),
                "edits_instructions": any(delta.after.replaces for delta in draft.deltas),
            }
            for draft in playbook.history().waiting_drafts()
        ],
        "test_uses": max(playbook.history().case_uses("test").values(), default=0),
        "last_run": describe(store, last[0]) if last else None,
        "returns": list(map(asdict, recurrences(playbook, lessons))),
        "stale": list(map(asdict, stale_lessons(playbook, lessons, settings.project.root))),
    }


def _say_status(status: dict[str, Json]) -> None:
    say(f"State folder: {status['state']}")
    if status["settings"]:
        untrusted = ", ".join(status["untrusted_settings"])
        say(
            f"Settings: {status['settings']}" + (untrusted and f" ({untrusted}: waiting for `hardwon trust`)")
        )
    lessons = ", ".join(f"{number} {name}" for name, number in status["lessons"].items() if number)
    say(f"Playbook {status['playbook']}, version {status['version']}: {lessons or 'no lessons yet'}.")
    say_setup(status["learned_with"])
    if edit := status["edited_instructions"]:
        say(f"The instructions are edited ({edit['id']}, {edit['status']}):")
        say_diff(edit["diff"])
    for warning in status["warnings"]:
        say(warning)
    if others := [name for name in status["playbooks"] if name != status["playbook"]]:
        say(f"Other playbooks: {', '.join(others)}")
    if status["test_uses"]:
        say(f"Its test cases have been used up to {count(status['test_uses'], 'time')}.")
    for draft in status["waiting"]:
        accept = for_this_playbook(f"`hardwon playbook accept --run {draft['run']}`")
        edits = ", with an edit of the instructions" if draft["edits_instructions"] else ""
        say(f"{count(draft['deltas'], 'delta')} waiting{edits}: {accept}")
    if run := status["last_run"]:
        say(f"Last run: {run['id']}, {run['command']}, {run['status']}. {run['headline']}".rstrip())
        if run["status"] not in ("done", "running"):
            say(f"Continue it by repeating its command with --resume {run['id']}.")
    else:
        say("No runs yet. Start with: hardwon learn CASES --instructions TEXT")
    say_recurrences([Recurrence(**row) for row in status["returns"]])
    if status["returns"]:
        say(for_this_playbook("The counts end with the last `hardwon reflect`."))
    say_stale([StaleLesson(**row) for row in status["stale"]])
