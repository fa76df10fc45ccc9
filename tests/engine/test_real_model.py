import pytest
import torch

from interp.engine import load_model
from interp.engine.checkpoints.resolve import locate
from interp.errors import InterpError
from interp.tasks import Item
from tests.engine.plain import SITES, assert_close, greedy, hooked
from tests.needs import unavailable

QUESTIONS = ("What is the capital of France?", "What is two plus two?")
ITEMS = [Item(id=text, messages=({"role": "user", "content": text},)) for text in QUESTIONS]


@pytest.fixture(scope="module")
def folder():
    try:
        return locate("HuggingFaceTB/SmolLM2-135M-Instruct").weights
    except InterpError as error:
        unavailable(str(error))


@pytest.fixture(scope="module")
def expected(folder):
    """The prompts, with their activations and replies from `transformers` alone."""
    model = load_model(folder, device="cpu", cache=False)
    prompts, network = model.encode(ITEMS), model.runtime.network
    return [(hooked(network, prompt), greedy(network, prompt, 4)) for prompt in prompts]


@pytest.mark.parametrize("backend", ["native", "transformer-lens", "nnsight"])
def test_every_backend_agrees_with_transformers(backend, folder, expected):
    if backend != "native":
        pytest.importorskip(backend.replace("-", "_"))
    model = load_model(folder, backend=backend, device="cpu", cache=False)
    assert model.runtime.capabilities.shares_up_to == model.runtime.capabilities.context
    captured, replies = model.capture(ITEMS, SITES, position="all"), model.generate(ITEMS, 4)
    for row, (activations, reply) in enumerate(expected):
        assert replies[row].token_ids == reply
        for site in SITES:
            assert_close(captured[site][row], activations[site])


def test_bf16_passes_the_self_check(folder, expected):
    model = load_model(folder, device="cpu", dtype="bf16", cache=False)
    capabilities = model.runtime.capabilities
    assert (capabilities.sites, capabilities.pads, capabilities.has_lens) == (SITES, True, True)
    assert capabilities.shares_up_to == capabilities.context
    exact = torch.stack([activations["resid_post"][-1] for activations, _ in expected])
    assert_close(model.capture(ITEMS)["resid_post"], exact, 0.1)
