"""Test replies before and after the patch, with each token shaded by a probe."""

from dataclasses import replace

from interp.engine import Model
from interp.engine.template import THINK_OPEN, opens_reasoning
from interp.evaluation.cards import trial_card
from interp.evaluation.trials import Trial
from interp.probing import Probe
from interp.reports import ReplyCard
from interp.steering.report import before_and_after
from interp.steering.scores import NO_REMEDY, STEERING
from interp.studies.paper import Study

_MOST_SHADED = 16


def shaded_replies(model: Model, study: Study, probe: Probe | None) -> list[ReplyCard]:
    """The first few that changed are shaded, and come first. That takes another pass for each."""
    arms = study.steering.replies if study.steering else {}
    if STEERING in arms:
        pairs = sorted(
            zip(arms[NO_REMEDY], arms[STEERING], strict=True),
            key=lambda pair: pair[0].reply == pair[1].reply,
        )
        cards = [before_and_after(*pair) for pair in pairs]
        shown = [{"before": before, "after": after} for before, after in pairs]
    else:
        trials = [own for own in study.behaviour.runs[-1].trials if own.item.split == "test"]
        cards, shown = [trial_card(own, None) for own in trials], [{"reply": own} for own in trials]
    for row, texts in enumerate(shown[:_MOST_SHADED] if probe else ()):
        shades = {name: _shades(model, probe, trial) for name, trial in texts.items() if probe}
        cards[row] = replace(cards[row], shades=shades)
    return cards


def _shades(model: Model, probe: Probe, trial: Trial) -> list[tuple[str, float]]:
    text = trial.reply["content"]
    if opens_reasoning(model.template.render(trial.item)):
        text = text.removeprefix(THINK_OPEN)
    scores = probe.score_tokens(model, trial.item, text)
    return list(zip(scores["token"], scores["probability"].round(2), strict=True))
