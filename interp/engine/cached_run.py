"""Capture and generation as cached jobs: only what the cache lacks is computed."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from interp import processes
from interp.engine.activations import Activations
from interp.engine.hardware.devices import retry_on_oom
from interp.engine.hooks.architecture import Site
from interp.engine.hooks.edits import Edit
from interp.engine.hooks.forward import Recorded
from interp.engine.inference.decoding import (
    NOT_FINITE,
    RECENT_STEPS,
    SamplingParams,
    SequenceState,
    decode,
)
from interp.engine.inference.scheduling import Batch, BatchLimits, schedule
from interp.engine.prompts.chat_template import ChatTemplate, opens_reasoning
from interp.engine.prompts.positions import PROMPT_POSITIONS, Position, find_span
from interp.engine.runtime import ModelRuntime
from interp.engine.types import Tokens
from interp.errors import InterpError
from interp.progress import Advance, track
from interp.storage.shards import Cache, TensorStore, cache_key

_TO_SHRINK = "use fewer items (--tools) or fewer sites (--sites)"
_TOKENS_IN_A_TAG = 8
_ROWS_COPIED = 512


@dataclass(frozen=True, kw_only=True)
class CachedRun:
    """One call's work. With `sites`, it stores their activations at `position`."""

    label: str
    runtime: ModelRuntime
    template: ChatTemplate
    cache: Cache
    end_tokens: frozenset[int]
    edits: Sequence[Edit] = ()
    sites: Sequence[Site] = ()
    position: Position = "last"
    layers: Sequence[int] | None = None
    """For `read`: store these alone, numbered from 0, and compute nothing above them."""

    def read(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> Activations:
        """Activations of prompts followed by given replies."""
        spans = [self.span(p, r) for p, r in zip(prompts, replies, strict=True)]
        # Nothing after the last wanted token can affect it.
        cut = [[*p, *r][: s.stop] for p, r, s in zip(prompts, replies, spans, strict=True)]
        return self.read_spans(cut, spans)

    def read_spans(self, cut: Sequence[list[int]], spans: Sequence[range]) -> Activations:
        """Activations at each span, which ends where its tokens do."""
        keys = [cache_key(tokens, span.start) for tokens, span in zip(cut, spans, strict=True)]
        stores = self._site_stores(keys, self.layers, self.position)
        span_of = dict(zip(keys, spans, strict=True))
        missing = {k: t for k, t in zip(keys, cut, strict=True) if _lacks(stores.values(), k)}
        self._reserve([len(span_of[key]) for key in missing])
        todo = {key: tokens for key, tokens in missing.items() if span_of[key]}
        token_bytes = 3 * len(self.sites) * self._site_bytes
        limits = BatchLimits(
            memory=self.runtime.batch_bytes,
            rows=1024,
            tokens=4096 if self.runtime.device.type == "cpu" else 32768,
            row_bytes=lambda key: len(span_of[key]) * token_bytes,
        )
        batches = schedule(todo, self.runtime.capabilities, limits)
        if without_position := [key for key in missing if key not in todo]:
            # A batch like the others, so that one process alone stores it.
            batches.append(Batch(without_position, shares_prefixes=False, tokens_to_compute=0))

        def work(batch: Batch, advance: Advance, part: Sequence[str]) -> None:
            if batch.tokens_to_compute:
                runner = self.runtime.runner(
                    batch.shares_prefixes, self.sites, self.edits, advance, self.layers
                )
                recorded = runner.record([todo[k] for k in part], [span_of[k] for k in part])
            else:
                recorded = [self._nothing()] * len(part)
            self._store(stores, dict(zip(part, recorded, strict=True)))

        self._share("reading", batches, work, stores.values(), {})
        return self._activations(stores, keys)

    def generate(
        self,
        prompts: Sequence[Tokens],
        samples: Sequence[int],
        decoding: SamplingParams,
        positions: Sequence[Position] = (),
    ) -> tuple[list[list[int]], dict[Position, Activations]]:
        """Generated tokens, end token included, and the activations recorded on the way."""
        greedy = decoding.temperature == 0
        keys = [
            cache_key(list(prompt), None if greedy else (decoding.seed, sample))
            for prompt, sample in zip(prompts, samples, strict=True)
        ]
        settings = ({**asdict(decoding), "seed": None}, sorted(self.end_tokens))
        replies = self.cache.store(cache_key(self._identity, "replies", settings), keys)
        jobs = [replace(self, position=position) for position in positions]
        stores = [(job, self._site_stores(keys, settings, job.position)) for job in jobs]
        needed = [replies, *(store for _, stores in stores for store in stores.values())]
        todo = {key: p for key, p in zip(keys, prompts, strict=True) if _lacks(needed, key)}
        # Every position within a reply is one token, or one mean.
        (jobs[0] if jobs else self)._reserve([1] * len(todo) * len(jobs))
        steps, context = decoding.max_new_tokens, self.runtime.capabilities.context
        room = {key: min(steps, context - len(prompt)) for key, prompt in todo.items()}
        held = steps if "reply_mean" in positions else 2 * RECENT_STEPS + len(positions)

        def needs(row: SequenceState) -> list[int]:
            return [step for job in jobs for step in job._steps(row)]

        limits = BatchLimits(
            memory=self.runtime.batch_bytes,
            rows=128 if self.runtime.device.type == "cpu" else 512,
            tokens=32768,
            row_bytes=lambda key: self._decoding_bytes(len(todo[key]), room[key], held),
            new_tokens=steps,
        )
        batches = schedule(todo, self.runtime.capabilities, limits)

        def work(batch: Batch, advance: Advance, part: Sequence[str]) -> None:
            old = [key for key in part if key in replies]
            known = {k: r.tolist() for k, r in zip(old, replies.read(old, "tokens"), strict=True)}
            rows = {
                k: SequenceState(todo[k], room[k], _random(k), known.get(k, ()), needs=needs)
                for k in part
            }
            runner = self.runtime.runner(batch.shares_prefixes, self.sites, self.edits, advance)
            decode(runner, list(rows.values()), decoding, self.end_tokens)
            for job, site_stores in stores:
                job._store(site_stores, {key: job._at_position(row) for key, row in rows.items()})
            if new := [key for key in part if key not in known]:
                replies.add({key: {"tokens": torch.tensor(rows[key].tokens)} for key in new})

        self._share("replying", batches, work, needed, room)
        tokens = [row.tolist() for row in replies.read(keys, "tokens")]
        return tokens, {job.position: self._activations(own, keys) for job, own in stores}

    def adopt(self, prompts: Sequence[Tokens], seen: Activations) -> None:
        """File last-token activations under the keys by which `read` would look for them."""
        theirs = {
            cache_key(list(p), len(p) - 1): key for p, key in zip(prompts, seen.keys, strict=True)
        }
        columns = list(map(str, range(seen.layers)))
        for site, store in self._site_stores(list(theirs), None, "last").items():
            missing = [key for key in theirs if key not in store]
            self.cache.reserve(len(missing) * self.runtime.site_bytes, to_shrink=_TO_SHRINK)
            for start in range(0, len(missing), _ROWS_COPIED):
                keys = missing[start : start + _ROWS_COPIED]
                read = [seen.stores[site].read([theirs[k] for k in keys], c) for c in columns]
                rows = (dict(zip(columns, row, strict=True)) for row in zip(*read, strict=True))
                store.add(dict(zip(keys, rows, strict=True)))

    def span(self, prompt: Tokens, reply: Tokens) -> range:
        if self.position in PROMPT_POSITIONS:
            return find_span(self.position, len(prompt), [""] * len(reply), opened=False)
        pieces = [self.template.text_of([token]) for token in reply]
        return find_span(self.position, len(prompt), pieces, self.opens_reasoning(prompt))

    def opens_reasoning(self, prompt: Tokens) -> bool:
        return opens_reasoning(self.template.text_of(prompt[-_TOKENS_IN_A_TAG:]))

    def _share(
        self,
        doing: str,
        batches: Sequence[Batch],
        work: Callable[[Batch, Advance, Sequence[str]], None],
        stores: Collection[TensorStore],
        new_tokens: Mapping[str, int],
    ) -> None:
        """Processes take whole batches in turn, so they compute what one alone would."""
        together = self.cache.folder is not None and processes.count() > 1
        own = batches[processes.rank() :: processes.count()] if together else batches
        total = sum(b.tokens_to_compute + sum(new_tokens.get(k, 0) for k in b.keys) for b in own)
        if together:
            # None may write until all have seen what is missing.
            processes.wait_for_all()
        with self.runtime.running(), track(f"{self.label}: {doing}", total) as advance:
            for batch in own:
                retry_on_oom(partial(work, batch, advance), batch.keys)
        if together:
            processes.wait_for_all()
            for store in stores:
                store.refresh()
            if any(_lacks(stores, key) for batch in batches for key in batch.keys):
                raise InterpError(
                    f"The other processes' results are not in {self.cache.folder}. Set "
                    "INTERP_CACHE to a folder that every machine shares."
                )
            processes.wait_for_all()

    @property
    def _depth(self) -> int:
        return len(self.layers or self.runtime.blocks)

    @property
    def _site_bytes(self) -> int:
        return self.runtime.site_bytes * self._depth // len(self.runtime.blocks)

    @cached_property
    def _identity(self) -> str:
        if self.cache.folder is None:
            return ""
        return cache_key(self.runtime.identity(), [edit.to_json() for edit in self.edits] or None)

    def _site_stores(
        self, keys: Sequence[str], settings: Any, position: Position
    ) -> dict[Site, TensorStore]:
        return {
            site: self.cache.store(cache_key(self._identity, site, position, settings), keys)
            for site in self.sites
        }

    def _decoding_bytes(self, prompt: int, reply: int, steps_held: int) -> int:
        recorded = min(reply, steps_held) * len(self.sites) * self.runtime.site_bytes
        return (prompt + reply) * self.runtime.key_value_bytes + recorded

    def _reserve(self, span_lengths: Sequence[int]) -> None:
        rows = sum(span_lengths)
        if self.position == "reply_mean":
            # A mean is kept in fp32.
            rows = sum(map(bool, span_lengths)) * 4 // self.runtime.dtype.itemsize
        self.cache.reserve(rows * len(self.sites) * self._site_bytes, to_shrink=_TO_SHRINK)

    def _steps(self, row: SequenceState) -> list[int]:
        span = self.span(row.prompt, [t for t in row.tokens if t not in self.end_tokens])
        return [index - len(row.prompt) + 1 for index in span]

    def _at_position(self, row: SequenceState) -> Recorded:
        steps = [row.recorded[step] for step in self._steps(row)]
        if not steps:
            return self._nothing()
        return {site: torch.stack([step[site] for step in steps]) for site in self.sites}

    def _nothing(self) -> Recorded:
        shape = (0, self._depth, self.runtime.config.hidden_size)
        return {site: torch.empty(shape, dtype=self.runtime.dtype) for site in self.sites}

    def _store(self, stores: Mapping[Site, TensorStore], recorded: Mapping[str, Recorded]) -> None:
        for site, store in stores.items():
            rows = {
                key: self._reduce(own[site]) for key, own in recorded.items() if key not in store
            }
            if not all(values.isfinite().all() for values in rows.values()):
                raise InterpError(NOT_FINITE)
            if rows:
                store.add({key: _by_layer(values) for key, values in rows.items()})

    def _reduce(self, values: Tensor) -> Tensor:
        if self.position != "reply_mean":
            return values
        return values.float().mean(0, keepdim=True) if len(values) else values.float()

    def _activations(self, stores: Mapping[Site, TensorStore], keys: Sequence[str]) -> Activations:
        return Activations(stores, keys, self._depth, self._identity)


def _lacks(stores: Iterable[TensorStore], key: str) -> bool:
    return any(key not in store for store in stores)


def _by_layer(values: Tensor) -> dict[str, Tensor]:
    return {str(layer): column for layer, column in enumerate(values.unbind(1))}


def _random(key: str) -> np.random.Generator:
    return np.random.default_rng(int(key, 16))
