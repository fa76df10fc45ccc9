"""Changes to a model's activations, and where in each row they apply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from interp.engine.hooks.architecture import Block, Site
from interp.engine.types import Tokens
from interp.errors import InterpError

Hook = Callable[[Tensor], Tensor]

_BEFORE = -1


@dataclass(frozen=True, kw_only=True, eq=False)
class Gate:
    """Fires for a row if `resid_post @ weight + bias > 0` at its decision token."""

    layer: int
    weight: Tensor
    bias: float


@dataclass(frozen=True)
class Window:
    """The decision token, which predicts the answer's first, and those that follow it."""

    tokens: int | None = 3
    """How many, or None for the rest of the reply."""
    endings: tuple[tuple[int, ...], ...] = ()
    """Token runs that close the reasoning. Without any, the prompt's last token decides."""

    def decision(self, tokens: Tokens, prompt_length: int) -> int | None:
        """The index of the decision token, if it has come."""
        stops = range(prompt_length, len(tokens) + 1)
        return next((stop - 1 for stop in stops if self.opens_after(tokens, stop)), None)

    def opens_after(self, tokens: Tokens, stop: int) -> bool:
        ends = (tuple(tokens[max(stop - len(end), 0) : stop]) == end for end in self.endings)
        return not self.endings or any(ends)


@dataclass(frozen=True, kw_only=True, eq=False)
class Edit:
    """Adds `vector` to one site of one block, at every position unless it has a `window`."""

    layer: int
    vector: Tensor
    site: Site = "resid_post"
    strength: float = 1.0
    clamp: float | None = None
    """Instead of adding, move the component along `vector` to this value. 0 removes it."""
    window: Window | None = None
    gate: Gate | None = None
    """Of several edits' gates, only the first to fire counts."""

    def to_json(self) -> dict[str, Any]:
        gate = self.gate and {**vars(self.gate), "weight": self.gate.weight.tolist()}
        window = self.window and vars(self.window)
        return {**vars(self), "vector": self.vector.tolist(), "window": window, "gate": gate}

    def change(self, activation: Tensor) -> Tensor:
        """What to add to this activation."""
        vector = self.vector.to(activation.device, torch.float32)
        if self.clamp is None:
            return self.strength * vector
        unit = torch.nn.functional.normalize(vector, dim=0)
        return self.strength * (self.clamp - activation.float() @ unit)[..., None] * unit


@dataclass(frozen=True, eq=False)
class LowRank:
    """Adds `input @ down.T @ up.T` to the output of one linear module."""

    module: str
    down: Tensor
    """[rank, input]"""
    up: Tensor
    """[d_model, rank]"""

    def hook(self, _module: Any, inputs: Any, output: Tensor) -> Tensor:
        down, up = self.down.to(output.device), self.up.to(output.device)
        return output + (inputs[0].float() @ down.T @ up.T).to(output.dtype)


Edits = Edit | Sequence[Edit] | None


def checked_edits(edit: Edits, depth: int, width: int) -> tuple[Edit, ...]:
    edits = (edit,) if isinstance(edit, Edit) else tuple(edit or ())
    gates = [own.gate for own in edits if own.gate]
    parts = [(e.layer, e.vector) for e in edits] + [(g.layer, g.weight) for g in gates]
    for layer, vector in parts:
        if not 0 <= layer < depth or vector.shape != (width,):
            raise InterpError(
                f"The edit is for layer {layer} and shape {tuple(vector.shape)}. This model "
                f"needs a layer from 0 to {depth - 1} and shape ({width},)."
            )
    if any(own.clamp is not None and own.site == "resid_mid" for own in edits):
        raise InterpError("No module outputs resid_mid, so it cannot be clamped. Use resid_post.")
    windows = {own.window for own in edits if own.window or own.gate}
    if None in windows or len(windows) > 1:
        raise InterpError("A gated edit needs a window, and all edits must have the same one.")
    read = max((gate.layer for gate in gates), default=-1)
    if any(e.gate and (e.layer, e.site == "resid_post") <= (read, False) for e in edits):
        raise InterpError(f"A gate reads the output of layer {read}. Edit that, or a later layer.")
    return edits


class Editor:
    """Applies edits to one batch. It follows each row to its decision, and holds its gate's."""

    def __init__(self, edits: Sequence[Edit], blocks: Sequence[Block]) -> None:
        self._edits, self._blocks = edits, blocks
        self._window = next((edit.window for edit in edits if edit.window), None)
        self._gates = list(dict.fromkeys(edit.gate for edit in edits if edit.gate))
        self._rows: list[list[int]] = []
        self._decisions: list[int | None] = []
        self._fired = torch.zeros(0, len(self._gates), dtype=torch.bool)

    def begin(self, prompts: Sequence[Tokens]) -> None:
        self._rows, window = list(map(list, prompts)), self._window
        self._decisions = [window.decision(row, len(row)) if window else None for row in self._rows]
        self._fired = torch.zeros(len(prompts), len(self._gates), dtype=torch.bool)

    def extend(self, tokens: Sequence[int]) -> None:
        """Tell it the next token of each row's reply."""
        for index, (row, token) in enumerate(zip(self._rows, tokens, strict=True)):
            row.append(token)
            waiting = self._decisions[index] is None
            if waiting and self._window and self._window.opens_after(row, len(row)):
                self._decisions[index] = len(row) - 1

    def keep(self, rows: Sequence[int]) -> None:
        self._rows = [self._rows[row] for row in rows]
        self._decisions = [self._decisions[row] for row in rows]
        self._fired = self._fired[list(rows)]

    def hooks(self, width: int = 0, padding: Sequence[int] = ()) -> dict[tuple[int, str], Hook]:
        """For a pass of `width` columns that ends with each row's newest token.

        `padding` counts the columns that follow it in each row. A width of 0 stands for prompt
        tokens before any decision, in whatever layout.
        """
        steps = self._steps_since_decision(width, padding) if self._window and width else None
        active = None
        if steps is not None and self._window:
            active = (steps >= 0) & (steps < (self._window.tokens or torch.inf))
        chains: dict[tuple[int, str], list[Hook]] = {}
        if steps is not None and (steps == 0).any():
            for index, gate in enumerate(self._gates):
                read = partial(self._read_gate, index, (steps == 0).nonzero())
                chains.setdefault((gate.layer, "resid_post"), []).append(read)
        for edit in self._edits:
            if edit.strength and (edit.window is None or (active is not None and active.any())):
                written = "attn_out" if edit.site == "resid_mid" else edit.site
                write = partial(self._write, edit, active if edit.window else None)
                chains.setdefault((edit.layer, written), []).append(write)
        return {place: partial(_in_turn, chain) for place, chain in chains.items()}

    def _steps_since_decision(self, width: int, padding: Sequence[int]) -> Tensor:
        after = padding or [0] * len(self._rows)
        newest = [
            _BEFORE - width if decision is None else len(row) - 1 - decision + extra
            for row, decision, extra in zip(self._rows, self._decisions, after, strict=True)
        ]
        return torch.tensor(newest)[:, None] + torch.arange(1 - width, 1)

    def _read_gate(self, index: int, places: Tensor, activation: Tensor) -> Tensor:
        gate, (rows, columns) = self._gates[index], places.T
        scores = activation[rows, columns].float().cpu() @ gate.weight + gate.bias
        if not scores.isfinite().all():
            raise InterpError("A gate read a value that is not finite. Use fp32.")
        self._fired[rows, index] = scores > 0
        return activation

    def _write(self, edit: Edit, active: Tensor | None, activation: Tensor) -> Tensor:
        if edit.gate and active is not None:
            index = self._gates.index(edit.gate)
            active = active & (self._fired[:, index] & ~self._fired[:, :index].any(1))[:, None]
        in_stream = edit.site in ("resid_pre", "resid_post")
        scale = 1.0 if in_stream else self._blocks[edit.layer].multiplier
        edited = activation + (edit.change(activation * scale) / scale).to(activation.dtype)
        if active is None:
            return edited
        return torch.where(active[..., None].to(activation.device), edited, activation)


def _in_turn(hooks: Sequence[Hook], activation: Tensor) -> Tensor:
    for hook in hooks:
        activation = hook(activation)
    return activation
