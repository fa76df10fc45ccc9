"""Interventions as tensors and plain data, for our own file format."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from interp.engine import Edit
from interp.engine.hooks import Gate, LowRank, Window, checked_edits
from interp.errors import InterpError
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.export.tuning import Intervention


def pack(interventions: Mapping[str, Intervention]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    tensors: dict[str, Tensor] = {}
    layout = {}
    for name, own in interventions.items():
        gates = list(dict.fromkeys(edit.gate for edit in own.edits if edit.gate))
        tensors |= {f"{name}/gate/{n}": gate.weight for n, gate in enumerate(gates)}
        tensors |= {f"{name}/vector/{n}": edit.vector for n, edit in enumerate(own.edits)}
        for n, part in enumerate(own.low_rank):
            tensors |= {f"{name}/down/{n}": part.down, f"{name}/up/{n}": part.up}
        layout[name] = {
            "gates": [{"layer": gate.layer, "bias": gate.bias} for gate in gates],
            "edits": [
                {
                    "layer": edit.layer,
                    "strength": edit.strength,
                    "clamp": edit.clamp,
                    "window": edit.window and vars(edit.window),
                    "gate": gates.index(edit.gate) if edit.gate else None,
                }
                for edit in own.edits
            ],
            "modules": [part.module for part in own.low_rank],
        }
        if own.neurons:
            layout[name]["neurons"], packed = own.neurons.pack()
            tensors |= {f"{name}/neurons/{key}": tensor for key, tensor in packed.items()}
    return layout, tensors


def unpack(
    layout: Mapping[str, Any], tensors: Mapping[str, Tensor], model: Mapping[str, Any]
) -> dict[str, Intervention]:
    found = {}
    for name, own in layout.items():
        gates = [
            Gate(**gate, weight=tensors[f"{name}/gate/{n}"]) for n, gate in enumerate(own["gates"])
        ]
        edits = [
            Edit(
                layer=edit["layer"],
                vector=tensors[f"{name}/vector/{n}"],
                strength=float(edit["strength"]),
                clamp=edit["clamp"],
                window=edit["window"] and _window(**edit["window"]),
                gate=None if edit["gate"] is None else gates[edit["gate"]],
            )
            for n, edit in enumerate(own["edits"])
        ]
        try:
            checked_edits(edits, model["layers"], model["width"])
        except InterpError as error:
            raise ValueError(str(error)) from error
        parts = [
            LowRank(module, tensors[f"{name}/down/{n}"], tensors[f"{name}/up/{n}"])
            for n, module in enumerate(own["modules"])
        ]
        neurons, prefix = None, f"{name}/neurons/"
        if "neurons" in own:
            packed = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            neurons = GateNeurons.unpack(own["neurons"], packed, model["width"])
        found[name] = Intervention(edits, parts, neurons)
    return found


def _window(tokens: int | None, endings: list[list[int]]) -> Window:
    return Window(tokens, tuple(map(tuple, endings)))
