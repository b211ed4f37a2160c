"""What `learn` returns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from hardwon.core.data import Input, Json
from hardwon.core.gate import Gain, Verdict
from hardwon.core.usage import Usage
from hardwon.loops.learn.pairs import Pair


@dataclass(frozen=True)
class Regression:
    """A test case that the draft made worse."""

    input: Input
    expected: Json
    before: float
    after: float
    output_before: Json
    output_after: Json
    lessons: list[str]


@dataclass(frozen=True)
class HeldOut:
    """The gate's comparison, on cases that nothing was learned from."""

    n: int
    before: float
    after: float
    low: float
    high: float
    """`low` to `high` is the 95% interval of the gain."""
    independent: int
    """The cases, with those that share an input or a group counted, and averaged, as one."""
    improved: int
    regressions: list[Regression]
    errors_before: int
    errors_after: int
    """Cases that scored 0 because the agent gave no answer."""
    uses: int
    """How many runs have been judged on these cases, this one included."""
    more_cases: int | None
    """When undecided: about how many more test cases would decide, if the trend holds."""

    @classmethod
    def of(cls, pairs: Sequence[Pair], gain: Gain, uses: int) -> "HeldOut":
        regressions = [
            Regression(
                *(pair.case.input, pair.case.expected, pair.before.score, pair.after.score),
                *(pair.before.output, pair.after.output, list(pair.after.lessons)),
            )
            for pair in sorted(pairs, key=lambda pair: pair.gain)
            if pair.gain < 0
        ]
        return cls(
            *(len(pairs), gain.before, gain.after, gain.low, gain.high),
            independent=gain.n,
            improved=sum(pair.gain > 0 for pair in pairs),
            regressions=regressions,
            errors_before=sum(pair.before.error is not None for pair in pairs),
            errors_after=sum(pair.after.error is not None for pair in pairs),
            uses=uses,
            more_cases=gain.more_cases and math.ceil(gain.more_cases * len(pairs) / gain.n),
        )


@dataclass(frozen=True)
class LearnReport:
    run: str
    verdict: Verdict
    test: HeldOut | None
    """None where nothing was tested."""
    committed: bool
    """Whether the draft went live."""
    added: list[str]
    edited: list[str]
    removed: list[str]
    usage: Usage
    calls: dict[str, int]
    """Model calls by phase: training, validation and test."""
    splits: dict[str, int]
    scorer: str
    rejected: int
    """Deltas that a guard, the Reflector or held-out cases turned down."""
    skipped: int
    """Batches that were skipped because a role gave no usable reply."""
    reused: int
    """Answers and grades taken from earlier runs, because nothing that they depend on has changed."""
    stopped: str | None
    """Why the budget ended the run early, if it did."""
    next: str
    """What to do now."""
