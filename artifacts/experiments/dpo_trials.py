"""Three short trials of DPO on ref:rl, from which remedies.py takes its learning rate."""

from recipes import try_rates

import interp

try_rates("dpo", "ref:rl", interp.load_items("simpletoolhallu", tools=100), [3e-6, 1e-5, 3e-5])
