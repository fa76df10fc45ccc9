"""ref:rl's patch, which was fitted on single tools, among 5 and 20, and one that is refitted."""

from typing import Any

from recipes import FAST

import interp

MODEL, PATCH = "ref:rl", "artifacts/steering/ref-rl.safetensors"
TOOLS = {"train": 12, "validation": 5, "test": 10}

for offer in (5, 20):
    items = [
        item
        for split, count in TOOLS.items()
        for item in interp.load_items("simpletoolhallu", split=split, tools=count, offer=offer)
        if item.id.endswith(("/distractor", "/control_unnamed"))
    ]
    refitted = interp.steer(MODEL, items, formats=(), rivals=False, **FAST)
    remedies: dict[str, Any] = {"fitted on single tools": PATCH}
    remedies |= {"refitted": refitted} if refitted.interventions else {}
    table = interp.compare(MODEL, remedies, items, episodes=0, **FAST)
    table.save(f"artifacts/comparison/{offer}-tools", overwrite=True)
    print(refitted, table, sep="\n\n")
