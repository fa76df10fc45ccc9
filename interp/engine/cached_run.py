"""Capture and generation through the cache, so that only missing results are computed."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from interp import processes
from interp.engine.activations import Activations
from interp.engine.hardware.devices import retry_on_oom
from interp.engine.hooks.edits import AnyEdit, Hook, Marks, has_function, tagged
from interp.engine.hooks.forward import Recorded
from interp.engine.hooks.patterns import same_width
from interp.engine.inference.decoding import (
    NOT_FINITE,
    RECENT_STEPS,
    SamplingParams,
    SequenceState,
    decode,
)
from interp.engine.inference.padded_runner import PaddedRunner
from interp.engine.inference.scheduling import Batch, BatchLimits, schedule
from interp.engine.inference.tree_runner import TreeRunner
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.positions import PROMPT_POSITIONS, Position, find_span
from interp.engine.prompts.reasoning import HARMONY, opens_reasoning
from interp.engine.runtime import ModelRuntime
from interp.engine.site_formats import SiteFormat, site_format
from interp.engine.types import Tokens
from interp.errors import InterpError
from interp.progress import Advance, track
from interp.storage.shards import Cache, TensorStore, cache_key

_TO_SHRINK = (
    "use fewer items (--tools, or tools= in load_items) or fewer sites (--sites, or sites=)"
)
_TOKENS_IN_A_TAG = 8
_ROWS_COPIED = 512


@dataclass(frozen=True, kw_only=True)
class CachedRun:
    """The work of one call to a `Model`: looking results up in the cache and computing the rest.

    If `sites` are given, their activations at `position` are stored too.
    """

    label: str
    runtime: ModelRuntime
    template: ChatTemplate
    cache: Cache
    end_tokens: frozenset[int]
    edits: Sequence[AnyEdit] = ()
    marks: Sequence[Marks] = ()
    """If an edit has a position, the marks of each prompt that this run is given."""
    sites: Sequence[str] = ()
    position: Position | Literal["span_mean"] = "last"
    """The position "span_mean" is the mean over whichever tokens are given to `read_spans`."""
    layers: Sequence[int] | None = None
    """If given, only these layers are stored, renumbered from 0. `read` computes no later one."""

    def read(self, prompts: Sequence[Tokens], replies: Sequence[Tokens]) -> Activations:
        """Record the activations of each prompt followed by its given reply."""
        spans = [self.span(p, r) for p, r in zip(prompts, replies, strict=True)]
        sequences = [self.cut(*row) for row in zip(prompts, replies, spans, strict=True)]
        return self.read_spans(sequences, spans)

    def cut(self, prompt: Tokens, reply: Tokens, span: Sequence[int]) -> list[int]:
        """The prompt and its reply, without the tokens after the span, which cannot affect it."""
        stop = span[-1] + 1 if span else getattr(span, "stop", 0)
        # A user's function may count on seeing the whole prompt.
        return [*prompt, *reply][: max(stop, len(prompt)) if has_function(self.edits) else stop]

    def read_spans(
        self, sequences: Sequence[list[int]], spans: Sequence[Sequence[int]]
    ) -> Activations:
        """Record each sequence's activations at its span. The sequences come from `cut`."""
        marks = self._marks(sequences)
        keys = [
            cache_key(tokens, span.start if isinstance(span, range) else list(span), *marked)
            for tokens, span, marked in zip(sequences, spans, marks, strict=True)
        ]
        marks_of = dict(zip(keys, marks, strict=True))
        stores = self._site_stores(keys, self.layers, self.position)
        span_of = dict(zip(keys, spans, strict=True))
        missing = {k: t for k, t in zip(keys, sequences, strict=True) if _lacks(stores.values(), k)}
        self._reserve(sum(self._stored_bytes(len(span_of[k]), len(t)) for k, t in missing.items()))
        todo = {key: tokens for key, tokens in missing.items() if span_of[key]}
        limits = BatchLimits(
            memory=self.runtime.batch_bytes,
            rows=1024,
            tokens=4096 if self.runtime.device.type == "cpu" else 32768,
            row_bytes=lambda key: 3 * len(span_of[key]) * self._recorded_bytes(len(todo[key])),
        )
        batches = self._schedule(todo, marks_of, limits)
        if without_position := [key for key in missing if key not in todo]:
            # Their empty rows are stored as a batch too, so that only one process writes them.
            batches.append(Batch(without_position, shares_prefixes=False, tokens_to_compute=0))

        def work(batch: Batch, advance: Advance, part: Sequence[str]) -> None:
            if batch.tokens_to_compute:
                runner = self._runner(batch, advance, [marks_of[key] for key in part])
                recorded = runner.record([todo[k] for k in part], [span_of[k] for k in part])
            else:
                recorded = [self._no_tokens()] * len(part)
            lengths = {key: max(span_of[key], default=-1) + 1 for key in part}
            self._store(stores, dict(zip(part, recorded, strict=True)), lengths)

        self._run_batches("reading", batches, work, stores.values(), {})
        return self._activations(stores, keys, self.formats)

    def generate(
        self,
        prompts: Sequence[Tokens],
        samples: Sequence[int],
        sampling: SamplingParams,
        positions: Sequence[Position] = (),
    ) -> tuple[list[list[int]], dict[Position, Activations]]:
        """Return each reply's tokens, with any end token, and the activations at `positions`."""
        greedy = sampling.temperature == 0
        draws = [
            (list(prompt), None if greedy else (sampling.seed, sample))
            for prompt, sample in zip(prompts, samples, strict=True)
        ]
        marks = self._marks(prompts)
        keys = [cache_key(*draw, *marked) for draw, marked in zip(draws, marks, strict=True)]
        draw_of, marks_of = dict(zip(keys, draws, strict=True)), dict(zip(keys, marks, strict=True))
        variant = ({**asdict(sampling), "seed": None}, sorted(self.end_tokens))
        replies = self.cache.store(cache_key(self._identity, "replies", variant), keys)
        runs = [replace(self, position=position) for position in positions]
        # A cache may hold Harmony's positions as they were found without its channels.
        located: Any = (variant, "channel") if self.template.tags is HARMONY else variant
        located = (located, self.layers) if self.layers else located
        stores = [(run, self._site_stores(keys, located, run.position)) for run in runs]
        needed = [replies, *(store for _, by_site in stores for store in by_site.values())]
        todo = {key: p for key, p in zip(keys, prompts, strict=True) if _lacks(needed, key)}
        steps, context = sampling.max_new_tokens, self.runtime.capabilities.context
        room = {key: min(steps, context - len(prompt)) for key, prompt in todo.items()}
        # Every position within a reply is one token, or one mean.
        lengths = [len(prompt) + room[key] for key, prompt in todo.items()]
        self._reserve(sum(run._stored_bytes(1, length) for run in runs for length in lengths))
        steps_held = steps if "reply_mean" in positions else 2 * RECENT_STEPS + len(positions)

        def needed_steps(row: SequenceState) -> list[int]:
            return [step for run in runs for step in run._steps_at_position(row)]

        limits = BatchLimits(
            memory=self.runtime.batch_bytes,
            rows=128 if self.runtime.device.type == "cpu" else 512,
            tokens=32768,
            row_bytes=lambda key: self._decoding_bytes(len(todo[key]), room[key], steps_held),
            new_tokens=steps,
        )
        batches = self._schedule(todo, marks_of, limits)

        def work(batch: Batch, advance: Advance, part: Sequence[str]) -> None:
            old = [key for key in part if key in replies]
            known = {k: r.tolist() for k, r in zip(old, replies.read(old, "tokens"), strict=True)}
            rows = {
                k: SequenceState(
                    todo[k],
                    room[k],
                    _random(draw_of[k]),
                    known.get(k, ()),
                    needed_steps=needed_steps,
                )
                for k in part
            }
            runner = self._runner(batch, advance, [marks_of[key] for key in part], decodes=True)
            decode(runner, list(rows.values()), sampling, self.end_tokens)
            for run, site_stores in stores:
                run._store_decoded(site_stores, rows)
            if new := [key for key in part if key not in known]:
                replies.add({key: {"tokens": torch.tensor(rows[key].tokens)} for key in new})

        self._run_batches("replying", batches, work, needed, room)
        tokens = [row.tolist() for row in replies.read(keys, "tokens")]
        return tokens, {
            position: self._activations(by_site, keys, run.formats)
            for position, (run, by_site) in zip(positions, stores, strict=True)
        }

    def copy_last_tokens(self, prompts: Sequence[Tokens], activations: Activations) -> None:
        """Store last-token activations again, under the keys by which `read` looks for them."""
        source_keys = {
            cache_key(list(p), len(p) - 1): key
            for p, key in zip(prompts, activations.keys, strict=True)
        }
        longest = max(map(len, prompts), default=0)
        for site, store in self._site_stores(list(source_keys), None, "last").items():
            missing = [key for key in source_keys if key not in store]
            columns = list(map(str, range(self.formats[site].depth)))
            self._reserve(len(missing) * self.formats[site].stored_bytes(1, longest))
            for start in range(0, len(missing), _ROWS_COPIED):
                keys = missing[start : start + _ROWS_COPIED]
                read = [
                    activations.stores[site].read([source_keys[k] for k in keys], c)
                    for c in columns
                ]
                rows = (dict(zip(columns, row, strict=True)) for row in zip(*read, strict=True))
                store.add(dict(zip(keys, rows, strict=True)))

    def span(self, prompt: Tokens, reply: Tokens) -> range:
        """The indices of this run's position, within the prompt followed by its reply."""
        assert self.position != "span_mean"
        if self.position in PROMPT_POSITIONS:
            return find_span(self.position, len(prompt), [""] * len(reply), opened=False)
        pieces = [self.template.text_of([token]) for token in reply]
        return find_span(self.position, len(prompt), pieces, self.opens_reasoning(prompt))

    def opens_reasoning(self, prompt: Tokens) -> bool:
        return opens_reasoning(self.template.text_of(prompt[-_TOKENS_IN_A_TAG:]))

    @cached_property
    def formats(self) -> dict[str, SiteFormat]:
        """How each of the sites is stored and read."""
        return {s: site_format(self.runtime, s, self.layers, self.position) for s in self.sites}

    def _marks(self, prompts: Sequence[Tokens]) -> Sequence[Marks]:
        has_position = any(edit.position is not None for edit in self.edits)
        return self.marks if has_position else [()] * len(prompts)

    def _schedule(
        self, todo: Mapping[str, Tokens], marks: Mapping[str, Marks], limits: BatchLimits
    ) -> list[Batch]:
        capabilities = self.runtime.capabilities
        if has_function(self.edits):
            capabilities = replace(capabilities, shares_up_to=0)
        prompts = tagged(list(todo.values()), [marks[key] for key in todo])
        return schedule(dict(zip(todo, prompts, strict=True)), capabilities, limits)

    def _runner(
        self, batch: Batch, advance: Advance, marks: Sequence[Marks], decodes: bool = False
    ) -> TreeRunner | PaddedRunner:
        arguments = (batch.shares_prefixes, self.sites, self.edits, advance, self.layers)
        # A user's function may be there to watch, so it runs even after the last recorded layer.
        runs_whole = decodes or has_function(self.edits)
        return self.runtime.runner(*arguments, decodes=runs_whole, marks=marks)

    def _run_batches(
        self,
        activity: str,
        batches: Sequence[Batch],
        work: Callable[[Batch, Advance, Sequence[str]], None],
        stores: Collection[TensorStore],
        new_tokens: Mapping[str, int],
    ) -> None:
        """Run the batches, shared out among the processes if there are several.

        Each process takes whole batches, so the numbers equal those that a single process computes.
        """
        is_distributed = self.cache.folder is not None and processes.count() > 1
        assigned = batches[processes.rank() :: processes.count()] if is_distributed else batches
        total = sum(
            b.tokens_to_compute + sum(new_tokens.get(k, 0) for k in b.keys) for b in assigned
        )
        if is_distributed:
            # No process may write until all have seen what is missing.
            processes.wait_for_all()
        running = self.runtime.running(repack=bool(new_tokens))
        with running, track(f"{self.label}: {activity}", total) as advance:
            for batch in assigned:
                retry_on_oom(partial(work, batch, advance), batch.keys)
        if is_distributed:
            processes.wait_for_all()
            for store in stores:
                store.refresh()
            if any(_lacks(stores, key) for batch in batches for key in batch.keys):
                raise InterpError(
                    f"The other processes' results are not in {self.cache.folder}. Set "
                    "INTERP_CACHE to a folder that every machine shares."
                )
            processes.wait_for_all()

    @cached_property
    def _identity(self) -> str:
        if self.cache.folder is None:
            return ""
        edits = []
        for edit in self.edits:
            assert not isinstance(edit, Hook), "a function has no identity, so it is never cached"
            edits.append(edit.to_json())
        return cache_key(self.runtime.identity(), edits or None)

    def _site_stores(
        self, keys: Sequence[str], variant: Any, position: str
    ) -> dict[str, TensorStore]:
        """Open a store for each site. `variant` is whatever else the activations depend on."""
        return {
            site: self.cache.store(cache_key(self._identity, site, position, variant), keys)
            for site in self.sites
        }

    def _recorded_bytes(self, length: int) -> int:
        return sum(form.recorded_bytes(length) for form in self.formats.values())

    def _stored_bytes(self, tokens: int, length: int) -> int:
        return sum(form.stored_bytes(tokens, length) for form in self.formats.values())

    def _decoding_bytes(self, prompt: int, reply: int, steps_held: int) -> int:
        recorded = min(reply, steps_held) * self._recorded_bytes(prompt + reply)
        return (prompt + reply) * self.runtime.key_value_bytes + recorded

    def _reserve(self, size: int) -> None:
        self.cache.reserve(size, to_shrink=_TO_SHRINK)

    def _steps_at_position(self, row: SequenceState) -> list[int]:
        """The decoding steps at which the position's tokens were fed to the model."""
        span = self.span(row.prompt, [t for t in row.tokens if t not in self.end_tokens])
        return [index - len(row.prompt) + 1 for index in span]

    def _store_decoded(
        self, stores: Mapping[str, TensorStore], rows: Mapping[str, SequenceState]
    ) -> None:
        steps = {key: self._steps_at_position(row) for key, row in rows.items()}
        recorded = {key: self._at_steps(row, steps[key]) for key, row in rows.items()}
        lengths = {key: len(row.prompt) + max(steps[key], default=0) for key, row in rows.items()}
        self._store(stores, recorded, lengths)

    def _at_steps(self, row: SequenceState, steps: Sequence[int]) -> Recorded:
        if not steps:
            return self._no_tokens()
        return {
            site: torch.stack(same_width([row.recorded[step][site] for step in steps]))
            for site in self.sites
        }

    def _no_tokens(self) -> Recorded:
        return {site: form.no_tokens() for site, form in self.formats.items()}

    def _store(
        self,
        stores: Mapping[str, TensorStore],
        recorded: Mapping[str, Recorded],
        lengths: Mapping[str, int],
    ) -> None:
        """Store what is new. `lengths` counts each sequence's tokens up to its last recorded."""
        for site, store in stores.items():
            if keys := [key for key in recorded if key not in store]:
                rows = self.formats[site].to_stored(
                    [recorded[key][site] for key in keys], [lengths[key] for key in keys]
                )
                if not all(values.isfinite().all() for values in rows):
                    raise InterpError(NOT_FINITE)
                store.add(dict(zip(keys, map(_by_layer, rows), strict=True)))

    def _activations(
        self,
        stores: Mapping[str, TensorStore],
        keys: Sequence[str],
        formats: Mapping[str, SiteFormat],
    ) -> Activations:
        depth = len(self.layers or self.runtime.blocks)
        return Activations(stores, keys, depth, self._identity, formats)


def _lacks(stores: Iterable[TensorStore], key: str) -> bool:
    return any(key not in store for store in stores)


def _by_layer(values: Tensor) -> dict[str, Tensor]:
    return {str(layer): column for layer, column in enumerate(values.unbind(1))}


def _random(draw: Sequence[Any]) -> np.random.Generator:
    """The same random numbers under every edit, so that replies can be compared in pairs."""
    return np.random.default_rng(int(cache_key(*draw), 16))
