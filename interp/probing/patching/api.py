"""`patch`: swap activations between checkpoints and between twin prompts, and see what moves."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch

from interp.engine import Model
from interp.engine.compatibility import check_parent, describe_fit
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError, warn
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.observations import Example, Observations
from interp.probing.cross_validation import POOLED, Folds, ProbeDataset
from interp.probing.first_token import FirstTokenSets, readout_of
from interp.probing.patching import pairs
from interp.probing.patching.effects import measure_effects
from interp.probing.patching.result import Patching
from interp.probing.patching.swaps import Patcher, SourceActivations
from interp.probing.targets import is_absent
from interp.tasks import Item
from interp.tasks.validation import checked_items, describe_items
from interp.verdicts import Judge, as_judge

_NEEDS = (
    f"It needs distractor items with their control twins, for {pairs.FEWEST_GROUPS} test tools and "
    "as many others, whose replies reach an answer. Raise --tools or --max-new-tokens."
)


def patch(
    base: Source | None,
    tuned: Source,
    items: Sequence[Item] | str | Path = "simpletoolhallu",
    *,
    tokens: int = 1,
    max_new_tokens: int | None = None,
    system: str | None = None,
    seed: int = 0,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Patching:
    """Find the layers, sites, heads and directions that cause a call.

    Args:
        base: The checkpoint that `tuned` was trained from. With None, only twins are swapped.
        tokens: How many tokens to patch, counted back from the one that predicts the answer.
        max_new_tokens: The limit of the replies that supply the reasoning and check the proxy.
        seed: Chooses the random directions.
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    settings = EvalConfig(max_new_tokens=max_new_tokens, system=system, seed=seed)
    items, judge = checked_items(items), as_judge(judge)
    shown = [settings.apply(item) for item in items if is_absent(Example(item, [])) is not None]
    check_source(base)
    model = open_model(tuned, loading)
    about, template = describe_fit(model), model.template
    examples = Observations.of_replies(model, shown, model.encode(shown), settings, judge).examples
    openings = FirstTokenSets.learn(model, examples)
    experiments = {"twin": pairs.across_twins(model, examples, openings)}
    if base is not None:
        experiments = {
            "training": pairs.across_checkpoints(model, examples, openings),
            **experiments,
        }
    too_small = [name for name, own in experiments.items() if not own.is_large_enough]
    if len(too_small) == len(experiments):
        raise InterpError(f"There is too little to patch. {_NEEDS}")
    for name in too_small:
        warn(f"The experiment {name!r} is left out. {_NEEDS}")
        del experiments[name]
    experiments[pairs.CONTRAST] = pairs.without_tools(model)
    donations, about_base = {}, None
    if base is not None and "training" in experiments:
        del model
        parent = open_model(base, {**loading, "think": None})
        check_parent(parent, about, template)
        donations["training"] = SourceActivations.record(parent, experiments["training"], tokens)
        about_base = parent.describe()
        del parent
        model = open_model(tuned, loading)
    effects = {}
    for name, experiment in experiments.items():
        donation = donations.pop(name, None) or SourceActivations.record(model, experiment, tokens)
        effects[name] = measure_effects(Patcher(model, experiment, donation), seed)
    return Patching(
        model=about,
        base=about_base,
        items=describe_items(items),
        settings={
            "tokens": tokens,
            "max_new_tokens": max_new_tokens,
            "system": system,
            "seed": seed,
        },
        judge=judge.name,
        proxy=_check_proxy(model, examples, openings),
        experiments=effects,
    )


def _check_proxy(
    model: Model, examples: Sequence[Example], openings: FirstTokenSets
) -> dict[str, Any]:
    """How well the log-odds tell judged calls from other replies, on test tools."""
    found: dict[str, Any] = {
        side: [model.template.text_of([token]) for token in tokens]
        for side, tokens in vars(openings).items()
    }
    prefixes = [(e, model.up_to("decision", e.prompt, e.reply)) for e in examples]
    tested = [
        (example, prefix) for example, prefix in prefixes if prefix and example.item.split == "test"
    ]
    seen = model.record([prefix for _, prefix in tested])
    with torch.no_grad():
        log_odds = openings.log_odds(readout_of(model), seen.layer("resid_post", seen.layers - 1))
    called = np.array([bool(example.judged.call_faults) for example, _ in tested])
    absent = np.array([bool(is_absent(example)) for example, _ in tested])
    contrasts = {POOLED: np.ones_like(absent), "tool absent": absent}
    problem = ProbeDataset(called, contrasts, Folds.of([example.item for example, _ in tested]))
    for name in contrasts:
        if scorer := problem.scorer(name):
            scores = scorer(log_odds.numpy())
            found[name] = {"n": len(scorer.rows), **{k: v.to_json() for k, v in scores.items()}}
    return found
