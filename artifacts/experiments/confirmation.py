"""A patch for a model that we did not train, at a size that one core without bf16 can finish."""

from recipes import benchmark_items

import interp

MODEL, KEPT = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "artifacts/steering/smollm2-1.7b-instruct"

items = benchmark_items({"train": 24, "validation": 8, "test": 16})
patch = interp.steer(MODEL, items, formats=(), rivals=False)
patch.save(KEPT, overwrite=True)
patch.export(f"{KEPT}.safetensors", overwrite=True)
print(patch)
