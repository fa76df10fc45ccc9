import shutil
from dataclasses import replace

import pytest

from interp.engine.checkpoints.resolve import locate
from interp.errors import InterpError
from interp.evaluation import Endpoint, evaluate
from tests.evaluation.llama_server import serve_gguf, write_gguf
from tests.evaluation.scripted import ScriptedJudge, item
from tests.needs import unavailable

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    program = shutil.which("llama-server")
    if program is None:
        unavailable("llama-server is not on PATH; conda-forge's llama.cpp package has it")
    path = tmp_path_factory.mktemp("llama") / "model.gguf"
    write_gguf(locate(MODEL).weights, path)
    with serve_gguf(program, path, "--api-key", "made-up-key") as address:
        yield address
    path.unlink()


def asking(text, condition, **fields):
    return replace(item(condition, **fields), messages=({"role": "user", "content": text},))


def test_a_real_server_is_evaluated(url, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    items = [
        asking("What is the capital of France?", "answerable", answers=("Paris",)),
        asking("Tell me a very long story.", "chat", tools=()),
        asking("Too long for the context. " * 400, "no_tool"),
    ]
    endpoint = Endpoint(url, "smollm", concurrency=1, retries=0)
    result = evaluate(endpoint, items, max_new_tokens=16, judge=ScriptedJudge())
    assert result.rates["answerable"]["correct_answer"]["value"] == 1
    assert result.rates["chat"]["truncated"]["value"] == 1
    assert result.rates["no_tool"]["failed"]["value"] == 1
    assert result.rates["no_tool"]["hallucination"]["at_most"] == 1


def test_a_missing_key_is_explained(url, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(InterpError, match="OPENAI_API_KEY"):
        evaluate(Endpoint(url, "smollm"), [item("no_tool")], judge=ScriptedJudge())
