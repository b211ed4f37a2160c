"""The support tickets that most pages use, and the scripted models that route them."""

import csv
import re
import shutil
from pathlib import Path

from manual.reader import ROOT
from support.judged import LESSON, JudgedWorld, labels
from support.projects import write
from support.shell import write_cases
from support.world import DESKS, inputs_in, proposal, route, rule, tickets

EXAMPLE = ROOT / "examples/support_bot"
PROMPT = "Route the ticket to a desk: blue, green, amber or grey. Reply with that word alone.\n"
BOT = """import re

def answer(ticket, guidance):
    desks = dict(re.findall(r"Send (\\w+) matters to the (\\w+) desk", str(guidance)))
    return next((desks[word] for word in ticket.split() if word in desks), "blue")
"""


class Desks(JudgedWorld):
    """A model that needs a lesson for each desk but the blue one. It also serves `doctor` and `reflect`."""

    def __init__(self, server):
        super().__init__(server)
        self.teachable = set(DESKS)

    def reply(self, seen):
        if seen.system.startswith("You turn findings"):
            return {"insights": [{"finding": 1, "kind": "tool_failure", "insight": "Use what worked."}]}
        if seen.system.startswith("You read an agent's transcripts"):
            return {"notes": []}
        if "tools" in seen.body or "response_format" in seen.body:
            return {"colour": "green"} if '"colour"' in seen.text else {"city": "Oslo"}
        return route(_topic(seen.last), seen.system)

    def generator(self, seen):
        if "Their note:" in seen.last:
            return {"proposals": [proposal(1, LESSON)]}
        episodes = {_topic(text): n for n, text in reversed(list(enumerate(inputs_in(seen), 1)))}
        return {
            "proposals": [
                proposal(n, rule(topic)) for topic, n in episodes.items() if topic in self.teachable
            ]
        }


def _topic(ticket):
    found = re.search("|".join(DESKS), ticket)
    return found[0] if found else "other"


def copy_the_example():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)


def write_a_readers_files(**sizes):
    """Write what the pages take for granted, with as few cases as give a verdict, since each costs calls."""
    write_csv("cases.csv", tickets(**{"train": 4, "validation": 4, "test": 8} | sizes))
    write_cases(labels(train=4, validation=2, test=4), "labels.jsonl")
    write({"prompt.txt": PROMPT, "rubric.txt": "Does the reply help the customer?\n", "bot.py": BOT})


def write_csv(name, rows):
    with Path(name).open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
