"""A scripted job: route tickets to desks that the agent cannot know until a lesson tells it."""

import json
import re

import hardwon

DESKS = {"refund": "blue", "login": "green", "parcel": "amber", "invoice": "grey"}
SPLITS = {"train": 16, "validation": 8, "test": 16}


def tickets(**sizes):
    splits = [split for split, size in (SPLITS | sizes).items() for _ in range(size)]
    topics = list(DESKS)
    return [
        {"input": f"{topics[n % 4]} ticket {n}", "expected": DESKS[topics[n % 4]], "split": split}
        for n, split in enumerate(splits)
    ]


def rule(topic):
    return f"Send {topic} matters to the {DESKS[topic]} desk."


def route(ticket, guidance):
    """The agent: it follows the first rule for the topic, unless a lesson leads it astray."""
    if "Always answer 0" in str(guidance):
        return "0"
    found = re.search(rf"Send {ticket.split()[0]} matters to the (\w+) desk", str(guidance))
    return found[1] if found else "blue"


def copies_an_example(seen):
    """The student knows only what an example with the same first word shows."""
    turns = [text for role, text in seen.messages if role != "system"]
    shown = {asked.split()[0]: answer for asked, answer in zip(turns[::2], turns[1::2], strict=False)}
    return shown.get(seen.last.split()[0], "no idea")


def proposal(episode, tactic, always=False):
    return {"episode": episode, "tactic": tactic, "section": "conventions", "always": always}


def decision(lesson, op, target=None, tactic=None):
    return {"lesson": lesson, "relation": None, "op": op, "target": target, "tactic": tactic}


def lessons_in(seen):
    """The number, standing and tactic of each lesson in a Reflector's or Curator's prompt."""
    found = re.findall(r'^Lesson (\d+)(?: \((.*?)\))?: (".*")$', _question(seen), re.MULTILINE)
    return [(int(number), standing, json.loads(tactic)) for number, standing, tactic in found]


def inputs_in(seen):
    return [json.loads(text) for text in re.findall(r"^input: (.*)$", _question(seen), re.MULTILINE)]


def role_of(seen):
    starts = {
        "generator": "You study",
        "reflector": "You rate",
        "curator": "You keep",
        "editor": "You edit an",
    }
    for role, start in starts.items():
        if seen.system.startswith(start):
            return role
    return "agent"


def _question(seen):
    return [text for role, text in seen.messages if role == "user"][1]


class World:
    """Replace any of the roles to script another behaviour."""

    ROLES = ("agent", "generator", "reflector", "curator", "editor")

    def __init__(self, server):
        self.server = server
        server.reply = lambda seen: getattr(self, role_of(seen))(seen)

    def agent(self, seen):
        return route(seen.last, seen.system)

    def generator(self, seen):
        return {
            "proposals": [proposal(n, rule(text.split()[0])) for n, text in enumerate(inputs_in(seen), 1)]
        }

    def reflector(self, seen):
        return {"reviews": [{"lesson": n, "rating": "keep", "reason": None} for n, _, _ in lessons_in(seen)]}

    def curator(self, seen):
        return {
            "decisions": [decision(n, "add") for n, standing, _ in lessons_in(seen) if "proposed" in standing]
        }

    def editor(self, seen):
        return {"edits": []}

    def asked(self, role):
        return [seen for seen in self.server.seen if role_of(seen) == role]

    def learn(self, cases=None, **options):
        return hardwon.learn(
            cases or tickets(), **{"instructions": "Route it.", **self.server.options, **options}
        )
