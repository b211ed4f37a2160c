"""The guide to `evolve`."""

import csv
import json
import re
import shutil
from pathlib import Path

from manual.reader import ROOT, following
from support.graphs import Studio, numbers, one_call
from support.projects import needs_bubblewrap, write
from support.server import Calls

import hardwon

EXAMPLE = ROOT / "examples/support_bot"
OLD = 'INSTRUCTIONS = "Route the ticket to a desk: blue, green, amber or grey. Reply with that word alone."'
IDEAS = {
    "Think first": "Ask the model to think before it answers.",
    "State the rules": "Tell the model which desk takes which topic.",
}
RULES = """INSTRUCTIONS = (
    "Route the ticket to a desk: refunds to blue, logins to green, parcels to amber, invoices to grey. "
    "Reply with that word alone."
)"""


class Router(Studio):
    """The model of the worked example. It knows the desks only if its instructions give the rules."""

    def __init__(self, server):
        self.server, server.reply = server, self.reply
        with (EXAMPLE / "tickets.csv").open() as file:
            self.desks = {row["input"]: row["expected"] for row in csv.DictReader(file)}

    def agent(self, seen):
        return self.desks[seen.last] if "refunds to blue" in seen.system else "blue"

    def proposer(self, seen):
        name = "State the rules" if "iter_1" in seen.text else "Think first"
        patch = {"intent": IDEAS[name], "targets": ["bot.py"]}
        return {"reflection": "", "thought": "", "name": name, "patch": patch, "final": True}

    def implementer(self, seen):
        new = OLD.replace("Reply", "Think first. Reply") if IDEAS["Think first"] in seen.last else RULES
        edit = Calls(("replace", {"path": "bot.py", "old": OLD, "new": new}))
        return "Done." if seen.messages[-1][0] == "tool" else edit


def follow_the_opening(page, server, programs):
    """Each agent is right on every second case, and `claude` makes it right on all."""
    studio = Studio(server)
    studio.ideas = ["good"]
    bot = "const n = require('fs').readFileSync(0, 'utf8').split(' ')[1]; console.log(n % 2 ? `v${n}` : 'no')"
    rows = "".join(f"{','.join(case.values())}\n" for case in numbers(2, 2))
    write({"cases.csv": f"input,expected,split\n{rows}", "bot.js": bot, "task.txt": "Name the number."})
    write({"bot.py": "def answer(question): ...", "prompts/route.txt": "Route it."})
    assert "May change: bot.py, prompts/route.txt." in page.run("--dry-run").stdout

    if shutil.which("node"):
        report = json.dumps({"type": "result", "subtype": "success", "result": "Done.", "usage": {}})
        write({"claude": f"#!/bin/sh\nsed -i 's/n % 2/true/' bot.js\necho '{report}'\n"}, programs)
        assert "Best:    iter_1" in page.run("claude-code").stdout
    else:
        page.skip("claude-code", "Node is not installed.")

    studio.graph = "workspace/graphs/chain-of-thought.json"
    studio.edits["good"] = [{studio.graph: one_call("good {q}")}]
    studio.agent = lambda seen: f"v{seen.last.split()[-1]}" if seen.last.startswith("good") else "no"
    studio.ideas = ["good", None]
    assert "Best:    iter_1" in page.run("chain-of-thought").stdout
    assert {seen.body["model"] for seen in studio.seen_by("agent")} == {"SMALL"}


@needs_bubblewrap
def test_from_the_example_bot_to_a_patch_and_a_further_proposal(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HARDWON_JOBS", "1")  # Each process of the bot has to import its SDK.
    with following("docs/guides/evolve.md") as page:
        follow_the_opening(page, server, tmp_path)

        monkeypatch.chdir(shutil.copytree(EXAMPLE, "support_bot"))
        monkeypatch.setenv("BOT_MODEL", "any")
        Router(server)
        patch = Path(re.search(r"Patch: +(.*)", page.run("tickets.csv").stdout)[1]).read_text()
        shown = page.block_after("This is its patch")
        assert " ".join(shown.split()) in " ".join(patch.split())
        assert "iter_3" in page.run("propose").stdout
        assert "iter_2" in page.run("--iter 2").stdout

        write({"workspace/graphs/bot.json": page.block_after("This graph")})
        server.reply = lambda seen: seen.last
        assert hardwon.ask("Hi", agent="graph:bot", **server.options).output == "Route this ticket: Hi"
