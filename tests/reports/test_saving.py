import csv
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from interp import InterpError, load_result
from interp.cli import main
from interp.reports.tables import to_csv, to_latex
from tests.reports.example import MARKUP, Example

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize("run", ["evaluation-1", "patching-1", "judgement-1"])
def test_every_figure_and_table_of_a_run_is_saved(run, tmp_path):
    report = load_result(FORMATS / run).report()
    blocks = [block for section in report.sections for block in section.blocks]
    for to in ("svg", "latex"):
        assert main(["export", str(FORMATS / run), "--to", to, "--out", str(tmp_path / to)]) == 0
    assert len(list(tmp_path.glob("svg/*.svg"))) == sum(hasattr(b, "layout") for b in blocks)
    assert len(list(tmp_path.glob("latex/*.tex"))) == 1 + sum(hasattr(b, "iloc") for b in blocks)


def test_a_figure_keeps_its_labels_as_text(tmp_path):
    drawing = ElementTree.parse(Example().save_figure(tmp_path / "main.svg"))
    assert MARKUP.replace("\x1b", "\ufffd") in [node.text for node in drawing.iter()]
    assert Example().save_figure(tmp_path / "main.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(InterpError, match=r"\.svg"):
        Example().save_figure(tmp_path / "main.doc")


def test_an_export_never_replaces_a_run(tmp_path):
    run = str(load_result(FORMATS / "evaluation-1").save(tmp_path))
    assert main(["export", run, "--to", "csv", "--out", run, "--overwrite"]) == 2
    assert (tmp_path / "results.json").exists()


def test_cells_stay_text():
    table = pd.DataFrame({"a_b": ["=SUM(A1)", r"\input{x} 5% & $"], "n": [-1.5, None]})
    assert list(csv.reader(to_csv(table).splitlines()))[1] == ["'=SUM(A1)", "-1.5"]
    assert r"\textbackslash{}input\{x\} 5\% \& \$ & n/a \\" in to_latex(table)
    assert r"a\_b & n \\" in to_latex(table)
