"""The reference of trace exports, on three traces with ratings."""

import json
from pathlib import Path

from manual.reader import following
from support.traces import langfuse, score
from support.transcripts import write_lines
from support.world import World, rule

STARS = {"refund": 5, "login": 1, "parcel": 4}


def inputs(text):
    return [json.loads(line)["input"].split()[0] for line in text.splitlines()]


def test_an_export_gives_cases_labels_and_lessons(server, playbook):
    World(server)
    traces = [langfuse(topic, f"{topic} ticket", "blue", [score("stars", n)]) for topic, n in STARS.items()]
    write_lines("export/traces.jsonl", traces)
    write_lines("traces.jsonl", [trace | {"scores": []} for trace in traces])
    write_lines("scores.jsonl", [trace["scores"][0] for trace in traces])
    with following("docs/reference/traces.md") as page:
        assert "stars: 1" in page.run("hardwon reflect").stdout
        assert inputs(page.run("--with-expected").stdout) == ["refund"]
    made = [inputs(Path(f"{name}.jsonl").read_text()) for name in ("cases", "hard", "labels")]
    assert made == [list(STARS), ["login"], ["refund", "login"]]
    assert [lesson.tactic for lesson in playbook.lessons()] == [rule("login")]
