import numpy as np
import pytest
from scipy.stats import binomtest

from interp.statistics import compare_paired, estimate_mean

TRIALS = 300
LEAST_COVERAGE = 0.925  # 95%, less two standard errors of the simulation


def draw_groups(random, count, rate, correlation):
    """Groups of unequal size whose own rates vary around `rate`."""
    sizes = random.integers(1, 9, count)
    strength = 1 / correlation - 1
    rates = random.beta(rate * strength, (1 - rate) * strength, count)
    return np.repeat(rates, sizes), np.repeat(np.arange(count), sizes).tolist()


@pytest.mark.parametrize("hits", [0, 1, 12, 30])
def test_independent_items_get_the_exact_binomial_interval(hits):
    estimate = estimate_mean(np.arange(30) < hits, range(30))
    assert (estimate.low, estimate.high) == pytest.approx(binomtest(hits, 30).proportion_ci())


@pytest.mark.parametrize("values", [[0, 0, 0, 0], [0, 1, 1, 0], [1, 1, 1, 1]])
def test_copies_within_a_group_add_no_certainty(values):
    once = estimate_mean(values, range(4))
    copied = estimate_mean(np.repeat(values, 50), np.repeat(range(4), 50).tolist())
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_groups_that_agree_come_close_to_the_independent_interval():
    hits = np.random.default_rng(0).random(800) < 0.4
    grouped, single = (
        estimate_mean(hits, [n // 4 for n in range(800)]),
        estimate_mean(hits, range(800)),
    )
    assert grouped.high - grouped.low < 1.15 * (single.high - single.low)


@pytest.mark.parametrize("count", [2, 6, 60])
@pytest.mark.parametrize("rate", [0.01, 0.3, 0.95])
@pytest.mark.parametrize("correlation", [0.01, 0.4, 0.95])
def test_rate_intervals_cover(count, rate, correlation):
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(TRIALS):
        rates, groups = draw_groups(random, count, rate, correlation)
        estimate = estimate_mean(random.random(len(rates)) < rates, groups)
        covered += estimate.low <= rate <= estimate.high
    assert covered / TRIALS >= LEAST_COVERAGE


@pytest.mark.parametrize("count", [3, 40])
def test_intervals_of_skewed_means_cover(count):
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(TRIALS):
        rates, groups = draw_groups(random, count, 0.1, 0.5)
        estimate = estimate_mean(40 * rates - 20, groups, bounds=(-20, 20))
        covered += estimate.low <= -16 <= estimate.high
    assert covered / TRIALS >= LEAST_COVERAGE


@pytest.mark.parametrize(("count", "gain"), [(4, 0), (24, 0), (4, 0.3), (24, 0.3)])
def test_paired_intervals_cover_and_tests_keep_their_level(count, gain):
    random = np.random.default_rng(0)
    changes = []
    for _ in range(TRIALS):
        rates, groups = draw_groups(random, count, 0.3, 0.5)
        later = random.beta(0.3 + gain, 0.7 - gain, count)[groups]
        luck = random.random(len(rates))
        changes.append(compare_paired(luck < rates, luck < later, groups))
    assert np.mean([one.low <= gain <= one.high for one in changes]) >= LEAST_COVERAGE
    rejected = np.mean([one.p_value < 0.05 for one in changes])
    if gain == 0:
        assert rejected <= 1 - LEAST_COVERAGE
    elif count > 4:
        assert rejected > 0.6


@pytest.mark.parametrize(("up", "down"), [(0, 0), (6, 0), (8, 3), (20, 9)])
def test_with_one_item_a_group_the_test_is_mcnemars(up, down):
    before, after = [0] * up + [1] * down + [1] * 5, [1] * up + [0] * down + [1] * 5
    expected = binomtest(up, up + down).pvalue if up else 1
    estimate = compare_paired(before, after, range(len(before)))
    assert estimate.p_value == pytest.approx(expected, abs=0.006)
    assert estimate.low < estimate.value == pytest.approx((up - down) / len(before))


@pytest.mark.parametrize("values", [[], [1.5], [float("nan")]])
def test_values_out_of_bounds_are_refused(values):
    with pytest.raises(ValueError, match="within"):
        estimate_mean(values, range(len(values)))
