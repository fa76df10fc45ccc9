import errno
import json
import time
from unittest.mock import Mock

import httpx
import pytest
import torch
from huggingface_hub import errors as hub_errors
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from interp.engine import expand_checkpoints, load_model
from interp.errors import InterpError, InterpWarning
from tests.engine.plain import assert_close, greedy, hooked, random_tokens
from tests.engine.tiny import save_tiny, tiny_model

PROMPT = random_tokens(7)


@pytest.fixture
def base(tmp_path):
    return save_tiny(tmp_path / "base")


def adapt(architecture="llama", **options):
    config = LoraConfig(**{"r": 2, "target_modules": ["q_proj", "down_proj"]} | options)
    adapted = get_peft_model(tiny_model(architecture)[0], config).eval()
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += 0.1 * torch.randn_like(parameter)
    return adapted


def save_adapter(adapted, folder, base):
    adapted.save_pretrained(folder, save_embedding_layers=False)
    edit_json(folder / "adapter_config.json", base_model_name_or_path=str(base))
    return folder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def rename_weights(path, rename):
    tensors = {rename(name): tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors, path, metadata={"format": "pt"})


def last(model):
    return model.capture([PROMPT])["resid_post"][0]


@pytest.mark.parametrize("architecture", ["llama", "qwen3_moe", "gemma2", "gpt2"])
def test_a_folder_loads_quietly_as_what_was_saved(architecture, tmp_path, capfd):
    save_tiny(tmp_path, architecture)
    capfd.readouterr()
    model = load_model(tmp_path)
    assert capfd.readouterr() == ("", "")
    assert_close(last(model), hooked(tiny_model(architecture)[0], PROMPT)["resid_post"][-1])


@pytest.mark.parametrize("prefix", ["_orig_mod.", "_fsdp_wrapped_module.", "base_model.model."])
def test_weights_under_other_names_are_refused(prefix, base):
    rename_weights(base / "model.safetensors", lambda name: prefix + name)
    with pytest.raises(InterpError, match=f"lacks .* It has {prefix}"):
        load_model(base)


def test_unused_weights_are_pointed_out(base):
    edit_json(base / "config.json", num_hidden_layers=2)
    with pytest.warns(InterpWarning, match="does not use"):
        load_model(base)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", {}),
        ("llama", {"use_dora": True}),
        ("llama", {"use_rslora": True, "modules_to_save": ["lm_head"]}),
        ("llama", {"target_modules": ["embed_tokens", "v_proj"]}),
        ("gpt2", {"target_modules": ["c_attn"], "fan_in_fan_out": True}),
    ],
)
def test_an_adapter_acts_and_counts_in_the_weights(architecture, options, tmp_path):
    adapted, base = adapt(architecture, **options), save_tiny(tmp_path / "base", architecture)
    saved = load_model(save_adapter(adapted, tmp_path / "adapter", base))
    borrowed = load_model(adapted, saved.tokenizer)
    results = [(last(m), {n: read() for n, read in m.weights.items()}) for m in (saved, borrowed)]
    merged = adapted.merge_and_unload()
    expected = {name: read() for name, read in load_model(merged, saved.tokenizer).weights.items()}
    for activations, weights in results:
        assert_close(activations, hooked(merged, PROMPT)["resid_post"][-1])
        assert not torch.allclose(activations, last(load_model(base)), rtol=1e-2)
        torch.testing.assert_close(weights, expected)


@pytest.mark.parametrize(("dtype", "merged"), [("fp32", True), ("bf16", False)])
def test_an_adapter_is_merged_only_in_fp32(dtype, merged, base, tmp_path):
    model = load_model(save_adapter(adapt(), tmp_path / "adapter", base), dtype=dtype)
    assert any("lora" in name for name in model.runtime.network.state_dict()) != merged
    assert not torch.equal(last(model), last(load_model(base, dtype=dtype)))


def test_switching_an_adapter_off_in_memory_is_seen():
    adapted, (plain, tokenizer) = adapt(), tiny_model()
    model = load_model(adapted, tokenizer)
    assert model.generate([PROMPT], 4)[0].token_ids == greedy(adapted, PROMPT, 4)
    with_adapter = last(model)
    with adapted.disable_adapter():
        assert_close(last(model), hooked(plain, PROMPT)["resid_post"][-1])
    assert torch.equal(last(model), with_adapter)


def test_an_adapter_that_would_be_inert_is_refused(base, tmp_path):
    folder = save_adapter(adapt(), tmp_path / "adapter", base)
    rename_weights(folder / "adapter_model.safetensors", lambda name: f"_orig_mod.{name}")
    with pytest.raises(InterpError, match="left untrained"):
        load_model(folder)


def test_an_adapter_on_an_adapter_is_refused(tmp_path):
    with pytest.raises(InterpError, match="directly on full weights"):
        load_model(save_adapter(adapt(), tmp_path, base=tmp_path))


def test_pickled_weights_are_refused(base):
    (base / "model.safetensors").rename(base / "pytorch_model.bin")
    with pytest.raises(InterpError, match="Pickled weights"):
        load_model(base)


def test_kernels_from_the_hub_are_declined(base, monkeypatch):
    spy = Mock(wraps=AutoModelForCausalLM.from_pretrained)
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", spy)
    load_model(base)
    assert spy.call_args.kwargs["use_kernels"] is False


def test_remote_code_is_refused(base):
    (base / "custom.py").write_text(f"open({str(base / 'ran')!r}, 'w').close()")
    classes = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    edit_json(base / "config.json", model_type="custom", auto_map=classes)
    with pytest.raises(InterpError, match="Remote code is never run"):
        load_model(base)
    assert not (base / "ran").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
@pytest.mark.parametrize("content", [None, b"", b"{}", b"[]", "half"])
def test_a_broken_or_missing_file_is_explained(name, content, base):
    whole = (base / name).read_bytes()
    (base / name).unlink()
    if content is not None:
        (base / name).write_bytes(whole[: len(whole) // 2] if content == "half" else content)
    with pytest.raises(InterpError, match="base"):
        load_model(base)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "jax"}, "no backend"),
        ({"device": "cuda:99"}, "no device"),
        ({"device": "abacus"}, "no device"),
        ({"dtype": "int4"}, "fp32 or bf16"),
        ({"dtype": "bf16"}, "never changed for you"),
        ({"think": "off"}, "True, False or None"),
        ({"tokenizer": None}, "and its tokenizer"),
    ],
)
def test_bad_options_are_named(options, message):
    network, tokenizer = tiny_model()
    with pytest.raises(InterpError, match=message):
        load_model(network, **{"tokenizer": tokenizer} | options)


def test_a_model_too_large_for_the_device_is_refused_before_loading(base, monkeypatch):
    monkeypatch.setattr("interp.engine.checkpoints.read.total_memory", lambda _: 1000)
    with pytest.raises(InterpError, match="--dtype bf16"):
        load_model(base, device="cpu")


def test_offloaded_weights_are_refused():
    network, tokenizer = tiny_model()
    network.model.layers[1].to("meta")
    with pytest.raises(InterpError, match="offloaded"):
        load_model(network, tokenizer)


def test_a_training_run_gives_its_steps_in_order_and_loads_as_its_last(tmp_path):
    for step in (100, 20):
        save_tiny(tmp_path / f"checkpoint-{step}", seed=step)
    assert [checkpoint.step for checkpoint in expand_checkpoints([tmp_path])] == [20, 100]
    assert torch.equal(last(load_model(tmp_path)), last(load_model(*tiny_model(seed=100))))


def refusal(kind, status):
    request = httpx.Request("GET", "https://huggingface.co")
    return kind("refused", response=httpx.Response(status, request=request))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (refusal(hub_errors.RepositoryNotFoundError, 404), "Check the spelling"),
        (refusal(hub_errors.GatedRepoError, 403), "gated"),
        (refusal(hub_errors.RevisionNotFoundError, 404), "no such revision"),
        (hub_errors.LocalEntryNotFoundError("offline"), "Check the network"),
        (httpx.ConnectError("unreachable"), "Check the network"),
        (OSError(errno.ENOSPC, "No space left on device"), "No space left"),
    ],
)
def test_a_failed_download_is_explained(error, message, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("interp.engine.checkpoints.resolve.snapshot_download", fail)
    monkeypatch.setattr("interp.engine.checkpoints.hub_files.hf_hub_download", fail)
    with pytest.raises(InterpError, match=f"someone/model.*{message}"):
        load_model("someone/model")


@pytest.mark.parametrize("seconds", [0, 5])
def test_only_a_download_that_takes_time_shows_a_bar(seconds, base, monkeypatch, capfd):
    def download(repository, revision, tqdm_class, **_):
        assert (repository, revision) == ("someone/model", "v2")
        later = time.monotonic() + seconds
        with tqdm_class(total=8, unit="B") as bar, monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: later)
            bar.set_description("Fetched")
        return base

    monkeypatch.setattr("interp.engine.checkpoints.resolve.snapshot_download", download)
    capfd.readouterr()
    assert load_model("someone/model@v2").revision == base.name
    assert ("Downloading someone/model" in capfd.readouterr().err) == bool(seconds)
