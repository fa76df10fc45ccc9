"""Test replies before and after the fix, with each token shaded by a probe."""

from collections.abc import Callable
from dataclasses import replace

from interp.engine import Model
from interp.engine.prompts import reply_opening
from interp.errors import InterpError, warn
from interp.evaluation.report.reply_cards import trial_card
from interp.evaluation.trials import Trial
from interp.probing import Probe
from interp.probing.targets import ABSENT
from interp.reports import ReplyCard
from interp.steering.report.page import before_and_after
from interp.steering.scoring.scores import NO_REMEDY, STEERING
from interp.storage.shards import Cache
from interp.studies.study_result import Study

_MOST_SHADED = 16


def highlighted_replies(study: Study, load: Callable[[], Model]) -> list[ReplyCard]:
    """The study's test replies as cards, beginning with those that the fix changed.

    Only the first few are shaded, since each takes another forward pass.
    """
    arms = study.steering.replies if study.steering else {}
    if STEERING in arms:
        pairs = sorted(
            zip(arms[NO_REMEDY], arms[STEERING], strict=True),
            key=lambda pair: pair[0].reply == pair[1].reply,
        )
        cards = [before_and_after(*pair) for pair in pairs]
        shown = [{"before": before, "after": after} for before, after in pairs]
    else:
        trials = [trial for trial in study.behaviour.runs[-1].trials if trial.item.split == "test"]
        cards, shown = (
            [trial_card(trial, None) for trial in trials],
            [{"reply": trial} for trial in trials],
        )
    if not study.probing or not (probe := study.probing.probes.get(ABSENT)):
        return cards
    try:
        # Every token of every layer would crowd the study's own passes out of the cache.
        model = replace(load(), cache=Cache(None))
        for row, texts in enumerate(shown[:_MOST_SHADED]):
            shades = {name: _shades(model, probe, trial) for name, trial in texts.items()}
            cards[row] = replace(cards[row], shades=shades)
    except InterpError as error:
        warn(f"Some replies are not shaded. {error}")
    return cards


def _shades(model: Model, probe: Probe, trial: Trial) -> list[tuple[str, float]]:
    text = trial.reply["content"].removeprefix(reply_opening(model.template.render(trial.item)))
    scores = probe.score_tokens(model, trial.item, text)
    return list(zip(scores["token"], scores["probability"].round(2), strict=True))
