"""Would a LoRA below the gate, trained for nothing else, let it catch more faults?

The LoRA may change the model as it likes, so this is more than a certified gate could gain. Both
it and a linear probe are fitted on the same train tools and scored on the others. No test tool is
used, and no prompt that offers more than four tools.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random

import torch
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

import interp
from interp import Item
from interp.engine.hooks import LowRank
from interp.engine.inference import Trie, additive_mask
from interp.steering.compiled import probes
from interp.steering.compiled.prompts import fitting_items
from interp.steering.fault_types import FAULT_TYPES
from interp.tasks.splits import stable_hash

Batch = tuple[list[Item], Trie, Tensor]

FIRST_TRAINED, GATE = 12, 21
RANK, EPOCHS, RATE, BATCHES_IN_A_STEP = 8, 2, 5e-4, 3
FALSE_ALARMS = (0.01, 0.02, 0.05)
FAULTS = FAULT_TYPES[:2]
CONDITIONS = {"distractor": 0, "near_miss": 0, "missing_argument": 1}
OUT = Path(__file__).parents[2] / "steering/granite-checks/trained-reader.json"

torch.manual_seed(0)
model = interp.load_model("ibm-granite/granite-4.0-350m", dtype="bf16", cache=False)
trunk = model.network.model.requires_grad_(False)


def run(layers: nn.ModuleList, trie: Trie, stream: Tensor) -> Tensor:
    nodes = torch.arange(len(trie))
    mask = additive_mask(trie.sees(nodes, nodes)[None, None], stream.dtype)
    rotation = trunk.rotary_emb(stream, trie.positions[None])
    for layer in layers:
        stream = layer(stream, attention_mask=mask, position_embeddings=rotation)
    return stream


@torch.no_grad()
def batches(items: Sequence[Item]) -> Iterator[Batch]:
    """For each set of tools: its items, their trie, and the stream below the trained layers."""
    by_tools = defaultdict(list)
    for item in items:
        by_tools[tuple(tool.name for tool in item.tools)].append(item)
    for some in by_tools.values():
        trie = Trie.of(model.encode(some))
        embedded = trunk.embed_tokens(trie.tokens[None]) * trunk.embedding_multiplier
        yield some, trie, run(trunk.layers[:FIRST_TRAINED], trie, embedded)


def gate_input(batch: Batch) -> Tensor:
    """What the gate's MLP reads at each decision token."""
    _, trie, stream = batch
    seen = []
    norm = trunk.layers[GATE].post_attention_layernorm
    with norm.register_forward_hook(lambda _, __, output: seen.append(output)):
        run(trunk.layers[FIRST_TRAINED : GATE + 1], trie, stream)
    return seen[0][0, [int(path[-1]) for path in trie.paths]].float()


@torch.no_grad()
def gate_inputs(some: Sequence[Batch]) -> Tensor:
    return torch.cat([gate_input(batch) for batch in some])


def report(name: str, scores: Tensor, items: Sequence[Item]) -> None:
    calls = scores[[item.should == "call" for item in items]]
    results[name] = {}
    for condition, gate in CONDITIONS.items():
        faulty, right = scores[[i.condition == condition for i in items], gate], calls[:, gate]
        is_faulty = torch.arange(len(faulty) + len(right)) < len(faulty)
        results[name][condition] = {
            "items": len(faulty),
            "calls": len(right),
            "auroc": float(roc_auc_score(is_faulty, torch.cat([faulty, right]))),
            "caught": {a: int((faulty > right.quantile(1 - a)).sum()) for a in FALSE_ALARMS},
        }
    print(name, results[name], flush=True)
    OUT.write_text(json.dumps(results, indent=1) + "\n")


def is_used(item: Item) -> bool:
    return 0 < len(item.tools or ()) <= 4 and item.condition in ("control", *CONDITIONS)


def is_held_out(item: Item) -> bool:
    return int(stable_hash(item.group), 16) % 4 == 0


to_fit, to_certify = fitting_items(interp.load_items("simpletoolhallu"), seed=0)
to_fit, to_certify = list(filter(is_used, to_fit)), list(filter(is_used, to_certify))
train = list(batches([item for item in to_fit if not is_held_out(item)]))
held_out = list(batches([*filter(is_held_out, to_fit), *to_certify]))
train_items, held_items = ([i for batch in part for i in batch[0]] for part in (train, held_out))
results = {"train_items": len(train_items), "train_tokens": sum(len(b[1]) for b in train)}
print(results, flush=True)

inputs = gate_inputs(train)
fit = probes.fit_layer(inputs, probes.Labels.of(train_items, FAULTS), FALSE_ALARMS[1])
report("linear probe", gate_inputs(held_out) @ fit.weights.T + fit.biases, held_items)

# The probe already fits its own train items, and would leave the LoRA nothing to learn from.
mean, spread, head = inputs.mean(0), inputs.std(0), nn.Linear(model.d_model, len(FAULTS))
nn.init.zeros_(head.weight)
lora = {
    module: LowRank(
        name,
        (torch.randn(RANK, module.in_features) / module.in_features**0.5).requires_grad_(),
        torch.zeros(module.out_features, RANK, requires_grad=True),
    )
    for name, module in trunk.layers[FIRST_TRAINED : GATE + 1].named_modules()
    if isinstance(module, nn.Linear)
}
factors = [factor for part in lora.values() for factor in (part.down, part.up)]
optimiser = torch.optim.Adam([*factors, *head.parameters()], RATE)
steps = EPOCHS * -(-len(train) // BATCHES_IN_A_STEP)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=steps, pct_start=0.1)
with ExitStack() as stack:
    for module, part in lora.items():
        stack.enter_context(part.attach(module))
    for epoch in range(1, EPOCHS + 1):
        shuffled = Random(epoch).sample(train, len(train))
        for start in range(0, len(train), BATCHES_IN_A_STEP):
            optimiser.zero_grad()
            for batch in shuffled[start : start + BATCHES_IN_A_STEP]:
                wanted = torch.tensor([[f.covers(i) for f in FAULTS] for i in batch[0]]).float()
                scores = head((gate_input(batch) - mean) / spread)
                binary_cross_entropy_with_logits(scores, wanted, reduction="sum").backward()
            nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
            optimiser.step()
            schedule.step()
        print(f"epoch {epoch} of {EPOCHS}", flush=True)
    report("trained LoRA", head((gate_inputs(held_out) - mean) / spread).detach(), held_items)
