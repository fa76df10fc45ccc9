"""Putting the checks for side effects into words, each with its score before the change."""

from collections.abc import Mapping

import pandas as pd

from interp.reports.intervals import format_interval, points_text, sign_of
from interp.steering.schema import ScoreChange, SideEffects

_FEWEST_BEFORE = 6
"""With fewer, even the loss of every one would not reach p < 0.05 in the paired test."""
_LOWEST_SHARE_BEFORE = 0.05


def is_void(change: ScoreChange) -> bool:
    """Whether a score began too near 0 for the lack of a clear change to mean anything."""
    near_zero = _count_before(change) < _FEWEST_BEFORE or change["before"] < _LOWEST_SHARE_BEFORE
    return near_zero and not sign_of(change)


def side_effects_text(effects: SideEffects) -> str:
    sums = effects["arithmetic"]
    chat = f"On plain chat its KL is {format_interval(effects['chat_kl'], '.3f')} nats a token."
    before = f"{_count_before(sums)} of {sums['n']} sums right without it"
    if is_void(sums):
        return (
            f"{chat} The check on arithmetic is void, because the model gets only {before}, which "
            "is too few for harm to show."
        )
    return f"{chat} The model gets {before}, and that accuracy moves by {points_text(sums)}."


def side_effects_table(by_remedy: Mapping[str, SideEffects]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "remedy": remedy,
            "KL on chat": format_interval(effects["chat_kl"], ".3f"),
            "arithmetic": _cell(effects["arithmetic"]),
            **{name: _cell(change) for name, change in effects["transfer"].items()},
        }
        for remedy, effects in by_remedy.items()
    )


def _cell(change: ScoreChange) -> str:
    outcome = "too few to test (void)" if is_void(change) else points_text(change)
    return f"{_count_before(change)} of {change['n']} before, {outcome}"


def _count_before(change: ScoreChange) -> int:
    return round(change["before"] * change["n"])
