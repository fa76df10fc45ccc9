import pytest

from interp.statistics import compare_paired
from interp.steering.report.side_effects import side_effects_table, side_effects_text


def effects(right_before, right_after, sums=32):
    before, after = ([n < right for n in range(sums)] for right in (right_before, right_after))
    change = compare_paired(before, after, range(sums)).to_json()
    return {
        "chat_kl": {"value": 0.01, "low": 0.0, "high": 0.02, "n": 16},
        "arithmetic": {"before": right_before / sums, **change},
        "transfer": {},
    }


@pytest.mark.parametrize(
    ("before", "after", "void"), [(0, 0, True), (1, 1, True), (20, 20, False), (1, 20, False)]
)
def test_a_check_gives_its_score_before_and_is_void_near_zero(before, after, void):
    measured = effects(before, after)
    for text in (side_effects_text(measured), side_effects_table({"": measured}).arithmetic[0]):
        assert f"{before} of 32" in text
        assert ("void" in text, "points" in text) == (void, not void)
