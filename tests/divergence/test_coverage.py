"""Intervals cover the truth about 95% of the time, on simulated tools with correlated items."""

import numpy as np
import pytest
import torch

from interp.divergence import shift
from interp.divergence.measures import MEASURES
from interp.divergence.similarity import cka_of, compact, procrustes_of
from interp.statistics.jackknife import deal_blocks, jackknife, jackknife_gap, keep_masks

TRIALS, WIDTH = 300, 48
SPECTRUM = torch.arange(1, WIDTH + 1) ** -0.7


def draw(tools, items_per_tool, change):
    def clustered():
        shared = torch.randn(tools, WIDTH).repeat_interleave(items_per_tool, 0)
        return (shared + torch.randn_like(shared) / 2) * SPECTRUM

    x = clustered() + 0.2
    return x, x + change * clustered()


def replicates(tools, items_per_tool, change, *, by_tool=True):
    x, y = draw(tools, items_per_tool, change)
    groups = [row // items_per_tool if by_tool else row for row in range(len(x))]
    blocks = deal_blocks(groups)
    keep = torch.from_numpy(keep_masks([blocks[g] for g in groups], max(blocks.values()) + 1))
    a, b = compact(x), compact(y)
    return {
        "cka": cka_of(a, b, keep, debiased=True),
        "cka_plain": cka_of(a, b, keep, debiased=False),
        "procrustes": procrustes_of(a, b, keep),
        "cosine": shift.mean_of(shift.cosines(x, y), keep),
        "relative_shift": shift.mean_of(shift.relative_shifts(x, y), keep),
        "leading_share": shift.leading_share_of(y - x, keep),
    }


def simulate(*arguments, **options):
    trials = [replicates(*arguments, **options) for _ in range(TRIALS)]
    return {name: np.stack([trial[name] for trial in trials]) for name in trials[0]}


def coverage(interval, truth):
    return np.mean((interval.low <= truth) & (truth <= interval.high))


@pytest.mark.parametrize(("tools", "change"), [(12, 0.1), (32, 0.7)])
def test_debiased_cka_covers_its_population_value_and_the_rest_their_expectation(tools, change):
    torch.manual_seed(0)
    for name, values in simulate(tools, 1, change).items():
        # Both covariances are proportional, so the population CKA has a closed form.
        truth = 1 / (1 + change**2) if name == "cka" else values[:, 0].mean()
        assert 0.9 <= coverage(jackknife(values, MEASURES[name]), truth) < 1, name


def test_intervals_must_be_over_tools_when_items_of_one_tool_are_alike():
    torch.manual_seed(0)
    covered = {}
    for by_tool in (True, False):
        values = simulate(8, 4, 0.7, by_tool=by_tool)["cka"]
        covered[by_tool] = coverage(jackknife(values, "correlation"), values[:, 0].mean())
    assert covered[True] >= 0.9
    assert covered[False] < 0.8


def test_the_gap_covers_zero_between_equal_changes_and_finds_unequal_ones():
    torch.manual_seed(0)
    first, second, larger = (simulate(24, 1, change)["cka"] for change in (0.3, 0.3, 0.9))
    assert 0.92 <= coverage(jackknife_gap(first, second), 0) < 1
    assert np.mean(jackknife_gap(larger, first).high < 0) > 0.8
