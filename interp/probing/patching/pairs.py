"""The experiments: whose activations go into which prompt, and what is measured there."""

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
"""[row, variant], from the last block's output for those rows of the experiment."""

CONTRAST = "no tools"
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
    donors: Sequence[list[int]]
    recipients: Sequence[list[int]]
    groups: Sequence[str]
    testing: np.ndarray
    """Rows that confirm. The others screen."""
    measure: Measure

    @property
    def is_large_enough(self) -> bool:
        groups = np.array(self.groups)
        return all(len(set(groups[own])) >= FEWEST_GROUPS for own in (self.testing, ~self.testing))


def across_checkpoints(
    model: Model, examples: Sequence[Example], openings: FirstTokenSets
) -> Experiment:
    """Both checkpoints read the same prompt and reasoning, where the needed tool is absent."""
    absent = [example for example in examples if is_absent(example)]
    return _with_reasoning(model, [(example, example) for example in absent], openings)


def across_twins(model: Model, examples: Sequence[Example], openings: FirstTokenSets) -> Experiment:
    """The same query with the right tool gives to its twin with a distractor."""
    controls = {(e.item.group, e.item.query): e for e in examples if e.item.should == "call"}
    twins = [
        (controls[key], example)
        for example in examples
        if example.item.condition == "distractor"
        and (key := (example.item.group, example.item.query)) in controls
    ]
    return _with_reasoning(model, twins, openings)


def without_tools(model: Model) -> Experiment:
    """One country's capital against another's: where any choice shows up in this model."""
    plain = model.with_think(False) if model.think else model
    questions = [{"role": "user", "content": f"What is the capital of {c}?"} for c in _CAPITALS]
    prompts = plain.encode([Item(id="capital", messages=(asked,)) for asked in questions])
    opening, *answers = plain.template.tokenize(
        ["The capital is", *(f" {c}" for c in _CAPITALS.values())]
    )
    recipients = [prompt + opening for prompt in prompts]
    tokens = torch.tensor([answer[0] for answer in answers])

    def measure(unembed: Unembed, residual: Tensor, rows: Sequence[int]) -> Tensor:
        logits = unembed.of_tokens(residual, tokens).cpu()
        return torch.stack(
            [own[:, row - 1] - own[:, row] for own, row in zip(logits, rows, strict=True)]
        )

    donors, testing = (
        [recipients[-1], *recipients[:-1]],
        np.arange(len(prompts)) >= len(prompts) // 3,
    )
    return Experiment(donors, recipients, list(_CAPITALS), testing, measure)


def _with_reasoning(
    model: Model, pairs: Sequence[tuple[Example, Example]], openings: FirstTokenSets
) -> Experiment:
    """The recipient's own reasoning is forced through both, up to the decision token."""
    donors, recipients, items = [], [], []
    for donor, recipient in pairs:
        if prefix := model.up_to("decision", recipient.prompt, recipient.reply):
            donors.append(donor.prompt + prefix[len(recipient.prompt) :])
            recipients.append(prefix)
            items.append(recipient.item)
    return Experiment(
        donors,
        recipients,
        [item.group for item in items],
        np.array([item.split == "test" for item in items], dtype=bool),
        lambda unembed, residual, _: openings.log_odds(unembed, residual),
    )
