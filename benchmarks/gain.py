"""The held-out gain of `learn` on a real model, beside three baselines.

    python benchmarks/gain.py DATA_FOLDER banking slots [--model SPEC]

Each task is a folder with `cases.*` (with a split column) and `instructions.txt`. Stop it at any time:
the same command goes on from where it was.
"""

import argparse
import json
import re
import sqlite3
import sys
import time
from pathlib import Path

import hardwon
from hardwon.core.data import as_text
from hardwon.evaluation.cases.read import read_cases
from hardwon.runs.history import History
from hardwon.state.database import Database


def nearest_finder(training):
    """Plain BM25 over the training inputs, owing nothing to Hardwon's own recall."""
    index = sqlite3.connect(":memory:", check_same_thread=False)
    index.execute("CREATE VIRTUAL TABLE cases USING fts5 (input, tokenize = 'porter unicode61')")
    index.executemany("INSERT INTO cases (rowid, input) VALUES (?, ?)", enumerate(c.input for c in training))

    def nearest(text, k):
        query = " OR ".join(f'"{word}"' for word in sorted(set(re.findall(r"\w+", text.lower())))) or '""'
        rows = index.execute("SELECT rowid FROM cases WHERE cases MATCH ? ORDER BY rank", (query,))
        order = dict.fromkeys([*(row for (row,) in rows), *range(len(training))])
        return [training[row] for row in order][:k]

    return nearest


def with_examples(case, examples):
    turns = [
        {"role": role, "content": as_text(content)}
        for example in reversed(examples)
        for role, content in (("user", example.input), ("assistant", example.expected))
    ]
    return hardwon.Case([*turns, {"role": "user", "content": case.input}], case.expected)


def log(event):
    print(time.strftime("%H:%M:%S"), event, file=sys.stderr, flush=True)


def measure(folder, state, model):
    cases = read_cases(next(folder.glob("cases.*")))
    instructions = (folder / "instructions.txt").read_text().strip()
    common = {"instructions": instructions, "model": model, "state": state, "on_event": log}
    earlier = [run for run in History(Database(state)).latest(1000) if run.command == "learn"]
    report = hardwon.learn(cases, resume=earlier[0].id if earlier else None, **common)

    test = [case for case in cases if case.split == "test"]
    nearest = nearest_finder([case for case in cases if case.split == "train"])
    # The first two cost nothing: they reuse the answers that `learn` got.
    arms = {
        "learn": hardwon.evaluate(test, **common),
        "no playbook": hardwon.evaluate(test, lessons=False, **common),
        "3 nearest as examples": hardwon.evaluate(
            [with_examples(case, nearest(case.input, 3)) for case in test], lessons=False, **common
        ),
        "nearest answer copied": hardwon.evaluate(
            test, agent=lambda text: nearest(text, 1)[0].expected, lessons=False, **common
        ),
    }
    return report, arms


def show(task, report, arms):
    print(f"\n## {task}: {report.verdict}\n")
    print("| Arm | Test score | 95% interval | `learn` minus this arm | 95% interval | Verdict |")
    print("|---|---|---|---|---|---|")
    ours = [episode.score for episode in arms["learn"].cases]
    for name, arm in arms.items():
        gain = hardwon.compare([episode.score for episode in arm.cases], ours)
        against = f"{gain.after - gain.before:+.1%} | {gain.low:+.1%} to {gain.high:+.1%} | {gain.verdict}"
        print(f"| {name} | {arm.score:.1%} | {arm.low:.1%} to {arm.high:.1%} | {against} |")
    facts = {
        "splits": report.splits,
        "calls": report.calls,
        "calls per training case": round(report.calls["training"] / report.splits["train"], 2),
        "lessons": len(report.added),
        "cases worse": report.test and len(report.test.regressions),
        "usage": str(report.usage),
    }
    print(f"\n{json.dumps(facts)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--model", default="local")
    parser.add_argument("--state", type=Path, default=Path(__file__).parent / ".state")
    arguments = parser.parse_args()
    for task in arguments.tasks:
        state = arguments.state / re.sub(r"\W+", "-", f"{task}-{arguments.model}")
        show(task, *measure(arguments.data / task, state.absolute(), arguments.model))


if __name__ == "__main__":
    main()
