import shutil

import httpx
import torch

import interp
from interp.engine import Edit
from interp.engine.checkpoints.resolve import locate
from interp.steering.export.writers import write_gguf
from tests.evaluation import llama_server
from tests.needs import unavailable

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYER = 14


def test_llama_cpp_adds_the_control_vector_where_we_do(tmp_path):
    if (program := shutil.which("llama-server")) is None:
        unavailable("llama-server is not on PATH; conda-forge has it as llama.cpp")
    model = interp.load_model(NAME, cache=False)
    prompts = model.encode(interp.load_items("chat", tools=2))
    seen = model.capture(prompts)["resid_post"][:, LAYER]
    vector = torch.randn(seen.shape[1], generator=torch.Generator().manual_seed(0))
    vector *= 0.4 * seen.norm(dim=1).mean() / vector.norm()
    edits = [Edit(layer=LAYER, vector=vector)]
    write_gguf(tmp_path / "vector.gguf", edits, {"architecture": "llama"}, overwrite=False)
    llama_server.write_gguf(locate(NAME).weights, tmp_path / "model.gguf")
    flags = ("--control-vector", str(tmp_path / "vector.gguf"))
    with llama_server.serve_gguf(program, tmp_path / "model.gguf", *flags) as url:
        body = {"prompt": prompts[0], "n_predict": 1, "n_probs": 20, "temperature": 0}
        address = url.replace("/v1", "/completion")
        reply = httpx.post(address, json=body, timeout=60, trust_env=False).json()
    top = reply["completion_probabilities"][0]["top_logprobs"]
    tokens, theirs = (
        [entry["id"] for entry in top],
        torch.tensor([entry["logprob"] for entry in top]),
    )

    def error(layer):
        last = model.capture(prompts[:1], edit=Edit(layer=layer, vector=vector))["resid_post"]
        return (model.runtime.unembed()(last[0, -1]).log_softmax(-1)[tokens] - theirs).abs().mean()

    assert error(LAYER) < 0.05
    assert min(error(LAYER - 1), error(LAYER + 1)) > 5 * error(LAYER)
