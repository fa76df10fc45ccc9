"""The time and peak memory of a whole `steer --no-rivals`, beside those of a whole `evaluate`.

    python benchmarks/steer_cost.py FOLDER [steer] [evaluate]

Each starts with an empty cache. Both runs stay in FOLDER, and the figures go to FOLDER/cost.json.
"""

import json
import sys
from pathlib import Path

from scaling import measure

MODEL = "ibm-granite/granite-4.0-350m"
FLAGS = {"steer": ["--no-rivals"], "evaluate": []}


def main(folder: Path, commands: list[str]) -> None:
    file = folder / "cost.json"
    costs = json.loads(file.read_text()) if file.exists() else {}
    for name in commands:
        cache = folder / f"{name}-cache"
        cache.mkdir(parents=True)
        costs[name] = measure(name, MODEL, *FLAGS[name], "--out", str(folder / name), cache=cache)
        file.write_text(json.dumps(costs, indent=2) + "\n")
    print(file.read_text())


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(FLAGS))
