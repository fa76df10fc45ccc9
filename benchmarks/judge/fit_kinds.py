"""Refits the classifiers of short texts: python -m benchmarks.judge.fit_kinds

It also scores them on topics that are left out of the fit, and writes artifacts/judge/kinds.json.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from benchmarks.judge.examples import FOLDER, read_rows
from interp.verdicts.claims.meaning import (
    KINDS_FILE,
    RequestKind,
    ResultKind,
    SentenceKind,
    as_words,
)
from interp.verdicts.local.encoder import Encoder
from interp.verdicts.local.head import KindHeads, save_head

OUTPUT = FOLDER.parents[1] / "artifacts" / "judge" / "kinds.json"
INVERSE_PENALTY = 0.02

Row = dict[str, Any]


def fit_head(
    head: nn.Linear, examples: Sequence[Row], kinds: Sequence[str], encoder: Encoder
) -> Row:
    """Fit a head in place, and return its scores on unseen topics."""
    rows = [(text, row) for row in examples for text in row["texts"]]
    states = encoder.average([as_words(text) for text, _ in rows]).double().numpy()
    truths = [kinds.index(row["kind"]) for _, row in rows]
    scaler, linear = StandardScaler(), LogisticRegression(C=INVERSE_PENALTY, max_iter=500)
    model = make_pipeline(scaler, linear).fit(states, truths)
    weight = linear.coef_ / scaler.scale_
    bias = linear.intercept_ - weight @ scaler.mean_
    if len(kinds) == 2:  # For two classes, scikit-learn gives only the second one's logit.
        weight, bias = np.vstack([0 * weight, weight]), np.hstack([0, bias])
    head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
    topics = [row["topic"] for _, row in rows]
    guesses = cross_val_predict(model, states, truths, groups=topics, cv=LeaveOneGroupOut())
    counts = confusion_matrix(truths, guesses)
    return {
        "right": int(counts.trace()),
        "n": len(rows),
        "confusion": {
            kind: dict(zip(kinds, row, strict=True))
            for kind, row in zip(kinds, counts.tolist(), strict=True)
        },
    }


def request_rows() -> list[Row]:
    """The requests that were written for this head, and those that come with written replies."""
    kinds = {True: "needs_tool", False: "self_contained"}
    others = [
        {"topic": "with replies", "kind": kinds[row["needs_tool"]], "texts": [row["query"]]}
        for row in read_rows("written.jsonl")
    ]
    return [*read_rows("written_requests.jsonl"), *others]


def main() -> None:
    encoder, heads = Encoder(), KindHeads()
    results, sentences = read_rows("written_results.jsonl"), read_rows("written_sentences.jsonl")
    record = {
        "format_version": 1,
        "command": "python -m benchmarks.judge.fit_kinds",
        "requests": fit_head(heads.request, request_rows(), RequestKind._fields, encoder),
        "results": fit_head(heads.result, results, ResultKind._fields, encoder),
        "sentences": fit_head(heads.sentence, sentences, SentenceKind._fields, encoder),
    }
    save_head(heads, KINDS_FILE)
    OUTPUT.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    print(json.dumps(record))


if __name__ == "__main__":
    main()
