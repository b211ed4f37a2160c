"""The guides to `eval` and `audit`, to `compare` and to `calibrate`."""

import json
import re
from pathlib import Path

from manual.desks import PROMPT, Desks, copy_the_example, write_a_readers_files
from manual.reader import following
from support.judged import LESSON, labels
from support.projects import BROKEN, FIXED, PYTHON, UNIT_TESTS, git, repository, write
from support.shell import run, write_cases


def test_evaluate_and_audit(server):
    copy_the_example()
    Desks(server)
    with following("docs/guides/evaluate.md") as page:
        write({"router.py": page.block_after("in `router.py`"), "GUIDE.md": page.block_after("`GUIDE.md`:")})
        write({"prompt.txt": PROMPT})
        page.run("hardwon eval", expect=1)
        page.run("hardwon audit")

        repository({"calc.py": BROKEN, "test_calc.py": ""})
        write({"calc.py": FIXED, "test_calc.py": UNIT_TESTS})
        git("commit", "-qam", "Mend add")
        page.replacements[".venv/bin/python -m pytest"] = f"{PYTHON} -m unittest"
        page.run("from-git")
        assert json.loads(Path("cases.jsonl").read_text())["input"] == "Mend add"

        page.skip("pip install", "It installs a package.")
        for cue in ("dask scheduler", "dask worker", "--cluster"):
            page.skip(cue, "It needs several machines. `test_cluster.py` starts a cluster on this one.")


def test_compare_two_setups(server):
    copy_the_example()
    write_a_readers_files()
    Desks(server)
    with following("docs/guides/compare.md") as page:
        write({"new.txt": PROMPT + "Send login matters to the green desk."})
        assert "4 got better and 0 worse" in page.run("--vs instructions").stdout
        assert "Not worse by 5 points or more: not shown" in page.run("--vs model").stdout
        new = page.block_after("This is `new.sh`")
        write({"new.sh": new, "old.sh": re.sub(r".*amber.*\n", "", new)})


def test_check_and_teach_a_judge(server):
    write_a_readers_files()
    write_cases(labels(train=4, validation=2, test=16), "labels.jsonl")
    Desks(server)
    with following("docs/guides/calibrate.md") as page:
        assert "agrees with people   50.0%" in page.run("--no-teach").stdout
        assert len(server.seen) == 22
        taught = page.run("--teacher").stdout
        assert "Verdict: better" in taught
        page.replacements["judge-1a2b3c4d"] = playbook = re.search(r"judge-\w{8}", taught)[0]
        assert LESSON in page.run("playbook list").stdout
        page.run("playbook export")
        assert LESSON in Path("judge.jsonl").read_text()
        page.run("playbook revert")
    assert LESSON not in run("playbook", "list", "--playbook", playbook).stdout
