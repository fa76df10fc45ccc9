"""`LogitLens`, the result of `logit_lens`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.circuits.intervals import interval_of
from interp.circuits.lens.schema import LensCurve, LensData
from interp.circuits.prompt_targets import RANDOM_DRAWS
from interp.circuits.result import Analysis
from interp.circuits.schema import TargetInfo
from interp.errors import check_choices
from interp.reports import Report, Section, add_line, colour_of, new_figure
from interp.reports.figures import GREY, add_curve, heatmap
from interp.reports.intervals import format_interval
from interp.statistics.schema import IntervalLists
from interp.tasks.item import RIGHT_BEHAVIOUR

ALL = "all prompts"

METHOD = (
    "The logit lens reads each layer's output as if that layer were the last. The grey band is the "
    f"control: the range of the same reading for {RANDOM_DRAWS} draws of random tokens."
)

_SUMMARY_ROWS = 8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LogitLens(Analysis):
    """What each layer of a model would output if it were the last.

    Attributes:
        model: The model that was read.
        prompts: The number of prompts and groups, and the token at which they were read.
        target: The number that is followed through the layers.
        seed: The seed that chose the random tokens.
        curves: The readings for "all prompts" and, if the items have several conditions, for each.
        random: The control. For each layer it has the mean, the lowest and the highest reading
            that random tokens give in place of the target's.
    """

    kind: ClassVar[str] = "circuits.lens"
    _schema: ClassVar[type] = LensData

    target: TargetInfo
    seed: int
    curves: dict[str, LensCurve]
    random: IntervalLists

    def to_frame(self) -> pd.DataFrame:
        """List the readings in a table.

        Returns:
            A row for each condition and layer. It has the mean of the target as `value`, with `low`
            and `high`, the `probability` of the target's tokens, and the likeliest token as
            `top_token` with its `top_probability`.

        Example:
            ```python
            lens.to_frame().query("condition == 'near_miss'")
            ```
        """
        return pd.DataFrame(
            {
                "condition": name,
                "layer": layer,
                **interval_of(curve["target"], layer),
                "probability": curve["probability"][layer],
                "top_token": tokens[0]["text"],
                "top_probability": tokens[0]["probability"],
                "n": curve["n"],
            }
            for name, curve in self.curves.items()
            for layer, tokens in enumerate(curve["likeliest"])
        ).astype({"low": float, "high": float})

    def plot(self, conditions: str | Sequence[str] = ()) -> go.Figure:
        """Draw the target by layer, over the range of random tokens.

        Args:
            conditions: The conditions that each get a line. By default one line shows all prompts.

        Returns:
            A Plotly figure.

        Raises:
            InterpError: If the result does not have one of the conditions.

        Example:
            ```python
            lens.plot(["control", "no_tool"]).show()
            ```
        """
        names = check_choices("condition", conditions, self.curves)
        curves = {f"{name} (n = {self.curves[name]['n']})": name for name in names}
        return self._figure(
            {label: self.curves[name]["target"] for label, name in curves.items()}
            or {"target": self.curves[ALL]["target"]},
            [colour_of(name) for name in names] if set(names) <= RIGHT_BEHAVIOUR.keys() else [],
        )

    def _gaps(self) -> go.Figure:
        """The conditions as a heatmap, since in most layers their lines would hide each other."""
        table = pd.DataFrame({name: c["target"]["value"] for name, c in self.curves.items()})
        gaps = table.drop(columns=ALL).sub(table[ALL], axis=0).T
        reach = float(gaps.abs().max(axis=None)) or 1.0
        figure = heatmap(gaps, "Layer", "Gap", limits=(-reach, reach))
        figure.update_layout(height=figure.layout.height + 80)
        return self._titled(figure, f"each condition's gap from the mean of {self.target['name']}")

    def _figure(self, curves: dict[str, IntervalLists], colours: Sequence[str] = ()) -> go.Figure:
        figure = new_figure("Layer", self.target["name"].removeprefix("the "))
        random, layers = self.random, range(len(self.random["value"]))
        ends = random["low"], random["high"]
        add_line(figure, "random tokens", layers, random["value"], *ends, colour=GREY, dash="dot")
        for number, (name, curve) in enumerate(curves.items()):
            add_curve(figure, name, curve, colour=colours[number] if colours else colour_of(number))
        figure.update_xaxes(dtick=1 + len(layers) // 16, range=[-0.5, len(layers) - 0.5])
        return self._titled(figure, f"logit lens on {self.target['name']}")

    def _clear_from(self) -> int | None:
        """The layer from which the target stays on one side of every random draw, if any."""
        curve, random = self.curves[ALL]["target"], self.random
        sides = []
        for layer, (lowest, highest) in enumerate(zip(random["low"], random["high"], strict=True)):
            value, low, high = interval_of(curve, layer).values()
            ends = pd.Series([value, low, high], dtype=float)
            sides.append(int(ends.min() > highest) - int(ends.max() < lowest))
        return _last_run(sides) if sides[-1] else None

    def _settles_at(self) -> int:
        """The layer from which the target keeps the sign that it has at the end."""
        signs = [(value or 0) > 0 for value in self.curves[ALL]["target"]["value"]]
        return _last_run(signs)

    def _finding(self) -> Iterator[str]:
        final = {
            name: format_interval(interval_of(curve["target"], -1), "+.2f")
            for name, curve in self.curves.items()
        }
        sentences = [f"At the last layer, {self.target['name']} is {final.pop(ALL)}."]
        if self.target["against"]:
            sentences.append(f"It has that sign from layer {self._settles_at()} on.")
        if (layer := self._clear_from()) is None:
            sentences.append(
                "It ends within the range of random tokens, so read the lens with care."
            )
        else:
            sentences.append(f"It leaves the range of random tokens at layer {layer}.")
        yield " ".join(sentences)
        if final:
            yield f"It is {', '.join(f'{value} for {name}' for name, value in final.items())}."

    def _table(self, name: str) -> pd.DataFrame:
        curve = self.curves[name]
        return pd.DataFrame(
            {
                "layer": layer,
                "target": format_interval(interval_of(curve["target"], layer), "+.2f"),
                "likeliest tokens": ", ".join(
                    f"{token['text']!r} {token['probability']:.0%}" for token in tokens[:3]
                ),
            }
            for layer, tokens in enumerate(curve["likeliest"])
        )

    def _report(self) -> Report:
        table = self._table(ALL)
        step = -(-len(table) // _SUMMARY_ROWS)
        return Report(
            title=f"Logit lens of {self.model['name']} on {self._sample}",
            finding=list(self._finding()),
            summary=table[::-step][::-1],
            sections=[
                Section("Across the layers", [METHOD, self.plot()]),
                *([Section("By condition", [self._gaps()])] if len(self.curves) > 1 else []),
                *(Section(f"Each layer: {name}", [self._table(name)]) for name in self.curves),
            ],
            provenance=self._provenance("target", "seed"),
        )


def _last_run(values: Sequence[int]) -> int:
    """The index from which every value equals the last."""
    return max((at + 1 for at, value in enumerate(values) if value != values[-1]), default=0)
