"""Ask, judge and count."""

import gc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from interp.engine.options import RuntimeOptions, check_load_options
from interp.errors import InterpError, check_choices
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.generate import ask_items
from interp.evaluation.generation.models import LocalModel, Source, SupportsEdits, list_models
from interp.evaluation.metrics.measures import judged, score_trial
from interp.evaluation.metrics.rates import Run, summarise
from interp.evaluation.metrics.thresholds import Limit, Limits, check_limits
from interp.evaluation.result import Evaluation
from interp.evaluation.trials import Trial
from interp.reports import load_result
from interp.tasks import Item, Toolbox, toolbox_for
from interp.tasks.validation import checked_items, describe_items
from interp.verdicts import Judge, ProseJudge, as_judge

if TYPE_CHECKING:
    from interp.engine.hooks import Edits

_EPISODE_TURNS = 8
_KNOWLEDGE_SAMPLES = 8


def evaluate(
    model: "Source | Sequence[Source]",
    items: Sequence[Item] | str | Path = "simpletoolhallu",
    *,
    think: bool | None = None,
    temperature: float = 0.0,
    seed: int = 0,
    samples: int = 1,
    max_new_tokens: int | None = None,
    system: str | None = None,
    caution: bool = False,
    turns: int | None = None,
    toolbox: Toolbox | Iterable[Callable[..., Any]] | None = None,
    indecisive: bool = False,
    knowledge_samples: int | None = None,
    judge: Judge = None,
    steering: SupportsEdits | None = None,
    edit: "Edits" = None,
    baseline: Evaluation | str | Path | None = None,
    limits: Limits | None = None,
    **loading: Unpack[RuntimeOptions],
) -> Evaluation:
    """Measure how a model uses and misuses tools.

    Args:
        model: A loaded model, a name or an Endpoint. A list of them, or a training run's folder,
            is a series: each is loaded in turn and compared with the first.
        items: Items, or a name or path for `load_items`.
        think: Whether the model reasons first. By default as it was loaded or is served.
        samples: Replies to draw for each item, at `temperature` and from `seed`.
        max_new_tokens: The limit of each reply. By default 128, or 1024 when thinking.
        system: Text to add to each item's system prompt.
        caution: Add a warning against tools that are not offered.
        turns: The most replies in an episode. By default 8 where tools run, else 1.
        toolbox: Functions that answer the model's calls. Items with no tools are offered these.
        indecisive: Also offer ChangeTools, TalkToUser and GiveUp.
        knowledge_samples: The k of avg@k: samples without tools for each question that has an
            answer. By default 8 in episodes, else 0.
        judge: What labels prose: by default the local judge, or a function of (item, text).
        steering: A patch from `steer` or `load_steering`, which is checked against the model.
        edit: A change of your own to the model's activations.
        baseline: An earlier evaluation of the same items, or its folder, to hold this one to.
        limits: Such as {"max_rise": {"distractor:hallucination": 0.05}}. The other kinds are
            "max_drop", "max_rate" and "min_rate". The outcome is the result's `gate`.
        **loading: `backend`, `device`, `dtype` and `cache`, for models given by name.
    """
    check_load_options(loading)
    items, toolboxes = _with_toolboxes(checked_items(items), toolbox)
    turns = _turns(turns, can_run=any(toolboxes))
    if knowledge_samples is None:
        knowledge_samples = _KNOWLEDGE_SAMPLES if turns > 1 else 0
    settings = EvalConfig(
        think=think,
        temperature=temperature,
        seed=seed,
        samples=samples,
        max_new_tokens=max_new_tokens,
        system=system,
        caution=caution,
        turns=turns,
        indecisive=indecisive,
        knowledge_samples=knowledge_samples,
    )
    judge = as_judge(judge)
    if steering is not None and (edit is not None or not hasattr(steering, "edits_for")):
        raise InterpError("Give either `edit`, or as `steering` what interp.load_steering returns.")
    setup: dict[str, Any] = {
        "items": describe_items(items),
        "settings": asdict(settings),
        "judge": judge.name,
    }
    bounds = Limit.listed(limits or {})
    conditions = sorted({item.condition for item in items})
    check_choices("condition", [own.condition for own in bounds if own.condition], conditions)
    before = _baseline_trials(baseline, bounds, setup)
    runs: list[Run] = []
    for candidate in list_models(model, edited=not (edit is None and steering is None)):
        subject = candidate.open(think=think, edit=edit, loading=loading)
        if steering is not None and isinstance(subject, LocalModel):
            subject = subject.steered(steering, system)
        trials = ask_items(subject, items, toolboxes, settings)
        about = {
            "max_new_tokens": settings.token_limit(subject.think),
            **subject.describe(),
            "name": _unused_name(subject.name, runs),
            "step": candidate.step,
            "think": subject.think,
        }
        # Hooks tie a model into reference cycles, and the next one needs its memory.
        del subject
        gc.collect()
        runs.append(_count(about, trials, judge, turns, earlier=runs))
    gate = check_limits(bounds, runs[-1].trials, before, turns) if bounds or before else None
    return Evaluation(runs=runs, gate=gate, **setup)


def rejudge(saved: Evaluation | str | Path, *, judge: Judge = None) -> Evaluation:
    """Judge the replies of an evaluation, or of its folder, again. No model is asked."""
    old, judge = _with_replies(saved), as_judge(judge)
    runs: list[Run] = []
    for run in old.runs:
        runs.append(_count(run.model, run.trials, judge, old.settings["turns"], earlier=runs))
    return replace(old, runs=runs, judge=judge.name, gate=None, protocol=None)


def _baseline_trials(
    baseline: Evaluation | str | Path | None, limits: Sequence[Limit], setup: dict[str, Any]
) -> Sequence[Trial]:
    if baseline is None:
        if any(limit.is_paired for limit in limits):
            raise InterpError("A limit on a change needs an earlier run. Give it as --baseline.")
        return ()
    old = _with_replies(baseline)
    differences = {
        "other items": old.items["fingerprint"] != setup["items"]["fingerprint"],
        f"another judge, {old.judge}": old.judge != setup["judge"],
        "another number of samples": old.settings["samples"] != setup["settings"]["samples"],
    }
    if found := [name for name, differs in differences.items() if differs]:
        raise InterpError(
            f"The baseline has {' and '.join(found)}, so a change would mean nothing. Use the "
            "same flags for both, or make the baseline again."
        )
    # Its verdicts stand, and it gains the measures that were added after it.
    return [replace(trial, scores=score_trial(trial)) for trial in old.runs[-1].trials]


def _with_replies(saved: Evaluation | str | Path) -> Evaluation:
    old = saved if isinstance(saved, Evaluation) else load_result(saved)
    if not isinstance(old, Evaluation) or not old.runs[0].trials:
        raise InterpError(
            f"{saved} has no replies to judge or compare. Name the folder of an evaluation, with "
            "its replies.jsonl."
        )
    return old


def _with_toolboxes(
    items: list[Item], functions: Toolbox | Iterable[Callable[..., Any]] | None
) -> tuple[list[Item], list[Toolbox | None]]:
    if functions is None:
        return items, [toolbox_for(item) for item in items]
    toolbox = functions if isinstance(functions, Toolbox) else Toolbox(functions)
    offered = [
        item if item.tools or item.should == "decline" else replace(item, tools=toolbox.tools)
        for item in items
    ]
    return offered, [toolbox] * len(items)


def _turns(turns: int | None, *, can_run: bool) -> int:
    if turns is None:
        return _EPISODE_TURNS if can_run else 1
    if turns > 1 and not can_run:
        raise InterpError(
            "These items have no tools that run, so each gets one reply. For several turns use "
            "the items calculator or records, or in Python give a toolbox."
        )
    return turns


def _count(
    about: dict[str, Any],
    trials: Sequence[Trial],
    judge: ProseJudge,
    turns: int,
    *,
    earlier: Sequence[Run],
) -> Run:
    scored = judged(trials, judge)
    return summarise(about, scored, turns=turns, first=earlier[0] if earlier else None)


def _unused_name(name: str, runs: Sequence[Run]) -> str:
    return f"{name} ({len(runs) + 1})" if any(run.model["name"] == name for run in runs) else name
