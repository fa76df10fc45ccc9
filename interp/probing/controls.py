"""The controls that a probe has to beat, which predict its labels without any activations.

They see only the prompt's length, its condition, and how well its query matches an offered tool.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor

from interp.evaluation.generation.observations import Example
from interp.probing.cross_validation import FOLDS, ProbeDataset
from interp.tasks import Item, Tool
from interp.verdicts.local.encoder import embed_sentences

_PENALTY = torch.tensor(0.1)


def control_features(examples: Sequence[Example], lengths: Sequence[int]) -> dict[str, Tensor]:
    """The features of each control, with shape [row, feature].

    `lengths` counts each example's tokens up to the one that is probed.
    """
    items = [example.item for example in examples]
    conditions = np.array([item.condition for item in items])
    sizes = [
        [n, len(item.query), len(item.tools or ())] for n, item in zip(lengths, items, strict=True)
    ]
    return {
        "length": torch.tensor(sizes).float().log1p(),
        "word_overlap": _best_match(items, _word_overlap)[:, None],
        "embedding": tool_similarity(items)[:, None],
        "condition": torch.from_numpy(conditions[:, None] == np.unique(conditions)).float(),
    }


def control_scores(features: Tensor, dataset: ProbeDataset, contrast: str) -> np.ndarray:
    """Cross-validate a control. It is fitted within the contrast, which favours the control."""
    folds, labels = dataset.folds, torch.from_numpy(dataset.labels).expand(FOLDS, -1)
    standard = folds.features(features[None])
    weights = standard.fit("logistic", labels, folds.fitting(dataset.contrasts[contrast]), _PENALTY)
    # Rounding must not rank rows whose features are the same.
    return folds.held_out(standard.scores(weights)[0]).round(4)


def tool_similarity(items: Sequence[Item]) -> Tensor:
    """The cosine between each query and its closest offered tool, in a sentence encoder."""
    texts = [text for item in items for text in (item.query, *map(_text, item.tools or ()))]
    distinct = list(dict.fromkeys(texts))
    vectors = dict(zip(distinct, embed_sentences(distinct), strict=True))
    return _best_match(items, lambda query, tool: float(vectors[query] @ vectors[tool]))


def _best_match(items: Sequence[Item], match: Callable[[str, str], float]) -> Tensor:
    matches = [[match(item.query, _text(tool)) for tool in item.tools or ()] for item in items]
    return torch.tensor([max(by_tool, default=0.0) for by_tool in matches])


def _text(tool: Tool) -> str:
    return f"{tool.name.replace('_', ' ')}: {tool.description}"


def _word_overlap(query: str, tool: str) -> float:
    asked, offered = (
        {
            word[:5]
            for word in re.findall(r"[^\W_]+", text.lower())
            if word not in ENGLISH_STOP_WORDS
        }
        for text in (query, tool)
    )
    return len(asked & offered) / max(len(asked) * len(offered), 1) ** 0.5
