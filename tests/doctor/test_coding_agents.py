"""What `hardwon doctor` says about each coding agent. The programs here only print a version."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.projects import git, repository, write
from support.shell import run, run_json

from hardwon.core.coding_agents import CODING_AGENTS
from hardwon.doctor.coding_agents import TESTED_OPENCODE

PINNED = json.loads((Path(__file__).parents[1] / "programs/package.json").read_text())["dependencies"]
# What Codex 0.177.3 stores when its user trusts the hooks of `install codex --shared`.
CODEX_HASHES = {
    "session_start": "87134f6c30c7f6db4c742c209defc69f696b28f36873ef7200acfd3f4781f813",
    "user_prompt_submit": "38e4d9c97992bf5e81ebb7ec0d248ab6faabe39fd6e06ac0a0fa77ac4580c4f2",
    "pre_tool_use": "23127d7138516f4ef4daa3f545fff971a674a7fa13b27cfe2b503bc6590f4e54",
    "post_tool_use": "78c3e25cc6a0f1e8dc9d1b6a303b2e2fa3e38317ba1836cdbe0e450f8e4afe1b",
    "stop": "244729ae887b4ef4265d793752182174f2938dd276d76af7b71f2edea6ecf137",
}


def doctor(agent):
    checks = [
        check for check in run_json("doctor", "--sandbox", "env")["checks"] if check["subject"] == agent
    ]
    assert all(bool(check["remedy"]) == (check["status"] == "warning") for check in checks)
    return {check["check"]: f"{check['status']}: {check['detail']} {check['remedy']}" for check in checks}


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def in_home(files):
    write(files, Path.home())


def test_the_tested_versions_are_the_pinned_ones():
    assert {TESTED_OPENCODE, *(kind.tested_version for kind in CODING_AGENTS.values())} == set(
        PINNED.values()
    )


def test_the_version_is_told_and_an_absent_agent_is_one_line(programs):
    program(programs / "claude", '[ "$*" = --version ] && echo "1.0.7 (Claude Code)"')
    program(programs / "codex", "echo broken >&2; exit 3")
    found = doctor("claude-code")
    assert re.match(r"ok: 1\.0\.7, at .*claude\. Hardwon is tested with", found["version"])
    assert (found["hook"][:7], found["transcript"][:7], "trust" in found) == ("skipped", "skipped", False)
    assert re.match("warning: .* status 3: broken", doctor("codex")["version"])
    assert list(doctor("gemini-cli")) == ["version"]


def test_a_hook_that_is_old_broken_or_switched_off_is_told():
    run("install", "claude-code")
    assert [doctor("claude-code")[check][:2] for check in ("hook", "trust")] == ["ok", "ok"]
    settings = json.loads((file := Path(".claude/settings.local.json")).read_text())
    del settings["hooks"]["PreToolUse"]
    file.write_text(json.dumps(settings))
    assert re.match("warning: .* no hook for PreToolUse. Run `hardwon install", doctor("claude-code")["hook"])
    file.write_text(json.dumps(settings).replace("/bin/", "/gone/"))
    in_home({".claude/settings.json": '{"disableAllHooks": true}'})
    found = doctor("claude-code")
    assert ("cannot be found" in found["hook"], "disableAllHooks" in found["trust"]) == (True, True)


def test_codex_has_to_trust_the_project_and_each_hook_as_it_is_now():
    run("install", "codex", "--shared")
    assert "does not trust this project" in doctor("codex")["trust"]
    config = f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"\n'
    in_home({".codex/config.toml": config})
    assert "skips the hooks for SessionStart, UserPromptSubmit" in doctor("codex")["trust"]
    for event, hash in CODEX_HASHES.items():
        config += (
            f'[hooks.state."{Path.cwd()}/.codex/hooks.json:{event}:0:0"]\ntrusted_hash = "sha256:{hash}"\n'
        )
    in_home({".codex/config.toml": config})
    assert doctor("codex")["trust"].startswith("ok")
    in_home({".codex/config.toml": config + "enabled = false\n"})
    assert "skips the hooks for Stop," in doctor("codex")["trust"]
    in_home({".codex/config.toml": config})
    run("install", "codex", "--shared", "--playbook", "other")
    assert doctor("codex")["trust"].startswith("warning")


def test_codex_does_not_read_the_hooks_of_a_linked_work_tree(tmp_path, monkeypatch):
    repository({"a": ""})
    git("worktree", "add", "-q", str(tmp_path / "linked"))
    monkeypatch.chdir(tmp_path / "linked")
    run("install", "codex")
    assert str(Path.home() / ".codex/hooks.json") in doctor("codex")["hook"]
    run("install", "codex", "--shared")
    assert "main work tree" in doctor("codex")["trust"]


@pytest.mark.parametrize(
    ("rules", "settings", "status"),
    [
        ({}, {}, "warning"),
        ({".": "TRUST_FOLDER"}, {}, "ok"),
        ({"../other": "TRUST_PARENT"}, {}, "ok"),
        ({"..": "TRUST_FOLDER", ".": "DO_NOT_TRUST"}, {}, "warning"),
        ({}, {"security": {"folderTrust": {"enabled": False}}}, "ok"),
        ({".": "TRUST_FOLDER"}, {"hooksConfig": {"enabled": False}}, "warning"),
    ],
)
def test_gemini_has_to_trust_the_folder(rules, settings, status):
    repository({".gemini/settings.json": "{}"})
    rules = {str(Path(path).resolve()): level for path, level in rules.items()}
    in_home({".gemini/trustedFolders.json": json.dumps(rules), ".gemini/settings.json": json.dumps(settings)})
    run("install", "gemini-cli")
    found = doctor("gemini-cli")
    assert (found["hook"][:2], found["trust"].partition(":")[0]) == ("ok", status)


@pytest.mark.parametrize("text", ["[]", '{"hooks": 1}', '{"hooks": {"Stop": [1]}}', "{", "\0"])
def test_settings_of_any_shape_are_no_hook(programs, text):
    program(programs / "codex", "echo 1.0")
    write({".codex/hooks.json": text})
    assert doctor("codex")["hook"].startswith("skipped")


def test_the_latest_transcript_with_any_steps_is_the_one_that_is_read():
    folder = Path.home() / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(Path.cwd()))
    record = {"type": "user", "sessionId": "s", "uuid": "u", "cwd": str(Path.cwd())}
    good = json.dumps(record | {"message": {"role": "user", "content": "Hello."}}) + "\n"

    def after(time, text):
        write({f"{time}.jsonl": text}, folder)
        os.utime(folder / f"{time}.jsonl", (time, time))
        return doctor("claude-code")["transcript"]

    assert re.match(r"ok: .* 1 step .*/1\.jsonl", after(1, good))
    assert re.match(r"ok: .*/1\.jsonl", after(2, '{"type": "summary", "summary": "a", "leafUuid": "u"}\n'))
    assert re.match(r"warning: .*/3\.jsonl has 1 bad line", after(3, f"{good}{{\n{good}"))
    assert re.match(r"warning: .*/4\.jsonl", after(4, '{"kind": "new", "words": "Hello."}\n'))
    unknown = json.dumps(record | {"type": "hologram"}) + "\n"
    assert re.match(r"warning: Did not understand 1 record of .*/5\.jsonl", after(5, good + unknown))
    assert "/5.jsonl" in after(6, "")


def test_opencode_is_checked_where_it_is_used(programs):
    assert doctor("opencode") == {}
    program(programs / "opencode", "echo 1.0.0")
    in_home({".local/share/opencode/opencode.db": ""})
    with closing(sqlite3.connect(Path.home() / ".local/share/opencode/opencode.db")) as database:
        database.executescript(f"""
            CREATE TABLE session AS SELECT 's' id, '{Path.cwd()}' directory, 1 time_created, 1 time_updated;
            CREATE TABLE message AS SELECT 'm' id, 's' session_id, 1 time_created, '{{"role": "user"}}' data;
            CREATE TABLE part AS SELECT 'p' id, 'm' message_id, 's' session_id, 1 time_updated,
                '{{"type": "text", "text": "Hello."}}' data;
        """)
    found = doctor("opencode")
    assert (found["version"][:9], found["transcript"][:2], len(found)) == ("ok: 1.0.0", "ok", 2)


def test_antigravitys_transcripts_in_gemini_clis_folder_are_not_taken_for_its_own():
    step = {"step_index": 0, "source": "USER", "type": "USER_INPUT", "content": f"Look at {Path.cwd()}"}
    in_home({".gemini/antigravity/brain/1/.system_generated/logs/transcript.jsonl": json.dumps(step)})
    assert [row["format"] for row in run_json("transcripts")] == ["antigravity"]
    assert list(doctor("gemini-cli")) == ["version"]
