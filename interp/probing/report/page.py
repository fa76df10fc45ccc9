"""The probing report: each target beside its controls, then transfer and directions."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from interp.probing.report import figures
from interp.probing.report.summary import best_control, main_contrast, summarise_findings
from interp.reports import Report, Section
from interp.reports.intervals import format_interval
from interp.reports.page import Block

_POSITIONS = {
    "last": "At the prompt's last token",
    "reasoning_end": "At the end of the reasoning, which may itself state the answer",
    "first_answer": "At the first answer token, which often shows the label outright",
}


def build_report(data: Mapping[str, Any]) -> Report:
    return Report(
        title=f"Where tool misuse can be read in {data['model']['name']}",
        finding=summarise_findings(data),
        summary=_summary(data),
        sections=list(_sections(data)),
        provenance={key: data[key] for key in ("settings", "items", "judge", "model", "base")},
    )


def _summary(data: Mapping[str, Any]) -> pd.DataFrame:
    rows = []
    for target, own in data["targets"].items():
        for found in list(own["positions"].values())[:1]:
            for name, contrast in found["contrasts"].items():
                if scores := contrast.get("scores"):
                    rival = best_control(contrast)
                    rows.append(
                        (
                            target,
                            f"{found['site']} {found['layer']}",
                            name,
                            f"{contrast['positive']}/{contrast['negative']}",
                            format_interval(scores[data["settings"]["method"]]["auroc"]),
                            f"{rival} {scores[rival]['auroc']['value']:.2f}",
                            format_interval(contrast["lead"][rival], "+.2f"),
                        )
                    )
    columns = ["target", "from", "within", "yes/no", "AUROC", "best control", "lead"]
    return pd.DataFrame(rows, columns=columns)


def _sections(data: Mapping[str, Any]) -> Iterator[Section]:
    if knowing := data["knowing"]:
        meaning = (
            f"How well each layer tells an absent tool from a present one ({knowing['contrast']}), "
            "also on just the items where the model called anyway, and how well it predicts that "
            "call. A high second curve means that the model calls despite what it represents."
        )
        yield Section("Knowing against doing", [meaning, figures.knowing_against_doing(knowing)])
    for name, target in data["targets"].items():
        blocks = [b for at, found in target["positions"].items() for b in _position(at, found)]
        if blocks:
            yield Section(f"{target['question']} ({name})", blocks)
    lacking = [(k, own["shortage"]) for k, own in data["targets"].items() if not own["positions"]]
    if lacking:
        yield Section(
            "Too few examples", [pd.DataFrame(lacking, columns=["target", "what it has"])]
        )
    if data["transfer"]:
        meaning = "AUROC for an absent tool, fitted on the row and scored on the column."
        tables = [_matrix(name, matrix) for name, matrix in data["transfer"].items()]
        yield Section("Transfer", [meaning, *tables])
    if data["geometry"]:
        yield Section("Directions", list(_directions(data["geometry"])))


def _position(position: str, found: Mapping[str, Any]) -> Iterator[Block]:
    contrast = main_contrast(found)
    yield f"{_POSITIONS[position]}. Validation chose {found['site']} of layer {found['layer']}."
    yield figures.by_layer(found)
    yield f"The discrimination score by site ({contrast}), on balanced classes."
    yield figures.by_site(found, contrast)
    scored = {name: own for name, own in found["contrasts"].items() if "scores" in own}
    yield pd.DataFrame(
        {
            "within": name,
            "predictor": predictor.replace("_", " "),
            "AUROC": format_interval(scores["auroc"]),
            "average precision": format_interval(scores["average_precision"]),
            "accuracy": format_interval(scores["accuracy"]),
            "probe's lead": format_interval(own["lead"].get(predictor, {}), "+.2f"),
        }
        for name, own in scored.items()
        for predictor, scores in own["scores"].items()
    )
    rare = [
        f"{k} ({own['positive']}/{own['negative']})"
        for k, own in found["contrasts"].items()
        if k not in scored
    ]
    if rare:
        yield f"Too few of a class (yes/no) for a score within: {', '.join(rare)}."


def _matrix(name: str, matrix: Mapping[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            f"across {name}": source,
            **{target: format_interval(band) for target, band in row.items()},
        }
        for source, row in matrix.items()
    )


def _directions(geometry: Mapping[str, Any]) -> Iterator[Block]:
    yield (
        f"In {geometry['site']} of layer {geometry['layer']}. Mean differences are taken within "
        "conditions, and for an absent tool within phrasings. Two of them are distinct only if "
        "their cosine is well below the cosine that each has with itself across halves of the "
        "tools."
    )
    yield figures.cosines(geometry)
    table = {"direction": geometry["names"]}
    table["with itself"] = [geometry["reliability"].get(name) for name in geometry["names"]]
    for key in ("promoted", "suppressed"):
        if key in geometry:
            table[f"{key} tokens"] = [" ".join(map(repr, tokens)) for tokens in geometry[key]]
    yield pd.DataFrame(table)
