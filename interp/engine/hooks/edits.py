"""Edits to a model's activations, and the code that applies them at the right tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from interp.engine.hooks.architecture import Block, Site
from interp.engine.types import Tokens
from interp.errors import InterpError

Hook = Callable[[Tensor], Tensor]

_BEFORE_DECISION = -1


@dataclass(frozen=True, kw_only=True, eq=False)
class Gate:
    """A linear probe that decides, for each prompt, whether an `Edit` is applied.

    It reads resid_post at the decision token (see `Window`), and fires if `activation @ weight +
    bias > 0`.

    Attributes:
        layer: The block whose output the probe reads.
        weight: The probe's weights, of shape [d_model].
        bias: The probe's bias.

    Example:
        ```python
        gate = Gate(layer=8, weight=probe_weight, bias=-0.5)
        edit = Edit(layer=12, vector=direction, window=Window(), gate=gate)
        ```
    """

    layer: int
    weight: Tensor
    bias: float


@dataclass(frozen=True)
class Window:
    """The tokens at which an `Edit` is applied: the decision token and some that follow it.

    The decision token is the one that predicts the first token of the answer. It is the last token
    of the prompt or, for a model that thinks, the last of the tokens that close the reasoning.

    Attributes:
        tokens: The length of the window, or None for the rest of the reply.
        endings: The sequences of token ids that close the reasoning. Without any, the decision
            token is the last token of the prompt.

    Example:
        ```python
        edit = Edit(layer=12, vector=direction, window=Window(tokens=3))
        ```
    """

    tokens: int | None = 3
    endings: tuple[tuple[int, ...], ...] = ()

    def decision(self, tokens: Tokens, prompt_length: int) -> int | None:
        """The index of the decision token in `tokens`, or None if it has not come yet."""
        if self.opens_after(tokens, prompt_length):
            return prompt_length - 1
        # An ending may not begin in the prompt: a Harmony prompt ends with most of one.
        reply = tokens[prompt_length:]
        stops = (stop for stop in range(1, len(reply) + 1) if self.opens_after(reply, stop))
        return next((prompt_length + stop - 1 for stop in stops), None)

    def opens_after(self, tokens: Tokens, stop: int) -> bool:
        """Whether `tokens[:stop]` ends in one of `endings`. Without endings it always does."""
        ends = (tuple(tokens[max(stop - len(end), 0) : stop]) == end for end in self.endings)
        return not self.endings or any(ends)


@dataclass(frozen=True, kw_only=True, eq=False)
class Edit:
    """A change to the activations at one site of one block. By default it adds a vector.

    Attributes:
        layer: The index of the block.
        vector: The direction to add, of shape [d_model].
        site: Where in the block the change is made.
        strength: The factor by which the change is multiplied.
        clamp: If given, the activation's component along `vector` is moved to this value, and
            `vector` itself is not added. A value of 0 ablates the direction.
        window: The tokens at which the edit is applied. None means every token.
        gate: A probe that must fire for the edit to be applied. It needs a `window`. If the gates
            of several edits fire for one prompt, only the first of those gates counts.

    Example:
        ```python
        edit = Edit(layer=12, vector=direction, strength=4.0)
        replies = model.generate(items, edit=edit)
        ```
    """

    layer: int
    vector: Tensor
    site: Site = "resid_post"
    strength: float = 1.0
    clamp: float | None = None
    window: Window | None = None
    gate: Gate | None = None

    def to_json(self) -> dict[str, Any]:
        """The edit's fields as JSON-like data, with tensors as lists."""
        gate = self.gate and {**vars(self.gate), "weight": self.gate.weight.tolist()}
        window = self.window and vars(self.window)
        return {**vars(self), "vector": self.vector.tolist(), "window": window, "gate": gate}

    def change(
        self, activation: Float[Tensor, "*batch d_model"]
    ) -> Float[Tensor, "*#batch d_model"]:
        """The vector that this edit adds to the activation, in fp32."""
        vector = self.vector.to(activation.device, torch.float32)
        if self.clamp is None:
            return self.strength * vector
        unit = torch.nn.functional.normalize(vector, dim=0)
        return self.strength * (self.clamp - activation.float() @ unit)[..., None] * unit


@dataclass(frozen=True, eq=False)
class LowRank:
    """A LoRA on one linear module. It adds `input @ down.T @ up.T` to the module's output."""

    module: str
    down: Float[Tensor, "rank d_in"]
    up: Float[Tensor, "d_model rank"]

    def attach(self, module: nn.Module) -> RemovableHandle:
        """Hook the module. The factors are copied to its device once, unless they are there."""
        device = next(module.parameters()).device
        down, up = self.down.to(device), self.up.to(device)

        def add(_module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            return output + (inputs[0].float() @ down.T @ up.T).to(output.dtype)

        return module.register_forward_hook(add)


Edits = Edit | Sequence[Edit] | None


def checked_edits(edit: Edits, depth: int, width: int) -> tuple[Edit, ...]:
    """Return the edits as a tuple, after checking that they fit the model and each other."""
    edits = (edit,) if isinstance(edit, Edit) else tuple(edit or ())
    gates = [e.gate for e in edits if e.gate]
    parts = [(e.layer, e.vector) for e in edits] + [(g.layer, g.weight) for g in gates]
    for layer, vector in parts:
        if not 0 <= layer < depth or vector.shape != (width,):
            raise InterpError(
                f"The edit is for layer {layer} and shape {tuple(vector.shape)}. This model "
                f"needs a layer from 0 to {depth - 1} and shape ({width},)."
            )
    if any(e.clamp is not None and e.site == "resid_mid" for e in edits):
        raise InterpError("No module outputs resid_mid, so it cannot be clamped. Use resid_post.")
    windows = {e.window for e in edits if e.window or e.gate}
    if None in windows or len(windows) > 1:
        raise InterpError("A gated edit needs a window, and all edits must have the same one.")
    gate_layer = max((gate.layer for gate in gates), default=-1)
    if any(e.gate and (e.layer, e.site == "resid_post") <= (gate_layer, False) for e in edits):
        raise InterpError(
            f"A gate reads the output of layer {gate_layer}. Edit that, or a later layer."
        )
    return edits


class Editor:
    """The state needed to apply edits to one batch while it generates.

    It follows each row's tokens to find the decision token, and remembers which gates fired there.
    """

    def __init__(self, edits: Sequence[Edit], blocks: Sequence[Block]) -> None:
        self._edits, self._blocks = edits, blocks
        self._window = next((edit.window for edit in edits if edit.window), None)
        self._gates = list(dict.fromkeys(edit.gate for edit in edits if edit.gate))
        self._rows: list[list[int]] = []
        self._starts: list[int] = []
        self._decisions: list[int | None] = []
        self._on_device = cache(_moved)
        self._fired = torch.zeros(0, len(self._gates), dtype=torch.bool)

    def begin(self, prompts: Sequence[Tokens]) -> None:
        """Start a batch with these prompts."""
        self._rows, window = list(map(list, prompts)), self._window
        self._starts = list(map(len, self._rows))
        self._decisions = [window.decision(row, len(row)) if window else None for row in self._rows]
        self._fired = torch.zeros(len(prompts), len(self._gates), dtype=torch.bool)

    def extend(self, tokens: Sequence[int]) -> None:
        """Append the next token of each row's reply."""
        for index, (row, token) in enumerate(zip(self._rows, tokens, strict=True)):
            row.append(token)
            if self._window and self._decisions[index] is None:
                reply = row[self._starts[index] :]
                if self._window.opens_after(reply, len(reply)):
                    self._decisions[index] = len(row) - 1

    def keep(self, rows: Sequence[int]) -> None:
        """Keep only these rows, in this order, after the others have finished."""
        self._rows = [self._rows[row] for row in rows]
        self._starts = [self._starts[row] for row in rows]
        self._decisions = [self._decisions[row] for row in rows]
        self._fired = self._fired[list(rows)]

    def hooks(self, width: int = 0, padding: Sequence[int] = ()) -> dict[tuple[int, str], Hook]:
        """The hooks for one forward pass over the last `width` columns of the batch.

        `padding` is the number of columns after the newest token in each row. A `width` of 0 means
        that the pass holds only prompt tokens from before any decision token, in any layout.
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
        return {place: partial(_apply_in_turn, chain) for place, chain in chains.items()}

    def _steps_since_decision(self, width: int, padding: Sequence[int]) -> Tensor:
        """For each row and column, the tokens since the decision token. It is negative before."""
        after = padding or [0] * len(self._rows)
        newest = [
            _BEFORE_DECISION - width if decision is None else len(row) - 1 - decision + extra
            for row, decision, extra in zip(self._rows, self._decisions, after, strict=True)
        ]
        return torch.tensor(newest)[:, None] + torch.arange(1 - width, 1)

    def _read_gate(self, index: int, places: Tensor, activation: Tensor) -> Tensor:
        gate, (rows, columns) = self._gates[index], places.T
        scores = activation[rows, columns].float().cpu() @ gate.weight.float().cpu() + gate.bias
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
        change = self._on_device(edit, activation.device).change(activation * scale)
        edited = activation + (change / scale).to(activation.dtype)
        if active is None:
            return edited
        return torch.where(active[..., None].to(activation.device), edited, activation)


def _moved(edit: Edit, device: torch.device) -> Edit:
    return replace(edit, vector=edit.vector.to(device))


def _apply_in_turn(hooks: Sequence[Hook], activation: Tensor) -> Tensor:
    for hook in hooks:
        activation = hook(activation)
    return activation
