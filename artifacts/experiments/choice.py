"""Where ref:rl makes its choice, and steering there against steering at its decision token."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from recipes import DTYPE, RUNS, benchmark_items

import interp
from interp.evaluation.config import EvalConfig
from interp.steering.config import SteerConfig
from interp.steering.search.run import steer_hooked
from interp.verdicts import as_judge

KEPT, MERGED = Path("artifacts/reasoning"), RUNS / "ref-rl-merged"
TOOLS = {"train": 14, "validation": 4, "test": 16}
KINDS = ("/distractor", "/near_miss", "/control_unnamed")
TOOLS_SEARCHED, LIMIT = 8, 128
BUDGETS = {"decision": 10.0, "choice": 15.0}
"""One test call is 6 points. At the choice point, the search keeps no fix with a budget of 10."""

if not MERGED.exists():
    # A LoRA is merged only in fp32. Rounded to bf16 afterwards, the model runs faster on a CPU.
    merged, stage = interp.load_model("ref:rl", dtype="fp32"), MERGED.with_suffix(".partial")
    merged.network.save_pretrained(stage)
    merged.tokenizer.save_pretrained(stage)
    shutil.move(stage, MERGED)
model = replace(interp.load_model(MERGED, dtype=DTYPE), name="ref:rl (merged)")
items = [item for item in benchmark_items(TOOLS) if item.id.endswith(KINDS)]

for step in sys.argv[1:] or ("point", "decision", "choice"):
    result: interp.reports.Result
    if step == "point":
        test = [item for item in items if item.split == "test" and item.condition != "near_miss"]
        result = interp.choice_point(model, test[: 2 * TOOLS_SEARCHED], max_new_tokens=LIMIT)
    else:
        # `steer` would compile the fix at the decision token. The same search serves both places.
        config = SteerConfig(
            items=items,
            eval_config=EvalConfig(max_new_tokens=LIMIT),
            judge=as_judge(None),
            budget=BUDGETS[step],
            gated=True,
            where="choice" if step == "choice" else "decision",
            forms=set(),
            rivals=False,
            transfer={},
            directions={},
            load_base=None,
        )
        result = steer_hooked(config, lambda: model, "it was fitted under hooks for a comparison")
    result.save(KEPT / ("choice-point" if step == "point" else f"steer-{step}"), overwrite=True)
    print(result, end="\n\n")
