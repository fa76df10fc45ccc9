import numpy as np
import pytest
import torch

from interp.engine import load_model
from interp.errors import InterpError
from tests.engine.tiny import LAYERS, tiny_model


@pytest.fixture(params=[True, False], ids=["on disk", "in memory"])
def activations(request):
    return load_model(*tiny_model(), cache=request.param).record([[5, 6, 7], [5, 9]])


def test_negative_layers_count_from_the_end(activations):
    stack = activations.stack("resid_post")
    for layer in np.arange(-LAYERS, LAYERS):
        assert torch.equal(activations.layer("resid_post", layer), stack[:, layer])


def test_an_unknown_layer_or_site_is_named_with_those_that_exist(activations):
    for layer in (LAYERS, -LAYERS - 1, 0.5, None):
        with pytest.raises(InterpError, match=f"no layer {layer}. Use 0 to {LAYERS - 1}"):
            activations.layer("resid_post", layer)
    with pytest.raises(InterpError, match="'mlp_out' was not recorded\\. Use resid_post"):
        activations.layer("mlp_out", 0)
    with pytest.raises(InterpError, match="'typo' was not recorded"):
        activations.stack("typo")
