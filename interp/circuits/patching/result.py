"""`ComponentEffects`, the result of `attribution_patching` and `compare_components`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import pandas as pd
import plotly.graph_objects as go
import torch
from torch import Tensor

from interp.circuits.arguments import check_count
from interp.circuits.patching import report
from interp.circuits.patching.confirming import towards_source
from interp.circuits.patching.effects import ESTIMATES
from interp.circuits.patching.schema import ComponentEffectsData, Confirmation, EffectSettings
from interp.circuits.result import Analysis
from interp.circuits.schema import TargetInfo
from interp.engine.schema import ModelInfo
from interp.errors import InterpError, check_choices
from interp.reports import Report
from interp.statistics.schema import Interval
from interp.storage.tensor_files import read_tensor_file, write_tensor_file

_FILE, _FILE_KIND = "estimates.safetensors", "table of estimates"
_KINDS = ("head", "neuron", "mlp")
_KEYS = ["kind", "layer", "number"]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ComponentEffects(Analysis):
    """The effect of patching each head, neuron and MLP from a source run into a destination run.

    Attributes:
        model: The model that was patched. Of two checkpoints, it is the base.
        prompts: The number of pairs and groups, and the token at which they were read.
        tuned: The checkpoint that the patches came from, if two were compared.
        target: The number on which effects are measured.
        settings: The tokens that were patched, and how components were chosen.
        estimated_on: The number of pairs behind the estimates.
        gap: On those pairs, the mean of the target on the source less that on the destination.
        estimates: The estimate of every component. `to_frame` describes the columns.
        confirmation: The results of real patching, unless `confirm` was 0.
    """

    kind: ClassVar[str] = "circuits.component_effects"
    _schema: ClassVar[type] = ComponentEffectsData

    tuned: ModelInfo | None
    target: TargetInfo
    settings: EffectSettings
    estimated_on: int
    gap: Interval
    estimates: pd.DataFrame
    confirmation: Confirmation | None

    def to_frame(self) -> pd.DataFrame:
        """List every component in a table.

        Returns:
            A row for each `component`, with its `kind` ("head", "neuron" or "mlp"), `layer` and
            `number`. Its `estimate` has the interval `low` to `high`. `at_query` and `at_last` are
            the parts of the estimate that arise at the query's tokens and at the last token. A
            component that was patched for real also has `exact`, `exact_low` and `exact_high`, and
            `chosen` says whether it is a "top" or a "random" one.

        Example:
            ```python
            result.to_frame().query("kind == 'head'").nlargest(5, "estimate")
            ```
        """
        confirmed = self.confirmation["components"] if self.confirmation else []
        exact = pd.DataFrame(
            [
                (c["kind"], c["layer"], c["number"], c["chosen"], *c["exact"].values())
                for c in confirmed
            ],
            columns=[*_KEYS, "chosen", "exact", "exact_low", "exact_high"],
        ).astype(
            dict.fromkeys(["exact", "exact_low", "exact_high"], float)
            | {"layer": int, "number": int}
        )
        table = self.estimates.merge(exact, how="left", on=_KEYS)
        table.insert(0, "component", list(map(_name, *(table[key] for key in _KEYS))))
        return table

    def top_heads(self, count: int = 10) -> list[tuple[int, int]]:
        """Choose the heads that move the output furthest towards the source's, by their estimates.

        Args:
            count: How many heads to return.

        Returns:
            The (layer, head) of each, strongest first, as `ablate_heads` takes them.

        Raises:
            InterpError: If `count` is not a positive whole number.

        Example:
            ```python
            interp.ablate_heads(model, result.top_heads(5), test_items)
            ```
        """
        check_count("count", count, least=1)
        heads = self.estimates.query("kind == 'head'")
        top = heads.loc[(towards_source(self.gap) * heads["estimate"]).nlargest(count).index]
        return list(zip(top["layer"].tolist(), top["number"].tolist(), strict=True))

    def plot(self, view: Literal["heads", "head", "neuron", "mlp"] = "heads") -> go.Figure:
        """Draw the estimates of all heads, or the real effects of one kind of component.

        Args:
            view: "heads" draws every head as a cell of a heatmap. "head", "neuron" and "mlp" draw
                the top components of that kind, estimated and real, beside the random ones.

        Returns:
            A Plotly figure.

        Raises:
            InterpError: If the view is another, or the result has nothing to show in it.

        Example:
            ```python
            result.plot("neuron").show()
            ```
        """
        check_choices("view", [view], ("heads", *_KINDS))
        table = self.to_frame()
        if view == "heads":
            table = table.query("kind == 'head'")
        else:
            table = table[(table["kind"] == view) & table["chosen"].notna()]
        if table.empty:
            raise InterpError(
                f"This result has nothing for the view {view!r}. Either the model has no such "
                "components, or confirm was 0."
            )
        figure = report.head_map(table) if view == "heads" else report.confirmed_bars(table)
        source = f" from {self.tuned['name']}" if self.tuned else ""
        return self._titled(figure, f"effect of a patch{source} on {self.target['name']}")

    @property
    def _sample(self) -> str:
        noun = "prompts" if self.tuned else "pairs"
        if not self.confirmation:
            return f"estimated on {self.estimated_on} {noun}"
        which = "the same" if self.estimated_on == self.prompts["count"] else None
        others = which or f"{self.confirmation['pairs']} others"
        return f"estimated on {self.estimated_on} {noun} and confirmed on {others}"

    def _report(self) -> Report:
        return report.build_report(self)

    def _write_files(self, folder: Path) -> None:
        # With one group there are no intervals, and a tensor file holds only finite numbers.
        columns = self.estimates.assign(kind=self.estimates["kind"].map(_KINDS.index)).dropna(
            axis=1
        )
        tensors = {name: torch.tensor(columns[name].to_numpy()) for name in columns}
        write_tensor_file(folder / _FILE, _FILE_KIND, {"kinds": _KINDS}, tensors, overwrite=True)

    @classmethod
    def _read_files(cls, folder: Path) -> dict[str, Any]:
        return {"estimates": read_tensor_file(folder / _FILE, _FILE_KIND, _read_estimates)}


def _read_estimates(card: Any, tensors: dict[str, Tensor]) -> pd.DataFrame:
    table = pd.DataFrame({name: tensor.numpy() for name, tensor in tensors.items()})
    table["kind"] = [card["kinds"][kind] for kind in table["kind"]]
    return table.reindex(columns=[*_KEYS, *ESTIMATES])


def _name(kind: str, layer: int, number: int) -> str:
    return f"MLP {layer}" if kind == "mlp" else f"{kind} {layer}.{number}"
