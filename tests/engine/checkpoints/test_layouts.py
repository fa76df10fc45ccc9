import shutil

import pytest

from interp import InterpError, load_model
from interp.engine import expand_checkpoints
from tests.engine.tiny import save_tiny


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"))


@pytest.mark.parametrize(
    "layout", ["checkpoint-{}", "global_step_{}/actor/huggingface", "global_step_{}/huggingface"]
)
def test_a_run_expands_to_its_steps_in_numeric_order(tiny, tmp_path, layout):
    for step in (100, 9, 20):
        shutil.copytree(tiny, tmp_path / layout.format(step))
    (tmp_path / "runs").mkdir()
    checkpoints = expand_checkpoints([tmp_path])
    assert [checkpoint.step for checkpoint in checkpoints] == [9, 20, 100]
    hashes = {
        load_model(source).describe()["weights_hash"]
        for source in (checkpoints[0].source, tmp_path, tiny)
    }
    assert len(hashes) == 1
    shutil.copytree(tiny, tmp_path, dirs_exist_ok=True)
    assert expand_checkpoints([tmp_path])[3].source == str(tmp_path)


@pytest.mark.parametrize(
    ("shard", "config", "command"),
    [
        ("global_step_5/actor/model_world_size_2_rank_0.pt", "../huggingface", "backend fsdp"),
        ("global_step_5/actor/dist_ckpt/.metadata", "../../huggingface", "--backend megatron"),
        ("checkpoint-5/global_step5/zero_pp_rank_0_optim_states.pt", "../..", "to_fp32"),
        ("checkpoint-5/pytorch_model_fsdp_0/__0_0.distcp", None, "accelerate merge-weights"),
    ],
)  # fmt: skip
def test_shards_are_refused_with_their_merge_command(tiny, tmp_path, shard, config, command):
    path = tmp_path / shard
    path.parent.mkdir(parents=True)
    path.write_bytes(b"never opened")
    if config:
        (home := (path / config).resolve()).mkdir(exist_ok=True)
        shutil.copy(tiny / "config.json", home)
    for attempt in (lambda: load_model(tmp_path), lambda: expand_checkpoints([tmp_path])):
        with pytest.raises(InterpError, match=command):
            attempt()
