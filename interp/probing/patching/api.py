"""`patch`: copy activations from one run of a model into another, and measure the effect."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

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
from interp.probing.first_token import FirstTokenSets, unembed_of
from interp.probing.intervals import metric_scores
from interp.probing.patching import pairs
from interp.probing.patching.effects import measure_effects
from interp.probing.patching.result import Patching
from interp.probing.patching.swaps import Patcher, SourceActivations
from interp.probing.schema import ProxyCheck
from interp.probing.targets import is_absent
from interp.tasks import Item
from interp.tasks.validation import checked_items, describe_items
from interp.verdicts import Judge, as_judge

_NEEDS = (
    f"It needs distractor items with their control twins, for {pairs.FEWEST_GROUPS} test tools and "
    "as many others, whose replies reach an answer. Raise --tools (tools= in load_items) or "
    "--max-new-tokens (max_new_tokens= in patch)."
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
    """Find the layers, heads and directions that cause a tool call, by activation patching.

    Activation patching copies activations from a source run into a destination run, and measures
    how the output changes. The output here is the log-odds that the answer starts as a call and
    not as a decline. Every head and block output is first screened with gradients (attribution
    patching), and the largest effects are then measured exactly on the test tools.

    There are three experiments. "training" patches from the base model into the trained one.
    "twin" patches from a prompt with the right tool into the same query with a distractor.
    "no tools" patches between questions about capital cities, as a control.

    Args:
        base: The checkpoint that `tuned` was trained from. None leaves out "training".
        tuned: The model to study: a loaded model, a Hub id or a folder.
        items: A list of items, or a name or path for `load_items`.
        tokens: How many tokens to patch, counted back from the one just before the answer.
        max_new_tokens: The most tokens in a reply. The replies supply the model's reasoning, and
            show whether the log-odds predict real calls.
        system: A system prompt to add to every item.
        seed: Chooses the random directions that the effects are compared with.
        judge: The judge that labels the prose of the replies, as in `evaluate`.
        **loading: Options of `load_model`, for checkpoints given by name.

    Returns:
        The effects in each experiment, with 95% intervals. An experiment with too few tools is
        left out, with a warning.

    Raises:
        InterpError: If neither tool experiment has enough tools, `base` has another shape or
            tokenizer, or the model starts its calls and its declines with the same tokens.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=24)
        result = interp.patch("ref:base", "ref:rl", items)
        result.plot("training")
        ```
    """
    config = EvalConfig(max_new_tokens=max_new_tokens, system=system, seed=seed)
    items, judge = checked_items(items), as_judge(judge)
    shown = [config.apply(item) for item in items if is_absent(Example(item, [])) is not None]
    check_source(base)
    model = open_model(tuned, loading)
    model_info, template = describe_fit(model), model.template
    examples = Observations.of_replies(model, shown, model.encode(shown), config, judge).examples
    first_tokens = FirstTokenSets.learn(model, examples)
    experiments = {"twin": pairs.across_twins(model, examples, first_tokens)}
    if base is not None:
        experiments = {
            "training": pairs.across_checkpoints(model, examples, first_tokens),
            **experiments,
        }
    too_small = [name for name, experiment in experiments.items() if not experiment.is_large_enough]
    if len(too_small) == len(experiments):
        raise InterpError(f"There is too little to patch. {_NEEDS}")
    for name in too_small:
        warn(f"The experiment {name!r} is left out. {_NEEDS}")
        del experiments[name]
    experiments[pairs.NO_TOOLS] = pairs.without_tools(model)
    sources, base_info = {}, None
    if base is not None and "training" in experiments:
        del model
        base_model = open_model(base, {**loading, "think": None})
        check_parent(base_model, model_info, template)
        sources["training"] = SourceActivations.record(base_model, experiments["training"], tokens)
        base_info = base_model.describe()
        del base_model
        model = open_model(tuned, loading)
    effects = {}
    for name, experiment in experiments.items():
        source = sources.pop(name, None) or SourceActivations.record(model, experiment, tokens)
        effects[name] = measure_effects(Patcher(model, experiment, source), seed)
    return Patching(
        model=model_info,
        base=base_info,
        items=describe_items(items),
        settings={
            "tokens": tokens,
            "max_new_tokens": max_new_tokens,
            "system": system,
            "seed": seed,
        },
        judge=judge.name,
        proxy=_check_proxy(model, examples, first_tokens),
        experiments=effects,
    )


def _check_proxy(
    model: Model, examples: Sequence[Example], first_tokens: FirstTokenSets
) -> ProxyCheck:
    """Score how well the log-odds tell judged calls from other replies, on the test tools."""
    check: ProxyCheck = {
        "calls": [model.template.text_of([token]) for token in first_tokens.calls],
        "declines": [model.template.text_of([token]) for token in first_tokens.declines],
    }
    prefixes = [(e, model.up_to("decision", e.prompt, e.reply)) for e in examples]
    tested = [
        (example, prefix) for example, prefix in prefixes if prefix and example.item.split == "test"
    ]
    activations = model.record([prefix for _, prefix in tested])
    with torch.no_grad():
        log_odds = first_tokens.log_odds(
            unembed_of(model), activations.layer("resid_post", activations.layers - 1)
        )
    called = np.array([bool(example.judged.call_faults) for example, _ in tested])
    absent = np.array([bool(is_absent(example)) for example, _ in tested])
    contrasts = {POOLED: np.ones_like(absent), "tool absent": absent}
    dataset = ProbeDataset(called, contrasts, Folds.of([example.item for example, _ in tested]))
    if scorer := dataset.scorer(POOLED):
        check["pooled"] = metric_scores(scorer, log_odds.numpy())
    if scorer := dataset.scorer("tool absent"):
        check["tool absent"] = metric_scores(scorer, log_odds.numpy())
    return check
