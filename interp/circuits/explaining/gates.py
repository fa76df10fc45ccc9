"""The scores that a steering intervention's gates give to one prompt."""

from scipy.special import logit

from interp.circuits.explaining.schema import GateReading
from interp.engine import Model
from interp.engine.hooks.architecture import MLP_IN
from interp.engine.mlp_inputs import read_last_tokens
from interp.steering import Steering
from interp.steering.scoring.scores import STEERING


def read_gates(model: Model, steering: Steering, tokens: list[int]) -> list[GateReading]:
    """Read each gate at the last of `tokens`, which is the decision token."""
    parts, intervention = steering.card["parts"], steering.interventions[STEERING]
    if (neurons := intervention.neurons) and model.runtime.backend_name != "transformer-lens":
        recorded = read_last_tokens(model, [tokens], [neurons.layer], label=model.name)
        mlp_in = recorded.layer(MLP_IN, 0)
        scores, opens = neurons.probes.scores(mlp_in)[0].tolist(), neurons.opens(mlp_in)[0].tolist()
        return [
            GateReading(
                fault_type=part["concern"],
                layer=neurons.layer,
                score=score,
                threshold=threshold,
                is_open=is_open,
            )
            for part, score, threshold, is_open in zip(
                parts, scores, neurons.thresholds, opens, strict=True
            )
        ]
    recorded = model.record([tokens])
    # The edits of one fault type share a gate, and come in the order of the parts.
    gates = dict.fromkeys(edit.gate for edit in intervention.edits if edit.gate)
    gated = [part for part in parts if part["threshold"] is not None]
    readings = []
    for part, gate in zip(gated, gates, strict=True):
        stream = recorded.layer("resid_post", gate.layer)[0]
        margin = float(stream @ gate.weight.float().cpu()) + gate.bias
        threshold = float(logit(part["threshold"]))
        readings.append(
            GateReading(
                fault_type=part["concern"],
                layer=gate.layer,
                score=threshold + margin,
                threshold=threshold,
                is_open=margin > 0,
            )
        )
    return readings
