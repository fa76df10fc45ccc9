import pytest

from tests.engine.plain import assert_close, hooked, random_tokens, tiny


@pytest.mark.parametrize("layers", [[0, 1], [2]])
def test_the_last_mlp_runs_only_for_the_recorded_tokens(layers):
    model, twin = tiny()
    prompts, tokens = [random_tokens(9, seed) for seed in range(3)], []
    last = model.runtime.module(f"model.layers.{layers[-1]}.mlp.down_proj")
    last.register_forward_hook(lambda *call: tokens.append(call[2].shape[:-1].numel()))
    captured = model.capture(prompts, ["mlp_out", "resid_post"], layers=layers)
    assert tokens[-1] == 3
    for site, values in captured.items():
        for prompt, value in zip(prompts, values, strict=True):
            assert_close(value, hooked(twin, prompt)[site][-1, layers])
