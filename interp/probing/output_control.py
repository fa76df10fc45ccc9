"""The model's own output as a control: its log-odds of a call against a decline.

A probe that does no better may only be reading the token that the model is about to write.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from interp.engine import Model
from interp.engine.hooks import Unembed
from interp.engine.prompts.reasoning import opens_reasoning
from interp.errors import InterpError, warn
from interp.evaluation.generation.observations import Example, Observations
from interp.probing.cross_validation import ProbeDataset
from interp.probing.first_token import FirstTokenSets, unembed_of
from interp.probing.positions import IN_REPLY, ProbePosition

OUTPUT = "output"

_PENALTY = torch.tensor(0.1)
_TOKENS_IN_A_TAG = 8


@dataclass(frozen=True)
class OutputControl:
    """Reads the log-odds of a call against a decline, for the examples of one run."""

    model: Model
    unembed: Unembed
    tokens: FirstTokenSets
    at_prompt_end: dict[str, Tensor]
    """The last block's output at the prompt's last token, by item id."""

    @classmethod
    def of(cls, model: Model, observed: Observations) -> Self | None:
        """Return None, with a warning, if the model's log-odds cannot be read."""
        try:
            unembed = unembed_of(model)
            tokens = FirstTokenSets.learn(model, [e for e in observed.examples if e.trial])
        except InterpError as error:
            warn(f"The probes are not compared with the model's own output. {error}")
            return None
        last = observed.activations["last"]
        if "resid_post" not in last.stores:
            return cls(model, unembed, tokens, {})
        ids = [example.item.id for example in observed.examples]
        return cls(
            model, unembed, tokens, dict(zip(ids, last.layer("resid_post", -1), strict=True))
        )

    @torch.no_grad()
    def log_odds(
        self, examples: Sequence[Example], seen: Sequence[list[int]], position: ProbePosition
    ) -> Tensor:
        """`seen` has each example's whole prompt, and its reply up to the position."""
        contexts = [self._context(*pair, position) for pair in zip(examples, seen, strict=True)]
        residuals = {
            row: self.at_prompt_end[example.item.id]
            for row, example in enumerate(examples)
            if contexts[row] == example.prompt and self.at_prompt_end
        }
        if missing := [row for row in range(len(examples)) if row not in residuals]:
            recorded = self.model.record([contexts[row] for row in missing], layers=[-1])
            residuals |= zip(missing, recorded.layer("resid_post", -1), strict=True)
        stacked = torch.stack([residuals[row] for row in range(len(examples))])
        return self.tokens.log_odds(self.unembed, stacked)

    def _context(self, example: Example, seen: list[int], position: ProbePosition) -> list[int]:
        """The tokens after which the answer would begin, if it had to begin at this position.

        Reasoning that is unfinished at the position is closed there.
        """
        model, prompt, template = self.model, example.prompt, self.model.template
        after_reasoning = position in IN_REPLY and position != "choice"
        if after_reasoning and (decided := model.up_to("decision", prompt, example.reply)):
            return decided
        if not model.think:
            return prompt
        is_open = seen != prompt or opens_reasoning(template.text_of(prompt[-_TOKENS_IN_A_TAG:]))
        tags = ("" if is_open else template.tags.opening) + template.tags.closing
        (ending,) = template.tokenize([tags])
        return seen[: model.runtime.capabilities.context - len(ending)] + ending


def output_scores(log_odds: Tensor, dataset: ProbeDataset, contrast: str) -> np.ndarray:
    """The log-odds, with the sign and threshold that suit the labels of the contrast.

    One fit serves every fold, so that the ranking stays exactly the model's own.
    """
    features = dataset.folds.features(log_odds[None, :, None])
    labels, rows = map(torch.from_numpy, (dataset.labels, dataset.contrasts[contrast]))
    weights = features.fit("logistic", labels[None], rows[None], _PENALTY)
    return features.scores(weights)[0, 0].numpy()
