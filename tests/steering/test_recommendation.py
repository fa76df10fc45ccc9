"""The sentence on a gate that catches too little gives the true reason."""

import pytest

from interp.steering.report.recommendation import shortfalls


def sentence(call_scores, threshold, budget):
    """For a gate that catches 85% of its fault at a threshold of -1 in log-odds."""
    gate = {"fault": "absent tool", "fault_scores": [-2.5, 7.5], "call_scores": call_scores}
    card = {
        "settings": {"budget": budget},
        "search": {},
        "parts": [{"concern": "absent tool", "recall": 0.6, "threshold": threshold}],
        "compiled": {"gates": [gate]},
    }
    (only,) = shortfalls(card)
    return only


@pytest.mark.parametrize(
    ("threshold", "reason"), [(0.5, "below one half"), (0.9, "raised to let other legitimate")]
)
def test_the_budget_is_not_blamed_where_more_recall_would_cost_no_train_call(threshold, reason):
    text = sentence([-9.0, -5.0], threshold, budget=2)
    assert reason in text
    assert "about 0%" not in text
    assert "cannot be wholly fixed within the budget" not in text


def test_a_small_cost_that_breaks_the_budget_is_not_rounded_to_nothing():
    text = sentence([-100.8, -0.8], 0.5, budget=0)
    assert "cannot be wholly fixed within the budget" in text
    assert "it would open on under 1% of legitimate calls" in text
