"""What a release stores, and says of it. For a new version, in `tests/`: python -m support.release"""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import hardwon
from support.server import Server
from support.shell import run, run_json, write_cases
from support.world import World, tickets

RELEASED = Path(__file__).absolute().parent.parent / "released"
QUESTIONS = [
    "playbook list --all",
    "playbook log",
    "playbook recall login",
    "playbook list --playbook waiting",
    "runs list",
    "runs export last",
    "traffic traffic.jsonl",
]


def answers():
    return {question: run_json(*question.split(), "--state", "state") for question in QUESTIONS}


def store():
    playbook = hardwon.Playbook.open("state")
    with Server() as server:
        World(server).learn(playbook=playbook)
        World(server).learn(state="state", playbook="waiting", commit=False)
    playbook.remove(playbook.add("Greet the guest.").id)
    playbook.edit(playbook.add("Name the café.").id, "Name the café once.")
    playbook.propose("Count the pallets.")
    hardwon.evaluate(write_cases(tickets()), agent="cmd:echo blue", playbook=playbook, split="test")
    hardwon.Recorder("traffic.jsonl").record("login ticket", "green", playbook.recall("login"), score=1)
    run("playbook", "export", "snapshot.json", "--format", "snapshot", "--state", "state")
    exported = run("playbook", "export", "--format", "jsonl", "--state", "state")
    Path("lessons.jsonl").write_text(exported.stdout)  # Given a file, the store would remember its path.
    Path("answers.json").write_text(json.dumps(answers()))
    playbook._database.compact()
    playbook._database.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        with contextlib.chdir(folder):
            store()
        left_out = shutil.ignore_patterns("*.db-*", ".gitignore")
        shutil.copytree(folder, RELEASED / hardwon.__version__, ignore=left_out)
