import pytest
import torch

from interp.engine import load_model
from interp.engine.hooks.backends import CACHE
from interp.errors import InterpError
from tests.engine.plain import (
    SITES,
    assert_close,
    family,
    greedy,
    hooked,
    next_logits,
    passes,
    random_tokens,
    tiny,
)
from tests.engine.tiny import ARCHITECTURES, tiny_model

DYNAMIC = {
    "max_position_embeddings": 16,
    "rope_parameters": {"rope_type": "dynamic", "factor": 4.0, "rope_theta": 100.0},
}
LONG = {
    "max_position_embeddings": 64,
    "original_max_position_embeddings": 16,
    "rope_parameters": {
        "rope_type": "longrope",
        "rope_theta": 100.0,
        "short_factor": [1.0] * 4,
        "long_factor": [4.0] * 4,
    },
}
AROUND_THE_LIMIT = [random_tokens(length, length) for length in (40, 5, 13, 15, 16, 17, 24)]


@pytest.mark.parametrize(("architecture", "rope"), [("llama", DYNAMIC), ("phi3", LONG)])
def test_rope_that_follows_length_does_not_follow_the_batch(architecture, rope):
    model, _ = tiny(architecture, **rope)
    for prompts in (AROUND_THE_LIMIT, AROUND_THE_LIMIT[-1:]):
        for prompt, actual in zip(prompts, model.capture(prompts)["resid_post"], strict=True):
            fresh, _ = tiny_model(architecture, **rope)
            assert_close(actual, hooked(fresh, prompt)["resid_post"][-1])


def test_replies_under_dynamic_rope_equal_those_of_transformers():
    model, _ = tiny(**DYNAMIC)
    for prompt, reply in zip(AROUND_THE_LIMIT, model.generate(AROUND_THE_LIMIT, 6), strict=True):
        assert reply.token_ids == greedy(tiny_model(**DYNAMIC)[0], prompt, 6)


def test_a_reply_that_crosses_into_long_rope_equals_rereading_it_all():
    model, twin = tiny("phi3", **LONG)
    for prompt, reply in zip(AROUND_THE_LIMIT, model.generate(AROUND_THE_LIMIT, 6), strict=True):
        for index, token in enumerate(reply.token_ids):
            assert token == next_logits(twin, prompt + reply.token_ids[:index]).argmax()


@pytest.mark.parametrize(
    ("architecture", "length", "shape"),
    [("mistral", 12, (1, 13)), ("mistral", 13, (2, 13)), ("lfm2", 4, (2, 4))],
)
def test_sharing_is_off_past_a_sliding_window_and_for_hybrids(architecture, length, shape):
    model, _ = tiny(architecture)
    with passes(model) as shapes:
        model.capture([[*random_tokens(length - 1), last] for last in (5, 6)])
    assert shapes == [shape]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_bf16_keeps_every_ability_and_returns_fp32(architecture):
    exact, twin = tiny(architecture, initializer_range=0.05)
    model = load_model(twin.bfloat16(), exact.tokenizer)
    assert model.runtime.capabilities == exact.runtime.capabilities
    for position in ("last", "reply_mean"):
        options = {"position": position, "replies": [[50, 60]] * len(family())}
        actual, expected = (m.capture(family(), **options)["resid_post"] for m in (model, exact))
        assert actual.numpy().dtype == "float32"
        assert (actual - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize(("dtype", "strength"), [(torch.float32, 1), (torch.bfloat16, 0.03)])
def test_an_ignored_mask_is_caught_even_when_it_moves_less_than_rounding_may(dtype, strength):
    network, tokenizer = tiny_model()
    attention = network.to(dtype).model.layers[1].self_attn
    attention.o_proj.weight.data *= strength

    def causal_only(_, arguments, options):
        if (mask := options["attention_mask"]) is not None:
            queries, keys = mask.shape[-2:]
            mask = torch.ones(1, 1, queries, keys, dtype=torch.bool).tril(keys - queries)
        return arguments, options | {"attention_mask": mask}

    attention.register_forward_pre_hook(causal_only, with_kwargs=True)
    model = load_model(network, tokenizer, cache=False)
    assert (model.runtime.capabilities.shares_up_to, model.runtime.capabilities.pads) == (0, False)
    expected = torch.stack([hooked(network, prompt)["resid_post"][-1] for prompt in family()])
    assert_close(model.capture(family())["resid_post"], expected)


def test_sites_that_do_not_add_up_are_withheld(capsys):
    network, tokenizer = tiny_model()
    load_model(network, tokenizer)
    assert not capsys.readouterr().err
    network.model.layers[1].register_forward_hook(lambda _, i, output: 1.5 * output)
    model = load_model(network, tokenizer)
    assert "attn_out, resid_mid, mlp_out did not verify" in capsys.readouterr().err
    assert model.runtime.capabilities.sites == ("resid_pre", "resid_post")
    with pytest.raises(InterpError, match="did not verify"):
        model.capture(family(), SITES)


def test_an_error_in_the_check_is_named_and_not_taken_for_wrong_logits():
    def fail_with_a_cache(_module, _arguments, options):
        if options["use_cache"]:
            raise RuntimeError("tensors on two devices")

    network, tokenizer = tiny_model()
    network.register_forward_pre_hook(fail_with_a_cache, with_kwargs=True)
    with pytest.raises(InterpError, match="RuntimeError: tensors on two devices"):
        load_model(network, tokenizer)


def test_a_model_that_forgets_its_cache_is_refused():
    network, tokenizer = tiny_model()
    network.model.register_forward_pre_hook(
        lambda _, arguments, options: (arguments, options | {CACHE: None}),
        with_kwargs=True,
    )
    with pytest.raises(InterpError, match="token by token"):
        load_model(network, tokenizer)


def test_a_model_with_broken_weights_is_refused():
    network, tokenizer = tiny_model()
    network.model.norm.weight.data[0] = torch.nan
    with pytest.raises(InterpError, match="not finite"):
        load_model(network, tokenizer)
