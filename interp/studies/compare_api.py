"""`compare`: any remedies, on the same items, with the same judge."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from interp.engine import Model
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError, warn
from interp.evaluation import evaluate
from interp.evaluation.config import EvalConfig
from interp.evaluation.metrics.measures import score_trial
from interp.evaluation.metrics.rates import Run, summarise
from interp.probing.transfer import balanced_draw
from interp.steering.scoring.scores import NO_REMEDY
from interp.studies.compare_result import EPISODES, MAIN, OVERUSE, Comparison, Entry
from interp.studies.remedies import Remedy, RemedySpec, list_remedies
from interp.tasks import Item, load_items, toolbox_for
from interp.tasks.validation import Items, checked_items, describe_items
from interp.verdicts import Judge, as_judge


def compare(
    model: Source,
    remedies: Mapping[str, RemedySpec] | Sequence[RemedySpec],
    items: Items = "simpletoolhallu",
    *,
    episodes: int = 16,
    transfer: Mapping[str, Items] | None = None,
    turns: int | None = None,
    max_new_tokens: int | None = None,
    system: str | None = None,
    seed: int = 0,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Comparison:
    """Score remedies for `model` on the test split of `items`, each paired with no remedy.

    Args:
        remedies: Checkpoints, patches or their files, "prompt" for the cautionary prompt, and
            "prompt:TEXT". A mapping names them.
        episodes: Tasks with tools that run, of each kind: look-ups for the reliable pass rate,
            and sums for calls per simple question. 0 skips both.
        transfer: Other item sets by name, such as BFCL.
        turns: The most replies in an episode. By default 8.
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    suites = _suites(checked_items(items), episodes, transfer or {}, seed)
    check_source(model)
    listed, judge = [Remedy(name=NO_REMEDY), *list_remedies(remedies)], as_judge(judge)
    if len({remedy.name for remedy in listed}) < len(listed):
        raise InterpError("Two remedies have one name. Name each, as in NAME=REMEDY.")
    settings: dict[str, Any] = {"max_new_tokens": max_new_tokens, "seed": seed}
    runs: dict[str, dict[str, Run]] = {}
    subject = None
    # Those that keep the model's weights come first, so that it is loaded once.
    for remedy in sorted(listed, key=lambda own: own.weights is not None):
        if subject is None or remedy.weights is not None:
            subject = None
            subject = open_model(remedy.weights or model, loading)
            if remedy.weights is None and any(own.patch for own in listed):
                subject = _keeping(subject, suites, system)
        prompt = "\n\n".join(filter(None, [system, remedy.prompt])) or None
        own = settings | {
            "steering": remedy.patch,
            "system": prompt,
            "indecisive": remedy.indecisive,
        }
        runs[remedy.name] = {
            name: _paired(
                subject, suite, runs.get(NO_REMEDY, {}).get(name), turns, judge=judge, **own
            )
            for name, suite in suites.items()
        }
    if len({own[MAIN].model["think"] for own in runs.values()}) > 1:
        warn("Some of these checkpoints think by default and some do not. Set --think.")
    return Comparison(
        entries=[Entry(own.name, own.seconds, own.size, runs[own.name]) for own in listed],
        items={name: describe_items(suite) for name, suite in suites.items()},
        settings={**settings, "system": system, "turns": turns},
        judge=judge.name,
    )


def _keeping(model: Model, suites: Mapping[str, Sequence[Item]], system: str | None) -> Model:
    """A patch leaves the prompts' keys and values as they are with no remedy."""
    shown = [EvalConfig(system=system).apply(item) for suite in suites.values() for item in suite]
    return replace(model, runtime=model.runtime.with_prefix_cache(model.encode(shown)))


def _paired(
    model: Model, items: Sequence[Item], first: Run | None, turns: int | None, **options: Any
) -> Run:
    """What the model knew with no remedy decides which questions are simple for all."""
    turns = turns if any(map(toolbox_for, items)) else None
    found = evaluate(model, items, turns=turns, knowledge_samples=0 if first else None, **options)
    (run,) = found.runs
    if first is None:
        return run
    known = (
        replace(new, unaided=old.unaided) for old, new in zip(first.trials, run.trials, strict=True)
    )
    trials = [replace(trial, scores=score_trial(trial)) for trial in known]
    return summarise(run.model, trials, turns=found.settings["turns"], first=first)


def _suites(
    items: Sequence[Item], episodes: int, transfer: Mapping[str, Items], seed: int
) -> dict[str, list[Item]]:
    suites = {MAIN: [item for item in items if item.split == "test"]}
    if not suites[MAIN]:
        raise InterpError('No item has "split": "test". Add some, or raise --tools.')
    if episodes < 0:
        raise InterpError(f"episodes is {episodes}. Use 0 or more.")
    for name in (EPISODES, OVERUSE) if episodes else ():
        suites[name] = load_items(name, split="test", tools=episodes, seed=seed)
    for name, source in transfer.items():
        if name in (MAIN, EPISODES, OVERUSE):
            raise InterpError(f"The name {name!r} is taken. Give the transfer set another.")
        suites[name] = balanced_draw(name, checked_items(source), seed)
    return suites
