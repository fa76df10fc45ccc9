from contextlib import contextmanager
from functools import partial

import pytest
import torch
from scipy.stats import chisquare

from interp.engine import load_model
from interp.engine.hooks import TokenwiseHook
from interp.engine.inference import SamplingParams
from interp.errors import InterpError
from tests.engine.plain import family, greedy, next_logits, passes, random_tokens, tiny
from tests.engine.tiny import ARCHITECTURES, tiny_model


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_greedy_replies_equal_those_of_transformers(architecture):
    model, twin = tiny(architecture)
    replies = model.generate(family(), 6)
    assert [reply.token_ids for reply in replies] == [greedy(twin, p, 6) for p in family()]


@pytest.mark.parametrize("architecture", ["llama", "deepseek_v3", "mistral", "lfm2"])
def test_finished_rows_leave_the_batch_without_disturbing_the_rest(architecture, monkeypatch):
    # Without drafts, every token takes one step.
    monkeypatch.setattr("interp.engine.inference.decoding._drafts", lambda *_: [])
    network, tokenizer = tiny_model(architecture)
    prompts = [random_tokens(14 + seed, seed) for seed in range(5)]
    free = [greedy(network, prompt, 8) for prompt in prompts]
    ends = [free[0][1], free[3][0], free[2][4]]
    network.generation_config.eos_token_id = ends
    model = load_model(network, tokenizer, cache=False)
    with passes(model) as shapes:
        replies = model.generate(prompts, 8)
    for reply, tokens in zip(replies, free, strict=True):
        stop = next((index for index, token in enumerate(tokens) if token in ends), len(tokens))
        assert (reply.token_ids, reply.truncated) == (tokens[:stop], stop == 8)
    steps = sum(len(reply.token_ids) + (not reply.truncated) for reply in replies)
    assert sum(rows for rows, width in shapes if width == 1) == steps


def test_a_sample_depends_on_its_seed_and_number_but_not_on_its_batch():
    model, _ = tiny()

    def draw(prompts, **options):
        return model.generate(prompts, 6, temperature=1.0, **{"seed": 3} | options)

    together = draw(family())
    assert together == [draw([prompt])[0] for prompt in family()]
    assert draw(family()[:1] * 2, sample=[0, 1]) == [together[0], *draw(family()[:1], sample=1)]
    for other in (draw(family(), seed=4), draw(family(), sample=1)):
        assert all(ours != theirs for ours, theirs in zip(together, other, strict=True))


@pytest.mark.parametrize("architecture", ["llama", "deepseek_v3"])
def test_samples_share_a_row_until_they_part(architecture):
    network, tokenizer = tiny_model(architecture)
    prompts = [random_tokens(14 + seed, seed) for seed in range(2) for _ in range(5)]
    network.generation_config.eos_token_id = greedy(network, prompts[0], 9)[-1:]
    model, options = load_model(network, tokenizer, cache=False), {"temperature": 0.2}
    with passes(model) as shapes:
        together = model.generate(prompts, 40, sample=range(10), **options)
    alone = [model.generate([p], 40, sample=n, **options)[0] for n, p in enumerate(prompts)]
    assert together == alone
    beginnings = {
        (*prompt, *reply.token_ids[:end])
        for prompt, reply in zip(prompts, alone, strict=True)
        for end in range(len(reply.token_ids) + (not reply.truncated))
    }
    steps = [rows for rows, width in shapes if width == 1]
    assert sum(steps) == len(beginnings)
    assert steps[0] == 2 < max(steps)
    assert {reply.truncated for reply in alone} == {False, True}


@pytest.mark.parametrize(("kind", "rows"), [(partial, 4), (TokenwiseHook, 1)])
def test_only_a_hook_that_may_be_watching_sees_every_sample(kind, rows):
    network, tokenizer = tiny_model()
    model, seen = load_model(network, tokenizer, cache=False), []
    network.lm_head.register_forward_hook(kind(lambda _m, _i, logits: seen.append(len(logits))))
    model.generate([random_tokens(14, 0)] * 4, 1, temperature=1.0, sample=range(4))
    assert seen[-1] == rows


@pytest.mark.parametrize("top_p", [1.0, 0.6])
def test_samples_follow_the_softmax(top_p):
    model, twin = tiny()
    prompt, draws = random_tokens(3), 3000
    replies = model.generate([prompt] * draws, 1, temperature=0.5, top_p=top_p, sample=range(draws))
    counts = torch.tensor([(reply.token_ids or [1])[0] for reply in replies]).bincount(
        minlength=384
    )
    ranked, order = (next_logits(twin, prompt).double() / 0.5).softmax(0).sort(descending=True)
    nucleus = int((ranked.cumsum(0) < top_p).sum()) + 1
    expected = draws * ranked[:nucleus] / ranked[:nucleus].sum()
    observed = counts[order][:nucleus].double()
    assert observed.sum() == draws
    common = min(int((expected > 10).sum()), nucleus - 1)
    pooled = ([*values[:common], values[common:].sum()] for values in (observed, expected))
    assert chisquare(*pooled).pvalue > 0.001


def test_sampling_tends_to_greedy():
    model, _ = tiny()
    expected = model.generate(family(), 4)
    assert model.generate(family(), 4, temperature=1e-50) == expected
    assert model.generate(family(), 4, temperature=1.0, top_p=1e-6) == expected


def test_a_reply_stops_at_the_end_of_the_context_and_says_so():
    model, _ = tiny("gpt2", max_position_embeddings=16)
    near, far = model.generate([random_tokens(14), random_tokens(6)], 10**9)
    assert (len(near.token_ids), len(far.token_ids), near.truncated) == (2, 10, True)
    with pytest.raises(InterpError, match=r"16 tokens.* holds 16"):
        model.generate([random_tokens(16)])


def test_the_key_value_cache_is_used_although_the_configuration_turns_it_off():
    model, twin = tiny(use_cache=False)
    with passes(model) as shapes:
        (reply,) = model.generate([random_tokens(9)], 3)
    assert reply.token_ids == greedy(twin, random_tokens(9), 3)
    assert shapes == [(1, 8), (1, 1), (1, 1), (1, 1)]


@pytest.mark.parametrize("architecture", ["llama", "lfm2"])
def test_progress_moves_during_prefill_and_adds_up(architecture, monkeypatch):
    model, _ = tiny(architecture)
    totals, amounts = [], []

    @contextmanager
    def track(_, total):
        totals.append(total)
        yield amounts.append

    monkeypatch.setattr("interp.engine.cached_run.track", track)
    model.generate([random_tokens(400, seed) for seed in range(2)], 4)
    assert amounts[0] > 100
    assert sum(amounts) == pytest.approx(totals[0], abs=2)


@pytest.mark.parametrize(
    "options",
    [
        {"max_new_tokens": 0},
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_p": 0},
        {"sample": [0, 1]},
    ],
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(InterpError):
        tiny()[0].generate([[5]], **options)


@pytest.mark.parametrize("position", ["query", -2, "all"])
def test_a_position_that_generating_does_not_pass_is_refused(position):
    with pytest.raises(InterpError, match="position"):
        tiny()[0].observe(family(), SamplingParams(max_new_tokens=2), ["resid_post"], [position])
