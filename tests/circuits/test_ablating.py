"""Ablating heads, against a planted head and against hooks on plain transformers."""

from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest
import torch

import interp
from interp import InterpError
from interp.circuits.ablating.heads import draw_random_sets
from interp.circuits.ablating.replacement import Replacement
from tests.circuits.checker import CHECKER, checker, checker_items, says_sorry
from tests.engine.tiny import tiny_model


@pytest.fixture(scope="module")
def model():
    return checker()


@pytest.fixture(scope="module")
def planted(model):
    options = {"random_sets": 4, "max_new_tokens": 4, "judge": says_sorry}
    return interp.ablate_heads(model, [CHECKER], checker_items(), **options)


def values(result, measure):
    return result.to_frame().query("measure == @measure").set_index("arm")["value"].to_dict()


def test_ablating_the_planted_head_raises_wrong_calls_and_random_heads_do_not(planted):
    rise = {"intact": 0, "ablated": 1, "change": 1, "random": 0, "beyond_random": 1}
    level = {"intact": 1, "ablated": 1, "change": 0, "random": 1, "beyond_random": 0}
    assert values(planted, "wrong_call") == values(planted, "hallucination") == rise
    assert values(planted, "due_call") == values(planted, "correct_call") == level
    assert planted.measures[0]["beyond_random"]["low"] > 0
    assert "as far: 0 of 4" in planted.report().finding[0]
    assert "judged for only one random set" in planted.report().finding[-1]
    separation = values(planted, "separation")
    assert separation["intact"] > 5
    assert separation["random"] == pytest.approx(separation["intact"], rel=0.02)
    assert abs(separation["ablated"]) < 0.02 * separation["intact"]


@pytest.mark.parametrize(
    ("architecture", "to", "position"),
    [
        ("llama", "mean", "query"),
        ("olmo2", "mean", "last"),
        ("gemma2", "zero", "query"),
        ("lfm2", "mean", "query"),
    ],
)
def test_first_tokens_and_replies_get_the_ablation_that_plain_hooks_make(
    architecture, to, position
):
    network, tokenizer = tiny_model(architecture)
    tokenizer.chat_template = checker().tokenizer.chat_template
    model, items = interp.load_model(network, tokenizer, cache=False), checker_items(9)[::5]
    prompts, attention = model.encode(items), network.model.layers[1].self_attn
    merger = getattr(attention, "o_proj", None) or attention.out_proj
    queries = [spans["query"] for spans in model.spans(items)]
    slots = [[[-1]] * len(items)]
    if position == "query":
        closing = range(queries[0].stop - len(prompts[0]), 0)
        slots = [list(map(list, queries)), *([[at]] * len(items) for at in closing)]

    @torch.no_grad()
    def run(row, hook):
        with merger.register_forward_pre_hook(lambda _, inputs: hook(inputs[0][0, :, 8:16], row)):
            return network(torch.tensor([prompts[row]])).logits[0, -1]

    seen = []
    for row in range(len(items)):
        run(row, lambda head, _: seen.append(head))
    means = [torch.cat([h[at] for h, at in zip(seen, slot, strict=True)]).mean(0) for slot in slots]

    def ablate(head, row):
        for slot, mean in zip(slots, means, strict=True):
            head[slot[row]] = mean if to == "mean" else 0

    expected = torch.stack([run(row, ablate) for row in range(len(items))])
    replacement = Replacement.of(model, items, position)
    if to == "mean":
        replacement = replacement.to_means([item.group for item in items])
    intact, ablated, _ = model.runtime.unembed()(replacement.outputs([[(1, 1)], [(1, 0)]])).unbind(
        1
    )
    edited = model.capture(items, ["logits"], edit=replacement.edits([(1, 1)]))["logits"]
    torch.testing.assert_close(ablated, expected, atol=2e-4, rtol=0)
    torch.testing.assert_close(edited, expected, atol=2e-4, rtol=0)
    assert (intact - expected).abs().max() > 0.01


def test_random_sets_hold_other_heads_of_the_same_layers_while_there_are_any(model):
    chosen = [(0, 0), (0, 1), (0, 2), (2, 3)]
    sets = draw_random_sets(model, chosen, 20, seed=0)
    for drawn in sets:
        assert len(set(drawn) - set(chosen)) == len(drawn) == 4
        assert Counter(layer for layer, _ in drawn) >= Counter([0, 2])
    assert len(set(map(tuple, sets))) > 5
    assert sets == draw_random_sets(model, chosen, 20, seed=0)
    assert {layer for ((layer, _),) in draw_random_sets(model, [(1, 0)], 20, seed=0)} == {1}


def test_a_result_is_saved_and_read_back_whole(planted, tmp_path):
    loaded = interp.load_result(planted.save(tmp_path / "run"))
    pd.testing.assert_frame_equal(loaded.to_frame(), planted.to_frame())
    assert repr(loaded) == repr(planted)


def test_without_replies_no_judge_is_asked_and_one_tool_is_enough(model):
    result = interp.ablate_heads(model, [CHECKER], checker_items(1), to="zero", reply_sets=0)
    assert result.judge is None
    assert result.report().finding[-1].endswith("leave out the variation between random sets.")
    assert values(result, "wrong_call")["ablated"] == 1
    with pytest.raises(InterpError, match="no reading 'reply'"):
        result.plot("reply")


@pytest.mark.parametrize(
    ("heads", "options", "message"),
    [
        ([], {}, "at least one head"),
        ((1, 2), {}, "1 is not a head"),
        ([(3, 0)], {}, "has no head 3.0"),
        ([(layer, head) for layer in (0, 1) for head in range(4)], {}, "at most 6"),
        ([CHECKER], {"to": "noise"}, "Use mean, zero"),
        ([CHECKER], {"random_sets": 0}, "random_sets is 0"),
        ([CHECKER], {"items": checker_items(2)[::2]}, "items that want none"),
        (
            [CHECKER],
            {
                "items": [
                    replace(i, messages=({"role": "user", "content": ""},))
                    for i in checker_items(1)
                ]
            },
            "has no query",
        ),
    ],
)
def test_bad_input_is_explained(model, heads, options, message):
    with pytest.raises(InterpError, match=message):
        interp.ablate_heads(model, heads, **{"items": checker_items(2), "reply_sets": 0, **options})


def test_a_model_that_thinks_is_read_from_whole_replies_alone(model, monkeypatch):
    monkeypatch.setattr(type(model), "think", True)
    options = {"max_new_tokens": 4, "judge": says_sorry}
    result = interp.ablate_heads(model, [CHECKER], checker_items(), **options)
    assert ({row["reading"] for row in result.measures}, len(result.random_heads)) == ({"reply"}, 1)
    assert values(result, "hallucination")["beyond_random"] == 1
    assert "hallucination goes from 0% to 100%" in result.report().finding[0]
    assert "in judged replies" in result.plot().layout.title.text
    with pytest.raises(InterpError, match="think=False"):
        interp.ablate_heads(model, [CHECKER], checker_items(2), reply_sets=0)
