"""The tutorial for production, on the example's own files."""

import csv
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.shell import run, run_json
from support.world import DESKS, inputs_in, proposal, route, rule

import hardwon

EXAMPLE = Path(__file__).parent.parent / "examples/support_bot"
# Root's interpreter may be unreadable to others, so it imports first and then becomes an ordinary user.
AS_AN_ORDINARY_USER = """
import os, runpy, pkgutil, hardwon, bot
hardwon.Playbook, hardwon.Recorder, bot.answer("warm up", hardwon.Guidance())
if os.geteuid() == 0:
    os.setuid(65534)
assert not os.access(".", os.W_OK)
runpy.run_path("serve.py")
"""


def topic_of(text):
    return next((topic for topic in DESKS if topic in text), "other")


def test_from_tickets_to_replicas_and_back(world, playbook, monkeypatch):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    for name, value in {
        "OPENAI_BASE_URL": world.server.url,
        "OPENAI_API_KEY": "k",
        "BOT_MODEL": "bot",
    }.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(".")
    teachable = {"login", "parcel"}
    world.agent = lambda seen: route(topic_of(seen.last), seen.text)
    world.generator = lambda seen: {
        "proposals": [
            proposal(n, rule(topic))
            for n, text in enumerate(inputs_in(seen), 1)
            if (topic := topic_of(text)) in teachable
        ]
    }
    options = {"agent": "py:bot:answer", "redact": "py:privacy:redact", "model": "openai:teacher"}
    assert hardwon.learn("tickets.csv", **options).verdict == "better"
    sent = {
        model: "".join(s.text for s in world.server.seen if s.body["model"] == model)
        for model in ("bot", "teacher")
    }
    assert (
        "@example.com" in sent["bot"],
        "@example.com" in sent["teacher"],
        "[email]" in sent["teacher"],
    ) == (True, False, True)

    assert (
        "worked examples"
        in run("playbook", "export", "playbook.snapshot.json", "--format", "snapshot").stderr
    )
    guard = [
        "eval",
        "tickets.csv",
        "--snapshot",
        "playbook.snapshot.json",
        "--agent",
        "py:bot:answer",
        "--state",
        "ci",
    ]
    assert run_json(*guard, "--split", "test", "--fail-under", "0.9", expect=1)["score"] == 0.75
    guidance = hardwon.Playbook.load("playbook.snapshot.json").recall("My parcel is late")
    assert runpy.run_path("bot_pydantic_ai.py")["answer"]("My parcel is late", guidance) == "amber"

    with Path("tickets.csv").open() as file:
        tickets = [row for row in csv.DictReader(file) if row["split"] != "test"] * 10
    requests = [{"id": n, "ticket": row["input"]} for n, row in enumerate(tickets)]
    requests += [{"id": n, "desk": row["expected"]} for n, row in enumerate(tickets)]
    with tempfile.TemporaryDirectory() as image:
        for name in ("bot.py", "privacy.py", "serve.py", "playbook.snapshot.json"):
            Path(shutil.copy(name, image)).chmod(0o444)
        Path(image).chmod(0o555)
        command, given = (
            [sys.executable, "-B", "-c", AS_AN_ORDINARY_USER],
            "\n".join(map(json.dumps, requests)),
        )
        served = subprocess.run(command, cwd=image, input=given, capture_output=True, text=True)
        assert (served.returncode, len(os.listdir(image))) == (0, 4), served.stderr  # noqa: PTH208
    Path("replica.jsonl").write_text(served.stdout)
    live = run_json("traffic", "replica.jsonl")
    assert (live["verdict"], live["lessons"]["n"] + live["held_out"]["n"], len(live["versions"])) == (
        "better",
        280,
        1,
    )
    run("report", "--traffic", "replica.jsonl")
    assert "In live traffic" in Path("hardwon-report.html").read_text()

    teachable.add("invoice")
    more = [{"input": f"Copy {n} of the invoice, please", "expected": "grey"} for n in range(8)]
    world.server.seen.clear()
    learned = hardwon.learn(from_="replica.jsonl", validate=more)
    assert (learned.verdict, learned.committed) == ("better", True)
    assert {seen.last for seen in world.server.seen if seen.body["model"] == "bot"} == {
        case["input"] for case in more
    }
    assert hardwon.learn(from_="replica.jsonl", model="openai:teacher").usage.calls == 0
    stored = b"".join(file.read_bytes() for file in playbook.state.rglob("*") if file.is_file())
    assert not re.search(
        rb"customer\d+@|Order \d",
        stored + served.stdout.encode() + Path("playbook.snapshot.json").read_bytes(),
    )


def test_a_small_holdout_is_not_shown_as_zero():
    episode = {"type": "episode", "format": 1, "holdout": 0.005, "score": 1}
    rows = [episode | {"id": "a", "held_out": False}, episode | {"id": "b", "held_out": True}]
    Path("log.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    assert "With 0.5% held out" in run("traffic", "log.jsonl").stdout
