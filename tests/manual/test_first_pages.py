"""The README and the page on getting started."""

import re
from pathlib import Path

from manual.desks import Desks, write_a_readers_files
from manual.reader import following
from support.server import in_turn
from support.transcripts import stumble

DEMO = "It installs packages, and runs the embedded model for minutes."


def test_getting_started(server):
    write_a_readers_files()
    Desks(server)
    with following("docs/getting-started.md") as page:
        page.skip("make demo", DEMO)
        page.skip("pip install", "It installs a package.")
        assert "nothing was called" in page.run("--dry-run").stdout
        assert "Verdict: better" in page.run("hardwon learn").stdout
        assert page.run("hardwon ask").stdout == "blue\n"


def test_the_readme(server):
    write_a_readers_files()
    Desks(server)
    with following("README.md") as page:
        page.skip("make demo", DEMO)
        page.skip("make test", "It runs these tests.")
        page.skip("pip install", "It installs a package.")
        assert "Verdict: better" in page.run("hardwon learn").stdout
        assert "green desk" in page.run("--format prompt").stdout
        assert page.run("hardwon ask").stdout == "blue\n"
        assert "Not worse by 5 points" in page.run("hardwon compare").stdout
        assert "agrees with people" in page.run("hardwon calibrate").stdout

        server.reply = in_turn("It is soft.", "APPROVED")
        assert page.run("hardwon refine").stdout == "It is soft.\n"

        # These two take many seconds, and the tests of their guides run them whole.
        page.replacements = {f"hardwon {name}": f"hardwon {name} --dry-run" for name in ("solve", "evolve")}

        stumble(cwd=Path.cwd()).save(
            Path.home() / ".claude/projects" / re.sub(r"\W", "-", str(Path.cwd())) / "a.jsonl"
        )
        Desks(server)
        assert "pnpm" in page.run("hardwon reflect").stdout
