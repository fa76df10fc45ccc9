import pytest
import torch

import interp
from interp import InterpError
from interp.engine import Edit
from tests.engine.tiny import ARCHITECTURES, tiny_model
from tests.probing.tiny import loaded_tiny

POSITIVE, NEGATIVE = [[5, 6, 7], [8, 9, 10, 11]], [[12, 13], [14, 15, 16], [17, 18]]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_it_is_the_difference_of_transformers_hidden_states(architecture):
    network, tokenizer = tiny_model(architecture)

    @torch.no_grad()
    def mean(prompts):
        runs = (network(torch.tensor([ids]), output_hidden_states=True) for ids in prompts)
        return torch.stack([run.hidden_states[2][0, -2] for run in runs]).mean(0)

    expected = mean(POSITIVE) - mean(NEGATIVE)
    model = interp.load_model(network, tokenizer, cache=False)
    actual = interp.mean_difference(model, POSITIVE, NEGATIVE, layer=1, position=-2)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)


def test_an_edit_with_it_moves_one_mean_onto_the_other():
    model, positive, negative = loaded_tiny(cache=False), ["Yes!", "Gladly."], ["No", "Never"]
    vectors = interp.mean_difference(model, positive, negative)
    torch.testing.assert_close(
        vectors[-2], interp.mean_difference(model, positive, negative, layer=-2)
    )
    moved = model.capture(negative, edit=Edit(layer=1, vector=vectors[1]))["resid_post"]
    wanted = model.capture(positive)["resid_post"]
    torch.testing.assert_close(moved[:, 1].mean(0), wanted[:, 1].mean(0))
    with pytest.raises(InterpError, match="no negative prompts"):
        interp.mean_difference(model, positive, [])
    with pytest.raises(InterpError, match="list of its own"):
        interp.mean_difference(model, "Yes!", negative)
