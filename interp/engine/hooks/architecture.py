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

InnerSite = Literal["head_values", "head_out", "attn_pattern", "mlp_neurons"]
"""The sites inside attention and the MLP. Some layers lack them."""
INNER_SITES: tuple[InnerSite, ...] = get_args(InnerSite)

CaptureSite = Site | InnerSite | Literal["logits"]
"""Everything that `Model.capture` can read."""

MLP_IN: Any = "mlp_in"
"""The input of a gated MLP, after any norm. Steering records it, but it is not a public site."""

BEFORE_MLP = "before_mlp"
"""The input of the whole MLP. Only the native backend hooks it."""

PER_LAYER_OUT: Any = "per_layer_out"
"""What a Gemma 4 block adds from its own embedding of the token. The self-check records it."""

_ATTENTION = ("self_attn", "attn", "attention", "self_attention", "linear_attn", "conv", "mamba")
_MLP = ("mlp", "feed_forward", "block_sparse_moe", "ffn", "shared_mlp")
_PER_LAYER = "post_per_layer_input_norm"
_HEAD_MERGERS = ("o_proj", "c_proj", "dense", "out_proj")
_DOWN_PROJECTIONS = ("down_proj", "w2", "output_linear", "c_proj", "dense_4h_to_h", "fc2")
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
    experts: str | None = None
    """Experts that run just before `mlp` and beside it. The site mlp_out is the sum of the two."""
    per_layer: str | None = None
    """The module that adds the block's own embedding of the token, after the MLP."""
    output_scale: float = 1.0
    """The factor by which the block scales the whole stream at its end, as in Gemma 4."""
    neurons: str | None = None
    """The down projection, whose input is the MLP's neurons. A mixture of experts has none."""
    n_heads: int = 0
    d_heads: int = 0
    """The width of all the heads' values together."""
    d_mlp: int = 0

    def inner_width(self, site: str) -> int:
        """The number of neurons or of heads' values. It is 0 if the block lacks the site."""
        return self.d_mlp if site == "mlp_neurons" else self.d_heads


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
    stack_path = find_stack(network)
    stack = network.get_submodule(stack_path)
    config = network.config.get_text_config()
    return [
        _describe(block, f"{stack_path}.{index}", _layer_config(config, index))
        for index, block in enumerate(stack)
    ]


def find_unembed(network: Any) -> Unembed | None:
    """Find the network's final norm and unembedding. Return None if either is missing."""
    trunk = network.get_submodule(find_stack(network).rpartition(".")[0])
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


def key_widths(config: Any) -> list[int]:
    """The width of one token's keys in each layer. In Gemma 4 it differs between layers."""
    widths = []
    for index in range(config.num_hidden_layers):
        layer = _layer_config(config, index)
        heads = getattr(layer, "num_attention_heads", 1)
        groups = getattr(layer, "num_key_value_heads", None) or heads
        widths.append(groups * (getattr(layer, "head_dim", None) or layer.hidden_size // heads))
    return widths


def _layer_config(config: Any, index: int) -> Any:
    return config.per_layer_config[index] if getattr(config, "is_heterogeneous", False) else config


def _describe(block: nn.Module, path: str, config: Any) -> Block:
    children = dict(block.named_children())
    mixer, mlp = (next((n for n in names if n in children), None) for names in (_ATTENTION, _MLP))
    experts = mlp if mlp != "shared_mlp" and "shared_mlp" in children else None
    plain = (mixer, "shared_mlp" if experts else mlp)
    writers = next((pair for pair in _POST_NORMS if set(pair) <= children.keys()), plain)
    attention = children[mixer] if mixer in _ATTENTION[:4] else None
    scalar = getattr(block, "layer_scalar", None)
    merger = next((name for name in _HEAD_MERGERS if hasattr(attention, name)), None)
    dense = children[mlp] if mlp and not experts and "experts" not in children else None
    down = next((name for name in _DOWN_PROJECTIONS if _inputs(dense, name)), None)
    return Block(
        path=path,
        attention=writers[0] and f"{path}.{writers[0]}",
        mlp=writers[1] and f"{path}.{writers[1]}",
        multiplier=getattr(block, "residual_multiplier", 1.0),
        heads=merger and f"{path}.{mixer}.{merger}",
        gated_mlp=find_gated_mlp(block, path),
        experts=experts and f"{path}.{experts}",
        per_layer=f"{path}.{_PER_LAYER}" if _PER_LAYER in children else None,
        output_scale=1.0 if scalar is None or scalar.is_meta else float(scalar),
        neurons=down and f"{path}.{mlp}.{down}",
        n_heads=getattr(config, "num_attention_heads", 0) if merger else 0,
        d_heads=_inputs(attention, merger),
        d_mlp=_inputs(dense, down),
    )


def _inputs(parent: nn.Module | None, name: str | None) -> int:
    """The width of the input of a module's linear layer, or 0 if it has none of that name."""
    layer = getattr(parent, name or "", None)
    # GPT-2's linear layers call it nx.
    return int(getattr(layer, "in_features", 0) or getattr(layer, "nx", 0))


def find_stack(network: Any) -> str:
    """The path of the list of transformer blocks, leaving aside any vision or audio encoder."""
    depth = network.config.get_text_config().num_hidden_layers
    for path, module in network.named_modules():
        is_stack = isinstance(module, nn.ModuleList) and len(module) == depth
        if is_stack and not any(word in path for word in ("vision", "visual", "audio")):
            return str(path)
    raise InterpError(
        f"Cannot find the {depth} blocks of this {type(network).__name__}. "
        "Only decoder-only transformers are supported."
    )
