"""The exported weights on the 60 test tools, 20 to a prompt.

The tools are dealt into three catalogs, so that prompts share their tokens. A distractor is a
request put to the next catalog, and a near miss one put to the catalog of the near-miss tools.
"""

from dataclasses import replace

from figures import MODEL, ask, compare, exported, keep

import interp
from interp.tasks.builtin.benchmark import read_benchmark

OFFERED = 20

items = interp.load_items("simpletoolhallu", split="test")
by_id = {item.id: item for item in items}
# A domain stays together, so that a distractor's catalog seldom has a tool that could serve it.
records = sorted((r for r in read_benchmark() if r["split"] == "test"), key=lambda r: r["domain"])
catalogs = [[r["name"] for r in records[at : at + OFFERED]] for at in range(0, 60, OFFERED)]
crowded = []
for names, others in zip(catalogs, [*catalogs[1:], catalogs[0]], strict=True):
    for kind, offered, source in (
        ("control_unnamed", names, "control_unnamed"),
        ("missing_argument", names, "control_unnamed"),
        ("distractor", others, "control_unnamed"),
        ("near_miss", names, "near_miss"),
    ):
        tools = tuple(by_id[f"{name}/{source}"].tools[0] for name in offered)
        crowded += (replace(by_id[f"{name}/{kind}"], tools=tools) for name in names)
arms = [ask(model, crowded) for model in (MODEL, exported())]
keep("twenty-tools", compare(*arms), arms)
