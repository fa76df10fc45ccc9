"""What an engine can run of a patch is another intervention, and is tuned as one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import torch

from interp.engine import Edit, Model
from interp.engine.edits import LowRank
from interp.probing.openings import readout_of
from interp.steering.bench import Bench
from interp.steering.candidates import Evidence, additions_everywhere
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.concerns import is_correct_call, is_right
from interp.steering.low_rank import fit_low_rank
from interp.steering.scores import STEERING
from interp.steering.screening import opening_log_odds
from interp.steering.search import Choice, allowed_losses, faulty_rows, right_openings

ADDITIVE, LORA = "control vector", "LoRA"

_SCREENED_OF_A_KIND = 12
_FINALISTS = 2
_LORA_STRENGTHS = (0.7, 1.2, 2.0)


@dataclass(frozen=True)
class Intervention:
    edits: Sequence[Edit] = ()
    low_rank: Sequence[LowRank] = ()
    neurons: GateNeurons | None = None
    """Where the gate is compiled, these are the fix, and `edits` stand in for them under hooks."""

    @contextmanager
    def on(self, model: Model) -> Iterator[Sequence[Edit]]:
        """Change the model's weights for a while, and yield the edits that go with that."""
        with model.machine.adapted(self.neurons.low_rank() if self.neurons else self.low_rank):
            yield () if self.neurons else self.edits


def interventions_of(neurons: GateNeurons) -> dict[str, Intervention]:
    return {
        STEERING: Intervention(neurons.edits(), neurons=neurons),
        LORA: Intervention(low_rank=neurons.low_rank()),
    }


def tune_additive(bench: Bench, choices: Sequence[Choice], budget: float) -> Intervention | None:
    """One vector on every token, with no gate: a llama.cpp control vector, or vllm-lens's."""
    main, depth = choices[0], bench.activations.layers
    # llama.cpp cannot add to the first block's output, and skips rows in the last one.
    middle = main.detector.gate.layer
    layers = sorted({min(max(at, 1), depth - 2) for at in (middle - depth // 8, middle)} - {0, -1})
    candidates = additions_everywhere(Evidence.of(bench, main.concern), layers)
    return _tune(bench, main, [Intervention(edits=own.edits) for own in candidates], budget)


def tune_lora(bench: Bench, choices: Sequence[Choice], budget: float) -> Intervention | None:
    parts = fit_low_rank(bench, choices)
    options = [
        Intervention(low_rank=[replace(part, up=strength * part.up) for part in parts])
        for strength in (_LORA_STRENGTHS if parts else ())
    ]
    return _tune(bench, choices[0], options, budget)


def _tune(
    bench: Bench, main: Choice, options: Sequence[Intervention], budget: float
) -> Intervention | None:
    """The first finalist that helps within the budget, or else the one that loses fewest calls."""
    rows = bench.rows("validation")
    before, allowed = bench.unsteered(rows), allowed_losses(bench, budget)

    def outcome(option: Intervention) -> tuple[float, int]:
        with option.on(bench.model) as edits:
            pairs = list(zip(before, bench.steered(rows, edits), strict=True))
        lost = sum(is_correct_call(old) > is_correct_call(new) for old, new in pairs)
        return -max(lost - allowed, 0), sum(is_right(new) - is_right(old) for old, new in pairs)

    openings = right_openings(bench, main.concern)
    correct = [r for r in rows if bench.prefixes[r] and is_correct_call(bench.examples[r].judged)]
    faulty, calls = (
        [bench.prefixes[row] for row in bench.draw(own, _SCREENED_OF_A_KIND)]
        for own in (faulty_rows(bench, main.concern, rows), correct)
    )
    ranked = sorted(options, key=lambda own: -promise(bench.model, own, faulty, calls, openings))
    tried = []
    for option in ranked[:_FINALISTS]:
        tried.append((outcome(option), option))
        if tried[-1][0] > (0, 0):
            break
    return max(tried, key=lambda own: own[0])[1] if tried else None


def promise(
    model: Model,
    option: Intervention,
    faulty: Sequence[list[int]],
    calls: Sequence[list[int]],
    openings: list[int],
) -> float:
    """By the first token alone: faults fixed, less a multiple of the calls turned away."""
    with option.on(model) as edits:
        seen = model.record([*faulty, *calls], edit=edits)
    last = seen.layer("resid_post", seen.layers - 1)
    chances = opening_log_odds(readout_of(model), last, openings).sigmoid()
    fixed, refused = torch.split(chances, [len(faulty), len(calls)])
    return float(np.nan_to_num(float(fixed.mean())) - 3 * np.nan_to_num(float(refused.mean())))
