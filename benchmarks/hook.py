"""The time of `hardwon hook` with 10,000 lessons, beside a bare `python -c pass`.

    python benchmarks/hook.py TEXTS.csv

Lessons and prompts are the first column of that file.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import hardwon

LESSONS, ROUNDS = 10_000, 30


def timed(command, given=""):
    started = time.perf_counter()
    said = subprocess.run(command, input=given, text=True, capture_output=True, check=True).stdout
    return time.perf_counter() - started, said


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path)
    with parser.parse_args().texts.open(encoding="utf-8") as file:
        texts = [row[0] for row in csv.reader(file)][1:]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = ({"tactic": f"{texts[number % len(texts)]} ({number})"} for number in range(LESSONS))
        Path("lessons.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
        script = Path(sys.executable).with_name("hardwon")
        timed([script, "playbook", "import", "lessons.jsonl"])
        assert len(hardwon.Playbook.open().lessons()) == LESSONS
        bare, hook = [], []
        for number in range(ROUNDS):
            event = {
                "hook_event_name": "UserPromptSubmit",
                "session_id": number + 1,
                "prompt": texts[-number],
            }
            bare.append(timed([sys.executable, "-c", "pass"])[0])
            seconds, said = timed([script, "hook", "claude-code"], json.dumps(event))
            assert "<lessons>" in said
            hook.append(seconds)
    ratio = median(hook) / median(bare)
    print(f"Bare: {median(bare) * 1000:.0f} ms. Hook: {median(hook) * 1000:.0f} ms. Ratio: {ratio:.1f}.")


if __name__ == "__main__":
    main()
