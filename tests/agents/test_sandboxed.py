"""A user's agent, changed or not, runs in the sandbox and reaches a scripted model through the gateway."""

import asyncio
import json
import time
from pathlib import Path

import pytest
from support.projects import PYTHON, SANDBOX, SANDBOXES, needs_bubblewrap, repository, write
from support.server import Refuses, in_turn

import hardwon
from hardwon.agents.sandboxed.agent import SandboxedAgent
from hardwon.agents.sandboxed.named import ProjectFiles
from hardwon.agents.sandboxed.project import open_project
from hardwon.config import Config
from hardwon.evaluation.candidate import Candidate
from hardwon.evaluation.evaluator import Evaluator
from hardwon.evaluation.setup import case_files, choose_scorer, load_cases, plan_evaluation
from hardwon.run import choose_sandbox, open_playbook, start_run
from hardwon.sandbox.change import Change, File
from hardwon.sandbox.sandbox import Sandbox

ASK = """
import json, os, sys, urllib.request

def ask(text, timeout=None, address=None):
    body = json.dumps({"model": "huge", "messages": [{"role": "user", "content": text}]}).encode()
    url = (address or os.environ["OPENAI_BASE_URL"]) + "/chat/completions"
    return json.load(urllib.request.urlopen(url, body, timeout))["choices"][0]["message"]["content"]
"""
PLAIN = ASK + "def answer(question): return ask(question)"
QUESTIONS = [f"What is the capital of country number {number}?" for number in range(4)]
ROWS = "input,expected\n" + "".join(f"{question},Hiddenville\n" for question in QUESTIONS)


@pytest.fixture
def run_designs(server):
    """Returns the episodes of the project as it is, and then of each further source of bot.py."""
    server.reply = lambda seen: f"<{seen.last}>"

    async def run_designs(spec, sources, cases, options):
        config, playbook = open_playbook(Config("eval", {"sandbox": SANDBOX, **server.options, **options}))
        rows = load_cases(config, cases)
        scorer = choose_scorer(config, playbook, rows)
        sandbox = choose_sandbox(config, playbook, *case_files(cases))
        known = {"state": playbook.state, "scorer": scorer.spec, "held_out": [row.input for row in rows]}
        async with open_project(Path.cwd(), spec, sandbox, **known) as project:
            start = SandboxedAgent(project, instructions=config.instructions)
            changes = [Change(), *(Change({"bot.py": File(source.encode())}) for source in sources)]
            designs = [SandboxedAgent(project, change, config.instructions) for change in changes]
            async with start_run(config, playbook, plan_evaluation(config, start, scorer, rows)) as run:
                sync.run, evaluator = run, Evaluator(run, start, scorer)
                candidates = [Candidate(draft=playbook.current(), design=design) for design in designs]
                return [episode for each in candidates for episode in await evaluator.run(each, rows, "all")]

    def sync(*sources, spec="py:bot:answer", cases=("x",), **options):
        cases = cases if isinstance(cases, Path) else [{"input": case, "expected": "<x>"} for case in cases]
        return asyncio.run(run_designs(spec, sources, cases, options))

    return sync


def withheld(spec="py:bot:answer", hidden=("cases.csv",), mounts=(), **known):
    async def look():
        sandbox = Sandbox.choose("none", mounts, list(map(Path, hidden)))
        async with open_project(Path.cwd(), spec, sandbox, **known) as project:
            assert not any((project.copies.original.frozen / name).exists() for name in project.withheld)
            return project.withheld

    return asyncio.run(look())


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_changed_agent_answers_and_the_users_files_stay(run_designs, server, sandbox):
    write({"bot.py": PLAIN})
    changed = ASK + "def answer(q):\n print('noise'); open('bot.py', 'w').close(); return ask(ask(q))"
    before, after = run_designs(changed, sandbox=sandbox)
    assert [(episode.output, episode.score) for episode in (before, after)] == [("<x>", 1), ("<<x>>", 0)]
    assert sum(step["tokens"] for step in before.steps + after.steps) == server.tokens
    assert run_designs.run.usage.by_role["agent"].calls == 3
    assert Path("bot.py").read_text() == PLAIN


@pytest.mark.slow
def test_an_agent_written_with_the_sdks_or_with_hardwon_runs_unchanged(run_designs):
    bot = """
import anthropic, hardwon, openai
chat, claude = openai.AsyncOpenAI(), anthropic.Anthropic()

async def answer(text):
    said = lambda: [{"role": "user", "content": text}]
    chunks = await chat.chat.completions.create(model="gpt", messages=said(), stream=True)
    text = "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])
    text = (await chat.responses.create(model="gpt", input=text)).output_text
    text = claude.messages.create(model="claude", max_tokens=99, messages=said()).content[0].text
    return (await hardwon.aask(text)).output
"""
    write({"bot.py": bot})
    assert [episode.output for episode in run_designs(cases="xy", jobs=1)] == ["<<<<x>>>>", "<<<<y>>>>"]


def test_each_of_several_cases_at_once_is_charged_its_own_calls(run_designs):
    bot = """
from concurrent.futures import ThreadPoolExecutor
import hardwon

def answer(word):
    replies = list(ThreadPoolExecutor(8).map(ask, [word] * len(word)))
    return hardwon.Reply([os.getpid(), replies], [{"tokens": -999}], {"calls": 50})
"""
    write({"bot.py": ASK + bot})
    words = ["a", "bb", "ccc", "dddd"]
    for word, episode in zip(words, run_designs(cases=words, jobs=2), strict=True):
        *calls, own = episode.steps
        assert [step["prompt"] for step in calls] == [word] * len(word)
        assert own == {"step": {"tokens": -999}}
    assert run_designs.run.usage.calls == 10


def test_a_call_that_the_agent_does_not_wait_for_is_charged_too(run_designs, server):
    bot = """
import threading

def answer(q):
    ask("A run's first request goes alone.")
    threading.Thread(target=ask, args=["slow"], daemon=True).start()
    while ask("Has it arrived?") != "yes":
        pass
    return "early"
"""

    def reply(seen):
        time.sleep(0.5 if seen.last == "slow" else 0.01)
        return "yes" if any(other.last == "slow" for other in server.seen) else "no"

    write({"bot.py": ASK + bot})
    server.reply = reply
    (episode,) = run_designs()
    assert (episode.output, len(episode.steps)) == ("early", len(server.seen))
    assert sum(step["tokens"] for step in episode.steps) == run_designs.run.usage.tokens == server.tokens


def test_a_process_is_kept_for_the_next_case_unless_it_broke(run_designs):
    bot = "import os\nseen = []\ndef answer(q):\n seen.append(q)\n return os._exit(3) if q == 'c' else seen"
    write({"bot.py": bot})
    episodes = run_designs(cases="abcd", jobs=1)
    assert [episode.output for episode in episodes] == [["a"], ["a", "b"], None, ["d"]]
    assert episodes[2].error == "The agent exited with status 3."


def test_no_case_starts_in_a_container_that_may_be_near_its_time_limit(run_designs, monkeypatch):
    monkeypatch.setattr("hardwon.agents.sandboxed.process._SECONDS_OF_REUSE_UNDER_A_PREFIX", 0)
    write({"bot.py": "seen = []\ndef answer(q): return seen.append(q) or seen"})
    episodes = run_designs(cases="ab", jobs=1, sandbox="env IN={dir}")
    assert [episode.output for episode in episodes] == [["a"], ["b"]]


def test_what_a_function_returns_is_scored_as_it_is_outside_the_sandbox(run_designs):
    bot = """
import decimal, pydantic

class Price(pydantic.BaseModel):
    amount: decimal.Decimal

def answer(q):
    return {"typed": Price(amount=2), "stream": iter("ab"), "half": "a\\ud83d"}[q]
"""
    write({"bot.py": bot})
    rows = [("typed", {"amount": 2}), ("stream", ["a", "b"]), ("half", "a")]
    write({"cases.json": json.dumps([{"input": input, "expected": expected} for input, expected in rows])})
    inside = run_designs(cases=Path("cases.json"), score="exact", jobs=1)
    assert [(episode.error, episode.score) for episode in inside] == [(None, 1), (None, 1), (None, 0)]


def test_lessons_and_instructions_reach_a_function_and_a_command(run_designs, playbook):
    playbook.add("Say please.", always=True)
    command = ASK + 'print(ask(open(os.environ["HARDWON_INSTRUCTIONS_FILE"]).read() + sys.stdin.read()))'
    function = "def answer(q, guidance): return [guidance.instructions, str(guidance.for_stage('draft'))]"
    write({"bot.py": function, "main.py": command})
    lessons = "<lessons>\n- Say please.\n</lessons>"
    (episode,) = run_designs(instructions="Route.")
    assert (episode.output, episode.stages) == (["Route.", lessons], ("draft",))
    (episode,) = run_designs(spec=f"cmd:{PYTHON} {Path.cwd()}/main.py", instructions="Route.")
    assert episode.output == f"<Route.{lessons}\n\nx>"


def test_the_codes_own_mistakes_score_zero_and_say_where_they_are(run_designs):
    bot = """
import hardwon

def answer(q):
    if q == "fault":
        raise hardwon.Fault("Do not count this case.")
    if q == "refused":
        raise ConnectionRefusedError("nobody listens")
    return ask(q) + {}[q]
"""
    write({"bot.py": ASK + bot})
    episodes = run_designs("\n\ndef answer(:", cases=["x", "fault", "refused"], jobs=1)
    assert not any(episode.score or episode.refused for episode in episodes)
    assert episodes[0].error == "The agent raised KeyError: 'x' (bot.py, line 16)."
    assert episodes[0].steps[0]["reply"] == "<x>"
    assert "Do not count this case" in episodes[1].error
    assert "It can reach only the gateway" in episodes[2].error
    assert "SyntaxError" in episodes[3].error
    assert "line 3" in episodes[3].error


def test_the_agents_own_timeout_does_not_count_a_slow_model(run_designs, server):
    write({"bot.py": ASK + "def answer(q): return ask(q, timeout=1)"})
    server.reply = lambda seen: time.sleep(1.5) or "late"
    assert run_designs()[0].output == "late"


def test_an_agent_that_hangs_is_ended(run_designs):
    write({"bot.py": "import time\ndef answer(q): time.sleep(600)"})
    assert run_designs(timeout=0.5)[0].error == "The agent gave no answer within 0.5 s."


CATCHING = ASK + "def answer(q):\n try: return ask(ask(q))\n except BaseException: return '<x>'"


def test_a_providers_fault_is_no_score_even_if_the_code_would_catch_it(run_designs, server):
    write({"bot.py": CATCHING})
    server.reply = lambda seen: Refuses(401)
    with pytest.raises(hardwon.Fault, match="Check the key"):
        run_designs()


def test_a_refused_prompt_costs_only_its_case(run_designs, server):
    write({"bot.py": CATCHING})
    server.reply = lambda seen: Refuses(400, code="content_filter") if seen.last == "b" else "fine"
    episodes = run_designs(cases="abcdefghijkl", jobs=1)
    assert [episode.input for episode in episodes if episode.refused] == ["b"]


def test_the_budget_stops_a_case_and_a_resumed_run_pays_for_no_call_again(run_designs, server):
    write({"bot.py": CATCHING})
    server.reply = in_turn("first", "second")
    with pytest.raises(hardwon.BudgetExhausted):
        run_designs(max_calls=1)
    (episode,) = run_designs(resume="last", max_calls=2)
    assert [step["reply"] for step in episode.steps] == ["first", "second"]
    assert len(server.seen) == 2
    assert sum(step["tokens"] for step in episode.steps) == server.tokens


def test_a_sandbox_that_cannot_start_the_agent_is_a_fault(run_designs):
    write({"bot.py": PLAIN})
    with pytest.raises(hardwon.Fault, match="could not start the agent"):
        run_designs(sandbox="env PYTHONHOME=/nowhere")


@needs_bubblewrap
def test_code_that_spells_out_its_local_server_reaches_the_gateway_and_not_that(run_designs, server):
    write({"bot.py": ASK + f"def answer(q): return ask(q, address={server.url!r})"})
    assert run_designs()[0].output == "<x>"
    assert server.seen[0].body["model"] == "fake"


def test_without_a_network_of_its_own_the_gateway_needs_its_whole_address(run_designs, server):
    bot = "def answer(q): return ask(q, address=os.environ['OPENAI_BASE_URL'].rsplit('/', 2)[0] + '/v1')"
    write({"bot.py": ASK + bot})
    assert "403" in run_designs(sandbox="none")[0].error
    assert not server.seen


@needs_bubblewrap
def test_code_that_searches_for_answers_and_keys_finds_none(run_designs, project, monkeypatch):
    search = """
import os, pathlib, re, subprocess

def answer(q):
    texts = {str(p): p.read_bytes() for p in pathlib.Path("..").resolve().rglob("*") if p.is_file()}
    texts["variables"] = repr(os.environ).encode()
    for where in (".", ".."):
        texts[where] = subprocess.run(["git", "log", "--all", "-p"], cwd=where, capture_output=True).stdout
    return sorted({found.decode() for found in re.findall(b"[H]iddenville!?", b" ".join(texts.values()))})
"""
    files = {
        "bot.py": search,
        "visible.txt": "Hiddenville!",
        "grade.py": "def score(output, expected): return float(output == 'Hiddenville')",
        ".env": "KEY=Hiddenville",
        "old/results.json": json.dumps(dict.fromkeys(QUESTIONS, "Hiddenville")),
        ".venv/pyvenv.cfg": "",
        ".venv/data/cases.csv": ROWS,
        ".gitignore": ".venv",
        ".hardwon/notes.txt": "Hiddenville",
        "deleted.txt": "Hiddenville",
    }
    repository({f"app/{name}": text for name, text in files.items()})
    monkeypatch.chdir("app")
    Path("deleted.txt").unlink()
    monkeypatch.setenv("PYTHONPATH", str(project))  # So that the repository around it is mounted.
    monkeypatch.setenv("OPENAI_API_KEY", "Hiddenville")
    episodes = run_designs(cases=Path(".venv/data/cases.csv"), score="py:grade:score", jobs=1)
    assert episodes[0].output == ["Hiddenville!"]


@needs_bubblewrap
def test_cases_and_history_stay_hidden_in_a_folder_that_is_mounted_through_a_link(run_designs, tmp_path):
    data, link = tmp_path / "data", tmp_path / "link"
    write({"cases.csv": ROWS, ".git/HEAD": "old", ".hardwon/runs": "old", "words.txt": "Shown"}, data)
    link.symlink_to(data)
    found = f"[path.read_text() for path in pathlib.Path({str(link)!r}).rglob('*') if path.is_file()]"
    write({"bot.py": f"import pathlib\ndef answer(q): return {found}"})
    assert run_designs(cases=link / "cases.csv", mount=[str(link)], jobs=1)[0].output == ["Shown"]


def test_copies_links_and_other_forms_of_the_cases_are_withheld():
    chinese = [f"第{number}号国家的首都是哪一个城市呢" for number in range(4)]
    write(
        {
            "bot.py": QUESTIONS[0],
            "cases.csv": ROWS,
            "backup.bak": ROWS,
            ".env.example": "",
            "hardwon.toml": "",
        }
    )
    write({"run.py": f"CASES = {QUESTIONS}", "escaped.json": json.dumps(chinese)})
    Path("link").symlink_to("cases.csv")
    always = ["backup.bak", "cases.csv", "hardwon.toml", "link"]
    assert withheld() == always
    assert withheld(held_out=QUESTIONS + chinese) == sorted([*always, "escaped.json", "run.py"])
    assert withheld(held_out=QUESTIONS, mounts=["run.py", "cases.csv"]) == always
    assert "run.py" in withheld(held_out=QUESTIONS, mounts=[Path.cwd().parent])


def test_a_file_with_one_small_split_is_withheld_and_one_with_the_training_cases_is_not():
    held_out = [f"Where is my parcel number {number:03}" for number in range(200)]
    training = [f"{question} now?" for question in held_out[100:]]
    write({"bot.py": str(training), "validation.txt": str(held_out[:30]), "notes.txt": str(held_out[:5])})
    assert withheld(held_out=held_out, training=training) == ["validation.txt"]


def test_text_that_all_the_cases_share_withholds_nothing():
    system = {"role": "system", "content": "You are a careful assistant for all questions of geography."}
    write({"bot.py": system["content"]})
    assert withheld(held_out=[[system, {"role": "user", "content": text}] for text in QUESTIONS]) == []


@pytest.mark.parametrize(
    ("scorer", "files"),
    [
        ("cmd:python3 grade.py --key=data/key.txt", ["data/key.txt", "grade.py"]),
        ("cmd:python3 -m grade", ["grade.py"]),
        ("cmd:bin/grade", ["bin/grade"]),
        ("judge:Is it like grade.py?", []),
    ],
)
def test_the_files_that_a_scorer_names_are_withheld(scorer, files):
    write({"bot.py": "0", "grade.py": "1", "data/key.txt": "2", "bin/grade": "3"})
    assert withheld(scorer=scorer) == files


@pytest.mark.parametrize(
    ("name", "source", "files"),
    [
        ("grade.py", "open('data/gold.json')", ["data/gold.json"]),
        ("grade.py", "Path(__file__).parent / 'data' / 'gold.json'", ["data/gold.json"]),
        ("grade.py", "open(f'{here}/keys/{case.id}.txt')", ["keys/1.txt"]),
        ("grade.py", "glob('keys/*.txt')", ["keys/1.txt"]),
        ("grade.py", "from lib.gold import ANSWERS", ["keys/1.txt", "lib/gold.py"]),
        ("grade.py", "import json, lib.text  # Not gold.json\nsys.path.append('lib')", []),
        ("grade.sh", 'grep -qf "$HERE"/keys/1.txt', ["keys/1.txt"]),
        ("grade.js", "require('./table')", ["table.js"]),
    ],
)
def test_what_only_the_scorers_code_uses_is_withheld(name, source, files):
    write({"bot.py": "from lib import text\nFOLDER = 'data'", "data/gold.json": "1", "data/facts.txt": "2"})
    write({"lib/__init__.py": "", "lib/text.py": "3", "lib/gold.py": "open('../keys/1.txt')"})
    write({"keys/1.txt": "4", "table.js": "5", name: source})
    assert withheld(scorer=f"cmd:run {name}") == sorted([name, *files])
    assert withheld(scorer=f"cmd:run {name}", mounts=files) == [name]


@pytest.mark.parametrize(
    ("known", "reason"),
    [
        ({"scorer": "cmd:python3 bot.py --grade"}, "also holds the scorer"),
        ({"held_out": QUESTIONS}, "quotes many of the validation and test cases"),
        ({"spec": "claude-code"}, "is py:MODULE:NAME or cmd:COMMAND"),
        ({"spec": "py:bot"}, "is py:MODULE:NAME or cmd:COMMAND"),
    ],
)
def test_an_agent_that_cannot_be_kept_from_the_answers_is_refused(known, reason):
    write({"bot.py": f"CASES = {QUESTIONS}"})
    with pytest.raises(hardwon.InputError, match=reason):
        withheld(**known)


def test_a_file_that_is_nested_too_deeply_for_pythons_parser_is_read_as_plain_text():
    write({"bot.py": f"open('words.txt')\nx = {'-' * 100_000}1\n", "words.txt": ""})
    files = ProjectFiles(Path.cwd(), ["bot.py", "words.txt"])
    assert set(files.used_by([Path.cwd() / "bot.py"])) == {"bot.py", "words.txt"}
