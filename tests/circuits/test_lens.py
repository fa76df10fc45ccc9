"""The logit lens equals what a model outputs when its later layers are skipped."""

import numpy as np
import pytest
import torch
from scipy import stats

import interp
from interp.engine import Edit
from interp.engine.hooks import find_blocks
from interp.errors import InterpError, InterpWarning
from interp.probing.first_token import FirstTokenSets
from tests.circuits.plain import (
    EVERY_ARCHITECTURE,
    OTHER,
    PROMPTS,
    TOKEN,
    close_to,
    loaded,
    plain,
    request,
    true_logits,
)
from tests.engine.tiny import LAYERS, WIDTH


def logits_ending_at(network, layer):
    """The model's own logits, with the last block's output replaced by this layer's."""
    blocks, kept = [network.get_submodule(block.path) for block in find_blocks(network)], []
    with (
        blocks[layer].register_forward_hook(lambda _, __, output: kept.append(output)),
        blocks[-1].register_forward_hook(lambda *_: kept.pop()),
    ):
        return true_logits(network)


@pytest.mark.parametrize("architecture", EVERY_ARCHITECTURE)
def test_each_layer_reads_as_in_transformers(architecture):
    model = loaded(architecture)
    frame = interp.logit_lens(model, PROMPTS, token=TOKEN).to_frame()
    logits = torch.stack([logits_ending_at(plain(architecture), at) for at in range(LAYERS)])
    probabilities = logits.softmax(-1).mean(1)
    np.testing.assert_allclose(frame["value"], logits[..., TOKEN].mean(1), atol=1e-4)
    np.testing.assert_allclose(frame["probability"], probabilities[:, TOKEN], atol=1e-5)
    assert list(frame["top_token"]) == [model.tokenizer.decode(i) for i in probabilities.argmax(1)]


def test_the_default_is_the_log_odds_of_a_call_by_condition_with_intervals_over_tools():
    model = loaded("qwen2")
    items = [request(n, c, f"Tide {n} {c}?") for n in range(4) for c in ("control", "near_miss")]
    result = interp.logit_lens(model, items)
    assert result.plot("near_miss").data[-1].name == "near_miss (n = 4)"
    frame = result.to_frame().query("layer == 2").set_index("condition")
    first, logits = (
        FirstTokenSets.learn(model, []),
        true_logits(plain("qwen2"), model.encode(items)),
    )
    odds = (logits[:, first.calls].logsumexp(1) - logits[:, first.declines].logsumexp(1)).numpy()
    samples = {"all prompts": odds.reshape(4, 2).mean(1), "near_miss": odds[1::2]}
    for name, by_tool in samples.items():
        ends = stats.ttest_1samp(by_tool, 0).confidence_interval()
        read = frame.loc[name, ["value", "low", "high"]].astype(float)
        np.testing.assert_allclose(read, [by_tool.mean(), *ends], atol=1e-3)


def test_each_prompt_may_have_its_own_pair_of_tokens():
    result = interp.logit_lens(loaded(), PROMPTS, token=np.array([3, 4, 5]), against=OTHER)
    logits = true_logits(plain())
    expected = (logits[range(3), [3, 4, 5]] - logits[:, OTHER]).mean()
    assert result.to_frame()["value"].iloc[-1] == close_to(expected)


def test_one_text_follows_the_predicted_token_and_has_no_interval():
    model = loaded()
    result = interp.logit_lens(model, "The tide is")
    (logits,) = true_logits(plain(), model.encode(["The tide is"]))
    assert result.target["tokens"] == [logits.argmax()]
    assert result.to_frame()["value"].iloc[-1] == close_to(logits.max())
    assert result.to_frame()[["low", "high"]].isna().all(axis=None)


def test_a_planted_token_leaves_the_control_at_its_layer():
    model, weights = loaded(), plain()
    direction = weights.lm_head.weight[TOKEN] / weights.model.norm.weight
    planted = interp.logit_lens(
        model, PROMPTS, token=TOKEN, edit=Edit(layer=1, vector=99 * direction)
    )
    assert direction.shape == (WIDTH,)
    assert "leaves the range of random tokens at layer 1." in planted.report().finding[0]
    assert (
        "ends within the range"
        in interp.logit_lens(model, PROMPTS, token=TOKEN).report().finding[0]
    )


def test_a_model_that_thinks_is_read_after_its_reasoning(monkeypatch):
    model = loaded("qwen3").with_think(True)
    (thought,), (prompt,) = model.template.tokenize(["<think>a</think>"]), model.encode([request()])
    replies = [interp.engine.Reply("", [*thought, TOKEN], truncated=False)]
    monkeypatch.setattr(type(model), "generate", lambda *_, **__: replies)

    def final(**options):
        result = interp.logit_lens(model, [request()], **options)
        return result.to_frame()["value"].iloc[-1], result.prompts["position"]

    last, decision = true_logits(plain("qwen3"), [prompt, prompt + thought])[:, OTHER]
    assert final(token=OTHER) == (close_to(last), "last")
    assert final(token=OTHER, position="decision")[0] == close_to(decision)
    replies[0] = interp.engine.Reply("", thought[:-3], truncated=True)
    with pytest.warns(InterpWarning, match="1 of 1 replies reached no answer"):
        assert final()[1] == "decision"


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        ([], {}, "at least one prompt"),
        (PROMPTS[0], {}, "list of its own"),
        (PROMPTS, {"token": 384}, "id from 0 to 383"),
        (PROMPTS, {"token": 1.5}, "not a token"),
        (PROMPTS, {"token": "high water"}, r"is \d+ tokens"),
        (PROMPTS, {"token": [3, 4]}, "each of the 3 prompts"),
        (PROMPTS, {"against": 3}, "Give token= too"),
        (PROMPTS, {"token": 3, "against": 3}, "same token"),
        (PROMPTS, {"position": "first"}, "Use last, decision"),
        (PROMPTS, {"seed": -1}, "0 or more"),
    ],
)
def test_bad_input_is_explained(prompts, options, message):
    with pytest.raises(InterpError, match=message):
        interp.logit_lens(loaded(), prompts, **options)
