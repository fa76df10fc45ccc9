"""Checking that a model has the sites and layers that a caller asks for."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from interp.engine.hooks.architecture import INNER_SITES, SITES
from interp.engine.runtime import ModelRuntime
from interp.errors import InterpError

Layers = int | Iterable[int] | None


def checked_layers(layers: Layers, depth: int) -> list[int]:
    """The layers in the caller's order, each counted from 0. None means all of them."""
    if layers is None:
        return list(range(depth))
    listed: Any = layers.tolist() if hasattr(layers, "tolist") else layers
    listed = list(listed) if isinstance(listed, Iterable) else [listed]
    if not listed:
        raise InterpError("`layers` is empty. Give at least one layer, or None for all of them.")
    return [checked_layer(layer, depth) for layer in listed]


def checked_layer(layer: Any, depth: int) -> int:
    if not (is_index(layer) and -depth <= layer < depth):
        raise InterpError(
            f"There is no layer {layer!r}. Use 0 to {depth - 1}, or -1 to "
            f"-{depth} to count from the end."
        )
    return int(layer) % depth


def is_index(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def checked_sites(
    runtime: ModelRuntime, name: str, sites: Sequence[str], layers: Sequence[int]
) -> list[Any]:
    """The sites without repeats, once each is known to be readable in all these layers."""
    wanted: list[Any] = [sites] if isinstance(sites, str) else list(dict.fromkeys(sites))
    usable = runtime.capabilities.sites
    for site in wanted or [None]:
        if site not in (*SITES, *INNER_SITES, "logits"):
            known = ", ".join([*usable, *INNER_SITES, "logits"])
            raise InterpError(f"The site {site!r} does not exist. Use {known}.")
        if site in INNER_SITES:
            _check_layers_have(runtime, name, site, layers)
        if not _is_verified(runtime, site):
            raise InterpError(
                f"The site {site!r} did not verify for {name} on {runtime.backend_name}. "
                f"Use {', '.join(usable)}."
            )
    return wanted


def _is_verified(runtime: ModelRuntime, site: str) -> bool:
    if site == "logits":
        return runtime.capabilities.has_lens
    if site == "head_out":
        return runtime.heads_add_up()
    return site in (*runtime.capabilities.sites, *INNER_SITES)


def _check_layers_have(runtime: ModelRuntime, name: str, site: str, layers: Sequence[int]) -> None:
    blocks = runtime.hooked_blocks
    having = [layer for layer, block in enumerate(blocks) if block.inner_width(site)]
    if lacking := [layer for layer in layers if layer not in having]:
        fix = f"Use layers={having}" if having else "No layer has it, so use another site"
        if runtime.blocks[lacking[0]].inner_width(site):
            why, fix = f"{runtime.backend_name} cannot reach it", "Use the native backend"
        elif site == "mlp_neurons":
            why = "its MLP is a mixture of experts, or of a kind that is not known"
        else:
            why = "it mixes tokens by other means than attention heads"
        raise InterpError(
            f"Layer {lacking[0]} of {name} has no site {site!r}, because {why}. {fix}."
        )

    def shape(layer: int) -> tuple[int, ...]:
        block = blocks[layer]
        if site == "mlp_neurons":
            return (block.d_mlp,)
        return (block.n_heads, block.d_heads) if site == "head_values" else (block.n_heads,)

    if differing := [layer for layer in layers if shape(layer) != shape(layers[0])]:
        alike = [layer for layer in having if shape(layer) == shape(layers[0])]
        raise InterpError(
            f"The site {site!r} has different sizes in layers {layers[0]} and {differing[0]} of "
            f"{name}. Capture layers of one size at a time, such as layers={alike}."
        )
