"""The self-check that runs when a model is loaded.

Prefix sharing, padding and hook sites all rest on assumptions about a network's architecture. Each
is tried on a few short prompts, and is used only if it agrees with a plain forward pass.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import torch
from torch import Tensor

from interp.engine.hardware.devices import is_out_of_memory
from interp.engine.hooks.architecture import PER_LAYER_OUT, SITES, Site, Unembed
from interp.engine.hooks.forward import HookedForward
from interp.engine.hooks.head_projection import HeadProjection
from interp.engine.inference.padded_runner import PaddedRunner
from interp.engine.inference.tree_runner import TreeRunner
from interp.engine.types import Tokens
from interp.errors import InterpError

_STATELESS_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_FP32_TOLERANCE = 1e-3
_BF16_TOLERANCE = 5e-2
_WORST_BF16_ROUNDING = 0.2


@dataclass(frozen=True)
class Capabilities:
    """What the self-check found to work for one network."""

    sites: tuple[Site, ...]
    """The usable sites. Those inside a block are listed only if they add up to its output."""
    has_lens: bool
    """Whether the final norm and unembedding reproduce the logits, as the logit lens needs."""
    shares_up_to: int
    """The longest sequence, reply included, whose prefix can be shared. It is 0 if none can."""
    pads: bool
    """Whether rows of different lengths may share a plain batch."""
    rope_limit: int | None
    """The length past which RoPE depends on the batch's longest row."""
    context: int
    """The most tokens that a prompt and its reply may have together."""

    def switched_off(self) -> list[str]:
        """A sentence for each thing that failed the check."""
        missing = ", ".join(site for site in SITES if site not in self.sites)
        notes = {
            f"The sites {missing} did not verify, so they cannot be read or edited.": missing,
            "Its unembedding did not verify, so there is no logit lens.": not self.has_lens,
            "It cannot share prefixes exactly, so it runs more slowly.": not self.shares_up_to,
            "Only prompts of equal length can share a plain batch.": not self.pads,
        }
        return [note for note, applies in notes.items() if applies]


def self_check_prompts(tokenizer: Any) -> list[list[int]]:
    """Three short prompts of different lengths, two of which share a prefix."""
    texts = ("The tide at the harbour is low", "The tide turns", "A calculator adds 2 and 3")
    return [tokenizer.encode(text)[:length] for text, length in zip(texts, (8, 5, 7), strict=True)]


def plain_logits(network: Any, prompts: Sequence[Tokens]) -> Tensor:
    """The next-token logits of each prompt, run alone and without any hooks from interp."""
    ids = [torch.tensor([prompt], device=network.device) for prompt in prompts]
    return torch.stack([network(row, use_cache=False).logits[0, -1].float().cpu() for row in ids])


def self_check(
    forward: HookedForward,
    config: Any,
    unembed: Unembed | None,
    prompts: Sequence[Tokens],
    expected: Tensor,
) -> Capabilities:
    """Try each way of running the network, and compare its logits with the `expected` ones."""
    if not expected.isfinite().all():
        raise InterpError("The model's logits are not finite. Check its weights, or use fp32.")
    exact = forward.dtype == torch.float32
    tolerance = _FP32_TOLERANCE if exact else _BF16_TOLERANCE
    try:
        rounding = _error(_next_logits(PaddedRunner(forward), prompts[:1]), expected[:1])
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise InterpError(
            f"This {config.model_type} model runs in one pass, but fails token by token with "
            f"{type(error).__name__}: {error}. Try the native backend, on one device."
        ) from error
    if not rounding < (tolerance if exact else _WORST_BF16_ROUNDING):
        raise InterpError(
            f"This {config.model_type} model gives other logits token by token than in one pass, "
            "so it cannot be run reliably. Try the native backend and fp32."
        )
    # Only in a mixture of experts does a token's rounding depend on the other tokens in the batch.
    leak_limit = tolerance if getattr(config, "num_experts_per_tok", None) else _FP32_TOLERANCE

    def works(runner: TreeRunner | PaddedRunner) -> bool:
        close = _batch_error(runner, prompts, expected) < max(tolerance, 3 * rounding)
        return close and (exact or _leak(runner, prompts[0]) < leak_limit)

    pads = works(PaddedRunner(forward))
    attention_only = set(getattr(config, "layer_types", None) or ()) <= _STATELESS_LAYERS
    shares = attention_only and works(TreeRunner(forward, chunk_size=8))
    sites, has_lens = _check_sites(forward, unembed, prompts[0], expected[0], tolerance)
    rope_limit, context = _rope_limits(config)
    windows = [getattr(config, name, None) for name in ("sliding_window", "attention_chunk_size")]
    limit = min(size for size in (*windows, rope_limit, context) if size)
    return Capabilities(
        sites=sites,
        has_lens=has_lens,
        shares_up_to=limit if shares else 0,
        pads=pads and not rope_limit,
        rope_limit=rope_limit,
        context=context,
    )


def check_heads(
    forward: HookedForward, projections: Mapping[int, HeadProjection], prompt: Tokens
) -> bool:
    """Whether, in each of these layers, the projected heads and the bias add up to attn_out."""
    reading = replace(forward, sites=("head_values", "attn_out"), layers=list(projections))
    (recorded,) = PaddedRunner(reading).record([prompt], [[len(prompt) - 1]])
    tolerance = _FP32_TOLERANCE if forward.dtype == torch.float32 else _BF16_TOLERANCE
    for column, projection in enumerate(projections.values()):
        total = projection.attention_output(recorded["head_values"][:, column])
        expected = recorded["attn_out"][:, column].float()
        if not (total - expected).norm() <= tolerance * expected.norm():
            return False
    return True


def _next_logits(runner: TreeRunner | PaddedRunner, prompts: Sequence[Tokens]) -> Tensor:
    batch = runner.prefill([prompt[:-1] for prompt in prompts], 1)
    return batch.step(torch.tensor([prompt[-1] for prompt in prompts]))[0].float().cpu()


def _batch_error(
    runner: TreeRunner | PaddedRunner, prompts: Sequence[Tokens], expected: Tensor
) -> float:
    try:
        return _error(_next_logits(runner, prompts), expected)
    # A network that takes no such mask or cache may fail in any way.
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return inf


def _leak(runner: TreeRunner | PaddedRunner, prompt: Tokens) -> float:
    """How far a prompt's logits move when only tokens that are masked from it change.

    In bf16, the error from an ignored mask can be mistaken for rounding. The two runs here have the
    same shape and round alike, so any difference between them comes from the mask.
    """

    def beside(hidden: int) -> Tensor:
        neighbour = [0, 0, *[hidden] * len(prompt)]
        if isinstance(runner, TreeRunner):
            return _next_logits(replace(runner, chunk_size=32), [neighbour, prompt])[1:]
        return _next_logits(replace(runner, padding=hidden), [neighbour, prompt])[1:]

    return _error(beside(prompt[1]), beside(prompt[-1]))


def _check_sites(
    forward: HookedForward,
    unembed: Unembed | None,
    prompt: Tokens,
    expected: Tensor,
    tolerance: float,
) -> tuple[tuple[Site, ...], bool]:
    named = all(block.attention and block.mlp for block in forward.blocks)
    stream: tuple[Site, ...] = ("resid_pre", "resid_post")
    extra = [PER_LAYER_OUT] if all(block.per_layer for block in forward.blocks) else []
    runner = PaddedRunner(replace(forward, sites=(*SITES, *extra) if named else stream))
    (recorded,) = runner.record([prompt], [range(len(prompt) - 1, len(prompt))])
    values = {site: tensor[0].float() for site, tensor in recorded.items()}
    after = values["resid_post"]
    summed: list[Site] = ["resid_mid", "mlp_out", *extra]
    scales = after.new_tensor([[block.output_scale] for block in forward.blocks])
    adds_up = named and _error(scales * sum(values[site] for site in summed), after) < tolerance
    has_lens = unembed is not None and _error(unembed(after[-1:]), expected[None]) < tolerance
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
