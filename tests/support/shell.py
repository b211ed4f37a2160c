"""Running the command line as a user does."""

import json
import subprocess
import sys
import time
from pathlib import Path

from support.forked import forked

COMMAND = [sys.executable, "-m", "hardwon"]


def run(*arguments, stdin="", expect=0, crash="Traceback"):
    """`start` gives a wholly new process, which takes seconds to import what a fork has already."""
    if sys.platform == "linux":
        done = forked(*arguments, stdin=stdin)
    else:
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)], input=stdin, capture_output=True, text=True, timeout=200
        )
    assert done.returncode == expect, f"Exit code {done.returncode}. {done.stderr}"
    assert crash not in done.stderr
    return done


def run_json(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def start(*arguments):
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [*COMMAND, *arguments], stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True
    )


def write_cases(cases, name="cases.jsonl"):
    Path(name).write_text("".join(json.dumps(case) + "\n" for case in cases))
    return name


def wait_until(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")
