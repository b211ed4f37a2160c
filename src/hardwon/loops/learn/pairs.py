"""The same cases answered with the starting playbook and with a draft."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from hardwon.core.episode import Episode
from hardwon.core.gate import Gain, compare
from hardwon.evaluation.cases.case import Case
from hardwon.evaluation.cases.splits import units
from hardwon.evaluation.runner import Runner
from hardwon.playbook.draft import Draft
from hardwon.playbook.lesson import Delta


@dataclass(frozen=True)
class Pair:
    case: Case
    before: Episode
    after: Episode

    @property
    def gain(self) -> float:
        return self.after.score - self.before.score

    def touched_by(self, delta: Delta) -> bool:
        return delta.id in (self.before if delta.op == "remove" else self.after).lessons


async def attempt_both(runner: Runner, cases: Sequence[Case], draft: Draft, phase: str) -> list[Pair]:
    episodes = await runner.attempt_both(cases, Draft(draft.base).recall, draft.recall, phase)
    return [Pair(case, *both) for case, both in zip(cases, episodes, strict=True)]


def gate(pairs: Sequence[Pair]) -> Gain:
    """Cases that share an input or a group rise and fall together, so each such set counts once."""
    grouped = [[pairs[index] for index in unit] for unit in units([pair.case for pair in pairs])]
    return compare(
        [fmean(pair.before.score for pair in unit) for unit in grouped],
        [fmean(pair.after.score for pair in unit) for unit in grouped],
    )


def net_harmful(draft: Draft, pairs: Sequence[Pair]) -> list[Delta]:
    """The deltas under which cases lost more than they gained."""
    deltas = draft.deltas.values()
    return [delta for delta in deltas if sum(pair.gain for pair in pairs if pair.touched_by(delta)) < 0]


def with_counts(draft: Draft, pairs: Sequence[Pair]) -> Draft:
    """The draft with each lesson's helpful and harmful counts brought up to date."""
    helped = Counter(lesson for pair in pairs if pair.gain > 0 for lesson in pair.after.lessons)
    harmed = Counter(lesson for pair in pairs if pair.gain < 0 for lesson in pair.after.lessons)
    lessons = (delta.after for delta in draft.deltas.values())
    return draft.apply(
        Delta(None, replace(one, helpful=one.helpful + helped[one.id], harmful=one.harmful + harmed[one.id]))
        for one in lessons
    )
