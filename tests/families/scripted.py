"""Making a random model give a set reply, and giving it an intervention without a search."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

import interp
from interp.engine import Window
from interp.engine.compatibility import describe_fit
from interp.errors import InterpError
from interp.steering.compiled.neurons import GateNeurons, GateProbes
from interp.steering.compiled.placement import MlpView
from interp.steering.intervention import interventions_of


@contextmanager
def saying(model, prompt, reply):
    """Within the block, the model answers this prompt with these tokens, and then with zeros."""
    script, positions = torch.tensor([*prompt, *reply, *[0] * 64]), []

    def note(_module, _arguments, named):
        positions[:] = [named["position_ids"]]

    def force(_module, _arguments, logits):
        kept = positions[0][:, positions[0].shape[1] - logits.shape[1] :]
        return torch.zeros_like(logits).scatter(-1, script[kept + 1][..., None], 20.0)

    network = model.runtime.module("")
    with (
        network.register_forward_pre_hook(note, with_kwargs=True),
        network.get_output_embeddings().register_forward_hook(force),
    ):
        yield


@cache
def _any_steering():
    return interp.load_steering(Path(__file__).parents[1] / "formats" / "steering-2.safetensors")


def steering_of(model, interventions):
    card = {**_any_steering().card, "model": describe_fit(model)}
    return replace(_any_steering(), card=card, interventions=interventions)


def compiled_steering(model, layer=1):
    """An intervention that rewrites one neuron with random weights."""
    mlp = model.runtime.blocks[layer].gated_mlp
    if mlp is None or not (view := MlpView(model.runtime, mlp)).is_gated():
        raise InterpError("The layer has no gated MLP.")
    torch.manual_seed(0)
    gate, one, column = torch.randn(3, 1, model.d_model)
    probes = GateProbes(gate / 256, one[0])
    neurons = GateNeurons(
        layer=layer,
        mlp=mlp,
        indices=[7],
        original=view.weights([7]),
        probes=probes,
        thresholds=[0.0],
        gain=1.0,
        columns=column,
        block_probes=probes,
        block_vectors=column,
        window=Window(1),
    )
    return steering_of(model, interventions_of(neurons))
