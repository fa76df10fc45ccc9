"""Copies the figure of docs/results/heads.md out of the executed notebook."""

import base64
import json
from pathlib import Path

ROOT = Path(__file__).parents[3]

book = json.loads((ROOT / "notebooks/6-which-heads-decide.ipynb").read_text(encoding="utf-8"))
(cell,) = (cell for cell in book["cells"] if "figure" in cell["metadata"].get("tags", ()))
image = base64.b64decode(cell["outputs"][-1]["data"]["image/png"])
(ROOT / "docs/figures/heads.png").write_bytes(image)
