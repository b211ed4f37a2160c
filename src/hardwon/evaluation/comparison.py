"""Two candidates on the same cases, and the gate's verdict on them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from hardwon.cases.case import Case
from hardwon.cases.splits import related_groups
from hardwon.config import Config
from hardwon.core.data import Input, Json, as_text, normalise
from hardwon.core.episode import Episode, most_typical
from hardwon.core.gate import Gain, Verdict, compare, error_rate, fewest_cases, judge, stricter_by
from hardwon.core.masking import mask
from hardwon.core.text import count
from hardwon.evaluation.taught import hashes_to_remember
from hardwon.playbook import Playbook
from hardwon.run import Run
from hardwon.runs.events import Caution
from hardwon.store.cases import Side

_USES_BEFORE_WARNING = 2
_LONGEST_LABEL = 80


@dataclass(frozen=True)
class Pair:
    """One case, as two candidates had it answered.

    A refusal is never a gain. If the first side was refused, it takes the score of the second, which makes
    a tie. If only the second was, that scores 0.
    """

    case: Case
    before: Episode
    after: Episode
    stored_as: tuple[Side, Side] | None = field(default=None, compare=False)
    """Where the run's log has the two answers, once it does."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "before", to_compare_with(self.before, self.after))

    @property
    def gain(self) -> float:
        """How much the score rose."""
        return self.after.score - self.before.score


def to_compare_with(before: Episode, after: Episode) -> Episode:
    """Return `before`, with the score of `after` if it was refused, so that a refusal is never a gain."""
    return replace(before, score=after.score) if before.refused else before


@dataclass(frozen=True)
class ChangedCase:
    """A test case whose score changed."""

    input: Input
    """What the agent was asked."""
    expected: Json
    """The expected answer, if the case has one."""
    before: float
    """The score without the change."""
    after: float
    """The score with it."""
    output_before: Json
    """The answer without the change."""
    output_after: Json
    """The answer with it."""
    lessons: list[str]
    """The ids of the lessons that the agent had for the second answer."""


@dataclass(frozen=True)
class LabelScore:
    """The scores of the test cases that share one expected answer."""

    label: str
    """That answer."""
    n: int
    """How many test cases expect it."""
    before: float
    """Their mean score without the change."""
    after: float
    """Their mean score with it."""
    collapsed: bool
    """Whether the agent got it right before, and now never does or has lost most of it."""


@dataclass(frozen=True)
class HeldOut:
    """The gate's comparison, on cases that nothing was learned from."""

    n: int
    """The number of test cases."""
    before: float
    """The mean score without the change."""
    after: float
    """The mean score with it."""
    low: float
    """The lower end of the interval of the gain."""
    high: float
    """The upper end of that interval."""
    independent: int
    """The number of cases, with near-copies and those that share an input or a group counted as one."""
    improved: int
    """How many cases got better."""
    regressions: list[ChangedCase]
    """The cases that got worse, worst first."""
    errors_before: int
    """How many cases scored 0 without the change because the agent gave no answer."""
    errors_after: int
    """How many did so with the change."""
    uses: int
    """How many runs have been judged on these cases, this one included."""
    more_cases: int | None
    """If the verdict is undecided: about how many more test cases would decide, should the trend hold."""
    fixes: list[ChangedCase] = field(default_factory=list)
    """The cases that got better, best first."""
    confidence: float = 0.95
    """The level of the interval. It rises with `uses`, so that trying again finds few false gains."""
    cautious_low: float | None = None
    """The lower end of an interval that also allows for a rare large loss which these cases missed."""
    labels: list[LabelScore] = field(default_factory=list)
    """The scores for each expected answer, if those are labels. The largest loss comes first."""
    refused_before: int = 0
    """How many cases a provider refused without the change. Each counts as a tie."""
    refused_after: int = 0
    """How many it refused only with the change. Each scores 0."""


@dataclass(frozen=True)
class Comparison:
    """What two candidates made of the same cases. With no pairs, nothing was compared."""

    pairs: Sequence[Pair] = ()
    uses: int = 1
    """How many verdicts these cases have given, this one included."""

    @classmethod
    def of_repeats(cls, pairs: Sequence[Pair], cases: int) -> "Comparison":
        """Average several passes over the same cases."""
        return cls([_averaged(pairs[place::cases]) for place in range(cases)])

    @property
    def gains(self) -> list[float]:
        """The gain of each case."""
        return [pair.gain for pair in self.pairs]

    @property
    def verdict(self) -> Verdict:
        """The gate's verdict."""
        return self._gain.verdict

    def gain(self, among: int = 1) -> Gain:
        """Put the pairs through the gate, as one of `among` comparisons whose intervals hold together."""
        return self._gain if among == 1 else judge(*self._scores, among=among, use=self.uses)

    def cautious_gain(self) -> Gain:
        """Return the gain with the interval of `hardwon.compare`, which allows for a rare large loss.

        The tie of a refused case is no evidence against a loss, so it never raises the lower end.
        """
        known = Comparison([pair for pair in self.pairs if not pair.before.refused])
        samples = [self, known] if 0 < len(known.pairs) < len(self.pairs) else [self]
        gains = (compare(*sample._scores, among=stricter_by(self.uses)) for sample in samples)
        return min(gains, key=lambda gain: gain.low)

    def counting_earlier_uses(self, run: Run) -> "Comparison":
        """Return it as a loop's verdict, which is stricter if these cases have judged other runs."""
        return replace(self, uses=count_uses(run, [pair.case for pair in self.pairs])) if self.pairs else self

    @cached_property
    def _gain(self) -> Gain:
        return judge(*self._scores, use=self.uses)

    @cached_property
    def _scores(self) -> tuple[list[float], list[float]]:
        """Related cases rise and fall together, so each such set is averaged and counts once."""
        related = related_groups([pair.case for pair in self.pairs])
        groups = [[self.pairs[index] for index in group] for group in related]
        return (
            [fmean(pair.before.score for pair in group) for group in groups],
            [fmean(pair.after.score for pair in group) for group in groups],
        )

    def held_out(self, run: Run) -> HeldOut | None:
        """Return it as a run's result shows its test, and warn of any label that has collapsed."""
        if not (pairs := self.pairs):
            return None
        gain, labels = self.gain(), _label_scores(pairs)
        for label in labels:
            if label.collapsed:
                fall = (
                    f"falls from {label.before:.0%} to {label.after:.0%} on its {count(label.n, 'test case')}"
                )
                run.emit(Caution(f'The label "{label.label}" {fall}. The mean score hides that.'))
        changed = [_changed(pair) for pair in sorted(pairs, key=lambda pair: pair.gain) if pair.gain]
        return HeldOut(
            n=len(pairs),
            before=gain.before,
            after=gain.after,
            low=gain.low,
            high=gain.high,
            independent=gain.n,
            improved=sum(pair.gain > 0 for pair in pairs),
            regressions=[case for case in changed if case.after < case.before],
            fixes=[case for case in reversed(changed) if case.after > case.before],
            errors_before=sum(pair.before.error is not None for pair in pairs),
            errors_after=sum(pair.after.error is not None for pair in pairs),
            uses=self.uses,
            more_cases=gain.more_cases and math.ceil(gain.more_cases * len(pairs) / gain.n),
            confidence=1 - 2 * error_rate(self.uses),
            cautious_low=self.cautious_gain().low,
            labels=labels,
            refused_before=sum(pair.before.refused for pair in pairs),
            refused_after=sum(pair.after.refused and not pair.before.refused for pair in pairs),
        )


def advice_when_undecided(test: HeldOut | None, for_no_gain: str) -> str:
    """Say what could decide. `for_no_gain` is what to try where the scores show no trend."""
    needed = fewest_cases(stricter_by(test.uses + 1 if test else 1))
    if test and test.more_cases and test.after > test.before:
        more = f"About {count(test.more_cases, 'more test case')} would decide: add them and run it again."
        # Cases that change in both directions are a sign of noise, which repeats average away.
        if len(test.regressions) > 1 and test.improved > 1:
            return f"{more} If the agent's answers vary, --repeats 3 may decide with today's cases."
        return more
    if test is None or test.independent < needed:
        missing = needed - (test.independent if test else 0)
        return f"It takes at least {count(missing, 'more test case')} to decide: add some and run it again."
    return f"It gained nothing, so more cases are unlikely to decide. Try {for_no_gain}."


def next_use(config: Config, playbook: Playbook, cases: Sequence[Case], run: str = "") -> int:
    """Return how many runs will have been judged on these cases or their near-copies, once this one has."""
    earlier = playbook.history(config.resumed.id if config.resumed else run).case_uses("test")
    hashes = hashes_to_remember(config, cases) if earlier else []
    return 1 + max((earlier.get(hashed, 0) for hashed in hashes), default=0)


def count_uses(run: Run, cases: Sequence[Case]) -> int:
    """Return how many runs have been judged on these cases, this one included, and warn if that is many."""
    if (uses := next_use(run.config, run.playbook, cases, run.id)) > _USES_BEFORE_WARNING:
        run.emit(
            Caution(
                f"These test cases have now been used {uses} times. Every further try raises the chance "
                "of a lucky `better`, so trust a verdict on fresh cases more."
            )
        )
    return uses


def _label_scores(pairs: Sequence[Pair]) -> list[LabelScore]:
    """Expected answers are labels if they are short, and if each is shared by two cases on average."""
    by_label: defaultdict[str, list[Pair]] = defaultdict(list)
    for pair in pairs:
        expected = pair.before.expected
        if not isinstance(expected, str | int) or len(str(expected)) > _LONGEST_LABEL:
            return []
        by_label[normalise(expected)].append(pair)
    scores = []
    for group in by_label.values() if 2 <= len(by_label) <= len(pairs) / 2 else ():
        before, after = sum(pair.before.score for pair in group), sum(pair.after.score for pair in group)
        collapsed = (before > 0 and after == 0) or (before - after >= 2 and after <= before / 2)
        label = mask(as_text(group[0].before.expected))
        scores.append(LabelScore(label, len(group), before / len(group), after / len(group), collapsed))
    return sorted(scores, key=lambda score: (score.after - score.before, score.label))


def _averaged(repeats: Sequence[Pair]) -> Pair:
    """Return one pair with the mean score of each side, and the answer whose score is nearest to that."""

    def typical(episodes: Sequence[Episode]) -> Episode:
        mean = fmean(episode.score for episode in episodes)
        return replace(most_typical(episodes, mean), score=mean)

    before, after = typical([pair.before for pair in repeats]), typical([pair.after for pair in repeats])
    return Pair(repeats[0].case, before, after)


def _changed(pair: Pair) -> ChangedCase:
    old, new = pair.before, pair.after
    return ChangedCase(
        old.input, old.expected, old.score, new.score, old.output, new.output, list(new.lessons)
    )
