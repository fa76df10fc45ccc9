"""ref:rl's patch, which was fitted on single tools, among 5 and 20, and one that is refitted."""

from typing import Any

from recipes import FAST, benchmark_items

import interp

MODEL, PATCH = "ref:rl", "artifacts/steering/ref-rl.safetensors"
TOOLS = {"train": 12, "validation": 5, "test": 10}
KINDS = ("/distractor", "/control_unnamed")

for offer in (5, 20):
    items = [item for item in benchmark_items(TOOLS, offer) if item.id.endswith(KINDS)]
    refitted = interp.steer(MODEL, items, formats=(), rivals=False, **FAST)
    remedies: dict[str, Any] = {"fitted on single tools": PATCH}
    remedies |= {"refitted": refitted} if refitted.interventions else {}
    table = interp.compare(MODEL, remedies, items, episodes=0, **FAST)
    table.save(f"artifacts/comparison/{offer}-tools", overwrite=True)
    print(refitted, table, sep="\n\n")
