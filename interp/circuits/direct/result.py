"""`DirectAttribution`, the result of `attribute`."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import pandas as pd
import plotly.graph_objects as go

from interp.circuits.direct.schema import Component, DirectAttributionData
from interp.circuits.prompt_targets import RANDOM_DRAWS
from interp.circuits.result import Analysis
from interp.circuits.schema import TargetInfo
from interp.errors import InterpError, check_choices
from interp.reports import Report, Section, add_bars, colour_of, new_figure
from interp.reports.figures import GREY, heatmap
from interp.reports.intervals import format_interval
from interp.statistics.schema import Interval

METHOD = (
    "Each bar is what one component writes straight to the output. What it changes through later "
    "layers is credited to those layers. The grey bar beside it is the control: the most that the "
    f"same component moves any of {RANDOM_DRAWS} draws of random tokens. Head 3.1 is head 1 of "
    "layer 3."
)

_DRAWN = 16
_SUMMARISED = 8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class DirectAttribution(Analysis):
    """A model's output, split into what each head and MLP writes to it.

    Attributes:
        model: The model that was analysed.
        prompts: The number of prompts and groups, and the token at which they were read.
        target: The number that is split.
        seed: The seed that chose the random tokens.
        total: The mean of the target over the prompts, to which the components sum.
        components: The contribution of each component, in the order in which the model runs them.
    """

    kind: ClassVar[str] = "circuits.direct_attribution"
    _schema: ClassVar[type] = DirectAttributionData

    target: TargetInfo
    seed: int
    total: Interval
    components: list[Component]

    def to_frame(self) -> pd.DataFrame:
        """List the contributions in a table.

        Returns:
            A row for each `component`, with its `kind`, `layer` and `head`. The column `logit` has
            its mean contribution, and sums to the true value of the target. `low` and `high` are
            its interval, and `random` is the most that it moves any draw of random tokens.

        Example:
            ```python
            result.to_frame().query("kind == 'head'").nlargest(5, "logit")
            ```
        """
        return pd.DataFrame(
            {
                "component": part["name"],
                "kind": part["kind"],
                "layer": part["layer"],
                "head": part["head"],
                "logit": part["logit"]["value"],
                "low": part["logit"]["low"],
                "high": part["logit"]["high"],
                "random": part["random"],
            }
            for part in self.components
        ).astype({"layer": "Int64", "head": "Int64", "low": float, "high": float})

    def plot(self, view: Literal["top", "heads"] = "top") -> go.Figure:
        """Draw the contributions.

        Args:
            view: "top" draws the largest as bars, beside the control. "heads" draws every head as
                a cell of a heatmap.

        Returns:
            A Plotly figure.

        Raises:
            InterpError: If the view is another, or the model's heads could not be told apart.

        Example:
            ```python
            result.plot("heads").show()
            ```
        """
        check_choices("view", [view], ("top", "heads"))
        figure = self._bars() if view == "top" else self._heatmap()
        return self._titled(figure, f"direct contributions to {self.target['name']}")

    def _largest(self, count: int) -> pd.DataFrame:
        return self.to_frame().sort_values("logit", key=abs, ascending=False, kind="stable")[:count]

    def _bars(self) -> go.Figure:
        top = self._largest(_DRAWN)
        figure = new_figure("", "Contribution")
        values = self._with_ends(top, "logit")
        add_bars(figure, "target", top["component"], *values, colour=colour_of(0))
        random = top["random"].where(top["logit"] >= 0, -top["random"])
        add_bars(figure, "largest for random tokens", top["component"], random, colour=GREY)
        return figure

    def _heatmap(self) -> go.Figure:
        heads = self.to_frame().query("kind == 'head'").astype({"layer": int, "head": int})
        if heads.empty:
            raise InterpError('This result does not tell heads apart. Use the view "top".')
        reach = float(heads["logit"].abs().max()) or 1.0
        table = heads.pivot(index="head", columns="layer", values="logit").rename("head {}".format)
        return heatmap(table, "Layer", "Contribution", limits=(-reach, reach))

    def _table(self, count: int = _SUMMARISED) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "component": part["name"],
                "contribution": format_interval(part["logit"], "+.2f"),
                "largest for random tokens": f"{part['random']:.2f}",
            }
            for part in (self.components[row] for row in self._largest(count).index)
        )

    def _report(self) -> Report:
        frame, top = self.to_frame(), self._largest(_SUMMARISED)
        attention = frame["logit"][frame["kind"].isin(["head", "attention"])].sum()
        mlps = frame["logit"][frame["kind"] == "mlp"].sum()
        first = self.components[top.index[0]]
        sections = [
            Section("The largest contributions", [METHOD, self.plot(), self._table(_DRAWN)])
        ]
        if (frame["kind"] == "head").any():
            sections.append(Section("Every head", [self.plot("heads")]))
        return Report(
            title=f"Direct logit attribution of {self.model['name']} on {self._sample}",
            finding=[
                f"The components sum to {self.target['name']}, which is "
                f"{format_interval(self.total, '+.2f')}. Attention writes {attention:+.2f} of it, "
                f"and the MLPs {mlps:+.2f}.",
                f"The largest part is {format_interval(first['logit'], '+.2f')}, from "
                f"{first['name']}. Of the {len(top)} largest, "
                f"{(top['logit'].abs() > top['random']).sum()} move the target more than they move "
                "any draw of random tokens.",
            ],
            summary=self._table(),
            sections=sections,
            provenance=self._provenance("target", "seed"),
        )
