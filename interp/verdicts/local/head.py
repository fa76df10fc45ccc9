"""The fitted classifiers of the local judge, and the file that stores their weights."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn.functional import dropout, gelu

from interp.errors import InterpError
from interp.verdicts.claims.meaning import RequestKind, ResultKind, SentenceKind
from interp.verdicts.local.encoder import FEATURES, LAYERS, MODEL, REVISION, WIDTH, Passage
from interp.verdicts.local.speech_acts import ACTS

ACT_CLASSIFIERS = 3

_HIDDEN = 96
_METADATA = {"format_version": "2", "encoder": f"{MODEL}@{REVISION}", "layers": str(LAYERS)}


class PassageClassifier(nn.Module):
    """A small network that pools tokens into sentences, and sentences into one class.

    The pooling includes a maximum, so one telling sentence counts however much text surrounds it.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.token = nn.Linear(FEATURES, _HIDDEN)
        self.sentence = nn.Linear(2 * _HIDDEN, _HIDDEN)
        self.passage = nn.Linear(3 * _HIDDEN, classes)

    def forward(self, passages: Sequence[Passage]) -> Tensor:
        """Return logits of shape [passage, class]. No passage may be empty."""
        sentences = [sentence for passage in passages for sentence in passage]
        tokens_in = torch.tensor([len(sentence) for sentence in sentences])
        sentences_in = torch.tensor([len(passage) for passage in passages])
        feature_mask = dropout(torch.ones(FEATURES), 0.2, self.training)
        tokens = gelu(torch.cat(sentences) @ (self.token.weight * feature_mask).T + self.token.bias)
        states = gelu(self.sentence(dropout(_pool(tokens, tokens_in), 0.2, self.training)))
        opening = states[sentences_in.cumsum(0) - sentences_in]
        whole = torch.cat([_pool(states, sentences_in), opening], dim=1)
        return self.passage(dropout(whole, 0.2, self.training))


class Head(nn.Module):
    """The classifiers of a reply's speech act, and the one of whether a request needs a tool."""

    def __init__(self, acts: Sequence[PassageClassifier], need: PassageClassifier) -> None:
        super().__init__()
        self.acts = nn.ModuleList(acts)
        self.need = need

    @torch.no_grad()
    def act_probabilities(self, replies: Sequence[Passage]) -> Tensor:
        """Probabilities [reply, act], averaged over classifiers fitted with different seeds."""
        return torch.stack([classifier(replies).softmax(1) for classifier in self.acts]).mean(0)

    @torch.no_grad()
    def need_probabilities(self, requests: Sequence[Passage]) -> Tensor:
        """The probability that each request needs a tool."""
        return self.need(requests).softmax(1)[:, 1]


class KindHeads(nn.Module):
    """Linear classifiers of a request, a result and a sentence, on the mean of their tokens."""

    def __init__(self) -> None:
        super().__init__()
        self.request = nn.Linear(WIDTH, len(RequestKind._fields))
        self.result = nn.Linear(WIDTH, len(ResultKind._fields))
        self.sentence = nn.Linear(WIDTH, len(SentenceKind._fields))


def save_head(head: Head | KindHeads, path: Path) -> None:
    save_file(head.state_dict(), path, metadata=_METADATA)


def load_head(path: Path) -> Head:
    with torch.device("meta"):
        head = Head(
            [PassageClassifier(len(ACTS)) for _ in range(ACT_CLASSIFIERS)], PassageClassifier(2)
        )
    _load_weights(head, path)
    return head.eval()


def load_kind_heads(path: Path) -> KindHeads:
    with torch.device("meta"):
        heads = KindHeads()
    _load_weights(heads, path)
    return heads.requires_grad_(False)


def _load_weights(head: nn.Module, path: Path) -> None:
    try:
        with safe_open(path, framework="pt") as file:
            if file.metadata() != _METADATA:
                raise InterpError(f"{path} is for another version of the judge. Reinstall interp.")
            head.load_state_dict({k: file.get_tensor(k) for k in head.state_dict()}, assign=True)
    except (OSError, SafetensorError) as error:
        raise InterpError(f"{path} cannot be read ({error}). Reinstall interp.") from error


def _pool(rows: Tensor, lengths: Tensor) -> Tensor:
    """Pool each run of `lengths` consecutive rows into its maximum and its mean, concatenated."""
    run = torch.repeat_interleave(lengths)
    empty = rows.new_zeros(len(lengths), rows.shape[1])
    largest = empty.scatter_reduce(0, run[:, None].expand_as(rows), rows, "amax")
    return torch.cat([largest, empty.index_add(0, run, rows) / lengths[:, None]], dim=1)
