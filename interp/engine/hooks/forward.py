"""Reading and editing the sites of a block during a forward pass."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from interp.engine.hooks.architecture import MLP_IN, PER_LAYER_OUT, Block
from interp.engine.hooks.backends import Backend, Hooks, NativeBackend
from interp.engine.hooks.edits import AnyEdit, Editor, Marks
from interp.engine.hooks.last_mlp import only_for_tokens
from interp.engine.hooks.patterns import keep_pattern, same_width
from interp.progress import Advance

Recorded = dict[str, Tensor]
"""Activations by site, on the CPU. Each is [token, layer, width] or [token, layer, head, key]."""

NO_LOGITS = slice(0)
"""A `logits_to_keep` that skips the head. It is no tensor, which accelerate would send to the first
device when the head is on the last."""

# No module has these sites as its output, so they are read through their parts.
_PARTS = {"resid_mid": ("resid_pre", "attn_out"), "head_out": ("head_values",)}
_FORWARD_ORDER = (
    *("resid_pre", "head_values", "attn_out"),
    *(MLP_IN, "mlp_neurons", "mlp_out", PER_LAYER_OUT, "resid_post"),
)


class _StopForwardError(Exception):
    """Raised to end a forward pass once the last layer that is recorded has run."""


@dataclass(frozen=True)
class HookedForward:
    """A forward pass that applies `edits` and can record `sites`."""

    backend: Backend
    blocks: Sequence[Block]
    device: torch.device
    dtype: torch.dtype
    sites: Sequence[str] = ()
    edits: Sequence[AnyEdit] = ()
    marks: Sequence[Marks] = ()
    """For each prompt of the batch, the tokens at the edits' positions."""
    advance: Advance = lambda _: None
    """The progress callback, which runners call with the number of tokens they have computed."""
    layers: Sequence[int] | None = None
    """If given, only these layers are recorded, in rising order. The output may then be None."""
    runs_whole: bool = False
    """Whether the layers after the last recorded one must run too, as they must to decode."""
    is_watched: bool = False
    """Whether a caller's hooks are on the network. They may rely on seeing every token, in turn."""

    @property
    def is_plain(self) -> bool:
        """Whether nothing watches or edits the pass, so that it may skip work or guess ahead."""
        return not (self.edits or self.is_watched)

    def __call__(
        self,
        inputs: dict[str, Any],
        *,
        record: Tensor | None = None,
        logits: int = 0,
        editor: Editor | None = None,
        rows: Tensor | None = None,
    ) -> tuple[Any, Recorded]:
        """Run the network on `inputs`, and return its output and the recorded activations.

        `record` holds the indices of the tokens to record, counted through the flattened batch.
        `logits` is the number of positions, from the end, for which logits are computed. Edits with
        a window need the `editor` that has followed these rows. If the prompts are packed into one
        row, `rows` gives a prompt that each token belongs to.
        """
        sites = self.sites if record is not None and len(record) else ()
        read = {part for site in sites for part in _PARTS.get(site, (site,))}
        captured: dict[str, list[Tensor]] = {part: [] for part in read}
        width = inputs["input_ids"].shape[1] if editor else 0
        changes: Hooks = (editor or self.editor()).hooks(width, inputs=inputs, rows=rows)
        hooks: dict[tuple[int, str], Callable[[Tensor], Tensor]] = {}
        indices_on = None if record is None else cache(record.to)
        for layer, block in enumerate(self.blocks):
            wanted = captured if self.layers is None or layer in self.layers else {}
            for site in _FORWARD_ORDER:
                change = changes.get((layer, site))
                if site in wanted or change:
                    scale = block.multiplier if site in ("attn_out", "mlp_out") else 1.0
                    hooks[layer, site] = partial(_tap, wanted.get(site), indices_on, change, scale)
            if record is not None and "attn_pattern" in wanted:
                keep: Any = partial(keep_pattern, wanted["attn_pattern"], inputs, record)
                hooks[layer, "attn_pattern"] = keep
        if "logits" in captured:
            # What is recorded is the stream that the unembedding reads.
            final = (len(self.blocks) - 1, "resid_post")
            hooks[final] = partial(_tap, captured["logits"], indices_on, hooks.get(final), 1.0)
        inputs = {k: v.to(self.device) if isinstance(v, Tensor) else v for k, v in inputs.items()}
        inputs["logits_to_keep"] = logits or NO_LOGITS
        output = self._forward(inputs, hooks, None if logits else record)
        parts = {
            site: torch.stack(same_width([value.to(self.device) for value in values]), dim=1).cpu()
            for site, values in captured.items()
        }
        if "resid_mid" in sites:
            parts["resid_mid"] = parts["resid_pre"] + parts["attn_out"]
        if "head_out" in sites:
            parts["head_out"] = parts["head_values"]
        return output, {site: parts[site] for site in sites}

    def editor(self) -> Editor:
        return Editor(self.edits, self.blocks, self.marks)

    def _forward(self, inputs: dict[str, Any], hooks: Hooks, needed: Tensor | None) -> Any:
        """Compute no more than the `needed` tokens take. None means that all are needed."""
        last = len(self.blocks)
        if self.layers and not (self.runs_whole or "logits" in self.sites):
            last = self.layers[-1] + 1
        if needed is not None and isinstance(self.backend, NativeBackend) and self.is_plain:
            # Not every kernel takes an empty input.
            tokens_on = (needed if len(needed) else needed.new_zeros(1)).to
            hooks = only_for_tokens(hooks, last - 1, self.blocks[last - 1], cache(tokens_on))
        if last == len(self.blocks):
            return self.backend.forward(inputs, hooks)
        hooks = {place: hook for place, hook in hooks.items() if place[0] < last}
        with suppress(_StopForwardError):
            self.backend.forward(inputs, {**hooks, (last, "resid_pre"): _stop})
        return None


def _stop(_: Tensor) -> Tensor:
    raise _StopForwardError


def _tap(
    captured: list[Tensor] | None,
    indices_on: Callable[[torch.device], Tensor] | None,
    change: Callable[[Tensor], Tensor] | None,
    scale: float,
    activation: Tensor,
) -> Tensor:
    """The hook at one site. It applies any edit, and then captures the wanted tokens."""
    if change:
        activation = change(activation)
    if captured is not None and indices_on:
        rows = activation.reshape(-1, activation.shape[-1])[indices_on(activation.device)]
        captured.append(rows if scale == 1 else rows * scale)
    return activation
