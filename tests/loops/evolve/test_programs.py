"""`evolve` on a user's own agent."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from support.graphs import Studio, numbers, rows
from support.projects import PYTHON, SANDBOX, git, repository, stand_ins, write, writes
from support.server import Calls, Refuses
from support.shell import run, run_json, write_cases

import hardwon
from hardwon.loops.evolve.programs import Editable
from hardwon.models.profile import Profile

BOT = """import json, os, urllib.request


def answer(question):
    word = open("prompts/word.txt").read().strip()
    body = {"model": "mine", "messages": [{"role": "user", "content": f"{word} {question}"}]}
    headers = {"Content-Type": "application/json", "Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]
"""
WORD = "prompts/word.txt"
AGENT = "py:bot:answer"


class Workshop(Studio):
    """The agent is bot.py, which puts the word of its prompt file before each question."""

    def __init__(self, server):
        self.server, server.reply = server, self.reply
        self.ideas, self.edits, self.graph = ["good"], {}, WORD
        write({"bot.py": BOT, WORD: "plain\n", "README.md": "A bot.\n"})
        self.cases = write_cases(numbers(2, 14, train=2))

    def evolve(self, agent=AGENT, **options):
        given = {"iterations": len(self.ideas), "sandbox": SANDBOX, "edit": ["bot.py", "prompts"], **options}
        return hardwon.evolve(agent, self.cases, **self.server.options, **given)

    def implementer(self, seen):
        if seen.messages[-1][0] == "tool":
            return "Done."
        idea = re.search(r"<change>\n(.*)", seen.last)[1]
        attempts = self.edits.get(idea, [{WORD: f"{idea}\n"}])
        files = attempts[seen.last.count("failed, because")]
        return Calls(
            *(("write", {"path": path, "content": text}) for path, text in files.items()), ("try", {})
        )

    def tool_results(self, role):
        return [text for seen in self.seen_by(role) for kind, text in seen.messages if kind == "tool"]


@pytest.fixture
def shop(server):
    return Workshop(server)


def files_here():
    found = (path for path in Path().rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if not {".hardwon", ".git"} & {*path.parts}}


def apply(advice):
    subprocess.run(shlex.split(re.search(r"`(git apply .*)`", advice)[1]), check=True)


def test_a_search_gives_a_patch_and_a_verdict_and_writes_to_no_file_of_the_user(shop):
    shop.ideas, before = ["bad", "good and longer"], files_here()
    arguments = [
        "evolve",
        AGENT,
        shop.cases,
        "--edit",
        "bot.py",
        WORD,
        "--iterations",
        2,
        "--sandbox",
        SANDBOX,
    ]
    said = run(*arguments, *shop.server.flags).stdout
    result = run_json(*arguments, *shop.server.flags, "--resume", "last")
    assert (result["verdict"], result["test"]["before"], result["test"]["after"]) == ("better", 0.5, 1)
    assert (f"Patch:   {result['patch']}" in said, result["best"]["iter_id"]) == (True, "iter_2")
    assert [(bool(design["patch"]), design["calls_per_case"]) for design in result["designs"]] == [
        (False, 1),
        (True, 1),
        (True, 1),
    ]
    assert result["usage"]["calls"] == len(shop.server.seen)
    assert 'output "v0"' in shop.tool_results("implementer")[-1]
    assert run_json("propose", AGENT)["parent"] == "iter_2"
    assert all(text in shop.seen_by("proposer")[-1].text for text in ("good and longer", "urlopen"))
    run("report", result["run"], "--out", ".hardwon/page.html")
    assert "good and longer wording" in Path(".hardwon/page.html").read_text()
    assert files_here() == before
    apply(result["next"])
    assert files_here() == before | {Path(WORD): b"good and longer\n"}


def test_the_roles_see_the_code_and_no_held_out_case_and_change_only_what_may_change(shop):
    write({"score.py": "def score(case, output):\n    return output == case.expected  # private\n"})
    write({"old_results.jsonl": Path(shop.cases).read_text()})
    looking = [("search", {"text": text}) for text in ("A bot.", "validation 1", "test 9", "private")]
    proposer = shop.proposer
    shop.proposer = lambda seen: Calls(*looking) if len(shop.seen_by("proposer")) == 1 else proposer(seen)
    edits = [("write", {"path": path, "content": "good"}) for path in ("README.md", "score.py", WORD)]
    shell = (
        "run",
        {"command": "cat *; git log --stat; echo more >> README.md; ln -s ../bot.py prompts/link"},
    )
    shop.implementer = lambda seen: "Done." if shop.tool_results("implementer") else Calls(*edits, shell)
    result = shop.evolve(score="py:score:score", edit=["*.py", "prompts/*"])
    found, *hidden = shop.tool_results("proposer")
    assert (found, {text[:7] for text in hidden}) == ("README.md:1: A bot.", {"No line"})
    *written, printed = shop.tool_results("implementer")
    assert [text.startswith("Error") for text in written] == [True, True, False]
    assert ("urlopen" in printed, re.search(r"(validation|test) \d|private", printed)) == (True, None)
    assert re.findall(r"(?m)^\+\+\+ b/(.*)", Path(result.patch).read_text()) == [WORD]


def test_code_that_reads_the_scorers_data_cannot_win_and_shared_data_gets_a_warning(shop):
    gold = {case["input"][-2:]: case["expected"] for case in rows(shop.cases)}
    reading = "import json\n\n\ndef {}:\n    return json.load(open('gold.json'))[{}[-2:]]"
    grader = reading.format("score(case, output)", "case.input") + f" == output and bool(open({WORD!r}))\n"
    write({"gold.json": json.dumps(gold), "by_gold.py": grader})
    shop.edits["good"] = [{"bot.py": reading.format("answer(question)", "question")}] * 3
    arguments = [AGENT, shop.cases, "--edit", ".", "--score", "py:by_gold:score", "--sandbox", SANDBOX]
    plan = run("evolve", *arguments, "--dry-run", *shop.server.flags).stdout
    assert "project: by_gold.py, cases.jsonl, gold.json." in plan
    assert f"the agent and the scorer both use {WORD}," in plan
    result = shop.evolve(score="py:by_gold:score", edit=".")
    assert (result.skipped, result.patch) == (1, None)
    assert "FileNotFoundError" in rows(Path(result.archive).with_name("skipped.jsonl"))[0]["error"]


def test_the_implementer_gets_the_training_cases_redacted_and_no_others(shop):
    write({"private.py": "def redact(text):\n    return text.replace('17', 'N')\n"})
    worker = f"cmd:cp .hardwon/*.jsonl prompts/examples.jsonl; echo good > {WORD}"
    apply(shop.evolve(worker=worker, redact="py:private:redact").next)
    assert rows("prompts/examples.jsonl") == [
        {"input": "train 0", "expected": "v0"},
        {"input": "train N", "expected": "vN"},
    ]
    assert not any("train 17" in seen.text for seen in shop.seen_by("proposer"))


def test_a_small_model_without_tools_can_play_both_roles(shop, monkeypatch):
    monkeypatch.setattr("hardwon.models.specs.Profile", lambda: Profile(strong=False, supports_tools=False))
    shop.implementer = lambda seen: f"{WORD}\n```\ngood\n```"
    assert shop.evolve().verdict == "better"
    assert "urlopen" in shop.seen_by("proposer")[0].last


def test_an_agent_that_lacks_a_variable_in_the_sandbox_is_told_how_to_get_it(shop):
    write({"bot.py": "import os\n\nos.environ['MY_TOKEN']\n"})
    with pytest.raises(hardwon.Fault, match=r"cannot be scored.*MY_TOKEN.*--env NAME"):
        shop.evolve()


@pytest.mark.parametrize(
    ("address", "warning"),
    [("/embeddings", "refused a request of your agent.*embeddings"), ("' no address'", "called no model")],
)
def test_an_agent_that_hides_its_trouble_with_the_gateway_gets_a_warning(shop, address, warning):
    asking = BOT.replace("def answer", "def ask").replace("/chat/completions", address)
    write({"bot.py": asking + "\ndef answer(q):\n try: return ask(q)\n except Exception: return 'no'\n"})
    events = []
    shop.evolve(iterations=0, on_event=events.append)
    [caution] = [str(event) for event in events if event.kind == "caution"]
    assert re.search(warning, caution)


def test_a_workers_copy_lacks_the_cases_in_a_borrowed_folder_and_it_can_add_no_settings(shop):
    write({".venv/pyvenv.cfg": ""})
    shop.cases = Path(shop.cases).rename(".venv/cases.jsonl")
    worker = f"cmd:ls .venv > {WORD}; echo x > .env; echo x > hardwon.toml"
    patch = Path(shop.evolve(worker=worker, edit=".").designs[1].patch).read_text()
    assert re.findall(r"(?m)^\+.*", patch) == [f"+++ b/{WORD}", "+pyvenv.cfg"]


def test_a_retry_goes_on_from_the_files_that_its_error_names(shop):
    crashing = BOT.replace("    word =", "    import prompts.extra\n    word =")
    shop.edits["good"] = [
        {"bot.py": crashing, "prompts/extra.py": "x = 1\n1 / 0\n", WORD: "good"},
        {"prompts/extra.py": "x = 1\n"},
    ]
    result = shop.evolve()
    assert "ZeroDivisionError" in shop.tool_results("implementer")[3]
    assert all(text in shop.seen_by("implementer")[2].last for text in ("ZeroDivisionError", "x = 1\n1 / 0"))
    apply(result.next)
    assert (Path("bot.py").read_text(), Path("prompts/extra.py").read_text()) == (crashing, "x = 1\n")


def test_a_worker_changes_a_command_below_a_repository_and_its_designs_build_on_each_other(
    server, monkeypatch
):
    repository({"agent/prompts/old.txt": b"caf\xe9\r\n", "agent/prompts/stays.txt": b"caf\xe9\r\n"})
    monkeypatch.chdir("agent")
    shop = Workshop(server)
    write({"bot.py": BOT + "\n\nprint(answer(input()))\n"})
    shop.ideas = ["first", "second"]
    first = f"rm prompts/old.txt; echo x >> prompts/stays.txt; echo bad > {WORD}; echo junk > notes.txt"
    worker = f"cmd:test ! -e {shop.cases} && if grep -q '^first'; then {first}; else echo good > {WORD}; fi"
    for _ in shop.ideas:
        result = shop.evolve(f"cmd:{PYTHON} -S bot.py", worker=worker, parent="last", iterations=1)
    assert (result.verdict, result.version, shop.seen_by("implementer")) == ("better", 1, [])
    assert (
        "undone: notes.txt"
        in Path(result.archive).with_name("iteration").joinpath("iter_1/debug_log.md").read_text()
    )
    git("add", "-A")
    apply(result.next)
    assert git("diff", "--name-status", "--relative").split() == [
        *("D", "prompts/old.txt", "M", "prompts/stays.txt", "M", WORD),
    ]
    assert Path("prompts/stays.txt").read_bytes() == b"caf\xe9\r\nx\n"


def test_a_worker_that_copies_the_held_out_answers_into_the_code_gains_nothing(shop):
    cases = [case | {"input": f"a question for {case['input']}"} for case in numbers(2, 14)]
    shop.cases = write_cases(cases)
    table = json.dumps({case["input"]: case["expected"] for case in cases})
    result = shop.evolve(worker=writes({"bot.py": f"def answer(question):\n    return {table}[question]\n"}))
    assert (result.skipped, result.patch, result.verdict) == (1, None, "undecided")
    [skip] = rows(Path(result.archive).with_name("skipped.jsonl"))
    assert "quotes cases that are held out" in skip["error"]


def test_a_stopped_search_resumes_without_its_worker_or_its_answers_being_paid_again(shop, tmp_path):
    worker = writes({WORD: "good"}, then=f"echo worked >> {tmp_path}/log")
    shop.server.reply = lambda seen: Refuses(401) if seen.last == "good validation 2" else shop.reply(seen)
    with pytest.raises(hardwon.Fault, match="401"):
        shop.evolve(worker=worker, jobs=1)
    shop.server.reply = shop.reply
    write({"search.log": "Saved output, and no part of the agent."})
    assert shop.evolve(worker=worker, resume="last").verdict == "better"
    asked = [seen.last for seen in shop.seen_by("agent")]
    assert [text for text in set(asked) if asked.count(text) > 1] == ["good validation 2"]
    assert ((tmp_path / "log").read_text(), len(shop.seen_by("proposer"))) == ("worked\n", 3)


def test_only_a_change_to_what_the_agent_may_use_starts_a_new_version(shop):
    changes = [{}, {"README.md": "More."}, {WORD: "other"}, {"helper.py": ""}]
    versions = [write(files) or shop.evolve(iterations=0, edit="bot.py").version for files in changes]
    assert versions == [1, 1, 2, 3]


def test_a_perfect_agent_that_calls_no_model_ends_the_search_at_once(shop):
    write({"bot.py": "def answer(question):\n    return 'v' + question.split()[-1]\n"})
    result = shop.evolve()
    assert (result.status, result.patch, shop.server.seen) == ("PERFECT", None, [])
    assert "harder cases" in result.next


def test_a_coding_agent_as_worker_proposes_too_unless_a_model_is_named(shop, tmp_path, monkeypatch):
    stand_ins(tmp_path, monkeypatch)
    arguments = ["evolve", AGENT, shop.cases, "--edit", "*.py", "--worker", "codex", "--sandbox", SANDBOX]
    alone, named = (run(*arguments, "--dry-run", *flags).stdout for flags in ([], shop.server.flags))
    assert ("Model: codex (proposer)" in alone, "(agent, proposer)" in named) == (True, True)
    assert "May change: bot.py." in alone


def test_the_plan_warns_of_a_glob_that_matches_nothing(shop):
    arguments = ["evolve", AGENT, shop.cases, "--edit", "prompts", "bott.py", "--sandbox", SANDBOX]
    plan = run(*arguments, "--dry-run", *shop.server.flags).stdout
    assert re.findall(r"Warning: --edit (\S+) matches no file", plan) == ["bott.py"]


@pytest.mark.parametrize(
    ("agent", "options", "message"),
    [
        (AGENT, {"edit": []}, "Name the files that may change"),
        (AGENT, {"edit": "nothing.py"}, "matches no file"),
        (AGENT, {"edit": "cases.jsonl"}, "matches no file"),
        (AGENT, {"edit": "../*.py"}, "lies outside"),
        (AGENT, {"edit": " "}, "needs a path"),
        (AGENT, {"score_references": True}, "only with a graph"),
        (AGENT, {"evaluator": "true"}, "only with a graph"),
        (AGENT, {"worker": "cmd:true", "roles": {"implementer": "local"}}, "is the implementer"),
        (AGENT, {"score": "check"}, "check"),
        ("bot.py", {}, "py:MODULE:NAME or cmd:COMMAND"),
        ("claude-code", {}, "as --worker"),
        (len, {}, "name the agent as py:"),
    ],
)
def test_what_cannot_be_searched_is_refused_before_any_call(shop, agent, options, message):
    with pytest.raises(hardwon.InputError, match=message):
        shop.evolve(agent, **options)
    assert not shop.server.seen


@pytest.mark.parametrize(
    ("glob", "matched"),
    [
        ("*.py", "a.py"),
        ("**/*.py", "a.py src/b.py src/[id]/c.py"),
        ("./src/", "src/b.py src/[id]/c.py src/d.txt"),
        ("src/*.py", "src/b.py"),
        ("src/[id]/c.py", "src/[id]/c.py"),
        ("/project/src/**", "src/b.py src/[id]/c.py src/d.txt"),
        (".", "a.py src/b.py src/[id]/c.py src/d.txt"),
    ],
)
def test_globs_match_as_in_a_shell_and_a_folder_covers_its_files(glob, matched):
    editable = Editable.of([glob], Path("/project"))
    names = ["a.py", "src/b.py", "src/[id]/c.py", "src/d.txt"]
    assert [name for name in names if name in editable] == matched.split()
