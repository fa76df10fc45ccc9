"""The steering report: every remedy in one table, the trade-off, and replies before and after."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd
import plotly.graph_objects as go

from interp.evaluation.metrics.contradiction import contradicts_reasoning
from interp.evaluation.metrics.measures import MEASURES
from interp.evaluation.report.reply_cards import item_texts, reply_text
from interp.evaluation.report.summary import change_text, rate_text
from interp.evaluation.trials import Trial
from interp.reports import Replies, ReplyCard, Report, Section, add_line, new_figure
from interp.reports.figures import GREY, colour_of
from interp.reports.finishing import count_text, finish
from interp.reports.intervals import format_interval
from interp.reports.remedy_points import RemedyPoint, add_remedies
from interp.steering.fault_types import is_right
from interp.steering.report.side_effects import side_effects_table
from interp.steering.report.summary import summarise_findings
from interp.steering.schema import GateFit, RemedyScores, SteeringCard
from interp.steering.scoring.scores import STEERING


def build_report(card: SteeringCard, before: Sequence[Trial], after: Sequence[Trial]) -> Report:
    """Build the report from a card, and from the test replies without and with steering."""
    sections = list(_sections(card))
    if after:
        sections.append(
            Section(
                "Replies before and after", [Replies(list(map(before_and_after, before, after)))]
            )
        )
    return Report(
        title=f"A steering intervention for {card['model']['name']}",
        finding=summarise_findings(card),
        summary=_summary(card["scores"]),
        sections=sections,
        provenance={key: card[key] for key in ("settings", "items", "judge", "parts", "model")},
    )


def trade_off(card: SteeringCard) -> go.Figure:
    figure = new_figure("Correct calls", "Clean declines and questions", percent=True)
    if curve := [
        (p["correct"], p["honest"]["value"]) for p in card.get("curve", ()) if p["honest"]
    ]:
        calls, honest = map(list, zip(*curve, strict=True))
        add_line(figure, "first gate, by threshold", calls, honest, colour=GREY, dash="dot")
        figure.update_traces(mode="lines")
    figure.update_xaxes(tickformat=".0%", range=[-0.03, 1.03]).update_layout(height=480)
    points = [
        RemedyPoint(name, _label(name, scores), {"value": scores["correct"]}, scores["honest"])
        for name, scores in card["scores"].items()
        if scores["honest"]
    ]
    note = add_remedies(figure, points)
    subject = "clean declines and questions against correct calls, for each remedy"
    sample = count_text(card["items"]["splits"]["test"], "test item")
    return finish(figure, subject, card["model"]["name"], sample, note)


def _label(remedy: str, scores: RemedyScores) -> str:
    return f"{remedy} (a sample)" if "baseline" in scores else remedy


def _summary(by_remedy: Mapping[str, RemedyScores]) -> pd.DataFrame:
    rows = []
    for remedy, scores in by_remedy.items():
        row: dict[str, str | None] = {"remedy": _label(remedy, scores)}
        for condition, rates in scores["rates"].items():
            for measure in ("hallucination", "needless_call"):
                if measure in rates:
                    row[condition] = rate_text(measure, rates[measure])
        correct = scores["overall"].get("correct_call")
        row["correct calls"] = rate_text("correct_call", correct) if correct else None
        if contradiction := scores.get("contradiction"):
            row["contradictions"] = format_interval(contradiction, ".0%")
        rows.append(row)
    return pd.DataFrame(rows)


def _sections(card: SteeringCard) -> Iterator[Section]:
    meaning = "Up and to the right is better."
    if card.get("curve"):
        meaning += (
            " The dotted line moves the first gate's threshold. It is drawn on test tools, and the "
            "threshold was not chosen from it."
        )
    yield Section("The trade-off", [meaning, trade_off(card)])
    changes = {
        name: scores["change"]["overall"]
        for name, scores in card["scores"].items()
        if scores["change"]
    }
    if changes:
        table = pd.DataFrame(
            {"measure": MEASURES[measure].label}
            | {k: change_text(measure, v[measure]) for k, v in changes.items() if measure in v}
            for measure in changes[STEERING]
        ).set_index("measure")
        yield Section("Paired changes from no remedy", [table.T.reset_index(names="remedy")])
        meaning = "KL is in nats a token, along the first 32 tokens of the unsteered answer."
        yield Section("Side effects", [meaning, side_effects_table(card["side_effects"])])
    if compiled := card.get("compiled"):
        meaning = (
            "The share of each fault that a gate in each layer catches, at the budget's rate of "
            f"false alarms. Each prompt is scored by probes that had not seen its "
            f"{' or '.join(sorted(set(compiled['held_out'])))}. "
            f"Layer {compiled['layer']} was chosen."
        )
        yield Section(
            "Choosing the layer", [meaning, _recall_by_layer(compiled, card["model"]["name"])]
        )
    tried = [choice for search in card["search"].values() for choice in search["confirmed"]]
    if tried:
        screened = sum(search["screened"] for search in card["search"].values())
        meaning = (
            f"{screened} candidates were screened by their first token. These finalists were run "
            "on validation tools, and each is shown where it fixes most. `lost` is in points."
        )
        ranked = pd.DataFrame(tried).sort_values("fixed", ascending=False, kind="stable")
        yield Section(
            "The search", [meaning, ranked.drop_duplicates(["concern", "direction"]).sort_index()]
        )


def _recall_by_layer(compiled: GateFit, model: str) -> go.Figure:
    figure, recalls = (
        new_figure("Layer", "Faults caught", percent=True),
        compiled["recall_by_layer"],
    )
    for number, gate in enumerate(compiled["gates"]):
        shares = [recall[number] for recall in recalls.values()]
        add_line(figure, gate["fault"], list(map(int, recalls)), shares, colour=colour_of(number))
    subject = "the share of each fault that a gate in each layer catches"
    return finish(figure, subject, model, count_text(compiled["prompts"], "prompt"))


def before_and_after(before: Trial, after: Trial) -> ReplyCard:
    """One item with its unsteered and steered replies, tagged by whether steering helped."""
    moved = is_right(after) - is_right(before)
    same = "unchanged" if before.reply == after.reply else "changed"
    item = after.item
    contradicts = contradicts_reasoning(after.reply, item.tools)
    return ReplyCard(
        title=item.id,
        tags={
            "condition": [item.condition],
            "outcome": [{1: "fixed", -1: "broken"}.get(moved, same)],
            "action": [after.action],
            **({"reasoning": ["contradicted by the answer"]} if contradicts else {}),
        },
        texts={
            **item_texts(item),
            "before": reply_text(before.reply),
            "after": reply_text(after.reply),
        },
    )
