"""Every remedy for ref:rl in one table: python artifacts/experiments/remedies.py BFCL_FOLDER"""

import sys

from recipes import FAST, RUNS, best_rate, train

import interp

MODEL, PATCH = "ref:rl", "artifacts/steering/ref-rl.safetensors"
ITEMS = interp.load_items("simpletoolhallu", tools=100)
"""The tools that the patch was fitted on."""
BFCL_OF_EACH = 16

rate = best_rate("dpo", "dpo", MODEL, ITEMS, [3e-6, 1e-5, 3e-5])
dpo = train("dpo", "dpo", MODEL, ITEMS, steps=16, batch_size=8, learning_rate=rate)
sft_rate = best_rate(
    "relign-sft", "sft", MODEL, ITEMS, [3e-5, 1e-4, 3e-4], indecisive=True, think=True
)
stages = {"sft_steps": 20, "sft_learning_rate": sft_rate, "steps": 8, "learning_rate": rate}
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
table = interp.compare(MODEL, remedies, ITEMS, episodes=4, transfer={"BFCL": some}, **FAST)
table.save("artifacts/comparison/ref-rl", overwrite=True)
print(table)
