"""The guide to coding agents, in a repository whose agent is a script."""

import json
import re
import sys
from pathlib import Path

import pytest
from manual.reader import ROOT, Page, following
from support.projects import BROKEN, FIXED, PYTHON, SANDBOX, UNIT_TESTS, git, repository, write
from support.transcripts import stumble
from support.world import World

import hardwon
from hardwon.connect.hook import respond

GUIDE = ROOT / "docs/guides/coding-agents.md"
ADVICE = "Run the tests with `pnpm test`, because `npm` is not installed."
REPLIES = {
    "You turn": {"insights": [{"finding": 1, "kind": "tool_failure", "insight": ADVICE}]},
    "You rate": {"reviews": [{"lesson": 1, "rating": "keep"}]},
    "You keep": {"decisions": [{"lesson": 1, "op": "add"}]},
}
CLAUDE = f"""import json, sys
prompt = sys.stdin.read()
[reply] = (reply for start, reply in {REPLIES!r}.items() if start in prompt[:100])
print(json.dumps({{"type": "result", "subtype": "success", "result": json.dumps(reply)}}))
"""


@pytest.fixture
def shop(project, tmp_path, monkeypatch):
    """A repository with one mended fault, a remote, and three transcripts, of which `logs` has copies."""
    repository({"CLAUDE.md": "# Shop\n", "calc.py": BROKEN, ".gitignore": ".venv\n"})
    write({"calc.py": FIXED, "test_calc.py": UNIT_TESTS})
    write({".gitconfig": "[user]\nname = test\nemail = test@localhost\n"}, Path.home())
    git("add", "-A")
    git("commit", "-qm", "Mend add")
    git("init", "-q", "--bare", str(tmp_path / "remote"))
    git("push", "-qu", str(tmp_path / "remote"), "main")
    Path(".venv").symlink_to(sys.prefix)
    monkeypatch.setenv("HARDWON_SANDBOX", SANDBOX)
    for number in (1, 2, 3):
        session = stumble(cwd=project)
        for folder in ("logs", Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", str(project))):
            session.save(Path(folder, f"session-{number}.jsonl"))
    write({"claude.py": CLAUDE, "claude": f"#!/bin/sh\nexec {PYTHON} -S {tmp_path}/claude.py\n"}, tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("shop")
def test_from_transcripts_to_lessons_in_a_guidance_file_and_in_git(server):
    World(server)
    playbook = hardwon.Playbook.open()
    with following("docs/guides/coding-agents.md") as page:
        assert ADVICE in page.run("--learn --model claude-code").stdout
        assert ADVICE in page.run("playbook review").stdout
        page.run("from-git")
        assert json.loads(Path("cases.jsonl").read_text())["input"] == "Mend add"
        page.run_before("import AGENTS.md")
        write({"AGENTS.md": Path("AGENTS.md").read_text().replace("\n- ", "\n- Never push to main.\n- ", 1)})
        assert "Never push to main." in page.run("import AGENTS.md").stdout
        page.run_before("git pull")
        playbook.add("Deploy from main.")
    assert "Deploy from main." in git("show", "HEAD:lessons.jsonl")
    assert json.loads(Path(".mcp.json").read_text())["mcpServers"]["hardwon"]["args"] == ["mcp"]


def test_the_guidance_file_that_the_page_shows_gives_the_lessons_that_it_shows(playbook):
    page = Page(GUIDE.read_text("utf-8"))
    write({"own.md": page.block_after("### Import your own guidance file")})
    playbook.import_file(Path("own.md"))
    shown = page.block_after("This file gives three lessons").splitlines()
    assert [lesson.tactic for lesson in playbook.lessons()] == shown


def test_a_lesson_comes_at_the_commands_that_the_page_lists(playbook):
    table = GUIDE.read_text("utf-8").partition("| But not at |\n|---|---|---|\n")[2].partition("\n\n")[0]
    rows = [row.strip("|").split("|") for row in table.splitlines() if "error" not in row]
    assert len(rows) > 4
    for says, *cells in rows:
        lesson = playbook.add(re.sub("`` | ``", "", says))
        for comes, cell in zip((True, False), cells, strict=True):
            for command in re.findall("`(.*?)`", cell):
                event = {
                    "hook_event_name": "PreToolUse",
                    "tool_name": "Bash",
                    "tool_input": {"command": command},
                }
                assert bool(respond("claude-code", event, {})) == comes, command
        playbook.remove(lesson.id)
