"""`hardwon compare`: its sides, its verdict, its bill and its summary."""

import asyncio
import json
import shlex
import time
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from support.graphs import one_call, saved
from support.projects import BROKEN, FIXED, PYTHON, SANDBOX, UNIT_TESTS, git, repository, write
from support.server import Calls, Refuses, Server
from support.shell import run, run_json, write_cases
from support.world import DESKS, route, rule, tickets

import hardwon
from hardwon.loops.compare.margin import fewest_cases_within

SMALL = {"model": "openai:small"}


def numbered(n=12):
    return [{"input": f"case {number}", "expected": "yes"} for number in range(n)]


def right_when(condition):
    return lambda seen: "yes" if condition(seen) else "no"


def is_small(seen):
    return seen.body["model"] == "small"


def wrong_on(*numbers):
    return lambda text: "no" if int(text.split()[1]) in numbers else "yes"


def compare(server, vs=SMALL, cases=None, **options):
    return hardwon.compare_agents(cases or numbered(), vs=vs, **server.options | options)


def keys_sent(server):
    return {seen.headers.get("authorization") or seen.headers.get("x-api-key") for seen in server.seen}


# The sides


def test_another_model_is_judged_with_each_sides_own_usage_and_latency(server):
    server.reply = lambda seen: "yes" if is_small(seen) else time.sleep(0.2) or "I would rather not say."
    report = compare(server, roles={"agent": "openai:large"})
    assert (report.verdict, report.baseline.score, report.other.score) == ("better", 0, 1)
    assert (len(report.test.fixes), report.test.regressions, report.not_worse) == (12, [], None)
    assert report.baseline.usage.calls == report.other.usage.calls == 12
    assert report.baseline.usage.output_tokens > report.other.usage.output_tokens
    assert report.baseline.usage + report.other.usage == report.usage
    assert report.baseline.latency.p95 >= report.baseline.latency.median >= 0.2


def test_several_changes_apply_together_and_instructions_come_from_a_file(server):
    server.reply = right_when(lambda seen: is_small(seen) and seen.system == "Say a=b.")
    write({"new.txt": "Say a=b.\r\n"})
    changes = ["--vs", "model=openai:small", "--vs", "instructions=@new.txt"]
    report = run_json("compare", write_cases(numbered()), "--instructions", "Old.", *changes, *server.flags)
    assert (report["verdict"], report["changed"]) == ("better", ["model", "instructions"])
    asked = {(seen.body["model"], seen.system) for seen in server.seen}
    assert asked == {("fake", "Old."), ("small", "Say a=b.")}


def test_an_own_agent_that_reports_nothing_has_an_unknown_cost():
    def reporting(text):
        return hardwon.Reply("no", usage={"input_tokens": 5, "cost": 0.25})

    report = asyncio.run(hardwon.acompare_agents(numbered(), agent="cmd:echo yes", vs={"agent": reporting}))
    assert (report.verdict, report.baseline.usage.cost, report.other.usage.cost) == ("worse", None, 3)


def test_a_graph_runs_on_each_sides_model(server):
    server.reply = right_when(is_small)
    report = compare(server, agent=f"graph:{saved(one_call('{q}'))}")
    assert (report.verdict, report.baseline.usage.calls, report.other.usage.calls) == ("better", 12, 12)


def test_coding_cases_are_worked_on_by_each_sides_model(server):
    repository({"calc.py": BROKEN, "test_calc.py": UNIT_TESTS})
    mend = Calls(("write", {"path": "calc.py", "content": FIXED}))
    server.reply = lambda seen: mend if is_small(seen) and "tool" not in dict(seen.messages) else "Done."
    cases = [{"input": "Mend add.", "check": f"{PYTHON} -m unittest test_calc"}]
    report = compare(server, cases=cases, score="check", sandbox=SANDBOX)
    assert (report.baseline.score, report.other.score) == (0, 1)
    assert report.other.usage.calls == sum(map(is_small, server.seen))


@pytest.mark.parametrize("key", ["playbook", "snapshot"])
def test_other_lessons_are_compared_on_the_cases_that_taught_neither_side(world, key):
    assert world.learn(playbook="desks").verdict == "better"
    run("playbook", "export", "desks.json", "--format", "snapshot", "--playbook", "desks")
    world.server.seen.clear()
    vs = {key: "desks" if key == "playbook" else Path("desks.json")}
    report = compare(world.server, vs, tickets(), lessons=False)
    assert (report.verdict, report.test.n, report.left_out) == ("better", 16, 24)
    assert {seen.last for seen in world.server.seen} == {case["input"] for case in tickets()[24:]}


def test_a_side_without_lessons_was_taught_by_no_case(world):
    world.learn()
    assert compare(world.server, cases=tickets()).test.n == 16
    assert compare(world.server, cases=tickets(), lessons=False).test.n == 40
    with pytest.raises(hardwon.InputError, match="Every case has taught"):
        compare(world.server, cases=tickets()[:8])


def test_a_near_copy_of_a_case_that_taught_is_left_out(world):
    text = "refund for the kettle that came broken last week, which was order number {}"
    world.learn([*tickets(), {"input": text.format(4711093), "expected": "blue", "split": "train"}])
    report = compare(
        world.server, cases=[*tickets()[24:], {"input": text.format(8820417), "expected": "blue"}]
    )
    assert (report.test.n, report.left_out) == (16, 1)


def test_a_snapshot_from_elsewhere_is_warned_of(world):
    world.learn(state="elsewhere")
    run("playbook", "export", "desks.json", "--format", "snapshot", "--state", "elsewhere")
    command = ["compare", write_cases(tickets()), "--vs", "snapshot=desks.json", *world.server.flags]
    assert "A snapshot was learned elsewhere" in run(*command, "--dry-run").stdout
    assert run_json(*command, "--split", "test")["test"]["n"] == 16


def test_the_other_playbooks_redaction_holds_for_the_whole_run(world):
    write({"hiding.py": "def hide(text):\n    return text.replace('ticket', 'HIDDEN')\n"})
    world.learn(playbook="desks", redact="py:hiding:hide", examples="none")
    hardwon.Playbook.open(name="desks").add(rule("login"), always=True)
    report = compare(world.server, {"playbook": "desks"}, tickets())
    assert report.test.fixes
    assert all("HIDDEN" in case.input for case in report.test.fixes)
    assert "Verdict: better" in (shown := run("runs", "show").stdout)
    assert "ticket" not in shown


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ([], "Say how the other side differs"),
        (["--vs", "temperature=1"], "--vs must be KEY=VALUE"),
        (["--vs", "model"], "--vs must be KEY=VALUE"),
        (["--vs", "model="], "--vs must be KEY=VALUE"),
        (["--vs", "model=a:b", "--vs", "model=a:c"], "at most once"),
        (["--vs", "instructions=@missing.txt"], "Cannot read the file"),
        (["--vs", "snapshot=missing.json"], "Cannot read missing.json"),
        (["--vs", "model=nothing"], "Unknown model"),
        (["--vs", "model=openai:small", "--margin", "0"], "--margin must be"),
        (["--vs", "model=openai:small", "--require", "not-worse"], "needs --margin"),
        (["--agent", "cmd:cat", "--vs", "model=openai:small"], "would change nothing"),
        (["--agent", "cmd:cat", "--vs", "instructions=New."], "would change nothing"),
    ],
)
def test_what_cannot_be_compared_is_refused_before_any_call(server, flags, said):
    assert said in run("compare", write_cases(numbered()), *flags, *server.flags, expect=2).stderr
    assert not server.seen


@pytest.mark.parametrize(
    "agent", [lambda text, guidance: guidance.instructions, 'cmd:cat "$HARDWON_INSTRUCTIONS_FILE"']
)
def test_instructions_are_compared_for_an_agent_that_reads_them(agent):
    cases = [{"input": f"question {n}", "expected": "New."} for n in range(2)]
    options = {"instructions": "Old.", "vs": {"instructions": "New."}}
    test = hardwon.compare_agents(cases, agent=agent, **options).test
    assert (test.before, test.after) == (0, 1)
    with pytest.raises(hardwon.InputError, match="would change nothing"):
        hardwon.compare_agents(cases, agent=lambda text: text, **options)


def test_lessons_that_cannot_reach_the_agent_are_refused():
    with pytest.raises(hardwon.InputError, match="no `guidance` parameter"):
        hardwon.compare_agents(numbered(), agent=wrong_on(), vs={"playbook": "new"})


# Fairness


def test_the_sides_take_turns_and_one_judge_grades_both(server):
    grade = {"feedback": "", "score": 1}
    server.reply = lambda seen: grade if "Be right" in seen.text else "yes"
    report = compare(server, score="judge:Be right.", jobs=1)
    answers = [seen for seen in server.seen if "Be right" not in seen.text]
    pairs = list(zip(answers[::2], answers[1::2], strict=True))
    assert all(one.last == two.last and is_small(one) != is_small(two) for one, two in pairs)
    assert {is_small(first) for first, _ in pairs} == {True, False}
    assert {seen.body["model"] for seen in server.seen if "Be right" in seen.text} == {"fake"}
    assert (report.baseline.usage.calls, report.other.usage.calls, report.usage.calls) == (12, 12, 48)


def test_a_model_that_improved_since_the_last_run_gives_neither_side_a_gain(server):
    server.reply = lambda seen: "no"
    hardwon.evaluate(numbered(), **server.options)
    server.reply = lambda seen: "yes"
    report = compare(server, {"instructions": "New."}, reuse=True)
    assert (report.verdict, report.baseline.score, report.reused) == ("undecided", 1, 0)


def test_answers_are_reused_only_on_request_and_if_no_side_can_change(server):
    table = f'model = "fake"\nbase_url = "{server.url}"\n'
    write({"hardwon.toml": f"[models.pinned]\n{table}can_change = false\n[models.moving]\n{table}"})
    run("trust", stdin="y\n")
    hardwon.evaluate(numbered(), model="pinned")

    def reused(vs, **options):
        return hardwon.compare_agents(numbered(), model="pinned", vs=vs, **options).reused

    assert reused({"model": "moving"}, reuse=True) == reused({"instructions": "A."}) == 0
    assert reused({"instructions": "B."}, reuse=True) == 12


def test_repeats_are_averaged_and_do_not_count_as_more_cases():
    answers = iter(["yes"] * 4 + ["no"] * 4)
    report = hardwon.compare_agents(
        numbered(4), agent=wrong_on(), vs={"agent": lambda _: next(answers)}, repeats=2
    )
    assert (report.other.score, report.test.independent, report.verdict) == (0.5, 4, "undecided")


def test_another_try_is_judged_more_strictly_unless_it_only_repeats_the_scores(server):
    server.reply = right_when(is_small)
    assert [compare(server, cases=numbered(n)).test.uses for n in (12, 12, 14)] == [1, 1, 2]
    assert compare(server, {"instructions": "New."}).test.uses == 1
    assert hardwon.Playbook.open().history().case_uses("test") == {}


def test_new_ticket_numbers_do_not_make_another_try_the_first(server):
    def renumbered(first):
        cases = enumerate(numbered(), first)
        return [case | {"input": f"Ticket #{number}: see {case['input']}"} for number, case in cases]

    server.reply = right_when(is_small)
    assert [compare(server, cases=renumbered(first)).test.uses for first in (100, 200)] == [1, 2]


@pytest.mark.parametrize(
    ("agents", "side"),
    [(("cmd:false", "cmd:echo yes"), "baseline"), (("cmd:echo no", "cmd:false"), "other side")],
)
def test_a_side_that_never_answers_gives_no_verdict(agents, side):
    with pytest.raises(hardwon.Fault, match=f"The {side} answered no case at all"):
        hardwon.compare_agents(numbered(), agent=agents[0], vs={"agent": agents[1]})


# Keys


@pytest.fixture
def second(monkeypatch):
    """Another server, which a model reaches unless it is given an address."""
    with Server() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("MY_KEY", "first-secret")
        yield running


def test_two_models_of_one_server_share_its_key(server, second):
    compare(server, api_key_env="MY_KEY")
    assert (len(server.seen), keys_sent(server), second.seen) == (24, {"Bearer first-secret"}, [])


@pytest.mark.parametrize("baseline", ["another provider", "remembered", "takes no key"])
def test_the_baselines_key_never_goes_to_the_other_sides_server(world, second, monkeypatch, baseline):
    options = {}
    if baseline == "another provider":
        monkeypatch.setenv("ANTHROPIC_BASE_URL", world.server.url)
        options = {"model": "anthropic:large"}
    elif baseline == "remembered":
        world.learn()
    else:
        options = {"model": "cmd:echo yes"}
    hardwon.compare_agents(numbered(), vs=SMALL, api_key_env="MY_KEY", **options)
    assert len(second.seen) == 12
    assert "first-secret" not in str(keys_sent(second))
    assert ("first-secret" in str(keys_sent(world.server))) == (baseline != "takes no key")


def test_an_address_that_only_the_other_side_can_use_is_its_own(server, second):
    compare(server, model="cmd:echo yes", api_key_env="MY_KEY")
    assert (len(server.seen), keys_sent(server), second.seen) == (12, {"Bearer first-secret"}, [])
    with pytest.raises(hardwon.InputError, match="--base-url needs a model"):
        compare(server, {"model": "cmd:echo no"}, model="cmd:echo yes")


# The margin, and checks in CI


@pytest.mark.parametrize("margin", [1, 5, 12.5, 50])
def test_the_plans_fewest_cases_are_those_that_the_bound_needs(margin):
    fewest = fewest_cases_within(margin)
    lows = [hardwon.compare([1] * n, [1] * n).low for n in (fewest - 1, fewest)]
    assert lows[0] <= -margin / 100 < lows[1]


@pytest.mark.parametrize(("n", "lost", "shown"), [(72, (), True), (71, (), False), (72, (3,), False)])
def test_not_worse_needs_the_cautious_bound_above_the_margin(n, lost, shown):
    report = hardwon.compare_agents(numbered(n), agent=wrong_on(), vs={"agent": wrong_on(*lost)}, margin=5)
    assert (report.verdict, report.not_worse) == ("undecided", shown)


def test_a_small_graded_gain_on_few_cases_is_better_but_does_not_rule_out_a_rare_loss():
    report = hardwon.compare_agents(
        numbered(), agent=lambda _: 0.5, vs={"agent": lambda _: 0.55}, score=lambda _, got: got, margin=5
    )
    assert (report.verdict, report.not_worse) == ("better", False)


@pytest.mark.parametrize(
    ("baseline", "other", "flags", "code"),
    [
        ("no", "yes", ["--require", "better"], 0),
        ("yes", "yes", ["--require", "better"], 1),
        ("yes", "yes", ["--require", "not-worse", "--margin", 30], 0),
        ("yes", "yes", ["--require", "not-worse", "--margin", 5], 1),
        ("yes", "no", [], 0),
    ],
)
def test_require_sets_the_exit_code(baseline, other, flags, code):
    sides = ["--agent", f"cmd:echo {baseline}", "--vs", f"agent=cmd:echo {other}"]
    assert "Verdict: " in run("compare", write_cases(numbered()), *sides, *flags, expect=code).stdout


def test_the_dry_run_says_how_many_cases_the_margin_needs(server):
    command = [
        "compare",
        write_cases(numbered()),
        "--vs",
        "model=openai:small",
        "--margin",
        5,
        "--repeats",
        2,
    ]
    plan = run_json(*command, *server.flags, "--dry-run")["plan"]
    assert (plan["calls"], plan["n"], plan["cases_needed"]["fewest"]) == (48, 12, 72)
    assert "needs 72 cases if no score differs" in " ".join(plan["summary"])
    assert not server.seen
    assert not Path(".hardwon").exists()


def test_a_run_that_the_budget_cut_short_has_no_verdict_and_resumes_with_its_whole_bill(server, second):
    server.reply = lambda seen: time.sleep(0.05) or ("yes" if is_small(seen) else "no")
    command = [
        "compare",
        write_cases(numbered()),
        "--require",
        "not-worse",
        "--markdown",
        "summary.md",
        "--repeats",
        2,
    ]
    first = ["--vs", "model=openai:small", "--margin", 50, *server.flags]
    cut = run_json(*command, *first, "--max-calls", 46, expect=4)
    assert (cut["verdict"], cut["test"], cut["not_worse"], cut["other"]["score"]) == (None,) * 4
    assert "No verdict" in Path("summary.md").read_text()
    assert "No verdict" in run("runs", "show").stdout
    run("report")
    report = run_json(*command, "--resume", "last")
    assert (report["verdict"], report["not_worse"], len(server.seen), second.seen) == ("better", True, 48, [])
    for side in report["baseline"], report["other"]:
        assert side["usage"]["calls"] == 24
        assert side["latency"]["median"] >= 0.05
    assert run_json(*command, "--resume", "last") == report


def test_a_resume_refuses_another_side_or_margin(server):
    server.reply = lambda seen: Refuses(401) if is_small(seen) else "yes"
    with pytest.raises(hardwon.HardwonError):
        compare(server, margin=5)
    with pytest.raises(hardwon.InputError, match="the other agent's model"):
        compare(server, {"model": "openai:tiny"}, resume="last")
    with pytest.raises(hardwon.InputError, match="--margin"):
        compare(server, margin=50, resume="last")


# What is shown


def test_the_stored_run_shows_both_sides():
    for topic in DESKS:
        hardwon.Playbook.open(name="desks").add(rule(topic), always=True)
    hardwon.compare_agents(tickets(), agent=route, vs={"playbook": "desks"}, margin=5)
    assert "better, not worse by 5: 25% -> 100%" in run("runs", "list").stdout
    assert "4 lessons of the playbook desks" in run("runs", "show").stdout
    run("report")
    assert "4 lessons of the playbook desks" in Path("hardwon-report.html").read_text()
    rows = json.loads(run("runs", "export", "last").stdout)["cases"]
    assert [row["phase"] for row in rows] == ["test, before"] * 40 + ["test, after"] * 40


def test_users_text_stays_text_in_the_markdown(server):
    markup = "```\n</details><img src=x> | @team [a](b) ![c](d) \x1b[2J\n````"
    server.reply = lambda seen: markup if is_small(seen) else "yes"
    cases = write_cases([{"input": f"{markup} {n}", "expected": "yes"} for n in range(8)])
    changes = ["--vs", "model=openai:small", "--vs", "instructions=``` @team <img>"]
    run("compare", cases, *changes, *server.flags, "--markdown", "out/summary.md")
    text = Path("out/summary.md").read_text()
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    outside = "".join(token.content for token in tokens if token.type != "fence")
    assert "Verdict: " in outside
    assert "@team" in text
    assert not [part for part in ("@team", "<img", "](", "```") if part in outside]
    assert "\x1b" not in text
    assert sum(token.type == "tr_open" for token in tokens) == 3


def test_the_guides_workflow_fails_a_worse_prompt_and_leaves_a_summary(server):
    guide = (Path(__file__).parents[3] / "docs/guides/compare.md").read_text("utf-8")
    steps = yaml.safe_load(guide.split("```yaml")[1].split("```")[0])["jobs"]["compare"]["steps"]
    [script] = [step["run"] for step in steps if step.get("name") == "Compare"]
    fetch, command = (shlex.split(line) for line in script.replace("\\\n", "").splitlines())
    repository({"prompt.txt": "Good.", "cases.csv": "input,expected\na,yes\nb,yes\n"})
    write({"prompt.txt": "Bad."})
    git("commit", "-qam", "Change the prompt")
    write({fetch[-1]: git(*fetch[1:-2])})
    server.reply = right_when(lambda seen: seen.system == "Good.")
    run(*command[1:], "--base-url", server.url, expect=1)
    assert "0 got better and 2 worse" in Path("summary.md").read_text()
