"""`interp train`: run a training recipe."""

import sys
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from interp import processes
from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import ItemFlags, LoadFlags, OutputFlags
from interp.cli.outputs import check_inputs_survive
from interp.cli.runs import default_folder, identify, identify_item, show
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
        "reasons under the outcome reward, and otherwise the model does as it usually does."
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
        "reply of each pair. If it is left out, it is 4 for dpo and relign, and 0 for kdpo. Give 0 "
        "for plain DPO.",
        show_default=False,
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
RewardName = Annotated[
    str,
    Option(
        metavar="NAME",
        help="For grpo, what is optimised. outcome pays for solving tasks. joint also pays for "
        "declining or asking where that is right, and charges for a hallucination. "
        "FILE.py:FUNCTION is your own function of an item and the text of a reply.",
    ),
]
Kl = Annotated[
    float,
    Option(metavar="W", help="For grpo, the weight of a loss on the KL divergence from the start."),
]
Direction = Annotated[
    Literal["add", "project"] | None,
    Option(help="Add the direction of calling, or project it out, during training only."),
]
DirectionLayer = Annotated[
    int | None,
    Option(
        metavar="LAYER",
        help="The layer of that direction. The default is at two thirds of the model's depth.",
    ),
]
DirectionStrength = Annotated[
    float,
    Option(metavar="S", help="The multiple of it that is added, or the share that is removed."),
]
Balance = Annotated[
    bool | None,
    Option(
        "--balance-pairs/--no-balance-pairs",
        help="For relign, whether at least half of the pairs prefer a call. By default they do.",
    ),
]
CheckSize = Annotated[
    int | None,
    Option(
        metavar="N",
        help="Check each checkpoint on N twins, for discrimination, bias and collapse. The "
        "default is 32, and 0 turns the checks off.",
    ),
]
OnCollapse = Annotated[
    Literal["stop", "warn"] | None,
    Option(
        help="What to do when a checkpoint always calls, never calls, or does not end its "
        "replies. By default a run stops if it has an NLL term or another reward than outcome."
    ),
]

_COLLAPSED = 5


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


@dataclass(frozen=True)
class _ObjectiveFlags:
    """Keywords of `train` that help to name the run folder only if they are given."""

    reward: RewardName = "outcome"
    kl_weight: Kl = 0.0
    direction: Direction = None
    direction_layer: DirectionLayer = None
    direction_strength: DirectionStrength = 1.0
    balance_pairs: Balance = None

    def given(self) -> dict[str, Any]:
        usual = asdict(_ObjectiveFlags())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}


@expand_flags(omit=["split", "backend", "no_cache"], redefine={"think": Think})
def train(
    context: Context,
    recipe: Recipe,
    model: options.Model,
    *,
    item_flags: ItemFlags,
    train_flags: _TrainFlags,
    objective_flags: _ObjectiveFlags,
    check_size: CheckSize = None,
    on_collapse: OnCollapse = None,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Train a model on the train split of the items.

    If a run is killed, the same command resumes it from its last checkpoint. The exit status is
    5 if the run was stopped because the model collapsed.
    """
    from interp import training

    # The same --tools and --seed then give the train tools that `interp steer` fits on.
    items = item_flags.load("train", train_flags.seed)
    keywords = {**asdict(train_flags), **objective_flags.given(), **load_flags.inputs()}
    inputs = [identify(model), list(map(identify_item, items)), keywords]
    folder = output.out or default_folder(recipe, inputs)
    check_inputs_survive(folder, [model], also_replaced="checkpoint-*")
    if getattr(context.get_parameter_source("nll_weight"), "name", None) == "DEFAULT":
        del keywords["nll_weight"]
    keywords |= {"check_size": check_size, "on_collapse": on_collapse}
    with redirect_stdout(sys.stderr):
        result = training.train(
            recipe, model, items, out=folder, overwrite=output.overwrite, **keywords
        )
    if processes.is_main():
        show(result, as_json=output.as_json)
        say(f"Report: {folder / 'report.html'}")
    if result.stopped:
        raise Exit(_COLLAPSED)
