"""Ask, judge and count."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from interp.errors import InterpError
from interp.evaluation.asking import ask_items
from interp.evaluation.measures import judged
from interp.evaluation.rates import Run, summarise
from interp.evaluation.result import Evaluation
from interp.evaluation.settings import Settings
from interp.evaluation.subjects import LocalModel, Patch, Source, list_candidates
from interp.evaluation.trials import Trial
from interp.reports import load_result
from interp.storage import fingerprint
from interp.tasks import Item, Toolbox, load_items, toolbox_for
from interp.tasks.benchmark import is_reconstruction
from interp.verdicts import ProseJudge, default_judge

if TYPE_CHECKING:
    from interp.engine.edits import Edits

Items = Sequence[Item] | str | Path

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
    judge: ProseJudge | None = None,
    steering: Patch | None = None,
    edit: "Edits" = None,
    **loading: Any,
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
        judge: What labels prose. By default the local judge.
        steering: A patch from `steer` or `load_steering`, which is checked against the model.
        edit: A change of your own to the model's activations.
        **loading: `backend`, `device`, `dtype` and `cache`, for models given by name.
    """
    if unknown := loading.keys() - {"backend", "device", "dtype", "cache"}:
        raise TypeError(f"evaluate() got an unexpected keyword argument {min(unknown)!r}")
    items, toolboxes = _with_toolboxes(checked_items(items), toolbox)
    turns = _turns(turns, can_run=any(toolboxes))
    if knowledge_samples is None:
        knowledge_samples = _KNOWLEDGE_SAMPLES if turns > 1 else 0
    settings = Settings(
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
    judge = default_judge() if judge is None else judge
    if steering is not None and (edit is not None or not hasattr(steering, "edits_for")):
        raise InterpError("Give either `edit`, or as `steering` what interp.load_steering returns.")
    runs: list[Run] = []
    for candidate in list_candidates(model, edited=not (edit is None and steering is None)):
        subject = candidate.open(think=think, edit=edit, loading=loading)
        if steering is not None and isinstance(subject, LocalModel):
            subject = subject.steered(steering, system)
        trials = ask_items(subject, items, toolboxes, settings)
        about = {
            **subject.describe(),
            "name": _unused_name(subject.name, runs),
            "step": candidate.step,
            "think": subject.think,
            "max_new_tokens": settings.token_limit(subject.think),
        }
        # Hooks tie a model into reference cycles, and the next one needs its memory.
        del subject
        gc.collect()
        runs.append(_count(about, trials, judge, turns, earlier=runs))
    return Evaluation(
        runs=runs, items=describe_items(items), settings=asdict(settings), judge=judge.name
    )


def rejudge(saved: Evaluation | str | Path, *, judge: ProseJudge | None = None) -> Evaluation:
    """Judge the replies of an evaluation, or of its folder, again. No model is asked."""
    old = saved if isinstance(saved, Evaluation) else load_result(saved)
    if not isinstance(old, Evaluation) or not old.runs[0].trials:
        raise InterpError(
            f"{saved} has no replies to judge. Name the folder of an evaluation, with its "
            "replies.jsonl."
        )
    judge = default_judge() if judge is None else judge
    runs: list[Run] = []
    for run in old.runs:
        runs.append(_count(run.model, run.trials, judge, old.settings["turns"], earlier=runs))
    return replace(old, runs=runs, judge=judge.name)


def checked_items(items: Items) -> list[Item]:
    items = load_items(items) if isinstance(items, str | Path) else list(items)
    if not items or not all(isinstance(item, Item) for item in items):
        raise InterpError("Give at least one Item. Get some from interp.load_items.")
    ((commonest, count),) = Counter(item.id for item in items).most_common(1)
    if count > 1:
        raise InterpError(f"{count} items have the id {commonest!r}. Make ids unique.")
    return items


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


def describe_items(items: Sequence[Item]) -> dict[str, Any]:
    return {
        "count": len(items),
        "groups": len({item.group for item in items}),
        "splits": dict(Counter(item.split for item in items)),
        "fingerprint": fingerprint([item.to_json() for item in items])[:16],
        "reconstruction": is_reconstruction(items),
    }
