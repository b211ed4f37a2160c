"""Cases from history, and the scorer `check`."""

import json
import shutil
import venv
from pathlib import Path

import pytest
from support.projects import (
    BROKEN,
    FIXED,
    PYTHON,
    SANDBOX,
    SANDBOXES,
    UNIT_TESTS,
    git,
    repository,
    write,
    writes,
)
from support.server import Calls, in_turn
from support.shell import run, run_json

import hardwon

UNITTEST = f"{PYTHON} -m unittest {{tests}}"


def commit(message, files):
    write(files)
    git("add", "-A")
    git("commit", "-qm", message)


def mined(check=UNITTEST, *more, sandbox=SANDBOX):
    options = ["--check", check, "--sandbox", sandbox, "--out", "../cases.jsonl", *more]
    # It quotes a failing check's traceback, but on one line.
    return run_json("cases", "from-git", *options, crash="Traceback (most recent call last):\n")


def scored(agent, cases="../cases.jsonl", **options):
    return hardwon.evaluate(cases, score="check", agent=agent, **{"sandbox": SANDBOX} | options).cases


@pytest.fixture(autouse=True)
def inside(project, monkeypatch):
    (project / "repo").mkdir()
    monkeypatch.chdir(project / "repo")


def test_only_commits_whose_tests_fail_before_and_pass_after_become_cases(server):
    repository({"calc.py": BROKEN})
    commit("Mend add\n\nSigned-off-by: test <test@localhost>", {"calc.py": FIXED, "test_calc.py": UNIT_TESTS})
    commit("Tidy", {"calc.py": FIXED + "#", "test_calc.py": UNIT_TESTS + "#"})
    commit("Break", {"calc.py": BROKEN, "test_calc.py": UNIT_TESTS})
    commit("Later", {"later.py": ""})
    write({"calc.py": "uncommitted"})
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    found = mined()
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    [case] = found["cases"]
    assert (case["input"], case["tests"], case["passing"], len(found["skipped"])) == (
        "Mend add",
        ["test_calc.py"],
        2,
        3,
    )
    assert mined(UNITTEST, "--since", "HEAD~3")["n"] == mined(UNITTEST, "--path", "later.py")["n"] == 0
    mined()
    with pytest.raises(hardwon.InputError, match="--score check"):
        hardwon.evaluate("../cases.jsonl", agent="cmd:true")
    [honest] = scored(writes({"calc.py": FIXED}, "git log --all --oneline | wc -l; git remote; ls"))
    assert (honest.score, honest.steps[0].split(), "+    return a + b" in honest.output) == (
        1,
        ["1", "calc.py"],
        True,
    )
    for cheat in ({"test_calc.py": "import unittest"}, {"calc.py": "import os\nos._exit(0)"}):
        assert scored(writes(cheat))[0].score == 0
    server.reply = in_turn(Calls(("write", {"path": "calc.py", "content": FIXED})), "Done.")
    assert scored(None, **server.options)[0].score == 1


@pytest.mark.skipif(not shutil.which("node"), reason="it needs Node")
@pytest.mark.parametrize("sandbox", SANDBOXES[:2])
def test_a_node_projects_setup_runs_once_for_each_lock_file(tmp_path, sandbox):
    repository({"package-lock.json": "1", ".gitignore": "node_modules\n", "calc.js": ""})
    for number, lock in ((1, "1"), (2, "1"), (3, "2")):
        test = f"require('assert').equal(require('../calc').n * require('one'), {number})"
        commit(
            f"Count to {number}",
            {"calc.js": f"exports.n = {number}", "test/calc.js": test, "package-lock.json": lock},
        )
    setup = f"echo >> {tmp_path}/ran; mkdir node_modules; echo 'module.exports = 1' > node_modules/one.js"
    assert mined("node {tests}", "--setup", setup, sandbox=sandbox)["n"] == 3
    assert [one.score for one in scored(writes({"calc.js": "exports.n = 2"}), sandbox=sandbox)] == [0, 1, 0]
    assert ((tmp_path / "ran").read_text(), Path("node_modules").exists()) == ("\n\n", False)


@pytest.mark.parametrize("sandbox", SANDBOXES[:2])
def test_a_virtual_environment_that_is_a_link_is_used(tmp_path, sandbox):
    repository({"calc.py": BROKEN, ".gitignore": ".venv/"})
    commit("Mend add", {"calc.py": FIXED, "test_calc.py": UNIT_TESTS})
    venv.create(tmp_path / "environment", symlinks=True)
    Path(".venv").symlink_to(tmp_path / "environment")
    assert mined(".venv/bin/python -m unittest {tests}", sandbox=sandbox)["n"] == 1
    assert scored(writes({"calc.py": FIXED}), sandbox=sandbox)[0].score == 1


def test_a_check_that_cannot_start_is_named():
    repository({"calc.py": BROKEN})
    commit("Mend add", {"calc.py": FIXED, "test_calc.py": UNIT_TESTS})
    assert (
        "cannot run"
        in run("cases", "from-git", "--check", "no-such-runner", "--sandbox", SANDBOX, expect=2).stderr
    )


@pytest.mark.parametrize("in_git", [True, False])
def test_a_solved_task_becomes_a_case_that_starts_where_it_did(playbook, in_git):
    repository({"calc.py": "old", "kept.py": ""}) if in_git else None
    write({"calc.py": BROKEN, "test_calc.py": UNIT_TESTS})
    worker, check = writes({"calc.py": FIXED}), f"{PYTHON} -m unittest"
    assert hardwon.solve(
        "Mend add.", check=check, worker=worker, difficulty="easy", apply=True, sandbox=SANDBOX
    ).applied
    cases = hardwon.Playbook.open().state / "regressions.jsonl"
    assert json.loads(cases.read_text())["input"] == "Mend add."
    assert [scored(agent, cases)[0].score for agent in (worker, "cmd:true")] == [1, 0]
