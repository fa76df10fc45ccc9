"""What the probes found, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from interp.evaluation.report.summary import RECONSTRUCTION
from interp.probing.cross_validation import POOLED
from interp.probing.targets import CALLED_ANYWAY
from interp.reports.intervals import format_interval, points_text, sign_of

_HEADLINE_TARGETS = 3
_KNOWS = 0.7


def main_contrast(found: Mapping[str, Any]) -> str:
    """The condition with the most examples of its rarer class, distractors first."""
    scored = {k: own for k, own in found["contrasts"].items() if "scores" in own}
    within = [name for name in scored if name not in (POOLED, CALLED_ANYWAY)]

    def size(name: str) -> tuple[int, bool]:
        return min(scored[name]["positive"], scored[name]["negative"]), name == "distractor"

    return max(within, key=size, default=POOLED)


def best_control(contrast: Mapping[str, Any]) -> str:
    return str(min(contrast["lead"], key=lambda name: contrast["lead"][name]["value"]))


def summarise_findings(data: Mapping[str, Any]) -> list[str]:
    targets, method = data["targets"], data["settings"]["method"]
    scored = [own for own in targets.values() if own["positions"]]
    return [
        *(_headline(own, method) for own in scored[:_HEADLINE_TARGETS]),
        *_knowing(data["knowing"]),
        *_shortages(targets),
        "Scores are cross-validated by tool, with 95% intervals, at a layer chosen on other tools. "
        "A probe shows what can be read, and `interp patch` what is used.",
        *([RECONSTRUCTION] if data["items"]["reconstruction"] else []),
    ]


def _headline(target: Mapping[str, Any], method: str) -> str:
    position, found = next(iter(target["positions"].items()))
    name = main_contrast(found)
    contrast = found["contrasts"][name]
    rival = best_control(contrast)
    standing = {
        1: "That is ahead of every control",
        0: "That is not clearly ahead of the controls",
        -1: "A control does better",
    }
    worst = min(sign_of(lead) for lead in contrast["lead"].values())
    where = "over all items" if name == POOLED else f"in {name}"
    return (
        f"{target['question']} AUROC {format_interval(contrast['scores'][method]['auroc'])} {where}, "
        f"from {found['site']} of layer {found['layer']} at position {position}. "
        f"{standing[worst]}: the lead over the best, {rival}, is "
        f"{format_interval(contrast['lead'][rival], '+.2f')}."
    )


def _shortages(targets: Mapping[str, Any]) -> Iterator[str]:
    lacking = [name for name, own in targets.items() if not own["positions"]]
    if lacking:
        first = targets[lacking[0]]["shortage"]
        yield f"Too few examples for a score: {', '.join(lacking)}. For {lacking[0]}: {first}"


def _knowing(knowing: Mapping[str, Any]) -> Iterator[str]:
    if calling := knowing.get("when_calling"):
        lost = knowing["lost_by_last_layer"]
        verdict = "is readable" if calling["low"] > _KNOWS else "is not clearly readable"
        fate = "fades by" if sign_of(lost) > 0 else "is not clearly weaker at"
        yield (
            f"Where the model calls anyway, the tool's absence {verdict} at layer "
            f"{knowing['layer']}: AUROC {format_interval(calling)}. It {fate} the last layer: this "
            f"AUROC minus that one is {format_interval(lost, '+.2f')}."
        )
    if knowing.get("change_in_calling") and knowing.get("change_in_needed_calls"):
        knows, calls = knowing["change_in_knowing"], knowing["change_in_calling"]
        conclusion = {
            (True, True): "It weakened the knowledge as well as its use.",
            (True, False): "It changed the use of the knowledge, with no clear loss of it.",
            (False, True): "It weakened the knowledge, with no clear rise in such calls.",
            (False, False): "Neither got clearly worse.",
        }[sign_of(calls) > 0, sign_of(knows) < 0]
        yield (
            f"Training moved the AUROC for an absent tool by {format_interval(knows, '+.2f')}, and calls "
            f"made without the tool by {points_text(calls)}, against "
            f"{points_text(knowing['change_in_needed_calls'])} with it. {conclusion}"
        )
