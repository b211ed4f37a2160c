"""The gate: one paired comparison that decides whether a change made things better."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal

from hardwon.core import sign_flip
from hardwon.core.bounds import ALPHA, interval, tail
from hardwon.core.errors import InputError

Verdict = Literal["better", "worse", "undecided"]


@dataclass(frozen=True)
class Gain:
    """Mean scores on the same `n` cases, and the 95% interval of their difference."""

    n: int
    """The number of cases."""
    before: float
    """The mean of the first scores."""
    after: float
    """The mean of the second scores."""
    low: float
    """The lower end of the interval."""
    high: float
    """The upper end of the interval."""
    more_cases: int | None = None
    """When undecided: about how many more cases like these would decide. None if there is no trend."""

    @property
    def verdict(self) -> Verdict:
        """`better` if the whole interval is above zero, `worse` if it is below, and else `undecided`."""
        return "better" if self.low > 0 else "worse" if self.high < 0 else "undecided"


def compare(before: Iterable[float], after: Iterable[float], *, among: int = 1) -> Gain:
    """Compare scores from 0 to 1, paired by position. It holds for any number of cases.

    `among` widens the interval, so that the intervals of that many comparisons hold together.
    """
    if among < 1:
        raise InputError(f"`among` counts comparisons, so it is at least 1, not {among}.")
    old, new = _scores(before, "before"), _scores(after, "after")
    if len(old) != len(new):
        raise InputError(f"Scores are compared in pairs, but before has {len(old)} and after has {len(new)}.")
    if not old:
        return Gain(0, 0.0, 0.0, -1.0, 1.0)
    gains = Counter(b - a for a, b in zip(old, new, strict=True))
    low, high = interval(gains, -1.0, 1.0, ALPHA / among)
    more = _more_cases(gains, ALPHA) if low <= 0 <= high and among == 1 else None
    return Gain(len(old), fmean(old), fmean(new), low, high, more)


def judge(before: Sequence[float], after: Sequence[float], *, among: int = 1, use: int = 1) -> Gain:
    """Give a loop's verdict. `use` counts the verdicts that these cases have given, this one included.

    Where every case gains or loses all or nothing, the interval is that of `compare`. Partial gains get the
    sign-flip test, which finds far smaller ones.
    """
    gains = [round(new - old, 12) for old, new in zip(before, after, strict=True)]
    if not gains:
        return compare([], [])
    whole, alpha = all(gain in (-1, 0, 1) for gain in gains), error_rate(use) / among
    low, high = interval(Counter(gains), -1.0, 1.0, alpha) if whole else sign_flip.interval(gains, alpha)
    more = None
    if low <= 0 <= high and among == 1:  # The run with more cases will be the next use of these.
        more = (
            _more_cases(Counter(gains), error_rate(use + 1))
            if whole
            else _more_graded(gains, error_rate(use + 1))
        )
    return Gain(len(gains), fmean(before), fmean(after), low, high, more)


def error_rate(use: int) -> float:
    """Return the chance of a false `better` that a verdict may have, by how often its cases have judged.

    It is 2.5%, then a third, a fifth, a seventh and a ninth of that, so five tries stay under 5% together.
    """
    return ALPHA / stricter_by(use)


def stricter_by(use: int) -> int:
    """Return the number of comparisons that a later use of the same test cases counts as."""
    return 2 * use - 1


def mean_interval(scores: Iterable[float]) -> tuple[float, float]:
    """Return the 95% interval of one mean score."""
    return interval(Counter(scores), 0.0, 1.0)


def fewest_cases(among: int) -> int:
    """Return how many cases have to get better, with none worse, for a verdict. Fewer could be luck."""
    return math.ceil(-math.log2(ALPHA / among))


def smallest_gain(n: int, among: int = 1) -> float | None:
    """Return the least gain in pass rate that `n` cases can show when none gets worse, if there is one."""
    return fewest_cases(among) / n if n >= fewest_cases(among) else None


def likely_gain(n: int, among: int = 1) -> float | None:
    """Return the gain that `n` cases show four times in five, if one case in twenty gets worse meanwhile."""
    z = NormalDist().inv_cdf(1 - ALPHA / among)
    for points in range(1, 91):
        gain, changed = points / 100, points / 100 + 0.1
        # The normal approximation to the power of the sign test, with a continuity correction.
        if gain * n - 1 >= math.sqrt(n) * (z * math.sqrt(changed) + 0.84 * math.sqrt(changed - gain**2)):
            return gain
    return None


def _more_cases(gains: Counter[float], alpha: float) -> int | None:
    trend = math.fsum(gain * times for gain, times in gains.items())
    if abs(trend) < 1e-9:
        return None
    toward = {math.copysign(1, trend) * gain: times for gain, times in gains.items()}
    n, scale = gains.total(), 1.0
    while tail({gain: times * scale for gain, times in toward.items()}, -1.0, 0.0) >= alpha:
        scale *= 1.05
        if scale * n > 1e6:
            return None
    return max(1, math.ceil(n * (scale - 1)))


def _more_graded(gains: Sequence[float], alpha: float) -> int | None:
    """This uses the normal approximation to the sign-flip test, which also needs enough cases that change."""
    if abs(trend := math.fsum(gains)) < 1e-9:
        return None
    needed = (NormalDist().inv_cdf(1 - alpha) * math.hypot(*gains) / trend) ** 2
    scale = max(needed, math.ceil(-math.log2(alpha)) / sum(map(bool, gains)))
    return max(1, math.ceil(len(gains) * (scale - 1))) if scale * len(gains) <= 1e6 else None


def _scores(values: Iterable[float], name: str) -> list[float]:
    scores = []
    for position, value in enumerate(values):
        if not (hasattr(value, "__float__") and 0 <= float(value) <= 1):
            raise InputError(f"Scores are numbers from 0 to 1, but {name}[{position}] is {value!r}.")
        scores.append(float(value))
    return scores
