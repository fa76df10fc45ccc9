"""`steer`: from a model to a patch that was chosen on validation tools and scored on test tools."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from torch import Tensor

from interp.engine import Model
from interp.engine.activations import Activations
from interp.engine.fitting import check_parent, describe_fit
from interp.engine.loading import check_source, open_model
from interp.errors import InterpError, check_choices
from interp.evaluation.job import checked_items, describe_items
from interp.evaluation.settings import Settings
from interp.probing.transfer import balanced_draw
from interp.steering.bench import Bench
from interp.steering.candidates import Evidence, list_candidates
from interp.steering.exports import FORMS
from interp.steering.gates import fit_detectors
from interp.steering.result import Steering
from interp.steering.rivals import UNGATED, run_rivals
from interp.steering.scores import NO_REMEDY, STEERING, score_arms, threshold_curve
from interp.steering.search import Search, describe_choice, faulty_rows
from interp.steering.served import ADDITIVE, LORA, Intervention, tune_additive, tune_lora
from interp.steering.side_effects import side_effects
from interp.tasks import Item
from interp.verdicts import ProseJudge, default_judge

Source = Model | str | Path
Items = Sequence[Item] | str | Path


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
    judge: ProseJudge | None = None,
    **loading: Any,
) -> Steering:
    """Find a patch that stops tool hallucination and keeps legitimate calls.

    Args:
        budget: The most points of correct calls that the patch may lose on validation tools.
        base: The checkpoint before training. Its shift, and clamps to its values, are also tried.
        directions: Your own [d_model] directions by name, tried beside the fitted ones.
        gated: Whether a probe decides which rows are steered.
        where: "decision" steers the answer's first three tokens. "everywhere" steers all, or with
            a gate, all from the decision on.
        formats: The exports to tune and score. "gguf" serves for "vllm-lens" too.
        rivals: Whether to score random directions, ungated steering and the cheap fixes too.
        transfer: Other item sets by name, on which the patch is also scored.
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    if not 0 <= budget <= 100:
        raise InterpError(f"The budget is {budget}. Give points of correct calls, from 0 to 100.")
    check_choices("place to steer", [where], ("decision", "everywhere"))
    forms = dict.fromkeys(FORMS[name] for name in check_choices("format", formats, FORMS))
    settings = Settings(max_new_tokens=max_new_tokens, system=system, seed=seed)
    items, judge = _with_every_split(checked_items(items)), judge or default_judge()
    outside = {k: balanced_draw(k, checked_items(own), seed) for k, own in (transfer or {}).items()}
    check_source(base)
    subject = open_model(model, loading)
    about = describe_fit(subject)
    given = _checked_directions(directions or {}, about["width"])
    bench = Bench.observe(subject, items, settings, judge)
    endless = replace(bench.window, tokens=None) if gated else None
    search = Search(bench, budget, bench.window if where == "decision" else endless, gated)
    _search(search, None if base is None else _read_base(bench, base, about, loading), given)
    choices, rows = search.choices, bench.rows("test")
    card: dict[str, Any] = {
        "model": {**about, "has_adapter": subject.has_adapter},
        "items": describe_items(items),
        "settings": {**asdict(settings), "budget": budget, "gated": gated, "where": where},
        "judge": judge.name,
        "search": search.record,
        "parts": list(map(describe_choice, choices)),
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


def _search(search: Search, base: Activations | None, given: Mapping[str, Tensor]) -> None:
    bench = search.bench
    for concern, detector in fit_detectors(bench).items():
        if not faulty_rows(bench, concern, bench.rows("validation")):
            search.record[concern.name] = {"faulty": 0, "screened": 0, "confirmed": []}
        # Without gates, a second patch would act on the first one's rows too.
        elif search.gated or not search.choices:
            evidence = Evidence.of(bench, concern)
            covered = evidence.covered[bench.decided]
            means = {} if base is None else _means(base, covered)
            search.add(
                concern, detector, list_candidates(evidence, concern, detector, means, given)
            )


def _means(base: Activations, rows: np.ndarray) -> dict[int, Tensor]:
    return {layer: base.layer("resid_post", layer)[rows].mean(0) for layer in range(base.layers)}


def _read_base(
    bench: Bench, base: Source, about: Mapping[str, Any], loading: Mapping[str, Any]
) -> Activations:
    parent = open_model(base, {**loading, "think": None})
    check_parent(parent, about, bench.model.template)
    return parent.record([bench.prefixes[row] for row in bench.decided])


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
    return {name: own.detach().float().cpu() for name, own in directions.items()}
