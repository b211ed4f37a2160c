import contextlib
import itertools
import json
import re
import shutil
from pathlib import Path
from typing import get_args

import pytest
from support.graphs import Studio, numbers, one_call, rows, saved, through
from support.projects import PYTHON, SANDBOX, write
from support.server import Calls, Refuses, Says
from support.shell import run, run_json, start, wait_until, write_cases

import hardwon
from hardwon.cli.evolve import _ENDINGS
from hardwon.loops.evolve.result import Status
from hardwon.store.database import Database


@pytest.fixture
def studio(server):
    return Studio(server)


def own(result):
    return [line for line in rows(result.archive) if line["generation"] != "reference"]


def skips(result):
    return rows(Path(result.archive).with_name("skipped.jsonl"))


def test_a_planted_better_design_is_found_and_a_worse_one_is_archived_but_not_chosen(studio):
    studio.ideas, before = ["bad", "good", "worse"], Path(studio.graph).read_text()
    result = studio.evolve(numbers(test=14))
    assert (result.status, result.best.iter_id, result.verdict) == ("CAPPED", "iter_2", "better")
    assert (result.test.n, result.test.before, result.test.after) == (14, 0.5, 1)
    assert [(line["generation"], line["name"], line["parent"]) for line in own(result)] == [
        ("initial", "bot", None),
        (1, "bad wording", "iter_0"),
        (2, "good wording", "iter_0"),
        (3, "worse wording", "iter_2"),
    ]
    assert own(result)[2]["fitness"] == "95% Bootstrap Confidence Interval: (100.0%, 100.0%), Median: 100.0%"
    assert [line["fitness"] for line in rows(result.archive)[1:8]] == [None] * 7
    assert "second thoughts" not in Path(result.archive).read_text()
    folder = Path(result.archive).parent / "iteration/iter_2"
    proposal = (folder / "proposal.md").read_text()
    assert re.findall(r"(?m)^## (.*)", proposal) == ["Thought", "What changed", "Change", "Reflexion chain"]
    assert (proposal.count("second thoughts"), 'parent: "iter_0"' in proposal) == (2, True)
    metrics = json.loads((folder / "metrics.json").read_text())
    assert (metrics["acc_list"], metrics["secondary_metrics"]["calls_per_case"]) == ([1] * 6, 1)
    assert Path(studio.graph).read_text() == before
    assert len(studio.seen_by("agent")) == 4 * (1 + 6) + 2 * 14
    assert hardwon.ask("new 8", agent=f"graph:{result.best.path}", **studio.server.options).output == "v8"


def test_the_test_split_chooses_nothing_and_is_spared_if_the_start_wins(studio):
    studio.ideas = ["bad", "lucky", None]
    agent = studio.agent
    studio.agent = lambda seen: f"v{seen.last.split()[-1]}" if "lucky test" in seen.last else agent(seen)
    result = studio.evolve()
    assert (result.best.iter_id, result.verdict, result.test) == ("iter_0", "undecided", None)
    assert not any(re.search(r"test \d", seen.text) for seen in studio.server.seen)
    assert (own(result)[3]["probe"], len(studio.seen_by("agent"))) == (True, 3 + 4 * 6)


def test_the_proposer_has_three_turns_and_can_read_but_not_write(studio):
    studio.ideas, proposer = ["bad", "worse"], studio.proposer
    tools = Calls(
        ("search", {"text": "train 0"}),
        ("write", {"path": "archive.jsonl", "content": ""}),
        ("read", {"path": "../../../hardwon.db"}),
    )
    studio.proposer = lambda seen: tools if len(studio.seen_by("proposer")) == 1 else proposer(seen)
    studio.evolve(instructions="Name the number.")
    _, used, *later = studio.seen_by("proposer")
    found, written, read = (text for role, text in used.messages if role == "tool")
    assert ("iter_0/training.jsonl" in found, "no such tool" in written, "outside" in read) == (True,) * 3
    assert [len(seen.messages) for seen in later] == [4, 6, 2, 4, 6]
    assert ["The design before yours" in seen.last for seen in later] == [False, False, False, True, False]
    assert all("iter_0/training.jsonl:1" in seen.text for seen in later[:2])
    for wanted in (
        "The agent's model",
        "new against the archive",
        "research literature",
        "Name the number.",
        "train 0",
        "1 of 1 training cases failed",
        "- max_tokens:",
        "self-refine",
        "step_budget",
    ):
        assert wanted in used.text
    assert "dull" in later[0].last


def test_no_role_can_see_a_validation_or_a_test_case(studio):
    studio.ideas, proposer, implementer = ["bad", "worse"], studio.proposer, studio.implementer
    snooping = Calls(("search", {"text": "validation"}), ("search", {"text": "v3"}), ("read", {"path": "."}))
    studio.proposer = lambda seen: proposer(seen) if seen.messages[-1][0] == "tool" else snooping
    studio.implementer = lambda seen: Calls(("try", {})) if len(seen.messages) == 4 else implementer(seen)
    studio.evolve(numbers(train=16))
    read = "".join(seen.text for seen in studio.seen_by("proposer") + studio.seen_by("implementer"))
    assert not re.search(r"(validation|test) \d|episodes\.jsonl", read)
    assert studio.seen_by("proposer")[1].messages[-2][1].startswith("No line holds")
    assert "16 training cases failed" in read
    assert all(f"train {number}" in read for number in range(16, 30, 2))


def test_without_training_cases_the_search_warns_and_shows_no_case(studio):
    events = []
    result = studio.evolve(numbers()[1:], on_event=events.append)
    assert (result.best.iter_id, "without training cases" in "".join(map(str, events))) == ("iter_2", True)
    assert not any(re.search(r"validation \d", seen.text) for seen in studio.seen_by("proposer"))


@pytest.mark.parametrize(("word", "studied"), [("bad", 20), ("plain", 40), ("plain validation", 100)])
def test_a_parent_answers_training_cases_until_enough_have_failed_and_never_twice(studio, word, studied):
    saved(one_call(word.split()[0] + " {q}"))
    agent, studio.ideas = studio.agent, [None]
    if " " in word:
        studio.agent = lambda seen: agent(seen) if word in seen.last else f"v{seen.last.split()[-1]}"
    cases = [case | {"input": f"{case['expected'] * 9} {case['input']}"} for case in numbers(train=130)]
    cases = [
        case if case["split"] == "train" else plain
        for case, plain in zip(cases, numbers(train=130), strict=True)
    ]
    for _ in range(2):
        studio.evolve(cases, reuse=False)
    assert sum("train" in seen.last for seen in studio.seen_by("agent")) == studied


def test_a_search_goes_on_if_every_training_case_is_refused(studio):
    agent, refusal = studio.agent, Refuses(400, "maximum context length exceeded", "context_length_exceeded")
    studio.agent = lambda seen: refusal if "train" in seen.last else agent(seen)
    assert studio.evolve().best.iter_id == "iter_2"


def test_a_final_reflection_saves_the_third_turn(studio):
    patch = {"intent": "good", "targets": [studio.graph]}
    studio.proposer = lambda seen: {
        "reflection": "",
        "thought": "",
        "name": "a",
        "patch": patch,
        "final": True,
    }
    assert (studio.evolve(iterations=1).best.iter_id, len(studio.seen_by("proposer"))) == ("iter_1", 2)
    assert run_json("propose")["patch"] == patch


def test_the_implementer_can_check_and_try_its_design_a_few_times(studio):
    def writing(document):
        return ("write", {"path": studio.graph, "content": json.dumps(document)})

    trying = ("try", {})
    calls = Calls(
        writing(one_call("good {q}", model="x")), trying, writing(one_call("good {q}")), *[trying] * 4
    )
    studio.implementer = lambda seen: "Done." if seen.messages[-1][0] == "tool" else calls
    assert studio.evolve(iterations=1).best.iter_id == "iter_1"
    results = [text for role, text in studio.seen_by("implementer")[1].messages if role == "tool"]
    assert "key `model`" in results[1]
    assert 'input "train 0", expected "v0", output "v0", score 1.0. The parent scored 0' in results[3]
    assert "used your 4 tries" in results[-1]
    assert sum(seen.last == "good train 0" for seen in studio.seen_by("agent")) == 1


def test_after_a_perfect_score_it_looks_only_for_a_cheaper_design_and_then_stops(studio):
    studio.ideas = ["good " + "long " * 40, "bad", "good", "worse", "worst", "never"]
    result = studio.evolve()
    assert (result.status, result.best.iter_id, len(result.designs)) == ("PERFECT", "iter_3", 6)
    openings = [seen.last for seen in studio.seen_by("proposer")[::3]]
    assert ["Only a cheaper one can win" in text for text in openings] == [False] + [True] * 4


def test_each_design_on_the_frontier_can_be_taken(studio):
    saved(one_call("bad " + "long " * 20 + "{q}"))
    studio.ideas = ["plain", "good " + "long " * 40, None]
    arguments = ["evolve", "bot", write_cases(numbers()), "--iterations", 3, "--sandbox", "none"]
    ran = run(*arguments, *studio.server.flags)
    result = studio.evolve(iterations=0)
    assert [(design.frontier, bool(design.graph)) for design in result.designs] == [
        (False, False),
        (True, True),
        (True, True),
        (False, False),
    ]
    assert f"Cheaper: iter_1, which was not tested: {result.designs[1].graph}" in ran.stdout
    assert "Ended:   The search made all its iterations.\n" in ran.stdout
    assert (
        hardwon.ask("n 1", agent=f"graph:{result.designs[1].graph}", **studio.server.options).output == "v1"
    )
    for line in (
        "iter_0 (your design), validation: 6/6, mean score 0%",
        "iter_2, validation: 6/6, mean score 100%",
    ):
        assert line in ran.stderr


def test_every_status_has_a_sentence():
    assert _ENDINGS.keys() == set(get_args(Status))


def test_each_attempt_starts_from_the_parent_knows_the_errors_and_is_pinned(studio):
    studio.ideas = ["good"]
    studio.edits["good"] = [
        {studio.graph: one_call("good {q}", model="large"), "workspace/nodesets/debris.py": ""},
        {studio.graph: through("go"), "workspace/nodesets/tools.py": "def go(text): 1 / 0"},
        {
            studio.graph: one_call("good {q}", profile="proposer", temperature=2),
            "workspace/nodesets/x.py": "",
        },
    ]
    result = studio.evolve(roles={"proposer": "openai:large"}, temperature=0.25)
    assert {(seen.body["model"], seen.body["temperature"]) for seen in studio.seen_by("agent")} == {
        ("fake", 0.25)
    }
    assert all(
        text in studio.seen_by("implementer")[-1].text for text in ("key `model`", "ZeroDivisionError")
    )
    assert "1: def go(text): 1 / 0" in studio.seen_by("implementer")[-1].text
    folder = Path(result.archive).parent / "iteration/iter_1"
    assert sorted(file.name for file in folder.glob("active_workspace/*/*")) == ["bot.json", "x.py"]
    assert (folder / "debug_log.md").read_text().count("## Attempt") == 3
    assert own(result)[1]["diff_narrative"].endswith("Beyond the targets: workspace/nodesets/x.py.")


def test_three_skips_in_a_row_are_stuck_and_remembered(studio, project):
    outside = [
        "workspace/../x.py",
        "workspace/graphs/../../../x.json",
        str(project / "x"),
        "workspace/x.json",
    ]
    studio.ideas, studio.edits["escape"] = ["escape", "escape", "cut", "good"], [dict.fromkeys(outside, "{}")]
    proposer = studio.proposer
    studio.proposer = lambda seen: (
        Says("{", "length") if seen.text.count("Failed, so") == 2 else proposer(seen)
    )
    result = studio.evolve()
    assert (result.status, result.skipped, len(own(result))) == ("STUCK", 3, 1)
    assert [skip["stage"] for skip in skips(result)] == ["implementation", "proposal", "proposal"]
    assert "repeats iteration 1" in skips(result)[1]["error"]
    assert [text[:6] for role, text in studio.seen_by("implementer")[1].messages if role == "tool"] == [
        "Error:"
    ] * 4
    assert not [*project.glob("x*"), *Path(result.archive).parent.glob(".staging/*")]
    assert studio.evolve(iterations=1).best.iter_id == "iter_4"


def test_a_stop_file_ends_the_search_after_the_iteration(studio, project):
    implementer = studio.implementer

    def stopping(seen):
        (project / ".hardwon/design_runs/bot/v1/.loop_state/STOP").touch()
        return implementer(seen)

    studio.implementer = stopping
    assert (studio.evolve().status, len(studio.seen_by("proposer"))) == ("USER_STOP", 3)
    studio.implementer = implementer
    assert (
        studio.evolve(iterations=1, parent="last").status,
        own(studio.evolve(iterations=0))[2]["parent"],
    ) == ("CAPPED", "iter_1")


def test_the_budget_and_a_fault_keep_the_best_and_resume(studio):
    studio.ideas = ["good", "bad"]
    result = studio.evolve(max_calls=20)
    assert (result.status, result.best.iter_id, result.test, result.usage.calls) == (
        "BUDGET",
        "iter_1",
        None,
        20,
    )
    studio.server.reply = lambda seen: Refuses(401)
    with pytest.raises(hardwon.Fault):
        studio.evolve(resume="last")
    studio.server.reply = studio.reply
    result = studio.evolve(resume="last")
    assert (result.status, result.skipped, result.test.uses, result.usage.calls) == (
        "CAPPED",
        0,
        1,
        7 + 24 + 16 + 1,
    )


def test_the_plan_allows_for_the_stricter_gate_of_used_test_cases(studio):
    studio.ideas, plans = ["good", "bad"], []
    for _ in range(2):
        events = []
        studio.evolve(numbers(test=14), iterations=1, on_event=events.append)
        plans.append("\n".join(map(str, events)))
    assert ("can show is 43 points" in plans[0], "stricter" in plans[0]) == (True, False)
    assert "can show is 50 points" in plans[1]
    assert "have judged 1 run before, so the gate is stricter" in plans[1]


def test_another_metric_or_case_set_starts_a_new_version(studio):
    changes = [
        {},
        {"cases": numbers()[::-1]},
        {"score": "contains"},
        {"score": "contains", "cases": numbers(7)},
    ]
    assert [studio.evolve(iterations=0, **change).version for change in changes] == [1, 1, 2, 3]


def test_references_are_scored_on_request_and_can_win(studio):
    studio.agent = lambda seen: (
        f"Answer: v{re.search(r'[0-9]+', seen.last)[0]}" if "Apply that" in seen.last else "no"
    )
    result = studio.evolve(numbers(2, 6), iterations=0, score_references=True)
    assert (result.best.name, result.verdict, len(result.designs)) == ("step-back", "better", 8)
    assert [design.name for design in result.designs if design.frontier] == ["bot", "step-back"]


EVALUATOR = """
import json, os, sys, time
graph, cases = (open(os.environ[name]).read() for name in ("HARDWON_GRAPH", "HARDWON_CASES"))
split = json.load(sys.stdin)["split"]
time.sleep(999 if "slow" in graph and split == "validation" else 0)
scores = [float("good" in graph)] * (cases.count("\\n") + ("bad" in graph))
json.dump({"acc_list": scores, "primary_metric_value": scores[0]}, open(os.environ["HARDWON_METRICS"], "w"))
"""


def test_an_outside_evaluator_scores_the_designs_and_ends_on_time(studio):
    write({"simulate.py": EVALUATOR})
    studio.ideas = ["slow", "bad", "good"]
    cases = [case | {"expected": None} for case in numbers()]
    result = studio.evolve(cases, evaluator=f"{PYTHON} simulate.py", timeout=4)
    assert (result.best.iter_id, result.verdict, studio.seen_by("agent")) == ("iter_3", "better", [])
    assert [(skip["stage"], skip["error"][:28]) for skip in skips(result)] == [
        ("evaluation", "The evaluator ran out of tim"),
        ("implementation", "The evaluator has to give a "),
    ]


def test_a_start_that_answers_nothing_is_no_search(studio):
    saved(through("go"), "def go(text): raise KeyError")
    with pytest.raises(hardwon.Fault, match=r"starting design cannot be scored.*KeyError"):
        studio.evolve()


class Killed(BaseException):
    pass


def test_a_kill_at_every_step_resumes_to_the_same_archive(studio, monkeypatch):
    """One search is cut off again and again: after each write to its journal, and around each rename."""
    studio.ideas, studio.edits["broken"] = ["broken", "good"], [{studio.graph: "{"}]
    cases, options = numbers(2, 2), {"jobs": 1, "sandbox": "none"}

    def left_behind(result):
        files = [file for file in Path(result.archive).parent.rglob("*") if file.is_file()]
        return {str(file): re.sub(r"\d{8}-\w{10}", "", file.read_text()) for file in files}

    whole = studio.evolve(cases, **options)
    expected, survived = left_behind(whole), set()
    shutil.rmtree(".hardwon")

    def cut_once(*step):
        if step not in survived:
            survived.add(step)
            raise Killed

    def cutting(move):
        def moved(source, target):
            step = str(target), source.read_text() if source.is_file() else ""
            cut_once("before", *step) if target.name in ("archive.jsonl", "skipped.jsonl") else None
            move(source, target)
            cut_once("after", *step) if "v1" in target.parts else None

        return moved

    def journalling(database, statement, *values, write=Database.write):
        write(database, statement, *values)
        cut_once(values[1]) if statement.startswith("INSERT INTO journal") else None

    monkeypatch.setattr(Path, "rename", cutting(Path.rename))
    monkeypatch.setattr(Path, "replace", cutting(Path.replace))
    monkeypatch.setattr(Database, "write", journalling)
    for kills in itertools.count():
        try:
            result = studio.evolve(cases, resume="last" if kills else None, **options)
            break
        except Killed:
            continue
    assert kills > 50
    assert (left_behind(result), result.test, result.usage) == (expected, whole.test, whole.usage)


def test_the_commands_survive_a_real_kill_and_propose_changes_nothing(studio):
    arguments = ["evolve", "bot", write_cases(numbers(test=14)), "--iterations", "2", "--sandbox", SANDBOX]
    assert "no search" in run("propose", expect=2).stderr
    searching = start(*arguments, *studio.server.flags)
    wait_until(lambda: len(studio.seen_by("agent")) > 8)
    searching.kill()
    searching.communicate()
    said = run(*arguments, *studio.server.flags, "--resume", "last").stdout
    assert all(text in said for text in ("Tokens a case", "Verdict: better", "good wording", "cp -R"))
    archive = Path(".hardwon/design_runs/bot/v1/archive.jsonl")
    before = archive.read_text()
    proposed = [run_json("propose"), run_json("propose", "bot", "--version", 1, "--iter", 2)]
    assert [(reply["iter_id"], reply["parent"], reply["patch"]["intent"]) for reply in proposed] == [
        ("iter_3", "iter_2", "bad"),
        ("iter_2", "iter_0", "good"),
    ]
    assert archive.read_text() == before


def test_a_design_that_outgrows_the_context_costs_only_its_iteration(studio):
    too_long, agent = Refuses(400, "maximum context length exceeded", "context_length_exceeded"), studio.agent
    studio.agent = lambda seen: too_long if "bad" in seen.last else agent(seen)
    result = studio.evolve(numbers(2, 2), instructions="Name it.")
    assert (result.skipped, result.best.iter_id, "--instructions @" in result.next) == (1, "iter_2", True)


def test_a_design_that_loses_a_case_to_its_own_long_prompt_is_not_perfect(studio):
    too_long, agent = Refuses(400, "maximum context length exceeded", "context_length_exceeded"), studio.agent
    studio.agent = lambda seen: too_long if seen.last == "good long validation 2" else agent(seen)
    studio.ideas = ["good long", "bad", "worse", "good"]
    result = studio.evolve(numbers(4, 2))
    assert (result.status, result.best.iter_id) == ("CAPPED", "iter_4")
    assert not any("Only a cheaper one" in seen.last for seen in studio.seen_by("proposer"))


@pytest.mark.parametrize(("cases", "stage"), [("bad", "implementation"), ("bad validation", "evaluation")])
@pytest.mark.parametrize("redact", [None, str.strip])
def test_a_design_that_asks_for_what_its_model_lacks_costs_only_its_iteration(studio, cases, stage, redact):
    lacking, agent = Refuses(400, "This model does not support assistant message prefill."), studio.agent
    studio.agent = lambda seen: lacking if cases in seen.last else agent(seen)
    result = studio.evolve(numbers(2, 2), redact=redact)
    [skip] = skips(result)
    assert (result.best.iter_id, skip["stage"], "prefill" in skip["error"]) == ("iter_2", stage, True)


@pytest.fixture
def embedded(studio, monkeypatch):
    @contextlib.asynccontextmanager
    async def serving(*_):
        yield studio.server.url.removesuffix("/v1")

    monkeypatch.setattr("hardwon.models.local.backend.serving", serving)
    monkeypatch.setattr("hardwon.models.local.weights.find_weights", lambda *_: Path())


def test_a_small_model_implements_by_filling_in_a_form(studio, embedded):
    forms = iter([{"key": "template", "value": "good {nope}"}, {"key": "template", "value": "good {q}"}])
    studio.server.reply = lambda seen: (
        {"node": "ask"} | next(forms) if "one text" in seen.system else studio.reply(seen)
    )
    result = studio.evolve(numbers(2, 2), iterations=1, roles={"implementer": "local"})
    assert (result.best.iter_id, result.best.score, next(forms, None)) == ("iter_1", 1, None)


def test_a_large_model_gets_tools_even_if_we_serve_it_ourselves(studio, embedded):
    studio.ideas, large = ["good"], "local:some/model-32B-GGUF"
    result = studio.evolve(numbers(2, 2), roles={"proposer": large, "implementer": large})
    assert result.best.iter_id == "iter_1"
    assert all(studio.seen_by(role)[0].body["tools"] for role in ("proposer", "implementer"))


def test_the_two_designs_take_turns_on_the_test_cases(studio):
    studio.ideas = ["good"]
    studio.evolve(jobs=1)
    asked = [seen.last.split() for seen in studio.seen_by("agent") if " test " in seen.last]
    assert [number for *_, number in asked] == [str(number) for number in range(7, 15) for _ in range(2)]
    assert {design for design, *_ in asked[::2]} == {"plain", "good"}


@pytest.mark.parametrize(("cut_off", "skipped"), [("good train 0", 0), ("good", 1)])
def test_a_design_fails_its_smoke_test_only_if_every_reply_is_cut_off(studio, cut_off, skipped):
    studio.ideas, agent = ["good"], studio.agent
    studio.agent = lambda seen: Says("v", "length") if cut_off in seen.last else agent(seen)
    assert studio.evolve(numbers(train=3)).skipped == skipped


@pytest.mark.parametrize("option", [{"iterations": -1}, {"parent": "first"}, {"temperature": 2.5}])
def test_an_option_out_of_range_is_refused_before_any_call(studio, option):
    with pytest.raises(hardwon.InputError, match=f"--{next(iter(option))} must be"):
        studio.evolve(**option)
    assert not studio.server.seen
