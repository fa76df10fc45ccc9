"""The smallest result, with awkward text in every place that takes text."""

import math
from dataclasses import dataclass

import pandas as pd

from interp.reports import Link, Replies, ReplyCard, Report, Result, Section, add_line, new_figure

MARKUP = "</script><script>document.title='ran'</script><a href='#x'>[bold]a[/bold]</a>\x1b[2J"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Example(Result):
    kind = "example"
    values: tuple = (0.25, math.nan)

    def to_frame(self):
        return pd.DataFrame({"value": self.values})

    def plot(self):
        figure = new_figure(MARKUP, "value")
        add_line(figure, MARKUP, [0, 1], self.values, [0.1, None], [0.4, None])
        return figure.add_annotation(text=MARKUP)

    def _report(self):
        cards = [
            ReplyCard(f"reply {n}", {"parity": ["odd" if n % 2 else "even"]}, {"text": MARKUP})
            for n in range(25)
        ]
        summary = self.to_frame().assign(**{MARKUP: [Link(MARKUP, {"parity": "odd"}), MARKUP]})
        return Report(
            title=f"Example {MARKUP}",
            finding=[f"It was found. {MARKUP}\ud83d"],
            summary=summary,
            sections=[Section(MARKUP, [MARKUP, self.plot(), self.plot(), Replies(cards)])],
            provenance={"models": [{"name": MARKUP}]},
        )

    def _payload(self):
        return {"values": self.values}

    @classmethod
    def _restore(cls, data, folder):
        return cls(values=tuple(data["values"]))
