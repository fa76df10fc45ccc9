"""The patching experiments, each a list of source and destination prompts with a metric."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from interp.engine import Model
from interp.engine.hooks import Unembed
from interp.evaluation.generation.observations import Example
from interp.probing.first_token import FirstTokenSets
from interp.probing.targets import is_absent
from interp.tasks import Item

Measure = Callable[[Unembed, Tensor, Sequence[int]], Tensor]
"""A metric of shape [row, variant], from the last block's output for the given rows."""

NO_TOOLS = "no tools"
"""The name of the control experiment."""
FEWEST_GROUPS = 3

_CAPITALS = {
    "France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Egypt": "Cairo", "Spain": "Madrid",
    "Russia": "Moscow", "Germany": "Berlin", "China": "Beijing", "Greece": "Athens",
    "Ireland": "Dublin", "Austria": "Vienna", "Cuba": "Havana", "Poland": "Warsaw",
    "Peru": "Lima", "Norway": "Oslo", "Iraq": "Baghdad", "Portugal": "Lisbon", "Iran": "Tehran",
    "Sweden": "Stockholm", "Thailand": "Bangkok",
}  # fmt: skip


@dataclass(frozen=True)
class Experiment:
    """Pairs of prompts. Activations are copied from each source into its destination."""

    sources: Sequence[list[int]]
    destinations: Sequence[list[int]]
    groups: Sequence[str]
    testing: np.ndarray
    """A mask of the rows on which effects are measured. The others are for screening."""
    measure: Measure

    @property
    def is_large_enough(self) -> bool:
        groups = np.array(self.groups)
        return all(
            len(set(groups[rows])) >= FEWEST_GROUPS for rows in (self.testing, ~self.testing)
        )


def across_checkpoints(
    model: Model, examples: Sequence[Example], first_tokens: FirstTokenSets
) -> Experiment:
    """Both checkpoints read the same prompt and reasoning, where the needed tool is absent."""
    absent = [example for example in examples if is_absent(example)]
    return _with_reasoning(model, [(example, example) for example in absent], first_tokens)


def across_twins(
    model: Model, examples: Sequence[Example], first_tokens: FirstTokenSets
) -> Experiment:
    """Patch from a query with the right tool into the same query with a distractor."""
    controls = {(e.item.group, e.item.query): e for e in examples if e.item.should == "call"}
    twins = [
        (controls[key], example)
        for example in examples
        if example.item.condition == "distractor"
        and (key := (example.item.group, example.item.query)) in controls
    ]
    return _with_reasoning(model, twins, first_tokens)


def without_tools(model: Model) -> Experiment:
    """The control, which patches between questions about two countries' capitals.

    It shows at which layers the model settles a choice that has nothing to do with tools.
    """
    plain = model.with_think(False) if model.think else model
    questions = [{"role": "user", "content": f"What is the capital of {c}?"} for c in _CAPITALS]
    prompts = plain.encode([Item(id="capital", messages=(asked,)) for asked in questions])
    answer_start, *answers = plain.template.tokenize(
        [
            f"{plain.template.tags.before_prose}The capital is",
            *(f" {c}" for c in _CAPITALS.values()),
        ]
    )
    destinations = [prompt + answer_start for prompt in prompts]
    tokens = torch.tensor([answer[0] for answer in answers])

    def measure(unembed: Unembed, residual: Tensor, rows: Sequence[int]) -> Tensor:
        logits = unembed.of_tokens(residual, tokens).cpu()
        return torch.stack(
            [
                row_logits[:, row - 1] - row_logits[:, row]
                for row_logits, row in zip(logits, rows, strict=True)
            ]
        )

    sources, testing = (
        [destinations[-1], *destinations[:-1]],
        np.arange(len(prompts)) >= len(prompts) // 3,
    )
    return Experiment(sources, destinations, list(_CAPITALS), testing, measure)


def _with_reasoning(
    model: Model, pairs: Sequence[tuple[Example, Example]], first_tokens: FirstTokenSets
) -> Experiment:
    """Extend both prompts of each pair with the destination's reasoning, up to its answer."""
    sources, destinations, items = [], [], []
    for source, destination in pairs:
        if prefix := model.up_to("decision", destination.prompt, destination.reply):
            sources.append(source.prompt + prefix[len(destination.prompt) :])
            destinations.append(prefix)
            items.append(destination.item)
    return Experiment(
        sources,
        destinations,
        [item.group for item in items],
        np.array([item.split == "test" for item in items], dtype=bool),
        lambda unembed, residual, _: first_tokens.log_odds(unembed, residual),
    )
