"""Finding the layers whose attention heads can be read."""

from typing import Literal

from interp.engine import Model


def layers_with(model: Model, site: Literal["head_out", "attn_pattern"]) -> list[int]:
    """The layers that have the site. A hybrid model has other mixers in the rest."""
    if site == "head_out" and not model.runtime.heads_add_up():
        return []
    return [at for at, block in enumerate(model.runtime.hooked_blocks) if block.inner_width(site)]
