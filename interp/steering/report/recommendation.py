"""Whether to ship a fix and why, in one sentence, and then what it leaves unfixed."""

from collections.abc import Iterator

from interp.reports.intervals import sign_of
from interp.statistics.intervals import share_interval
from interp.statistics.schema import Change
from interp.steering.compiled.trade_offs import cost_of_recall
from interp.steering.schema import PairedScores, SteeringCard
from interp.steering.scoring.scores import NO_REMEDY, STEERING

_FIXED = 0.85
"""The recall below which a fault is said to be fixed only in part."""
_USELESS = 0.1
_MOST_STRAY = 0.001
_NO, _NOT_YET, _YES = "Do not ship this fix:", "Do not ship this fix yet:", "Ship this fix:"


def verdict(card: SteeringCard) -> str:
    """For a card that has at least one part."""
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
    scores = card["scores"][remedy]
    return bool(100 * scores["calls_lost"] <= card["settings"]["budget"] * scores["calls"])


def worst_loss(card: SteeringCard) -> float:
    """The most points of correct calls that the test tools' interval allows to be lost."""
    scores = card["scores"][STEERING]
    change = overall_changes(scores).get("correct_call")
    most_lost = share_interval(scores["calls_lost"] / scores["calls"], scores["calls"])[1]
    return 100 * float(-change["low"] if change else most_lost)


def shortfalls(card: SteeringCard) -> Iterator[str]:
    """Each fault that the budget leaves unfixed, with the nearest trade-off."""
    fixed = {part["concern"]: part for part in card["parts"]}
    for gate in card["compiled"]["gates"] if "compiled" in card else ():
        if (recall := fixed[gate["fault"]]["recall"]) < _FIXED:
            yield (
                f"The fault {gate['fault']!r} cannot be wholly fixed within the budget. Its gate "
                f"catches about {recall:.0%} of the held-out train prompts with that fault, and "
                f"the rest look legitimate to it. To catch {_FIXED:.0%}, it would open on about "
                f"{cost_of_recall(gate, _FIXED):.0%} of legitimate calls."
            )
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


def certificate_text(card: SteeringCard) -> str:
    found = card["certificate"]
    is_own = "calibrated_on" in card
    tools = f"your {found['tools']} tools" if is_own else f"{found['tools']} other tools"
    return (
        f"Certificate: of {tools}, with {found['calls']} legitimate calls, {found['stopped']} had "
        f"a correct call stopped. The 95% upper bound is {found['bound']:.2f} points, for prompts "
        f"like those.{'' if is_own else ' For your own, run `interp calibrate`.'}"
    )


def _after_calibration(card: SteeringCard) -> str:
    part = card["parts"][0]
    gain = f"it should catch about {part['recall']:.0%} of the fault {part['concern']!r}"
    if part["recall"] < _USELESS:
        return f"{_NO} at thresholds that let your calls pass, {gain}."
    return _with_cost(card, gain)


def _with_cost(card: SteeringCard, gain: str) -> str:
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
