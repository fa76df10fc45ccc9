"""A change to a model, as edits to its activations, as a LoRA, or as rewritten neurons."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from interp.engine import Edit, Model
from interp.engine.hooks import LowRank
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.scoring.scores import STEERING

ADDITIVE, LORA = "control vector", "LoRA"
"""The names of the exported forms, which are stored and scored beside the intervention itself."""


@dataclass(frozen=True)
class Intervention:
    """One form of a steering intervention, ready to be applied to a model."""

    edits: Sequence[Edit] = ()
    low_rank: Sequence[LowRank] = ()
    neurons: GateNeurons | None = None
    """The compiled gates, if there are any. `edits` then only approximate them under hooks."""

    @contextmanager
    def on(self, model: Model) -> Iterator[Sequence[Edit]]:
        """Change the model's weights within a `with` block, and yield the edits to run with."""
        with model.runtime.with_lora(self.neurons.low_rank() if self.neurons else self.low_rank):
            yield () if self.neurons else self.edits


def interventions_of(neurons: GateNeurons) -> dict[str, Intervention]:
    """The two forms of compiled gates, by name: the neurons, and the same change as a LoRA."""
    return {
        STEERING: Intervention(neurons.edits(), neurons=neurons),
        LORA: Intervention(low_rank=neurons.low_rank()),
    }
