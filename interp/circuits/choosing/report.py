"""The sentences, table, figure and reply cards of a `ChoicePoint`."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from scipy.special import expit

from interp.circuits.choosing.schema import AlignedCurves, ChoiceRates, Cue, ReplyChoice
from interp.reports import ReplyCard, add_line, colour_of, new_figure
from interp.reports.figures import GREY
from interp.reports.intervals import format_interval
from interp.statistics.schema import Mean

METHOD = (
    "The reasoning is cut short and closed, and the log-odds of a call against any other token "
    "are read. A fork replaces one token with a likely alternative, and the model reasons on. The "
    "choice point is at the likeliest fork that leads to the other kind of answer. The control is "
    "the likeliest fork at any other token, drawn from its own place in the reasoning. Only the "
    "first is selected by its outcome, so the two lines part by construction."
)
SHADES = "A token is darker the likelier a call is when the reasoning is closed after it."

_ROWS = 8
_LEAST_AGREEMENT = 0.9
_BASES = {"fork": "a fork", "cut": "the cuts", "prompt": "nothing in the reasoning"}


def finding(
    replies: Sequence[ReplyChoice], rates: ChoiceRates, cues: Sequence[Cue], cued: int
) -> Iterator[str]:
    if rates["agreement"]["value"] < _LEAST_AGREEMENT:
        yield (
            "Do not rely on these choice points. The log-odds after the whole reasoning tell a "
            f"call from another answer in only {_share(rates['agreement'])}. The model may begin "
            "its calls with an unusual token, or with prose."
        )
    inside = Counter(reply["after"] for reply in replies if reply["basis"] != "prompt")
    if inside:
        ((token, count),) = inside.most_common(1)
        yield (
            f"The choice is made inside the reasoning in {_share(rates['inside'])}. In {count} of "
            f"those {inside.total()}, it is the token after {token!r}."
        )
    else:
        yield "No cut or fork changed the outcome, so the choice seems to precede the reasoning."
    if changed := rates["changed"]:
        text = (
            "The fork there was selected because it turns the log-odds. Written out in full, it "
            f"changes whether the model calls in {_share(changed)}."
        )
        if control := rates["control"]:
            text += (
                f" A fork at another token does in {_share(control)}, but it was not selected, so "
                "the gap is not evidence that the choice point is special."
            )
        yield text
    if cues:
        texts = " or ".join(repr(cue["text"]) for cue in cues)
        held_out = (
            f"Cues that were learnt on other groups meet the choice in {cued} of {len(replies)}."
            if len({reply["group"] for reply in replies}) > 1
            else "All the replies are of one group, so the cues could not be tested on another."
        )
        yield f"A window can open at {texts}. {held_out}"
    if contradiction := rates["contradiction"]:
        share = _share(contradiction)
        yield f"The answer contradicts the reasoning in {share} that state a conclusion."
    else:
        yield "No reasoning states a conclusion that can be read, so no contradictions are counted."


def commonest(replies: Sequence[ReplyChoice]) -> pd.DataFrame:
    """The most common choices: the token before, the one that was written, and the other one."""
    rows = Counter(
        ("", "", "", _BASES["prompt"])
        if reply["basis"] == "prompt"
        else (
            repr(reply["after"]),
            repr(reply["tokens"][reply["cut"]]),
            repr(" ".join(reply["other"]["text"].split()[:3])) if reply["other"] else "",
            _BASES[reply["basis"]],
        )
        for reply in replies
    )
    columns = ["after", "the model wrote", "the other way", "shown by", "replies"]
    return pd.DataFrame([(*row, n) for row, n in rows.most_common(_ROWS)], columns=columns)


def figure(curves: AlignedCurves, offsets: Sequence[int]) -> go.Figure:
    drawn = new_figure(
        "Tokens after the choice point", "Log-odds of a call against any other token"
    )
    for name, curve, colour, dash in (
        ("as written", curves["written"], colour_of(0), "solid"),
        ("fork selected for turning the reply", curves["other"], colour_of(1), "solid"),
        ("unselected fork at another token", curves["control"], GREY, "dot"),
    ):
        if curve:
            places = offsets[-len(curve["value"]) :]
            ends = curve["low"], curve["high"]
            add_line(drawn, name, places, curve["value"], *ends, colour=colour, dash=dash)  # type: ignore[arg-type]
    return drawn.add_hline(0, line_color=GREY, line_width=1).update_xaxes(dtick=2)


def card(reply: ReplyChoice) -> ReplyCard:
    tokens, cut = reply["tokens"], reply["cut"]
    chances = expit(np.interp(range(1, len(tokens) + 1), reply["cuts"], reply["log_odds"]))
    texts = {"reasoning": "".join(tokens), "whole reply": reply["reply"]}
    if reply["basis"] != "prompt":
        texts["choice"] = (
            f"{tokens[cut]!r}, token {cut + 1} of the reasoning, after {reply['after']!r}"
        )
    for heading, branch in (
        ("fork at the choice point", reply["other"]),
        ("control", reply["control"]),
    ):
        if branch:
            texts[heading] = f"{''.join(tokens[: branch['cut']])} →{branch['text']}"
    contradicts = {True: "yes", False: "no", None: "unknown"}[reply["contradicts"]]
    return ReplyCard(
        title=reply["id"],
        tags={
            "condition": [reply["condition"]],
            "shown by": [_BASES[reply["basis"]]],
            "contradicts its reasoning": [contradicts],
        },
        texts=texts,
        shades={"reasoning": list(zip(tokens, chances.tolist(), strict=True))},
    )


def _share(rate: Mean) -> str:
    return f"{format_interval(rate, '.0%')} of {rate['n']} replies"
