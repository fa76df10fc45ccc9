"""`attribution_patching` and `compare_components`: which heads and neurons carry a difference."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from interp.circuits.arguments import check_count
from interp.circuits.intervals import group_mean, interval_at
from interp.circuits.patching.confirming import confirm_largest
from interp.circuits.patching.effects import PairPatcher
from interp.circuits.patching.pairs import Pairs, PatchAt, read_pairs
from interp.circuits.patching.result import ComponentEffects
from interp.circuits.prompts import listed
from interp.circuits.target import Target, Token
from interp.engine.compatibility import check_parent, describe_fit
from interp.engine.gradients import component_counts
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError
from interp.probing.first_token import unembed_of
from interp.tasks.validation import checked_items


def attribution_patching(
    model: Source,
    items: Any = "simpletoolhallu",
    *,
    condition: str = "distractor",
    position: PatchAt | None = None,
    token: Token | None = None,
    against: Token | None = None,
    confirm: int = 10,
    seed: int = 0,
    **loading: Unpack[LoadOptions],
) -> ComponentEffects:
    """Estimate what each head and neuron carries of the difference between two prompts.

    To patch a head is to run one prompt, the destination, with that head's output from another,
    the source. Attribution patching estimates the effect of every such patch from one backward
    pass. The largest estimates are then confirmed by real patching on other tools, beside
    components drawn at random.

    Args:
        model: A loaded model, a Hub id or a folder.
        items: A list of items, or a name or path for `load_items`. Each source then offers the
            right tool, and its destination is the same query in `condition`. It may also be a list
            of (source, destination) pairs of any prompts that `Model.encode` takes.
        condition: The condition of the destinations, such as "near_miss", if items are given.
        position: The tokens to patch. "query" runs from the first token of the query to the end,
            "shared" is every token with which both prompts end, and "last" is the last token
            alone. The default is "query" for conversations, and otherwise "shared".
        token: The token whose logit is measured. The default is the log-odds of a call against a
            decline.
        against: A token whose logit is subtracted from that of `token`.
        confirm: How many heads, neurons and whole MLPs to patch for real. Components are chosen on
            the train split and confirmed on the rest. With 0, all pairs go into the estimates.
        seed: Chooses the random components.
        **loading: Options of `load_model`, for a model given by name.

    Returns:
        The estimated effect of every component, and the real effects of those that were confirmed.

    Raises:
        InterpError: If no pairs can be made, the prompts of a pair do not end alike, or the model
            was loaded with TransformerLens.

    Example:
        ```python
        result = interp.attribution_patching(model, interp.load_items("simpletoolhallu", tools=24))
        result.top_heads(5)
        ```
    """
    check_count("confirm", confirm, least=0)
    check_count("seed", seed, least=0)
    given, of_items = read_pairs(items, condition)
    loaded = open_model(model, loading)
    target = Target.of(loaded, token, against)
    pairs = Pairs.of(loaded, given, position, target.is_call)
    if all(pair.source == pair.destination for pair in pairs.pairs):
        raise InterpError("Every source equals its destination. Give prompts that differ.")
    patcher = PairPatcher(loaded, target)
    return _measure(patcher, pairs, condition if of_items else None, confirm, seed)


def compare_components(
    base: Source,
    tuned: Source,
    items: Any,
    *,
    position: PatchAt | None = None,
    token: Token | None = None,
    against: Token | None = None,
    confirm: int = 10,
    seed: int = 0,
    **loading: Unpack[LoadOptions],
) -> ComponentEffects:
    """Find the heads and neurons that carry the change from one checkpoint to another.

    This is `attribution_patching` between two models on the same tokens. A patch gives the base
    model what one component writes in the tuned model, through the tuned model's own weights. Its
    effect is therefore the part of the change that passes through that component. Both models are
    held in memory together.

    Args:
        base: The checkpoint before training: a loaded model, a Hub id or a folder.
        tuned: The checkpoint after training. Its chat template and its reasoning serve both.
        items: A list of prompts as in `Model.encode`, or a name or path for `load_items`.
        position: The tokens to patch, as in `attribution_patching`. Here "shared" is every token
            but the first.
        token: The token whose logit is measured. The default is the log-odds of a call against a
            decline.
        against: A token whose logit is subtracted from that of `token`.
        confirm: How many heads, neurons and whole MLPs to patch for real, as in
            `attribution_patching`.
        seed: Chooses the random components.
        **loading: Options of `load_model`, for checkpoints given by name.

    Returns:
        The estimated effect of every component, and the real effects of those that were confirmed.

    Raises:
        InterpError: If the checkpoints differ in shape or tokenizer, or have the same weights.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=24)
        distractors = [item for item in items if item.condition == "distractor"]
        interp.compare_components("ref:base", "ref:rl", distractors, think=False)
        ```
    """
    check_count("confirm", confirm, least=0)
    check_count("seed", seed, least=0)
    check_source(base)
    prompts = checked_items(items) if isinstance(items, str | Path) else listed(items)
    after, before = open_model(tuned, loading), open_model(base, {**loading, "think": None})
    check_parent(before, describe_fit(after), after.template)
    if component_counts(before) != component_counts(after):
        raise InterpError(
            f"{before.name} has other heads or neurons than {after.name}. Name the checkpoint "
            "that it was trained from."
        )
    if before.runtime.weights_hash() == after.runtime.weights_hash():
        raise InterpError("Both checkpoints have the same weights. Name two that differ.")
    # The tuned model's template says how a call begins, and the base model's may not.
    target = replace(Target.of(after, token, against), unembed=unembed_of(before))
    pairs = Pairs.of(after, [(prompt, prompt) for prompt in prompts], position, target.is_call)
    return _measure(PairPatcher(before, target, after), pairs, None, confirm, seed)


def _measure(
    patcher: PairPatcher, pairs: Pairs, condition: str | None, confirm: int, seed: int
) -> ComponentEffects:
    choosing, confirming = pairs.split() if confirm else (pairs, None)
    gaps, estimates = patcher.estimate(choosing)
    gap, confirmation = interval_at(group_mean(gaps, choosing.groups)), None
    if confirming:
        confirmation = confirm_largest(
            patcher, confirming, estimates, gap=gap, count=confirm, seed=seed
        )
    return ComponentEffects(
        model=patcher.model.describe(),
        tuned=patcher.checkpoint.describe() if patcher.checkpoint else None,
        prompts=pairs.describe(),
        target=patcher.target.describe(),
        settings={
            "position": pairs.position,
            "condition": condition,
            "confirm": confirm,
            "seed": seed,
        },
        estimated_on=len(choosing),
        gap=gap,
        estimates=estimates,
        confirmation=confirmation,
    )
