"""The findings of a probing run, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from interp.evaluation.report.summary import RECONSTRUCTION
from interp.probing.cross_validation import POOLED
from interp.probing.intervals import as_number
from interp.probing.output_control import OUTPUT
from interp.probing.schema import (
    ClassScores,
    ContrastScores,
    KnowingScores,
    PositionScores,
    TargetScores,
)
from interp.probing.targets import CALLED_ANYWAY
from interp.reports.intervals import format_interval, points_text, sign_of
from interp.statistics.schema import Interval

if TYPE_CHECKING:
    from interp.probing.result import Probing

_HEADLINE_TARGETS = 3
_READABLE_AUROC = 0.7
_SIGNIFICANT = 0.05
_SPLIT_BY_GROUP = (
    "The items had no usable split, so their groups were dealt into 60% train, 20% validation and "
    "20% test. Any items that were given as test data are therefore not held out."
)


def main_contrast(at_position: PositionScores) -> str:
    """The condition with the most examples of its rarer class. A tie goes to "distractor"."""
    scored = {
        name: contrast
        for name, contrast in at_position["contrasts"].items()
        if "scores" in contrast
    }
    within = [name for name in scored if name not in (POOLED, CALLED_ANYWAY)]

    def size(name: str) -> tuple[int, bool]:
        return min(scored[name]["positive"], scored[name]["negative"]), name == "distractor"

    return max(within, key=size, default=POOLED)


def best_control(contrast: ContrastScores) -> str:
    """The control over which the probe has the smallest lead, apart from the model's output."""
    leads = _other_leads(contrast)
    return min(leads, key=lambda name: as_number(leads[name]["value"]))


def _other_leads(contrast: ContrastScores) -> dict[str, Interval]:
    return {name: lead for name, lead in contrast["lead"].items() if name != OUTPUT}


def summarise_findings(result: "Probing") -> list[str]:
    targets, method = result.targets, result.settings["method"]
    scored = [target for target in targets.values() if target["positions"]]
    return [
        *(_classes(*pair) for pair in list(result.classes.items())[:1]),
        *(_headline(target, method) for target in scored[:_HEADLINE_TARGETS]),
        *_knowing(result.knowing),
        *_shortages(targets),
        "Scores are cross-validated by tool, with 95% intervals, at a layer chosen on other tools. "
        "A probe shows what can be read, and `interp patch` what is used.",
        *([_SPLIT_BY_GROUP] if result.settings.get("split_by_group") else []),
        *([RECONSTRUCTION] if result.items["reconstruction"] else []),
    ]


def _headline(target: TargetScores, method: str) -> str:
    position, at_position = next(iter(target["positions"].items()))
    name = main_contrast(at_position)
    contrast = at_position["contrasts"][name]
    control = best_control(contrast)
    standing = {
        1: f"That is ahead of every {'simple ' if OUTPUT in contrast['lead'] else ''}control",
        0: "That is not clearly ahead of the controls",
        -1: "A control does better",
    }
    worst = min(sign_of(lead) for lead in _other_leads(contrast).values())
    where = "over all items" if name == POOLED else f"in {name}"
    auroc = format_interval(contrast["scores"][method]["auroc"])
    return (
        f"{target['question']} AUROC {auroc} {where}, "
        f"from {at_position['site']} of layer {at_position['layer']} at position {position}. "
        f"{standing[worst]}: the lead over the best, {control}, is "
        f"{format_interval(contrast['lead'][control], '+.2f')}."
        f"{_against_output(contrast)}{_against_shuffles(contrast)}"
    )


def _against_output(contrast: ContrastScores) -> str:
    if (lead := contrast["lead"].get(OUTPUT)) is None:
        return ""
    standing = {
        1: "The probe does better than the model's own output",
        0: "The probe does no better than the model's own output, as far as these items show",
        -1: "The probe does worse than the model's own output",
    }[sign_of(lead)]
    auroc = format_interval(contrast["scores"][OUTPUT]["auroc"])
    return (
        f" {standing}: the log-odds of a call against a decline score {auroc}, and the "
        f"probe's lead is {format_interval(lead, '+.2f')}."
    )


def _against_shuffles(contrast: ContrastScores) -> str:
    if (null := contrast.get("null")) is None:
        return ""
    standing = "Luck is unlikely to" if null["p_value"] <= _SIGNIFICANT else "Luck could"
    return (
        f" {standing} explain the best layer's score (p = {null['p_value']:.3f} against "
        f"{null['shuffles']} shuffles of the labels)."
    )


def _classes(position: str, scores: ClassScores) -> str:
    return (
        f"At position {position}, the probes name the right one of {len(scores['confusion'])} "
        f"classes for {format_interval(scores['accuracy'], '.0%')} of the examples. Always naming "
        f"the commonest gives {scores['commonest']:.0%}."
    )


def _shortages(targets: Mapping[str, TargetScores]) -> Iterator[str]:
    lacking = [name for name, target in targets.items() if not target["positions"]]
    if lacking:
        first = targets[lacking[0]]["shortage"]
        yield f"Too few examples for a score: {', '.join(lacking)}. For {lacking[0]}: {first}"


def _knowing(knowing: KnowingScores) -> Iterator[str]:
    if calling := knowing.get("when_calling"):
        lost = knowing["lost_by_last_layer"]
        verdict = (
            "is readable"
            if as_number(calling["low"]) > _READABLE_AUROC
            else "is not clearly readable"
        )
        fate = "fades by" if sign_of(lost) > 0 else "is not clearly weaker at"
        yield (
            f"Where the model calls anyway, the tool's absence {verdict} at layer "
            f"{knowing['layer']}: AUROC {format_interval(calling)}. It {fate} the last layer: this "
            f"AUROC minus that one is {format_interval(lost, '+.2f')}."
        )
    calls, needed_calls = knowing.get("change_in_calling"), knowing.get("change_in_needed_calls")
    if calls and needed_calls:
        knows = knowing["change_in_knowing"]
        conclusion = {
            (True, True): "It weakened the knowledge as well as its use.",
            (True, False): "It changed the use of the knowledge, with no clear loss of it.",
            (False, True): "It weakened the knowledge, with no clear rise in such calls.",
            (False, False): "Neither got clearly worse.",
        }[sign_of(calls) > 0, sign_of(knows) < 0]
        yield (
            f"Training moved the AUROC for an absent tool by {format_interval(knows, '+.2f')}, and "
            f"calls made without the tool by {points_text(calls)}, against "
            f"{points_text(needed_calls)} with it. {conclusion}"
        )
