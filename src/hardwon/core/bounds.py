"""Gaffke's confidence bounds for the mean of bounded values, computed without sampling.

Add the worst possible value to the sample, and average with uniformly random (Dirichlet) weights. The
lower bound is the 2.5% quantile of that average. On 0/1 scores it is the Clopper-Pearson bound, and on
their differences it decides as the exact sign test does.
"""

import math
from collections.abc import Mapping

ALPHA = 0.025
"""The chance of error on each side."""

_EXACT_STEPS = 1024
_PRECISION = 1e-7

Sample = Mapping[float, float]
"""How often each value occurred."""


def interval(sample: Sample, least: float, most: float, alpha: float = ALPHA) -> tuple[float, float]:
    """By default the 95% interval of the mean of values that lie between `least` and `most`."""
    mirrored = {-value: times for value, times in sample.items()}
    return _lower_bound(sample, least, alpha), 0.0 - _lower_bound(mirrored, -most, alpha)


def tail(sample: Sample, least: float, threshold: float) -> float:
    """The chance that the randomly weighted average is at most `threshold`."""
    terms = [
        (value - threshold, times) for value, times in [*sample.items(), (least, 1)] if value != threshold
    ]
    above = [(distance, times) for distance, times in terms if distance > 0]
    below = [(-distance, times) for distance, times in terms if distance < 0]
    if not above or not below:
        return float(not above)
    steps = sum(times for _, times in above) * sum(times for _, times in below)
    if steps <= _EXACT_STEPS and all(times == int(times) for _, times in terms):
        return _exact_tail(_spelled_out(above), _spelled_out(below))
    return _saddlepoint_tail(terms)


def _lower_bound(sample: Sample, least: float, alpha: float) -> float:
    low, high = least, max(sample, default=least)
    # The first cut is at zero, so that the bound's sign, which is the verdict, owes nothing to rounding.
    cut = 0.0 if low < 0 < high else (low + high) / 2
    while high - low > _PRECISION:
        low, high = (cut, high) if tail(sample, least, cut) < alpha else (low, cut)
        cut = (low + high) / 2
    return high if low == 0 or high == 0 else low


def _spelled_out(terms: list[tuple[float, float]]) -> list[float]:
    return [distance for distance, times in terms for _ in range(int(times))]


def _exact_tail(above: list[float], below: list[float]) -> float:
    """Dirichlet weights are scaled exponentials, so this is a race between two relays of exponential legs.

    A leg has no memory: whichever of the two running legs ends first, the other starts afresh.
    """
    chance = [1.0] * len(below)
    for up in above:
        ahead = 0.0
        for index, down in enumerate(below):
            ahead = chance[index] = (down * chance[index] + up * ahead) / (up + down)
    return chance[-1]


def _saddlepoint_tail(terms: list[tuple[float, float]]) -> float:
    """The Lugannani-Rice approximation of the same chance, in time linear in the distinct values."""
    low, high = 1 / min(scale for scale, _ in terms), 1 / max(scale for scale, _ in terms)
    point = 0.0
    for _ in range(200):  # Newton's method on the cumulant's slope, kept inside its domain.
        slope = sum(times * scale / (1 - scale * point) for scale, times in terms)
        curve = sum(times * (scale / (1 - scale * point)) ** 2 for scale, times in terms)
        if abs(slope) < 1e-10 * math.sqrt(curve):
            break
        low, high = (low, point) if slope > 0 else (point, high)
        point = step if low < (step := point - slope / curve) < high else (low + high) / 2
    exponent = sum(times * math.log1p(-scale * point) for scale, times in terms)
    if exponent < 1e-8:  # At the centre, far from any bound, the formula divides zero by zero.
        return 0.5
    w, u = math.copysign(math.sqrt(2 * exponent), point), point * math.sqrt(curve)
    return math.erfc(-w / math.sqrt(2)) / 2 + math.exp(-exponent) / math.sqrt(2 * math.pi) * (1 / w - 1 / u)
