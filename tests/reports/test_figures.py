"""What holds of every figure: it has a title, nothing in it is hidden, and its size can be set."""

import io
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from interp import InterpError, load_result, still
from interp.cli import main
from interp.reports import add_line, colour_of, new_figure
from interp.reports.finishing import finish
from interp.reports.remedy_points import RemedyPoint, add_remedies
from interp.reports.remedy_styles import remedy_styles
from tests.reports.example import MARKUP, Example

FORMATS = Path(__file__).parents[1] / "formats"
SMALL_RUN = str(FORMATS / "evaluation-1")


def figures_of(run):
    result = load_result(FORMATS / run)
    blocks = [block for section in result.report().sections for block in section.blocks]
    return result, [result.plot(), *(block for block in blocks if hasattr(block, "layout"))]


def pixels_by_colour(figure, colours, **size):
    """How many pixels of the drawn figure have each colour, without the legend's."""
    image = Image.open(io.BytesIO(still(figure.update_layout(showlegend=False), **size)))
    pixels = np.asarray(image.convert("RGB")).reshape(-1, 3).astype(np.int16)
    pixels = pixels[pixels.min(axis=1) < 250]
    return [
        int((np.abs(pixels - 255 * np.array(to_rgb(c))).max(axis=1) < 12).sum()) for c in colours
    ]


def remedies_at(names, x, y):
    figure = new_figure("x", "y", percent=True).update_xaxes(range=[-0.03, 1.03], tickformat=".0%")
    note = add_remedies(figure, [RemedyPoint(name, name, x, y) for name in names])
    return figure, note, [trace for trace in figure.data if trace.mode == "markers"]


@pytest.mark.parametrize(
    ("run", "source"),
    [
        ("agreement-1", lambda result: result.judge),
        ("comparison-1", lambda result: result.entries[0].runs["items"].model["name"]),
        ("divergence-1", lambda result: f"{result.base['name']} to "),
        ("evaluation-1", lambda result: result.runs[-1].model["name"]),
        ("judgement-1", lambda result: result.log),
        ("patching-1", lambda result: result.model["name"]),
        ("probing-1", lambda result: result.model["name"]),
        ("steering-run-1", lambda result: result.card["model"]["name"]),
        ("training-1", lambda result: result.model["name"]),
    ],
)
def test_every_figure_of_a_released_result_names_its_subject_model_and_sample(run, source):
    result, figures = figures_of(run)
    for figure in figures:
        subject, _, rest = figure.layout.title.text.partition("<br>")
        assert subject
        assert source(result) in rest
        assert "n = " in rest


def test_a_saved_figure_keeps_its_title_as_text(tmp_path):
    drawing = ElementTree.parse(load_result(SMALL_RUN).save_figure(tmp_path / "main.svg"))
    count = load_result(SMALL_RUN).items["count"]
    assert any(f"n = {count} items" in (node.text or "") for node in drawing.iter())
    title = finish(Example().plot(), "subject", MARKUP, "n = 1").layout.title.text
    assert "<" not in title.replace("<br>", "")


@pytest.mark.parametrize(("points", "dash"), [(1, "solid"), (4, "dot"), (30, "solid")])
def test_each_of_five_equal_lines_can_be_seen_and_none_is_moved(points, dash):
    figure, colours = new_figure("x", "y", percent=True), [colour_of(n) for n in range(5)]
    values = np.linspace(0.3, 0.6, points).tolist()
    for colour in colours:
        add_line(figure, colour, range(points), values, colour=colour, dash=dash)
    assert pixels_by_colour(figure, colours)[0] == 0
    finish(figure, "subject", "model", "n = 1")
    assert min(pixels_by_colour(figure, colours, dpi=150)) > 20
    assert {(t.x, t.y) for t in figure.data} == {(tuple(range(points)), tuple(values))}


def test_lines_that_only_cross_stay_solid_and_a_lone_value_keeps_its_marker():
    figure = new_figure("x", "y")
    add_line(figure, "rising", range(21), range(21), colour=colour_of(0))
    add_line(figure, "falling", range(21), [20, None, *range(18, -1, -1)], colour=colour_of(1))
    finish(figure, "subject", "model", "n = 1")
    assert [trace.line.dash for trace in figure.data] == ["solid", "solid"]
    assert np.flatnonzero(figure.data[1].marker.size).tolist() == [0]


@pytest.mark.parametrize(("x", "y"), [(0.5, 0.5), (1, 1), (0, 0)])
def test_equal_remedies_are_set_apart_within_the_scale_and_keep_their_true_scores(x, y):
    names = list(load_result(FORMATS / "steering-run-1").card["scores"])
    across, up = ({"value": v, "low": max(0, v - 0.2), "high": min(1, v + 0.1)} for v in (x, y))
    figure, note, markers = remedies_at(names, across, up)
    places = np.array([(trace.x[0], trace.y[0]) for trace in markers])
    assert "set apart" in note
    assert places[0].tolist() == [x, y]
    assert places.min() >= 0
    assert places.max() <= 1
    assert all(np.abs(one - other).min() > 0.005 for one, other in combinations(places, 2))
    whiskers = {(t.x[:2], t.y[3:]) for t in figure.data if t.mode == "lines"}
    assert whiskers == {((across["low"], across["high"]), (up["low"], up["high"]))}
    leaders = [(t.x[-1], t.y[-1]) for t in figure.data if t.mode == "lines+markers"]
    assert leaders == [(x, y)] * (len(names) - 1)


@pytest.mark.parametrize("size", [{}, {"width": 3.3, "height": 3, "dpi": 300}])
def test_a_crowded_remedy_shows_as_much_of_its_marker_as_it_would_alone(size):
    names = ["steering", "control vector", "ungated steering", "logit bias", "prefill on gate"]
    figure, _, markers = remedies_at(names, {"value": 0.5}, {"value": 0.5})
    colours = [trace.marker.color for trace in markers]
    crowded = pixels_by_colour(figure, colours, **size)
    for number, trace in enumerate(markers):
        trace.x = [0.1 + 0.2 * number]
    alone = pixels_by_colour(figure, colours, **size)
    assert all(seen > 0.7 * whole > 0 for seen, whole in zip(crowded, alone, strict=True))


def test_a_lone_remedy_is_not_moved_and_one_without_a_score_is_left_out():
    _, note, (marker,) = remedies_at(["steering"], {"value": 1}, {"value": 0.25})
    assert (note, marker.x, marker.y) == ("", (1,), (0.25,))
    assert remedies_at(["steering"], {"value": None}, {"value": 0.25})[1:] == ("", [])


def test_a_remedy_keeps_its_colour_and_never_looks_like_another():
    names = ["no remedy", "steering", "DPO", "prompt", *(f"mine {n}" for n in range(20))]
    styles = remedy_styles(names)
    assert len(set(styles)) == len(names)
    assert [colour for colour, _ in styles] == [remedy_styles([name])[0][0] for name in names]
    steered, compared = (
        {t.name: t.marker.color for t in load_result(FORMATS / run).plot().data if t.name}
        for run in ("steering-run-1", "comparison-1")
    )
    assert compared == {"no remedy": steered["no remedy"], "prompt": steered["cautionary prompt"]}
    assert len(set(steered.values())) == len(steered)


def test_size_and_resolution_can_be_set(tmp_path):
    assert Image.open(io.BytesIO(still(Example().plot()))).size == (860, 400)
    result = load_result(SMALL_RUN)
    path = result.save_figure(tmp_path / "main.png", width=4, height=3, dpi=50)
    assert Image.open(path).size == (200, 150)
    drawing = ElementTree.parse(result.save_figure(tmp_path / "main.svg", width=4, height=3))
    assert [drawing.getroot().get(side) for side in ("width", "height")] == ["288pt", "216pt"]


@pytest.mark.parametrize("out", ["main.png", "all"])
def test_the_command_sets_size_and_resolution(out, tmp_path):
    size = ["--width", "5.5", "--height", "3", "--dpi", "60"]
    assert main(["export", SMALL_RUN, "--to", "png", "--out", str(tmp_path / out), *size]) == 0
    assert {Image.open(path).size for path in tmp_path.rglob("*.png")} == {(330, 180)}


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ({"width": 860}, "inches from 1 to 50, not 860"),
        ({"height": float("nan")}, "height"),
        ({"dpi": "300"}, "dpi"),
        ({"width": 50, "dpi": 2400}, "Lower the dpi"),
        ({"width": 1, "height": 1}, "do not fit"),
    ],
)
def test_an_unusable_size_is_explained_and_nothing_is_written(size, message, tmp_path):
    with pytest.raises(InterpError, match=message):
        load_result(SMALL_RUN).save_figure(tmp_path / "main.png", **size)
    assert not list(tmp_path.iterdir())


def test_a_size_is_refused_for_a_table(tmp_path, capsys):
    assert main(["export", SMALL_RUN, "--to", "csv", "--out", str(tmp_path), "--dpi", "300"]) == 2
    assert "apply to figures" in capsys.readouterr().err
