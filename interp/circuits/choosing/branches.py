"""The whole replies and the log-odds that follow the fork at a choice point, and a control.

The fork is selected for changing the outcome and the control is not, so their gap tests nothing.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from interp.circuits.choosing.schema import AlignedCurves, Branch
from interp.circuits.intervals import group_mean, interval_lists
from interp.engine import Model, Reply
from interp.engine.choice import CutReader, Fork, Located
from interp.statistics.schema import IntervalLists
from interp.verdicts import parse_reply

OFFSETS = list(range(-8, 9))
"""The cuts that are drawn, as numbers of tokens after the choice point."""
SIDES = {True: "call", False: "no call"}

ForkedReplies = Mapping[int, tuple[Fork, Reply]]
"""For some rows, a fork and what the model wrote after its first token."""


def control_fork(choice: Located) -> Fork | None:
    """The likeliest fork at another token than the choice. Where it leads plays no part."""
    elsewhere = [fork for fork in choice.forks if choice.fork and fork.cut != choice.cut]
    return max(elsewhere, key=lambda fork: fork.log_probability, default=None)


def write_branches(
    model: Model, choices: Sequence[Located], limit: int
) -> tuple[ForkedReplies, ForkedReplies]:
    """Let the model finish its reply from the fork at each choice point, and from the control."""
    kinds = [[choice.fork for choice in choices], list(map(control_fork, choices))]
    listed = [{row: fork for row, fork in enumerate(forks) if fork} for forks in kinds]
    starts = [
        choices[row].reasoning.until(fork.cut) + fork.tokens[:1]
        for forks in listed
        for row, fork in forks.items()
    ]
    replies = iter(model.generate(starts, limit) if starts else ())
    others, controls = ({row: (f, next(replies)) for row, f in forks.items()} for forks in listed)
    return others, controls


def describe_branch(model: Model, choice: Located, fork: Fork, rest: Reply, reply: str) -> Branch:
    """`reply` is the text of the written reply, with which the branch is compared."""
    reasoning, text_of = choice.reasoning, model.template.text_of
    tokens = [fork.tokens[0], *rest.token_ids]
    whole = [*reasoning.opening, *reasoning.tokens[: fork.cut], *tokens]
    answers = model.up_to("decision", reasoning.prompt, whole)
    calls, called = (bool(parse_reply(text).attempts) for text in (text_of(whole), reply))
    return {
        "cut": fork.cut,
        "log_probability": fork.log_probability,
        "text": text_of(tokens),
        "changed": calls != called if answers else None,
    }


def aligned_curves(
    reader: CutReader,
    choices: Sequence[Located],
    groups: Sequence[str],
    others: ForkedReplies,
    controls: ForkedReplies,
) -> dict[str, AlignedCurves]:
    """The mean log-odds around the choice point, for reasoning that leads to a call and the rest.

    Reasoning that ends before an offset keeps its last reading there.
    """

    def mean(tokens: Mapping[int, tuple[list[int], int]], offsets: list[int]) -> IntervalLists:
        cuts = [
            (choices[row].reasoning, branch[: max(cut + offset, 0)])
            for row, (branch, cut) in tokens.items()
            for offset in offsets
        ]
        values = np.array(np.split(np.array(reader.log_odds(cuts)), len(tokens)))
        return interval_lists(group_mean(values, [groups[row] for row in tokens]))

    def forked(branches: ForkedReplies, rows: list[int]) -> IntervalLists | None:
        tokens = {
            row: (_reasoning_of(reader, choices[row], fork, rest), fork.cut)
            for row, (fork, rest) in branches.items()
            if row in rows
        }
        return mean(tokens, [offset for offset in OFFSETS if offset > 0]) if tokens else None

    curves: dict[str, AlignedCurves] = {}
    for calls, side in SIDES.items():
        if rows := [row for row, choice in enumerate(choices) if choice.calls == calls]:
            written = {row: (choices[row].reasoning.tokens, choices[row].cut) for row in rows}
            curves[side] = {
                "n": len(rows),
                "written": mean(written, OFFSETS),
                "other": forked(others, rows),
                "control": forked(controls, rows),
            }
    return curves


def _reasoning_of(reader: CutReader, choice: Located, fork: Fork, rest: Reply) -> list[int]:
    reasoning = choice.reasoning
    tokens = [*reasoning.tokens[: fork.cut], fork.tokens[0], *rest.token_ids]
    closed = reader.split(reasoning.prompt, reasoning.opening + tokens)
    return closed.tokens if closed else tokens
