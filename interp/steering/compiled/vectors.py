"""Optimising the vector that an open neuron writes, so that a whole right reply follows.

The vector is trained to produce the words that all right replies begin with, and to end each reply
in the right place. In between, it is trained to leave the model's own predictions unchanged. A
vector that is also trained on the middles of the replies mixes them up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from interp import processes
from interp.engine import Model
from interp.engine.hooks import Unembed
from interp.engine.inference import shared_length
from interp.engine.suffix_batch import SuffixBatch, prefill_prefixes
from interp.probing.first_token import unembed_of
from interp.progress import track
from interp.storage.shards import cache_key

PROMPTS = 40
STRENGTHS = (1.5, 100.0)
"""The range of strengths, in lengths of the stream. A neuron may be barely open or wide open."""

_BATCH = 8
_STEPS = 40
_LONGEST_REPLY = 22
_STRIDE = 0.25
_NOISE = 0.1
"""The noise that is added to the unit vector. Four-bit quantisation adds about as much."""
_IGNORED = -100


@dataclass(frozen=True)
class _Batch:
    suffixes: SuffixBatch
    targets: Int[Tensor, "row token"]
    """The right replies, padded with `_IGNORED`."""
    taught: Bool[Tensor, "row token"]
    """Where the target is the right reply's token, and not the model's own distribution."""
    unsteered: Float[Tensor, "row token d_model"]
    """The last layer's output without the vector."""


@dataclass(frozen=True)
class VectorSearch:
    """The optimisation of one vector that makes each of `prefixes` lead to its right reply."""

    model: Model
    module: str
    """The projection to whose output the vector is added."""
    length: float
    """The length of an output of that projection that matches the residual stream's length."""
    prefixes: Sequence[list[int]]
    replies: Sequence[list[int]]
    seed: int

    def run(self, starts: Mapping[str, Tensor], label: str) -> tuple[str, Tensor]:
        """Optimise from the best of `starts`. It returns that start's name and a unit vector."""
        cache, runtime = self.model.cache, self.model.runtime
        recipe = [STRENGTHS, _BATCH, _STEPS, _LONGEST_REPLY, _STRIDE, _NOISE, self.seed]
        problem = [self.module, f"{self.length:.3g}", self.prefixes, self.replies]
        key = cache_key(recipe, problem, {name: start.tolist() for name, start in starts.items()})
        store = cache.store(cache_key(cache.folder and runtime.identity(), "opening vector"), [key])
        if not processes.from_main(key in store):
            number, vector = processes.from_main(self._optimise(list(starts.values()), label))
            store.add({key: {"start": torch.tensor([number]), "vector": vector[None]}})
        (start,), (vectors,) = (store.read([key], column) for column in ("start", "vector"))
        return list(starts)[int(start)], vectors[0]

    def _optimise(self, starts: Sequence[Tensor], label: str) -> tuple[int, Tensor]:
        generator = torch.Generator().manual_seed(self.seed)
        with track(label, len(self.prefixes) + _STEPS) as advance:
            batches = []
            for at in range(0, len(self.prefixes), _BATCH):
                batches += self._read(range(at, min(at + _BATCH, len(self.prefixes))))
                advance(len(self.prefixes[at : at + _BATCH]))
            with torch.no_grad():
                losses = [self._loss(batches[0], 4 * normalize(s, dim=0)[None]) for s in starts]
            best = int(torch.stack(losses).argmin())
            vector = normalize(starts[best], dim=0).clone().requires_grad_()
            rate = _STRIDE / len(vector) ** 0.5
            optimiser = torch.optim.Adam([vector], rate, betas=(0.7, 0.95))
            schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.1, _STEPS)
            for step in range(_STEPS):
                batch = batches[step % len(batches)]
                noise = normalize(torch.randn(len(batch.targets), len(vector), generator=generator))
                strengths = torch.empty(len(batch.targets), 1)
                strengths.uniform_(*map(log, STRENGTHS), generator=generator).exp_()
                optimiser.zero_grad()
                with torch.enable_grad():
                    added = strengths * (normalize(vector, dim=0) + _NOISE * noise)
                    self._loss(batch, added).backward()
                optimiser.step()
                schedule.step()
                vector.data = normalize(vector.data, dim=0)
                advance(1)
        return best, vector.detach()

    @cached_property
    def _unembed(self) -> Unembed:
        """It is kept, since in bf16 getting it copies the whole head."""
        return unembed_of(self.model)

    @cached_property
    def _opening(self) -> int:
        """The number of tokens that all the replies begin with, and at least 1."""
        return max(min(shared_length(self.replies[0], reply) for reply in self.replies), 1)

    def _read(self, rows: range) -> list[_Batch]:
        replies = [self.replies[row][:_LONGEST_REPLY] for row in rows]
        width = max(map(len, replies))
        targets = torch.tensor([r + [_IGNORED] * (width - len(r)) for r in replies])
        prompts = [
            self.prefixes[row] + tokens[:-1].clamp(min=0).tolist()
            for row, tokens in zip(rows, targets, strict=True)
        ]
        ends = torch.tensor([len(self.replies[row]) - 1 for row in rows])[:, None]
        taught = (torch.arange(width) < self._opening) | (torch.arange(width) == ends)
        return [
            _Batch(
                suffixes, targets[suffixes.rows], taught[suffixes.rows], suffixes.run_all({})[:, 0]
            )
            for suffixes in prefill_prefixes(self.model.runtime, prompts, width, label=None)
        ]

    def _loss(self, batch: _Batch, added: Tensor) -> Tensor:
        def add(_module: object, _inputs: object, output: Tensor) -> Tensor:
            by_row = output.reshape(len(batch.targets), -1, output.shape[-1]).clone()
            by_row[:, -batch.suffixes.length] += (self.length * added).to(output)
            return by_row.reshape(output.shape)

        def logits(stream: Tensor, where: Tensor) -> Tensor:
            return self._unembed.of_tokens(stream[where.to(stream.device)], slice(None))

        with self.model.runtime.module(self.module).register_forward_hook(add):
            last = batch.suffixes.run_all({}, gradients=torch.is_grad_enabled())[:, 0]
        known = batch.targets != _IGNORED
        taught, free = known & batch.taught, known & ~batch.taught
        said = logits(last, taught)
        loss = cross_entropy(said, batch.targets[taught].to(said.device), reduction="sum")
        anyway = logits(batch.unsteered, free).softmax(-1)
        loss += cross_entropy(logits(last, free), anyway, reduction="sum")
        return (loss / known.sum()).cpu()


def token_direction(model: Model, token: int) -> Tensor:
    """The direction that the output head reads as this token."""
    weight = unembed_of(model).weight
    return (weight[token] - weight.mean(0)).cpu()
