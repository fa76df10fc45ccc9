import numpy as np
import pytest
import torch

import interp
from interp import InterpError
from interp.probing.first_token import FirstTokenSets
from interp.probing.patching.pairs import Experiment
from interp.probing.patching.swaps import Patcher, SourceActivations, Swap
from tests.engine.tiny import LAYERS, tiny_model
from tests.probing.tiny import CoinJudge, loaded_tiny, short_items

PLANTED_LAYER = 1


@pytest.fixture(scope="module")
def result():
    def change(network):
        network.model.layers[PLANTED_LAYER].mlp.down_proj.weight.data *= 0.5

    models = loaded_tiny(cache=False), loaded_tiny(change=change, cache=False)
    return interp.patch(*models, short_items(), max_new_tokens=2, judge=CoinJudge())


def test_the_layer_that_training_changed_is_where_the_effect_begins(result):
    effects = result.experiments["training"]
    stream = effects["stream"]["value"]
    assert stream[0] == pytest.approx(0, abs=1e-3)
    assert stream[-1] == pytest.approx(effects["gap"]["value"], abs=1e-3)
    assert abs(stream[PLANTED_LAYER]) > 0.05
    changed = {
        (top["layer"], top["site"]) for top in effects["top"] if abs(top["exact"]["value"]) > 1e-3
    }
    assert min(changed) == (PLANTED_LAYER, "mlp_out")


def test_a_saved_run_loads_whole(result, tmp_path):
    loaded = interp.load_result(result.save(tmp_path / "run"))
    assert loaded.to_json() == result.to_json()
    assert repr(loaded) == repr(result)
    assert set(loaded.to_frame().experiment) == {"training", "twin", "no tools"}


def patcher_for(architecture, change):
    prompts = torch.randint(3, 300, (4, 9), generator=torch.Generator().manual_seed(0)).tolist()
    first_tokens = FirstTokenSets([10, 11], [20])
    experiment = Experiment(
        prompts, prompts, "abcd", np.ones(4, bool), lambda r, x, _: first_tokens.log_odds(r, x)
    )
    source = SourceActivations.record(loaded_tiny(architecture, change), experiment, 2)
    return Patcher(loaded_tiny(architecture), experiment, source)


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "granite", "gpt2", "lfm2"])
def test_attribution_is_the_exact_effect_of_a_small_change(architecture):
    def nudge(network):
        for parameter in network.parameters():
            parameter.data += 2e-4 * torch.randn_like(parameter)

    patcher, rows = patcher_for(architecture, nudge), np.arange(4)
    attributions, _ = patcher.attribute(rows)
    swaps = [Swap(*place, 3 if place[1] == "heads" else None) for place in attributions]
    expected = torch.stack([effects[:, -1] for effects in attributions.values()], dim=1)
    exact = patcher.swap(rows, swaps)[1]
    assert (exact - expected).norm() < 0.05 * exact.norm()


def test_a_planted_head_is_found_and_a_direction_carries_only_its_share():
    def change(network):
        # Query heads 2 and 3 read this value head.
        network.model.layers[PLANTED_LAYER].self_attn.v_proj.weight.data[8:] *= -1

    patcher, rows = patcher_for("llama", change), np.arange(4)
    swaps = [Swap(PLANTED_LAYER, "heads", head) for head in range(4)]
    sizes = patcher.swap(rows, swaps)[1].abs().mean(0)
    assert sizes[:2].max() < 1e-3 < 0.05 < sizes[2:].min()
    difference, unit = torch.randn(4, 2, 32), torch.eye(32)[0]
    along = Swap(LAYERS - 1, "resid_post", along=unit).change(difference, 4)
    random = Swap(LAYERS - 1, "resid_post", along=unit, random=1).change(difference, 4)
    torch.testing.assert_close(along, difference * unit)
    torch.testing.assert_close(random.norm(dim=-1), along.norm(dim=-1))


def test_a_base_of_another_shape_and_too_few_tools_are_refused():
    options = {"max_new_tokens": 1, "judge": CoinJudge()}
    with pytest.raises(InterpError, match="too little to patch"):
        interp.patch(None, loaded_tiny(), short_items(2), **options)
    stranger = interp.load_model(*tiny_model(num_hidden_layers=2))
    with pytest.raises(InterpError, match="another shape"):
        interp.patch(stranger, loaded_tiny(), short_items(), **options)
