"""Knowing against doing: whether the absence of a tool is readable where the model ignores it."""

from dataclasses import asdict
from typing import Any

from interp.probing.cross_validation import POOLED
from interp.probing.scoring import Sweep
from interp.probing.targets import ABSENT, CALLED_ANYWAY, CALLS_ANYWAY, is_absent, made_call
from interp.statistics import compare_paired


def knowing_and_doing(tuned: Sweep, base: Sweep | None) -> dict[str, Any]:
    """Both sweeps are at the prompt's last token, and have a probe for an absent tool."""
    problem, site = tuned.problems[ABSENT], tuned.stream
    own = tuned.found[ABSENT][site]
    layer = int(own.merit.argmax())
    # Prompts with no tool at all differ in length alone, so the pooled score flatters.
    preferred = [name for name in ("distractor", POOLED) if name in problem.contrasts]
    contrast = next(name for name in preferred if problem.scorer(name))
    found: dict[str, Any] = {
        "site": site,
        "layer": layer,
        "contrast": contrast,
        "curves": _curves(tuned, contrast),
    }
    if CALLED_ANYWAY in problem.contrasts and (scorer := problem.scorer(CALLED_ANYWAY)):
        found["when_calling"] = scorer(own.scores[layer])["auroc"].to_json()
        found["lost_by_last_layer"] = scorer.lead(own.scores[layer], own.scores[-1]).to_json()
    if base and (scorer := problem.scorer(contrast)):
        before = base.found[ABSENT][site]
        found["base_curves"] = _curves(base, contrast)
        knew = before.scores[before.merit.argmax()]
        found["change_in_knowing"] = scorer.lead(own.scores[layer], knew).to_json()
        for key, absent in (("change_in_calling", True), ("change_in_needed_calls", False)):
            found[key] = _change_in_calls(base, tuned, absent)
    return found


def _change_in_calls(base: Sweep, tuned: Sweep, absent: bool) -> dict[str, Any] | None:
    """Over the items on which both replies show whether the model calls."""
    pairs = [
        (made_call(old), made_call(new), new.item.group)
        for old, new in zip(base.examples, tuned.examples, strict=True)
        if old.trial and new.trial and is_absent(new) is absent
    ]
    decided = [pair for pair in pairs if None not in pair]
    return asdict(compare_paired(*zip(*decided, strict=True))) if decided else None


def _curves(sweep: Sweep, contrast: str) -> dict[str, Any]:
    wanted = {
        "tool absent": (ABSENT, contrast),
        "tool absent, where it calls anyway": (ABSENT, CALLED_ANYWAY),
    }
    if CALLS_ANYWAY in sweep.found:
        calling = sweep.problems[CALLS_ANYWAY]
        scored = [name for name in calling.contrasts if calling.scorer(name)]
        within = contrast if contrast in scored else scored[-1]
        wanted[f"will call anyway ({within})"] = (CALLS_ANYWAY, within)
    curves = {}
    for label, (target, name) in wanted.items():
        problem = sweep.problems[target]
        if name in problem.contrasts and (scorer := problem.scorer(name)):
            curves[label] = scorer(sweep.found[target][sweep.stream].scores)["auroc"].to_json()
    return curves
