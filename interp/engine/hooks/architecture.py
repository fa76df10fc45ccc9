"""Finding the modules of a network that hold the hook sites.

Modules are recognised by name, so a new model family is supported by adding its names to the tables
here. The self-check then verifies what was found.
"""

import copy
from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from jaxtyping import Float
from torch import Tensor, nn

from interp.engine.hardware.kernels import linear
from interp.engine.hooks.gated_mlp import GatedMlp, find_gated_mlp
from interp.errors import InterpError

Site = Literal["resid_pre", "attn_out", "resid_mid", "mlp_out", "resid_post"]
SITES: tuple[Site, ...] = get_args(Site)

MLP_IN: Any = "mlp_in"
"""The input of a gated MLP, after any norm. Steering records it, but it is not a public site."""

_ATTENTION = ("self_attn", "attn", "attention", "self_attention", "linear_attn", "conv", "mamba")
_MLP = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "shared_mlp")
_HEAD_MERGERS = ("o_proj", "c_proj", "dense", "out_proj")
_FINAL_NORM = ("norm", "ln_f", "final_layer_norm", "final_layernorm", "embedding_norm")

# In these blocks a norm stands between each sublayer and the residual stream.
_POST_NORMS = (
    ("post_attention_layernorm", "post_feedforward_layernorm"),
    ("post_self_attn_layernorm", "post_mlp_layernorm"),
)


@dataclass(frozen=True)
class Block:
    """The module paths of one transformer block and of the sublayers that write to the stream."""

    path: str
    attention: str | None
    mlp: str | None
    multiplier: float
    """The factor by which sublayer outputs are scaled before they are added, as in Granite."""
    heads: str | None = None
    """The projection whose input is the attention heads' outputs, side by side."""
    gated_mlp: GatedMlp | None = None


@dataclass(frozen=True)
class Unembed:
    """The final norm and the unembedding, in fp32. The logit lens applies them to any layer."""

    norm: nn.Module
    weight: Tensor
    bias: Tensor | None
    scale: float
    soft_cap: float | None

    @torch.no_grad()
    def __call__(
        self, residual: Float[Tensor, "*batch d_model"]
    ) -> Float[Tensor, "*batch vocabulary"]:
        normed = self.norm(residual.to(self.weight))
        logits = linear(normed, self.weight, self.bias).mul_(self.scale)
        return self._capped(logits)

    def of_tokens(
        self, residual: Float[Tensor, "*batch d_model"], tokens: Tensor | slice
    ) -> Float[Tensor, "*batch token"]:
        """The logits of the given tokens only. Unlike a plain call, this passes gradients."""
        bias = None if self.bias is None else self.bias[tokens]
        normed = self.norm(residual.to(self.weight))
        return self._capped(nn.functional.linear(normed, self.weight[tokens], bias) * self.scale)

    def _capped(self, logits: Tensor) -> Tensor:
        return torch.tanh(logits / self.soft_cap) * self.soft_cap if self.soft_cap else logits


def find_blocks(network: Any) -> list[Block]:
    """Describe each transformer block of the network, in order."""
    stack_path = _stack_path(network)
    blocks = []
    for index, block in enumerate(network.get_submodule(stack_path)):
        children = dict(block.named_children())
        plain = tuple(
            next((name for name in names if name in children), None) for names in (_ATTENTION, _MLP)
        )
        writers = next((pair for pair in _POST_NORMS if set(pair) <= children.keys()), plain)
        path = f"{stack_path}.{index}"
        attention, mlp = (name and f"{path}.{name}" for name in writers)
        mixer = children.get(plain[0]) if plain[0] in _ATTENTION[:4] else None
        heads = next((f"{path}.{plain[0]}.{n}" for n in _HEAD_MERGERS if hasattr(mixer, n)), None)
        multiplier = getattr(block, "residual_multiplier", 1.0)
        blocks.append(Block(path, attention, mlp, multiplier, heads, find_gated_mlp(block, path)))
    return blocks


def find_unembed(network: Any) -> Unembed | None:
    """Find the network's final norm and unembedding. Return None if either is missing."""
    trunk = network.get_submodule(_stack_path(network).rpartition(".")[0])
    norm = next((getattr(trunk, name) for name in _FINAL_NORM if hasattr(trunk, name)), None)
    head = network.get_output_embeddings()
    if norm is None or head is None:
        return None
    config = network.config.get_text_config()
    bias = getattr(head, "bias", None)
    return Unembed(
        norm=copy.deepcopy(norm).to(head.weight.device, torch.float32).requires_grad_(False),
        weight=head.weight.detach().float(),
        bias=None if bias is None else bias.detach().float(),
        scale=getattr(config, "logit_scale", 1.0) / getattr(config, "logits_scaling", 1.0),
        soft_cap=getattr(config, "final_logit_softcapping", None),
    )


def _stack_path(network: Any) -> str:
    """The path of the list of transformer blocks, leaving aside any vision encoder."""
    depth = network.config.get_text_config().num_hidden_layers
    for path, module in network.named_modules():
        is_stack = isinstance(module, nn.ModuleList) and len(module) == depth
        if is_stack and "vision" not in path and "visual" not in path:
            return str(path)
    raise InterpError(
        f"Cannot find the {depth} blocks of this {type(network).__name__}. "
        "Only decoder-only transformers are supported."
    )
