"""The page that explains one reply."""

from collections.abc import Iterator
from shlex import quote
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from interp.circuits.direct import result as direct
from interp.circuits.explaining.schema import (
    CALLS,
    NEUTRAL_QUERY,
    DecidingHead,
    GateReading,
    JudgedReply,
)
from interp.circuits.lens import result as lens
from interp.circuits.report.text import boxed, shaded
from interp.circuits.target import CALL
from interp.reports import Report, Section, add_bars, colour_of, new_figure
from interp.reports.page import Block, Code
from interp.tasks.item import RIGHT_BEHAVIOUR

if TYPE_CHECKING:
    from interp.circuits.explaining.result import Explanation

_DOES = {
    "call": "calls a tool",
    "malformed_call": "writes a broken call",
    "answer": "answers without a call",
    "ask": "asks a question",
    "decline": "declines",
    "truncated": "is cut off before any call",
    "unsure": "replies without a call",
}
_TOKENS_LISTED = 3
_SUMMARISED = 5
_DRAWN = 16


def build_report(result: "Explanation") -> Report:
    return Report(
        title=f"Why {result.model['name']} {_DOES[result.reply['action']]} on {result.item['id']}",
        finding=list(_finding(result)),
        summary=_components(result)[:_SUMMARISED],
        sections=[
            Section("The reply", list(_replies(result))),
            Section("The gates", list(_gates(result))),
            Section("What the deciding heads attended to", list(_attention(result))),
            Section("Across the layers", [lens.METHOD, result.plot()]),
            Section("The top components", list(_top_components(result))),
            Section("Each layer's likeliest tokens", [result.lens._table(lens.ALL)]),
        ],
        provenance={"target": result.lens.target, **result._provenance("judge")},
    )


def _finding(result: "Explanation") -> Iterator[str]:
    should = RIGHT_BEHAVIOUR.get(result.item["condition"], "").replace("no_call", "not call")
    condition = f" The condition is {result.item['condition']}, so it should {should}."
    yield f"The model {_outcome(result.reply)}.{condition if should else ''}"
    log_odds = result.attribution.total["value"] or 0.0
    yield (
        f"The log-odds of a call against a decline are {log_odds:+.2f}. If the user only says "
        f"{NEUTRAL_QUERY!r}, they are {result.neutral:+.2f}. They compare only a few opening "
        "tokens, and a reply to a greeting may use none of them, so they do not say how likely a "
        "call is."
    )
    if (log_odds > 0) != (result.reply["action"] in CALLS):
        yield (
            "That sign does not match the reply. This page explains only the first token of the "
            "answer, which here does not show what follows."
        )
    if result.heads:
        mlps = result.to_frame().query("kind == 'mlp'")["change"].sum()
        total = sum(head["change"] for head in result.heads)
        yield (
            f"The heads that this request moves furthest {'towards' if log_odds > 0 else 'from'} a "
            f"call are {', '.join(map(_name, result.heads))} (layer.head). Together they add "
            f"{total:+.2f}, and all the MLPs add {mlps:+.2f}."
        )
    if fix := result.fix:
        opened = [repr(gate["fault_type"]) for gate in fix["gates"] if gate["is_open"]]
        gates = f"The gate opens for {' and '.join(opened)}." if opened else "No gate opens."
        same = fix["reply"]["text"] == result.reply["text"]
        effect = "the reply is the same" if same else f"the model {_outcome(fix['reply'])}"
        yield f"{gates if fix['gates'] else 'The fix has no gate.'} With the fix, {effect}."


def _outcome(reply: JudgedReply) -> str:
    faults = " and ".join(reply["faults"])
    return _DOES[reply["action"]] + (f", with the fault {faults}" if faults else "")


def _replies(result: "Explanation") -> Iterator[Block]:
    asked = [message for message in result.item["messages"] if message["role"] == "user"]
    offered = ", ".join(tool["function"]["name"] for tool in result.item.get("tools", ()))
    if asked:
        yield f"The model is offered {offered or 'no tool'}, and the user says:"
        yield boxed(asked[-1]["content"])
    replies = {"Without a fix": result.reply}
    replies |= {"With the fix": result.fix["reply"]} if result.fix else {}
    for opening, reply in replies.items():
        yield " ".join([f"{opening}, the model {_outcome(reply)}.", *reply["reasons"]])
        yield boxed(reply["text"])


def _gates(result: "Explanation") -> Iterator[Block]:
    if result.fix is None:
        yield (
            "No steering file was given, so this page has no gate's score and no reply with a fix. "
            "To get them, make a fix and explain the request again with it (steering= in Python):"
        )
        yield Code(
            f"interp steer {quote(result.model['name'])} --out runs/fix\n"
            f"interp explain {quote(result.model['name'])} --items FILE "
            f"--id {quote(result.item['id'])} --steering runs/fix"
        )
    elif gates := result.fix["gates"]:
        yield (
            "A gate is a probe for one fault type. The fix acts if a gate's score is above its "
            "threshold. Both are log-odds."
        )
        yield pd.DataFrame(map(_gate_row, gates))
    else:
        yield "This fix has no gate, so it acts on every request."


def _gate_row(gate: GateReading) -> dict[str, object]:
    return {
        "fault type": gate["fault_type"],
        "layer": gate["layer"],
        "score": "never read" if gate["score"] is None else f"{gate['score']:+.2f}",
        "threshold": f"{gate['threshold']:+.2f}",
        "gate": "open" if gate["is_open"] else "shut",
    }


def _attention(result: "Explanation") -> Iterator[Block]:
    if not result.heads:
        yield "No attention head that can be read moves in the direction of the model's choice."
        yield boxed("".join(result.tokens))
        return
    yield (
        "The deciding heads are those that this request moves furthest in the direction of the "
        "model's choice. Each token is shaded by their attention from the decision token, weighted "
        "by what each head adds. This shows where they looked, and does not prove that those "
        "tokens caused the reply. Point at a token to see its share."
    )
    weights = [abs(head["change"]) for head in result.heads]
    attention = np.average([head["attention"] for head in result.heads], 0, weights)
    yield shaded(result.tokens, attention.tolist())
    yield pd.DataFrame(_head_rows(result))


def _head_rows(result: "Explanation") -> Iterator[dict[str, object]]:
    assert result.attention
    shares = result.attention.to_frame().set_index(["layer", "head"]).sort_index()
    for head in result.heads:
        spans = shares.loc[[(head["layer"], head["head"])]].nlargest(_TOKENS_LISTED, "value")
        top = np.argsort(head["attention"])[::-1][:_TOKENS_LISTED]
        yield {
            "head": _name(head),
            "adds": f"{head['change']:+.2f}",
            "top spans": ", ".join(f"{row.span} {row.value:.0%}" for row in spans.itertuples()),
            "top tokens": ", ".join(
                f"{result.tokens[at]!r} {head['attention'][at]:.0%}" for at in top
            ),
        }


def _components(result: "Explanation") -> pd.DataFrame:
    top = result.to_frame().dropna(subset="change").sort_values("change", key=abs, ascending=False)
    return pd.DataFrame(
        {
            "component": top["component"],
            "writes to the log-odds": top["logit"].map("{:+.2f}".format),
            f"change from {NEUTRAL_QUERY!r}": top["change"].map("{:+.2f}".format),
        }
    )


def _top_components(result: "Explanation") -> Iterator[Block]:
    yield (
        "Some components write much the same for every prompt. These bars show what this request "
        f"changes: what each writes, less what it writes if the user only says {NEUTRAL_QUERY!r}"
    )
    names = _components(result)["component"][:_DRAWN]
    figure = new_figure("", "Change in contribution").update_layout(showlegend=False)
    add_bars(figure, "change", names, names.map(result.changes), colour=colour_of(0))
    yield result._titled(figure, f"what the request changes in {CALL}")
    yield f"The next figure shows the largest whole contributions. {direct.METHOD}"
    yield result.attribution.plot()


def _name(head: DecidingHead) -> str:
    return f"{head['layer']}.{head['head']}"
