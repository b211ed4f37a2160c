"""Run the main job with the installed `hardwon`, on a scripted or a real model, and check the result."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

HARDWON = Path(sys.executable).with_name("hardwon")
CASES = Path("expenses/cases.csv")
LIMITS = {"answering": 96, "teaching": 192}


def scripted_reply(prompt):
    """A model that knows the answers once it has been shown any worked example."""
    if '"proposals"' in prompt:
        return '{"proposals": [], "reviews": []}'
    answers = {row["input"]: row["expected"] for row in csv.DictReader(CASES.open(encoding="utf-8"))}
    return answers[prompt.splitlines()[-1]] if re.search("^Assistant:", prompt, re.MULTILINE) else "?"


def hardwon(*arguments):
    command = [HARDWON, *arguments, "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def fewer_cases():
    """The small model is slow, and six test cases show that the test runs."""
    rows = list(csv.DictReader(CASES.open(encoding="utf-8")))
    left_out = [row for row in rows if row["split"] == "test"][6:]
    path = CASES.with_name("fewer.csv")
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row for row in rows if row not in left_out)
    return path


def with_short_replies(model):
    """Return the flags for a small model, which would go on to its limit of 1,024 tokens in many replies."""
    tables = [f'[models.{name}]\nmodel = "{model}"\nmax_tokens = {limit}\n' for name, limit in LIMITS.items()]
    Path("hardwon.toml").write_text("".join(tables))
    os.environ["XDG_STATE_HOME"] = str(Path("state").absolute())  # The trust is not to outlast this job.
    subprocess.run([HARDWON, "trust"], check=True)
    return ["--model", "teaching", "--role", "agent=answering"]


def main(model):
    scripted = model == "scripted"
    cases = CASES if scripted else fewer_cases()
    playbook = ["--playbook", "scripted" if scripted else "real"]
    script = f"cmd:{shlex.join([sys.executable, __file__, 'reply'])}"
    models = ["--model", script] if scripted else with_short_replies(model)
    method = [*models, "--recall", "relevant" if scripted else "meaning"]
    report = hardwon("learn", cases, "--instructions", "@expenses/instructions.txt", *method, *playbook)
    print(json.dumps({key: report[key] for key in ("verdict", "usage", "skipped")}))
    assert report["usage"]["calls"] > report["splits"]["train"], report
    # A model this small need not gain, and its roles may ramble. Whatever it did learn has to be tested.
    assert report["added"] or (report["skipped"] and not scripted), report
    assert not report["added"] or report["test"]["n"] == report["splits"]["test"], report
    assert report["committed"] == (report["verdict"] == "better"), report
    assert report["committed"] or not scripted, report
    if report["added"] and not report["committed"]:
        hardwon("playbook", "accept", "--run", "last", *playbook)
    scored = hardwon("eval", cases, "--split", "validation", *playbook)
    assert scored["n"] == report["splits"]["validation"], scored
    assert all(bool(case["lessons"]) == bool(report["added"]) for case in scored["cases"]), scored
    if not scripted:
        for tactic in ("Parcels go by courier.", "Give the money back within a week."):
            hardwon("playbook", "add", tactic, *playbook)
        recalled = [lesson["tactic"] for lesson in hardwon("playbook", "recall", "refund", *playbook)]
        assert "Give the money back within a week." in recalled, recalled
        assert "Parcels go by courier." not in recalled, recalled
    else:
        assert hardwon("ask", "Dana took a taxi, 42 euros", *playbook)["output"] == "travel;42.00;EUR;dana"


if __name__ == "__main__":
    print(scripted_reply(sys.stdin.read())) if sys.argv[1] == "reply" else main(sys.argv[1])
