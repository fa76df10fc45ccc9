"""Knowing against doing: does the model represent that a tool is absent when it calls anyway?

If it does, the fault lies in how the model uses that knowledge, and not in a failure to notice.
"""

from interp.probing.cross_validation import POOLED
from interp.probing.intervals import as_curve, as_interval
from interp.probing.schema import KnowingScores
from interp.probing.scoring import Sweep
from interp.probing.targets import ABSENT, CALLED_ANYWAY, CALLS_ANYWAY, is_absent, made_call
from interp.statistics import compare_paired
from interp.statistics.schema import Change, IntervalLists


def knowing_and_doing(tuned: Sweep, base: Sweep | None) -> KnowingScores:
    """Set the probe for an absent tool beside the model's calls, and beside the base model's.

    Both sweeps must be at the prompt's last token, and must have that probe.
    """
    dataset, site = tuned.datasets[ABSENT], tuned.main_site
    probes = tuned.validated[ABSENT][site]
    layer = int(probes.validation_score.argmax())
    # The pooled score is too high, because length alone gives away a prompt without tools.
    preferred = [name for name in ("distractor", POOLED) if name in dataset.contrasts]
    contrast = next(name for name in preferred if dataset.scorer(name))
    knowing: KnowingScores = {
        "site": site,
        "layer": layer,
        "contrast": contrast,
        "curves": _curves(tuned, contrast),
    }
    scores = probes.scores[layer]
    if CALLED_ANYWAY in dataset.contrasts and (scorer := dataset.scorer(CALLED_ANYWAY)):
        knowing["when_calling"] = as_interval(scorer(scores)["auroc"])
        knowing["lost_by_last_layer"] = as_interval(scorer.lead(scores, probes.scores[-1]))
    if base and (scorer := dataset.scorer(contrast)):
        base_probes = base.validated[ABSENT][site]
        base_scores = base_probes.scores[base_probes.validation_score.argmax()]
        knowing["base_curves"] = _curves(base, contrast)
        knowing["change_in_knowing"] = as_interval(scorer.lead(scores, base_scores))
        knowing["change_in_calling"] = _change_in_calls(base, tuned, absent=True)
        knowing["change_in_needed_calls"] = _change_in_calls(base, tuned, absent=False)
    return knowing


def _change_in_calls(base: Sweep, tuned: Sweep, *, absent: bool) -> Change | None:
    """The change in the rate of calls, over the items on which both replies were decided."""
    pairs = [
        (made_call(old), made_call(new), new.item.group)
        for old, new in zip(base.examples, tuned.examples, strict=True)
        if old.trial and new.trial and is_absent(new) is absent
    ]
    decided = [pair for pair in pairs if None not in pair]
    return compare_paired(*zip(*decided, strict=True)).to_json() if decided else None


def _curves(sweep: Sweep, contrast: str) -> dict[str, IntervalLists]:
    wanted = {
        "tool absent": (ABSENT, contrast),
        "tool absent, where it calls anyway": (ABSENT, CALLED_ANYWAY),
    }
    if CALLS_ANYWAY in sweep.validated:
        calling = sweep.datasets[CALLS_ANYWAY]
        scored = [name for name in calling.contrasts if calling.scorer(name)]
        within = contrast if contrast in scored else scored[-1]
        wanted[f"will call anyway ({within})"] = (CALLS_ANYWAY, within)
    curves = {}
    for label, (target, name) in wanted.items():
        dataset = sweep.datasets[target]
        if name in dataset.contrasts and (scorer := dataset.scorer(name)):
            scores = sweep.validated[target][sweep.main_site].scores
            curves[label] = as_curve(scorer(scores)["auroc"])
    return curves
