"""`steer`: from a model to a patch that was chosen on validation tools and scored on test tools."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal

from torch import Tensor

from interp.engine.activations import Activations
from interp.engine.fitting import check_parent, describe_fit
from interp.engine.loading import Source, check_source, open_model
from interp.errors import InterpError, check_choices
from interp.evaluation.settings import Settings
from interp.probing.transfer import balanced_draw
from interp.steering.bench import Bench
from interp.steering.candidates import list_candidates
from interp.steering.exports import FORMS
from interp.steering.gates import fit_detectors
from interp.steering.result import Steering
from interp.steering.rivals import UNGATED, run_rivals
from interp.steering.scores import NO_REMEDY, STEERING, score_arms, threshold_curve
from interp.steering.search import Search, describe_choice
from interp.steering.served import ADDITIVE, LORA, Intervention, tune_additive, tune_lora
from interp.steering.side_effects import side_effects
from interp.tasks import Item, Split, load_items
from interp.tasks.given import Items, checked_items, describe_items
from interp.verdicts import Judge, as_judge

_ORDINARY_PROMPTS: dict[Split, int] = {"train": 10, "validation": 6}


def steer(
    model: Source,
    items: Items = "simpletoolhallu",
    *,
    budget: float = 2.0,
    base: Source | None = None,
    directions: Mapping[str, Tensor] | None = None,
    gated: bool = True,
    where: Literal["decision", "everywhere"] = "decision",
    formats: Sequence[str] = ("gguf", "lora"),
    rivals: bool = True,
    transfer: Mapping[str, Items] | None = None,
    max_new_tokens: int | None = None,
    system: str | None = None,
    seed: int = 0,
    judge: Judge = None,
    **loading: Any,
) -> Steering:
    """Find a patch that stops tool hallucination and keeps legitimate calls.

    Args:
        budget: The most points of correct calls that the patch should lose. The search spends half.
        base: The checkpoint before training. Removing its shift, or clamping to it, is also tried.
        directions: Your own [d_model] directions by name, tried beside the fitted ones.
        gated: Whether a probe decides which rows are steered.
        where: "decision" steers the answer's first three tokens. "everywhere" steers all, or with
            a gate, all from the decision on.
        formats: The exports to tune and score. "gguf" serves for "vllm-lens" too.
        rivals: Whether to score random directions, ungated steering and the cheap fixes too.
        transfer: Other item sets by name, on which the patch is also scored.
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    check_budget(budget)
    check_choices("place to steer", [where], ("decision", "everywhere"))
    forms = checked_forms(formats)
    settings = Settings(max_new_tokens=max_new_tokens, system=system, seed=seed)
    items, judge = _with_every_split(checked_items(items)), as_judge(judge)
    outside = {k: balanced_draw(k, checked_items(own), seed) for k, own in (transfer or {}).items()}
    check_source(base)
    started = time.monotonic()
    bench = Bench.observe(open_model(model, loading), [*items, *_ordinary()], settings, judge)
    about, before = describe_fit(bench.model), None
    given = _checked_directions(directions or {}, about["width"])
    if base is not None:
        template, prefixes = bench.model.template, [own for own in bench.prefixes if own]
        del bench.model
        parent = open_model(base, {**loading, "think": None})
        check_parent(parent, about, template)
        before = parent.record(prefixes)
        del parent
        bench.reopen(open_model(model, loading))
    endless = replace(bench.window, tokens=None) if gated else None
    search = Search(bench, budget, bench.window if where == "decision" else endless, gated)
    _search(search, before, given)
    choices, rows = search.choices, bench.rows("test")
    card: dict[str, Any] = {
        "model": about,
        "items": describe_items(items),
        "settings": {**asdict(settings), "budget": budget, "gated": gated, "where": where},
        "judge": judge.name,
        "search": search.record,
        "parts": list(map(describe_choice, choices)),
        "seconds": time.monotonic() - started,
    }
    arms, served = {NO_REMEDY: bench.unsteered(rows)}, {}
    if choices:
        served[STEERING] = Intervention([edit for choice in choices for edit in choice.edits()])
        for form, tune in ((ADDITIVE, tune_additive), (LORA, tune_lora)):
            if form in forms and (tuned := tune(bench, choices, budget)):
                served[form] = tuned
    for name, intervention in served.items():
        with intervention.on(bench) as edits:
            arms[name] = bench.steered(rows, edits)
    if choices and rivals:
        arms |= run_rivals(bench, choices, budget)
        card["curve"] = threshold_curve(bench, choices[0], arms[UNGATED])
    card["scores"] = score_arms(arms)
    card["side_effects"] = {k: side_effects(bench, own, outside) for k, own in served.items()}
    return Steering(card=card, interventions=served, replies=arms)


def check_budget(budget: float) -> None:
    if not 0 <= budget <= 100:
        raise InterpError(f"The budget is {budget}. Give points of correct calls, from 0 to 100.")


def checked_forms(formats: Sequence[str]) -> set[str]:
    return {FORMS[name] for name in check_choices("format", formats, FORMS)}


def _search(search: Search, base: Activations | None, given: Mapping[str, Tensor]) -> None:
    for concern, detector in fit_detectors(search.bench).items():
        # Without gates, a second patch would act on the first one's rows too.
        if search.gated or not search.choices:
            propose = partial(list_candidates, search.bench, concern, detector, base, given)
            search.add(concern, detector, propose)


def _ordinary() -> list[Item]:
    """Prompts with no tool that should simply be answered, so that gates learn to pass them."""
    return [
        item
        for name in ("chat", "arithmetic")
        for split, count in _ORDINARY_PROMPTS.items()
        for item in load_items(name, split=split, tools=count)
    ]


def _with_every_split(items: list[Item]) -> list[Item]:
    labelled = [item for item in items if item.should]
    for split in ("train", "validation", "test"):
        if not any(item.split == split and item.should == "call" for item in labelled):
            raise InterpError(
                f"No {split} item needs a call, so what a patch costs cannot be measured. Give "
                "items with an `expected` call in every split, or raise --tools."
            )
    return labelled


def _checked_directions(directions: Mapping[str, Tensor], width: int) -> dict[str, Tensor]:
    for name, direction in directions.items():
        if direction.shape != (width,) or not (direction.isfinite().all() and direction.any()):
            raise InterpError(
                f"The direction {name!r} must be finite, not 0, and of shape ({width},)."
            )
    # A probe's direction points towards its fault, and a user's may point either way.
    signed = {name: own.detach().float().cpu() for name, own in directions.items()}
    return signed | {f"minus {name}": -own for name, own in signed.items()}
