from dataclasses import replace

import pytest
import torch

from interp.engine import Edit, load_model
from interp.engine.hooks.edits import LowRank, Window
from tests.engine.tiny import WIDTH, tiny_model

RANDOM = torch.Generator().manual_seed(0)
SHARED = torch.randint(5, 60, (20,), generator=RANDOM).tolist()
PROMPTS = [SHARED + suffix for suffix in torch.randint(5, 60, (24, 25), generator=RANDOM).tolist()]
VECTOR = 30 * torch.randn(WIDTH, generator=RANDOM)


def with_prefix_cache(prompts, architecture="llama"):
    """The plain model, a view that has read all prompts, and the count of tokens read since."""
    network, tokenizer = tiny_model(architecture)
    plain = load_model(network, tokenizer, cache=False)
    view, read = replace(plain, runtime=plain.runtime.with_prefix_cache(prompts)), []
    view.generate(PROMPTS, 1)
    network.get_input_embeddings().register_forward_hook(lambda _, x, __: read.append(x[0].numel()))
    return plain, view, read


def tokens(model, prompts=PROMPTS, edit=None):
    return [reply.token_ids for reply in model.generate(prompts, 4, edit=edit)]


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_cached_prompts_are_not_read_again_and_give_the_same_replies(architecture):
    plain, view, read = with_prefix_cache(PROMPTS, architecture)
    edit = Edit(layer=0, vector=VECTOR, window=Window(3))
    replies = tokens(view, PROMPTS[::2], edit)
    assert sum(read) <= 4 * len(replies)
    assert replies == tokens(plain, PROMPTS[::2], edit) != tokens(plain, PROMPTS[::2])


def test_cached_and_new_prompts_mix_in_one_batch():
    plain, view, read = with_prefix_cache(sorted(PROMPTS)[:14])
    replies, fewer = tokens(view), sum(read)
    assert replies == tokens(plain)
    assert fewer < sum(read) - fewer


def test_what_changes_the_prompts_own_tokens_reads_them_anew():
    plain, view, _ = with_prefix_cache(PROMPTS)
    edit = Edit(layer=0, vector=VECTOR)
    assert tokens(view, edit=edit) == tokens(plain, edit=edit)
    path = "model.layers.0.mlp.down_proj"
    down = torch.randn(1, plain.runtime.module(path).in_features, generator=RANDOM)
    parts = [LowRank(module=path, down=down, up=VECTOR[:, None])]
    with view.runtime.with_lora(parts):
        replies = tokens(view)
    with plain.runtime.with_lora(parts):
        assert replies == tokens(plain)
    assert tokens(view) == tokens(plain) != replies


def test_a_lora_leaves_the_cache_keys_when_its_block_ends():
    runtime = load_model(*tiny_model(), cache=False).runtime
    part = LowRank("model.layers.0.mlp.down_proj", torch.ones(1, 48), torch.ones(32, 1))
    before = runtime.identity()
    with runtime.with_lora([part]):
        assert runtime.identity() != before
    assert runtime.identity() == before
