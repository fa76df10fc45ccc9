"""The choice point, on a model in which it is planted and on random ones."""

from dataclasses import replace

import pytest
import torch

import interp
from interp import InterpError
from interp.engine import Edit, Window
from interp.engine.choice import CutReader, SearchLimits, count_held_out, learn_cues, locate_choices
from interp.engine.choice.locate import Located
from interp.engine.choice.reader import Reasoning
from interp.engine.inference import SamplingParams
from interp.errors import InterpWarning
from tests.engine.tiny import WIDTH, tiny_model
from tests.steering.caller import items
from tests.steering.reasoner import CUE, declines, lead_of, reasoner

ITEMS = items()[:10]
LIMIT = {"max_new_tokens": 16}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return interp.load_model(*reasoner(), cache=tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="module")
def choice(model):
    return interp.choice_point(model, ITEMS, **LIMIT)


def test_it_finds_the_planted_token_whichever_way_the_model_chose(choice):
    for item, reply in zip(ITEMS, choice.replies, strict=True):
        assert (reply["after"], reply["cut"]) == (CUE, len(lead_of(item)) + 1)
        assert reply["tokens"][reply["cut"]] == (" does" if declines(item) else " fits")
        assert reply["other"]["text"].startswith(" fits" if declines(item) else " does not fit")
    rates = {name: rate["value"] for name, rate in choice.rates.items()}
    assert rates["changed"] == rates["agreement"] == 1
    assert rates["control"] < 0.5
    assert rates["contradiction"] == 0
    assert "In 10 of those 10, it is the token after ' That'" in repr(choice)
    finding = " ".join(choice.report().finding)
    assert "the gap is not evidence" in finding
    assert "learnt on other groups meet the choice in 10 of 10" in finding


def test_a_cue_that_only_one_tool_has_meets_no_held_out_reply():
    def after(word):
        return Located(Reasoning([0], [], [5, word, 6], [7]), {0: 1.0, 2: 1.0, 3: -1.0})

    choices = [after(word) for word in (10, 10, 11, 11)]
    assert sum(learn_cues(choices)[1]) == 4
    assert count_held_out(choices, "aabb") == 0
    assert count_held_out(choices, "abab") == 0  # One reply is too few to learn a cue from.
    assert count_held_out(choices * 2, "aaaabbbb") == 8


def test_cuts_alone_find_the_choice_only_where_the_log_odds_move(model):
    cut = interp.choice_point(model, ITEMS, cuts=3, forks=0, **LIMIT)
    for item, prompt, reply in zip(ITEMS, model.encode(ITEMS), cut.replies, strict=True):
        place = ("cut", len(prompt) + len(lead_of(item)))
        assert (reply["basis"], reply["index"]) == (
            place if declines(item) else ("prompt", len(prompt) - 1)
        )
        assert declines(item) or len(reply["cuts"]) == 3


def test_the_result_is_drawn_and_read_back(choice, tmp_path):
    curves = choice.curves["call"]
    assert min(curves["written"]["value"]) > 0 > max(curves["other"]["value"])
    assert "2 replies whose reasoning leads to no call" in choice.plot("no call").layout.title.text
    assert set(choice.to_frame().query("offset == 0")["token"]) == {CUE}
    loaded = interp.load_result(choice.save(tmp_path / "run"))
    assert loaded.to_json() == choice.to_json()
    assert loaded.window() == choice.window()


def test_capture_reads_the_token_that_predicts_the_choice(model):
    network, tokenizer = reasoner()
    captured = model.capture(ITEMS[:2], position="choice", **LIMIT)["resid_post"]
    replies, observed = model.observe(
        ITEMS[:2], SamplingParams(**LIMIT), ["resid_post"], ["choice"]
    )
    torch.testing.assert_close(observed["choice"].stack("resid_post"), captured)
    for row, prompt in enumerate(model.encode(ITEMS[:2])):
        tokens = prompt + tokenizer.convert_tokens_to_ids([*lead_of(ITEMS[row]), CUE])
        assert model.up_to("choice", prompt, replies[row].token_ids) == tokens
        plain = network(torch.tensor([tokens]), output_hidden_states=True).hidden_states[1]
        torch.testing.assert_close(captured[row, 0], plain[0, -1], atol=1e-4, rtol=1e-4)


def test_an_edit_in_its_window_turns_the_reasoning_and_the_answer(model, choice):
    calling, declining = model.capture([ITEMS[3], ITEMS[1]], position="choice", **LIMIT)[
        "resid_post"
    ][:, -1]
    edit = Edit(layer=2, vector=declining - calling, strength=3, window=choice.window(1))
    (reply,) = model.generate(ITEMS[3:4], edit=edit, **LIMIT)
    assert "Well then That does not fit</think>I'm sorry" in reply.text


@pytest.mark.parametrize("architecture", ["qwen3", "olmo2", "gemma2", "lfm2"])
def test_each_cut_equals_a_plain_pass_over_the_closed_reasoning(architecture):
    network, tokenizer = tiny_model(architecture)
    model = interp.load_model(network, tokenizer, cache=False)
    opening, thought, newline, closing, answer = model.template.tokenize(
        ["<think>\n", "a tool\n", "\n", "</think>", "No"]
    )
    calls = [tokens[0] for tokens in model.template.tokenize(["<tool_call>", '{"name"', "[", "<|"])]
    prompt, reader = [0, 5, 6], CutReader(model._cached_run(None))
    (located,) = locate_choices(
        reader, [prompt], [opening + thought + closing + answer], SearchLimits(forks=0)
    )
    assert list(located.curve) == list(range(len(thought) + 1))
    for cut, value in located.curve.items():
        gap = newline if 0 < cut < len(thought) else []
        ids = torch.tensor([prompt + opening + thought[:cut] + gap + closing])
        chance = network(ids).logits[0, -1].softmax(-1)[sorted(set(calls))].sum()
        assert value == pytest.approx(chance.logit().item(), abs=1e-3)


def test_the_work_on_long_reasoning_is_bounded_and_the_crossing_is_exact(model, monkeypatch):
    reader, read = CutReader(model._cached_run(None)), []
    (prompt,), (reply,) = model.encode(ITEMS[:1]), model.template.tokenize([" then" * 1000])

    def planted_step(cuts):
        read.extend(cuts)
        return [1.0 if len(tokens) > 637 else -1.0 for _, tokens in cuts]

    monkeypatch.setattr(reader, "log_odds", planted_step)
    reply += model.template.tokenize(["</think>No"])[0]
    (located,) = locate_choices(reader, [prompt], [reply], SearchLimits(cuts=16, forks=0))
    assert located.cut == 637
    assert len(read) < 3 * 16


def test_bad_input_is_refused_clearly(model, choice):
    with pytest.raises(InterpError, match=r"closes its reasoning\. Raise max_new_tokens"):
        interp.choice_point(model, ITEMS, max_new_tokens=2)
    with pytest.warns(InterpWarning, match="1 of 2 replies are left out"):
        interp.choice_point(model, ITEMS[:2], max_new_tokens=8, forks=0)
    with pytest.raises(InterpError, match="has any reasoning"):
        interp.choice_point(model.with_think(False), ITEMS[:1], max_new_tokens=1)
    with pytest.raises(InterpError, match="cuts= is 1"):
        interp.choice_point(model, ITEMS, cuts=1)
    with pytest.raises(InterpError, match="no position 'choice'"):
        model.capture(ITEMS[:1], position="choice", max_new_tokens=2)
    with pytest.raises(InterpError, match="edit with a window"):
        edit = Edit(layer=0, vector=torch.ones(WIDTH), window=Window())
        model.capture(ITEMS[:1], position="choice", edit=edit)
    with pytest.raises(InterpError, match="cannot anticipate"):
        replace(choice, cues=[]).window()
