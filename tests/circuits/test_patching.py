"""Attribution patching against planted heads, and against hooks on plain transformers."""

import copy
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import interp
from interp import InterpError
from tests.circuits.checker import CHECKER, checker, checker_items
from tests.engine.tiny import ARCHITECTURES, tiny_model

TOKEN, ENDING = 7, [40, 41, 42, 43]
PAIRS = [
    ([0, 5, 6, 9, *ENDING], [0, 8, *ENDING]),
    ([0, 11, *ENDING[2:]], [0, 12, 13, 14, 15, *ENDING[2:]]),
    ([0, 16, 17, *ENDING[1:]], [0, *range(20, 32), *ENDING[1:]]),
]
WIDTHS = (4, 2, 3)
_PROJECTIONS = {
    "head": ("o_proj", "attn.c_proj", "attention.dense", "self_attn.out_proj"),
    "neuron": ("mlp.down_proj", "mlp.c_proj", "dense_4h_to_h", "feed_forward.w2"),
}


def projection(network, row):
    endings = _PROJECTIONS["head" if row.kind == "head" else "neuron"]
    (module,) = (
        module
        for name, module in network.named_modules()
        if f".{row.layer}." in name and name.endswith(endings)
    )
    return module


@torch.no_grad()
def run(network, prompts, hooks=()):
    with ExitStack() as stack:
        for module, hook in hooks:
            stack.enter_context(module.register_forward_hook(hook))
        return network(torch.tensor(prompts), use_cache=False).logits[:, -1, TOKEN].tolist()


def plain_effect(network, row, pair, width, step, tuned=None, tokens=slice(None)):
    """The effect on the logit of patching one component, and its slope by finite differences."""
    written, shares = [], torch.tensor([0, 1, step, -step])[:, None, None]

    def alone(module, inputs, _):
        size = {"head": inputs[0].shape[-1] // 4, "neuron": 1, "mlp": inputs[0].shape[-1]}[row.kind]
        mask = torch.arange(inputs[0].shape[-1]) // size == row.number
        last = inputs[0][:, -width:]
        written.append(module.forward(last * mask) - module.forward(last * 0))

    def swap(module, inputs, output):
        alone(module, inputs, output)
        output[:, -width:][:, tokens] += shares * (written[0] - written[1])[:, tokens]

    run(tuned or network, [pair[0]], [(projection(tuned or network, row), alone)])
    intact, patched, up, down = run(network, [pair[1]] * 4, [(projection(network, row), swap)])
    return patched - intact, (up - down) / (2 * step)


def assert_matches_plain(result, network, pairs, widths, tuned=None):
    top = result.to_frame().query("chosen == 'top'")
    assert "head" in set(top["kind"])
    for row in top.itertuples():
        rows = zip(pairs, widths, strict=True)
        exact, slope = np.mean(
            [plain_effect(network, row, *each, 0.002, tuned) for each in rows], 0
        )
        assert row.exact == pytest.approx(exact, abs=2e-4)
        assert row.estimate == pytest.approx(slope, abs=2e-3, rel=0.01)
    gaps = [run(tuned or network, [a])[0] - run(network, [b])[0] for a, b in pairs]
    for gap in (result.gap, result.confirmation["gap"]):
        assert gap["value"] == pytest.approx(np.mean(gaps), abs=2e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_estimates_are_slopes_and_confirmations_are_real_patches(architecture):
    network, tokenizer = tiny_model(architecture)
    model = interp.load_model(network, tokenizer, cache=False)
    # The second pair is too short to share a batch with the first.
    some = slice(None, None, 1 if architecture == "llama" else 2)
    result = interp.attribution_patching(model, PAIRS[some], token=TOKEN, confirm=1)
    assert_matches_plain(result, network, PAIRS[some], WIDTHS[some])
    assert not any("forward" in vars(m) or m._forward_pre_hooks for m in network.modules())


@pytest.mark.parametrize("architecture", ["llama", "olmo2", "gpt2"])
def test_a_patch_between_checkpoints_is_what_the_tuned_weights_write(architecture):
    network, tokenizer = tiny_model(architecture)
    tuned = copy.deepcopy(network)
    with torch.no_grad():
        for weight in tuned.parameters():
            weight += 0.03 * torch.randn_like(weight)
    base, after = (interp.load_model(each, tokenizer, cache=False) for each in (network, tuned))
    prompts = [source for source, _ in PAIRS[:2]]
    result = interp.compare_components(base, after, prompts, token=TOKEN, confirm=1)
    pairs, widths = [(prompt, prompt) for prompt in prompts], [len(p) - 1 for p in prompts]
    assert_matches_plain(result, network, pairs, widths, tuned)


@pytest.fixture(scope="module")
def model():
    return checker()


@pytest.fixture(scope="module")
def planted(model):
    return interp.attribution_patching(model, checker_items(), confirm=2)


def test_a_planted_head_is_first_and_carries_the_whole_gap(planted):
    assert planted.top_heads(1) == [CHECKER]
    gap, table = planted.confirmation["gap"], planted.to_frame().set_index("component")
    assert gap["low"] > 5
    assert table.loc["head 1.2", "exact"] == pytest.approx(gap["value"], rel=0.02)
    assert table.query("chosen == 'random'")["exact"].abs().max() < 0.02 * gap["value"]
    assert table["kind"].value_counts().to_dict() == {"neuron": 3 * 48, "head": 12, "mlp": 3}


def test_the_top_heads_lead_towards_the_source_whichever_its_sign(model):
    items = checker_items(2)
    backwards = [(items[1], items[0]), (items[3], items[2])]
    assert interp.attribution_patching(model, backwards, confirm=0).top_heads(1) == [CHECKER]


def test_a_head_whose_output_weights_alone_were_trained_carries_the_change(model):
    distractors = checker_items(6)[1::2]
    result = interp.compare_components(checker(strength=0.2), model, distractors, confirm=1)
    (joint,) = (row for row in result.confirmation["together"] if row["kind"] == "head")
    assert result.top_heads(1) == [CHECKER]
    assert joint["top"]["value"] == pytest.approx(result.confirmation["gap"]["value"], rel=1e-3)
    assert joint["top"]["high"] < -5
    assert abs(joint["random"]["value"]) < 0.01


def test_components_are_chosen_without_the_tools_that_confirm_them(model, planted):
    train = [item for item in checker_items() if item.split == "train"]
    alone = interp.attribution_patching(model, train, confirm=0)
    pd.testing.assert_frame_equal(planted.estimates, alone.estimates)
    assert (planted.estimated_on, planted.confirmation["pairs"]) == (6, 6)
    unsplit = interp.attribution_patching(model, train, confirm=1)
    assert (unsplit.estimated_on, unsplit.confirmation["pairs"]) == (4, 2)


def test_an_effect_is_divided_among_the_tokens_where_it_arises():
    network, tokenizer = tiny_model()
    model, pair = interp.load_model(network, tokenizer, cache=False), checker_items(2)[2:]
    tokens, query = model.encode(pair), model.spans(pair)[1]["query"]
    width, options = len(tokens[1]) - query.start, {"token": TOKEN, "confirm": 0}
    table = interp.attribution_patching(model, pair, **options).to_frame()
    row = next(table.query("kind == 'head'").sort_values("at_query", key=abs)[::-1].itertuples())
    for estimate, at in ((row.estimate, width), (row.at_query, len(query))):
        _, slope = plain_effect(network, row, tokens, width, 0.05, tokens=slice(at))
        assert estimate == pytest.approx(slope, rel=0.02, abs=5e-5)
    last = interp.attribution_patching(model, pair, position="last", **options).to_frame()
    assert last["estimate"].tolist() == pytest.approx(table["at_last"].tolist(), abs=1e-5)


def test_both_prompts_get_the_reasoning_of_the_destination(model, monkeypatch):
    monkeypatch.setattr(type(model), "think", True)
    monkeypatch.setattr(
        "interp.circuits.prompts._with_reasoning",
        lambda _, prompts, *__: [p + ENDING for p in model.encode(prompts)],
    )
    pair = checker_items(1)
    thinking = interp.attribution_patching(model, pair, position="shared", confirm=0)
    by_hand = [[prompt + ENDING for prompt in model.encode(pair)]]
    expected = interp.attribution_patching(model, by_hand, confirm=0)
    assert thinking.estimates["estimate"].tolist() == expected.estimates["estimate"].tolist()
    assert thinking.prompts["position"] == "decision"


@pytest.mark.parametrize("groups", [1, 12])
def test_a_result_is_saved_and_read_back_whole(model, planted, groups, tmp_path):
    result = planted if groups > 1 else interp.attribution_patching(model, checker_items(1))
    loaded = interp.load_result(result.save(tmp_path / "run"))
    pd.testing.assert_frame_equal(loaded.to_frame(), result.to_frame())
    assert loaded.confirmation == result.confirmation
    assert "head 1.2" in repr(loaded)
    assert loaded.estimates["low"].isna().all() == (groups == 1)


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        (checker_items(2), {"condition": "near_miss"}, "Use one of distractor"),
        (checker_items(2), {"confirm": -1}, "confirm is -1"),
        (checker_items(2), {"position": "tools"}, "no position 'tools'"),
        (PAIRS, {"position": "query"}, "have no query"),
        ([], {}, "at least one"),
        (["one", "two"], {}, "not a pair"),
        (None, {}, "not a pair"),
        ([([0, 5, 6], [0, 5, 7])], {}, "do not end in the same token"),
        ([([0, 5, 6], [0, 5, 6])], {}, "equals its destination"),
    ],
)
def test_bad_input_is_explained(model, items, options, message):
    with pytest.raises(InterpError, match=message):
        interp.attribution_patching(model, items, **options)


def test_checkpoints_must_differ_and_have_the_same_components(model):
    with pytest.raises(InterpError, match="same weights"):
        interp.compare_components(model, replace(model, name="copy"), ["a b"])
    network, _ = tiny_model(vocab_size=400, intermediate_size=40)
    with pytest.raises(InterpError, match="other heads or neurons"):
        interp.compare_components(interp.load_model(network, model.tokenizer), model, ["a b"])
