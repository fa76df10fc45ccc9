"""`study`: run every analysis on one pair of checkpoints, from shared forward passes."""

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
    """Measure a model's tool misuse, explain it and fix it.

    The study runs `evaluate`, `diverge`, `probe`, `patch` and `steer` on a model before and after
    training. They share their forward passes, so it is faster than running each. A part for which
    there are too few items is left out, and the result's `missing` says why.

    Args:
        base: The model before training: a loaded model, a Hub id, a folder or `ref:NAME`.
        tuned: The model after training, in any of the same forms.
        items: Items, or a name or path for `load_items`.
        budget: The most percentage points of correct calls that the fix may stop.
        formats: The export formats to prepare, as in `steer`. By default there are none.
        rivals: Whether to score baselines beside the fix, as in `steer`.
        references: Names or paths of the ordinary prompts that `diverge` sets beside the items.
        max_new_tokens: The most tokens in a reply. By default 128, or 1024 if the model reasons.
        system: Text to add to each system prompt.
        seed: The seed that every part uses.
        judge: What labels the replies in prose. By default the local judge.
        **loading: Options of `load_model`, for checkpoints given by name.

    Returns:
        The result of each part, with one report that covers them all.

    Raises:
        InterpError: If a model or the items cannot be loaded, or if `budget`, `formats` or
            `references` is not valid.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=24)
        result = interp.study("ref:base", "ref:rl", items, max_new_tokens=128)
        result.save("runs/study")
        ```
    """
    items, judge = checked_items(items), as_judge(judge)
    config = EvalConfig(max_new_tokens=max_new_tokens, system=system, seed=seed)
    reply_options: dict[str, Any] = {
        "max_new_tokens": max_new_tokens,
        "system": system,
        "seed": seed,
    }
    shown = list(map(config.apply, items))
    for source in (base, tuned):
        check_source(source)
    # These are checked first, since inside a step a mistake would only leave that part out.
    check_budget(budget)
    checked_forms(formats)
    load_references(references)
    if loading.get("cache") is False and processes.count() > 1:
        raise InterpError(
            "Several processes share their work through the cache. Leave out --no-cache "
            "(cache=False in study)."
        )
    with TemporaryDirectory() as scratch:
        # The steps share their passes through a cache. If caching is off, it is a temporary one.
        base, tuned = (_cached(source, scratch) for source in (base, tuned))
        lasting = bool(loading.get("cache", True))
        loading |= {"cache": loading.get("cache", True) or scratch}
        model = open_model(tuned, loading)
        _announce_duration(
            model, shown, config, with_extras=bool(formats or rivals), resumable=lasting
        )
        loading["think"], fitted, template = model.think, describe_fit(model), model.template
        _fill_cache(model, shown, config, ["last", "decision"] if model.think else ["last"])
        del model
        parent: Source | None = base
        model = open_model(base, loading)
        _fill_cache(model, shown, config, ["last"])
        try:
            check_parent(model, fitted, template)
        except InterpError as error:
            warn(f"Probing and patching go on without the base. {error}")
            parent = None
        del model
        shared = {**reply_options, "judge": judge, **loading}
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
        # Without ModelSpec, a training run's folder would be expanded into all its checkpoints.
        pair: list[Any] = [ModelSpec(base), ModelSpec(tuned)]
        result = Study(behaviour=evaluate(pair, items, **shared), missing=missing, **parts)
        return replace(
            result, replies=highlighted_replies(result, lambda: open_model(tuned, loading))
        )


def _cached(source: Source, scratch: str) -> Source:
    """Give a loaded model a cache in `scratch` if it has none."""
    lacks = isinstance(source, Model) and source.cache.folder is None
    return replace(source, cache=Cache(Path(scratch))) if lacks else source  # type: ignore[type-var]


def _fill_cache(
    model: Model, items: Sequence[Item], config: EvalConfig, positions: list[Position]
) -> None:
    """Put the replies and activations in the cache, where every later step finds them."""
    prompts = model.encode(items)
    sampling = SamplingParams(max_new_tokens=config.token_limit(model.think))
    _, seen = model.observe(prompts, sampling, model.sites, positions)
    model.remember(prompts, seen["last"])


def _attempt(steps: dict[str, Callable[[], Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    """Run each step. Return the results by name, and the errors of the steps that failed."""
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


def _announce_duration(
    model: Model, items: Sequence[Item], config: EvalConfig, *, with_extras: bool, resumable: bool
) -> None:
    """Announce how long the study will take, from timing a few prompts."""
    prompts, uncached = model.encode(items), replace(model, cache=Cache(None))
    some = prompts[:_TIMED_PROMPTS]
    started = time.monotonic()
    uncached.generate(some, _TIMED_TOKENS)
    pace = (time.monotonic() - started) / (len(Trie.of(some)) + _TIMED_TOKENS * len(some))
    replies = len(prompts) * min(config.token_limit(model.think) / 2, 512)
    # A study is about 12 times the work of one pass, or 20 with baselines or export formats.
    minutes = pace * (len(Trie.of(prompts)) + replies) * (20 if with_extras else 12) / 60
    again = " If the run is stopped, the same command goes on from there." if resumable else ""
    announce(
        f"{len(items)} items will take roughly {minutes:.0f} minutes, less what is cached.{again}"
    )
