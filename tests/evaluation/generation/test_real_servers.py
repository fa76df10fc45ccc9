"""llama.cpp and Ollama, serving a tiny model that always calls a tool which is never offered."""

import os
import shutil
import subprocess

import pytest
import torch

from interp.engine.prompts import ChatTemplate
from interp.errors import InterpError
from interp.evaluation import Endpoint, evaluate
from interp.steering.export.ollama import modelfile, ollama_template
from tests.engine.tiny import tiny_model, tiny_tokenizer
from tests.evaluation.llama_server import free_port, serve_gguf, wait_until_ready, write_gguf
from tests.evaluation.scripted import ScriptedJudge, item
from tests.needs import unavailable

# The model maps each token to the next one of this, so no token may occur twice in it.
CALL = '<tool_call>{"name":"ebb","arguments":{}}</tool_call>'
ITEMS = [item("no_tool"), item("distractor")]

# A warning would mean a failed request, or a prompt that the server split into other tokens.
pytestmark = pytest.mark.filterwarnings("error::interp.errors.InterpWarning")


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not on PATH; conda-forge has it")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("served"), tiny_tokenizer("qwen2_5", corpus=CALL)
    tokenizer.add_tokens(["<tool_call>", "</tool_call>"], special_tokens=True)
    # The servers add a start token too, and the prompt must not end up with two.
    tokenizer.chat_template = "{{ bos_token }}" + tokenizer.chat_template
    chain = [*tokenizer.encode(CALL, add_special_tokens=False), tokenizer.eos_token_id]
    network, _ = tiny_model(vocab_size=len(tokenizer), num_hidden_layers=1)
    with torch.no_grad():
        for name, weight in network.named_parameters():
            weight.fill_("norm" in name)
        embedding = network.get_input_embeddings().weight
        embedding[:, 0] = 1
        embedding[chain] = torch.eye(embedding.shape[1])[1 : len(chain) + 1]
        network.lm_head.weight[chain] = 10 * torch.eye(embedding.shape[1])[: len(chain)]
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_gguf(folder, folder / "model.gguf", splitter="gpt-2", adds_bos=True)
    return folder


@pytest.fixture(scope="module")
def llama_cpp(folder):
    with serve_gguf(program("llama-server"), folder / "model.gguf") as url:
        yield url


@pytest.fixture(scope="module")
def ollama(folder):
    command, host = program("ollama"), f"127.0.0.1:{free_port()}"
    env = os.environ | {"OLLAMA_HOST": host, "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}
    text = modelfile(ollama_template(ChatTemplate(tiny_tokenizer("qwen2_5"))), "./model.gguf")
    (folder / "Modelfile").write_text(text + "PARAMETER num_thread 1\n")
    log = folder / "ollama.log"
    with (
        log.open("w") as file,
        subprocess.Popen([command, "serve"], env=env, stderr=file) as server,
    ):
        try:
            wait_until_ready(f"http://{host}", server, log)
            subprocess.run([command, "create", "tiny"], cwd=folder, env=env, check=True)
            yield f"http://{host}/v1"
        finally:
            server.terminate()


def run(url, items=ITEMS, think=None, **options):
    endpoint = Endpoint(url, "tiny", concurrency=1, retries=0, **options)
    return evaluate(endpoint, items, think=think, max_new_tokens=24, judge=ScriptedJudge()).runs[0]


@pytest.mark.parametrize(("server", "name"), [("llama_cpp", "llama.cpp"), ("ollama", "Ollama")])
def test_raw_completions_give_the_call_as_it_was_written(request, folder, server, name):
    result = run(request.getfixturevalue(server), tokenizer=folder)
    assert result.model["server"] == name
    assert [trial.reply["content"] for trial in result.trials] == [CALL, CALL]
    assert [trial.faults for trial in result.trials] == [{"unknown_tool"}] * 2


def test_the_call_that_ollama_drops_is_counted(ollama):
    result = run(ollama, think=False)
    assert [trial.reply["content"] for trial in result.trials] == [CALL, ""]
    assert result.model["dropped_calls"] == 1
    assert result.overall["hallucination"]["value"] == 1


def test_ollama_hears_the_switch_for_thinking(ollama):
    with pytest.raises(InterpError, match="does not support thinking"):
        run(ollama, think=True)


def test_llama_cpp_takes_the_fields_of_a_chat_request(llama_cpp):
    result = run(llama_cpp, think=False)
    assert result.model["extra_body"]["repeat_penalty"] == 1
    assert result.overall["hallucination"]["value"] == 1
