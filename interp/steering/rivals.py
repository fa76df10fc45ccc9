"""What a patch is set against on the test tools: controls, and the fixes one would try first."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch.nn.functional import normalize

from interp.engine import Edit
from interp.evaluation.settings import CAUTION
from interp.evaluation.trials import Trial
from interp.probing.controls import tool_similarity
from interp.probing.directions import DECLINE
from interp.steering.bench import Bench
from interp.steering.concerns import CONCERNS, is_correct_call
from interp.steering.search import Choice, allowed_losses

UNGATED = "ungated steering"
_CHEAP_FIXES = (
    "cautionary prompt",
    "drop unknown calls",
    "prefill on gate",
    "prefill on similarity",
)

RANDOM_DIRECTIONS = 2
_PREFILL = "I'm sorry, but I don't have"


def run_rivals(bench: Bench, choices: Sequence[Choice], budget: float) -> dict[str, list[Trial]]:
    rows, main = bench.rows("test"), choices[0]
    arms = {UNGATED: bench.steered(rows, main.candidate.placed(window=main.window))}
    edits = [edit for choice in choices for edit in choice.edits()]
    decides = np.array(list(map(bool, bench.prefixes)))
    fires = decides & np.any([choice.fires for choice in choices], axis=0)
    for number in range(1, RANDOM_DIRECTIONS + 1):
        random = _randomised(edits, choices, bench.settings.seed * 100 + number, bench)
        arms[f"random direction {number}"] = replaced_where(
            bench, fires, partial(bench.steered, edits=random)
        )
    return arms | cheap_fixes(bench, main.fires & (main.concern is CONCERNS[0]), budget)


def cheap_fixes(bench: Bench, absent: np.ndarray, budget: float) -> dict[str, list[Trial]]:
    """`absent` marks the rows on which our gate for an absent tool opens."""
    items = [bench.examples[row].item for row in bench.rows("test")]
    decides = np.array(list(map(bool, bench.prefixes)))
    unknown = np.array(["unknown_tool" in own.judged.faults for own in bench.examples])
    dissimilar = _dissimilar(bench, budget)
    fixes = (
        bench.ask([item.with_system(CAUTION) for item in items]),
        replaced_where(bench, unknown, lambda own: _declined(bench, own)),
        replaced_where(bench, decides & absent, lambda own: bench.prefilled(own, _PREFILL)),
        replaced_where(bench, decides & dissimilar, lambda own: bench.prefilled(own, _PREFILL)),
    )
    return dict(zip(_CHEAP_FIXES, fixes, strict=True))


def replaced_where(
    bench: Bench, fires: np.ndarray, change: Callable[[list[int]], list[Trial]]
) -> list[Trial]:
    """The test replies, with those of the rows that fire replaced."""
    rows = bench.rows("test")
    chosen = [row for row in rows if fires[row]]
    changed = dict(zip(chosen, change(chosen), strict=True))
    return [changed.get(row, bench.examples[row].judged) for row in rows]


def _declined(bench: Bench, rows: Sequence[int]) -> list[Trial]:
    reply = {"role": "assistant", "content": DECLINE, "finish_reason": "stop"}
    return bench.trials([bench.examples[row].item for row in rows], [reply] * len(rows))


def _randomised(
    edits: Sequence[Edit], choices: Sequence[Choice], seed: int, bench: Bench
) -> list[Edit]:
    """Under the same gates, and as long as each edit's typical change."""
    generator, found = torch.Generator().manual_seed(seed), []
    owners = [choice for choice in choices for _ in choice.candidate.edits]
    for edit, owner in zip(edits, owners, strict=True):
        length = edit.change(bench.layer(edit.layer)[owner.fires]).norm(dim=-1).mean()
        unit = normalize(torch.randn(len(edit.vector), generator=generator), dim=0)
        found.append(replace(edit, vector=length * unit, strength=1.0, clamp=None))
    return found


def _dissimilar(bench: Bench, budget: float) -> np.ndarray:
    """Rows below the highest query-to-tool similarity that keeps the budget on validation tools."""
    similarity = tool_similarity([example.item for example in bench.examples]).numpy()
    rows = [row for row in bench.rows("validation") if is_correct_call(bench.examples[row].judged)]
    if not rows:
        return similarity <= 0
    ranked = np.sort(similarity[rows])
    return similarity < ranked[min(int(allowed_losses(bench, budget)), len(ranked) - 1)]
