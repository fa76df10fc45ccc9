"""The decoding loop, which chooses tokens until every row of a batch has finished.

It is used in place of `generate` from `transformers`, which cannot share prefixes between prompts,
and whose samples for a prompt depend on the other prompts in the batch.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from math import isfinite

import numpy as np
import torch
from torch import Tensor

from interp.engine.hooks.forward import Recorded
from interp.engine.inference.branches import Branches
from interp.engine.inference.lookup import look_up, worth_checking
from interp.engine.inference.padded_runner import PaddedRunner
from interp.engine.inference.tree_batch import TreeBatch
from interp.engine.inference.tree_runner import TreeRunner
from interp.engine.inference.trie import shared_length
from interp.engine.types import Tokens
from interp.errors import InterpError

RECENT_STEPS = 16
"""The number of latest steps whose activations are always held. A closing think tag is shorter."""

NOT_FINITE = (
    "The model produced a value that is not finite, and nothing was cached for it. "
    "Check the checkpoint and the strength of any edit, or use --dtype fp32 "
    '(in Python, dtype="fp32").'
)


@dataclass(frozen=True)
class Reply:
    """What a model generated for one prompt.

    Attributes:
        text: The decoded reply, with any special tokens. It begins with the think tag if the prompt
            opened one.
        token_ids: The generated tokens, without the end token.
        truncated: Whether the token limit or the end of the context cut the reply off.
    """

    text: str
    token_ids: list[int]
    truncated: bool


@dataclass(frozen=True, kw_only=True)
class SamplingParams:
    """The settings that choose a reply's tokens. A temperature of 0 decodes greedily."""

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
    """One reply in progress. It has its own random generator, so its batch cannot affect it."""

    prompt: Tokens
    limit: int
    random: np.random.Generator
    known: Tokens = ()
    """A cached reply. Decoding repeats it, so that newly recorded activations match it."""
    tokens: list[int] = field(default_factory=list)
    """What was generated, the end token included."""
    recorded: dict[int, Recorded] = field(default_factory=dict)
    """Activations by step: 0 is the last prompt token, and 1 the reply's first."""
    needed_steps: Callable[["SequenceState"], Collection[int]] = lambda _: ()
    """Returns the steps whose activations are needed. Others are dropped unless recent."""

    @property
    def newest(self) -> int:
        return (self.tokens or self.prompt)[-1]

    def record(self, activations: Recorded) -> None:
        step = len(self.tokens)
        # A view would keep the whole batch's step alive.
        self.recorded[step] = {site: values.clone() for site, values in activations.items()}
        if step and step % RECENT_STEPS == 0:
            wanted = {0, *self.needed_steps(self), *range(step - RECENT_STEPS, step + 1)}
            self.recorded = {at: values for at, values in self.recorded.items() if at in wanted}


def decode(
    runner: TreeRunner | PaddedRunner,
    rows: Sequence[SequenceState],
    sampling: SamplingParams,
    end_tokens: Collection[int],
) -> None:
    """Generate the tokens of every row, in place.

    For the progress bar, each row counts as `limit` tokens however early it ends.
    """
    records = bool(runner.forward.sites)
    # Recording feeds the last token too, although nothing is chosen after it.
    batch = runner.prefill([row.prompt[:-1] for row in rows], max(r.limit for r in rows) + records)
    active, unfinished = list(rows), sum(row.limit for row in rows)
    editor = runner.forward.editor()
    editor.begin([row.prompt for row in rows])
    # Recording follows each reply by itself, one token at a time.
    is_plain = runner.forward.is_plain and not records and not any(row.known for row in rows)
    may_draft = is_plain and isinstance(batch, TreeBatch) and not sampling.temperature
    branches = None
    if is_plain and isinstance(batch, TreeBatch) and sampling.temperature:
        branches = Branches(batch, [row.prompt for row in rows])
    while active:
        drafts = _drafts(active, runner.forward.device) if may_draft else []
        if isinstance(batch, TreeBatch) and any(drafts):
            chosen = _check_drafts(batch, active, drafts, end_tokens)
        elif branches:
            logits = branches.step([row.newest for row in active])
            chosen = [[token] for token in _choose_tokens(logits, active, sampling)]
        else:
            newest = torch.tensor([row.newest for row in active])
            logits, recorded = batch.step(newest, editor)
            chosen = [[token] for token in _choose_tokens(logits, active, sampling)]
        continuing = []
        for index, (row, tokens) in enumerate(zip(active, chosen, strict=True)):
            if records:
                row.record({site: values[index] for site, values in recorded.items()})
            if len(row.tokens) == row.limit:
                continue
            row.tokens += row.known[len(row.tokens) :][: len(tokens)] or tokens
            if row.newest not in end_tokens and (records or len(row.tokens) < row.limit):
                continuing.append(index)
        remaining = sum(active[index].limit - len(active[index].tokens) for index in continuing)
        runner.forward.advance(unfinished - remaining)
        unfinished = remaining
        editor.extend([row.tokens[-1] for row in active])
        if len(continuing) < len(active):
            order = _fill_gaps(continuing)
            active = [active[index] for index in order]
            if active:
                (branches or batch).keep(torch.tensor(order))
                editor.keep(order)


def _drafts(rows: Sequence[SequenceState], device: torch.device) -> list[Tokens]:
    guesses = [look_up([*r.prompt, *r.tokens], r.limit - len(r.tokens) - 1) for r in rows]
    return worth_checking(guesses, device)


def _check_drafts(
    batch: TreeBatch,
    rows: Sequence[SequenceState],
    drafts: Sequence[Tokens],
    end_tokens: Collection[int],
) -> list[list[int]]:
    """Each row's next greedy tokens: its draft as far as that is right, and one more."""
    logits = batch.try_out([[row.newest, *draft] for row, draft in zip(rows, drafts, strict=True)])
    best, tokens = logits.max(dim=-1)
    chosen = []
    for draft, greedy in zip(drafts, tokens.where(best.isfinite(), -1).tolist(), strict=True):
        ending = next((at for at, token in enumerate(draft) if token in end_tokens), len(draft))
        chosen.append(greedy[: shared_length(draft[:ending], greedy) + 1])
    if any(-1 in tokens for tokens in chosen):
        raise InterpError(NOT_FINITE)
    batch.accept(list(map(len, chosen)))
    return chosen


def _choose_tokens(
    logits: Tensor, rows: Sequence[SequenceState], sampling: SamplingParams
) -> list[int]:
    best, tokens = logits.max(dim=-1)
    if sampling.temperature:
        tokens = _sample(logits, rows, sampling)
    # The check travels with the tokens, so that the host waits for the device once a step.
    chosen = tokens.where(best.isfinite(), -1).tolist()
    if -1 in chosen:
        raise InterpError(NOT_FINITE)
    return chosen


def _sample(logits: Tensor, rows: Sequence[SequenceState], sampling: SamplingParams) -> Tensor:
    # A temperature near 0 would overflow.
    probabilities = (logits.float() / max(sampling.temperature, 1e-20)).softmax(dim=-1)
    if sampling.top_p < 1:
        ranked, order = probabilities.sort(dim=-1, descending=True, stable=True)
        ranked = ranked.masked_fill(ranked.cumsum(dim=-1) - ranked >= sampling.top_p, 0)
        probabilities = probabilities.scatter(-1, order, ranked)
    cumulative = probabilities.cumsum(dim=-1)
    draws = torch.tensor([[1 - row.random.random()] for row in rows]).to(cumulative)
    return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]


def _fill_gaps(continuing: list[int]) -> list[int]:
    """Order the surviving rows so that as few as possible move."""
    staying = set(continuing)
    movers = [index for index in continuing if index >= len(continuing)]
    return [index if index in staying else movers.pop() for index in range(len(continuing))]
