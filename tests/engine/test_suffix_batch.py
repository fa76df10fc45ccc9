import pytest
import torch

from interp.engine import load_model
from interp.engine.suffix_batch import prefill_prefixes
from tests.engine.tiny import ARCHITECTURES, LAYERS, WIDTH, tiny_model

PROMPTS = [[5, 6, 7, 8, 9, 10], [5, 6, 7, 20, 21], [30, 31, 32, 33, 34, 35, 36, 37]]
VECTORS = torch.randn(3, WIDTH, generator=torch.Generator().manual_seed(0))


def plainly(model, prompt, vector, length):
    """The last block's output, with `vector` added to the suffix after block 0."""
    blocks = [model.runtime.network.get_submodule(block.path) for block in model.runtime.blocks]
    seen = []

    def add(_module, _inputs, output):
        return output + vector * (torch.arange(len(prompt)) >= len(prompt) - length)[:, None]

    with (
        blocks[0].register_forward_hook(add),
        blocks[-1].register_forward_hook(lambda *hooked: seen.append(hooked[2])),
    ):
        model.runtime.network(torch.tensor([prompt]), use_cache=False)
    return seen[0][0, -1]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_variants_of_a_suffix_equal_whole_passes_and_so_do_their_gradients(architecture):
    model = load_model(*tiny_model(architecture), cache=False)
    for batch in prefill_prefixes(model.runtime, PROMPTS, 2, label=""):
        ours, theirs = VECTORS.clone().requires_grad_(), VECTORS.clone().requires_grad_()
        hooks = {(0, "resid_post"): lambda x, ours=ours: x + ours[:, None]}
        outputs = batch.run(hooks, 3, gradients=True)
        expected = torch.stack(
            [torch.stack([plainly(model, PROMPTS[r], v, 2) for v in theirs]) for r in batch.rows]
        )
        torch.testing.assert_close(outputs, expected, atol=1e-3, rtol=1e-3)
        torch.testing.assert_close(batch.run(hooks, 3), expected, atol=1e-3, rtol=1e-3)
        gradients = torch.autograd.grad([outputs.sum(), expected.sum()], [ours, theirs])
        torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)
    assert all(parameter.requires_grad for parameter in model.runtime.network.parameters())


def test_silencing_every_head_silences_attention():
    model = load_model(*tiny_model(), cache=False)
    (batch,) = prefill_prefixes(model.runtime, PROMPTS, label="")
    by_site = [batch.run({(LAYERS - 1, site): torch.zeros_like}) for site in ("heads", "attn_out")]
    torch.testing.assert_close(*by_site)
    assert not torch.allclose(by_site[0], batch.run({}))
