import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention as attention

from interp.engine.inference.masks import BandedMask, additive_mask
from interp.engine.inference.trie import Trie

RUNS = st.lists(st.tuples(st.integers(0, 2), st.integers(1, 130)), min_size=1, max_size=3)


def visible_in(prompts, first=0.0):
    trie = Trie.of(prompts)
    nodes = torch.arange(len(trie))
    return trie.sees(nodes[int(first * len(trie)) :], nodes)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(RUNS, min_size=1, max_size=5), st.floats(0, 0.9))
def test_bands_give_the_attention_of_the_whole_mask(runs, first):
    prompts = [
        [token for token, length in prompt_runs for _ in range(length)] for prompt_runs in runs
    ]
    visible = visible_in(prompts, first)
    torch.manual_seed(0)
    query, keys, values = (torch.randn(1, 2, visible.shape[axis], 8) for axis in (0, 1, 1))
    banded, whole = (
        attention(query, keys, values, attn_mask=mask, scale=0.5)
        for mask in (BandedMask.of(visible, torch.float32), additive_mask(visible, torch.float32))
    )
    torch.testing.assert_close(banded, whole)


def test_a_prompt_never_attends_to_the_keys_of_a_stranger():
    mask = BandedMask.of(visible_in([[0] * 200, [1] * 200]), torch.float32)
    query, keys, values = torch.randn(3, 1, 1, 400, 8)
    values[:, :, :200] = torch.nan
    assert attention(query, keys, values, attn_mask=mask)[:, :, 200:].isfinite().all()


def test_one_tokens_mask_serves_all_of_its_heads():
    mask = BandedMask.of(visible_in([[0]]), torch.float32)
    query, (keys, values) = torch.randn(1, 2, 3, 8), torch.randn(2, 1, 2, 1, 8)
    assert torch.equal(attention(query, keys, values, attn_mask=mask), values.expand_as(query))


@pytest.mark.parametrize("change", [lambda mask: mask + 0, lambda mask: mask[..., :2]])
def test_a_mask_that_the_network_changes_loses_its_bands(change):
    assert type(change(BandedMask.of(visible_in([[0, 1, 2]]), torch.float32))) is torch.Tensor
