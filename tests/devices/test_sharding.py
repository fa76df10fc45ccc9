"""Training in two real processes, with and without FSDP."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.training.waverer import save_waverer

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def waverer(tmp_path_factory):
    return save_waverer(tmp_path_factory.mktemp("waverer"))


def test_two_sharded_processes_train_and_resume_to_the_weights_of_one(waverer, tmp_path):
    from tests.training.launched import RUNS, train

    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--main_process_port", str(port)]
    launch += ["--config_file", "configs/fsdp.yaml", "-m", "tests.training.launched"]
    done = subprocess.run(
        [*launch, waverer, str(tmp_path)],
        cwd=ROOT,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert json.loads((tmp_path / "sharded.json").read_text()) == {"replicas": 0, "shards": 8}
    for name in RUNS:
        alone = Path(train(name, waverer, tmp_path / "alone" / name).checkpoints[-1])
        (file,) = alone.glob("*model.safetensors")
        for way in ("shards", "replicas"):
            theirs = load_file(tmp_path / way / name / alone.name / file.name)
            torch.testing.assert_close(theirs, load_file(file), atol=2e-4, rtol=0)
