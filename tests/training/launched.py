"""What `accelerate launch` runs in a test: each recipe as shards, with a kill, and as replicas."""

import json
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

from accelerate import DistributedType
from accelerate.state import AcceleratorState, PartialState
from torch.distributed.tensor import DTensor

import interp
from interp import processes
from interp.training import checkpoints, sharding
from tests.training.waverer import ABSENT, EASY, HARD, PRESENT

# At temperature 1 the toy model rambles, and in a long ramble rounding can tip a token.
_COOL = {"temperature": 0.5, "check_size": 4}
RUNS = {
    "sft": ("sft", {"check_size": 0}),
    "grpo": ("grpo", {"call_penalty": 0.1, "kl_weight": 0.1, "direction": "add", **_COOL}),
    "kdpo": ("kdpo", {"check_size": 0}),
    "lora": ("dpo", {"lora_rank": 2, "check_size": 4, "on_collapse": "warn"}),
}


def train(name, model, out):
    recipe, extra = RUNS[name]
    options = {"steps": 3, "batch_size": 8, "save_every": 2, "learning_rate": 1e-3, "think": False}
    items = [PRESENT, ABSENT, EASY, HARD]
    return interp.train(recipe, model, items, out=out, max_new_tokens=64, **options, **extra)


def sharding_on_cpus():
    """FSDP itself runs on CPUs. Only Accelerate's choice of it needs a GPU."""
    usual = AcceleratorState.__init__

    def choose_fsdp(self, *args, fsdp_plugin=None, **options):
        usual(self, *args, fsdp_plugin=fsdp_plugin, **options)
        if fsdp_plugin is not None:
            self.distributed_type, self.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
            PartialState._shared_state["distributed_type"] = DistributedType.FSDP

    stack = ExitStack()
    stack.enter_context(patch.object(AcceleratorState, "__init__", choose_fsdp))
    stack.enter_context(patch.object(sharding, "replicate_on_cpus", lambda _: None))
    return stack


def main(model, folder):
    begin, sharded = checkpoints.Checkpointer.on_step_begin, {"replicas": 0, "shards": 0}
    way, killed = "shards", set()

    def watch(self, args, state, control, **parts):
        if state.global_step == 2:
            sharded[way] += isinstance(next(self._trainable.network.parameters()), DTensor)
            if self._run.path not in killed:
                killed.add(self._run.path)
                raise KeyboardInterrupt
        begin(self, args, state, control, **parts)

    checkpoints.Checkpointer.on_step_begin = watch
    for way in ("shards", "replicas"):
        with sharding_on_cpus() if way == "shards" else ExitStack():
            for name in RUNS:
                with suppress(KeyboardInterrupt):
                    train(name, model, folder / way / name)
                train(name, model, folder / way / name)
    if processes.is_main():
        (folder / "sharded.json").write_text(json.dumps(sharded))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
