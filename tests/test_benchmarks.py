"""The benchmarks are too long for the tests, so these check what they import, and the race's harness."""

import ast
import json
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from runpy import run_path
from types import SimpleNamespace

import pytest
from support.server import Refuses, Says, in_turn

from hardwon.core.data import digest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
COLOURS = {"sky": "blue", "grass": "green", "snow": "white"}
SETUP = {"cases": "c", "student": "s", "student_server": "Hardwon", "teacher": None}


@pytest.mark.parametrize(
    "script",
    sorted(BENCHMARKS.glob("*.py")) + sorted(BENCHMARKS.glob("race/*.py")),
    ids=lambda script: script.name,
)
def test_what_a_benchmark_imports_from_hardwon_exists(script):
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("hardwon"):
            for imported in node.names:
                assert resolve_name(f"{node.module}.{imported.name}") is not None


@pytest.fixture
def race(monkeypatch):
    """The race's modules, which import each other by their bare names."""
    monkeypatch.syspath_prepend(BENCHMARKS / "race")
    modules = {name: import_module(name) for name in ("meter", "results", "table")}
    main = run_path(str(BENCHMARKS / "race/__main__.py"))["main"]

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["race", *map(str, arguments)])
        main()

    monkeypatch.setattr(modules["meter"], "RETRY_WAITS", ())
    monkeypatch.setenv("no_proxy", "127.0.0.1")  # The race sets it, and this restores it.
    monkeypatch.setitem(sys.modules, "chart", None)  # It needs matplotlib, which only `make bench` installs.
    return SimpleNamespace(run=run, **modules)


@pytest.fixture
def meter(race, server, tmp_path):
    def make():
        student, teacher = (race.meter.Endpoint(server.url, "key", name) for name in ("local", "big-{role}"))
        return race.meter.Meter(lambda: student, teacher, race.meter.Rules(48, 999), None, tmp_path / "db")

    return make


def ask(meter, model, phase="learning", **settings):
    status, body = meter.complete(phase, {"model": model, "messages": [{"content": "hi"}], **settings})
    return json.loads(body)["choices"][0]["message"]["content"] if status == 200 else status


def test_the_meter_sets_each_models_limit_and_counts_a_repeat_that_it_does_not_send(meter, server):
    server.reply = lambda seen: Says("four", prompt_tokens=10)
    with meter() as first:
        ask(first, "openai/student", max_tokens=5, temperature=1)
        ask(first, "student")
        ask(first, "critic", max_completion_tokens=5)
        ask(first, "student", "test")
    sent = [
        (seen.body["model"], seen.body["max_tokens"], seen.body.get("temperature")) for seen in server.seen
    ]
    assert sent == [("local", 48, 0), ("big-critic", 999, None)]
    assert first.spent() == 3 * 12


def test_the_meter_replays_samples_in_order_and_then_draws_new_ones(meter, server):
    server.reply = in_turn("a", "b", "c")
    with meter() as first:
        assert [ask(first, "critic", temperature=1) for _ in range(2)] == ["a", "b"]
    with meter() as resumed:
        assert [ask(resumed, "critic", temperature=1) for _ in range(3)] == ["a", "b", "c"]
    assert (len(server.seen), len(resumed.calls)) == (3, 3)


def test_a_prompt_that_is_too_long_is_the_entrants_loss_and_an_outage_is_not(race, meter, server):
    server.reply = in_turn(Refuses(500, "too long"), Refuses(503, "down"))
    with meter() as first:
        assert ask(first, "student", "test") == 400
    assert first.refused["test"] == 1
    with pytest.raises(race.meter.UpstreamFailed, match="down"), meter() as second:
        ask(second, "critic")


@pytest.fixture
def colours(tmp_path):
    """A task on which the scripted student is right only if it is shown an example."""
    (folder := tmp_path / "data/colours").mkdir(parents=True)
    (folder / "instructions.txt").write_text("Name the colour.")
    rows = ["input,expected,split"]
    for number, split in enumerate(["train"] * 6 + ["validation"] * 6 + ["test"] * 9):
        thing, colour = list(COLOURS.items())[number % 3]
        rows.append(f"{thing} {' '.join(digest(number, n)[:6] for n in range(3))},{colour},{split}")
    (folder / "cases.csv").write_text("\n".join(rows))
    return [folder.parent, "--tasks", "colours", "--state", tmp_path / "state"]


def student_or_teacher(seen):
    if seen.body["model"] != "local":
        return "{}"
    return COLOURS.get(seen.last.split()[0], "grey") if len(seen.messages) > 2 else "grey"


def test_a_stopped_entrant_resumes_and_shares_no_answer_with_another(race, colours, server, capsys):
    command = [*colours, "--student-url", server.url, "--only", "plain", "nearest", "copied"]
    server.reply = lambda seen: student_or_teacher(seen) if len(server.seen) < 5 else Refuses(503)
    with pytest.raises(race.meter.UpstreamFailed):
        race.run(*command)
    answered, server.reply = 4, student_or_teacher
    server.seen.clear()
    race.run(*command)
    race.run(*command)
    assert len(server.seen) == 2 * 9 - answered
    found = race.results.load(colours[-1] / "results", "colours")
    assert {name: result.score for name, result in found.items()} == {"nearest": 1, "copied": 1, "plain": 0}
    assert "| GEPA | unmeasured |" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="another student"):
        race.run(*colours, "--student", f"openai:other@{server.url}", "--only", "plain")


@pytest.mark.slow
def test_learn_is_scored_by_its_live_playbook_and_every_token_is_counted(race, colours, server):
    server.reply = student_or_teacher
    models = ["--student-url", server.url, "--teacher", f"openai:{{task}}-{{entrant}}@{server.url}"]
    race.run(*colours, *models, "--only", "learn")
    ours = race.results.load(colours[-1] / "results", "colours")["learn"]
    assert (ours.score, ours.details["verdict"], ours.gate["calls"]) == (1, "better", 2 * 9)
    assert {seen.body["model"] for seen in server.seen} == {"local", "colours-learn"}
    assert ours.tokens == sum(used["tokens"] for used in ours.profile.values()) >= server.tokens

    sent = len(server.seen)
    (colours[-1] / "results/colours.learn.json").unlink()
    race.run(*colours, *models, "--only", "learn")
    assert race.results.load(colours[-1] / "results", "colours")["learn"] == ours
    assert len(server.seen) == sent


def field(race, **changes):
    """Two tasks' results, in which Hardwon meets both targets. `changes` apply to the second task."""

    def result(name, right=10, tokens=400_000, allowance=400_000):
        spent = {"student": {"calls": 1, "tokens": tokens}, "details": {"verdict": "better"}}
        scores = [1] * right + [0] * (40 - right)
        return race.results.Result("t", name, SETUP, {}, scores, allowance=allowance, **spent)

    usual = {"learn": {"right": 30, "tokens": 200_000}, "quarter": {"right": 20, "allowance": 100_000}}
    usual = {name: {} for name in race.results.TITLES} | usual | {"gepa": {"right": 20}}
    second = {name: usual[name] | change for name, change in (usual | changes).items() if change is not None}
    sides = {"a": usual, "b": second}
    return {
        task: {name: result(name, **given) for name, given in side.items()} for task, side in sides.items()
    }


@pytest.mark.parametrize(
    ("changes", "ahead", "quarter", "flag"),
    [
        ({}, "met", "met", None),
        ({"copied": {"right": 31}}, "missed", "met", None),
        ({"quarter": {"right": 19}}, "met", "missed", None),
        ({"ace": None}, "unmeasured", "unmeasured", None),
        ({"learn": {"tokens": 200_001}}, "unmeasured", "met", "less than twice Hardwon's 200,001"),
        ({"quarter": {"allowance": 100_001}}, "met", "unmeasured", "more than a quarter of GEPA's"),
    ],
)
def test_the_targets_are_judged_from_the_results(race, changes, ahead, quarter, flag):
    report = race.table.markdown(field(race, **changes))
    assert f"and behind on no task: {ahead}." in report
    assert f"behind it on no task: {quarter}." in report
    assert flag in report if flag else "**" not in report


def test_a_lead_within_the_noise_misses_the_target(race):
    tasks = field(race, learn={"right": 22})
    assert "and behind on no task: missed." in race.table.markdown({"b": tasks["b"]})
