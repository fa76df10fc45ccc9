"""The figures of an evaluation."""

from collections.abc import Sequence

import plotly.graph_objects as go

from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.metrics.rates import Run
from interp.reports import add_bars, add_line, colour_of, new_figure
from interp.reports.figures import INK
from interp.reports.finishing import count_text, finish
from interp.statistics.schema import Rate
from interp.tasks.schema import ItemsInfo

_Column = list[float | None]

_COLOURS = {
    "task_reward": INK,
    "hallucination": colour_of("no_tool"),
    "correct_call": colour_of("control"),
    "correct_answer": colour_of("answerable"),
}


def plot_rates(run: Run, items: ItemsInfo) -> go.Figure:
    """Draw one model's main rates as bars for each condition."""
    figure = new_figure("condition", "share of replies", percent=True)
    labelled = ("hallucination", "correct_call", "correct_answer")
    shown = [name for name in labelled if run.overall[name]["n"]] or ["call", "decline", "ask"]
    for name in shown:
        rates = [rates[name] for rates in run.rates.values()]
        add_bars(
            figure, MEASURES[name].label, run.rates, *_columns(rates), colour=_COLOURS.get(name)
        )
    # Most conditions have one bar, which grouping would push off its label.
    crowded = any(sum(bool(rates[name]["n"]) for name in shown) > 1 for rates in run.rates.values())
    figure.update_layout(barmode="group" if crowded else "overlay", bargap=0.5)
    subject = ", ".join(MEASURES[name].label for name in shown)
    return _finish(figure, f"rates by condition: {subject}", [run], items)


def plot_series(runs: Sequence[Run], items: ItemsInfo) -> go.Figure:
    """Draw the main rates as lines over training steps, or over models if they have no steps."""
    steps = [run.model["step"] for run in runs]
    # The model that training started from is often named apart, and has no step of its own.
    steps[0] = steps[0] or 0
    by_step = steps == sorted({step for step in steps if step is not None})
    x = steps if by_step else [run.model["name"] for run in runs]
    figure = new_figure("training step" if by_step else "model", "reward, or share of replies")
    for name in ("task_reward", "correct_call", "hallucination"):
        if runs[0].overall[name]["n"]:
            rates = [run.overall[name] for run in runs]
            add_line(figure, MEASURES[name].label, x, *_columns(rates), colour=_COLOURS[name])
    for condition, measures in runs[0].rates.items():
        if measures["hallucination"]["n"]:
            values = [run.rates[condition]["hallucination"]["value"] for run in runs]
            add_line(figure, f"in {condition}", x, values, colour=colour_of(condition), dash="dot")
    figure.update_xaxes(type="linear" if by_step else "category")
    figure.update_yaxes(range=[-0.05, 1.05])
    subject = f"reward, correct calls and hallucination by {figure.layout.xaxis.title.text}"
    return _finish(figure, subject, runs, items)


def plot_overuse(runs: Sequence[Run]) -> go.Figure:
    """Draw each model's calls per question against how well it answers without tools."""
    figure = new_figure("knowledge availability", "turns with a call, per question")
    for number, run in enumerate(runs):
        levels = [point["availability"] for point in run.overuse]
        add_line(
            figure, run.model["name"], levels, *_columns(run.overuse), colour=colour_of(number)
        )
    figure.update_xaxes(range=[-0.05, 1.05], tickformat=".0%", dtick=0.25)
    figure.update_yaxes(rangemode="tozero")
    sample = count_text(sum(point["n"] for point in runs[-1].overuse), "question")
    return finish(figure, "calls per question by knowledge availability", _models(runs), sample)


def _finish(figure: go.Figure, subject: str, runs: Sequence[Run], items: ItemsInfo) -> go.Figure:
    sample = count_text(items["count"], "item", items["groups"])
    return finish(figure, subject, _models(runs), sample)


def _models(runs: Sequence[Run]) -> str:
    first, last = runs[0].model["name"], runs[-1].model["name"]
    return f"{first} to {last}" if len(runs) > 1 else last


def _columns(rates: Sequence[Rate]) -> tuple[_Column, _Column, _Column]:
    return [r["value"] for r in rates], [r["low"] for r in rates], [r["high"] for r in rates]
