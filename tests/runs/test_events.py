"""Events are stored as data, and those that were stored as text still show."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from support.release import RELEASED
from support.shell import run, run_json

from hardwon import Playbook, Usage
from hardwon.runs import events
from hardwon.runs.event_log import EventLog
from hardwon.store.runs import RunStore

KEY = "sk-" + "a1" * 12
LONG = f"start {'word ' * 100}UNSHOWN {'word ' * 100}end"
EVENTS = [
    events.RunStarted("r", "learn", True),
    events.RunEnded("done", Usage(2, 30, 4, 0.5), 1.25),
    events.Notice("Two\nlines, café."),
    events.Caution("Few cases."),
    events.Planned(12, "About 12 calls."),
    events.BudgetWarning("calls", 8, 10),
    events.BatchLearned(3, 2, 1, 0, 0),
    events.StepSkipped("It was cut off."),
    events.DeltaRejected("add", "Be brief.", "too vague"),
    events.SolveStep("work", LONG),
    events.SearchStep("iter_1", "propose", LONG),
    events.RoundEnded(1, False, LONG),
    events.RoundEnded(2, True, ""),
    events.RoundsExhausted(3, {"draft": "UNSHOWN"}, "UNSHOWN"),
    events.RoundsExhausted(3, None, "UNSHOWN"),
]


@pytest.fixture
def emit(playbook):
    started = EventLog(store := RunStore(playbook.database), "r")
    store.start("r", "learn", playbook.name, {}, {}, {})
    return lambda *emitted: list(map(started.emit, emitted))


@pytest.fixture
def format_5(project):
    """The state folder of release 0.1.0, and the events of its last run."""
    shutil.copytree(RELEASED / "0.1.0/state", "state")
    with contextlib.closing(sqlite3.connect("state/hardwon.db")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (5,)
        last = "SELECT id FROM runs ORDER BY rowid DESC LIMIT 1"
        rows = connection.execute(f"SELECT at, kind, message FROM events WHERE run = ({last})").fetchall()
    assert rows
    return [{"at": at, "kind": kind, "message": message, "data": None} for at, kind, message in rows]


def shown(*options):
    return run_json("runs", "show", *options)["events"]


def stored_text(playbook):
    return str(playbook.database.rows("SELECT * FROM events"))


def test_every_stored_kind_is_shown_from_its_data(emit, playbook):
    kinds = [
        kind for kind in vars(events).values() if isinstance(kind, type) and issubclass(kind, events.Event)
    ]
    assert {type(event) for event in EVENTS} == {kind for kind in kinds if kind.stored} - {events.Event}
    emit(*EVENTS)
    playbook.database.write("UPDATE events SET message = 'an older wording'")
    assert [event["message"] for event in shown()] == list(map(str, EVENTS))
    assert "Round 2 approved." in run("runs", "show").stdout


def test_json_has_the_fields_beside_the_message(emit):
    emit(events.BudgetWarning("calls", 8, 10))
    (event,) = shown()
    assert list(event) == ["at", "kind", "message", "data"]
    assert event["data"] == {"limit": "calls", "used": 8, "allowed": 10}


def test_text_that_is_not_shown_is_not_stored(emit, playbook):
    emit(*EVENTS)
    assert ("start word" in stored_text(playbook), "UNSHOWN" in stored_text(playbook)) == (True, False)


def test_secrets_are_masked_and_half_characters_replaced(emit, playbook):
    emit(events.Notice(f"Used {KEY} \ud83d"), events.SolveStep("work", f"{'x' * 190} {KEY} {'y' * 300}"))
    assert "sk-" not in stored_text(playbook)
    assert shown()[0]["data"] == {"text": "Used [secret] \ufffd"}


@pytest.mark.parametrize(("kind", "data"), [("later_kind", {"text": "x"}), ("notice", {"later_field": 1})])
def test_an_event_of_another_version_shows_its_stored_message(emit, playbook, kind, data):
    RunStore(playbook.database).save_event("r", kind, "As it was worded.", data)
    assert [(event["message"], event["data"]) for event in shown()] == [("As it was worded.", data)]


@pytest.mark.parametrize("text", ["Qwertyuiop", "work: Qwertyuiop called"])
def test_forget_erases_a_text_within_a_field_or_across_fields(emit, playbook, text):
    emit(events.SolveStep("work", "Qwertyuiop called twice."), events.Notice("Unrelated."))
    run("forget", text, "--yes")
    erased, other = shown()
    assert "Qwertyuiop" not in stored_text(playbook)
    assert ("[forgotten]" in erased["message"], other["data"]) == (True, {"text": "Unrelated."})


def test_the_events_of_format_5_still_show_after_the_migration(format_5):
    assert shown("--state", "state") == format_5
    assert Playbook.open("state").database.value("PRAGMA user_version") == 10


@pytest.mark.parametrize("read_only", [["state/hardwon.db", "state"], ["state/hardwon.db"]])
def test_a_read_only_store_of_format_5_is_read_and_left_as_it_is(format_5, read_only):
    before, state = Path("state/hardwon.db").read_bytes(), ("--state", "state")
    for path in read_only:
        Path(path).chmod(0o500)
    prompt = json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": "login"})
    assert shown(*state) == format_5
    assert "green" in run("playbook", "recall", "login", *state).stdout
    assert "green" in run("hook", "claude-code", *state, stdin=prompt).stdout
    assert "events" in run("forget", "Starting eval", *state).stdout
    assert "writable" in run("playbook", "add", "Hello.", *state, expect=3).stderr
    assert Path("state/hardwon.db").read_bytes() == before


def test_a_warning_gives_a_large_limit_as_it_was_typed():
    assert "(--max-tokens 2500000)" in str(events.BudgetWarning("tokens", 2_000_000, 2_500_000))
