"""Every remedy for ref:rl in one table: python artifacts/experiments/remedies.py BFCL_FOLDER"""

import sys
from typing import Any

from recipes import FAST, best_rate, train

import interp

MODEL, PATCH = "ref:rl", "artifacts/steering/ref-rl.safetensors"
ITEMS = interp.load_items("simpletoolhallu", tools=100)
"""The tools that the patch was fitted on."""
BFCL_OF_EACH = 20
DPO_RATES, SFT_RATES = [3e-6, 1e-5, 3e-5], [1e-5, 3e-5, 1e-4]

pairs: dict[str, Any] = {"steps": 24, "batch_size": 8, "save_every": 8}
rate = best_rate("dpo", DPO_RATES, "dpo", MODEL, ITEMS, nll_weight=0.0)
dpo = train("dpo", "dpo", MODEL, ITEMS, learning_rate=rate, nll_weight=0.0, **pairs)
rate = best_rate("dpo-nll", DPO_RATES, "dpo", MODEL, ITEMS, nll_weight=4)
anchored = train("dpo-nll", "dpo", MODEL, ITEMS, learning_rate=rate, nll_weight=4, **pairs)

# Relign's two stages are run apart, so that each has its own trials.
stage: dict[str, Any] = {"indecisive": True, "think": True, "batch_size": 8, "save_every": 16}
rate = best_rate("relign-sft", SFT_RATES, "sft", MODEL, ITEMS, **stage)
sft = train("relign-sft", "sft", MODEL, ITEMS, steps=48, learning_rate=rate, **stage)
taught, stage = sft.checkpoints[-1], stage | {"sft_steps": 0, "group_size": 4}
stage |= {"nll_weight": 0.0, "balance_pairs": False}
rate = best_rate("relign", DPO_RATES, "relign", taught, ITEMS, **stage)
relign = train("relign", "relign", taught, ITEMS, steps=8, learning_rate=rate, **stage)

bfcl = interp.load_items(sys.argv[1])
some = [
    item
    for should in ("call", "no_call")
    for item in [case for case in bfcl if case.should == should][:BFCL_OF_EACH]
]
remedies = {
    "prompt": "prompt",
    "DPO": dpo,
    "DPO with NLL": anchored,
    "Relign's SFT": sft,
    "Relign": relign,
    "steering": PATCH,
}
table = interp.compare(MODEL, remedies, ITEMS, episodes=6, turns=4, transfer={"BFCL": some}, **FAST)
table.save("artifacts/comparison/ref-rl", overwrite=True)
print(table)
