"""Quantised checkpoints: their size, and the kernels that they would fetch."""

import json
import sys
from dataclasses import replace
from importlib.util import find_spec

import pytest
import torch
from safetensors.torch import load_file, save_file

import interp
from interp import InterpError
from interp.engine.checkpoints import quantised
from interp.engine.hooks.architecture import SITES
from tests.engine.tiny import save_tiny
from tests.families.families import FAMILIES

TOKENS = [[5, 60, 7, 80], [5, 60, 9]]


def restate(folder, **settings):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def to_fp8(folder):
    """Store the blocks' matrices in FP8, and return all the weights that the file stands for."""
    stored, meant = {}, load_file(folder / "model.safetensors")
    for name, weight in meant.items():
        stored[name] = weight
        if name.endswith("proj.weight"):
            stored[name] = (weight * 64).to(torch.float8_e4m3fn)
            stored[f"{name}_scale_inv"] = torch.full([size // 16 for size in weight.shape], 1 / 64)
            meant[name] = stored[name].float() / 64
    save_file(stored, folder / "model.safetensors", metadata={"format": "pt"})
    restate(folder, quantization_config={"quant_method": "fp8", "weight_block_size": [16, 16]})
    return meant


def to_mxfp4(folder):
    """Store gpt-oss's experts as MXFP4 blocks in which every weight is 1/8."""
    stored = load_file(folder / "model.safetensors")
    for name in [name for name in stored if name.endswith("_proj")]:
        experts, inputs, outputs = stored.pop(name).shape
        shape = (experts, outputs, inputs // 32)
        stored[f"{name}_blocks"] = torch.full((*shape, 16), 0x22, dtype=torch.uint8)
        stored[f"{name}_scales"] = torch.full(shape, 127 - 3, dtype=torch.uint8)
    save_file(stored, folder / "model.safetensors", metadata={"format": "pt"})
    restate(folder, quantization_config={"quant_method": "mxfp4"})


def assert_needs(folder, size, monkeypatch):
    """The checkpoint is refused if the device is a little too small for `size`, and only then."""
    memory = "interp.engine.checkpoints.read.total_memory"
    monkeypatch.setattr(memory, lambda _: size)
    with pytest.raises(InterpError, match="GB"):
        interp.load_model(folder, device="cpu")
    monkeypatch.setattr(memory, lambda _: 1.2 * size)
    return interp.load_model(folder, device="cpu", cache=False)


def test_fp8_is_expanded_to_the_weights_that_it_stands_for(tmp_path, monkeypatch):
    meant = to_fp8(folder := save_tiny(tmp_path / "fp8"))
    plain = save_tiny(tmp_path / "plain")
    save_file(meant, plain / "model.safetensors", metadata={"format": "pt"})
    model = assert_needs(folder, sum(w.nbytes for w in meant.values()), monkeypatch)
    expected = interp.load_model(plain, cache=False).capture(TOKENS, SITES)
    torch.testing.assert_close(model.capture(TOKENS, SITES), expected)
    name = "layers.0.mlp.up_proj.weight"
    torch.testing.assert_close(model.weights[name](), meant[f"model.{name}"])


def test_mxfp4_is_sized_as_it_will_be_expanded(tmp_path, monkeypatch):
    family = next(family for family in FAMILIES if family.name == "gpt-oss")
    family = replace(family, text=family.text | {"intermediate_size": 64})
    size = sum(w.nbytes for w in load_file(family.save(tmp_path) / "model.safetensors").values())
    to_mxfp4(tmp_path)
    model = assert_needs(tmp_path, size, monkeypatch)
    assert model.sites == SITES
    assert (model.weights["layers.0.mlp.experts.down_proj"]() == 1 / 8).all()


@pytest.mark.parametrize("method", ["fp8", "mxfp4", "metal", "compressed-tensors"])
def test_a_form_with_hub_kernels_is_expanded_on_any_device(method, tmp_path):
    settings = {"quant_method": method}
    assert not quantised.prepare(settings, tmp_path)
    assert settings["dequantize"]


@pytest.mark.parametrize("method", ["eetq", "fbgemm_fp8", "nvfp4", "unheard_of"])
def test_a_form_that_may_need_remote_code_is_refused(method, tmp_path):
    restate(save_tiny(tmp_path), quantization_config={"quant_method": method})
    with pytest.raises(InterpError, match=f"quantised with {method}"):
        interp.load_model(tmp_path)


def test_an_attention_kernel_that_the_checkpoint_names_is_not_used(tmp_path):
    restate(save_tiny(tmp_path), attn_implementation="kernels-community/flash-attn2")
    assert interp.load_model(tmp_path).network.config._attn_implementation == "sdpa"


def test_bitsandbytes_is_imported_without_sight_of_the_kernels_package(tmp_path, monkeypatch):
    (tmp_path / "kernels.py").write_text("")
    (tmp_path / "fetches.py").write_text(
        "try:\n    import kernels\nexcept ImportError:\n    kernels = None\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    quantised._import_without_kernels("fetches")
    assert sys.modules.pop("fetches").kernels is None
    assert find_spec("kernels")
