"""Skipping the last MLP of a pass for the tokens that nothing will read.

No attention follows it, so it matters only for the tokens that are recorded.
"""

from collections.abc import Callable

from torch import Tensor

from interp.engine.hooks.architecture import BEFORE_MLP, MLP_IN, Block
from interp.engine.hooks.backends import Hooks


def only_for_tokens(
    hooks: Hooks, layer: int, block: Block, tokens_on: Callable[..., Tensor]
) -> Hooks:
    """Add hooks so that the block's MLP runs on these tokens alone, and gives 0 for the others."""
    is_plain = block.gated_mlp and block.gated_mlp.path == block.mlp and not block.experts
    if not is_plain or any((layer, site) in hooks for site in (MLP_IN, "mlp_neurons")):
        return hooks
    given, then = [], hooks.get((layer, "mlp_out"), lambda output: output)

    def select(stream: Tensor) -> Tensor:
        given.append(stream.shape)
        return stream.flatten(0, 1)[None, tokens_on(stream.device)]

    def put_back(output: Tensor) -> Tensor:
        whole = output.new_zeros(given.pop())
        whole.flatten(0, 1)[tokens_on(output.device)] = output[0]
        return then(whole)

    return {**hooks, (layer, BEFORE_MLP): select, (layer, "mlp_out"): put_back}
