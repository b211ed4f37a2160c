"""What `learn` gains with a teacher, on the test split of public tasks.

    python benchmarks/teacher.py DATA WORK TASK:SETUP... [--model SPEC] [--teacher SPEC] [--jobs N]

DATA holds a folder for each task, with `instructions.txt` and a `cases.*` file. Each run has its own state
folder in WORK, so the same command again resumes what is unfinished, and prints all that is done.
"""

import argparse
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path

import hardwon
from hardwon.core.gate import judge
from hardwon.store.runs import RunStore

SETUPS = {
    "defaults": {},
    "all": {"strategies": ["lessons", "examples", "instructions"]},
    "written": {"strategies": ["lessons", "instructions"]},
    "examples": {"examples": "only"},
}
STUDENT_ROLES = ("agent", "judge")


def learn(name, cases, work, **options):
    """Run or resume one `learn`, and save what the tables need."""
    if (saved := work / f"{name}.json").exists():
        return json.loads(saved.read_text("utf-8"))
    playbook = hardwon.Playbook.open(work / name)
    runs = RunStore(playbook.database)
    resume = "last" if runs.latest(1) else None
    report = hardwon.learn(cases, playbook=playbook, resume=resume, timeout="2h", on_event=show, **options)
    if report.stopped:
        raise SystemExit(report.stopped)
    spent = Counter()
    for role, usage in runs.usage_by_role(report.run).items():
        side = "student" if role in STUDENT_ROLES else "teacher"
        spent.update({f"{side} calls": usage.calls, f"{side} tokens": usage.tokens})
    after = {
        json.dumps(row["input"]): row["score"]
        for row in runs.scores(report.run)
        if row["phase"] == "test, after"
    }
    result = {"name": name, "report": asdict(report), "spent": spent, "after": after}
    saved.write_text(json.dumps(result), "utf-8")
    return result


def show(event):
    if event.stored and event.kind != "delta_rejected":
        print(event, flush=True)


def row(result):
    report, spent = result["report"], Counter(result["spent"])
    chosen = next(candidate for candidate in report["candidates"] if candidate["chosen"])
    scores = "not tested | |"
    if test := report["test"]:
        gain = points(test["after"] - test["before"], test["low"], test["high"])
        scores = f"{test['before']:.1%} to {test['after']:.1%} of {test['n']} | {gain} |"
    teacher = f"{spent['teacher calls']} calls, {spent['teacher tokens']:,}"
    return (
        f"| {result['name']} | {scores} `{report['verdict']}` | {chosen['name']} | "
        f"{chosen['prompt_tokens']:,} | {teacher} | {spent['student tokens']:,} |"
    )


def points(gain, low, high):
    return f"{gain * 100:+.1f} ({low * 100:+.1f} to {high * 100:+.1f})"


def leads(results):
    """Pair all three strategies with examples alone, task by task and pooled."""
    pooled = []
    for name, result in results.items():
        rival = results.get(name.replace("-all", "-examples"))
        if name.endswith("-all") and rival and rival["after"] and result["after"]:
            pairs = [(rival["after"][case], score) for case, score in result["after"].items()]
            pooled += pairs
            yield name.removesuffix("-all"), judge(*zip(*pairs, strict=True))
    if pooled:
        yield "pooled", judge(*zip(*pooled, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("runs", nargs="*", metavar="TASK:SETUP", help=f"SETUP is one of {', '.join(SETUPS)}")
    for option in ("--model", "--teacher", "--jobs"):
        parser.add_argument(option)
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    for task, _, setup in (run.partition(":") for run in given.runs):
        [cases] = (given.data / task).glob("cases.*")
        instructions = (given.data / task / "instructions.txt").read_text("utf-8").strip()
        models = {"model": given.model, "teacher": given.teacher, "jobs": given.jobs}
        learn(f"{task}-{setup}", cases, given.work, instructions=instructions, **models, **SETUPS[setup])
    results = {file.stem: json.loads(file.read_text("utf-8")) for file in sorted(given.work.glob("*.json"))}
    print("| Run | Test score | Gain | Verdict | Chosen | Prompt tokens | Teacher | Student's tokens |")
    print("|---|---|---|---|---|---|---|---|", *map(row, results.values()), sep="\n")
    for name, gain in leads(results):
        lead = points(gain.after - gain.before, gain.low, gain.high)
        print(f"The lead of all three strategies over examples alone, {name}: {lead} on {gain.n} cases")


if __name__ == "__main__":
    main()
