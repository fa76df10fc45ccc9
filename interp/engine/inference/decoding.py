"""Choosing tokens, until every row of a batch has finished."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from math import isfinite

import numpy as np
import torch
from torch import Tensor

from interp.engine.hooks.edits import Editor
from interp.engine.hooks.forward import Recorded
from interp.engine.inference.padded_runner import PaddedRunner
from interp.engine.inference.tree_runner import TreeRunner
from interp.engine.types import Tokens
from interp.errors import InterpError

RECENT_STEPS = 16
"""More than a closing think tag takes."""

NOT_FINITE = (
    "The model produced a value that is not finite, and nothing was cached for it. "
    "Check the checkpoint and the strength of any edit, or use --dtype fp32."
)


@dataclass(frozen=True)
class Reply:
    text: str
    """Special tokens are kept. It begins with the think tag if the prompt opened one."""
    token_ids: list[int]
    """Without the end token."""
    truncated: bool
    """Whether the token limit or the end of the context cut the reply off."""


@dataclass(frozen=True, kw_only=True)
class SamplingParams:
    max_new_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.max_new_tokens < 1:
            raise InterpError(f"The token limit is {self.max_new_tokens}. Use 1 or more.")
        if not (isfinite(self.temperature) and self.temperature >= 0 and 0 < self.top_p <= 1):
            raise InterpError(
                f"Cannot sample at temperature {self.temperature} and top_p {self.top_p}. "
                "Use a temperature of 0 or more, and a top_p above 0 and at most 1."
            )


@dataclass
class SequenceState:
    """One reply in progress. Its random numbers are its own, so its batch does not matter."""

    prompt: Tokens
    limit: int
    random: np.random.Generator
    known: Tokens = ()
    """A cached reply, which is followed so that new activations belong to it."""
    tokens: list[int] = field(default_factory=list)
    """What was generated, the end token included."""
    recorded: dict[int, Recorded] = field(default_factory=dict)
    """Activations by step: 0 is the last prompt token, and 1 the reply's first."""
    needs: Callable[["SequenceState"], Collection[int]] = lambda _: ()
    """The steps wanted so far. The others are forgotten once they are no longer recent."""

    def record(self, activations: Recorded) -> None:
        step = len(self.tokens)
        # A view would keep the whole batch's step alive.
        self.recorded[step] = {site: values.clone() for site, values in activations.items()}
        if step and step % RECENT_STEPS == 0:
            kept = {0, *self.needs(self), *range(step - RECENT_STEPS, step + 1)}
            self.recorded = {at: own for at, own in self.recorded.items() if at in kept}


def decode(
    runner: TreeRunner | PaddedRunner,
    rows: Sequence[SequenceState],
    decoding: SamplingParams,
    end_tokens: Collection[int],
) -> None:
    """Fill in the rows. Each counts as `limit` tokens of progress, however early it ends."""
    records = bool(runner.run.sites)
    # Recording feeds the last token too, although nothing is chosen after it.
    batch = runner.prefill([row.prompt[:-1] for row in rows], max(r.limit for r in rows) + records)
    active, unfinished = list(rows), sum(row.limit for row in rows)
    editor = Editor(runner.run.edits, runner.run.blocks)
    editor.begin([row.prompt for row in rows])
    while active:
        newest = torch.tensor([(row.tokens or row.prompt)[-1] for row in active])
        logits, recorded = batch.step(newest, editor)
        going = []
        for index, token in enumerate(_choose(logits, active, decoding)):
            row = active[index]
            if records:
                row.record({site: values[index] for site, values in recorded.items()})
            was_full = len(row.tokens) == row.limit
            if not was_full:
                token = row.known[len(row.tokens)] if row.known else token
                row.tokens.append(token)
            if not (was_full or token in end_tokens) and (records or len(row.tokens) < row.limit):
                going.append(index)
        remaining = sum(active[index].limit - len(active[index].tokens) for index in going)
        runner.run.advance(unfinished - remaining)
        unfinished = remaining
        editor.extend([row.tokens[-1] for row in active])
        if len(going) < len(active):
            order = _fill_gaps(going)
            active = [active[index] for index in order]
            if active:
                batch.keep(torch.tensor(order))
                editor.keep(order)


def _choose(logits: Tensor, rows: Sequence[SequenceState], decoding: SamplingParams) -> list[int]:
    best, tokens = logits.max(dim=-1)
    if not best.isfinite().all():
        raise InterpError(NOT_FINITE)
    if decoding.temperature == 0:
        return tokens.tolist()
    # A temperature near 0 would overflow.
    probabilities = (logits.float() / max(decoding.temperature, 1e-20)).softmax(dim=-1)
    if decoding.top_p < 1:
        ranked, order = probabilities.sort(dim=-1, descending=True, stable=True)
        ranked[ranked.cumsum(dim=-1) - ranked >= decoding.top_p] = 0
        probabilities = probabilities.scatter(-1, order, ranked)
    cumulative = probabilities.cumsum(dim=-1)
    draws = torch.tensor([[1 - row.random.random()] for row in rows]).to(cumulative)
    return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0].tolist()


def _fill_gaps(going: list[int]) -> list[int]:
    """Order the surviving rows so that as few as possible move."""
    staying = set(going)
    movers = [index for index in going if index >= len(going)]
    return [index if index in staying else movers.pop() for index in range(len(going))]
