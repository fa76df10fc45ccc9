"""`Editor`, which works out the tokens of each forward pass at which each edit applies."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from interp.engine.hooks.architecture import Block
from interp.engine.hooks.edits.kinds import AnyEdit, Hook, HookFunction
from interp.engine.hooks.edits.marks import Marks, is_marked, positions_of
from interp.engine.hooks.edits.writing import on_device, written
from interp.engine.types import Tokens
from interp.errors import InterpError

_BEFORE_DECISION = -1


class Editor:
    """The state needed to apply edits to one batch while it generates.

    It follows each row's tokens to find the decision token, and remembers which gates fired there.
    If any edit has a position, `marks` holds the marks of each prompt in the batch.
    """

    def __init__(
        self, edits: Sequence[AnyEdit], blocks: Sequence[Block], marks: Sequence[Marks] = ()
    ) -> None:
        self._edits, self._blocks, self._marks = edits, blocks, marks
        self._window = next((edit.window for edit in edits if edit.window), None)
        self._gates = list(dict.fromkeys(edit.gate for edit in edits if edit.gate))
        self._rows: list[list[int]] = []
        self._starts: list[int] = []
        self._decisions: list[int | None] = []
        self._on_device = cache(on_device)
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
        self._marks = self._marks and [self._marks[row] for row in rows]

    def hooks(
        self,
        width: int = 0,
        padding: Sequence[int] = (),
        *,
        inputs: Mapping[str, Any] | None = None,
        rows: Tensor | None = None,
    ) -> dict[tuple[int, str], HookFunction]:
        """The hooks for one forward pass over the last `width` columns of the batch.

        `padding` is the number of columns after the newest token in each row. A `width` of 0 means
        that the pass holds only prompt tokens from before any decision token, in any layout.

        An edit with a position or a function applies only if `inputs`, the network's arguments, say
        where each token is. `rows` is each token's prompt, if a row of the pass holds several.
        """
        steps = self._steps_since_decision(width, padding) if self._window and width else None
        active = None
        if steps is not None and self._window:
            active = (steps >= 0) & (steps < (self._window.tokens or torch.inf))
        chains: dict[tuple[int, str], list[HookFunction]] = {}
        if steps is not None and (steps == 0).any():
            for index, gate in enumerate(self._gates):
                read = partial(self._read_gate, index, (steps == 0).nonzero())
                chains.setdefault((gate.layer, "resid_post"), []).append(read)
        at_position = cache(partial(self._at_position, inputs or {}, rows))
        for edit in self._edits:
            if edit.window is None and edit.position is None and not isinstance(edit, Hook):
                tokens = None
            elif (tokens := active if edit.window else at_position(edit.position)) is None:
                continue
            if getattr(edit, "strength", 1) and (tokens is None or tokens.any()):
                site = "attn_out" if edit.site == "resid_mid" else edit.site
                chains.setdefault((edit.layer, site), []).append(partial(self._write, edit, tokens))
        return {place: partial(_apply_in_turn, chain) for place, chain in chains.items()}

    def _at_position(
        self, inputs: Mapping[str, Any], rows: Tensor | None, position: Any
    ) -> Tensor | None:
        """For each row and column, whether its token is at the position. Padding never is."""
        if "position_ids" not in inputs:
            return None
        indices, mask = inputs["position_ids"].cpu(), inputs["attention_mask"]
        chosen = torch.ones_like(indices, dtype=torch.bool)
        if position is not None:
            column = positions_of(self._edits).index(position)
            rows = torch.arange(len(indices))[:, None] if rows is None else rows
            chosen = is_marked([marks[column] for marks in self._marks], rows, indices)
        return chosen & mask[:, -indices.shape[1] :].bool().cpu() if mask.ndim == 2 else chosen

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

    def _write(self, edit: AnyEdit, active: Tensor | None, activation: Tensor) -> Tensor:
        if edit.gate and active is not None:
            index = self._gates.index(edit.gate)
            active = active & (self._fired[:, index] & ~self._fired[:, :index].any(1))[:, None]
        is_scaled = edit.site in ("attn_out", "resid_mid", "mlp_out")
        scale = self._blocks[edit.layer].multiplier if is_scaled else 1.0
        n_heads = self._blocks[edit.layer].n_heads if edit.site == "head_values" else 0
        return written(self._on_device(edit, activation.device), activation, active, scale, n_heads)


def _apply_in_turn(hooks: Sequence[HookFunction], activation: Tensor) -> Tensor:
    for hook in hooks:
        activation = hook(activation)
    return activation
