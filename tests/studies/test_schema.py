import json
import shutil
from pathlib import Path

import pytest

import interp

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("comparison-1", "remedies.1.runs.items.overall.hallucination.n"),
        ("comparison-1", "settings.seed"),
        ("study-1", "replies.0.texts"),
        ("study-full-1", "divergence.inputs"),
    ],
)
def test_a_damaged_result_fails_at_load_and_names_the_key(name, key, tmp_path):
    file = shutil.copytree(FORMATS / name, tmp_path / name) / "results.json"
    inner = data = json.loads(file.read_text())
    *steps, last = key.split(".")
    for step in steps:
        inner = inner[int(step) if step.isdigit() else step]
    del inner[last]
    file.write_text(json.dumps(data))
    with pytest.raises(interp.InterpError, match=f"{key} is missing"):
        interp.load_result(file)
