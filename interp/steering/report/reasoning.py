"""What a steering report says about a model that thinks."""

from collections.abc import Iterator

from interp.reports.intervals import format_interval
from interp.steering.schema import SteeringCard
from interp.steering.scoring.scores import NO_REMEDY, STEERING


def reasoning_findings(card: SteeringCard) -> Iterator[str]:
    """Say where in the reasoning the intervention acts, and how often the answer contradicts it."""
    if choice := card.get("choice"):
        yield (
            f"It acts inside the reasoning, at the first {' or '.join(map(repr, choice['cues']))}. "
            f"That is the choice point in {choice['cued']} of the {choice['searched']} wrong calls "
            "that were searched. The cues were learnt from those calls, so they may meet fewer "
            "new ones. It runs only under hooks."
        )
    before, after = (card["scores"][name].get("contradiction") for name in (NO_REMEDY, STEERING))
    if not after:
        return
    unsteered = f", against {before['value']:.0%} without the intervention" if before else ""
    text = (
        f"Of {after['n']} steered replies whose reasoning says whether it will call, "
        f"{format_interval(after, '.0%')} then do the opposite{unsteered}."
    )
    if not choice and after["low"] > (before["value"] if before else 0):
        text += ' To change the reasoning too, try --where choice (where="choice" in steer).'
    yield text
