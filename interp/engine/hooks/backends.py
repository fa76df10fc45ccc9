"""Three ways to run one forward pass with hooks: torch, TransformerLens and nnsight."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from einops import rearrange
from torch import Tensor, nn
from transformers.modeling_outputs import CausalLMOutputWithPast

from interp.engine.hardware.fused_layers import fused_layers
from interp.engine.hardware.kernels import fast_linears
from interp.engine.hooks.architecture import BEFORE_MLP, MLP_IN, PER_LAYER_OUT, Block
from interp.engine.hooks.patterns import watch_attention
from interp.errors import InterpError, import_extra

CACHE = "cache" if "cache" in CausalLMOutputWithPast.__dataclass_fields__ else "past_key_values"
"""The name of the key-value cache in the inputs and outputs of the installed `transformers`."""

Hooks = Mapping[tuple[int, str], Callable[[Tensor], Tensor]]
"""Hooks by layer and site, in forward order. Each returns its argument or a replacement."""

# Saved results of activation patching call head_values "heads".
_READ_AT_INPUT = ("resid_pre", "head_values", "heads", BEFORE_MLP, MLP_IN, "mlp_neurons")
_LENS_NAMES = {
    "attn_pattern": "attn.hook_pattern",
    "head_values": "attn.o.hook_in",
    "mlp_neurons": "mlp.out.hook_in",
}


class Backend(Protocol):
    """A way to run a network with hooks attached."""

    blocks: Sequence[Block]
    """The network's blocks, as this backend's hooks see them."""

    def session(self, repack: bool) -> AbstractContextManager[None]:
        """Do the set-up that a series of forward passes can share. `repack` may copy weights."""

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        """Call the network with the keyword arguments `inputs`, and return its output."""


class NativeBackend:
    """The backend that uses torch's forward hooks."""

    def __init__(self, network: Any, blocks: Sequence[Block]) -> None:
        self._network, self.blocks = network, blocks

    @contextmanager
    def session(self, repack: bool) -> Iterator[None]:
        with fast_linears(self._network, repack=repack), fused_layers(self._network):
            yield

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        with ExitStack() as registered:
            for (layer, site), hook in hooks.items():
                module = self._network.get_submodule(_path(self.blocks[layer], site))
                if site == "attn_pattern":
                    registered.enter_context(watch_attention(module, hook))
                    continue
                if site == "mlp_out" and (path := self.blocks[layer].experts):
                    routed: list[Tensor] = []
                    experts = self._network.get_submodule(path)
                    keep = partial(_keep_output, routed)
                    registered.enter_context(experts.register_forward_hook(keep))
                    hook = partial(_on_sum, hook, routed)
                if site in _READ_AT_INPUT:
                    handle = module.register_forward_pre_hook(partial(_on_input, hook))
                else:
                    handle = module.register_forward_hook(partial(on_output, hook))
                registered.enter_context(handle)
            return self._network(**inputs)


class LensBackend:
    """The TransformerLens backend. Its bridge permanently rewires the network that it is given."""

    def __init__(self, network: Any, blocks: Sequence[Block], tokenizer: Any) -> None:
        sources = import_extra("transformer_lens.model_bridge.sources", "lens")
        try:
            self._bridge = sources.build_bridge_from_module(
                network,
                type(network).__name__,
                hf_config=network.config,
                tokenizer=copy.deepcopy(tokenizer),
            )
        except (ValueError, KeyError, AttributeError, NotImplementedError) as error:
            raise InterpError(
                f"TransformerLens cannot wrap a {type(network).__name__}. Use the native backend."
            ) from error
        self._bridge.eval()
        points = self._bridge.hook_dict
        # Its hooks include any residual multiplier, and other mixers than attention have none.
        self.blocks: Sequence[Block] = [
            replace(
                block,
                multiplier=1.0,
                attention=block.attention if hasattr(bridged, "hook_attn_out") else None,
                mlp=block.mlp if hasattr(bridged, "hook_mlp_out") else None,
                per_layer=None,
                d_heads=block.d_heads if _lens_name(layer, "head_values") in points else 0,
                d_mlp=block.d_mlp if _lens_name(layer, "mlp_neurons") in points else 0,
            )
            for layer, (block, bridged) in enumerate(zip(blocks, self._bridge.blocks, strict=True))
        ]

    def session(self, repack: bool) -> AbstractContextManager[None]:
        return nullcontext()

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        named = [
            (_lens_name(layer, site), partial(_on_hook_point, site, hook))
            for (layer, site), hook in hooks.items()
        ]
        with self._bridge.hooks(fwd_hooks=named):
            return self._bridge.original_model(**inputs)


class NnsightBackend:
    """The nnsight backend.

    nnsight replaces every module's `forward`, so the network is wrapped only during a session.
    """

    def __init__(self, network: Any, blocks: Sequence[Block]) -> None:
        self._wrap = import_extra("nnsight", "lens").NNsight
        self._network, self.blocks = network, blocks

    @contextmanager
    def session(self, repack: bool) -> Iterator[None]:
        before = [(vars(module), dict(vars(module))) for module in self._network.modules()]
        try:
            self._envoy = self._wrap(self._network)
            yield
        finally:
            self._envoy = None
            for attributes, saved in before:
                for name in ("forward", "__nnsight__"):
                    attributes.pop(name, None)
                    if name in saved:
                        attributes[name] = saved[name]

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        # A trace sees only what modules take and return, and fused attention returns no pattern.
        patterns = {place: hook for place, hook in hooks.items() if place[1] == "attn_pattern"}
        with ExitStack() as registered:
            for (layer, site), hook in patterns.items():
                module = self._network.get_submodule(_path(self.blocks[layer], site))
                registered.enter_context(watch_attention(module, hook))
            return self._trace(inputs, {p: hook for p, hook in hooks.items() if p not in patterns})

    def _trace(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        outputs = []
        with self._envoy.trace(**inputs):
            for (layer, site), hook in hooks.items():
                module = self._envoy.get(_path(self.blocks[layer], site))
                if site == "mlp_out" and (path := self.blocks[layer].experts):
                    hook = partial(_on_sum, hook, [self._envoy.get(path).output])
                if site in _READ_AT_INPUT:
                    module.input = hook(module.input)
                else:
                    module.output = _apply(hook, module.output)
            outputs.append(self._envoy.output)
        return outputs[0]


def _path(block: Block, site: str) -> str:
    if site == MLP_IN and block.gated_mlp:
        return block.gated_mlp.gate
    if site in ("attn_pattern", "head_values", "heads", "mlp_neurons"):
        if path := block.neurons if site == "mlp_neurons" else block.heads:
            return path.rpartition(".")[0] if site == "attn_pattern" else path
        raise InterpError(f"The block {block.path} has no site {site!r}. Use another layer.")
    inner = {"attn_out": block.attention, BEFORE_MLP: block.mlp, "mlp_out": block.mlp}
    return (block.per_layer if site == PER_LAYER_OUT else inner.get(site)) or block.path


def _lens_name(layer: int, site: str) -> str:
    return f"blocks.{layer}.{_LENS_NAMES.get(site, f'hook_{site}')}"


def _keep_output(kept: list[Tensor], _module: nn.Module, _in: Any, output: Tensor) -> None:
    kept.append(output)


def _on_sum(hook: Callable[[Tensor], Tensor], routed: list[Tensor], shared: Tensor) -> Tensor:
    """Show `hook` the sum of the experts and the shared MLP, and add its change to the latter."""
    total = routed.pop() + shared
    changed = hook(total)
    return shared if changed is total else shared + (changed - total)


def _apply(hook: Callable[[Tensor], Tensor], value: Any) -> Any:
    return (hook(value[0]), *value[1:]) if isinstance(value, tuple) else hook(value)


def _on_input(hook: Callable[[Tensor], Tensor], _module: nn.Module, arguments: Any) -> Any:
    return _apply(hook, arguments)


def on_output(hook: Callable[[Tensor], Tensor], _module: nn.Module, _in: Any, output: Any) -> Any:
    """A torch forward hook that passes the module's output through `hook`."""
    return _apply(hook, output)


def _on_hook_point(
    site: str, function: Callable[[Tensor], Tensor], activation: Tensor, hook: Any
) -> Tensor:
    if site != "head_values" or activation.ndim == 3:
        return function(activation)
    changed = function(rearrange(activation, "row token head d -> row token (head d)"))
    return rearrange(changed, "row token (head d) -> row token head d", d=activation.shape[-1])
