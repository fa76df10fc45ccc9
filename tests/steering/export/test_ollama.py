"""Ollama, given our Modelfile, renders the prompts that the model's own template does."""

import os
import shutil
import socket
import subprocess

import httpx
import pytest

from interp import Item, Tool
from interp.engine.prompts.chat_template import ChatTemplate
from interp.evaluation.generation.endpoint import _request
from interp.steering.export.ollama import modelfile, ollama_template
from tests.engine.tiny import tiny_model, tiny_tokenizer
from tests.evaluation.llama_server import wait_until_ready, write_gguf
from tests.needs import unavailable

PROPERTIES = {
    "port": {"type": "string", "description": "Where"},
    "unit": {"type": "string", "enum": ["m", "ft"], "description": "Of height"},
}
TOOLS = tuple(
    Tool(name, "Look it up.", {"type": "object", "properties": PROPERTIES, "required": ["port"]})
    for name in ("tide", "berth")
)
CALLS = [{"function": {"name": t.name, "arguments": {"port": "Leith", "unit": "m"}}} for t in TOOLS]
TURNS = (
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Tide and berth at Leith?"},
    {"role": "assistant", "content": "", "tool_calls": CALLS},
    {"role": "tool", "content": "2.4"},
    {"role": "tool", "content": "B7"},
    {"role": "assistant", "content": "2.4 m, at B7."},
    {"role": "user", "content": "Thanks"},
)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    if (program := shutil.which("ollama")) is None:
        unavailable("ollama is not on PATH; conda-forge has it")
    folder, tokenizer = tmp_path_factory.mktemp("ollama"), tiny_tokenizer()
    for part in tiny_model(vocab_size=len(tokenizer)):
        part.save_pretrained(folder)
    write_gguf(folder, folder / "model.gguf", splitter="gpt-2")
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{spare.getsockname()[1]}"
    env = os.environ | {"OLLAMA_HOST": host, "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}
    log = folder / "server.log"

    def create(template):
        (folder / "Modelfile").write_text(modelfile(template, "./model.gguf"))
        subprocess.run([program, "create", "tiny"], cwd=folder, env=env, check=True)
        return f"http://{host}/v1/chat/completions"

    with (
        log.open("w") as file,
        subprocess.Popen([program, "serve"], env=env, stderr=file) as server,
    ):
        try:
            wait_until_ready(f"http://{host}", server, log)
            yield create
        finally:
            server.terminate()


@pytest.mark.parametrize("name", ["qwen2_5", "smollm2", "mistral"])
def test_ollama_renders_tools_calls_and_results_as_the_chat_template_does(ollama, name):
    template = ChatTemplate(tiny_tokenizer(name))
    url = ollama(ollama_template(template))
    for start, stop, tools in (
        (0, 2, TOOLS),
        (1, 2, TOOLS[:1]),
        (1, 2, ()),
        (0, 5, TOOLS),
        (1, 7, TOOLS),
    ):
        item = Item(id="", messages=TURNS[start:stop], tools=tools)
        body = {"model": "tiny", "_debug_render_only": True, **_request(item)}
        reply = httpx.post(url, json=body, timeout=120, trust_env=False).json()
        # The engine adds the first token itself.
        expected = template.render(item).removeprefix(template.tokenizer.bos_token)
        assert reply["_debug_info"]["rendered_template"] == expected


def test_a_template_that_cannot_be_translated_gives_none():
    assert ollama_template(ChatTemplate(tiny_tokenizer("llama3_1"))) is None
