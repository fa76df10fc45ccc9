"""The probing report: each target beside its controls, then transfer and directions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from interp.probing.intervals import as_number
from interp.probing.output_control import OUTPUT
from interp.probing.report import figures
from interp.probing.report.summary import best_control, main_contrast, summarise_findings
from interp.probing.schema import (
    ClassScores,
    ContrastScores,
    DirectionGeometry,
    PositionScores,
    TransferMatrix,
)
from interp.probing.targets import ABSENT
from interp.reports import Report, Section
from interp.reports.finishing import count_text
from interp.reports.intervals import format_interval
from interp.reports.page import Block

if TYPE_CHECKING:
    from interp.probing.result import Probing

_POSITIONS = {
    "last": "At the prompt's last token",
    "choice": "At the point in the reasoning where the model chooses",
    "decision": "At the token that predicts the answer's first",
    "reply_mean": "On the mean over the reply, which often shows the label outright",
    "reasoning_end": "At the end of the reasoning, which may itself state the answer",
    "first_answer": "At the first answer token, which often shows the label outright",
}


def build_report(result: "Probing") -> Report:
    return Report(
        title=f"Where tool misuse can be read in {result.model['name']}",
        finding=summarise_findings(result),
        summary=_summary(result),
        sections=list(_sections(result)),
        provenance={
            key: getattr(result, key) for key in ("settings", "items", "judge", "model", "base")
        },
    )


def _summary(result: "Probing") -> pd.DataFrame:
    rows = []
    for target, target_scores in result.targets.items():
        for at_position in list(target_scores["positions"].values())[:1]:
            for name, contrast in at_position["contrasts"].items():
                if scores := contrast.get("scores"):
                    control = best_control(contrast)
                    rows.append(
                        (
                            target,
                            f"{at_position['site']} {at_position['layer']}",
                            name,
                            f"{contrast['positive']}/{contrast['negative']}",
                            format_interval(scores[result.settings["method"]]["auroc"]),
                            f"{control} {as_number(scores[control]['auroc']['value']):.2f}",
                            format_interval(contrast["lead"][control], "+.2f"),
                            *_against_output_and_shuffles(contrast),
                        )
                    )
    columns = ["target", "from", "within", "yes/no", "AUROC", "best control", "lead"]
    added = ["output", "lead over output", "p"]
    table = pd.DataFrame(rows, columns=[*columns, *added])
    # A stored run may lack these controls.
    return table.drop(columns=[name for name in added if table[name].isna().all()])


def _against_output_and_shuffles(contrast: ContrastScores) -> tuple[str | None, ...]:
    p_value = f"{contrast['null']['p_value']:.3f}" if "null" in contrast else None
    if OUTPUT not in contrast["lead"]:
        return None, None, p_value
    auroc = as_number(contrast["scores"][OUTPUT]["auroc"]["value"])
    return f"{auroc:.2f}", format_interval(contrast["lead"][OUTPUT], "+.2f"), p_value


def _sections(result: "Probing") -> Iterator[Section]:
    model = result.model["name"]
    if knowing := result.knowing:
        meaning = (
            f"How well each layer tells an absent tool from a present one ({knowing['contrast']}), "
            "also on just the items where the model called anyway, and how well it predicts that "
            "call. A high second curve means that the model calls despite what it represents."
        )
        sample = figures.sample_of(result.targets[ABSENT]["positions"]["last"], knowing["contrast"])
        figure = figures.knowing_against_doing(knowing, model, sample)
        yield Section("Knowing against doing", [meaning, figure])
    if result.classes:
        meaning = "The examples of each class, by the class whose probe scored them highest."
        yield Section("Classes", [meaning, *(_confusion(*p) for p in result.classes.items())])
    for name, target in result.targets.items():
        blocks = [b for pair in target["positions"].items() for b in _position(model, name, *pair)]
        if blocks:
            yield Section(f"{target['question']} ({name})", blocks)
    lacking = [
        (name, target["shortage"])
        for name, target in result.targets.items()
        if not target["positions"]
    ]
    if lacking:
        yield Section(
            "Too few examples", [pd.DataFrame(lacking, columns=["target", "what it has"])]
        )
    if result.transfer:
        meaning = "AUROC for an absent tool, fitted on the row and scored on the column."
        tables = [_matrix(name, matrix) for name, matrix in result.transfer.items()]
        yield Section("Transfer", [meaning, *tables])
    if result.geometry:
        sample = count_text(result.items["count"], "item", result.items["groups"])
        yield Section("Directions", list(_directions(result.geometry, model, sample)))


def _position(
    model: str, target: str, position: str, at_position: PositionScores
) -> Iterator[Block]:
    contrast = main_contrast(at_position)
    site, layer = at_position["site"], at_position["layer"]
    place = _POSITIONS.get(position, f"At position {position} of the prompt")
    yield f"{place}. Validation chose {site} of layer {layer}."
    subject = f"{target} at position {position}"
    yield figures.by_layer(at_position, None, model, subject)
    yield f"The discrimination score by site ({contrast}), on balanced classes."
    yield figures.by_site(at_position, contrast, model, subject)
    scored = {
        name: within for name, within in at_position["contrasts"].items() if "scores" in within
    }
    yield pd.DataFrame(
        {
            "within": name,
            "predictor": predictor.replace("_", " "),
            "AUROC": format_interval(scores["auroc"]),
            "average precision": format_interval(scores["average_precision"]),
            "accuracy": format_interval(scores["accuracy"]),
            "probe's lead": format_interval(within["lead"].get(predictor, {}), "+.2f"),
        }
        for name, within in scored.items()
        for predictor, scores in within["scores"].items()
    )
    yield from _nulls(scored)
    rare = [
        f"{name} ({within['positive']}/{within['negative']})"
        for name, within in at_position["contrasts"].items()
        if name not in scored
    ]
    if rare:
        yield f"Too few of a class (yes/no) for a score within: {', '.join(rare)}."


def _nulls(contrasts: dict[str, ContrastScores]) -> Iterator[Block]:
    if nulls := {name: within["null"] for name, within in contrasts.items() if "null" in within}:
        yield (
            "The AUROC of a ridge probe at its best layer and site, on the true labels and on "
            "shuffled ones. The shuffles keep the labels of a tool together."
        )
        yield pd.DataFrame(
            {
                "within": name,
                "true labels": f"{null['observed']:.2f}",
                "median shuffle": f"{null['median']:.2f}",
                "5% of shuffles exceed": f"{null['high']:.2f}",
                "p": f"{null['p_value']:.3f}",
            }
            for name, null in nulls.items()
        )


def _confusion(position: str, scores: ClassScores) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(scores["confusion"], orient="index")
    return table.reset_index(names=f"true class (position {position})")


def _matrix(name: str, matrix: TransferMatrix) -> pd.DataFrame:
    return pd.DataFrame(
        {
            f"across {name}": source,
            **{target: format_interval(auroc) for target, auroc in row.items()},
        }
        for source, row in matrix.items()
    )


def _directions(geometry: DirectionGeometry, model: str, sample: str) -> Iterator[Block]:
    yield (
        f"In {geometry['site']} of layer {geometry['layer']}. Mean differences are taken within "
        "conditions, and for an absent tool within phrasings. Two of them are distinct only if "
        "their cosine is well below the cosine that each has with itself across halves of the "
        "tools."
    )
    yield figures.cosines(geometry, model, sample)
    table: dict[str, object] = {
        "direction": geometry["names"],
        "with itself": [geometry["reliability"].get(name) for name in geometry["names"]],
    }
    for key in ("promoted", "suppressed"):
        if key in geometry:
            table[f"{key} tokens"] = [" ".join(map(repr, tokens)) for tokens in geometry[key]]
    yield pd.DataFrame(table)
