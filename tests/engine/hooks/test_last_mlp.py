import pytest

from tests.engine.plain import assert_close, hooked, random_tokens, tiny


@pytest.mark.parametrize("layers", [[0, 1], [2]])
def test_the_last_mlp_runs_only_for_the_recorded_tokens(layers):
    model, twin = tiny()
    prompts, tokens = [random_tokens(9, seed) for seed in range(3)], []
    last = model.runtime.module(f"model.layers.{layers[-1]}.mlp.down_proj")
    plain = last.forward
    last.forward = lambda neurons: tokens.append(neurons.shape[:-1].numel()) or plain(neurons)
    captured = model.capture(prompts, ["mlp_out", "resid_post"], layers=layers)
    assert tokens[-1] == 3
    for site, values in captured.items():
        for prompt, value in zip(prompts, values, strict=True):
            assert_close(value, hooked(twin, prompt)[site][-1, layers])


def test_a_callers_hook_sees_every_token_whole():
    (model, twin), prompt, seen = tiny(), random_tokens(9), []
    model.network.model.norm.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    model.capture([prompt])
    assert_close(seen[-1][0], hooked(twin, prompt)["resid_post"][:, -1])
