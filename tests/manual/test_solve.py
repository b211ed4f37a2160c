"""The guide to `solve`."""

import json
import os
import shutil
from pathlib import Path

from manual.reader import following
from support.projects import REPORT, needs_bubblewrap, repository, write
from support.server import Calls
from support.team import Script, planned

MENDED = "from datetime import date\n\n\ndef parse_date(text):\n    return date.fromisoformat(text)\n"


def enter_the_shop(page, folder, monkeypatch, more=()):
    files = {
        "dates.py": page.block_after("`dates.py` parses"),
        "test_dates.py": page.block_after("two tests"),
    }
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    repository(files | dict(more))


@needs_bubblewrap
def test_from_a_failing_test_to_an_applied_patch(server, project, tmp_path, monkeypatch):
    script = Script(server)
    script.tasks = [planned("Accept ISO weeks in dates.py.", "easy")]
    edit = Calls(("write", {"path": "dates.py", "content": MENDED}))
    script.replies["worker"] = lambda: REPORT if len(server.seen[-1].items) > 2 else edit
    write({"my-agent": f"#!/bin/sh\ncat > dates.py <<END\n{MENDED}END\n"}, tmp_path)
    (tmp_path / "my-agent").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with following("docs/guides/solve.md") as page:
        quick = {"pytest.ini": "[pytest]\naddopts = --disable-plugin-autoload\n"}
        enter_the_shop(page, project / "first", monkeypatch, quick)
        assert "Solved." in page.run("pytest -q").stdout
        assert script.asked == ["planner", "worker", "worker", "final"]

        package = json.dumps({"scripts": {"test": "python3 -m unittest"}})
        enter_the_shop(page, project / "second", monkeypatch, {"package.json": package, "task.md": "Weeks."})
        if shutil.which("npm"):
            page.run("npm test")
            assert Path("dates.py").read_text() == MENDED
        else:
            page.skip("npm test", "npm is not installed.")

        enter_the_shop(page, project / "shop", monkeypatch)
        page.run("unittest")
        [patch] = Path(".smart").glob("*/solution.patch")
        assert patch.read_text().split() == page.block_after("The patch is").split()
        assert Path("dates.py").read_text() != MENDED
        page.run("--apply")
        assert Path("dates.py").read_text() == MENDED
