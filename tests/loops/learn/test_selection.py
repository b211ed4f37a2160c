import asyncio
from types import SimpleNamespace

from hardwon import Candidate, Case, Lesson
from hardwon.core.episode import Episode
from hardwon.evaluation.comparison import Comparison, Pair
from hardwon.loops.learn.guards import Guards
from hardwon.loops.learn.selection import Selection
from hardwon.playbook import Delta
from hardwon.runs.refusals import Refusals


def test_a_suspect_stays_if_the_cases_that_did_not_recall_it_lose_more():
    """Search ranks shift when a lesson goes, so its removal can reach any case."""
    cases = [Case(name) for name in ("broken", "other", "another")]
    start = Candidate()
    draft = start.apply(
        [Delta(None, Lesson("suspect", "broken")), Delta(None, Lesson("good", "other another"))]
    )

    class Scripted:
        def prompt_tokens(self, candidate, cases):
            return 0

        async def run(self, candidate, cases, phase):
            present = "suspect" in candidate.recall("broken").ids
            gains = {"broken": not present, "other": present, "another": present}
            return [
                Episode(c.input, "", float(gains[c.input]), lessons=tuple(candidate.recall(c.input).ids))
                for c in cases
            ]

        async def compare(self, before, after, cases, phase):
            return Comparison(
                list(map(Pair, cases, *[await self.run(side, cases, phase) for side in (before, after)]))
            )

    events = []
    training = SimpleNamespace(
        run=SimpleNamespace(emit=events.append, refusals=Refusals(events.append)),
        cases=[],
        evaluator=Scripted(),
        guards=Guards([], "", events.append),
        current=start,
        failures=[],
        enter=lambda phase: None,
        note_use=lambda purpose, cases: None,
    )
    selection = Selection(training)
    asyncio.run(selection.choose([[draft]], cases))
    assert selection.leader.draft.ids("add") == ["suspect", "good"]
