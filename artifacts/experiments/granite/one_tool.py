"""The exported weights on the 60 test tools, one to a prompt, with default flags."""

from figures import MODEL, ask, compare, exported, keep

import interp

items = [i for i in interp.load_items("simpletoolhallu", split="test") if i.should != "answer"]
arms = [ask(model, items, None) for model in (MODEL, exported())]
keep("one-tool", compare(*arms), arms)
