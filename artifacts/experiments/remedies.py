"""Every remedy for ref:rl in one table: python artifacts/experiments/remedies.py BFCL_FOLDER"""

import sys

from recipes import FAST, RUNS, best_rate, train

import interp

MODEL, PATCH = "ref:rl", "artifacts/steering/ref-rl.safetensors"
ITEMS = interp.load_items("simpletoolhallu", tools=100)
"""The tools that the patch was fitted on."""
BFCL_OF_EACH = 20

rate = best_rate("dpo")
dpo = train("dpo", "dpo", MODEL, ITEMS, steps=12, batch_size=8, learning_rate=rate)
stages = {"sft_steps": 16, "sft_learning_rate": 1e-4, "steps": 6, "learning_rate": rate}
relign = train("relign", "relign", MODEL, ITEMS, batch_size=8, group_size=4, **stages)

bfcl = interp.load_items(sys.argv[1])
some = [
    item
    for should in ("call", "no_call")
    for item in [own for own in bfcl if own.should == should][:BFCL_OF_EACH]
]
remedies = {
    "prompt": "prompt",
    "DPO": dpo,
    "Relign's SFT": RUNS / "relign" / "sft",
    "Relign": relign,
    "steering": PATCH,
}
table = interp.compare(MODEL, remedies, ITEMS, episodes=6, turns=4, transfer={"BFCL": some}, **FAST)
table.save("artifacts/comparison/ref-rl", overwrite=True)
print(table)
