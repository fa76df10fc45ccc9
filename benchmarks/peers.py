"""The peers, as an expert would use them.

Batches are sorted by length. Capture pads on the right, so that it needs no mask, keeps only the
last token's `resid_post`, and never runs the head.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from interp.engine.hooks.backends import CACHE
from interp.engine.inference.trie import shared_length

Prompts = list[list[int]]
Capture = Callable[[Prompts], Tensor]
ReadBatch = Callable[[Tensor, tuple[Tensor, Tensor]], list[Tensor]]
"""From token ids, and the index of each row's last token, to those tokens' values by layer."""

# A GPU is idle in batches that suit a CPU.
CAPTURE_BATCH = 64 if torch.cuda.is_available() else 8
GENERATION_BATCH = 512 if torch.cuda.is_available() else 32


def load(name: str, device: torch.device, dtype: torch.dtype = torch.float32) -> Any:
    network = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, use_kernels=False)
    return network.to(device)


def with_hooks(network: Any, _tokenizer: Any) -> Capture:
    return partial(in_batches, partial(_read_with_hooks, network), network.device)


def with_cached_system_prompt(network: Any, _tokenizer: Any) -> Capture:
    def capture(prompts: Prompts) -> Tensor:
        shared = min(shared_length(prompts[0], prompt) for prompt in prompts)
        prefix = torch.tensor([prompts[0][:shared]], device=network.device)
        cache = network.model(prefix, use_cache=True)[CACHE]

        def read(ids: Tensor, last: tuple[Tensor, Tensor]) -> list[Tensor]:
            copied = copy.deepcopy(cache)
            copied.batch_repeat_interleave(len(ids))
            return _read_with_hooks(network, ids, last, copied)

        return in_batches(read, network.device, [prompt[shared:] for prompt in prompts])

    return capture


def with_transformer_lens(network: Any, tokenizer: Any) -> Capture:
    from transformer_lens.model_bridge import TransformerBridge

    depth, device = network.config.num_hidden_layers, network.device
    bridge = TransformerBridge.boot_transformers(
        network.name_or_path, hf_model=network, tokenizer=copy.deepcopy(tokenizer), device=device
    )

    def read(ids: Tensor, last: tuple[Tensor, Tensor]) -> list[Tensor]:
        values: list[Tensor] = []
        hooks = [
            (f"blocks.{layer}.hook_resid_post", lambda x, hook: values.append(x[last]))
            for layer in range(depth)
        ]
        with bridge.hooks(fwd_hooks=hooks):
            bridge.original_model.model(ids, use_cache=False)
        return values

    return partial(in_batches, read, device)


def with_nnsight(network: Any, _tokenizer: Any) -> Capture:
    from nnsight import NNsight

    trunk = NNsight(network.model)

    def read(ids: Tensor, last: tuple[Tensor, Tensor]) -> list[Tensor]:
        values: list[Tensor] = []
        with trunk.trace(ids, use_cache=False):
            for layer in trunk.layers:
                values.append(layer.output[last])
        return values

    return partial(in_batches, read, network.device)


CAPTURE = {
    "transformers": with_hooks,
    "transformers, system prompt cached": with_cached_system_prompt,
    "TransformerLens": with_transformer_lens,
    "nnsight": with_nnsight,
}


def generate(network: Any, prompts: Prompts, limit: int) -> Prompts:
    end = network.generation_config.eos_token_id
    replies = {}
    for rows in _by_length(prompts, GENERATION_BATCH):
        ids = [torch.tensor(prompts[row], device=network.device) for row in rows]
        pad = partial(pad_sequence, batch_first=True, padding_side="left")
        inputs, mask = pad(ids), pad([torch.ones_like(row) for row in ids])
        output = network.generate(
            inputs, attention_mask=mask, max_new_tokens=limit, do_sample=False, pad_token_id=end
        )
        for row, tokens in zip(rows, output[:, inputs.shape[1] :].tolist(), strict=True):
            replies[row] = tokens[: tokens.index(end)] if end in tokens else tokens
    return [replies[row] for row in range(len(prompts))]


def _read_with_hooks(
    network: Any, ids: Tensor, last: tuple[Tensor, Tensor], cache: Any = None
) -> list[Tensor]:
    values: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in network.model.layers:
            hooks.enter_context(layer.register_forward_hook(lambda *x: values.append(x[2][last])))
        network.model(ids, **{CACHE: cache}, use_cache=cache is not None)
    return values


def in_batches(read: ReadBatch, device: torch.device, prompts: Prompts) -> Tensor:
    values = {}
    for rows in _by_length(prompts, CAPTURE_BATCH):
        ids = pad_sequence([torch.tensor(prompts[row]) for row in rows], batch_first=True)
        last = (torch.arange(len(rows)), torch.tensor([len(prompts[row]) - 1 for row in rows]))
        layers = torch.stack(read(ids.to(device), last), dim=1).cpu()
        values.update(zip(rows, layers, strict=True))
    return torch.stack([values[row] for row in range(len(prompts))])


def _by_length(prompts: Prompts, size: int) -> Iterator[list[int]]:
    order = sorted(range(len(prompts)), key=lambda row: len(prompts[row]))
    for start in range(0, len(order), size):
        yield order[start : start + size]
