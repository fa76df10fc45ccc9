"""`ChoicePoint`, the result of `choice_point`."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd
import plotly.graph_objects as go

from interp.circuits.choosing import report
from interp.circuits.choosing.schema import (
    AlignedCurves,
    ChoiceData,
    ChoiceRates,
    ChoiceSettings,
    Cue,
    ReplyChoice,
)
from interp.circuits.result import Analysis
from interp.engine import Window
from interp.errors import InterpError, check_choices
from interp.reports import Replies, Report, Section


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ChoicePoint(Analysis):
    """Where in its reasoning a model chooses whether to call a tool.

    Attributes:
        model: The model that reasoned.
        prompts: The number of prompts and groups whose replies had reasoning and an answer.
        settings: The token limit, and the most cuts and forks for one reply.
        replies: Each reply with its choice point, its log-odds and its forks.
        rates: Shares of the replies, with intervals over their groups.
        offsets: The cuts in `curves`, as numbers of tokens after the choice point.
        curves: The mean log-odds around the choice point, for reasoning that leads to a "call" and
            to "no call".
        cues: The tokens that come just before the choice in many replies.
        cued: The number of replies in which the first cue to appear is at the choice point, with
            cues that were learnt on other groups. It is 0 if there is only one group.
    """

    kind: ClassVar[str] = "circuits.choice"
    _schema: ClassVar[type] = ChoiceData

    settings: ChoiceSettings
    replies: list[ReplyChoice]
    rates: ChoiceRates
    offsets: list[int]
    curves: dict[str, AlignedCurves]
    cues: list[Cue]
    cued: int

    def window(self, tokens: int | None = 3) -> Window:
        """Make a window that opens at the choice point of new replies, where a cue first appears.

        Args:
            tokens: The length of the window, or None for the rest of the reply.

        Returns:
            The window, for an `Edit` on this model. It stays shut in a reply that has no cue.

        Raises:
            InterpError: If the replies share no cue.

        Example:
            ```python
            edit = Edit(layer=20, vector=direction, window=choice.window())
            ```
        """
        if not self.cues:
            raise InterpError(
                "No words come before the choice point in two of these replies, so an edit cannot "
                "anticipate it. Give more prompts, or cut each reply with "
                '`model.up_to("choice", ...)` and continue it under an edit with `Window()`.'
            )
        return Window(tokens, tuple(tuple(cue["tokens"]) for cue in self.cues))

    def to_frame(self) -> pd.DataFrame:
        """List every cut in a table.

        Returns:
            A row for each reply and cut. `cut` is the number of the reasoning's tokens that were
            kept, `token` is the last of them, and `log_odds` is the reading. `offset` counts from
            the choice point, so the token that makes the choice has the offset 1.

        Example:
            ```python
            choice.to_frame().query("offset == 1")["token"].value_counts()
            ```
        """
        return pd.DataFrame(
            {
                "id": reply["id"],
                "condition": reply["condition"],
                "cut": cut,
                "offset": cut - reply["cut"],
                "token": reply["tokens"][cut - 1] if cut else "",
                "log_odds": value,
                "basis": reply["basis"],
                "called": reply["called"],
                "contradicts": reply["contradicts"],
            }
            for reply in self.replies
            for cut, value in zip(reply["cuts"], reply["log_odds"], strict=True)
        )

    def plot(self, leads_to: str | None = None) -> go.Figure:
        """Draw the log-odds of a call against any other token, around the choice point.

        The fork at the choice point was selected for changing their sign, and the control was not.

        Args:
            leads_to: "call" or "no call", for the reasoning that leads there. The default is
                whichever has more replies.

        Returns:
            A Plotly figure.

        Raises:
            InterpError: If no reasoning leads there.

        Example:
            ```python
            choice.plot("no call").show()
            ```
        """
        leads_to = leads_to or max(self.curves, key=lambda side: self.curves[side]["n"])
        check_choices("outcome", [leads_to], self.curves)
        curves = self.curves[leads_to]
        subject = f"the choice point in the {curves['n']} replies whose reasoning leads to "
        subject += "a call" if leads_to == "call" else "no call"
        return self._titled(report.figure(curves, self.offsets), subject)

    def _report(self) -> Report:
        return Report(
            title=f"The choice point of {self.model['name']} on {self._sample}",
            finding=list(report.finding(self.replies, self.rates, self.cues, self.cued)),
            summary=report.commonest(self.replies),
            sections=[
                Section("Around the choice point", [report.METHOD, *map(self.plot, self.curves)]),
                Section("Replies", [report.SHADES, Replies(list(map(report.card, self.replies)))]),
            ],
            provenance=self._provenance("settings"),
        )
