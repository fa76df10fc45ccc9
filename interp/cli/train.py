"""`interp train`"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from interp import processes
from interp.cli import options
from interp.cli.runs import choose_items, default_folder, identify, show
from interp.cli.terminal import say

Recipe = Annotated[
    Literal["sft", "grpo", "dpo", "relign", "kdpo"],
    Argument(metavar="RECIPE", help="sft, grpo, or one of the remedies dpo, relign and kdpo."),
]
Steps = Annotated[int, Option(metavar="N", help="Optimiser steps.")]
BatchSize = Annotated[int, Option(metavar="N", help="Replies, or pairs, in a step.")]
MicroBatches = Annotated[int, Option(metavar="N", help="Split a step to save memory.")]
Rate = Annotated[float | None, Option(metavar="RATE", help="By default set by recipe and LoRA.")]
Rank = Annotated[int | None, Option(metavar="R", help="Train a LoRA instead of all weights.")]
Think = Annotated[
    Literal["on", "off"] | None, Option(help="By default sft teaches both, and grpo thinks.")
]
SaveEvery = Annotated[int, Option(metavar="N", help="Steps between checkpoints.")]
Traces = Annotated[Path | None, Option(metavar="LOG", help="sft: imitate a teacher's replies.")]
Distractors = Annotated[int, Option(metavar="N", help="sft: more pairings for each distractor.")]
Indecisive = Annotated[bool, Option("--indecisive", help="sft: teach Relign's three actions.")]
GroupSize = Annotated[int | None, Option(metavar="N", help="Samples of each task.")]
Temperature = Annotated[float | None, Option(metavar="T", help="For those samples.")]
TokenLimit = Annotated[int, Option(metavar="N", help="The limit of each sampled reply.")]
Turns = Annotated[int, Option(metavar="N", help="The most replies, where tools run.")]
Penalty = Annotated[float, Option(metavar="COST", help="grpo: taken from the reward for a call.")]
Beta = Annotated[float | None, Option(metavar="B", help="DPO's pull towards the first weights.")]
Nll = Annotated[float, Option(metavar="W", help="DPO: also imitate the better reply, this much.")]
SftSteps = Annotated[int | None, Option(metavar="N", help="relign: its SFT; by default --steps.")]
SftRate = Annotated[float | None, Option(metavar="RATE", help="relign: the rate of its SFT.")]


def train(
    recipe: Recipe,
    model: options.Source,
    source: options.Items = "simpletoolhallu",
    tools: options.Tools = None,
    offer: options.Offer = None,
    without: options.Without = None,
    steps: Steps = 200,
    batch_size: BatchSize = 32,
    micro_batches: MicroBatches = 1,
    learning_rate: Rate = None,
    lora_rank: Rank = None,
    think: Think = None,
    save_every: SaveEvery = 50,
    traces: Traces = None,
    extra_distractors: Distractors = 0,
    indecisive: Indecisive = False,
    group_size: GroupSize = None,
    temperature: Temperature = None,
    max_new_tokens: TokenLimit = 256,
    turns: Turns = 6,
    call_penalty: Penalty = 0.0,
    beta: Beta = None,
    nll_weight: Nll = 0.0,
    sft_steps: SftSteps = None,
    sft_learning_rate: SftRate = None,
    seed: options.Seed = 0,
    device: options.Device = None,
    dtype: options.Dtype = None,
    out: options.Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on the train split. The same command resumes a killed run."""
    from interp import training

    # The same --tools and --seed then give the train tools that `interp steer` fits on.
    items = choose_items(source, tools, offer, seed, without=without)
    settings = {
        "steps": steps,
        "batch_size": batch_size,
        "micro_batches": micro_batches,
        "learning_rate": learning_rate,
        "lora_rank": lora_rank,
        "think": options.thinking(think),
        "save_every": save_every,
        "seed": seed,
        "traces": traces,
        "extra_distractors": extra_distractors,
        "group_size": group_size,
        "temperature": temperature,
        "max_new_tokens": max_new_tokens,
        "turns": turns,
        "indecisive": indecisive,
        "call_penalty": call_penalty,
        "beta": beta,
        "nll_weight": nll_weight,
        "sft_steps": sft_steps,
        "sft_learning_rate": sft_learning_rate,
        "device": device,
        "dtype": dtype,
    }
    inputs = [identify(model), [item.to_json() for item in items], settings]
    folder = out or default_folder(recipe, inputs)
    with redirect_stdout(sys.stderr):
        result = training.train(recipe, model, items, out=folder, overwrite=overwrite, **settings)  # type: ignore[arg-type]
    if processes.is_main():
        show(result, as_json=as_json)
        say(f"Report: {folder / 'report.html'}")
