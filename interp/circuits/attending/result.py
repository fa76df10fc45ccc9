"""`Attention`, the result of `attention`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from interp.circuits.attending.schema import FIRST, OTHER, AttentionData, SpanAttention
from interp.circuits.intervals import interval_of
from interp.circuits.result import Analysis
from interp.errors import check_choices
from interp.reports import Report, Section, add_bars, colour_of, new_figure
from interp.reports.figures import GREY, heatmap
from interp.reports.intervals import format_interval
from interp.statistics.schema import Interval

METHOD = (
    "Each head divides its attention among the tokens. The control is even attention, which gives "
    "a span the share that its length alone would earn. Heads with nothing to read usually rest on "
    "the first token. A span's top head is chosen on these same prompts, so confirm it on others."
)

_MOST_HEATMAPS = 12


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Attention(Analysis):
    """The share of each head's attention that goes to each span of the prompt.

    Attributes:
        model: The model that was analysed.
        prompts: The number of prompts and groups, and the token whose attention was read.
        layers: The layers that have attention heads.
        spans: The shares for each span that any prompt has, by its name.
    """

    kind: ClassVar[str] = "circuits.attention"
    _schema: ClassVar[type] = AttentionData

    layers: list[int]
    spans: dict[str, SpanAttention]

    def to_frame(self) -> pd.DataFrame:
        """List the shares in a table.

        Returns:
            A row for each span, layer and head. It has the mean share of the head's attention as
            `value`, with `low` and `high`. `even` is the share that even attention would give the
            span, and `n` is the number of prompts that have it.

        Example:
            ```python
            result.to_frame().query("span == 'tool.description'").nlargest(5, "value")
            ```
        """
        return pd.DataFrame(
            {"span": name, "layer": layer, "head": head, **interval_of(shares, head)}
            | {"even": span["even"], "n": span["n"]}
            for name, span in self.spans.items()
            for layer, shares in zip(self.layers, span["heads"], strict=True)
            for head in range(len(shares["value"]))
        ).astype({"low": float, "high": float})

    def plot(self, span: str | None = None) -> go.Figure:
        """Draw the attention to every span, or to one span from every head.

        Args:
            span: The span to draw as a heatmap of heads. Without one, each span gets bars for its
                top head, the mean of all heads and the control.

        Returns:
            A Plotly figure.

        Raises:
            InterpError: If the result does not have that span.

        Example:
            ```python
            result.plot("query").show()
            ```
        """
        subject = f"attention from the {self.prompts['position']} token to"
        if span is None:
            return self._titled(self._bars(), f"{subject} each span")
        check_choices("span", [span], self.spans)
        table = pd.DataFrame(self._shares(span).T, columns=self.layers).rename("head {}".format)
        figure = heatmap(table, "Layer", "Share", limits=(0, float(table.max().max()) or 1))
        return self._titled(figure, f"{subject} {span}")

    def _shares(self, span: str) -> np.ndarray:
        return np.array([layer["value"] for layer in self.spans[span]["heads"]], dtype=float)

    def _top_head(self, span: str) -> tuple[str, Interval]:
        shares = self._shares(span)
        row, head = map(int, np.unravel_index(np.nanargmax(shares), shares.shape))
        return f"head {self.layers[row]}.{head}", interval_of(self.spans[span]["heads"][row], head)

    def _bars(self) -> go.Figure:
        figure = new_figure("", "Share of attention", percent=True)
        series = {
            "top head": [self._top_head(name)[1] for name in self.spans],
            "mean of all heads": [span["mean"] for span in self.spans.values()],
        }
        for number, (name, intervals) in enumerate(series.items()):
            values = self._with_ends(pd.DataFrame(intervals, dtype=float))
            add_bars(figure, name, self.spans, *values, colour=colour_of(number))
        even = [span["even"] for span in self.spans.values()]
        add_bars(figure, "even attention", self.spans, even, colour=GREY)
        return figure

    def _report(self) -> Report:
        rows = {
            name: {
                "span": name,
                "prompts": span["n"],
                "even attention": f"{span['even']:.1%}",
                "mean of all heads": format_interval(span["mean"], ".1%"),
                "top head": self._top_head(name)[0],
                "its share": format_interval(self._top_head(name)[1], ".0%"),
            }
            for name, span in self.spans.items()
        }
        ranked = sorted(self.spans, key=lambda name: -self._shares(name).mean())
        # The first token and the template's text get most attention in any model.
        telling = [n for n in ranked if n not in (FIRST, OTHER) and not n.startswith("0: ")]
        finding = [
            f"On average the heads give {row['mean of all heads']} of their attention to the span "
            f'"{row["span"]}", where even attention would give {row["even attention"]}. The most '
            f"comes from {row['top head']}, with {row['its share']}."
            for row in (rows[name] for name in (telling or ranked)[:2])
        ]
        return Report(
            title=f"Attention in {self.model['name']} on {self._sample}",
            finding=finding,
            summary=pd.DataFrame(list(rows.values())),
            sections=[
                Section("Each span", [METHOD, self.plot()]),
                Section("Each head", [self.plot(name) for name in ranked[:_MOST_HEATMAPS]]),
            ],
            provenance=self._provenance(),
        )
