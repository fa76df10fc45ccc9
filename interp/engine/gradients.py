"""Patching heads and neurons at the last tokens of prompts, exactly or by gradient.

Heads and neurons are both parts of the input of a projection: the one that merges a layer's heads,
or the one that ends its MLP. Each part has a *share* at each token. At a share of 0 the part is
left as it is, and at 1 it is replaced by a source's. A real patch sets some shares to 1, and
attribution patching takes the gradient of the target with respect to all of them at 0.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from einops import rearrange, repeat
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from interp.engine.model import Model
from interp.engine.suffix_batch import SuffixBatch, prefill_prefixes
from interp.engine.types import Tokens

Kind = Literal["head", "neuron"]
Place = tuple[Kind, int]
"""The heads or the neurons of one layer."""
Readout = Callable[[Tensor], Tensor]
"""A differentiable function from the last block's output, [..., d_model], to one number each."""

_TOKENS_IN_A_BATCH = 768
_LONGEST_FOR_PLAIN_ATTENTION = 512


class Component(NamedTuple):
    """One head or neuron. Without an index, it is all those of its layer."""

    kind: Kind
    layer: int
    number: int | None = None


@dataclass(frozen=True)
class Source:
    """What the heads and neurons of a batch of prompts are replaced by."""

    values: Mapping[Place, Float[Tensor, "row token width"]]
    checkpoint: Model | None = None
    """The model that they came from, if it is another. Its own projections then write them."""


def component_counts(model: Model) -> dict[Place, int]:
    """The number of heads and of neurons in each layer that has any which can be patched."""
    return {place: parts for place, (_, parts) in _projections(model).items()}


def batch_rows(
    model: Model, lengths: Sequence[Sequence[int]], widths: Sequence[int]
) -> Iterator[list[int]]:
    """Group rows by index, so that all in a group can run as many last tokens as its widest.

    Each row has the `lengths` of its prompts, and a smaller number of last tokens to patch.
    """
    runtime = model.runtime
    fitting = runtime.backward_tokens
    most_tokens = min(fitting, _TOKENS_IN_A_BATCH) if runtime.device.type == "cpu" else fitting
    rows: list[int] = []
    for row in sorted(range(len(widths)), key=widths.__getitem__):
        longest = max(max(lengths[index]) for index in (*rows, row))
        tokens = widths[row] if longest <= runtime.capabilities.shares_up_to else longest
        too_short = any(min(lengths[index]) <= widths[row] for index in rows)
        if rows and (too_short or (len(rows) + 1) * tokens > most_tokens):
            yield rows
            rows = []
        rows.append(row)
    yield rows


def read_source(
    model: Model, prompts: Sequence[Tokens], length: int
) -> tuple[dict[Place, Tensor], Float[Tensor, "row d_model"]]:
    """The heads and neurons at each prompt's last `length` tokens, and the model's output."""
    batches = list(prefill_prefixes(model.runtime, prompts, length, label=None))
    readings = [read_batch(model, batch) for batch in batches]
    back = torch.tensor([row for batch in batches for row in batch.rows]).argsort()
    values = {place: torch.cat([v[place] for v, _ in readings])[back] for place in readings[0][0]}
    return values, torch.cat([output for _, output in readings])[back]


def read_batch(
    model: Model, batch: SuffixBatch
) -> tuple[dict[Place, Tensor], Float[Tensor, "row d_model"]]:
    """Do what `read_source` does, for prompts whose prefixes have been computed."""
    values: dict[Place, Tensor] = {}

    def keep(place: Place, _module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        by_row = inputs[0].reshape(len(batch.rows), -1, inputs[0].shape[-1])
        values[place] = by_row[:, -batch.length :].clone()

    with ExitStack() as hooks:
        for place, (module, _) in _projections(model).items():
            hooks.enter_context(module.register_forward_pre_hook(partial(keep, place)))
        return values, batch.run({})[:, 0]


@dataclass(frozen=True)
class Patchable:
    """A batch of prompts, with the source and the tokens of the patches to try on them."""

    model: Model
    batch: SuffixBatch
    source: Source
    patched: Bool[Tensor, "row token"]

    def estimate(
        self, readout: Readout
    ) -> tuple[Float[Tensor, " row"], dict[Place, Float[Tensor, "row token part"]]]:
        """The readout, and the first-order effect on it of each head and neuron at each token."""
        shares = {
            place: torch.zeros(len(self.patched), 1, self.batch.length, parts, requires_grad=True)
            for place, parts in component_counts(self.model).items()
        }
        with self._mixing(shares), self._attention_kernel(), torch.enable_grad():
            readings = readout(self.batch.run({}, gradients=True)[:, 0])
            gradients = torch.autograd.grad(readings.sum(), list(shares.values()))
        effects = {place: slope[:, 0] for place, slope in zip(shares, gradients, strict=True)}
        return readings.detach(), effects

    @torch.no_grad()
    def patch(
        self, sets: Sequence[Sequence[Component]]
    ) -> tuple[Float[Tensor, "row d_model"], Float[Tensor, "row set d_model"]]:
        """The last block's output without any patch, and with each set of components patched."""
        firsts = [min(component.layer for component in components) for components in sets]
        order = sorted(range(len(sets)), key=firsts.__getitem__)
        chunks = [order[chunk.start : chunk.stop] for chunk in self.batch.chunks(len(sets))]
        # Every pass has the same shape, so all round alike and can share the unpatched layers.
        variants = len(chunks[0]) if chunks else 1
        with self._recording_blocks() as outputs:
            unpatched = self.batch.run({}, variants)[:, 0]
        patched = unpatched.new_empty(len(unpatched), len(sets), unpatched.shape[-1])
        for chunk in chunks:
            shares = self._shares([sets[index] for index in chunk], variants)
            with self._replaying_blocks(outputs[: firsts[chunk[0]]]), self._mixing(shares):
                patched[:, chunk] = self.batch.run({}, variants)[:, : len(chunk)]
        return unpatched, patched

    def _attention_kernel(self) -> AbstractContextManager[Any]:
        """On a CPU, plain attention is much faster backwards, but it keeps every score."""
        is_short = max(map(len, self.batch.prompts)) <= _LONGEST_FOR_PLAIN_ATTENTION
        is_plain = self.model.device.type == "cpu" and is_short
        return sdpa_kernel(SDPBackend.MATH) if is_plain else nullcontext()

    def _shares(self, sets: Sequence[Iterable[Component]], variants: int) -> dict[Place, Tensor]:
        counts, shares = component_counts(self.model), dict[Place, Tensor]()
        for variant, components in enumerate(sets):
            for kind, layer, number in components:
                empty = torch.zeros(1, variants, 1, counts[kind, layer])
                parts = slice(None) if number is None else number
                shares.setdefault((kind, layer), empty)[:, variant, :, parts] = 1
        return shares

    @contextmanager
    def _mixing(self, shares: Mapping[Place, Tensor]) -> Iterator[None]:
        """Mix the source into the projections' inputs, by [row, variant, token, part] shares."""
        projections, checkpoint = _projections(self.model), self.source.checkpoint
        writers = _projections(checkpoint) if checkpoint else {}
        with ExitStack() as hooks:
            for place, share in shares.items():
                module, writer = projections[place][0], writers[place][0] if writers else None
                mixer = _Mixer(
                    share * self.patched[:, None, :, None], self.source.values[place], writer
                )
                hooks.enter_context(module.register_forward_pre_hook(mixer.on_input))
                if writer is not None:
                    hooks.enter_context(module.register_forward_hook(mixer.on_output))
            yield

    @property
    def _blocks(self) -> list[nn.Module]:
        return [self.model.runtime.module(block.path) for block in self.model.runtime.blocks]

    @contextmanager
    def _recording_blocks(self) -> Iterator[list[Any]]:
        outputs: list[Any] = []
        # A block that lends its keys and values to later ones has to run.
        lends = getattr(self.model.runtime.config, "num_kv_shared_layers", 0)
        with ExitStack() as hooks:
            for block in [] if lends else self._blocks:
                keep = block.register_forward_hook(lambda *call: outputs.append(call[2]))
                hooks.enter_context(keep)
            yield outputs

    @contextmanager
    def _replaying_blocks(self, outputs: Sequence[Any]) -> Iterator[None]:
        """Make the first blocks return these outputs without computing them."""
        with ExitStack() as restore:
            for block, output in zip(self._blocks, outputs, strict=False):
                attributes = vars(block)
                if "forward" in attributes:
                    restore.callback(attributes.__setitem__, "forward", attributes["forward"])
                else:
                    restore.callback(attributes.pop, "forward")
                attributes["forward"] = partial(_constant, output)
            yield


@dataclass(frozen=True)
class _Mixer:
    """The hooks on one projection, which replace a share of each part of its input."""

    shares: Float[Tensor, "row variant token part"]
    source: Float[Tensor, "row token width"]
    writer: nn.Module | None
    """The same projection in the source's checkpoint, if that is another."""

    def on_input(self, _module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        last = self._last_tokens(inputs[0])
        source = self.source.to(last)[:, None] if self.writer is None else 0
        shares = self._wide_shares(last)
        return (self._with_last(inputs[0], last * (1 - shares) + source * shares), *inputs[1:])

    def on_output(self, _module: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
        assert self.writer is not None
        source = self.source[:, None]
        without_bias = self.writer(source * self._wide_shares(source)) - self.writer(
            torch.zeros_like(source[:1, :, :1])
        )
        last = self._last_tokens(output)
        return self._with_last(output, last + without_bias.to(last))

    def _wide_shares(self, like: Tensor) -> Tensor:
        size = like.shape[-1] // self.shares.shape[-1]
        return repeat(self.shares.to(like), "... part -> ... (part size)", size=size)

    def _last_tokens(self, flat: Tensor) -> Float[Tensor, "row variant token width"]:
        return self._by_variant(flat)[:, :, -self.shares.shape[2] :]

    def _with_last(self, flat: Tensor, last: Tensor) -> Tensor:
        earlier = self._by_variant(flat)[:, :, : -self.shares.shape[2]]
        return torch.cat([earlier, last], dim=2).reshape(flat.shape)

    def _by_variant(self, flat: Tensor) -> Tensor:
        rows, variants = self.shares.shape[:2]
        tokens = rearrange(flat, "... width -> (...) width")
        return rearrange(tokens, "(row v token) width -> row v token width", row=rows, v=variants)


def _projections(model: Model) -> dict[Place, tuple[nn.Module, int]]:
    """Each projection that heads or neurons feed, with their number."""
    runtime, projections = model.runtime, dict[Place, tuple[nn.Module, int]]()
    for layer, block in enumerate(runtime.blocks):
        if block.heads:
            projections["head", layer] = runtime.module(block.heads), block.n_heads
        if block.neurons:
            projections["neuron", layer] = runtime.module(block.neurons), block.d_mlp
    return projections


def _constant(value: Any, *_: Any, **__: Any) -> Any:
    return value
