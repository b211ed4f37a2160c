"""Runs, archives and ledgers as each release left them. They are never changed or made again."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from support.graphs import rows
from support.pins import RELEASED, stored, without_new_fields
from support.pins.stored import STATE
from support.projects import FIXED
from support.shell import run, run_json

ARCHIVE = Path("state/design_runs/bot/v1")


def projects(pattern):
    files = sorted(RELEASED.glob(f"*/projects/{pattern}.json"))
    assert files, f"No release has {pattern}."
    names = [str(file.relative_to(RELEASED).with_suffix("")).replace("/projects", "") for file in files]
    return pytest.mark.parametrize("file", files, ids=names)


def opened(file, server):
    """The project, and what tells the agent's requests from the roles'."""
    is_agent = stored.script(json.loads(file.read_text())["script"], server)
    return stored.unpack(file), is_agent


def resume(project, server):
    result = run_json(*project["command"], "--resume", "last", *server.flags)
    assert {name: result[name] for name in project["outcome"]} == project["outcome"]
    return result


def assert_not_paid_again(kind, project, sent):
    paid, left = project["paid"][kind], project["left"][kind]
    assert not {*sent[kind]} & {*paid}
    # Were the requests worded anew, none would be known again, and all could be paid for twice unnoticed.
    assert {*sent[kind]} & {*left} if left else not sent[kind]


@projects("unfinished/*")
def test_an_unfinished_run_finishes_and_pays_for_nothing_twice(file, server):
    project, is_agent = opened(file, server)
    [id] = project["shown"]
    assert resume(project, server)["run"] == id
    assert run_json("runs", "show", id, *STATE)["status"] == "done"
    sent = stored.requests(server.seen, is_agent)
    assert_not_paid_again("agent", project, sent)
    # This alone may be relaxed, and only for a role whose prompt has changed.
    if project["command"][0] != "learn":
        assert_not_paid_again("roles", project, sent)


@projects("finished/*")
def test_resuming_a_finished_run_gives_its_result_and_calls_no_model(file, server):
    resume(opened(file, server)[0], server)
    assert not server.seen


@projects("**/*")
def test_a_run_is_shown_as_it_was_with_all_its_events(file):
    for id, then in stored.unpack(file)["shown"].items():
        assert without_new_fields(run_json("runs", "show", id, *STATE), then) == then
        text = run("runs", "show", id, *STATE).stdout
        assert not [
            line for one in then["events"] for line in one["message"].splitlines() if line not in text
        ]


@projects("finished/*")
def test_a_finished_run_has_a_report(file):
    [id] = stored.unpack(file)["shown"]
    run("report", id, "--out", "report.html", *STATE)
    assert id in Path("report.html").read_text()


@projects("finished/eval")
def test_a_later_eval_reuses_the_answers_for_a_week(file):
    with stored.ServerAtFixedAddress() as server:
        for days, reused in ((6, 12), (8, 0)):
            shutil.rmtree("state", ignore_errors=True)
            project, _ = opened(file, server)
            with contextlib.closing(sqlite3.connect(stored.DATABASE)) as database, database:
                ago = "strftime('%Y-%m-%dT%H:%M:%SZ', 'now', ?)"
                database.execute(f"UPDATE journal SET at = {ago}", [f"-{days} days"])
            result = run_json(*project["command"], *server.flags)
            assert (result["reused"], len(server.seen)) == (reused, 12 - reused)
            assert result["score"] == project["outcome"]["score"]


@projects("finished/evolve")
def test_a_new_search_builds_on_the_archive(file, server):
    project, _ = opened(file, server)
    [then], lines = project["shown"].values(), rows(ARCHIVE / "archive.jsonl")
    assert run_json("propose", *STATE, *server.flags)["parent"] == then["result"]["best"]["iter_id"]
    result = run_json(*project["command"], "--iterations", "1", *server.flags)
    designs = then["result"]["designs"]
    assert (result["version"], len(result["designs"])) == (1, len(designs) + 1)
    assert without_new_fields(result["designs"][:-1], designs) == designs
    assert without_new_fields(rows(ARCHIVE / "archive.jsonl")[: len(lines)], lines) == lines


@projects("finished/evolve")
def test_the_exported_winner_of_a_search_still_runs(file, server):
    opened(file, server)
    [graph] = ARCHIVE.glob("exports/*/workspace/graphs/bot.json")
    agent = ["--agent", f"graph:{graph}", "--sandbox", "none"]
    assert run_json("eval", "cases.jsonl", *agent, *STATE, *server.flags)["score"] == 1


@projects("unfinished/solve")
def test_a_ledger_alone_carries_a_solve_on(file, server):
    project, _ = opened(file, server)
    shutil.rmtree("state")
    [ledger] = Path("work/.smart").glob("*/state.json")
    then = json.loads(ledger.read_text())
    assert run_json(*project["command"], *server.flags)["solved"]
    now = json.loads(ledger.read_text())
    for test in then["tests"]:
        if test["description"] == "It has z." and test["struck"] is None:  # The judge has yet to strike it.
            del test["struck"]
    for name in ("plan", "approaches", "tests", "reflections"):
        assert then[name], name
        assert without_new_fields(now[name][: len(then[name])], then[name]) == then[name]
    assert not [seen for seen in server.seen if seen.system.startswith(("You plan", "You think"))]


@projects("finished/solve")
def test_the_solution_in_a_ledger_is_applied_with_no_model_call(file, server):
    project, _ = opened(file, server)
    shutil.rmtree("state")
    assert run_json(*project["command"], "--apply", *server.flags)["applied"]
    assert (Path("work/calc.py").read_text(), server.seen) == (FIXED, [])
