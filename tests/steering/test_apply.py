"""A steering intervention does the same in other libraries as in the engine."""

import copy
from dataclasses import replace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import pipeline

import interp
from interp.engine import Edit
from interp.engine.compatibility import describe_fit
from interp.engine.hooks.edits import Gate, Window
from interp.engine.inference.padded_runner import left_padded
from interp.steering import Steering
from interp.steering.intervention import Intervention
from tests.engine.tiny import WIDTH, tiny_model

PROMPTS = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 20, 21], [30, 31, 32, 33], [5, 6, 40, 41, 42]]


def with_intervention(architecture="llama", *, thinks=False):
    """A model, and an intervention whose gate fires for half of the prompts."""
    network, tokenizer = tiny_model(architecture)
    model = interp.load_model(network, tokenizer, cache=False)
    thoughts = [reply.token_ids if thinks else [] for reply in model.generate(PROMPTS, 2)]
    decisions = [prompt + thought for prompt, thought in zip(PROMPTS, thoughts, strict=True)]
    middle = model.capture(decisions)["resid_post"][:, 0, 0].sort().values[1:3].mean()
    edit = Edit(
        layer=1,
        vector=30 * torch.randn(WIDTH),
        window=Window(2, tuple(map(tuple, thoughts)) if thinks else ()),
        gate=Gate(layer=0, weight=torch.eye(WIDTH)[0], bias=-float(middle)),
    )
    card = {"model": describe_fit(model)}
    return network, model, Steering(card=card, interventions={"steering": Intervention([edit])})


def expected_tokens(model, fix):
    plain, steered = (model.generate(PROMPTS, 6, edit=edit) for edit in (None, fix.edits))
    assert sum(a != b for a, b in zip(plain, steered, strict=True)) == 2
    return [(reply.token_ids + [1] * 6)[:6] for reply in steered]


def generated(network, **options):
    inputs = left_padded(PROMPTS)
    del inputs["position_ids"]
    return network.generate(**inputs, max_new_tokens=6, pad_token_id=1, **options)[:, -6:].tolist()


@pytest.mark.parametrize("use_cache", [True, False])
@pytest.mark.parametrize(
    ("architecture", "thinks"), [("llama", False), ("llama", True), ("gpt2", False)]
)
def test_batched_generate_equals_the_engine_and_leaves_no_hook(architecture, thinks, use_cache):
    network, model, fix = with_intervention(architecture, thinks=thinks)
    plain, expected = generated(network), expected_tokens(model, fix)
    with pytest.raises(KeyError), fix.applied(network):
        assert generated(network, use_cache=use_cache) == expected
        assert generated(network, use_cache=use_cache) == expected
        raise KeyError
    assert generated(network) == plain


def test_strength_zero_changes_no_bit():
    network, _, fix = with_intervention()
    idle = Intervention([replace(edit, strength=0.0) for edit in fix.edits])
    with replace(fix, interventions={"steering": idle}).applied(network):
        logits = network(**left_padded(PROMPTS)).logits
    assert torch.equal(logits, network(**left_padded(PROMPTS)).logits)


def test_right_padding_is_steered_at_each_rows_last_token():
    network, model, fix = with_intervention()
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, PROMPTS)), batch_first=True)
    with fix.applied(network):
        logits = network(ids, attention_mask=(ids > 0).long()).logits
    first = [
        int(row[len(prompt) - 1].argmax()) for row, prompt in zip(logits, PROMPTS, strict=True)
    ]
    assert first == [tokens[0] for tokens in expected_tokens(model, fix)]


@pytest.mark.filterwarnings("ignore:This steering intervention was fitted on")
def test_peft_models_and_pipelines_are_steered():
    network, model, fix = with_intervention()
    expected = expected_tokens(model, fix)
    wrapped = get_peft_model(copy.deepcopy(network), LoraConfig(task_type="CAUSAL_LM"))
    with fix.applied(wrapped):
        assert generated(wrapped) == expected
    always = Intervention([replace(edit, gate=None) for edit in fix.edits])
    fix, ids = replace(fix, interventions={"steering": always}), model.tokenizer.encode("The tide")
    writer = pipeline("text-generation", network, tokenizer=model.tokenizer, do_sample=False)
    with fix.applied(writer):
        (output,) = writer("The tide", max_new_tokens=4, return_tensors=True)
    assert (
        output["generated_token_ids"][-4:] == model.generate([ids], 4, edit=fix.edits)[0].token_ids
    )


def test_transformer_lens_and_nnsight_get_the_same_intervention():
    from nnsight import NNsight
    from transformer_lens.model_bridge.sources import build_bridge_from_module

    network, model, fix = with_intervention()
    expected = [tokens[0] for tokens in expected_tokens(model, fix)]
    copied, tokenizer = tiny_model()
    bridge = build_bridge_from_module(
        copied, "LlamaForCausalLM", hf_config=copied.config, tokenizer=tokenizer
    )
    envoy, by_lens, by_nnsight = NNsight(network), [], []
    for ids in (torch.tensor([prompt]) for prompt in PROMPTS):
        by_lens.append(int(bridge.run_with_hooks(ids, fwd_hooks=fix.lens_hooks())[0, -1].argmax()))
        hooks = fix.hooks(ids)
        with envoy.trace(ids):
            for layer, hook in hooks.items():
                envoy.model.layers[layer].output = hook(envoy.model.layers[layer].output)
            by_nnsight.append(int(envoy.output.logits[0, -1].argmax()))
    assert by_lens == by_nnsight == expected
