"""`study`: all four questions about one pair of checkpoints, from shared forward passes."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from interp import processes
from interp.divergence import diverge
from interp.divergence.api import REFERENCES, load_references
from interp.engine import Model, expand_checkpoints
from interp.engine.compatibility import check_parent, describe_fit
from interp.engine.inference import SamplingParams, Trie
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.engine.prompts import Position
from interp.errors import InterpError, warn
from interp.evaluation import evaluate
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.models import ModelSpec
from interp.probing import patch, probe
from interp.progress import announce
from interp.steering import steer
from interp.steering.api import check_budget, checked_forms
from interp.storage.shards import Cache
from interp.studies.study_result import Study
from interp.studies.token_highlights import highlighted_replies
from interp.tasks import Item
from interp.tasks.validation import Items, checked_items
from interp.verdicts import Judge, as_judge

_TIMED_PROMPTS, _TIMED_TOKENS = 16, 4


def study(
    base: Source,
    tuned: Source,
    items: Items = "simpletoolhallu",
    *,
    budget: float = 2.0,
    formats: Sequence[str] = (),
    rivals: bool = False,
    references: Sequence[str | Path] = REFERENCES,
    max_new_tokens: int | None = None,
    system: str | None = None,
    seed: int = 0,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Study:
    """Measure the fault, see what training changed, locate it, and patch it.

    A question that the items are too few for is left out, and the result says why.

    Args:
        budget: As for `steer`, like `formats` and `rivals`, which here are off by default.
        references: As for `diverge`.
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    items, judge = checked_items(items), as_judge(judge)
    settings = EvalConfig(max_new_tokens=max_new_tokens, system=system, seed=seed)
    asking: dict[str, Any] = {"max_new_tokens": max_new_tokens, "system": system, "seed": seed}
    shown = list(map(settings.apply, items))
    for source in (base, tuned):
        check_source(source)
    # Within a step, these mistakes would only leave its question out.
    check_budget(budget)
    checked_forms(formats)
    load_references(references)
    if loading.get("cache") is False and processes.count() > 1:
        raise InterpError("Several processes share their work through the cache. Drop --no-cache.")
    with TemporaryDirectory() as scratch:
        # The steps share their passes through a cache, if only one that lasts as long as they do.
        base, tuned = (_cached(own, scratch) for own in (base, tuned))
        lasting = bool(loading.get("cache", True))
        loading |= {"cache": loading.get("cache", True) or scratch}
        model = open_model(tuned, loading)
        _estimate(model, shown, settings, whole=bool(formats or rivals), resumable=lasting)
        loading["think"], fitted, template = model.think, describe_fit(model), model.template
        _ask_once(model, shown, settings, ["last", "decision"] if model.think else ["last"])
        del model
        parent: Source | None = base
        model = open_model(base, loading)
        _ask_once(model, shown, settings, ["last"])
        try:
            check_parent(model, fitted, template)
        except InterpError as error:
            warn(f"Probing and patching go on without the base. {error}")
            parent = None
        del model
        shared = {**asking, "judge": judge, **loading}
        last = tuned if isinstance(tuned, Model) else expand_checkpoints([tuned])[-1].source
        steps: dict[str, Callable[[], Any]] = {
            "probing": lambda: probe(tuned, items, base=parent, positions=["last"], **shared),
            "divergence": lambda: diverge(
                base, last, shown, references=references, seed=seed, **loading
            ),
            "patching": lambda: patch(parent, tuned, items, **shared),
            "steering": lambda: steer(
                tuned, items, budget=budget, formats=formats, rivals=rivals, **shared
            ),
        }
        parts, missing = _attempt(steps)
        announce("Comparing the behaviour of the two")
        # As they are, a run's folder would stand for all its steps.
        pair: list[Any] = [ModelSpec(base), ModelSpec(tuned)]
        found = Study(behaviour=evaluate(pair, items, **shared), missing=missing, **parts)
        return replace(
            found, replies=highlighted_replies(found, lambda: open_model(tuned, loading))
        )


def _cached(source: Source, scratch: str) -> Source:
    lacks = isinstance(source, Model) and source.cache.folder is None
    return replace(source, cache=Cache(Path(scratch))) if lacks else source  # type: ignore[type-var]


def _ask_once(
    model: Model, items: Sequence[Item], settings: EvalConfig, positions: list[Position]
) -> None:
    """Every later step finds these replies and activations in the cache."""
    prompts = model.encode(items)
    decoding = SamplingParams(max_new_tokens=settings.token_limit(model.think))
    _, seen = model.observe(prompts, decoding, model.sites, positions)
    model.remember(prompts, seen["last"])


def _attempt(steps: dict[str, Callable[[], Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    parts: dict[str, Any] = {}
    missing: dict[str, str] = {}
    for name, step in steps.items():
        announce(f"Step {len(parts) + len(missing) + 1} of {len(steps)}: {name}")
        try:
            parts[name] = step()
        except InterpError as error:
            if processes.count() > 1:
                # The others may not have failed, and would wait for this one.
                raise
            warn(f"The study goes on without {name}. {error}")
            missing[name] = str(error)
    return parts, missing


def _estimate(
    model: Model, items: Sequence[Item], settings: EvalConfig, *, whole: bool, resumable: bool
) -> None:
    """From the time of a few prompts here, and the usual share of work that each step is."""
    prompts, uncached = model.encode(items), replace(model, cache=Cache(None))
    some = prompts[:_TIMED_PROMPTS]
    started = time.monotonic()
    uncached.generate(some, _TIMED_TOKENS)
    pace = (time.monotonic() - started) / (len(Trie.of(some)) + _TIMED_TOKENS * len(some))
    replies = len(prompts) * min(settings.token_limit(model.think) / 2, 512)
    minutes = pace * (len(Trie.of(prompts)) + replies) * (20 if whole else 12) / 60
    again = " If the run is stopped, the same command goes on from there." if resumable else ""
    announce(
        f"{len(items)} items will take roughly {minutes:.0f} minutes, less what is cached.{again}"
    )
