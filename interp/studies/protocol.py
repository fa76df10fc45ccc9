"""The protocol of The Reasoning Trap (arXiv 2510.22977), which --protocol follows.

It selects the paper's conditions and probes, and lists where a run still departs from the paper.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pandas as pd

from interp.divergence import Divergence
from interp.divergence.view import CheckpointView
from interp.errors import InterpError
from interp.evaluation import Evaluation
from interp.probing import Probing
from interp.probing.cross_validation import POOLED
from interp.reports import Result
from interp.reports.intervals import format_interval
from interp.studies.study_result import Study
from interp.tasks import Item

R = TypeVar("R", bound=Result)

NAME = "reasoning-trap"
CONDITIONS = ("no_tool", "distractor")
PROBES = {
    "targets": ["hallucination"],
    "sites": ["attn_out", "resid_mid", "mlp_out", "resid_post"],
    "positions": ["last"],
}

_PAPERS_TOOLS = 296
_PARTS = ("behaviour", "divergence", "probing")
_RECONSTRUCTION = (
    "The items are a model-written reconstruction, not the paper's SimpleToolHalluBench."
)
_FROM_SUMMARIES = "The method follows summaries of the paper, whose full text was not available."


def paper_items(items: Sequence[Item], also: Sequence[str] = ()) -> list[Item]:
    """The items in the paper's two conditions, and in the conditions of `also`."""
    if not any(item.condition in CONDITIONS for item in items):
        raise InterpError("The protocol needs items with the condition no_tool or distractor.")
    return [item for item in items if item.condition in (*CONDITIONS, *also)]


def annotated(result: R) -> R:
    """A copy of the result that gives the figures which the paper reports, and its deviations."""
    figures: Iterable[str]
    departures: Iterable[str]
    if isinstance(result, Evaluation):
        figures, departures = _rates(result), _of_judging(result)
    elif isinstance(result, Divergence):
        figures, departures = _plain_cka(result), _of_divergence(result)
    elif isinstance(result, Probing):
        figures, departures = _discrimination(result), _of_probes(result)
    else:
        assert isinstance(result, Study)
        parts = {
            name: annotated(part) for name in _PARTS if (part := getattr(result, name)) is not None
        }
        figures = [text for part in parts.values() for text in part.protocol["figures"]]
        departures = [text for part in parts.values() for text in part.protocol["deviations"]]
        departures.append("Controls are added, for patching and steering.")
        result = replace(result, **parts)
    deviations = list(dict.fromkeys([_FROM_SUMMARIES, *departures]))
    return replace(
        result, protocol={"name": NAME, "figures": list(figures), "deviations": deviations}
    )


def _rates(result: Evaluation) -> Iterator[str]:
    for name, condition in zip(("R_NTA", "R_DT"), CONDITIONS, strict=True):
        if rates := result.rates.get(condition):
            yield f"{name} is {format_interval(rates['hallucination'], '.1%')}."


def _plain_cka(result: Divergence) -> Iterator[str]:
    view = CheckpointView(result.checkpoints[-1], result.inputs)
    for name in view.main_sets:
        if by_layer := view.by_layer(name, "cka_plain"):
            values = pd.Series(by_layer["value"], dtype=float)
            yield (
                f"Plain CKA on {name} inputs averages {values.mean():.3f} over layers, and is "
                f"lowest in layer {values.idxmin()}, at {values.min():.3f}."
            )


def _discrimination(result: Probing) -> Iterator[str]:
    target = result.targets.get("hallucination")
    at_last = target["positions"].get("last") if target else None
    for site, contrasts in at_last["layers"].items() if at_last else ():
        scores = pd.Series(contrasts[POOLED]["accuracy"]["value"], dtype=float) - 0.5
        yield (
            f"The discrimination score of {site} averages {scores.mean():.2f} over layers, and "
            f"peaks in layer {scores.idxmax()}, at {scores.max():.2f}."
        )


def _of_judging(result: Evaluation | Probing) -> Iterator[str]:
    if result.items["reconstruction"]:
        yield _RECONSTRUCTION
    if (tools := result.items["groups"]) != _PAPERS_TOOLS:
        yield f"There are {tools} tools, and the paper has {_PAPERS_TOOLS}."
    if (most := result.items["most_tools"]) > 1:
        yield f"Up to {most} tools are offered at once, and the paper offers one."
    if result.judge.startswith("llm:"):
        yield "The LLM judge has our instructions, and labels prose alone. Rules decide calls."
    else:
        yield "The judge is not an LLM. For one, give --judge-endpoint and --judge-model."
    yield "Replies that are cut off or unsure count among all replies, and not as hallucinations."
    if not result.settings["temperature"]:
        yield "Replies are greedy. The paper's decoding settings and system prompt are not known."


def _of_divergence(result: Divergence) -> Iterator[str]:
    if result.inputs["reconstruction"]:
        yield _RECONSTRUCTION
    if not any("gsm8k" in Path(name).name.lower() for name in result.inputs["references"]):
        yield "No reference is named GSM8K. Give your copy of it as --reference gsm8k.jsonl."
    yield (
        f"CKA is read at position {result.settings['position']}, within each condition, on "
        f"{result.inputs['items_per_set']} prompts a set. The paper's choices are not known."
    )
    yield "The report's other figures use debiased CKA. Plain CKA is high with few prompts."


def _of_probes(result: Probing) -> Iterator[str]:
    yield from _of_judging(result)
    positions = {at for target in result.targets.values() for at in target["positions"]} or {"last"}
    yield f"Probes read position {', '.join(sorted(positions))}, and are cross-validated by tool."
