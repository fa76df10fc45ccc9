from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from interp.engine import load_model
from interp.engine.inference.trie import Trie
from interp.engine.prompts.positions import find_span
from interp.errors import InterpError
from tests.engine.plain import (
    SITES,
    assert_close,
    family,
    hooked,
    next_logits,
    passes,
    random_tokens,
    tiny,
)
from tests.engine.tiny import ARCHITECTURES, LAYERS, WIDTH, tiny_model


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_batch_equals_plain_hooks_on_each_prompt_alone(architecture):
    model, twin = tiny(architecture)
    everywhere = model.capture(family(), SITES, position="all")
    last = model.capture(family(), SITES)
    for row, prompt in enumerate(family()):
        for site, expected in hooked(twin, prompt).items():
            assert_close(everywhere[site][row], expected)
            assert_close(last[site][row], expected[-1])
    assert_close(last["resid_pre"] + last["attn_out"] + last["mlp_out"], last["resid_post"], 1e-5)
    assert torch.equal(last["resid_pre"][:, 1:], last["resid_post"][:, :-1])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_last_layer_is_before_the_final_norm_and_reads_out_as_the_logits(architecture):
    model, twin = tiny(architecture)
    prompt = random_tokens(9)
    final = model.capture([prompt])["resid_post"][0, -1]
    normed = twin(torch.tensor([prompt]), output_hidden_states=True).hidden_states[-1][0, -1]
    assert not torch.allclose(final, normed, rtol=1e-2)
    assert_close(model.runtime.unembed()(final[None])[0], next_logits(twin, prompt))


def test_a_tree_of_many_chunks_equals_padded_batches():
    model, _ = tiny()
    stem = random_tokens(300)
    prompts = [stem[:cut] + random_tokens(90, seed) for seed, cut in enumerate((300, 300, 120, 0))]
    shared = model.capture(prompts, position="all")["resid_post"], model.generate(prompts, 5)
    model.runtime.capabilities = replace(model.runtime.capabilities, shares_up_to=0)
    with passes(model) as shapes:
        padded = model.capture(prompts, position="all")["resid_post"]
    assert shapes == [(4, 390)]
    assert_close(torch.cat(shared[0]), torch.cat(padded))
    assert shared[1] == model.generate(prompts, 5)


def test_each_distinct_token_is_computed_once():
    model, _ = tiny()
    prompts = [random_tokens(300) + prompt for prompt in family()]
    distinct = {tuple(prompt[: end + 1]) for prompt in prompts for end in range(len(prompt))}
    with passes(model) as shapes:
        model.capture(prompts)
    assert sum(rows * width for rows, width in shapes) == len(distinct)


def test_the_head_does_not_run_for_a_capture():
    network, tokenizer = tiny_model()
    model, positions = load_model(network, tokenizer, cache=False), []
    network.lm_head.register_forward_hook(lambda _, i, logits: positions.append(logits.shape[1]))
    model.capture(family())
    assert positions == [0]


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=6), min_size=1, max_size=6))
def test_a_trie_shows_each_token_its_own_prefix_and_nothing_else(prompts):
    trie = Trie.of(prompts)
    nodes = torch.arange(len(trie))
    sees = trie.sees(nodes, nodes)
    for prompt, path in zip(prompts, trie.paths, strict=True):
        assert trie.positions[path].tolist() == list(range(len(prompt)))
        for end, node in enumerate(path, start=1):
            assert trie.tokens[sees[node]].tolist() == prompt[:end]


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "lfm2"])
@pytest.mark.parametrize("position", ["reasoning_end", "decision", "first_answer", "reply_mean"])
def test_capture_while_generating_equals_teacher_forcing(architecture, position):
    model, _ = tiny(architecture)
    replies = model.generate(family(), 5)
    in_one_pass = model.capture(family(), SITES, position=position, max_new_tokens=5)
    forced = model.capture(family(), SITES, position=position, replies=replies)
    for site in SITES:
        assert_close(in_one_pass[site], forced[site])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_positions_in_a_reply_are_the_tokens_they_name(architecture):
    model, twin = tiny(architecture)
    prompt = random_tokens(6)
    thought, closing, answer = (
        model.tokenizer.encode(text, add_special_tokens=False)
        for text in ("<think>so", "</think>\n\n", "No way")
    )
    reply = thought + closing + answer
    expected = hooked(twin, prompt + reply)
    for position, pick in {
        "last": lambda values: values[5],
        "reasoning_end": lambda values: values[5 + len(thought)],
        "decision": lambda values: values[-len(answer) - 1],
        "first_answer": lambda values: values[-len(answer)],
        "reply_mean": lambda values: values[6:].mean(0),
        "all": lambda values: values,
    }.items():
        captured = model.capture([prompt], SITES, position=position, replies=[reply])
        for site in SITES:
            assert_close(captured[site][0], pick(expected[site]))


@pytest.mark.parametrize(
    ("pieces", "opened", "expected"),
    [
        (["Yes", "."], False, [9, 9, 10]),
        (["hm", "</think>", "\n", "Yes"], True, [10, 12, 13]),
        (["[THINK]", "hm", "[/THINK]", "Yes"], False, [11, 12, 13]),
        (["<think>", "hm", "</think>"], False, [11, None, None]),
        (["<think>", "hm"], False, [None] * 3),
        (["hm"], True, [None] * 3),
        ([], False, [9, None, None]),
    ],
)
def test_reasoning_is_found_however_it_opens(pieces, opened, expected):
    names = ("reasoning_end", "decision", "first_answer")
    assert [next(iter(find_span(name, 10, pieces, opened)), None) for name in names] == expected


@pytest.mark.parametrize("position", ["first_answer", "reply_mean"])
def test_a_reply_without_the_position_is_named_and_never_filled_in(position):
    model, _ = tiny(cache=True)
    options = {"position": position, "replies": [[50, 60], []]}
    assert model.record([[5], [6]], **options).lengths() == [1, 0]
    with pytest.raises(InterpError, match="Prompt 1"):
        model.capture([[5], [6]], **options)


def test_ids_may_come_as_tensors_or_arrays():
    model, _ = tiny()
    ids = torch.tensor([[5, 6, 7], [8, 9, 10]])
    expected = model.capture(ids.tolist(), position="reply_mean", replies=ids.tolist())
    assert expected["resid_post"].shape == (2, LAYERS, WIDTH)
    for given_as in (ids, ids.numpy()):
        captured = model.capture(given_as, "resid_post", position="reply_mean", replies=given_as)
        assert torch.equal(captured["resid_post"], expected["resid_post"])


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        ("Hello", {}, "a list of its own"),
        ([5, 6], {}, "lists of token ids"),
        ([], {}, "at least one prompt"),
        ([[]], {}, "Prompt 0 is empty"),
        ([[5], [384]], {}, "Prompt 1 .* outside 0 to 383"),
        ([[5] * 2049], {}, "2049 tokens.* holds 2048"),
        ([[5] * 2048], {"replies": [[5]]}, "2049 tokens"),
        ([[5]], {"replies": []}, "one for each"),
        ([[5]], {"sites": ["resid"]}, "'resid' does not exist"),
        ([[5]], {"position": "first"}, "no position 'first'"),
    ],
)
def test_mistakes_are_named(prompts, options, message):
    with pytest.raises(InterpError, match=message):
        tiny()[0].capture(prompts, **options)


def test_a_result_is_refused_just_when_it_would_not_fit(monkeypatch):
    model, _ = tiny(cache=True)
    options = {"position": "all", "replies": [[7] * 6]}
    monkeypatch.setattr("interp.engine.model.free_host_memory", lambda: 10 * LAYERS * WIDTH * 4)
    assert len(model.capture([[5] * 4], **options)["resid_post"][0]) == 10
    with passes(model) as shapes, pytest.raises(InterpError, match="use `record`"):
        model.capture([[5] * 5], **options)
    assert not shapes
