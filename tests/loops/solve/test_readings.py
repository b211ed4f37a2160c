"""How Hardwon reads a model's tests and reports, and an agent's requests."""

import asyncio
import shutil
from pathlib import Path

import pytest
from support.projects import PYTHON

from hardwon.agents.permissions import reaches_outside
from hardwon.loops.solve import state
from hardwon.loops.solve.generated_tests import run_test
from hardwon.loops.solve.workers import Report
from hardwon.sandbox.change import Change, File
from hardwon.sandbox.check import Check
from hardwon.sandbox.copies import copies_of
from hardwon.sandbox.sandbox import Sandbox

PROGRAMS = {
    "def main(): assert False\nif __name__ == '__main__': main()": False,
    "class TestA:\n    def test_a(self): assert False": False,
    "async def test_a(): assert False": False,
    "import leaver\nassert False": False,
    "import sys\nassert True\nsys.exit(0)": True,
    "import unittest\nclass A(unittest.TestCase):\n    def test_a(self): assert True\nunittest.main()": True,
}
JAVASCRIPT = {
    "import assert from 'node:assert'; assert.ok(1)": True,
    "import assert from 'node:assert'; assert.ok(0)": False,
    "process.exit(0)": True,
    "import { leave } from './leaver.mjs'; leave(); throw 1": False,
    "import { leave } from './leaver.mjs'; setTimeout(() => { leave(); throw 1 }, 1)": False,
    "await new Promise(() => {}); throw 1": False,
    "import test from 'node:test'; test('a', async () => {})": True,
    "import test from 'node:test'; test('a', async () => { throw 1 })": False,
}
SHELL = {
    "test 1 = 1 || exit 1": True,
    "cd /; true # A comment.": True,
    "test 1 = 2 && echo same": False,
    "false\ntrue": False,
    "if true; then exit 0; fi; false": True,
    ". ./leaver.sh; test 1 = 2 || exit 1": False,
    f"{PYTHON} -c 'import leaver; assert False'": False,
    f"{PYTHON} - <<END\nimport leaver\nassert False\nEND": False,
    f"{PYTHON} leaver.py": True,
}
LEAVERS = {
    "leaver.py": File(b"raise SystemExit(0)"),
    "leaver.mjs": File(b"export const leave = () => process.exit(0)"),
    "leaver.sh": File(b"exit 0"),
}
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


@pytest.mark.parametrize(
    ("language", "programs"),
    [("python", PROGRAMS), pytest.param("javascript", JAVASCRIPT, marks=needs_node), ("shell", SHELL)],
)
def test_a_generated_test_runs_however_it_is_written_and_only_it_may_end_itself(project, language, programs):
    with copies_of(project, None) as copies:
        check = Check(PYTHON, copies, Sandbox("none"), 60)
        with check.copy(Change(LEAVERS)) as copy:
            for code, green in programs.items():
                test = state.Test(name="t", kind="property", description="", language=language, code=code)
                assert asyncio.run(run_test(test, copy, check)).green == green, code


@pytest.mark.parametrize("said", ["There is none.", "There are no blockers.", "Not applicable", "No.", "N/A"])
def test_no_blocker_is_none(said):
    assert Report.read(f"BLOCKER: {said}").blocker is None
    assert Report.read("BLOCKER: No database credentials are set.").blocker


@pytest.mark.parametrize(
    ("command", "outside"),
    [
        ("sed -i '/foo/d' a.py", False),
        ("grep -rn '/api/users' src", False),
        ("python -c 'print(4 / 2)'", False),
        ("cat /etc/hosts", True),
        ("echo a > /new", True),
        ("ls /", True),
    ],
)
def test_a_slash_in_a_command_is_not_always_a_place(command, outside):
    call = {"kind": "execute", "raw_input": {"command": command}}
    assert reaches_outside(call, Path.cwd(), Path.cwd()) == outside


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("Use a\n heap.", "Use a heap."),
        ("Use a heap sorted by end.", "Use a heap…"),
        ("堆" * 20, "堆" * 13 + "…"),
    ],
)
def test_prose_is_shortened_at_its_end_and_between_words(text, start):
    assert state.first_characters(text, 14) == start
