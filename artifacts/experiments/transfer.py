"""The 1.7B model's fix on BFCL: python artifacts/experiments/transfer.py BFCL_FOLDER"""

import random
import sys

import interp

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
OF_EACH = 32

bfcl = interp.load_items(sys.argv[1], split="test")
items = [
    item
    for should in ("call", "no_call")
    for item in random.Random(0).sample([case for case in bfcl if case.should == should], OF_EACH)
]
fix = {"steering": "artifacts/steering/smollm2-1.7b-instruct.safetensors"}
table = interp.compare(MODEL, fix, items, episodes=0, max_new_tokens=96, dtype="bf16")
table.save("artifacts/comparison/bfcl", overwrite=True)
print(table)
