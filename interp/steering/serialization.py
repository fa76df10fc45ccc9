"""Turning interventions into the tensors and plain data of a steering file, and back."""

from collections.abc import Mapping

from torch import Tensor

from interp.engine import Edit
from interp.engine.hooks import Gate, LowRank, Window, checked_edits
from interp.engine.schema import FittedModelInfo
from interp.errors import InterpError
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.intervention import Intervention
from interp.steering.schema import InterventionLayout, WindowLayout


def pack(
    interventions: Mapping[str, Intervention],
) -> tuple[dict[str, InterventionLayout], dict[str, Tensor]]:
    """Split each intervention into a layout, which is plain data, and named tensors."""
    tensors: dict[str, Tensor] = {}
    layouts: dict[str, InterventionLayout] = {}
    for name, intervention in interventions.items():
        edits = intervention.edits
        gates = list(dict.fromkeys(edit.gate for edit in edits if edit.gate))
        tensors |= {f"{name}/gate/{n}": gate.weight for n, gate in enumerate(gates)}
        tensors |= {f"{name}/vector/{n}": edit.vector for n, edit in enumerate(edits)}
        for n, part in enumerate(intervention.low_rank):
            tensors |= {f"{name}/down/{n}": part.down, f"{name}/up/{n}": part.up}
        layouts[name] = {
            "gates": [{"layer": gate.layer, "bias": gate.bias} for gate in gates],
            "edits": [
                {
                    "layer": edit.layer,
                    "strength": edit.strength,
                    "clamp": edit.clamp,
                    "window": _pack_window(edit.window) if edit.window else None,
                    "gate": gates.index(edit.gate) if edit.gate else None,
                }
                for edit in edits
            ],
            "modules": [part.module for part in intervention.low_rank],
        }
        if intervention.neurons:
            layouts[name]["neurons"], packed = intervention.neurons.pack()
            tensors |= {f"{name}/neurons/{key}": tensor for key, tensor in packed.items()}
    return layouts, tensors


def unpack(
    layouts: Mapping[str, InterventionLayout],
    tensors: Mapping[str, Tensor],
    model_info: FittedModelInfo,
) -> dict[str, Intervention]:
    """Undo `pack`. It raises `ValueError` if the tensors do not fit the model's shape."""
    interventions = {}
    for name, layout in layouts.items():
        gates = [
            Gate(**gate, weight=tensors[f"{name}/gate/{n}"])
            for n, gate in enumerate(layout["gates"])
        ]
        edits = [
            Edit(
                layer=edit["layer"],
                vector=tensors[f"{name}/vector/{n}"],
                strength=float(edit["strength"]),
                clamp=edit["clamp"],
                window=_unpack_window(edit["window"]) if edit["window"] else None,
                gate=None if edit["gate"] is None else gates[edit["gate"]],
            )
            for n, edit in enumerate(layout["edits"])
        ]
        try:
            if checked_edits(edits, model_info["layers"], model_info["width"]) != tuple(edits):
                raise ValueError("an edit or a gate has a negative layer")
        except InterpError as error:
            raise ValueError(str(error)) from error
        parts = [
            LowRank(module, tensors[f"{name}/down/{n}"], tensors[f"{name}/up/{n}"])
            for n, module in enumerate(layout["modules"])
        ]
        neurons, prefix = None, f"{name}/neurons/"
        if "neurons" in layout:
            packed = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
            neurons = GateNeurons.unpack(layout["neurons"], packed, model_info["width"])
        interventions[name] = Intervention(edits, parts, neurons)
    return interventions


def _pack_window(window: Window) -> WindowLayout:
    return {"tokens": window.tokens, "endings": list(map(list, window.endings))}


def _unpack_window(layout: WindowLayout) -> Window:
    return Window(layout["tokens"], tuple(map(tuple, layout["endings"])))
