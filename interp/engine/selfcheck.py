"""Finding out, by running it, what is exact for a network."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from interp.engine.anatomy import Readout
from interp.engine.devices import is_out_of_memory
from interp.engine.padded_runner import PaddedRunner
from interp.engine.sites import SITES, Pass, Site
from interp.engine.tree_runner import TreeRunner
from interp.engine.trie import Tokens
from interp.errors import InterpError

_STATELESS_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}


@dataclass(frozen=True)
class Abilities:
    sites: tuple[Site, ...]
    """The sites whose values add up as they should."""
    has_lens: bool
    shares_up_to: int
    """The most tokens, reply included, for which prefixes are shared. 0 if they never are."""
    pads: bool
    """Whether rows of different lengths may share a plain batch."""
    rope_follows_length: bool
    context: int


def check_prompts(tokenizer: Any) -> list[list[int]]:
    """Prompts that share a prefix, part, and differ in length."""
    texts = ("The tide at the harbour is low", "The tide turns", "A calculator adds 2 and 3")
    return [tokenizer.encode(text)[:length] for text, length in zip(texts, (8, 5, 7), strict=True)]


def plain_logits(network: Any, prompts: Sequence[Tokens]) -> Tensor:
    """Next-token logits of each prompt alone, with nothing of ours involved."""
    ids = [torch.tensor([prompt], device=network.device) for prompt in prompts]
    return torch.stack([network(row, use_cache=False).logits[0, -1].float().cpu() for row in ids])


def self_check(
    run: Pass, config: Any, readout: Readout | None, prompts: Sequence[Tokens], expected: Tensor
) -> Abilities:
    """Hold each way of running the network against its `expected` plain logits."""
    if not expected.isfinite().all():
        raise InterpError("The model's logits are not finite. Check its weights, or use fp32.")
    tolerance = 1e-3 if run.dtype == torch.float32 else 5e-2

    def matches(runner: TreeRunner | PaddedRunner, count: int = len(prompts)) -> bool:
        try:
            batch = runner.prefill([prompt[:-1] for prompt in prompts[:count]], 1)
            logits, _ = batch.step(torch.tensor([prompt[-1] for prompt in prompts[:count]]))
        # A network that takes no such mask or cache may fail in any way.
        except Exception as error:
            if is_out_of_memory(error):
                raise
            return False
        return _error(logits, expected[:count]) < tolerance

    pads = matches(PaddedRunner(run))
    if not pads and not matches(PaddedRunner(run), count=1):
        raise InterpError(
            f"This {config.model_type} model gives other logits token by token than in one pass, "
            "so it cannot be run reliably. Try the native backend and fp32."
        )
    attention_only = set(getattr(config, "layer_types", None) or ()) <= _STATELESS_LAYERS
    shares = attention_only and matches(TreeRunner(run, chunk_size=8))
    sites, has_lens = _check_sites(run, readout, prompts[0], expected[0], tolerance)
    rope_limit, context = _rope_limits(config)
    windows = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
    limit = min(size for size in (*windows, rope_limit, context) if size)
    return Abilities(
        sites=sites,
        has_lens=has_lens,
        shares_up_to=limit if shares else 0,
        pads=pads and not rope_limit,
        rope_follows_length=bool(rope_limit),
        context=context,
    )


def _check_sites(
    run: Pass, readout: Readout | None, prompt: Tokens, expected: Tensor, tolerance: float
) -> tuple[tuple[Site, ...], bool]:
    named = all(block.attention and block.mlp for block in run.blocks)
    stream: tuple[Site, ...] = ("resid_pre", "resid_post")
    runner = PaddedRunner(replace(run, sites=SITES if named else stream))
    (recorded,) = runner.record([prompt], [range(len(prompt) - 1, len(prompt))])
    values = {site: tensor[0].float() for site, tensor in recorded.items()}
    after = values["resid_post"]
    adds_up = named and _error(values["resid_mid"] + values["mlp_out"], after) < tolerance
    has_lens = readout is not None and _error(readout(after[-1:]), expected[None]) < tolerance
    return SITES if adds_up else stream, has_lens


def _rope_limits(config: Any) -> tuple[int | None, int]:
    """The length past which RoPE depends on the batch's longest row, and the context length."""
    context = getattr(config, "max_position_embeddings", None) or sys.maxsize
    rope = getattr(config, "rope_parameters", None) or {}
    kind = rope.get("rope_type", "default")
    original = rope.get("original_max_position_embeddings", context)
    if kind == "dynamic":
        return context - 1, int(context * rope["factor"])
    if kind == "yarn":
        return None, max(context, int(original * (rope.get("factor") or 1)))
    return original if kind == "longrope" else None, context


def _error(actual: Tensor, expected: Tensor) -> float:
    """The worst relative error of any row, after removing each row's mean."""
    actual, expected = (x - x.mean(-1, keepdim=True) for x in (actual.float().cpu(), expected))
    return float(((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max())
