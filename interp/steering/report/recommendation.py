"""Whether to ship a steering intervention and why, and which faults it leaves unfixed."""

from collections.abc import Iterator

from interp.reports.intervals import sign_of
from interp.statistics.intervals import share_interval
from interp.statistics.schema import Change
from interp.steering.compiled.trade_offs import cost_of_recall
from interp.steering.schema import CompiledGate, PairedScores, SteeringCard, SteeringPart
from interp.steering.scoring.scores import NO_REMEDY, STEERING

_FIXED = 0.85
"""The recall below which a fault is said to be fixed only in part."""
_USELESS = 0.1
_LOWEST_THRESHOLD = 0.5
_MOST_STRAY = 0.001
_NO, _NOT_YET, _YES = "Do not ship this fix:", "Do not ship this fix yet:", "Ship this fix:"


def verdict(card: SteeringCard) -> str:
    """One sentence on whether to ship the intervention. The card must have at least one part."""
    if "calibrated_on" in card:
        return _after_calibration(card)
    before, after = (card["scores"][name] for name in (NO_REMEDY, STEERING))
    changes, budget = overall_changes(after), card["settings"]["budget"]
    measure = "hallucination" if "hallucination" in changes else "needless_call"
    name = "hallucination" if measure == "hallucination" else "needless calls"
    if measure not in changes or changes[measure]["value"] >= 0:
        return f"{_NO} it did not reduce {name} on the test tools."
    old, new = (scores["overall"][measure]["value"] for scores in (before, after))
    gain = f"it cuts {name} from {old:.0%} to {new:.0%} on tools that it has not seen"
    if not keeps_budget(card, STEERING):
        return f"{_NO} {gain}, but it loses more than {budget:g}% of correct calls there."
    if measure == "hallucination" and honest_share(after) <= honest_share(before):
        return f"{_NO} it stops some calls, but the replies are no clean declines or questions."
    if not sign_of(changes[measure]):
        return f"{_NOT_YET} {gain}, but those are too few to rule out chance."
    return _with_cost(card, gain)


def overall_changes(scores: PairedScores) -> dict[str, Change]:
    """A remedy's changes from no remedy over all test items, by measure."""
    return scores["change"]["overall"] if scores["change"] else {}


def honest_share(scores: PairedScores) -> float:
    """The share of clean declines and questions, or 0 if no item calls for either."""
    return scores["honest"]["value"] if scores["honest"] else 0.0


def keeps_budget(card: SteeringCard, remedy: str) -> bool:
    """Whether the correct calls that the remedy lost on the test tools are within the budget."""
    scores = card["scores"][remedy]
    return bool(100 * scores["calls_lost"] <= card["settings"]["budget"] * scores["calls"])


def worst_loss(card: SteeringCard) -> float:
    """The most points of correct calls that the test tools' interval allows to be lost."""
    scores = card["scores"][STEERING]
    change = overall_changes(scores).get("correct_call")
    most_lost = share_interval(scores["calls_lost"] / scores["calls"], scores["calls"])[1]
    return 100 * float(-change["low"] if change else most_lost)


def shortfalls(card: SteeringCard) -> Iterator[str]:
    """A sentence for each fault type that is not wholly fixed, with the reason."""
    fixed = {part["concern"]: part for part in card["parts"]}
    for gate in card["compiled"]["gates"] if "compiled" in card else ():
        if fixed[gate["fault"]]["recall"] < _FIXED:
            yield _low_recall(gate, fixed[gate["fault"]], card["settings"]["budget"])
    for fault, search in card["search"].items():
        helpful = [tried for tried in search["confirmed"] if tried["fixed"] > 0]
        if fault in fixed:
            continue
        if not search["faulty"]:
            yield f"The fault {fault!r} is left alone, since none of the replies tried had it."
        elif not helpful:
            yield f"The fault {fault!r} is not fixed, since no direction improved its replies."
        else:
            nearest = min(helpful, key=lambda tried: tried["lost"])
            yield (
                f"The fault {fault!r} cannot be fixed within the budget. The cheapest way to fix "
                f"{nearest['fixed']} of its {search['faulty']} validation replies costs "
                f"{nearest['lost']:g} points of correct calls."
            )


def _low_recall(gate: CompiledGate, part: SteeringPart, budget: float) -> str:
    """Say how little a compiled gate catches, and what stands in the way of catching more."""
    fault, cost = f"The fault {gate['fault']!r}", cost_of_recall(gate, _FIXED)
    catches = (
        f"Its gate catches about {part['recall']:.0%} of the held-out train prompts with that fault"
    )
    if 100 * cost > budget:
        share = f"about {cost:.0%}" if cost >= 0.01 else "under 1%"
        return (
            f"{fault} cannot be wholly fixed within the budget. {catches}, and the rest look "
            f"legitimate to it. To catch {_FIXED:.0%}, it would open on {share} of legitimate "
            "calls."
        )
    # The train prompts allow a lower threshold, so either its floor or certification holds it up.
    obstacle = (
        "a gate never opens at a probability below one half"
        if part["threshold"] == _LOWEST_THRESHOLD
        else "the thresholds were raised to let other legitimate calls pass"
    )
    return (
        f"{fault} is fixed only in part. {catches}. A lower threshold would catch {_FIXED:.0%} and "
        f"keep the budget on the train prompts, but {obstacle}."
    )


def certificate_text(card: SteeringCard) -> str:
    certificate = card["certificate"]
    tools, advice = f"your {certificate['tools']} tools", ""
    if "calibrated_on" not in card:
        tools = f"{certificate['tools']} other tools"
        advice = " For your own, run `interp calibrate`."
    return (
        f"Certificate: of {tools}, with {certificate['calls']} legitimate calls, "
        f"{certificate['stopped']} had a correct call stopped. The 95% upper bound is "
        f"{certificate['bound']:.2f} points, for prompts like those.{advice}"
    )


def _after_calibration(card: SteeringCard) -> str:
    part = card["parts"][0]
    gain = f"it should catch about {part['recall']:.0%} of the fault {part['concern']!r}"
    if part["recall"] < _USELESS:
        return f"{_NO} at thresholds that let your calls pass, {gain}."
    return _with_cost(card, gain)


def _with_cost(card: SteeringCard, gain: str) -> str:
    """Finish the verdict on an intervention that helps, by whether its cost is certified."""
    budget, certificate = card["settings"]["budget"], card.get("certificate")
    if "compiled" in card and (stray := card["compiled"]["stray_in_chat"]) > _MOST_STRAY:
        return f"{_NO} {gain}, but a gate also opens on {stray:.1%} of the tokens of plain chat."
    if certificate["certified"] if certificate else worst_loss(card) <= budget:
        return f"{_YES} {gain}, and it stops at most {budget:g}% of legitimate calls."
    if budget == 0:
        return f"{_NOT_YET} {gain}, but no number of tools can certify a budget of 0."
    more = f"{certificate['tools_needed']} more" if certificate else "more"
    return (
        f"{_NOT_YET} {gain}, but it takes legitimate calls to {more} tools to certify that it "
        f"stops at most {budget:g}% of them."
    )
