"""Following a page of the manual: its shell commands run in order, as they are written.

    with following("docs/guides/compare.md") as page:
        write({"new.sh": page.block_after("This is `new.sh`")})
        assert "Verdict: better" in page.run("--vs model=").stdout
        page.skip("pip install", "It installs a package.")

A command is named by any part of its text. Those that a test does not name run too, when it passes them or at
the end, and have to exit with 0. Each line that a console block shows has to be among the lines printed,
apart from what varies between runs. In such a line, `...` stands for any text.
"""

import re
import shlex
import subprocess
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from support import shell

ROOT = Path(__file__).parents[2]

_PROGRAMS = {"cat", "echo", "eval", "git", "hardwon", "python", "sed"}
_ID = r"\bL[0-9a-f]{4,12}\b|\b\d{8}-[0-9a-f]{10}\b"
_VARYING = [
    (_ID, "ID"),
    (r"127\.0\.0\.1:\d+", "ADDRESS"),
    (r"\d{4}-\d\d-\d\d(T[\d:]+Z)?", "DATE"),
    (r"\b[\d.]+ m?s\b", "TIME"),
    (r"[\d,]+ tokens in, [\d,]+ out", "TOKENS"),
    (r"\s+", " "),
]


class Command(NamedTuple):
    text: str
    shown: list[str]


def commands_in(text):
    """The commands of a page's shell blocks, each with the output that stands below it."""
    for language, block in re.findall(r"(?ms)^ *```(sh|bash|shell|console)\n(.*?)^ *```", text):
        joined = re.sub(r"\s*\\\n\s*", " ", block)
        if language == "console":
            for step in re.split(r"(?m)^ *\$ ", joined)[1:]:
                command, *shown = step.splitlines()
                yield Command(command, [line for line in shown if line.strip()])
        else:
            lines = map(str.strip, joined.splitlines())
            yield from (Command(line, []) for line in lines if line and not line.startswith("#"))


@contextmanager
def following(path):
    page = Page((ROOT / path).read_text("utf-8"))
    yield page
    page.run_rest()


class Page:
    def __init__(self, text):
        self.text = text
        self.replacements = {}
        """What a reader would type in place of a text of the page, such as the address of their server."""
        self._left = deque(commands_in(text))
        self._real_ids = {}

    def block_after(self, cue):
        """The first code block after these words, such as a file that the page shows."""
        return re.search(rf"(?ms){re.escape(cue)}.*?^```\w*\n(.*?)^```", self.text)[1]

    def run(self, cue, *, expect=0, stdin=""):
        """Run the next command that holds `cue`, having run those before it, and return its result."""
        self.run_before(cue)
        return self._run(self._left.popleft(), expect, stdin)

    def run_before(self, cue):
        """Run the commands before the next one that holds `cue`."""
        assert any(cue in command.text for command in self._left), f"No command that is left holds {cue!r}."
        while cue not in self._left[0].text:
            self._run(self._left.popleft())

    def skip(self, cue, reason):
        """Leave out the next command that holds `cue`, having run those before it."""
        assert reason
        self.run_before(cue)
        self._left.popleft()

    def run_rest(self):
        while self._left:
            self._run(self._left.popleft())

    def assert_shown(self, lines, done):
        """Check that a command printed these lines, and note which real ids the page's ids stand for."""
        printed = done.stderr + done.stdout
        missing = []
        for line in lines:
            pattern = ".*".join(re.escape(_steady(part)) for part in line.split("..."))
            real = next((real for real in printed.splitlines() if re.fullmatch(pattern, _steady(real))), None)
            if real is None:
                missing.append(line)
            else:
                self._real_ids |= zip(re.findall(_ID, line), re.findall(_ID, real), strict=False)
        assert not missing, "\n".join(["The page shows:", *missing, "", f"But {done.args} printed:", printed])

    def _run(self, command, expect=0, stdin=""):
        line = re.sub(_ID, self._real_id, command.text)
        for written, typed in self.replacements.items():
            line = line.replace(written, typed)
        line = line.replace(" ~/", f" {Path.home()}/")
        words = shlex.split(re.sub(r"  +# .*", "", line))
        assert words[0] in _PROGRAMS, f"Skip this command with a reason, or allow its program: {line}"
        assert not re.search(r"://(?!127\.0\.0\.1:)", line), f"Replace the address in: {line}"
        if words[0] == "hardwon" and not _needs_a_shell(line):
            done = shell.run(*words[1:], stdin=stdin, expect=expect)
        else:  # Here `hardwon` is a new process, which takes a second or more to start.
            done = subprocess.run(
                ["bash", "-o", "pipefail", "-c", line],
                input=stdin,
                capture_output=True,
                text=True,
                timeout=200,
            )
            assert done.returncode == expect, done.stderr
        self.assert_shown(command.shown, done)
        return done

    def _real_id(self, found):
        return next((real for shown, real in self._real_ids.items() if shown.startswith(found[0])), found[0])


def _steady(line):
    for pattern, name in _VARYING:
        line = re.sub(pattern, name, line)
    return line.strip()


def _needs_a_shell(line):
    unquoted = re.sub(r"""'[^']*'|"[^"$`]*"| #.*""", "", line)
    return re.search(r"[|&;<>$`*~]", unquoted)
