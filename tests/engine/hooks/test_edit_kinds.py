"""Edits on heads, neurons and positions, held to torch hooks on plain `transformers`."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from interp import InterpError, Item, Tool
from interp.engine import Ablation, Edit, Gate, Hook, Window
from interp.engine.inference.decoding import SamplingParams
from tests.engine import plain
from tests.engine.plain import assert_close, passes, random_tokens
from tests.engine.tiny import ARCHITECTURES, WIDTH

HEADS, D_HEAD, D_MLP = 4, 8, 48
STEM = random_tokens(5)
# The last token of each of the first two is in the middle of the next. One outgrows the windows.
PROMPTS = [STEM[:3], STEM, STEM + random_tokens(2, 1), STEM[:4] + random_tokens(11, 2)]
RANDOM = torch.Generator().manual_seed(0)
VECTOR, MEAN = 3 * torch.randn(2, WIDTH, generator=RANDOM)
HEAD_VECTOR = 3 * torch.randn(D_HEAD, generator=RANDOM)
UNIT = HEAD_VECTOR / HEAD_VECTOR.norm()

tiny = cache(plain.tiny)


def modules(network, layer):
    """The block, and the name of each site's module within it."""
    kind = network.config.model_type
    stack, attention, mlp, _ = plain._LAYOUTS.get(kind, plain._LLAMA_LIKE)
    block = network.get_submodule(stack)[layer]
    merger, down = {
        "gpt2": ("attn.c_proj", "mlp.c_proj"),
        "gpt_neox": ("attention.dense", "mlp.dense_4h_to_h"),
        "lfm2": ("self_attn.out_proj", "feed_forward.w2"),
    }.get(kind, ("self_attn.o_proj", "mlp.down_proj"))
    names = {"resid_pre": "", "resid_post": "", "attn_out": attention, "mlp_out": mlp}
    return block, names | {"head_values": merger, "mlp_neurons": down}


@torch.no_grad()
def by_hand(network, tokens, changes):
    """The last logits, when each function changes its site's [token, width] in place."""

    def changed(value, function, scale):
        copy = scale * (value[0] if isinstance(value, tuple) else value)
        function(copy[0])
        return (copy / scale, *value[1:]) if isinstance(value, tuple) else copy / scale

    with ExitStack() as hooks:
        for layer, site, function in changes:
            block, names = modules(network, layer)
            module = block.get_submodule(names[site])
            scale = getattr(block, "residual_multiplier", 1) if site.endswith("_out") else 1
            if site in ("resid_pre", "head_values", "mlp_neurons"):
                handle = module.register_forward_pre_hook(
                    lambda _, i, f=function, s=scale: changed(i, f, s)
                )
            else:
                handle = module.register_forward_hook(
                    lambda _, i, o, f=function, s=scale: changed(o, f, s)
                )
            hooks.enter_context(handle)
        return plain.next_logits(network, tokens)


def cases(length, dense):
    """Each edit, with the same change written by hand for a prompt of this length."""

    def clamp(x):
        x[:, 8:16] += (2 - x[:, 8:16] @ UNIT)[:, None] * UNIT

    def roll(x):
        x[:length] = x[:length].roll(1, 0)

    last = length - 1
    neurons = [
        (
            Ablation(layer=0, neuron=range(30), position=[0, -2], to=1.5),
            lambda x: x[:, :30].index_fill_(0, torch.tensor([0, last - 1]), 1.5),
        )
    ]
    return [
        (Edit(layer=0, vector=VECTOR, position=-1), lambda x: x[last].add_(VECTOR)),
        (
            Edit(layer=1, head=2, vector=HEAD_VECTOR.numpy(), strength=2, position=-2),
            lambda x: x[last - 1, 16:24].add_(2 * HEAD_VECTOR),
        ),
        (Edit(layer=1, head=1, vector=HEAD_VECTOR, clamp=2), clamp),
        (
            Ablation(layer=1, head=[0, 3], position=-1),
            lambda x: (x[last, :8].zero_(), x[last, 24:].zero_()),
        ),
        (
            Ablation(layer=1, head=2, to=MEAN.view(HEADS, D_HEAD), window=Window(2)),
            lambda x: x[last : last + 2, 16:24].copy_(MEAN[16:24]),
        ),
        (Ablation(layer=0, site="mlp_out", to=MEAN, position=2), lambda x: x[2].copy_(MEAN)),
        *(neurons if dense else []),
        (
            Hook(lambda x: x.roll(1, 1), layer=1, site="attn_out"),
            roll,
        ),
    ]


def greedy_by_hand(network, prompt, changes, limit):
    tokens = list(prompt)
    while len(tokens) < len(prompt) + limit:
        if (token := int(by_hand(network, tokens, changes).argmax())) == 1:
            break
        tokens.append(token)
    return tokens[len(prompt) :]


SETUPS = [(architecture, "native") for architecture in ARCHITECTURES] + [
    ("granite", "nnsight"),
    ("granite", "transformer-lens"),
]


@pytest.mark.parametrize(("architecture", "backend"), SETUPS)
def test_each_edit_in_a_batch_equals_a_hand_written_hook_on_one_prompt(architecture, backend):
    model, network = tiny(architecture, backend=backend)
    by_prompt = [cases(len(prompt), architecture != "qwen3_moe") for prompt in PROMPTS]
    unedited = torch.stack([plain.next_logits(network, prompt) for prompt in PROMPTS])
    for case in zip(*by_prompt, strict=True):
        expected = torch.stack(
            [
                by_hand(network, prompt, [(edit.layer, edit.site, function)])
                for prompt, (edit, function) in zip(PROMPTS, case, strict=True)
            ]
        )
        assert (expected - unedited).norm() > 1e-3 * unedited.norm()
        assert_close(model.capture(PROMPTS, ["logits"], edit=case[0][0])["logits"], expected)


@pytest.mark.parametrize("with_function", [False, True])
@pytest.mark.parametrize(
    ("architecture", "backend"), [("llama", "native"), ("lfm2", "native"), *SETUPS[-2:]]
)
def test_edits_together_give_the_reply_of_hand_written_hooks(architecture, backend, with_function):
    model, network = tiny(architecture, backend=backend)
    by_prompt = [cases(len(prompt), True)[: None if with_function else -1] for prompt in PROMPTS]
    changes = [[(e.layer, e.site, function) for e, function in case] for case in by_prompt]
    edits = [edit for edit, _ in by_prompt[0]]
    replies, seen = model.observe(
        PROMPTS, SamplingParams(max_new_tokens=3), ["logits"], ["last"], edit=edits
    )
    for row, prompt in enumerate(PROMPTS):
        assert replies[row].token_ids == greedy_by_hand(network, prompt, changes[row], 3)
        assert_close(seen["last"].stack("logits")[row], by_hand(network, prompt, changes[row]))


def test_marks_follow_their_rows_when_others_finish_and_a_long_rope_rereads():
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10000.0}
    model, _ = plain.tiny(max_position_embeddings=8, rope_parameters=rope)
    prompts = [random_tokens(6, seed) for seed in range(4)]
    stop = model.generate(prompts[:1], 1, edit=Edit(layer=0, vector=VECTOR, position=-1))
    model.network.generation_config.eos_token_id = stop[0].token_ids[0]
    edit = Edit(layer=0, vector=VECTOR, position=-1)
    hook = Hook(lambda x: x + VECTOR, layer=0, position=-1)
    alone = [model.generate([prompt], 5, edit=edit)[0] for prompt in prompts]
    assert [len(reply.token_ids) for reply in alone[:2]] == [0, 5]
    assert model.generate(prompts, 5, edit=edit) == model.generate(prompts, 5, edit=hook) == alone


def item(query, *tools):
    messages = ({"role": "user", "content": query},)
    return Item(id=query, messages=messages, tools=tuple(Tool(name, "Do it.") for name in tools))


@pytest.mark.parametrize("span", ["query", "tool.name", "sea.description"])
def test_a_span_edit_does_not_leak_between_prompts_that_share_a_prefix(span):
    model, network = tiny()
    # The first prompt quotes the start of the second, so the same tokens lie in other spans.
    shared = "Hi<|im_end|>\n<|im_start|>assistant\nHi<|im_end|>\n<|im_start|>user\nTide?"
    turns = [("user", "Hi"), ("assistant", "Hi"), ("user", "Tide?")]
    history = tuple({"role": role, "content": content} for role, content in turns)
    items = [item(shared, "sea"), replace(item("", "sea"), messages=history)]
    items += [item("Tide?", "sea", "sky"), item("Tide?", "seal"), item("Tide?")]
    prompts, expected = model.encode(items), []
    assert prompts[0] == prompts[1]
    for prompt, spans in zip(prompts, model.spans(items), strict=True):
        keys = [k for k in spans if k == span or (span == "tool.name" and k.endswith(".name"))]
        at = torch.tensor([index for key in keys for index in spans[key]], dtype=torch.long)
        zero = (0, "resid_post", lambda x, at=at: x.index_fill_(0, at, 0))
        expected.append(by_hand(network, prompt, [zero]))
    ablation, expected = Ablation(layer=0, position=span), torch.stack(expected)
    with passes(model) as shapes:
        assert_close(model.capture(items, ["logits"], edit=ablation)["logits"], expected)
    assert sum(rows * tokens for rows, tokens in shapes) < 0.8 * sum(map(len, prompts))
    first_tokens = [reply.token_ids for reply in model.generate(items, 1, edit=ablation)]
    assert first_tokens == expected.argmax(-1, keepdim=True).tolist()


def test_the_cache_tells_apart_positions_that_the_same_tokens_stand_in():
    cached, uncached = plain.tiny(cache=True)[0], tiny()[0]
    edit = Edit(layer=0, vector=VECTOR, position=-1)
    calls = [
        ([STEM[:3]], {"edit": edit}),
        ([STEM], {"edit": edit, "position": 2}),
        ([STEM[:2]], {"edit": edit, "position": 2, "replies": [STEM[2:]]}),
        ([STEM[:3]], {"edit": Ablation(layer=0, head=0)}),
        ([STEM[:3]], {"edit": Ablation(layer=0, head=1)}),
        ([STEM[:3]], {"edit": Ablation(layer=0, head=1, to=HEAD_VECTOR)}),
    ]
    results = [cached.capture(prompts, **options)["resid_post"] for prompts, options in calls]
    assert len(torch.stack(results).unique(dim=0)) == len(calls)
    for (prompts, options), result in zip(calls, results, strict=True):
        assert_close(result, uncached.capture(prompts, **options)["resid_post"])
        with passes(cached) as shapes:
            assert torch.equal(cached.capture(prompts, **options)["resid_post"], result)
        assert not shapes


def test_a_function_is_called_every_time_and_leaves_nothing_in_the_cache(private_cache):
    model, factor = plain.tiny(cache=True)[0], [1]
    hook = Hook(lambda x: x * factor[0], layer=2)
    first = model.capture(PROMPTS, edit=hook)["resid_post"][:, 2]
    model.generate(PROMPTS, 2, edit=hook)
    factor[0] = 2
    assert torch.equal(model.capture(PROMPTS, edit=hook)["resid_post"][:, 2], 2 * first)
    assert not list(private_cache.rglob("*.safetensors"))


def test_a_function_sees_what_capture_gives_for_one_whole_prompt_and_then_each_token():
    model, seen = tiny("granite")[0], []
    for site in ("mlp_out", "head_values"):
        seen.clear()
        hook = Hook(seen.append, layer=1, site=site)
        early = model.capture(PROMPTS, ["attn_pattern"], layers=0, position=1, edit=hook)
        expected = model.capture(PROMPTS, [site], layers=[1], position="all")[site]
        for given, captured in zip(sorted(seen, key=torch.numel), expected, strict=True):
            assert_close(given, captured.transpose(0, 1))
    unhooked = model.capture(PROMPTS, ["attn_pattern"], layers=0, position=1)
    torch.testing.assert_close(early, unhooked)
    seen.clear()
    assert model.generate([STEM], 3, edit=hook) == model.generate([STEM], 3)
    assert [tuple(x.shape) for x in seen] == [(1, n, HEADS, D_HEAD) for n in (5, 1, 1)]


def test_a_function_can_patch_in_another_prompts_activations_in_place():
    model, donor = tiny()[0], random_tokens(5, seed=7)
    (stream,) = model.capture([donor], layers=[0], position="all")["resid_post"]

    def patch(activation):
        activation[0] = stream[:, 0]

    patched = model.capture([STEM], ["logits"], edit=Hook(patch, layer=0))["logits"]
    assert_close(patched, model.capture([donor], ["logits"])["logits"])


def test_ablating_to_a_mean_gives_the_mean_output_of_that_head_alone():
    model = tiny("granite")[0]
    before = model.capture(PROMPTS, ["head_values", "head_out"], layers=[1])
    ablation = Ablation(layer=1, head=2, position=-1, to=before["head_values"].mean(0)[0].numpy())
    expected = before["head_out"].clone()
    expected[:, :, 2] = expected[:, :, 2].mean(0)
    assert_close(
        model.capture(PROMPTS, ["head_out"], layers=[1], edit=ablation)["head_out"], expected
    )


def test_an_edit_that_does_nothing_keeps_a_sampled_reply():
    model, edit = tiny()[0], Edit(layer=0, vector=VECTOR, strength=0, position=-1)
    assert model.generate(PROMPTS, 4, temperature=1, edit=edit) == model.generate(
        PROMPTS, 4, temperature=1
    )


def test_a_gate_takes_an_array_and_a_layer_may_be_a_tensor():
    model = tiny()[0]
    gate = Gate(layer=torch.tensor(0), weight=np.zeros(WIDTH), bias=1)
    gated = Edit(layer=torch.tensor(1), vector=VECTOR.tolist(), window=Window(), gate=gate)
    expected = model.generate(PROMPTS, 2, edit=Edit(layer=1, vector=VECTOR, window=Window()))
    assert model.generate(PROMPTS, 2, edit=gated) == expected != model.generate(PROMPTS, 2)


@pytest.mark.parametrize("backend", ["native", "nnsight", "transformer-lens"])
def test_an_error_in_a_function_reaches_the_caller_and_leaves_no_hook(backend):
    model = tiny("granite", backend=backend)[0]
    before = model.capture(PROMPTS)["resid_post"]
    with pytest.raises(ZeroDivisionError):
        model.capture(PROMPTS, edit=Hook(lambda _: 1 / 0, layer=1))
    with pytest.raises(InterpError, match=r"got shape \(1, 5, 32\) and returned shape \(1, 5, 2\)"):
        model.capture([STEM], edit=Hook(lambda x: x[..., :2], layer=1))
    assert torch.equal(model.capture(PROMPTS)["resid_post"], before)


def test_a_negative_layer_counts_from_the_end():
    def edits(first, last):
        gated = {"window": Window(), "gate": Gate(layer=first, weight=0 * VECTOR, bias=1.0)}
        return [
            Edit(layer=first, vector=VECTOR, **gated),
            Edit(layer=last, vector=MEAN, **gated),
            Ablation(layer=last, head=[0, 2], position=-1),
            Hook(lambda activation: activation / 2, layer=last, site="mlp_out"),
        ]

    model = tiny()[0]
    intact, from_start, from_end = (
        model.capture(PROMPTS, edit=edit)["resid_post"]
        for edit in (None, edits(0, 2), edits(-3, -1))
    )
    assert torch.equal(from_end, from_start)
    assert not torch.equal(from_end, intact)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: print, "A function goes in Hook"),
        (lambda: VECTOR, "A vector goes in Edit"),
        (lambda: Hook(VECTOR, layer=0), "needs a function"),
        (lambda: Hook(lambda _: "done", layer=0), "the hook's result` is 'done'"),
        (lambda: Hook(print, layer=3), "layer from 0 to 2"),
        (lambda: Hook(print, layer=0, site="attn_pattern"), "captured but not edited"),
        (lambda: Hook(print, layer=0, site="mlp"), "'mlp' does not exist"),
        (lambda: Edit(layer=1, vector="up"), "`vector` is 'up'"),
        (lambda: Edit(layer=1, head=0, vector=VECTOR), r"needs shape \(8,\)"),
        (lambda: Edit(layer=1, head=[0, 1], vector=HEAD_VECTOR), "changes one head"),
        (lambda: Edit(layer=1, site="mlp_neurons", vector=VECTOR), r"needs shape \(48,\)"),
        (lambda: Ablation(layer=1, head=4), "no head 4. Use 0 to 3"),
        (lambda: Ablation(layer=1, head=[]), "at least one"),
        (lambda: Ablation(layer=1, head=1.5), "whole number"),
        (lambda: Ablation(layer=1, neuron=[0, D_MLP]), "no neuron 48"),
        (lambda: Ablation(layer=1, head=0, neuron=0), "either heads or neurons"),
        (lambda: Ablation(layer=1, head=0, site="mlp_out"), "either heads or neurons"),
        (lambda: Ablation(layer=0, head=0), "Layer 0 .* no site 'head_values'"),
        (lambda: Ablation(layer=1, head=0, to=MEAN), r"a number or shape \(4, 8\) or shape \(8,\)"),
        (lambda: Ablation(layer=1, to=MEAN[None]), r"has shape \(1, 32\)"),
        (lambda: Ablation(layer=1, to="mean"), "a mean over prompts of your choice"),
        (lambda: Ablation(layer=1, site="resid_mid"), "No module outputs resid_mid"),
        (lambda: Ablation(layer=1, position=3), "Prompt 0 has 3 tokens"),
        (lambda: Ablation(layer=1, position="query"), "Prompt 0 is text or token ids"),
        (lambda: Ablation(layer=1, position="decision"), "give a `window`"),
        (lambda: Ablation(layer=1, position="choice"), "choice_point"),
        (lambda: Ablation(layer=1, position=-1, window=Window()), "but not both"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InterpError, match=message):
        tiny("lfm2", block_auto_adjust_ff_dim=False)[0].generate(PROMPTS, 1, edit=make())
