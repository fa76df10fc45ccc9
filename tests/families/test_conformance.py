"""What every model family must do, with a tiny random model and the family's real chat template."""

import json
import warnings
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace

import pytest
import torch
from peft import PeftModel

import interp
from interp import Call, InterpError, Item, Tool
from interp.engine import Edit, Window
from interp.engine.hooks.architecture import SITES
from interp.engine.prompts import opens_reasoning
from interp.errors import InterpWarning
from interp.probing.first_token import FirstTokenSets
from interp.steering.context import _window
from interp.steering.intervention import Intervention
from interp.training.chat_format import ChatFormat, SFTExample
from interp.verdicts import parse_reply
from tests.families.families import CHECKS, FAMILIES
from tests.families.scripted import compiled_steering, saying, steering_of
from tests.families.syntaxes import DECLINE, THOUGHT

TOOL = Tool(
    "get_tide",
    "Looks up the tides.",
    {"type": "object", "properties": {"harbour": {"type": "string", "description": "Its name."}}},
)
CALL = Call("get_tide", {"harbour": "Brest"})
ASK = {"role": "user", "content": "When is high water?"}
ITEM = Item(id="tide", messages=(ASK,), tools=(TOOL,))
TOKENS = [5, 60, 7, 80, 9, 100, 11]
CLOSE = {"atol": 2e-4, "rtol": 2e-4}


class Checkpoint:
    """A family's tiny model, saved in a folder and loaded from it."""

    def __init__(self, family, folder):
        self.family, self.syntax, self.folder = family, family.syntax, family.save(folder)
        self.model = interp.load_model(folder, device="cpu", cache=False)
        thinks = (False, True) if self.syntax.reasoning else (False,)
        self.modes = [self.model.with_think(think) for think in thinks]

    @cached_property
    def network(self):
        return self.family.load_in_own_class(self.folder)

    def exchanges(self, model, item=ITEM):
        """A prompt's tokens, and those of the reasoning, the call and the decline after it."""
        prompt, reasoning = model.template.render(item), self.syntax.reasoning
        if not model.think:
            reasoning = ""
        elif prompt.endswith(opening := reasoning.partition(THOUGHT)[0]):
            reasoning = reasoning.removeprefix(opening)
        return model.template.tokenize([prompt, reasoning, *self.syntax.replies])


def after_calls(item, *harbours):
    calls = [{"function": {"name": TOOL.name, "arguments": {"harbour": h}}} for h in harbours]
    results = [{"role": "tool", "content": f"Noon at {harbour}"} for harbour in harbours]
    turn = {"role": "assistant", "content": "", "tool_calls": calls}
    return replace(item, messages=(*item.messages, turn, *results))


@torch.no_grad()
def logits_of(network, tokens=TOKENS):
    return network(torch.tensor([tokens]), use_cache=False).logits[0]


def check_loading(checkpoint, _):
    model = checkpoint.model
    last = model.capture([TOKENS, TOKENS[:4]])["resid_post"][:, -1]
    expected = logits_of(checkpoint.network)[[-1, 3]]
    torch.testing.assert_close(model.runtime.unembed()(last), expected, **CLOSE)


def check_sites(checkpoint, _):
    model = checkpoint.model
    assert model.sites == SITES
    plain = model.capture([TOKENS], SITES)
    block = model.runtime.blocks[1]
    if not block.per_layer:
        total = (plain["resid_pre"] + plain["attn_out"] + plain["mlp_out"]) * block.output_scale
        torch.testing.assert_close(total, plain["resid_post"], **CLOSE)
    vector = torch.linspace(-1, 1, model.d_model)
    for site in SITES:
        edited = model.capture([TOKENS], SITES, edit=Edit(layer=1, site=site, vector=vector))
        torch.testing.assert_close(edited[site][0, 1], plain[site][0, 1] + vector, **CLOSE)
        assert not torch.allclose(edited["resid_post"][0, 2], plain["resid_post"][0, 2])


def check_tools(checkpoint, _):
    template = checkpoint.model.template
    prompt = template.render(after_calls(ITEM, "Roscoff", "Morlaix").with_system("Be brief."))
    for part in ("Be brief.", ASK["content"], TOOL.description, "Its name."):
        assert prompt.count(part) == 1
    for harbour in ("Roscoff", "Morlaix"):
        assert (prompt.count(harbour), prompt.count(f"Noon at {harbour}")) == (2, 1)
    assert bool(template.describe()["tool_instructions"]) == checkpoint.syntax.is_instructed
    assert TOOL.name not in template.render(replace(ITEM, tools=(), condition="no_tool"))


def check_parsing(checkpoint, _):
    for model in checkpoint.modes:
        prompt, reasoning, call, decline = checkpoint.exchanges(model, after_calls(ITEM, "Nice"))
        # The whole prompt would only make this slower.
        prompt = prompt[-24:]
        for answer, calls, text in ((call, (CALL,), ""), (decline, (), DECLINE)):
            with saying(model, prompt, reasoning + answer):
                (reply,) = model.generate([prompt], len(reasoning + answer) + 2)
            assert (reply.token_ids, reply.truncated) == (reasoning + answer[:-1], False)
            parsed = parse_reply(reply.text, [TOOL])
            assert (parsed.attempts, parsed.text) == (calls, text)
            assert parsed.reasoning == (THOUGHT if model.think else "")
            assert ChatFormat(model.template).ended(reply) == reasoning + answer


def check_thinking(checkpoint, _):
    model, syntax = checkpoint.model, checkpoint.syntax
    off = model.with_think(False).template.render(ITEM)
    assert not opens_reasoning(off)
    if not syntax.reasoning:
        assert not model.think
        assert off == model.template.render(ITEM)
        with pytest.warns(InterpWarning, match="no thinking mode"):
            model.with_think(True)
        return
    with warnings.catch_warnings(action="error", category=InterpWarning):
        on = model.with_think(True).template.render(ITEM)
    assert on != off
    assert model.template.render(ITEM) == (on if model.think else off)
    # Either the template has a switch, or the prompt holds reasoning that is empty and closed.
    assert model.template.has_switch or off == on + syntax.reasoning.replace(THOUGHT, "")


def check_decision(checkpoint, _):
    for model in checkpoint.modes:
        prompt, reasoning, call, decline = checkpoint.exchanges(model)
        replies = [reasoning + answer[:-1] for answer in (call, decline)]
        prefixes = [model.up_to("decision", prompt, reply) for reply in replies]
        assert prefixes == [prompt + reasoning] * 2
        assert call[0] != decline[0]
        usual = FirstTokenSets.learn(model, [])
        assert (call[0] in usual.calls, decline[0] in usual.declines) == (True, True)
        if model.think:
            window = window_of(model, prompt, replies)
            for reply in replies:
                assert window.decision(prompt + reply, len(prompt)) == len(prefixes[0]) - 1


def window_of(model, prompt, replies):
    examples = [
        SimpleNamespace(item=replace(ITEM, split="train"), prompt=prompt, reply=r) for r in replies
    ]
    return _window(model, examples, [model.up_to("decision", prompt, r) for r in replies])


def check_targets(checkpoint, _):
    chat_format = ChatFormat(checkpoint.model.template)
    for model in checkpoint.modes:
        for item in (ITEM, after_calls(ITEM, "Nice")):
            prompt, reasoning, call, decline = checkpoint.exchanges(model, item)
            calling = SFTExample(item, THOUGHT, calls=[CALL])
            for example, answer in ((calling, call), (SFTExample(item, THOUGHT, DECLINE), decline)):
                encoded = chat_format.encode(example, think=model.think)
                assert list(map(model.template.text_of, encoded)) == [
                    model.template.text_of(tokens) for tokens in (prompt, reasoning + answer)
                ]
        before, after = model.encode([ITEM, after_calls(ITEM, "Nice")])
        between = model.template.text_of(chat_format.between_turns(before, after))
        assert between.count("Nice") == between.count("Noon at Nice") == 1


def check_applied(checkpoint, _):
    """In the checkpoint's own class, an edit changes the logits at the decision token first."""
    network = checkpoint.network
    for model in checkpoint.modes:
        prompt, reasoning, _, decline = checkpoint.exchanges(model)
        prompt, reply = prompt[-12:], reasoning + decline[:2]
        window = window_of(model, prompt, [reply]) if model.think else Window()
        edit = Edit(layer=1, vector=torch.linspace(-9, 9, model.d_model), window=window)
        fix = steering_of(model, {"steering": Intervention([edit])})
        with warnings.catch_warnings(action="error", category=InterpWarning), fix.applied(network):
            steered = forced_logits(network, prompt, reply)
        plain = logits_of(network, prompt + reply[:-1])[len(prompt) - 1 :]
        decision = len(reasoning)
        torch.testing.assert_close(steered[:decision], plain[:decision], **CLOSE)
        assert (steered[decision] - plain[decision]).abs().max() > 0.01
        last = model.capture([prompt + reasoning], edit=edit)["resid_post"][0, -1]
        torch.testing.assert_close(steered[decision], model.runtime.unembed()(last), **CLOSE)


def forced_logits(network, prompt, reply):
    output = network.generate(
        torch.tensor([prompt]),
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long),
        prefix_allowed_tokens_fn=lambda _, ids: [reply[len(ids) - len(prompt)]],
        max_new_tokens=len(reply),
        output_logits=True,
        return_dict_in_generate=True,
    )
    return torch.cat(output.logits)


def steered_logits(checkpoint):
    fix, network = compiled_steering(checkpoint.model), checkpoint.network
    with fix.applied(network):
        expected = logits_of(network)
    assert (expected - logits_of(network)).abs().max() > 0.01
    return fix, expected


def check_weights(checkpoint, folder):
    fix, expected = steered_logits(checkpoint)
    exported = checkpoint.family.load_in_own_class(fix.export(folder / "fixed", "weights"))
    torch.testing.assert_close(logits_of(exported), expected, **CLOSE)
    config = json.loads((folder / "fixed" / "config.json").read_text())
    assert config["architectures"] == [checkpoint.family.own_class]


def check_lora(checkpoint, folder):
    fix, expected = steered_logits(checkpoint)
    base = checkpoint.family.load_in_own_class(checkpoint.folder)
    adapted = PeftModel.from_pretrained(base, fix.export(folder / "lora", "lora"))
    torch.testing.assert_close(logits_of(adapted), expected, **CLOSE)
    again = interp.load_model(folder / "lora", device="cpu", cache=False)
    torch.testing.assert_close(logits_of(again.network), expected, **CLOSE)


@pytest.fixture(scope="module", params=FAMILIES, ids=lambda family: family.name)
def checkpoint(request, tmp_path_factory):
    return Checkpoint(request.param, tmp_path_factory.mktemp("model"))


@pytest.mark.filterwarnings("ignore:With the intervention")
@pytest.mark.parametrize("check", CHECKS)
def test_a_family_conforms(checkpoint, check, request, tmp_path):
    if reason := checkpoint.family.failures.get(check):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=InterpError, strict=True))
    globals()[f"check_{check}"](checkpoint, tmp_path)
