"""Three ways to run one forward pass with hooks: torch, TransformerLens and nnsight."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any, Literal, Protocol

from torch import Tensor, nn

from interp.engine.anatomy import Block
from interp.engine.kernels import fast_linears
from interp.errors import InterpError, import_extra

BackendName = Literal["native", "transformer-lens", "nnsight"]

Hooks = Mapping[tuple[int, str], Callable[[Tensor], Tensor]]
"""By layer and site, in forward order. Each returns its argument, or a replacement for it."""


class Backend(Protocol):
    def session(self) -> AbstractContextManager[None]:
        """Set-up that many passes can share."""

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        """The network's output for the keyword arguments `inputs`."""


class NativeBackend:
    def __init__(self, network: Any, blocks: Sequence[Block]) -> None:
        self._network, self._blocks = network, blocks

    @contextmanager
    def session(self) -> Iterator[None]:
        with fast_linears(self._network):
            yield

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        with ExitStack() as registered:
            for (layer, site), hook in hooks.items():
                module = self._network.get_submodule(_path(self._blocks[layer], site))
                if site == "resid_pre":
                    handle = module.register_forward_pre_hook(partial(_on_input, hook))
                else:
                    handle = module.register_forward_hook(partial(_on_output, hook))
                registered.enter_context(handle)
            return self._network(**inputs)


class LensBackend:
    """The bridge rewires the network that it is given, for good."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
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

    def session(self) -> AbstractContextManager[None]:
        return nullcontext()

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        named = [
            (f"blocks.{layer}.hook_{site}", partial(_on_hook_point, hook))
            for (layer, site), hook in hooks.items()
        ]
        with self._bridge.hooks(fwd_hooks=named):
            return self._bridge.original_model(**inputs)


class NnsightBackend:
    def __init__(self, network: Any, blocks: Sequence[Block]) -> None:
        self._envoy = import_extra("nnsight", "lens").NNsight(network)
        self._blocks = blocks

    def session(self) -> AbstractContextManager[None]:
        return nullcontext()

    def forward(self, inputs: dict[str, Any], hooks: Hooks) -> Any:
        outputs = []
        with self._envoy.trace(**inputs):
            for (layer, site), hook in hooks.items():
                module = self._envoy.get(_path(self._blocks[layer], site))
                if site == "resid_pre":
                    module.input = hook(module.input)
                else:
                    module.output = _apply(hook, module.output)
            outputs.append(self._envoy.output)
        return outputs[0]


def _path(block: Block, site: str) -> str:
    return {"attn_out": block.attention, "mlp_out": block.mlp}.get(site) or block.path


def _apply(hook: Callable[[Tensor], Tensor], value: Any) -> Any:
    return (hook(value[0]), *value[1:]) if isinstance(value, tuple) else hook(value)


def _on_input(hook: Callable[[Tensor], Tensor], _module: nn.Module, arguments: Any) -> Any:
    return _apply(hook, arguments)


def _on_output(hook: Callable[[Tensor], Tensor], _module: nn.Module, _in: Any, output: Any) -> Any:
    return _apply(hook, output)


def _on_hook_point(ours: Callable[[Tensor], Tensor], activation: Tensor, hook: Any) -> Tensor:
    return ours(activation)
