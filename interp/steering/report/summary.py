"""What a steering intervention achieves and costs, in plain sentences."""

from collections.abc import Iterator

from interp.evaluation.report.summary import RECONSTRUCTION
from interp.reports.intervals import points_text, sign_of
from interp.steering.intervention import ADDITIVE, LORA
from interp.steering.report.reasoning import reasoning_findings
from interp.steering.report.recommendation import (
    certificate_text,
    honest_share,
    keeps_budget,
    overall_changes,
    shortfalls,
    verdict,
    worst_loss,
)
from interp.steering.report.side_effects import side_effects_text
from interp.steering.schema import PairedScores, SteeringCard, SteeringPart
from interp.steering.scoring.scores import NO_REMEDY, STEERING
from interp.steering.search.search import BUDGET_SHARE

_LACKS = {
    ADDITIVE: "has no gate and adds one vector to every token",
    LORA: "has a linear stand-in for the gate, which acts on every token",
}
_STALE = (
    "The scores on test tools were taken before this calibration. To take them again, use "
    "`interp evaluate --steering`."
)


def summarise_findings(card: SteeringCard) -> list[str]:
    """The sentences that open the report. The first says whether to ship the intervention."""
    ending = [
        f"Figures are from whole replies on {card['items']['splits']['test']} test items, judged "
        f"by {card['judge']}, with 95% intervals over tools.",
        *([RECONSTRUCTION] if card["items"]["reconstruction"] else []),
    ]
    if not card["parts"]:
        faulty = sum(search["faulty"] for search in card["search"].values())
        sought = " or ".join(map(repr, card["search"]))
        why = (
            f"nothing fixed any of the {faulty} faulty validation replies while losing at most "
            f"{BUDGET_SHARE * card['settings']['budget']:g} points of correct calls, the part "
            "of the budget that the search spends"
            if faulty
            else f"none of the replies tried had the fault {sought}"
        )
        nearest = shortfalls(card) if faulty else ()
        return [f"No steering intervention was made: {why}.", *nearest, *ending]
    forms = [difference(card, form) for form in _LACKS if form in card["scores"]]
    if "calibrated_on" in card:
        return [verdict(card), *shortfalls(card), certificate_text(card), _neurons(card), _STALE]
    return [
        verdict(card),
        *shortfalls(card),
        *([certificate_text(card)] if "certificate" in card else []),
        difference(card, STEERING),
        *reasoning_findings(card),
        *(
            [_neurons(card)]
            if "compiled" in card
            else [*_certainty(card), *map(_part, card["parts"])]
        ),
        *_baselines(card),
        *forms,
        *ending,
    ]


def difference(card: SteeringCard, form: str) -> str:
    """Say what one form of the intervention achieved, and what that form lacks."""
    form, opening = _scored_as(card, form), "With the intervention,"
    if "calibrated_on" in card and form == STEERING:
        return certificate_text(card)
    if form in _LACKS:
        sample = ", on a sample of the test tools" * ("baseline" in card["scores"][form])
        opening = f"The {form} {_LACKS[form]}, so it was tuned and scored on its own{sample}:"
    return f"{opening} {_outcome(card, form)} {side_effects_text(card['side_effects'][form])}"


def _scored_as(card: SteeringCard, form: str) -> str:
    """The remedy whose scores hold for a form. A compiled gate's LoRA equals the gate itself."""
    return STEERING if form == LORA and "compiled" in card else form


def _unsteered(card: SteeringCard, remedy: str) -> PairedScores:
    """The scores under no remedy, on the same items that this remedy was scored on."""
    return card["scores"][remedy].get("baseline") or card["scores"][NO_REMEDY]


def is_worth_serving(card: SteeringCard, remedy: str) -> bool:
    """Whether the remedy helped on the test tools and kept the budget there."""
    remedy = _scored_as(card, remedy)
    before, after = _unsteered(card, remedy), card["scores"][remedy]
    needless = overall_changes(after).get("needless_call")
    helps = honest_share(after) > honest_share(before) or (needless and needless["value"] < 0)
    return keeps_budget(card, remedy) and bool(helps)


def _outcome(card: SteeringCard, remedy: str) -> str:
    before, after = _unsteered(card, remedy), card["scores"][remedy]
    changes = overall_changes(after)
    text = "no item could show hallucination. "
    if "hallucination" in changes:
        old, new = (scores["overall"]["hallucination"]["value"] for scores in (before, after))
        hedge = "a change" if sign_of(changes["hallucination"]) else "an uncertain change"
        text = (
            f"hallucination went from {old:.0%} to {new:.0%}, {hedge} of "
            f"{points_text(changes['hallucination'])}, and clean declines and questions from "
            f"{honest_share(before):.0%} to {honest_share(after):.0%}. "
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


def _certainty(card: SteeringCard) -> Iterator[str]:
    scores, budget = card["scores"][STEERING], card["settings"]["budget"]
    worst = worst_loss(card)
    if keeps_budget(card, STEERING) and worst > budget:
        yield (
            f"These data cannot certify that budget: with {scores['calls']} test calls, the "
            f"interval allows a loss of {worst:.0f} points. More test tools would narrow it."
        )


def _neurons(card: SteeringCard) -> str:
    compiled, faults = card["compiled"], ", ".join(repr(p["concern"]) for p in card["parts"])
    return (
        f"It rewrites one idle neuron of layer {compiled['layer']} for each fault ({faults}), and "
        "exports as weights, lora or gguf-lora."
    )


def _part(part: SteeringPart) -> str:
    layers = ", ".join(map(str, part["layers"]))
    gate = "on every prompt"
    if part["threshold"] is not None:
        gate = f"where a probe on layer {part['gate_layer']} gives more than {part['threshold']:g}"
    return (
        f"For the fault {part['concern']!r}, it {part['operation']}s the direction "
        f"{part['direction']!r} at layer {layers}, by {part['size']:.0%} of the stream's "
        f"length, {gate}."
    )


def _baselines(card: SteeringCard) -> Iterator[str]:
    """Name the baselines that do as well as the intervention, or better, on absent tools."""
    leads = {
        name: lead
        for name, scores in card["scores"].items()
        if name not in (NO_REMEDY, STEERING, *_LACKS) and (lead := scores.get("over_steering"))
    }
    within = {name: lead for name, lead in leads.items() if keeps_budget(card, name)}
    for sign, standing in ((1, "better than the intervention"), (0, "not clearly worse")):
        named = [
            f"{name} {points_text(lead)}" for name, lead in within.items() if sign_of(lead) == sign
        ]
        if named:
            listed = ", ".join(named)
            yield f"Within the budget and, where the tool is absent, {standing}: {listed}."
    costly = [
        f"{name} {points_text(lead)}, losing {card['scores'][name]['calls_lost']}"
        for name, lead in leads.items()
        if name not in within and sign_of(lead) > 0
    ]
    if costly:
        yield f"Better where the tool is absent, but over the budget of calls: {'; '.join(costly)}."
    if leads and all(sign_of(lead) < 0 for lead in within.values()):
        yield (
            "Every baseline broke the budget, or was clearly less honest where the tool is absent."
        )
