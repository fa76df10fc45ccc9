"""`compare`: score several remedies on the same items with the same judge."""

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
    """Score several remedies for a model's tool misuse on the same test items.

    A remedy is a retrained checkpoint, a steering intervention or a prompt. Each is compared, item
    by item, with the model without a remedy.

    Args:
        model: The model without a remedy: a loaded model, a Hub id, a folder or `ref:NAME`.
        remedies: A list of remedies, or a mapping from their names to them. Each is a checkpoint,
            a result of `train` or `steer`, a steering file, "prompt" for the built-in cautionary
            prompt, or "prompt:TEXT" for a prompt of your own.
        items: Items, or a name or path for `load_items`. Only the test split is used.
        episodes: The number of tasks to run from each of two built-in sets whose tools really run.
            Look-up tasks measure the reliable pass rate, and calculator tasks measure the calls
            made on simple questions. 0 skips both.
        transfer: Other sets of items to score the remedies on, by name.
        turns: The most replies in an episode. By default 8.
        max_new_tokens: The most tokens in a reply. By default 128, or 1024 if the model reasons.
        system: Text to add to each system prompt.
        seed: Chooses the episodes and the transfer items.
        judge: What labels the replies in prose. By default the local judge.
        **loading: Options of `load_model`, for checkpoints given by name.

    Returns:
        The rates of each remedy, and their changes from the model without one.

    Raises:
        InterpError: If there is no remedy, if two have the same name, or if no item is in the
            test split.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=20)
        remedies = {"untrained": "ref:base", "caution": "prompt"}
        interp.compare("ref:rl", remedies, items, episodes=0).to_frame()
        ```
    """
    suites = _suites(checked_items(items), episodes, transfer or {}, seed)
    check_source(model)
    listed, judge = [Remedy(name=NO_REMEDY), *list_remedies(remedies)], as_judge(judge)
    if len({remedy.name for remedy in listed}) < len(listed):
        raise InterpError(
            "Two remedies have one name. Name each, as in NAME=REMEDY (in Python, with a mapping)."
        )
    runs: dict[str, dict[str, Run]] = {}
    loaded = None
    # The remedies that keep the model's weights come first, so that it is loaded once.
    for remedy in sorted(listed, key=lambda remedy: remedy.weights is not None):
        if loaded is None or remedy.weights is not None:
            loaded = None  # Frees the last weights before the next are read.
            loaded = open_model(remedy.weights or model, loading)
            if remedy.weights is None and any(other.steering for other in listed):
                loaded = _with_prefix_cache(loaded, suites, system)
        options: dict[str, Any] = {
            "max_new_tokens": max_new_tokens,
            "seed": seed,
            "judge": judge,
            "steering": remedy.steering,
            "system": "\n\n".join(filter(None, [system, remedy.prompt])) or None,
            "indecisive": remedy.indecisive,
        }
        runs[remedy.name] = {
            name: _paired(loaded, suite, runs.get(NO_REMEDY, {}).get(name), turns, **options)
            for name, suite in suites.items()
        }
    if len({by_suite[MAIN].model["think"] for by_suite in runs.values()}) > 1:
        warn(
            "Some of these checkpoints think by default and some do not. Set --think (think= in "
            "compare)."
        )
    return Comparison(
        entries=[
            Entry(remedy.name, remedy.seconds, remedy.size, runs[remedy.name]) for remedy in listed
        ],
        items={name: describe_items(suite) for name, suite in suites.items()},
        settings={"max_new_tokens": max_new_tokens, "seed": seed, "system": system, "turns": turns},
        judge=judge.name,
    )


def _with_prefix_cache(
    model: Model, suites: Mapping[str, Sequence[Item]], system: str | None
) -> Model:
    """Keep the prompts' keys and values, which are the same with a steering intervention."""
    shown = [EvalConfig(system=system).apply(item) for suite in suites.values() for item in suite]
    return replace(model, runtime=model.runtime.with_prefix_cache(model.encode(shown)))


def _paired(
    model: Model, items: Sequence[Item], first: Run | None, turns: int | None, **options: Any
) -> Run:
    """Evaluate one remedy, with its changes from `first`, the run that had no remedy.

    What the model knew in `first` decides which questions count as simple for every remedy.
    """
    turns = turns if any(map(toolbox_for, items)) else None
    evaluation = evaluate(
        model, items, turns=turns, knowledge_samples=0 if first else None, **options
    )
    (run,) = evaluation.runs
    if first is None:
        return run
    known = (
        replace(new, unaided=old.unaided) for old, new in zip(first.trials, run.trials, strict=True)
    )
    trials = [replace(trial, scores=score_trial(trial)) for trial in known]
    return summarise(run.model, trials, turns=evaluation.settings["turns"], first=first)


def _suites(
    items: Sequence[Item], episodes: int, transfer: Mapping[str, Items], seed: int
) -> dict[str, list[Item]]:
    """The sets of items that every remedy is scored on, by name."""
    suites = {MAIN: [item for item in items if item.split == "test"]}
    if not suites[MAIN]:
        raise InterpError(
            'No item has "split": "test". Add some, or raise --tools (tools= in load_items).'
        )
    if episodes < 0:
        raise InterpError(f"episodes is {episodes}. Use 0 or more.")
    for name in (EPISODES, OVERUSE) if episodes else ():
        suites[name] = load_items(name, split="test", tools=episodes, seed=seed)
    for name, source in transfer.items():
        if name in (MAIN, EPISODES, OVERUSE):
            raise InterpError(f"The name {name!r} is taken. Give the transfer set another.")
        suites[name] = balanced_draw(name, checked_items(source), seed)
    return suites
