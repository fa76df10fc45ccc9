"""Drafts from the prompt save forward passes, and never change a greedy reply."""

import random

import pytest
import torch

from interp.engine import load_model
from interp.engine.inference import decoding
from interp.engine.inference.lookup import LONGEST_DRAFT, Draft, look_up, worth_checking
from tests.engine.plain import greedy, passes, random_tokens, tiny
from tests.engine.tiny import tiny_model

PROMPTS = [random_tokens(5 + 3 * seed, seed) for seed in range(5)]


def test_the_longest_and_latest_match_is_continued():
    assert look_up([1, 2, 3, 9, 2, 7, 1, 2], 2) == Draft([3, 9], 2)
    assert look_up([1, 5, 1, 6, 1], 1) == Draft([6], 1)
    assert look_up([4, 7, 8, 7, 8], 5).tokens == [7, 8, 7, 8, 7]
    assert look_up([200_000, 0xD800, 200_000], 1).tokens == [0xD800]
    assert not look_up([1, 2, 3], 4).tokens
    assert not look_up([1], 4).tokens


def test_a_large_batch_on_a_cpu_does_not_pad_every_row_for_one_draft():
    sure, cpu = Draft([5] * LONGEST_DRAFT, 16), torch.device("cpu")
    assert len(worth_checking([sure], cpu)[0]) == LONGEST_DRAFT
    assert not any(worth_checking([sure, *[Draft()] * 63], cpu))
    assert len(worth_checking([sure, *[Draft()] * 63], torch.device("cuda"))[0]) == 3


def mostly_right_drafts(monkeypatch, replies):
    """Drafts of every length that go wrong at any point, so that rows drift apart."""
    draw = random.Random(0)

    def guess(history, most):
        (whole,) = (p + r for p, r in zip(PROMPTS, replies, strict=True) if p == history[: len(p)])
        right = whole[len(history) :][: min(most, draw.randint(0, LONGEST_DRAFT))]
        return Draft([token if draw.random() < 0.85 else 7 for token in right], 16)

    monkeypatch.setattr(decoding, "look_up", guess)
    monkeypatch.setattr(decoding, "worth_checking", lambda drafts, _: [d.tokens for d in drafts])


@pytest.mark.parametrize(
    "architecture", ["llama", "qwen3", "granitemoehybrid", "gpt2", "olmo2", "deepseek_v3"]
)
def test_drafts_save_passes_and_change_no_reply(architecture, monkeypatch):
    model, twin = tiny(architecture, num_hidden_layers=4)
    expected = [greedy(twin, prompt, 40) for prompt in PROMPTS]
    mostly_right_drafts(monkeypatch, expected)
    with passes(model) as shapes:
        assert [reply.token_ids for reply in model.generate(PROMPTS, 40)] == expected
    assert len(shapes) < 30


def test_a_reply_ends_at_an_end_token_inside_its_draft(monkeypatch):
    network, tokenizer = tiny_model()
    free = [greedy(network, prompt, 12) for prompt in PROMPTS]
    ends = network.generation_config.eos_token_id = [reply[3 + n] for n, reply in enumerate(free)]
    mostly_right_drafts(monkeypatch, free)
    replies = load_model(network, tokenizer, cache=False).generate(PROMPTS, 12)
    stops = [min(reply.index(end) for end in ends if end in reply) for reply in free]
    assert [r.token_ids for r in replies] == [r[:at] for r, at in zip(free, stops, strict=True)]


def test_padding_stays_inside_a_learned_table_of_positions(monkeypatch):
    model, twin = tiny("gpt2", max_position_embeddings=24)
    expected = [greedy(twin, prompt, 24 - len(prompt)) for prompt in PROMPTS]
    mostly_right_drafts(monkeypatch, expected)
    assert [reply.token_ids for reply in model.generate(PROMPTS, 40)] == expected


def test_a_callers_hook_is_given_one_new_token_at_a_time(monkeypatch):
    (model, twin), widths = tiny(), []
    mostly_right_drafts(monkeypatch, [greedy(twin, prompt, 8) for prompt in PROMPTS])
    block = model.network.model.layers[0]
    block.register_forward_pre_hook(lambda _, inputs: widths.append(inputs[0].shape[1]))
    model.generate(PROMPTS, 8)
    assert widths[-8:] == [1] * 8


def test_logits_that_are_not_finite_after_a_rejected_token_do_not_end_the_run(monkeypatch):
    (model, twin), try_out = tiny(), decoding.TreeBatch.try_out
    expected = greedy(twin, PROMPTS[0], 6)
    wrong = next(token for token in range(5, 20) if token not in expected)

    def spoiled(batch, rows):
        logits = try_out(batch, rows)
        logits[:, 1:] = torch.nan
        return logits

    monkeypatch.setattr(decoding, "look_up", lambda _, most: Draft([wrong][:most], 16))
    monkeypatch.setattr(decoding.TreeBatch, "try_out", spoiled)
    assert model.generate(PROMPTS[:1], 6)[0].token_ids == expected
