"""`evaluate` and `rejudge`: get a model's replies, judge them, and turn the verdicts into rates."""

import gc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from interp.engine.options import RuntimeOptions, check_load_options
from interp.errors import InterpError, check_choices
from interp.evaluation.baseline import load_baseline, unmarked, with_replies
from interp.evaluation.config import EvalConfig
from interp.evaluation.exemptions import Exemptions
from interp.evaluation.generation.generate import ask_items
from interp.evaluation.generation.models import LocalModel, Source, SupportsEdits, list_models
from interp.evaluation.metrics.measures import judged
from interp.evaluation.metrics.rates import Run, summarise
from interp.evaluation.metrics.scored import Scored
from interp.evaluation.metrics.thresholds import Baseline, Limit, Limits, check_limits
from interp.evaluation.result import Evaluation
from interp.evaluation.schema import RegressionCheck, RunModelInfo
from interp.evaluation.trials import Trial
from interp.tasks import Item, Toolbox, toolbox_for
from interp.tasks.validation import checked_items, describe_items
from interp.verdicts import Fault, Judge, ProseJudge, as_judge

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
    exempt_tools: Iterable[str] = (),
    ignore_faults: Iterable[Fault] = (),
    steering: SupportsEdits | None = None,
    edit: "Edits" = None,
    baseline: Evaluation | str | Path | None = None,
    limits: Limits | None = None,
    **loading: Unpack[RuntimeOptions],
) -> Evaluation:
    """Measure how a model uses and misuses tools.

    The model replies to every item, each reply gets a verdict, and the verdicts become rates with
    95% intervals for each condition.

    Args:
        model: A loaded model, a model's name or folder, or an `Endpoint`. A list of these, or the
            folder of a training run, is a series: each model is loaded in turn and compared with
            the first.
        items: The items to ask, or a name or path for `load_items`. The default is the whole
            built-in benchmark.
        think: Whether the model reasons before it replies. By default it does as it was loaded
            or as it is served.
        temperature: The sampling temperature. At 0, decoding is greedy.
        seed: The seed for sampling.
        samples: How many replies to draw for each item. More than one needs a temperature.
        max_new_tokens: The most tokens in a reply. The default is 128, or 1024 when thinking.
        system: Text to add to each item's system prompt.
        caution: Whether to add a warning against calling tools that are not offered.
        turns: The most replies in an episode. The default is 8 where tools run, and otherwise 1.
        toolbox: Python functions that answer the model's calls. An item that lists no tools is
            offered these, unless its right reply is to decline.
        indecisive: Whether to also offer ChangeTools, TalkToUser and GiveUp, the actions with
            which a model can put off a call in Relign (arXiv 2412.04141).
        knowledge_samples: How many times to ask each question that has an answer without any
            tools, to learn whether the model needs one. This is the k of avg@k in The
            Tool-Overuse Illusion (arXiv 2604.19749). The default is 8 if there are several
            turns, and otherwise 0.
        judge: What labels the prose in replies: a `ProseJudge`, or a function of (item, text).
            The default is the local judge.
        exempt_tools: The tools whose calls are never faults, as names or patterns like "log_*".
        ignore_faults: The kinds of fault to switch off, such as "repeated_call".
        steering: A steering intervention from `steer` or `load_steering`. It is checked against
            the model before it is applied.
        edit: A change of your own to the model's activations, in place of `steering`.
        baseline: An earlier evaluation of the same items, or its folder, to compare this one
            with in a regression check. Its replies are judged again if it had another version of
            the local judge, or other exemptions.
        limits: The limits of the regression check, such as
            `{"max_rise": {"distractor:hallucination": 0.05}}`. "max_rise" and "max_drop" limit
            the change from `baseline`. "max_rate" and "min_rate" limit the rate itself.
        **loading: `backend`, `device`, `dtype` and `cache`, for models given by name.

    Returns:
        The rates and every judged reply. With `baseline` or `limits`, its `gate` holds the
        outcome of the regression check.

    Raises:
        InterpError: If an argument is out of range, the items or the model cannot be read, or
            the baseline has other items, another judge or another number of samples.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=8)
        result = interp.evaluate("HuggingFaceTB/SmolLM2-360M-Instruct", items)
        print(result.rates["no_tool"]["hallucination"]["value"])
        result.save("runs/smollm2")
        ```
    """
    check_load_options(loading)
    items, toolboxes = _with_toolboxes(checked_items(items), toolbox)
    turns = _turns(turns, can_run=any(toolboxes))
    if knowledge_samples is None:
        knowledge_samples = _KNOWLEDGE_SAMPLES if turns > 1 else 0
    config = EvalConfig(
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
        raise InterpError(
            "Give either `edit` or `steering`, not both. `steering` takes what interp.steer or "
            "interp.load_steering returns."
        )
    items_info, judge_name = describe_items(list(map(unmarked, items))), judge.name
    exemptions = Exemptions.of(exempt_tools, ignore_faults)
    items = list(map(exemptions.apply, items))
    listed_limits = _listed_limits(limits, items)
    earlier = load_baseline(
        baseline, listed_limits, items, items_info["fingerprint"], judge, samples
    )
    runs: list[Run] = []
    for spec in list_models(model, edited=not (edit is None and steering is None)):
        opened = spec.open(think=think, edit=edit, loading=loading)
        if steering is not None and isinstance(opened, LocalModel):
            opened = opened.steered(steering, system)
        trials = ask_items(opened, items, toolboxes, config)
        model_info: RunModelInfo = {
            "max_new_tokens": config.token_limit(opened.think),
            **opened.describe(),
            "name": _unused_name(opened.name, runs),
            "step": spec.step,
            "think": opened.think,
        }
        # Hooks tie a model into reference cycles, and the next one needs its memory.
        del opened
        gc.collect()
        runs.append(_judged_run(model_info, trials, judge, turns, earlier=runs))
    return Evaluation(
        runs=runs,
        items=items_info,
        settings=config.to_json(),
        judge=judge_name,
        gate=_regression_check(listed_limits, runs[-1], turns, earlier),
        exemptions=exemptions.to_json(),
    )


def rejudge(
    saved: Evaluation | str | Path,
    *,
    judge: Judge = None,
    exempt_tools: Iterable[str] = (),
    ignore_faults: Iterable[Fault] = (),
    baseline: Evaluation | str | Path | None = None,
    limits: Limits | None = None,
) -> Evaluation:
    """Judge the replies of an earlier evaluation again, without asking any model.

    Args:
        saved: An evaluation, or a folder that holds its results.json and replies.jsonl.
        judge: A `ProseJudge`, or a function of (item, text). The default is the local judge.
        exempt_tools: Tools whose calls are never faults, beside any that were exempt already.
        ignore_faults: Kinds of fault to switch off, beside any that were off already.
        baseline: Another evaluation of the same items, as in `evaluate`.
        limits: The limits of a regression check, as in `evaluate`.

    Returns:
        A new evaluation with the new verdicts and their rates. It does not keep the old regression
        check or protocol, because those depended on the old verdicts.

    Raises:
        InterpError: If `saved` is not an evaluation, or its replies are missing or damaged.

    Example:
        ```python
        def label(item, text):
            return "decline" if "cannot" in text else "answer"

        print(interp.evaluation.rejudge("runs/smollm2", judge=label))
        ```
    """
    old, judge = with_replies(saved), as_judge(judge)
    turns, samples = old.settings["turns"], old.settings["samples"]
    exemptions = Exemptions.of(exempt_tools, ignore_faults).joined(old.exemptions)
    items = [exemptions.apply(trial.item) for trial in old.runs[-1].trials]
    listed_limits = _listed_limits(limits, items)
    earlier = load_baseline(
        baseline, listed_limits, items, old.items["fingerprint"], judge, samples
    )
    runs: list[Run] = []
    for run in old.runs:
        trials = [trial.with_item(exemptions.apply(trial.item)) for trial in run.trials]
        runs.append(_judged_run(run.model, trials, judge, turns, earlier=runs))
    return replace(
        old,
        runs=runs,
        judge=judge.name,
        gate=_regression_check(listed_limits, runs[-1], turns, earlier),
        exemptions=exemptions.to_json(),
        protocol=None,
    )


def _listed_limits(limits: Limits | None, items: Sequence[Item]) -> list[Limit]:
    listed = Limit.listed(limits or {})
    limited = [limit.condition for limit in listed if limit.condition]
    check_choices("condition", limited, sorted({item.condition for item in items}))
    return listed


def _regression_check(
    limits: Sequence[Limit], run: Run, turns: int, baseline: Baseline | None
) -> RegressionCheck | None:
    if not (limits or baseline):
        return None
    return check_limits(limits, list(map(Scored.of, run.trials)), turns, baseline)


def _with_toolboxes(
    items: list[Item], functions: Toolbox | Iterable[Callable[..., Any]] | None
) -> tuple[list[Item], list[Toolbox | None]]:
    """Return the items as they are offered, and for each the toolbox that runs its calls."""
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


def _judged_run(
    model_info: RunModelInfo,
    trials: Sequence[Trial],
    judge: ProseJudge,
    turns: int,
    *,
    earlier: Sequence[Run],
) -> Run:
    scored = judged(trials, judge)
    return summarise(model_info, scored, turns=turns, first=earlier[0] if earlier else None)


def _unused_name(name: str, runs: Sequence[Run]) -> str:
    return f"{name} ({len(runs) + 1})" if any(run.model["name"] == name for run in runs) else name
