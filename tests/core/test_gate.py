import random
from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hardwon import InputError, compare
from hardwon.core.gate import likely_gain, mean_interval, smallest_gain


def paired(wins, losses, ties=0):
    return compare([0] * wins + [1] * losses + [1] * ties, [1] * wins + [0] * losses + [1] * ties)


def sign_test(wins, losses):
    return sum(comb(wins + losses, k) for k in range(losses + 1)) / 2 ** (wins + losses) < 0.025


def chance_of_better(n, before, after):
    """Exact, over every outcome of `n` cases whose two scores are independent."""
    win, loss = (1 - before) * after, before * (1 - after)
    total, losses = 0.0, 0
    for changed in range(n + 1):
        while losses <= changed and paired(changed - losses, losses).verdict == "better":
            losses += 1
        outcomes = sum(comb(changed, k) * loss**k * win ** (changed - k) for k in range(losses))
        total += comb(n, changed) * (1 - win - loss) ** (n - changed) * outcomes
    return total


def test_on_pass_or_fail_it_decides_as_the_exact_sign_test_does():
    for losses in [*range(12), 25, 40, 90, 300]:
        fewest = next(wins for wins in range(1000) if sign_test(wins, losses))
        assert paired(fewest, losses, ties=7).verdict == "better"
        assert paired(fewest - 1, losses, ties=7).verdict == "undecided"
        assert paired(losses, fewest, ties=7).verdict == "worse"


@pytest.mark.parametrize("n", [14, 50, 200])
def test_a_change_that_does_nothing_is_rarely_called_better(n):
    assert 0 < chance_of_better(n, 0.6, 0.6) <= 0.025


def test_twenty_points_on_a_hundred_cases_are_usually_found():
    assert chance_of_better(100, 0.5, 0.7) >= 0.75


def test_small_gains_cannot_hide_a_rare_large_loss():
    """A t-test calls this better, though one loss in twenty would wipe the gain out."""
    assert compare([0.95] * 20, [1.0] * 20).verdict == "undecided"


def test_the_bound_is_the_quantile_that_sampling_gives():
    chance = random.Random(0)
    for n in (8, 150):  # The exact sum, and the saddlepoint.
        before, after = ([chance.random() ** power for _ in range(n)] for power in (2, 0.5))
        gains = [b - a for a, b in zip(before, after, strict=True)] + [-1]
        means = []
        for _ in range(4000):
            weights = [chance.expovariate(1) for _ in gains]
            means.append(sum(w * g for w, g in zip(weights, gains, strict=True)) / sum(weights))
        assert compare(before, after).low == pytest.approx(sorted(means)[100], abs=0.1 / n**0.5)


def test_one_score_gets_the_clopper_pearson_interval():
    assert mean_interval([1] * 7 + [0] * 3) == pytest.approx((0.34755, 0.93326), abs=1e-4)
    assert mean_interval([0] * 10) == pytest.approx((0, 0.30850), abs=1e-4)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=80))
def test_the_interval_holds_the_gain_and_mirrors(pairs):
    before, after = zip(*pairs, strict=True)
    gain, mirrored = compare(before, after), compare(after, before)
    assert -1 <= gain.low <= gain.after - gain.before <= gain.high <= 1
    assert (gain.low, gain.high) == pytest.approx((-mirrored.high, -mirrored.low))


def test_undecided_says_how_many_more_cases_would_decide():
    more = paired(6, 2, 12).more_cases
    assert 15 <= more <= 45
    assert paired(18, 6, 36).verdict == "better"
    assert paired(3, 3, 12).more_cases is None
    assert paired(30, 0).more_cases is None


def test_the_detectable_gain_matches_the_gate():
    assert smallest_gain(5) is None
    assert smallest_gain(50) == 6 / 50
    assert (paired(6, 0, 44).verdict, paired(5, 0, 45).verdict) == ("better", "undecided")
    assert 0.1 < likely_gain(100) < likely_gain(30) < 0.5


def test_no_cases_decide_nothing():
    assert compare([], []).verdict == "undecided"


@pytest.mark.parametrize("after", [[1, 1], [1.5], [float("nan")], ["1"], [None]])
def test_bad_scores_are_refused(after):
    with pytest.raises(InputError, match="Scores"):
        compare([0], after)
