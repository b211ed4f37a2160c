"""Cursor, Copilot, Pi and OpenClaw."""

import json
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.shell import run
from support.transcripts import INPUTS, in_every_format, problems_in, steps_of, vscode_command, write_lines

from hardwon.store.project import Project
from hardwon.transcripts.homes import find_transcripts
from hardwon.transcripts.shapes import utc
from hardwon.transcripts.transcript import Transcript

FORMATS = {name: records for name, (records, _) in in_every_format().items()}


def cursor_prompt(text):
    return {"role": "user", "message": {"content": [{"type": "text", "text": text}]}}


def pi_header(cwd):
    return {"type": "session", "id": "s", "timestamp": "2026-03-02T09:00:00Z", "cwd": str(cwd)}


def test_cursor_has_calls_without_results_so_reflect_cannot_say_that_all_went_well():
    steps = list(transcript := Transcript(INPUTS / "cursor.jsonl"))
    assert (transcript.format, transcript.tool_calls, transcript.tool_errors) == ("cursor", 3, None)
    assert (steps[0].kind, steps[0].text) == ("user", "Rename the tax helper")
    said = run("reflect", INPUTS / "cursor.jsonl", "--no-model").stdout
    assert ("Nothing went wrong" in said, "no tool's result in 1 transcript" in said) == (False, True)


@pytest.mark.parametrize(
    ("written", "time"),
    [
        ("Monday, Mar 2, 2026, 3:01 PM (UTC-5)", "2026-03-02T20:01:00Z"),
        ("Monday, March 2, 2026, 12:30 AM (UTC+5:30)", "2026-03-01T19:00:00Z"),
        ("Monday, Mar 2, 2026, 12:00 PM (UTC)", "2026-03-02T12:00:00Z"),
        ("Monday, Feb 31, 2026, 1:00 PM (UTC)", None),
    ],
)
def test_a_cursor_prompt_dates_its_turn(written, time):
    lines = [cursor_prompt(f"<timestamp>{written}</timestamp>\n<user_query>Hi</user_query>")]
    lines += [{"role": "assistant", "message": {"content": "Hello"}}, {"type": "turn_ended"}]
    assert [utc(step.at) for step in Transcript(write_lines("t.jsonl", lines))] == [time, time]


def test_openclaws_failure_is_found_with_its_fix():
    [problem] = problems_in(INPUTS / "openclaw.jsonl")
    assert re.search(r'failed with "ENOENT: no such file.*data/prices\.csv.*worked', problem.what)


def test_pi_blames_the_agent_neither_for_the_users_command_nor_for_the_models_error():
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "bashExecution", "command": "mak", "output": "mak: command not found", "exitCode": 127},
        {"role": "assistant", "content": [], "stopReason": "error", "errorMessage": "429"},
    ]
    lines = [pi_header("/srv"), *({"type": "message", "message": message} for message in messages)]
    lines += [{"type": "model_change"}, {"type": "compaction", "summary": "No, use pnpm."}]
    assert steps_of(lines) == [
        ("user", "Hi"),
        ("system", "mak"),
        ("system", "429"),
        ("system", "No, use pnpm."),
    ]


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"success": True}, ("result", "")),
        ({"success": False}, ("failed", "")),
        ({"success": False, "error": {"message": "No file", "code": "failure"}}, ("failed", "No file")),
        ({"success": False, "error": {"message": "Rejected.", "code": "rejected"}}, ("refused", "")),
        ({"result": {"content": "bad\n<shellId: 2 completed with exit code 1>"}}, ("failed", "bad")),
        (
            {"result": "<exited with exit code 1>\n<exited with exit code 0>"},
            ("result", "<exited with exit code 1>"),
        ),
    ],
)
def test_each_way_that_a_copilot_tool_ends(fields, outcome):
    done = {"type": "tool.execution_complete", "data": {"toolCallId": "a", **fields}}
    assert steps_of([FORMATS["copilot_events"][0], done])[1:] == [outcome]


def test_a_log_of_changes_gives_the_same_steps_as_the_chat_session_that_it_builds():
    command, response = vscode_command("a", "make", "broke", 2), ["requests", 0, "response"]
    words = [
        {"value": "See "},
        {"kind": "inlineReference", "name": "a.py"},
        {"kind": "undoStop"},
        {"value": "."},
    ]
    changes = [
        {"kind": 0, "v": {"requests": [{"message": {"text": "Draft"}}]}},
        {"kind": 1, "k": ["requests", 0, "message", "text"], "v": "Build it."},
        {"kind": 2, "k": response, "v": [*words, command | {"isComplete": False}, *words]},
        {"kind": 2, "k": response, "i": 4, "v": [command, command]},
        {"kind": 1, "k": ["requests", 0, "result"], "v": {"errorDetails": {"message": "Offline"}}},
        {"kind": 3, "k": ["requests", 0, "result"]},
    ]
    session = {"requests": [{"message": {"text": "Build it."}, "response": [*words, command]}]}
    wanted = [("user", "Build it."), ("agent", "See a.py.")]
    wanted += [("call", "run_in_terminal", {"command": "make"}), ("failed", "broke")]
    assert steps_of(changes) == steps_of([session]) == wanted
    list(transcript := Transcript(write_lines("t.jsonl", [*changes, {"kind": 1, "k": ["requests", 7, "x"]}])))
    assert (transcript.steps, transcript.unknown) == (4, {"change": 1})


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({}, ("result", "line 1\nline 2")),
        ({"resultError": "No file"}, ("failed", "No file")),
        (
            {"resultDetails": {"isError": True, "output": [{"value": "down", "isText": True}]}},
            ("failed", "down"),
        ),
        ({"isConfirmed": False}, ("refused", "")),
        ({"isConfirmed": {"type": 5}}, ("refused", "")),
    ],
)
def test_each_way_that_a_tool_ends_in_vs_code(fields, outcome):
    tree = {"node": {"children": [{"text": "line 1"}, {"text": "line 2", "lineBreakBefore": True}]}}
    metadata = {
        "toolCallRounds": [{"toolCalls": [{"id": "a__vscode-1", "arguments": '{"filePath": "a.py"}'}]}],
        "toolCallResults": {"a__vscode-1": {"content": [{"value": tree}]}},
    }
    tool = {"kind": "toolInvocationSerialized", "toolCallId": "a", "toolId": "copilot_readFile", **fields}
    request = {"message": {"text": "Read it."}, "response": [tool], "result": {"metadata": metadata}}
    assert steps_of([{"requests": [request]}])[1:] == [
        ("call", "copilot_readFile", {"filePath": "a.py"}),
        outcome,
    ]


def test_each_is_found_in_its_home_and_only_for_this_project(project):
    home = Path.home()
    editor = home / ("Library/Application Support" if sys.platform == "darwin" else ".config") / "Code/User"

    def planted(cwd, name):
        start = {"type": "session.start", "data": {"sessionId": name, "context": {"cwd": str(cwd)}}}
        cursor = home / ".cursor/projects" / re.sub(r"\W|_", "-", str(cwd)[1:]) / "agent-transcripts"
        storage, claw = editor / "workspaceStorage" / name, home / ".openclaw/agents" / name
        session = [pi_header(cwd), *FORMATS["pi"]]
        write_lines(storage / "workspace.json", [{"folder": cwd.as_uri()}])
        write_lines(storage / "GitHub.copilot-chat/transcripts/same.jsonl", FORMATS["copilot_events"])
        for copy in ("a.checkpoint.1f.jsonl", "sessions.json", "moved.jsonl"):
            write_lines(claw / "sessions" / copy, session)
        (claw / "agent").mkdir()
        with closing(sqlite3.connect(file := claw / "agent/openclaw-agent.sqlite")) as database, database:
            database.execute("CREATE TABLE transcript_events (session_id, seq, event_json, created_at)")
            rows = [(number, json.dumps(entry)) for number, entry in enumerate(session)]
            database.executemany("INSERT INTO transcript_events VALUES ('moved', ?, ?, 0)", rows[::-1])
        assert steps_of(Path(f"{file}#moved")) == steps_of(session)
        return {
            write_lines(cursor / "id/id.jsonl", [cursor_prompt("Hi")]),
            write_lines(home / f".copilot/session-state/{name}/events.jsonl", [start]),
            write_lines(storage / "chatSessions/same.jsonl", FORMATS["copilot_vscode"]),
            write_lines(storage / "GitHub.copilot-chat/transcripts/other.jsonl", FORMATS["copilot_events"]),
            write_lines(home / f".pi/agent/sessions/--{name}--/1_a.jsonl", session),
            write_lines(claw / "sessions/a.jsonl", session),
            write_lines(claw / "sessions/b.jsonl.reset.2026-03-02T09-00-00.000Z", session),
            Path(f"{file}#moved"),
        }

    ours = planted(project, "ours")
    planted(Path(f"{project}-2"), "sibling")
    assert {found.path for found in find_transcripts(Project.find()).candidates} == ours
