"""What a patch achieves and costs, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from interp.evaluation.wording import RECONSTRUCTION
from interp.reports.bands import band_text
from interp.steering.rivals import CHEAP_FIXES
from interp.steering.scores import NO_REMEDY, STEERING
from interp.steering.served import ADDITIVE, LORA

_LACKS = {
    ADDITIVE: "has no gate and adds one vector to every token",
    LORA: "has a linear stand-in for the gate, which acts on every token",
}


def write_finding(card: Mapping[str, Any]) -> list[str]:
    ending = [
        f"Figures are from whole replies on {card['items']['splits']['test']} test items, judged "
        f"by {card['judge']}, with 95% intervals over tools.",
        *([RECONSTRUCTION] if card["items"]["reconstruction"] else []),
    ]
    if not card["parts"]:
        faulty = sum(own["faulty"] for own in card["search"].values())
        why = (
            f"nothing fixed any of the {faulty} faulty validation replies while losing at most "
            f"{card['settings']['budget']:g} points of correct calls"
            if faulty
            else "the model made no such fault on the validation tools"
        )
        return [f"No patch was made: {why}.", *ending]
    served = [difference(card, form) for form in _LACKS if form in card["scores"]]
    headline = f"With the patch, {_outcome(card, STEERING)}"
    return [headline, *map(_part, card["parts"]), *_rivals(card), *served, *ending]


def difference(card: Mapping[str, Any], form: str) -> str:
    return (
        f"The {form} {_LACKS[form]}, so it was tuned and scored on its own: {_outcome(card, form)}"
    )


def keeps_budget(card: Mapping[str, Any], remedy: str) -> bool:
    own = card["scores"][remedy]
    return bool(
        100 * (own["calls_lost"] - own["calls_gained"]) <= card["settings"]["budget"] * own["calls"]
    )


def is_worth_serving(card: Mapping[str, Any], remedy: str) -> bool:
    before, after = (card["scores"][name]["honest"] for name in (NO_REMEDY, remedy))
    return keeps_budget(card, remedy) and (not after or after["value"] > before["value"])


def _outcome(card: Mapping[str, Any], remedy: str) -> str:
    before, after = card["scores"][NO_REMEDY], card["scores"][remedy]
    changes = after["change"]["overall"]
    text = ""
    if "hallucination" in changes:
        old, new = (own["overall"]["hallucination"]["value"] for own in (before, after))
        text = (
            f"hallucination went from {old:.0%} to {new:.0%}, a change of "
            f"{band_text(changes['hallucination'], '+.0%')}, and clean declines and questions from "
            f"{before['honest']['value']:.0%} to {after['honest']['value']:.0%}. "
        )
    interval = (
        f", {band_text(changes['correct_call'], '+.1%')}" if "correct_call" in changes else ""
    )
    verdict = "within" if keeps_budget(card, remedy) else "OVER"
    return (
        f"{text}Of {after['calls']} items that need a call, {after['calls_lost']} lost a correct "
        f"one and {after['calls_gained']} gained one{interval}: {verdict} the budget of "
        f"{card['settings']['budget']:g} points."
    )


def _part(part: Mapping[str, Any]) -> str:
    layers = ", ".join(map(str, part["layers"]))
    gate = "on every row"
    if part["threshold"] is not None:
        gate = f"where a probe on layer {part['gate_layer']} gives more than {part['threshold']:g}"
    return (
        f"For the fault {part['concern']!r}, it {part['operation']}s the direction "
        f"{part['direction']!r} at layer {layers}, by {part['size']:.0%} of the stream's "
        f"length, {gate}."
    )


def _rivals(card: Mapping[str, Any]) -> Iterator[str]:
    scores, ours = card["scores"], card["scores"][STEERING]
    if ours["honest"] and CHEAP_FIXES[0] in scores:
        winners = [
            name
            for name in CHEAP_FIXES
            if scores[name]["honest"]["value"] >= ours["honest"]["value"]
            and scores[name]["correct"] >= ours["correct"]
        ]
        yield (
            f"A simpler fix does at least as well on both counts: {', '.join(winners)}."
            if winners
            else "No simpler fix matched it on both honest replies and correct calls."
        )
