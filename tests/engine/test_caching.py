import errno
import gc
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from interp.cli import main
from interp.engine import Edit, load_model
from interp.engine.runtime import ModelRuntime
from interp.errors import InterpError
from tests.engine.plain import SITES, assert_close, family, passes, random_tokens, tiny
from tests.engine.tiny import LAYERS, WIDTH, save_tiny, tiny_model


def shards(folder):
    return sorted(folder.rglob("*.safetensors"))


def computes(model, **options):
    with passes(model) as shapes:
        model.capture(family(), **options)
    return bool(shapes)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(ModelRuntime, "batch_bytes", 30_000)


def test_a_second_call_runs_no_model(tmp_path):
    def work(model):
        return model.capture(family(), SITES), model.generate(family(), 3, temperature=1.0)

    first = work(load_model(save_tiny(tmp_path)))
    model = load_model(tmp_path)
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: 1 / 0):
        second = work(model)
    torch.testing.assert_close(second[0], first[0], rtol=0, atol=0)
    assert second[1] == first[1]


def test_without_a_cache_nothing_is_written(private_cache):
    model, _ = tiny(cache=False)
    assert computes(model) and computes(model)
    assert not list(private_cache.iterdir())


def test_a_path_is_never_an_identity(tmp_path):
    assert computes(load_model(save_tiny(tmp_path / "a")))
    assert not computes(load_model(shutil.copytree(tmp_path / "a", tmp_path / "b")))
    assert computes(load_model(save_tiny(tmp_path / "a", seed=1)))
    assert computes(load_model(save_tiny(tmp_path / "a", rms_norm_eps=0.1)))
    assert computes(load_model(tmp_path / "b", dtype="bf16"))


def test_every_setting_is_part_of_the_key():
    model, _ = tiny(cache=True)
    edit = Edit(layer=0, vector=torch.ones(WIDTH))
    edits = [edit, *(replace(edit, **{k: v}) for k, v in (("layer", 1), ("site", "mlp_out")))]
    settings = [{}, {"max_new_tokens": 2}, {"temperature": 1.0}, {"temperature": 2.0}]
    settings += [{"temperature": 1.0, name: 1} for name in ("seed", "sample")]
    settings += [{"temperature": 1.0, "top_p": 0.5}, {"edit": replace(edit, vector=-edit.vector)}]
    for options in [*settings, *({"edit": each} for each in edits)]:
        with passes(model) as shapes:
            model.generate([[5, 6]], **{"max_new_tokens": 1} | options)
        assert shapes, options


@pytest.mark.parametrize("from_folder", [False, True])
def test_changes_to_a_model_in_memory_are_seen(from_folder, tmp_path):
    model = load_model(save_tiny(tmp_path)) if from_folder else load_model(*tiny_model())
    assert computes(model)
    network, first_hash = model.runtime.network, model.describe()["weights_hash"]
    assert not computes(model)
    with network.model.layers[0].register_forward_hook(lambda _, i, output: 2 * output):
        assert computes(model)
    assert not computes(model)
    network.model.embed_tokens.weight.data[family()[0][0]] += 1
    assert computes(model)
    assert model.describe()["weights_hash"] != first_hash
    network.bfloat16()
    with pytest.raises(InterpError, match="changed its device or dtype"):
        model.capture(family())


@pytest.mark.parametrize("position", ["all", "reply_mean"])
def test_a_run_resumes_to_the_same_bits_wherever_it_stopped(position, tmp_path, small_batches):
    suffix_lengths = {0: (1, 2, 9, 3), 1: (6, 5, 4), 2: (8, 1, 1, 2)}
    prompts = [
        random_tokens(12, stem) + random_tokens(length, 10 + index)
        for stem, lengths in suffix_lengths.items()
        for index, length in enumerate(lengths)
    ]

    def run(folder, stop_at=None):
        def interrupt(shapes):
            if len(shapes) == stop_at:
                raise KeyboardInterrupt

        model = load_model(*tiny_model(), cache=folder)
        with passes(model, interrupt) as shapes:
            recorded = model.record(prompts, position=position, max_new_tokens=1)
        return recorded.stack("resid_post"), shapes

    expected, whole = run(False)
    assert len(whole) > 3
    for stop_at in range(len(whole), 1, -3):
        with pytest.raises(KeyboardInterrupt):
            run(tmp_path / str(stop_at), stop_at)
        actual, rest = run(tmp_path / str(stop_at))
        assert torch.equal(actual, expected)
        assert rest == whole[-len(rest) :]
        assert len(rest) <= len(whole) - stop_at + 3


def test_activations_added_later_belong_to_the_cached_reply(monkeypatch):
    model, _ = tiny(cache=True)
    replies = model.generate(family(), 4)
    # In another batch a near tie may fall the other way.
    monkeypatch.setattr(
        "interp.engine.inference.decoding._choose_tokens", lambda _, rows, __: [7] * len(rows)
    )
    later = model.capture(family(), position="reply_mean", max_new_tokens=4)
    forced = model.capture(family(), position="reply_mean", replies=replies)
    assert_close(later["resid_post"], forced["resid_post"])
    assert model.generate(family(), 4) == replies


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + bytes([b[-1] ^ 1])]
)
def test_damaged_shards_are_recomputed(damage, private_cache):
    model, _ = tiny(cache=True)
    first = model.capture(family())["resid_post"], model.generate(family(), 3)
    for shard in shards(private_cache):
        shard.write_bytes(damage(shard.read_bytes()))
    assert computes(model)
    assert torch.equal(model.capture(family())["resid_post"], first[0])
    assert model.generate(family(), 3) == first[1]


def test_a_full_disk_is_explained_and_finished_work_is_kept(private_cache, monkeypatch):
    model, _ = tiny(cache=True)
    model.capture(family())

    def fill(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(InterpError, match=r"No space left.*interp cache prune"):
        model.generate(family(), 2)
    assert not computes(model)
    assert not list(private_cache.rglob("*.partial"))


def test_a_job_above_the_cap_is_refused_before_it_runs(monkeypatch):
    network, tokenizer = tiny_model()
    model = load_model(network.bfloat16(), tokenizer)
    monkeypatch.setenv("INTERP_CACHE_GB", str(5 * LAYERS * WIDTH * 2 / 1e9))
    model.capture([[5], [6], [7]])
    with passes(model) as shapes, pytest.raises(InterpError, match="Raise INTERP_CACHE_GB"):
        model.capture([[5], [6], [7]], position="reply_mean")
    assert not shapes


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_values_that_are_not_finite_are_never_cached(value, private_cache):
    model, _ = tiny(cache=True)
    for work in (model.capture, model.generate):
        with pytest.raises(InterpError, match="not finite"):
            work(family(), edit=Edit(layer=0, vector=torch.full((WIDTH,), value)))
    assert not shards(private_cache)


@pytest.mark.parametrize("architecture", ["llama", "lfm2"])
def test_a_batch_halves_when_memory_runs_out(architecture):
    model, _ = tiny(architecture)
    expected = model.capture(family())["resid_post"], model.generate(family(), 2)

    def fail_above(tokens):
        def check(shapes):
            if shapes[-1][0] * shapes[-1][1] > tokens:
                raise torch.OutOfMemoryError

        return passes(model, check)

    with fail_above(50) as shapes:
        assert_close(model.capture(family())["resid_post"], expected[0])
        assert model.generate(family(), 2) == expected[1]
    assert shapes[0][0] * shapes[0][1] > 50
    with fail_above(0), pytest.raises(InterpError, match="Out of memory on a single prompt"):
        model.capture(family()[:1])


def test_repeated_runs_leave_no_tensors_behind():
    model, _ = tiny()

    def tensors_after_a_run():
        model.capture(family(), SITES, position="reply_mean", max_new_tokens=2)
        return sum(type(thing) is torch.Tensor for thing in gc.get_objects())

    gc.collect()
    assert tensors_after_a_run() >= tensors_after_a_run()


def test_the_cache_command_reports_and_prunes(private_cache, capsys):
    model, _ = tiny(cache=True)
    model.capture([random_tokens(600)], position="all")
    (private_cache / "notes.txt").write_text("mine")
    assert main(["cache", "info"]) == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in (str(private_cache), "0.2 MB", "20.0 GB"))
    assert main(["cache", "prune", "--keep", "1"]) == 0
    assert [main(["cache", "prune", "--keep", bad]) for bad in ("-1", "nan", "lots")] == [2] * 3
    assert shards(private_cache)
    assert main(["cache", "prune"]) == 0
    assert "Freed 0.2 MB, kept 0.0 MB" in capsys.readouterr().out
    assert not shards(private_cache) and (private_cache / "notes.txt").exists()
