"""What the roles are shown and told, and what is made of a thin reply."""

import json
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
from support.projects import FIXED, PYTHON, write
from support.team import HALF_RIGHT, Script, once, planned, written

from hardwon.agents.editor.tools import Toolbox
from hardwon.loops.solve.generated_tests import try_interpreters
from hardwon.loops.solve.overview import overview
from hardwon.models.profile import Profile

pytestmark = pytest.mark.slow

FILLER = "".join(f"def other{number}():\n    return {number}\n\n" for number in range(3000))
KEY = "-----BEGIN PRIVATE KEY-----\nabc\ndef\n-----END PRIVATE KEY-----\n"


@pytest.fixture
def script(server):
    return Script(server)


@pytest.mark.parametrize("profile", [Profile(), Profile(8192, supports_tools=False)])
def test_a_role_is_shown_the_source_of_its_task_however_long_and_not_the_failing_tests(project, profile):
    wanted = "def round_price(\n    price,\n):\n    token = price[0]\n    return token\n"
    write({"shop/prices.py": f"{KEY}{FILLER}{wanted}{FILLER}", "shop/tax.py": "def levy(): ...\n"})
    write({"tests/test_prices.py": "round_price()\n" * 200, "tests/test_else.py": "# Unrelated.\n" * 200})
    output = (
        "FAILED tests/test_prices.py::test_a\nFAILED tests/test_else.py::test_b\nshop/prices.py:906: Error"
    )
    shown = overview(Toolbox(project, project), "Mend round_price.", output, profile)
    assert f"--- shop/prices.py, lines 9005 to 9009 of 18009\n{wanted}" in shown
    assert ("def other300()" in shown, "abc" in shown) == (True, False)
    if profile.supports_tools:
        assert shown.endswith("not shown\ntests/test_prices.py\ntests/test_else.py\nshop/tax.py")


def test_a_role_is_shown_each_file_that_defines_a_word_of_its_task_and_not_the_docs_settings(project):
    task = "Mend round_price, split_bill and add_tip. The levy should change when the rate is negative."
    prices = "".join(f"def {name}(): ...\n" for name in ("round_price", "split_bill", "add_tip"))
    write({"prices.py": prices, "tax.py": "def levy(): ...\n", "rest.py": FILLER})
    write({"docs/conf.py": f"# {task}\n{prices}"})
    shown = overview(Toolbox(project, project), task, "", Profile())
    assert re.findall(r"(?m)^--- (\S+py)", shown) == ["prices.py", "tax.py"]


def test_a_workers_long_result_ends_with_a_whole_word(script):
    script.solve(script.worker(FIXED, report="CHANGES: " + "extraordinarily " * 40), difficulty="easy")
    [task] = json.loads(script.read("tasks.json"))
    assert set(task["result"].partition(": ")[2].split()) == {"extraordinarily", "extraordinarily…"}
    assert task["result"] in Path("workflows.md").read_text()


def test_the_ideator_is_first_told_its_task_and_shown_its_files(script):
    write({"labels.py": "# labels\n" * 400, "zones.py": "# zones\n" * 400})
    script.tasks = [planned("Mend zones.py"), planned("Mend labels.py", "hard")]
    script.solve(script.writer({"zones.py": ""}, {"labels.py": "", "calc.py": FIXED}))
    medium, hard = script.requests("ideator")
    assert "Mend zones.py" in medium.last.splitlines()[0]
    assert [re.findall(r"(?m)^--- (.*)", seen.last)[0] for seen in (medium, hard)] == [
        "zones.py",
        "labels.py",
    ]
    assert ["give only that one" in seen.system for seen in (medium, hard)] == [True, False]


def test_the_planner_is_told_to_cite_experience_only_if_it_has_some(script):
    script.tasks = [planned("Mend", "easy")]
    for task in ("Mend add, so that it sums.", "Mend add, so that it sums floats."):
        script.solve(script.worker(FIXED), task=task)
    assert ["experience" in seen.system for seen in script.requests("planner")] == [False, True]


def test_the_tester_is_told_what_runs_its_tests_and_what_can_be_imported(script):
    write({"src/shop/__init__.py": "", "legacy/__init__.py": "import absent", "tests/__init__.py": ""})
    assert script.solve(
        script.worker(FIXED), check=f"{PYTHON} -c 'import calc; assert calc.add(1, 2) == 3'"
    ).solved
    told = script.requests("tester")[0].last
    assert all(text in told for text in (f"{PYTHON} (Python 3.", "`import shop` works."))
    assert re.search("`import legacy` fails so far: .*No module named 'absent'", told)
    assert "import tests" not in told


def test_a_role_is_told_that_a_mask_is_not_in_the_code(script):
    script.tasks = [planned("Mend", "easy")]
    assert script.solve(script.worker(f"{FIXED}password = 'hunter22'\n")).solved
    planner, final = script.server.seen
    assert ("is hidden here" in planner.last, "is hidden here" in final.last) == (False, True)
    assert "hunter22" not in final.text


def test_a_strong_team_sees_more_of_the_checks_output_than_a_terminal_does(script):
    result = script.solve(script.worker(FIXED), check="seq 2000; false", difficulty="easy")
    assert ("\n1\n2\n" in script.briefs[0], "\n500\n" in script.briefs[0]) == (True, True)
    assert ("\n2000" in result.unsolved, len(result.unsolved) < 7000) == (True, True)


def test_a_single_generated_test_is_used(script):
    script.replies["tester"] = lambda: {"language": "python", "edge_cases": written("add(0, 0) == 0")}
    result = script.solve(script.worker(HALF_RIGHT, FIXED))
    assert (result.solved, result.attempts, script.asked.count("tester")) == (True, 2, 1)


def test_a_tester_that_gave_no_test_is_asked_again_before_the_work_is_taken(script, monkeypatch):
    monkeypatch.setattr("hardwon.loops.solve.roles.try_interpreters", trials := Mock(wraps=try_interpreters))
    script.replies["tester"] = once({"language": "python"}, script.replies["tester"]())
    result = script.solve(script.worker(HALF_RIGHT, FIXED))
    assert (result.detail, script.read("solution/calc.py")) == ("The checks pass.", FIXED)
    assert (len(script.requests("tester")), trials.call_count) == (2, 1)


def test_the_result_says_so_if_no_generated_test_stands_behind_it(script):
    script.replies["tester"] = lambda: "no tests"
    result = script.solve(script.worker(FIXED))
    assert (result.solved, "no test that could be used" in result.detail) == (True, True)
