import copy

import pytest
import torch

from interp.engine import Edit, load_model
from interp.errors import InterpError
from tests.engine.plain import SITES, assert_close, family, greedy, hooked, random_tokens, tiny
from tests.engine.tiny import ARCHITECTURES, WIDTH, tiny_model

BACKENDS = ["native", "transformer-lens", "nnsight"]
VECTOR = torch.randn(WIDTH, generator=torch.Generator().manual_seed(0))


@pytest.fixture(params=BACKENDS)
def backend(request):
    if request.param != "native":
        pytest.importorskip(request.param.replace("-", "_"))
    return request.param


def attachments(network):
    """Whatever a tool might leave behind on the modules."""
    return {
        name: (
            type(module),
            module.training,
            sorted(vars(module)),
            len(module._forward_hooks) + len(module._forward_pre_hooks),
        )
        for name, module in network.named_modules()
    }


@pytest.mark.parametrize("backend", BACKENDS[1:], indirect=True)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_other_backends_agree_with_the_native_one(architecture, backend):
    native, other = tiny(architecture)[0], tiny(architecture, backend=backend)[0]
    sites = SITES
    if (architecture, backend) == ("lfm2", "transformer-lens"):
        sites = ("resid_pre", "resid_post")
        with pytest.raises(InterpError, match=r"transformer-lens.* Use resid_pre, resid_post"):
            other.capture(family(), ["attn_out"])
    expected, actual = (m.capture(family(), sites, position="all") for m in (native, other))
    for site in sites:
        assert_close(torch.cat(actual[site]), torch.cat(expected[site]))
    assert other.generate(family(), 3) == native.generate(family(), 3)


@pytest.mark.parametrize("architecture", ["llama", "granite", "gemma2", "olmo2", "gpt2"])
def test_an_edit_lands_on_its_site_and_flows_on(architecture, backend):
    model, _ = tiny(architecture, backend=backend)
    native, _ = tiny(architecture)
    prompts = [random_tokens(4), random_tokens(7)]
    before = model.capture(prompts, SITES)
    for site in SITES:
        edit = Edit(layer=1, site=site, vector=VECTOR)
        after = model.capture(prompts, SITES, edit=edit)
        assert_close(after[site][:, 1], before[site][:, 1] + VECTOR)
        assert torch.equal(after["resid_post"][:, 0], before["resid_post"][:, 0])
        assert torch.equal(after["resid_pre"][:, 2], after["resid_post"][:, 1])
        assert_close(after["resid_post"], native.capture(prompts, edit=edit)["resid_post"])
        if site != "resid_post":
            # An edit that reached only the MLP's input would break this.
            assert_close(after["resid_mid"] + after["mlp_out"], after["resid_post"])


def test_a_zero_edit_changes_no_bit(backend):
    model, _ = tiny("granite", backend=backend)
    before = model.capture(family())["resid_post"], model.generate(family(), 2)
    for site in SITES:
        edit = Edit(layer=1, site=site, vector=torch.zeros(WIDTH))
        assert torch.equal(model.capture(family(), edit=edit)["resid_post"], before[0])
        assert model.generate(family(), 2, edit=edit) == before[1]


def test_an_edit_steers_from_the_first_token_as_a_plain_hook_does(backend):
    model, twin = tiny(backend=backend)
    twin.model.layers[2].register_forward_hook(lambda _, i, output: output + 20 * VECTOR)
    steered = model.generate(family(), 4, edit=Edit(layer=2, vector=20 * VECTOR))
    assert [reply.token_ids for reply in steered] == [greedy(twin, p, 4) for p in family()]
    assert steered[0].token_ids[0] != model.generate(family(), 1)[0].token_ids[0]


@pytest.mark.parametrize(("layer", "width"), [(3, WIDTH), (-4, WIDTH), (0, 1)])
def test_an_edit_for_another_model_is_refused(layer, width):
    with pytest.raises(InterpError, match="layer from 0 to 2"):
        tiny()[0].generate([[5]], edit=Edit(layer=layer, vector=torch.ones(width)))


def test_nothing_stays_attached_after_an_exception(backend, monkeypatch):
    model, _ = tiny(backend=backend)
    expected = model.capture(family())["resid_post"]
    before = attachments(model.runtime.network)
    with monkeypatch.context() as patch:
        patch.setattr("interp.engine.hooks.forward._tap", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.capture(family(), SITES, edit=Edit(layer=0, vector=VECTOR))
    assert attachments(model.runtime.network) == before
    assert torch.equal(model.capture(family())["resid_post"], expected)


def test_the_users_model_and_tokenizer_are_left_as_they_were(backend):
    network, tokenizer = tiny_model(attention_dropout=0.5)
    expected = hooked(network, random_tokens(6))["resid_post"][-1]
    network.train().model.layers[0].eval()

    def state():
        settings = (network.config.to_dict(), network.config._attn_implementation)
        words = (
            tokenizer.padding_side,
            tokenizer.pad_token,
            tokenizer.chat_template,
            len(tokenizer),
        )
        return attachments(network), settings, network.generation_config.to_dict(), words

    before, weights = state(), copy.deepcopy(network.state_dict())
    model = load_model(network, tokenizer, backend=backend)
    assert_close(model.capture([random_tokens(6)])["resid_post"][0], expected)
    model.generate(family(), 2)
    assert state() == before
    torch.testing.assert_close(network.state_dict(), weights, rtol=0, atol=0)
    network(torch.tensor([[5, 6]])).logits.sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


def test_a_padding_side_chosen_by_the_user_does_not_matter():
    network, tokenizer = tiny_model("lfm2")
    replies = []
    for tokenizer.padding_side in ("left", "right"):
        replies.append(load_model(network, tokenizer, cache=False).generate(family(), 2))
    assert replies[0] == replies[1]
