import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.projects import write
from support.shell import run

import hardwon
from hardwon.connect.hook import respond
from hardwon.store.given import last_given

BY_COMMAND = "Run the tests with `uv run pytest`."
BY_ERROR = 'On "database is locked", stop the development server.'
ERROR = "sqlite3.OperationalError: database is locked"


def event(name="PreToolUse", command="pytest -x", tool="Bash", **more):
    return {
        "hook_event_name": name,
        "session_id": "s",
        "tool_name": tool,
        "tool_input": {"command": command},
    } | more


def told(*arguments, agent="claude-code", **more):
    response = respond(agent, event(*arguments, **more), {})
    return response["hookSpecificOutput"]["additionalContext"] if response else ""


@pytest.fixture
def lessons(playbook):
    playbook.propose("Never run `pytest`.")
    return playbook.add(BY_COMMAND), playbook.add(BY_ERROR)


@pytest.mark.parametrize(
    ("agent", "name", "tool"),
    [
        ("claude-code", "PreToolUse", "Bash"),
        ("codex", "PreToolUse", "Bash"),
        ("gemini-cli", "AfterTool", "run_shell_command"),
    ],
)
def test_a_command_brings_its_lesson_once_and_nothing_is_decided(playbook, lessons, agent, name, tool):
    assert told(name, "ls", tool, agent=agent) == ""
    response = respond(agent, event(name, tool=tool), {})
    said = response["hookSpecificOutput"].pop("additionalContext")
    assert response == {"hookSpecificOutput": {"hookEventName": name}}
    assert (BY_COMMAND in said, said.count("\n- "), told(name, tool=tool, agent=agent)) == (True, 1, "")
    assert list(last_given(playbook.state)) == [lessons[0].id]


@pytest.mark.parametrize(
    ("agent", "name", "tool", "result"),
    [
        ("claude-code", "PostToolUseFailure", "Bash", {"error": f"Exit code 1\n{ERROR}"}),
        ("claude-code", "PostToolUseFailure", "mcp__db__query", {"error": ERROR}),
        (
            "claude-code",
            "PostToolUse",
            "Bash",
            {"tool_response": {"stdout": "fine\n" * 10**5, "stderr": ERROR}},
        ),
        ("codex", "PostToolUse", "Bash", {"tool_response": f"{ERROR}\n"}),
        (
            "gemini-cli",
            "AfterTool",
            "run_shell_command",
            {"tool_response": {"llmContent": f"Output: {ERROR}"}},
        ),
        ("gemini-cli", "AfterTool", "query", {"tool_response": {"error": {"message": ERROR}}}),
    ],
)
def test_an_error_brings_its_lesson_once(lessons, agent, name, tool, result):
    first, second = (told(name, "./seed | tail", tool, agent=agent, **result) for _ in range(2))
    assert (BY_ERROR in first, BY_COMMAND in first, second) == (True, False, "")


@pytest.mark.parametrize(
    ("named", "command"),
    [("pytest", "command pytest"), ("pytest", "timeout -s KILL 60 pytest"), ("rm -rf", "rm -fr build")],
)
def test_a_command_brings_its_lesson_however_it_is_wrapped_or_spelled(playbook, named, command):
    playbook.add(f"Ask before `{named}`.")
    assert "Ask before" in told(command=command)


def test_an_error_that_is_only_shown_brings_nothing(playbook, lessons):
    playbook.add('On "Is a directory: cannot read", list it.')
    for command in ("git log | head", "git status; grep -r lock . | cut -c1-200 | uniq"):
        assert told("PostToolUse", command, tool_response=ERROR) == ""
    assert told("AfterTool", tool="read_file", agent="gemini-cli", tool_response={"llmContent": ERROR}) == ""
    assert "list it" in told("PostToolUse", "cat a", tool_response="cat: Is a directory: cannot read")


@pytest.mark.parametrize(
    ("command", "output", "quoted"),
    [
        ("rg cart | head", "/bin/bash: line 1: rg: command not found", "rg: command not found"),
        ("jq . a.json", "zsh:1: command not found: jq", "command not found: jq"),
        ("git log -3", "fatal: detected dubious ownership in repository", "detected dubious ownership"),
    ],
)
def test_a_reading_command_that_fails_with_no_exit_code_brings_its_lesson(playbook, command, output, quoted):
    playbook.add(f'On "{quoted}", enter the container.')
    assert "container" in told("PostToolUse", command, agent="codex", tool_response=output)


def test_prompts_and_calls_share_one_record_and_a_subagent_has_its_own(playbook, lessons):
    assert BY_COMMAND in told("UserPromptSubmit", prompt="Run the tests.")
    assert (told(), BY_COMMAND in told(agent_id="a"), told(agent_id="a")) == ("", True, "")
    told("SessionStart", source="compact")
    assert BY_COMMAND in told()
    playbook.edit(lessons[0].id, "Run `pytest` with -q.")
    assert "with -q" in told()
    playbook.remove(lessons[0].id)
    assert told(session_id="t") == ""


def test_of_parallel_calls_one_gets_the_lesson(lessons):
    with ThreadPoolExecutor(6) as pool:
        assert sum(map(bool, pool.map(lambda _: told(), range(6)))) == 1


def test_a_call_gets_the_few_closest_lessons_that_the_agent_has_not_read(playbook):
    for number in range(6):
        playbook.add(f"`git push` rule {number} is in the file.")
    run("playbook", "export", "CLAUDE.md")
    playbook.add("`git push` needs a review.")
    for number in range(6):
        playbook.add(f"`git` rule {number}.")
    said = told(command="git push")
    assert (said.count("\n- "), said.splitlines()[2], "file" in said) == (
        4,
        "- `git push` needs a review.",
        False,
    )
    assert told(command="git push") == ""


def test_a_lesson_is_found_among_many_that_share_its_word(playbook):
    playbook.add("Use `just`, not `make`.")
    write({"more.jsonl": "".join(json.dumps({"tactic": f"Make it {n}."}) + "\n" for n in range(100))})
    run("playbook", "import", "more.jsonl")
    assert told(command="make all").count("\n- ") == 1


def test_an_insights_command_and_error_bring_its_lesson(playbook):
    from hardwon.loops.learn.study import _proposal

    details = {"command": "tox -e py", "error": "no interpreter for py"}
    lesson = _proposal(hardwon.Insight("tox", "Activate it first.", "a", details=details), "run").lesson
    playbook.commit([lesson], "reflect")
    playbook.accept(lesson.id)
    assert "Activate" in told(command="tox")
    assert "Activate" in told("PostToolUseFailure", "./ci", error="no interpreter for py", session_id="t")


def test_claude_keeps_its_lessons_when_it_changes_folder(lessons, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(Path.cwd()))
    assert BY_COMMAND in told(cwd=str(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_hook_uses_the_playbook_that_the_settings_name(lessons, encoding, monkeypatch):
    Path("hardwon.toml").write_text('playbook = "web"\n', encoding)
    hardwon.Playbook.open().add("`pytest` is for the web.")
    assert "for the web" in told()
    monkeypatch.setenv("HARDWON_PLAYBOOK", "default")
    assert BY_COMMAND in told()


def test_the_hook_uses_the_state_folder_of_the_settings_only_once_they_are_trusted():
    hardwon.Playbook.open("elsewhere").add(BY_COMMAND)
    write({"hardwon.toml": 'state = "elsewhere"\n'})
    with pytest.raises(hardwon.InputError, match="trust"):
        told()
    run("trust")
    assert BY_COMMAND in told()
    assert "hardwon.config" not in modules_of_a_call()
    write({"hardwon.toml": 'state = "./elsewhere"\n'})
    with pytest.raises(hardwon.InputError, match="trust"):
        told()


def modules_of_a_call():
    code = "import sys; from hardwon.cli import main; main(); print(*sys.modules)"
    command = [sys.executable, "-c", code, "hook", "claude-code"]
    modules = set(subprocess.check_output(command, input=json.dumps(event()), text=True).split())
    assert "hardwon.store.mentions" in modules
    return modules


def test_with_nothing_to_say_the_hook_imports_little(lessons):
    write({"hardwon.toml": 'playbook = "default"\n'})
    assert told()
    assert modules_of_a_call().isdisjoint({"dataclasses", "hashlib", "hardwon.config", "hardwon.playbook"})
