"""Each notebook's code, with a tiny pair in place of its parameters."""

import json
import re
from pathlib import Path

import pytest

import interp
from tests.steering.caller import ExactJudge
from tests.studies.pair import save_pair

FOLDER = Path(__file__).parents[2] / "notebooks"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    base, tuned, items = save_pair(folder)
    options = {"formats": (), "rivals": False, "max_new_tokens": 24, "judge": ExactJudge()}
    fix = interp.steer(tuned, items, cache=False, **options).export(folder / "fix.safetensors")
    names = {"BASE": base, "TUNED": tuned, "MODEL": tuned, "ITEMS": items, "PATCH": fix}
    return {**names, "TOOLS": 40, "LIMIT": 24}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_on_the_public_api_and_was_saved_executed(path, small, monkeypatch):
    monkeypatch.chdir(FOLDER)
    cells = [cell for cell in json.loads(path.read_text())["cells"] if cell["cell_type"] == "code"]
    names = {}
    for cell in cells:
        source = "".join(cell["source"])
        assert set(re.findall(r"\binterp\.(\w+)", source)) <= set(interp.__all__)
        assert cell["execution_count"]
        if "interp.still" in source:
            assert "image/png" in cell["outputs"][-1]["data"]
        exec(source, names)
        if "parameters" in cell["metadata"].get("tags", ()):
            names |= small
    assert path.stat().st_size < 300_000
