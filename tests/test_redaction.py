"""What `--redact` takes out is neither stored nor studied, whichever command meets it."""

import base64
import json
import re
from pathlib import Path

import pytest
from support.graphs import Studio, numbers
from support.judged import JUDGE, JudgedWorld, labels
from support.projects import SANDBOX, write, writes
from support.server import Refuses, in_turn
from support.shell import run, run_json, write_cases
from support.transcripts import Claude
from support.world import World, tickets

import hardwon
from hardwon.config import COMMANDS

MARKER = "qwertyuiop@example.com"
REDACT = "py:scrubbing:redact"


@pytest.fixture(autouse=True)
def _scrubbing(project, monkeypatch):
    write(
        {"scrubbing.py": 'import re\ndef redact(text): return re.sub(r"\\w+@example.com", "[email]", text)'}
    )
    monkeypatch.syspath_prepend(project)


def marked(cases):
    return [case | {"input": f"{case['input']} from {MARKER}"} for case in cases]


def leaks(*paths):
    """The files that hold the marker, be it in a stored file's Base64."""
    found = []
    for file in (file for path in map(Path, paths) for file in (path, *path.rglob("*")) if file.is_file()):
        content = file.read_bytes()
        content += b"".join(map(base64.b64decode, re.findall(rb'"100644", "([\w+/=]*)"', content)))
        found += [str(file)] * (b"qwertyuiop" in content)
    return found


def transcript():
    session = Claude(f"Write to {MARKER}.").fails(f"mail {MARKER}", f"error: no such user {MARKER}")
    return session.runs(f"sendmail {MARKER}").user(f"No, that is wrong. Never mail {MARKER}.").save()


def solve(*flags):
    write({"a.txt": "a"})
    worker = writes({"a.txt": "b"}, f"echo CHANGES: as {MARKER} asked")
    task = ["solve", f"Mend it for {MARKER}.", "--check", f"echo {MARKER}; grep b a.txt", "--worker", worker]
    return run_json(*task, "--difficulty", "easy", "--sandbox", SANDBOX, *flags)


@pytest.mark.parametrize("remembered", [False, True])
def test_no_command_stores_or_studies_what_is_redacted(world, playbook, remembered):
    server, ran = world.server, set()
    flag = [] if remembered else ["--redact", REDACT]

    def command(name, *arguments, expect=0):
        ran.add(name)
        redact = flag if "redact" in COMMANDS[name] else []
        models = ["--model", "openai:teacher", "--base-url", server.url]
        models += ["--role", "agent=openai:bot"] * (
            name in ("learn", "eval", "compare", "ask", "audit", "evolve")
        )
        models += ["--role", "actor=openai:bot", "--role", "critic=openai:bot"] * (name == "refine")
        return run_json(name, *arguments, *models, *redact, expect=expect)

    if remembered:
        world.learn(tickets(train=1, validation=1, test=1), redact=REDACT, commit=False)
    server.reply = lambda seen: f"Dear {MARKER}"
    assert command("ask", f"I am {MARKER}")["output"] == f"Dear {MARKER}"
    check = ["--check", f"echo {MARKER} is unhappy; false", "--critic", "Be kind."]
    assert command("refine", f"login help for {MARKER}", *check, expect=1)["output"] == f"Dear {MARKER}"
    server.reply = lambda seen: Refuses(400, f"Cannot serve {MARKER}")
    command("ask", f"I am {MARKER}", expect=3)
    solved = solve(*flag)
    assert solved["solved"]
    ran.add("solve")

    insight = {"finding": 1, "kind": "tool_failure", "insight": "Use `sendmail` and not `mail`."}
    server.reply = lambda seen: {"insights": [insight]}
    assert command("reflect", transcript())["added"] == 2

    World(server)
    cases = write_cases(marked(tickets()))
    assert command("learn", cases, "--instructions", "Route it.")["verdict"] == "better"
    assert command("eval", cases)["score"] == 1
    command("audit", cases)
    command("compare", cases, "--vs", "playbook=other")
    hardwon.Recorder("records.jsonl").record(f"refund for {MARKER}", "no", id="1")
    hardwon.Recorder("records.jsonl").feedback("1", score=0, expected="blue")
    for source in ("runs", "learnings.jsonl", "records.jsonl"):
        assert run_json(
            "learn", "--from", source, *flag, "--model", "openai:teacher", "--base-url", server.url
        )

    graph = Studio(server).graph
    cases = write_cases([case | {"input": f"{MARKER} {case['input']}"} for case in numbers()])
    command("evolve", graph, cases, "--iterations", "2", "--no-playbook", "--sandbox", SANDBOX)
    command("propose")

    JudgedWorld(server)
    rows = [row | {"output": f"{row['output']} {MARKER}", "note": MARKER} for row in marked(labels())]
    judge = ["--score", JUDGE, "--role", "judge=openai:bot"]
    assert command("calibrate", write_cases(rows), *judge)["verdict"] == "better"

    assert ran == COMMANDS.keys()
    assert leaks(playbook.state, ".smart", "workflows.md") == []
    sent = {
        model: "".join(s.text for s in server.seen if s.body["model"] == model)
        for model in ("bot", "teacher")
    }
    assert (MARKER in sent["bot"], "qwertyuiop" in sent["teacher"]) == (True, False)
    assert all(
        text in sent["teacher"] for text in ("login help for [email]", "mail [email]", "refund for [email]")
    )
    assert "Mend it for [email]" in Path(solved["ledger"], "task.md").read_text()


def snapshot():
    run("playbook", "export", "playbook.snapshot.json")
    return Path("playbook.snapshot.json").read_text()


def test_a_waiting_draft_is_redacted_when_it_is_carried_over(world, playbook):
    world.learn(marked(tickets()), commit=False)
    assert MARKER in str(playbook.lessons())
    assert world.learn(marked(tickets()), redact=REDACT).committed
    assert ("[email]" in snapshot(), MARKER in snapshot(), MARKER in str(playbook.lessons())) == (
        True,
        False,
        False,
    )


@pytest.mark.parametrize("whole", [True, False])
def test_a_waiting_draft_is_redacted_when_it_is_accepted(world, playbook, whole):
    waiting = world.learn(marked(tickets()), commit=False, redact="none")
    world.learn(tickets(train=1, validation=1, test=1), instructions="Another job.", redact=REDACT)
    run("playbook", "accept", *(["--run", waiting.run] if whole else waiting.added))
    assert ("[email]" in snapshot(), MARKER in snapshot()) == (True, False)
    assert playbook.history().setup()["redact"] == REDACT


def test_a_draft_that_a_lambda_redacted_can_be_accepted_and_an_earlier_one_cannot(world, playbook):
    raw = world.learn(marked(tickets()), commit=False, instructions="Another job.")
    clean = world.learn(marked(tickets()), commit=False, redact=lambda text: text.replace(MARKER, "[email]"))
    with pytest.raises(hardwon.InputError, match="Python object"):
        playbook.accept_draft(raw.run)
    assert "[email]" in str(playbook.accept_draft(clean.run))


def test_lessons_from_before_redaction_are_pointed_out_and_not_shown_to_the_teacher(world, playbook):
    lesson, events = playbook.add(f"Always answer 0 to {MARKER}.", always=True), []
    world.learn(redact=REDACT, on_event=events.append)
    taught = "".join(
        seen.text for role in ("generator", "reflector", "curator") for seen in world.asked(role)
    )
    assert ("Always answer 0 to [email]" in taught, MARKER in taught) == (True, False)
    assert any(event.warning and lesson.id in str(event) for event in events)


def test_a_transcript_that_was_read_without_redaction_is_read_again(server):
    hardwon.reflect(path := transcript(), use_model=False)
    server.reply = lambda seen: {"insights": []}
    hardwon.reflect(path, redact=REDACT, **server.options)
    assert ("mail [email]" in server.seen[0].text, MARKER in server.seen[0].text) == (True, False)


def test_a_resumed_refine_still_redacts_and_checks_the_draft_that_it_wrote_again(server, playbook):
    server.reply = in_turn("No greeting.", f"Dear {MARKER}", f"Go away, {MARKER}", f"Dear {MARKER}!")
    options = {
        "check": lambda draft: draft.startswith("Dear") or "Greet.",
        "critic": "Judge.",
        **server.options,
    }
    options |= {"roles": {"critic": "cmd:echo APPROVED"}}
    stopped = hardwon.refine("Greet.", redact=REDACT, max_calls=2, **options)
    assert (bool(stopped.stopped), stopped.output) == (True, f"Dear {MARKER}")
    resumed = hardwon.refine("Greet.", resume=stopped.run, max_calls=9, **options)
    assert [round.approved for round in resumed.rounds] == [False, False, True]
    assert (resumed.output, len(server.seen), leaks(playbook.state)) == (f"Dear {MARKER}!", 4, [])


def test_a_redacted_ledger_is_continued_and_its_patch_is_whole(playbook):
    write({"a.txt": "a"})
    options = {"check": f"grep {MARKER} a.txt", "difficulty": "easy", "sandbox": SANDBOX, "redact": REDACT}
    first = hardwon.solve(f"Add {MARKER}.", worker=writes({"a.txt": MARKER}), **options)
    assert json.loads(Path(first.ledger, "state.json").read_text())["task"] == "Add [email]."
    assert hardwon.solve(f"Add {MARKER}.", worker="cmd:false", apply=True, **options).applied
    assert (Path("a.txt").read_text(), leaks(playbook.state)) == (MARKER, [])


def test_a_resumed_learn_pays_for_nothing_twice_even_if_redacting_twice_differs(world):
    cases = [case | {"input": f"{case['input']} & more"} for case in tickets()]
    whole = world.learn(cases, redact="py:html:escape", playbook="whole")
    world.server.seen.clear()
    stopped = world.learn(cases, redact="py:html:escape", max_calls=14)
    assert world.learn(cases, resume=stopped.run).verdict == "better"
    assert len(world.server.seen) == whole.usage.calls
    assert not [seen for seen in world.server.seen if "&amp;amp;" in seen.text]


def test_a_remembered_function_that_cannot_be_loaded_costs_no_answer_and_leaks_nothing(world, playbook):
    world.learn(redact=lambda text: text.replace(MARKER, "[email]"))
    world.server.reply, events = lambda seen: f"Dear {MARKER}", []
    assert hardwon.ask("Hello.", on_event=events.append).output == f"Dear {MARKER}"
    assert hardwon.refine("Greet.", check="true", **world.server.options).output == f"Dear {MARKER}"
    assert solve()["solved"]
    assert any("stores no text" in str(event) for event in events)
    assert leaks(playbook.state, ".smart", "workflows.md") == []
    with pytest.raises(hardwon.InputError, match="Give it again"):
        hardwon.reflect(transcript(), use_model=False)
    with pytest.raises(hardwon.InputError, match="Cannot import"):
        hardwon.ask("Hello.", redact="py:missing:redact")
