"""Real processes that share a job, or only a cache."""

import json
import os
import socket
import subprocess
import sys

import pytest

from interp.cli import main
from tests.engine.tiny import save_tiny

ENVIRONMENT = {"OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """More prompts than one batch holds."""
    base, tuned = (str(save_tiny(tmp_path_factory.mktemp("tiny"), seed=seed)) for seed in (0, 1))
    (judge := tmp_path_factory.mktemp("judge") / "judge.py").write_text("label = lambda *_: 'ask'")
    asking = ["--max-new-tokens", "3", "--judge-function", f"{judge}:label"]
    return {
        "evaluate": ["evaluate", tuned, "--items", "arithmetic", "--tools", "300", *asking],
        "divergence": ["divergence", base, tuned, "--tools", "6", "--sites", "resid_post"],
    }


def launched(*words, cache):
    environment = {**os.environ, **ENVIRONMENT, "INTERP_CACHE": str(cache)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-m", *words], env=environment, **pipes)


def result_of(process):
    out, said = process.communicate(timeout=300)
    assert process.returncode == 0, said[-2000:]
    return json.loads(out)


def shards(cache):
    return sorted((path.parent.name, path.stat().st_size) for path in cache.rglob("*.safetensors"))


def alone(command, folder, capsys):
    assert main([*command, "--json", "--out", str(folder / "alone")]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", ["evaluate", "divergence"])
def test_two_processes_give_the_result_of_one(commands, name, tmp_path, capsys, private_cache):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = str(spare.getsockname()[1])
    launch = ["accelerate.commands.launch", "--config_file", "configs/replicas.yaml"]
    launch += ["--main_process_port", port, "-m", "interp", *commands[name], "--json"]
    together = result_of(
        launched(*launch, "--out", str(tmp_path / "two"), cache=tmp_path / "cache")
    )
    assert together == alone(commands[name], tmp_path, capsys)
    # No batch was cut differently, or computed twice.
    assert shards(tmp_path / "cache") == shards(private_cache)
    assert len(shards(private_cache)) > 2


def test_two_runs_can_write_one_cache_at_once(commands, tmp_path, capsys):
    command = ["interp", *commands["evaluate"], "--json", "--out"]
    runs = [launched(*command, str(tmp_path / name), cache=tmp_path / "cache") for name in "ab"]
    first, second = map(result_of, runs)
    assert first == second == alone(commands["evaluate"], tmp_path, capsys)
