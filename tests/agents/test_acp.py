import asyncio
from pathlib import Path

import pytest
from support.projects import acp

import hardwon
from hardwon.agents.acp import _Client
from hardwon.agents.permissions import reaches_outside


def test_an_acp_agent_answers_with_lessons(playbook):
    playbook.add("Be brief.", always=True)
    assert hardwon.ask("Hello", agent=acp(["echo"])).output == "<lessons>\n- Be brief.\n</lessons>\n\nHello"


@pytest.mark.parametrize(
    ("name", "offered"),
    [
        ("", "readTextFile writeTextFile"),
        ("other", "readTextFile writeTextFile"),
        ("gemini-cli", "writeTextFile"),
    ],
)
def test_only_gemini_cli_is_left_to_read_files_for_itself(name, offered):
    assert hardwon.ask("Hello", agent=f"{acp(['capabilities'])} {name}").output == offered


def test_an_agent_that_stops_at_a_refusal_is_told_to_go_on():
    answer = hardwon.ask("Hello", agent=acp(["stop if refused", 2], ["echo"]))
    assert answer.output.startswith("That call was refused.")
    assert (answer.usage.calls, answer.usage.input_tokens) == (1, 15)


def test_an_agent_that_only_ever_reaches_outside_fails_and_is_charged():
    report = hardwon.evaluate([{"input": "a", "expected": "a"}], agent=acp(["stop if refused", 99]))
    assert (report.score, report.usage.input_tokens) == (0, 30)


@pytest.mark.parametrize(("action", "error"), [("crash", "out of luck"), ("hang", "within 2 s")])
def test_its_crash_or_silence_is_named(action, error):
    with pytest.raises(hardwon.Fault, match=error):
        hardwon.ask("a", agent=acp([action]), timeout=2)


@pytest.mark.parametrize(
    ("agent", "kind", "said"),
    [
        (acp(["error"]), hardwon.Fault, "Authentication required"),
        ("acp:true", hardwon.Fault, "no ACP session"),
        ("acp:no-such-agent", hardwon.InputError, "Cannot run"),
    ],
)
def test_a_login_or_a_wrong_command_is_no_answer(agent, kind, said):
    with pytest.raises(kind, match=said):
        hardwon.evaluate([{"input": "a", "expected": "a"}], agent=agent)


@pytest.mark.parametrize(
    ("call", "outside"),
    [
        ({"kind": "execute", "raw_input": {"command": "/usr/bin/env pytest -q tests/ 2>/dev/null"}}, False),
        ({"kind": "execute", "raw_input": {"command": "go test ./... && cat /srv/copy/a"}}, False),
        ({"kind": "execute", "raw_input": {"command": "rm -rf ../other"}}, True),
        ({"kind": "execute", "raw_input": {"command": ["sh", "-c", "echo x >>~/.profile"]}}, True),
        ({"kind": "execute", "raw_input": {"command": "ls", "cwd": "/srv"}}, True),
        ({"kind": "execute", "title": "cat /etc/passwd"}, True),
        ({"kind": "edit", "raw_input": {"file_path": "a.py", "content": "/etc is text"}}, False),
        ({"kind": "edit", "content": [{"type": "diff", "path": "/srv/copy2/a"}]}, True),
        ({"kind": "edit", "title": "Edit"}, True),
        ({"kind": "fetch", "title": "Fetch"}, True),
    ],
)
def test_what_counts_as_outside(call, outside):
    assert reaches_outside(call, Path("/srv/copy"), Path("/srv/copy")) == outside


def test_lines_are_counted_as_a_compiler_counts_them():
    Path("a.c").write_text("one\f\ntwo\nthree\n")
    client = _Client(Path.cwd(), Path.cwd())
    assert asyncio.run(client.read_text_file("s", "a.c", line=2, limit=1)).content == "two\n"
