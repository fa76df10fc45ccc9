"""The scores that a steering intervention's gates give to one request."""

from collections.abc import Sequence

from scipy.special import logit

from interp.circuits.explaining.schema import GateReading
from interp.engine import Model
from interp.engine.hooks.architecture import MLP_IN
from interp.engine.mlp_inputs import read_last_tokens
from interp.steering import Steering
from interp.steering.scoring.scores import STEERING


def read_gates(
    model: Model, steering: Steering, prompt: list[int], reply: Sequence[int]
) -> list[GateReading]:
    """Read each gate where its window opens, which may be inside the unsteered `reply`."""
    intervention, tokens = steering.interventions[STEERING], [*prompt, *reply]
    parts = [part for part in steering.card["parts"] if part["threshold"] is not None]
    # The edits of one fault type share a gate, and come in the order of the parts.
    gates = list(dict.fromkeys(edit.gate for edit in intervention.edits if edit.gate))
    neurons, window = intervention.neurons, intervention.edits[0].window
    thresholds = neurons.thresholds if neurons else [logit(part["threshold"]) for part in parts]
    at = window.decision(tokens, len(prompt)) if window and gates else None
    scores: Sequence[float | None] = [None] * len(gates)
    opens = [False] * len(gates)
    # Under TransformerLens the edits stand in for the neurons, as they do when it replies.
    if at is not None and neurons and model.runtime.backend_name != "transformer-lens":
        recorded = read_last_tokens(model, [tokens[: at + 1]], [neurons.layer], label=model.name)
        mlp_in = recorded.layer(MLP_IN, 0)
        scores, opens = neurons.probes.scores(mlp_in)[0].tolist(), neurons.opens(mlp_in)[0].tolist()
    elif at is not None:
        (stream,) = model.capture([tokens[: at + 1]])["resid_post"]
        margins = [float(stream[g.layer] @ g.weight.float().cpu()) + g.bias for g in gates]
        scores = [float(low + margin) for low, margin in zip(thresholds, margins, strict=True)]
        opens = [margin > 0 for margin in margins]
    return [
        {
            "fault_type": part["concern"],
            "layer": gate.layer,
            "score": score,
            "threshold": float(threshold),
            "is_open": is_open,
        }
        for part, gate, score, threshold, is_open in zip(
            parts, gates, scores, thresholds, opens, strict=True
        )
    ]
