"""Time and memory for a very long transcript, beside a bare `json.loads` loop over it.

    python benchmarks/transcripts.py CLAUDE_CODE_OR_CODEX_TRANSCRIPT... [--megabytes 1024]

Each transcript is repeated, with fresh call ids, until it has that size.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

BARE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def grow(seed, target, size):
    pieces = re.split(rb'(?<="toolu_)|(?<="call_)(?!id")', seed.read_bytes())
    with target.open("wb") as file:
        while file.tell() < size:
            file.write((b"%x" % file.tell()).join(pieces))


def measure(arguments, folder):
    """CPU seconds and peak megabytes."""
    quiet = subprocess.DEVNULL
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise SystemExit(f"{arguments} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="+", type=Path)
    parser.add_argument("--megabytes", type=int, default=1024)
    arguments = parser.parse_args()
    print("| Transcript | Command | CPU time | Against `json.loads` | Peak memory |\n|---|---|---|---|---|")
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            grow(seed, Path(folder, "long.jsonl"), arguments.megabytes * 2**20)
            bare, _ = measure(["-c", BARE, "long.jsonl"], folder)
            for command in ("transcripts", "reflect --no-model"):
                seconds, memory = measure(["-m", "hardwon", *command.split(), "long.jsonl"], folder)
                print(
                    f"| {seed.stem} | {command} | {seconds:.1f} s | {seconds / bare:.2f} | {memory:.0f} MB |"
                )


if __name__ == "__main__":
    main()
