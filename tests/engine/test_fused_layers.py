import pytest
import torch

from interp.engine.hardware.fused_layers import fused_layers
from interp.engine.hardware.kernels import suits_kernels
from tests.engine.plain import assert_close, random_tokens
from tests.engine.tiny import tiny_model

pytestmark = pytest.mark.skipif(not suits_kernels(torch.ones(1)), reason="needs an x86 processor")

IDS = torch.tensor([random_tokens(9, seed) for seed in range(2)])
PADDED = {"input_ids": IDS, "attention_mask": (torch.arange(9) >= torch.tensor([[0], [3]])).long()}


@pytest.mark.parametrize(
    "architecture", ["llama", "mistral", "qwen2", "qwen3", "granite", "granitemoehybrid"]
)
@torch.no_grad()
def test_each_kind_of_layer_is_replaced_and_gives_the_same_logits(architecture):
    network, _ = tiny_model(architecture, num_hidden_layers=4)
    for name, parameter in network.named_parameters():
        if "norm" in name or "bias" in name:
            parameter.uniform_(0.5, 1.5)
    expected = network(**PADDED).logits[:, 3:]
    with fused_layers(network):
        replaced = {type(m).__name__[-3:] for m in network.modules() if "forward" in vars(m)}
        assert_close(network(**PADDED).logits[:, 3:], expected, 1e-5)
    assert replaced == {"orm", "MLP", "ion"}
    assert not any("forward" in vars(module) for module in network.modules())


@torch.no_grad()
def test_what_a_callers_hook_kept_is_not_overwritten():
    network, kept = tiny_model()[0], []
    network.model.layers[0].mlp.gate_proj.register_forward_hook(lambda *call: kept.append(call[2]))
    network(**PADDED)
    with fused_layers(network):
        network(**PADDED)
    assert_close(kept[1][:, 3:], kept[0][:, 3:])


@pytest.mark.skipif(not suits_kernels(torch.ones(1).bfloat16()), reason="needs bf16 kernels")
@pytest.mark.parametrize("options", [{}, {"use_rslora": True}, {"use_dora": True}])
@torch.no_grad()
def test_a_lora_in_bf16_adds_what_peft_adds(options):
    from peft import LoraConfig, get_peft_model

    network = tiny_model()[0].bfloat16()
    config = LoraConfig(r=4, lora_alpha=8, target_modules=["up_proj"], **options)
    layer = get_peft_model(network, config).model.model.layers[0].mlp.up_proj
    layer.lora_B.default.weight.normal_()
    inputs = torch.randn(2, 5, layer.in_features).bfloat16()
    expected, base = layer(inputs).float(), layer.base_layer(inputs).float()
    with fused_layers(network):
        assert ("forward" in vars(layer)) != ("use_dora" in options)
        assert (layer(inputs) - expected).norm() < 0.01 * (expected - base).norm()
