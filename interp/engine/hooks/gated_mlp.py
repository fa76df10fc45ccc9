"""Finding a block's gated MLP, which computes `down(activation(gate(x)) * up(x))`."""

from dataclasses import dataclass

from torch import nn

# Every token passes through a shared expert, so it serves as well as a dense MLP.
_MLP_PATHS = (
    "mlp",
    "shared_mlp",
    "feed_forward",
    "mlp.shared_expert",
    "mlp.shared_experts",
    "feed_forward.shared_expert",
)
_PROJECTIONS = (
    ("gate_proj", "up_proj", "down_proj"),
    ("w1", "w3", "w2"),
    ("gate_up_proj", "gate_up_proj", "down_proj"),
    ("input_linear", "input_linear", "output_linear"),
)


@dataclass(frozen=True)
class GatedMlp:
    """The module paths of a gated MLP and of its three projections."""

    path: str
    gate: str
    up: str
    down: str
    neurons: int

    @property
    def up_offset(self) -> int:
        """The first row of the up projection. In a fused matrix it follows the gate's rows."""
        return self.neurons if self.gate == self.up else 0


def find_gated_mlp(block: nn.Module, block_path: str) -> GatedMlp | None:
    modules = dict(block.named_modules())
    for mlp_path in _MLP_PATHS:
        for names in _PROJECTIONS:
            parts = [modules.get(f"{mlp_path}.{name}") for name in names]
            if all(hasattr(part, "in_features") for part in parts):
                path = f"{block_path}.{mlp_path}"
                gate, up, down = (f"{path}.{name}" for name in names)
                return GatedMlp(path, gate, up, down, getattr(parts[2], "in_features"))  # noqa: B009
    return None
