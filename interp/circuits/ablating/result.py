"""`HeadAblation`, the result of `ablate_heads`."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import pandas as pd
import plotly.graph_objects as go

from interp.circuits.ablating.measures import DUE_CALL, FIRST_TOKEN, REPLY, SEPARATION, WRONG_CALL
from interp.circuits.ablating.schema import AblatedMeasure, AblationSettings, HeadAblationData
from interp.circuits.result import Analysis
from interp.errors import check_choices
from interp.probing.intervals import as_number
from interp.reports import Report, Section, add_bars, colour_of, new_figure
from interp.reports.figures import GREY
from interp.reports.intervals import format_interval, points_text

_LABELS = {
    WRONG_CALL: "wrong calls",
    DUE_CALL: "calls that are due",
    SEPARATION: "separation",
    "hallucination": "hallucination",
    "correct_call": "correct calls",
}
_METHODS = {
    FIRST_TOKEN: (
        "A reply counts as a call if its likeliest first token opens one. The separation is the "
        "mean log-odds of a call against a decline where a call is due, less that in the "
        "condition. An ablation that only makes the model keener or slower to call leaves it "
        "unchanged."
    ),
    REPLY: "The model wrote whole replies under the same ablations, and each reply was judged.",
}
_ARMS: tuple[Literal["intact", "ablated", "change", "random", "beyond_random"], ...] = (
    "intact", "ablated", "change", "random", "beyond_random",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class HeadAblation(Analysis):
    """What ablating some heads does to wrong and to correct calls, beside random sets of heads.

    Attributes:
        model: The model whose heads were ablated.
        prompts: The number of items and of groups.
        heads: The layer and number of each given head.
        random_heads: The same for each random set.
        settings: The value that the heads were given, the tokens, the seed and the token limit.
        judge: The name of the judge, if whole replies were judged.
        measures: Each measure in each condition. `to_frame` describes them.
    """

    kind: ClassVar[str] = "circuits.head_ablation"
    _schema: ClassVar[type] = HeadAblationData

    heads: list[list[int]]
    random_heads: list[list[list[int]]]
    settings: AblationSettings
    judge: str | None
    measures: list[AblatedMeasure]

    def to_frame(self) -> pd.DataFrame:
        """List every measure in a table.

        Returns:
            A row for each `reading`, `measure`, `condition` and `arm`, with `value`, `low` and
            `high`. The reading "first token" has the measures "wrong_call", "due_call" and
            "separation", and "reply" has "hallucination" and "correct_call". The arms are "intact",
            "ablated" and "random", which is the mean over the random sets. "change" is ablated
            less intact, and "beyond_random" is ablated less random. Intervals are over tools, and
            leave out the variation between random sets.

        Example:
            ```python
            result.to_frame().query("arm == 'beyond_random'")
            ```
        """
        return pd.DataFrame(
            {"reading": row["reading"], "measure": row["measure"], "condition": row["condition"]}
            | {"arm": arm, **row[arm], "n": row["n"]}
            for row in self.measures
            for arm in _ARMS
        ).astype({"low": float, "high": float})

    def plot(self, reading: Literal["first token", "reply"] | None = None) -> go.Figure:
        """Draw the rates of the intact model, with random heads ablated and with the given ones.

        Args:
            reading: "first token" or "reply". The default is the first that the result has.

        Returns:
            A Plotly figure.

        Raises:
            InterpError: If the result does not have that reading.

        Example:
            ```python
            result.plot("reply").show()
            ```
        """
        (shown,) = check_choices("reading", [reading or self._readings[0]], self._readings)
        rows = [r for r in self.measures if r["reading"] == shown and r["measure"] != SEPARATION]
        labels = [f"{_LABELS[row['measure']]}: {row['condition']}" for row in rows]
        sets = len(rows[0]["random_sets"])
        random = "one random set" if sets == 1 else f"mean of {sets} random sets"
        figure = new_figure("", "Share of items", percent=True)
        for name, intervals, colour in (
            ("intact", [row["intact"] for row in rows], colour_of(0)),
            (random, [row["random"] for row in rows], GREY),
            ("the given heads", [row["ablated"] for row in rows], colour_of(1)),
        ):
            table = pd.DataFrame(intervals, dtype=float)
            add_bars(
                figure, name, labels, table["value"], table["low"], table["high"], colour=colour
            )
        read = "at the first token" if shown == FIRST_TOKEN else "in judged replies"
        return self._titled(figure, f"calls {read}, with {self._subject} ablated")

    @property
    def _readings(self) -> list[str]:
        return list(dict.fromkeys(row["reading"] for row in self.measures))

    @property
    def _subject(self) -> str:
        return "1 head" if len(self.heads) == 1 else f"{len(self.heads)} heads"

    @property
    def _caveat(self) -> str:
        text = (
            'The intervals of "beyond random" are over tools, and leave out the variation between '
            "random sets."
        )
        if any(r["reading"] == REPLY and len(r["random_sets"]) == 1 for r in self.measures):
            text += (
                " Whole replies were judged for only one random set, so their interval is a "
                "comparison with that set alone. Raise reply_sets to compare with more."
            )
        return text

    def _report(self) -> Report:
        names = ", ".join(f"{layer}.{number}" for layer, number in self.heads)
        tokens = (
            "query and closing tokens" if self.settings["position"] == "query" else "last token"
        )
        value = "their means" if self.settings["to"] == "mean" else "zero"
        scope = (
            f"The heads ({names}) were set to {value} at the {tokens} of {self._sample}. Each "
            "random set has as many other heads, from the same layers where possible."
        )
        first = [row for row in self.measures if row["reading"] == self._readings[0]]
        return Report(
            title=f"Ablating {self._subject} of {self.model['name']}",
            finding=[
                *(_sentence(row) for row in first if row["measure"] != SEPARATION),
                scope,
                self._caveat,
            ],
            summary=pd.DataFrame(map(_summary_row, self.measures)),
            sections=[
                Section(f"Read from the {reading}", [_METHODS[reading], self.plot(reading)])  # type: ignore[arg-type]
                for reading in self._readings
            ],
            provenance=self._provenance("heads", "settings", "judge"),
        )


def _sentence(row: AblatedMeasure) -> str:
    intact, ablated = as_number(row["intact"]["value"]), as_number(row["ablated"]["value"])
    sets = row["random_sets"]
    as_far = sum(abs(value - intact) >= abs(ablated - intact) for value in sets)
    verb, them = ("goes", "it") if row["measure"] == "hallucination" else ("go", "them")
    return (
        f"On {row['condition']} items, {_LABELS[row['measure']]} {verb} from {intact:.0%} to "
        f"{ablated:.0%}, which is {points_text(row['beyond_random'])} beyond random heads. "
        f"Random sets that move {them} as far: {as_far} of {len(sets)}."
    )


def _summary_row(row: AblatedMeasure) -> dict[str, str]:
    is_rate = row["measure"] != SEPARATION
    style, beyond = ".0%" if is_rate else ".2f", row["beyond_random"]
    return {
        "reading": row["reading"],
        "measure": _LABELS[row["measure"]],
        "condition": row["condition"],
        "intact": format_interval(row["intact"], style),
        "ablated": format_interval(row["ablated"], style),
        "random": format_interval(row["random"], style),
        "beyond random": points_text(beyond) if is_rate else format_interval(beyond, "+.2f"),
    }
