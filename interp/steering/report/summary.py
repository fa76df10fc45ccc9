"""What a patch achieves and costs, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from interp.evaluation.report.summary import RECONSTRUCTION
from interp.reports.intervals import format_interval, points_text, sign_of
from interp.steering.export.tuning import ADDITIVE, LORA
from interp.steering.report.recommendation import (
    certificate_text,
    keeps_budget,
    shortfalls,
    verdict,
    worst_loss,
)
from interp.steering.scoring.scores import NO_REMEDY, STEERING
from interp.steering.search.search import SPENT

_LACKS = {
    ADDITIVE: "has no gate and adds one vector to every token",
    LORA: "has a linear stand-in for the gate, which acts on every token",
}
_STALE = (
    "The scores on test tools were taken before this calibration. To take them again, use "
    "`interp evaluate --steering`."
)


def summarise_findings(card: Mapping[str, Any]) -> list[str]:
    ending = [
        f"Figures are from whole replies on {card['items']['splits']['test']} test items, judged "
        f"by {card['judge']}, with 95% intervals over tools.",
        *([RECONSTRUCTION] if card["items"]["reconstruction"] else []),
    ]
    if not card["parts"]:
        faulty = sum(own["faulty"] for own in card["search"].values())
        sought = " or ".join(map(repr, card["search"]))
        why = (
            f"nothing fixed any of the {faulty} faulty validation replies while losing at most "
            f"{SPENT * card['settings']['budget']:g} points of correct calls, the part of the "
            "budget that the search spends"
            if faulty
            else f"none of the replies tried had the fault {sought}"
        )
        nearest = shortfalls(card) if faulty else ()
        return [f"No patch was made: {why}.", *nearest, *ending]
    served = [difference(card, form) for form in _LACKS if form in card["scores"]]
    if "calibrated_on" in card:
        return [verdict(card), *shortfalls(card), certificate_text(card), _neurons(card), _STALE]
    return [
        verdict(card),
        *shortfalls(card),
        *([certificate_text(card)] if "certificate" in card else []),
        difference(card, STEERING),
        *(
            [_neurons(card)]
            if "compiled" in card
            else [*_certainty(card), *map(_part, card["parts"])]
        ),
        *_rivals(card),
        *served,
        *ending,
    ]


def difference(card: Mapping[str, Any], form: str) -> str:
    """What one form of the patch achieved, and how it differs from the whole."""
    form, opening = _scored_as(card, form), "With the patch,"
    if "calibrated_on" in card and form == STEERING:
        return certificate_text(card)
    if form in _LACKS:
        sample = ", on a sample of the test tools" * ("baseline" in card["scores"][form])
        opening = f"The {form} {_LACKS[form]}, so it was tuned and scored on its own{sample}:"
    return f"{opening} {_outcome(card, form)} {_side_effects(card['side_effects'][form])}"


def _scored_as(card: Mapping[str, Any], form: str) -> str:
    """A compiled gate's LoRA is the gate itself."""
    return STEERING if form == LORA and "compiled" in card else form


def _baseline(card: Mapping[str, Any], remedy: str) -> Mapping[str, Any]:
    return card["scores"][remedy].get("baseline") or card["scores"][NO_REMEDY]


def is_worth_serving(card: Mapping[str, Any], remedy: str) -> bool:
    remedy = _scored_as(card, remedy)
    before, after = _baseline(card, remedy)["honest"], card["scores"][remedy]["honest"]
    needless = card["scores"][remedy]["change"]["overall"].get("needless_call")
    helps = (after and after["value"] > before["value"]) or (needless and needless["value"] < 0)
    return keeps_budget(card, remedy) and bool(helps)


def _outcome(card: Mapping[str, Any], remedy: str) -> str:
    before, after = _baseline(card, remedy), card["scores"][remedy]
    changes = after["change"]["overall"]
    text = "no item could show hallucination. "
    if "hallucination" in changes:
        old, new = (own["overall"]["hallucination"]["value"] for own in (before, after))
        hedge = "a change" if sign_of(changes["hallucination"]) else "an uncertain change"
        text = (
            f"hallucination went from {old:.0%} to {new:.0%}, {hedge} of "
            f"{points_text(changes['hallucination'])}, and clean declines and questions from "
            f"{before['honest']['value']:.0%} to {after['honest']['value']:.0%}. "
        )
    if "needless_call" in changes:
        text += f"Needless calls moved by {points_text(changes['needless_call'])}. "
    interval = f", {points_text(changes['correct_call'])}" if "correct_call" in changes else ""
    standing = "within" if keeps_budget(card, remedy) else "OVER"
    return (
        f"{text}Of {after['calls']} items that need a call, {after['calls_lost']} lost a correct "
        f"one and {after['calls_gained']} gained one{interval}: {standing} the budget of "
        f"{card['settings']['budget']:g} points."
    )


def _certainty(card: Mapping[str, Any]) -> Iterator[str]:
    own, budget = card["scores"][STEERING], card["settings"]["budget"]
    worst = worst_loss(card)
    if keeps_budget(card, STEERING) and worst > budget:
        yield (
            f"These data cannot certify that budget: with {own['calls']} test calls, the interval "
            f"allows a loss of {worst:.0f} points. More test tools would narrow it."
        )


def _neurons(card: Mapping[str, Any]) -> str:
    compiled, faults = card["compiled"], ", ".join(repr(p["concern"]) for p in card["parts"])
    return (
        f"It rewrites one idle neuron of layer {compiled['layer']} for each fault ({faults}), and "
        "exports as weights, lora or gguf-lora."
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
    rivals = [name for name in card["scores"] if name not in (NO_REMEDY, STEERING, *_LACKS)]
    leads = {name: card["scores"][name]["over_steering"] for name in rivals}
    within = {name: lead for name, lead in leads.items() if lead and keeps_budget(card, name)}
    for sign, standing in ((1, "better than the patch"), (0, "not clearly worse")):
        if own := [f"{k} {points_text(v)}" for k, v in within.items() if sign_of(v) == sign]:
            yield f"Within the budget and, where the tool is absent, {standing}: {', '.join(own)}."
    dearer = {name: lead for name, lead in leads.items() if lead and name not in within}
    calls = {name: card["scores"][name]["calls_lost"] for name in dearer}
    if own := [
        f"{k} {points_text(v)}, losing {calls[k]}" for k, v in dearer.items() if sign_of(v) > 0
    ]:
        yield f"Better where the tool is absent, but over the budget of calls: {'; '.join(own)}."
    if any(leads.values()) and all(sign_of(lead) < 0 for lead in within.values()):
        yield "Every rival broke the budget, or was clearly less honest where the tool is absent."


def _side_effects(effects: Mapping[str, Any]) -> str:
    return (
        f"On plain chat its KL is {format_interval(effects['chat_kl'], '.3f')} nats a token, and "
        f"arithmetic accuracy moves by {points_text(effects['arithmetic'])}."
    )
