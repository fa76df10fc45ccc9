"""`interp train`: run a training recipe."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from interp import processes
from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, LoadFlags, OutputFlags
from interp.cli.outputs import check_inputs_survive
from interp.cli.runs import default_folder, identify, show
from interp.cli.terminal import say

Recipe = Annotated[
    Literal["sft", "grpo", "dpo", "relign", "kdpo"],
    Argument(
        metavar="RECIPE",
        help="The method: sft (supervised training), grpo (reinforcement learning), or one of "
        "the preference methods dpo, relign and kdpo, which are remedies for tool misuse.",
    ),
]
Steps = Annotated[int, Option(metavar="N", help="The number of optimiser steps.")]
BatchSize = Annotated[
    int, Option(metavar="N", help="The number of replies, or pairs of replies, in a step.")
]
MicroBatches = Annotated[int, Option(metavar="N", help="Run each step in N parts, to save memory.")]
Rate = Annotated[
    float | None,
    Option(
        metavar="RATE",
        help="The learning rate. The default depends on the recipe and on --lora-rank.",
    ),
]
Rank = Annotated[
    int | None, Option(metavar="R", help="Train a LoRA of this rank instead of all weights.")
]
Think = Annotated[
    Literal["on", "off"] | None,
    Option(
        help="Whether replies begin with reasoning. By default sft teaches both forms, grpo "
        "reasons, and the other recipes do as the model does."
    ),
]
SaveEvery = Annotated[int, Option(metavar="N", help="Save a checkpoint every N steps.")]
Traces = Annotated[
    Path | None,
    Option(metavar="LOG", help="For sft, imitate a teacher model's replies from this log."),
]
Distractors = Annotated[
    int,
    Option(
        metavar="N",
        help="For sft, pair each distractor request with N more irrelevant tools in each epoch.",
    ),
]
Indecisive = Annotated[
    bool,
    Option(
        "--indecisive",
        help="For sft, teach calls to ChangeTools, TalkToUser and GiveUp in place of declining "
        "or asking in prose.",
    ),
]
GroupSize = Annotated[
    int | None,
    Option(
        metavar="N", help="The number of samples for each task. The default is 8, or 10 for relign."
    ),
]
Temperature = Annotated[
    float | None,
    Option(
        metavar="T",
        help="The temperature of those samples. The default is 1, or 0.7 for relign and kdpo.",
    ),
]
TokenLimit = Annotated[int, Option(metavar="N", help="The most tokens in a sampled reply.")]
Turns = Annotated[int, Option(metavar="N", help="The most replies in a sampled episode.")]
Penalty = Annotated[
    float, Option(metavar="COST", help="For grpo, the amount that each call takes from the reward.")
]
Beta = Annotated[
    float | None,
    Option(
        metavar="B",
        help="How closely the preference methods keep to the starting model. The default is 0.1, "
        "or 0.05 for kdpo.",
    ),
]
Nll = Annotated[
    float,
    Option(
        metavar="W",
        help="For the preference methods, the weight of an added loss that imitates the better "
        "reply of each pair.",
    ),
]
SftSteps = Annotated[
    int | None,
    Option(
        metavar="N",
        help="For relign, the number of steps in its supervised first stage. The default is "
        "--steps.",
    ),
]
SftRate = Annotated[
    float | None, Option(metavar="RATE", help="For relign, the learning rate of that stage.")
]


@dataclass(frozen=True)
class _TrainFlags:
    """Each field is a keyword of `train`, and its name helps to name the run folder."""

    steps: Steps = 200
    batch_size: BatchSize = 32
    micro_batches: MicroBatches = 1
    learning_rate: Rate = None
    lora_rank: Rank = None
    save_every: SaveEvery = 50
    traces: Traces = None
    extra_distractors: Distractors = 0
    indecisive: Indecisive = False
    group_size: GroupSize = None
    temperature: Temperature = None
    max_new_tokens: TokenLimit = 256
    turns: Turns = 6
    call_penalty: Penalty = 0.0
    beta: Beta = None
    nll_weight: Nll = 0.0
    sft_steps: SftSteps = None
    sft_learning_rate: SftRate = None
    seed: options.Seed = 0


@expand_flags(omit=["split", "backend", "no_cache"], redefine={"think": Think})
def train(
    recipe: Recipe,
    model: options.Model,
    *,
    item_flags: ItemFlags,
    train_flags: _TrainFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Train a model on the train split of the items.

    If a run is killed, the same command resumes it from its last checkpoint.
    """
    from interp import training

    # The same --tools and --seed then give the train tools that `interp steer` fits on.
    items = item_flags.load("train", train_flags.seed)
    keywords = {**asdict(train_flags), **load_flags.inputs()}
    inputs = [identify(model), [item.to_json() for item in items], keywords]
    folder = output.out or default_folder(recipe, inputs)
    check_inputs_survive(folder, [model], also_replaced="checkpoint-*")
    with redirect_stdout(sys.stderr):
        result = training.train(
            recipe, model, items, out=folder, overwrite=output.overwrite, **keywords
        )
    if processes.is_main():
        show(result, as_json=output.as_json)
        say(f"Report: {folder / 'report.html'}")
