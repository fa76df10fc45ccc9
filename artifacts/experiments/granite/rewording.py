"""How many replies to long legitimate prompts the fix changes, and how many rounding to bf16 does.

python artifacts/experiments/granite/rewording.py DATA, as for outside.py.
"""

import sys
from pathlib import Path

from figures import FIX, MODEL, ask, exported, keep
from outside_items import outside_items

import interp
from interp.engine.mlp_inputs import read_last_tokens

scored, _ = outside_items(Path(sys.argv[1]))
items = [item for item in scored if item.condition == "live_call"][:50]
model, neurons = (
    interp.load_model(MODEL, dtype="fp32"),
    interp.load_steering(FIX).interventions["steering"].neurons,
)
decisions = read_last_tokens(model, model.encode(items), [neurons.layer], label="decisions")
is_shut = (~neurons.opens(decisions.layer("mlp_in", 0)).any(1)).tolist()
original = ask(model, items, None)
measured = {"prompts": len(items), "shut": sum(is_shut)}
for name, trials in (("fix", ask(exported(), items, "fp32")), ("bf16", ask(MODEL, items))):
    pairs = zip(original, trials, is_shut, strict=True)
    measured[f"changed by {name}"] = sum(
        shut and old.reply != new.reply for old, new, shut in pairs
    )
keep("rewording", measured)
