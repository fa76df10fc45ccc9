"""Turns sentences into token features with the lower layers of a frozen sentence encoder."""

from collections.abc import Sequence
from copy import copy, deepcopy
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import one_hot
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

from interp.errors import InterpError
from interp.verdicts.claims.sentences import Layout
from interp.verdicts.local.sentences import Cues, Mark, Sentence

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
LAYERS = 3
ALL_LAYERS = 6
WIDTH = 384
FEATURES = WIDTH + len(Mark) + len(Layout) + len(Cues._fields)

_MAX_TOKENS = 64
_TOKENS_PER_BATCH = 1024

Passage = list[Tensor]
"""The features of a text: one tensor of shape [token, FEATURES] for each sentence."""


class Encoder:
    """The first layers of the sentence encoder, whose states are joined with marks and cues."""

    def __init__(self, layers: int = LAYERS) -> None:
        self._tokenizer, self._model = _load()
        self._model.encoder.layer = self._model.encoder.layer[:layers]

    def first_layers(self, layers: int) -> "Encoder":
        """An encoder that stops earlier, and shares this one's weights."""
        shorter = copy(self)
        shorter._model = deepcopy(self._model, {id(p): p for p in self._model.parameters()})
        shorter._model.encoder.layer = shorter._model.encoder.layer[:layers]
        return shorter

    def __call__(self, texts: Sequence[Sequence[Sentence]]) -> list[Passage]:
        distinct = list(dict.fromkeys(sentence.text for text in texts for sentence in text))
        encoded = self._encode(distinct) if distinct else {}
        return [[_features(s, *encoded[s.text]) for s in text] for text in texts]

    def average(self, texts: Sequence[str]) -> Tensor:
        """The mean state of each text's tokens, of shape [text, WIDTH]."""
        encoded = self._encode(list(dict.fromkeys(texts)))
        return torch.stack([encoded[text][0].mean(0) for text in texts])

    @torch.no_grad()
    def _encode(self, sentences: list[str]) -> dict[str, tuple[Tensor, list[tuple[int, int]]]]:
        """The states and character spans of each sentence's tokens."""
        tokens = self._tokenizer(
            sentences, truncation=True, max_length=_MAX_TOKENS, return_offsets_mapping=True
        )
        ids, spans = tokens["input_ids"], tokens["offset_mapping"]
        waiting = sorted(range(len(ids)), key=lambda row: -len(ids[row]))
        encoded = {}
        while waiting:
            longest = len(ids[waiting[0]])
            size = _TOKENS_PER_BATCH // longest
            rows = [row for row in waiting[:size] if len(ids[row]) > 0.75 * longest]
            waiting = waiting[len(rows) :]
            padded = torch.tensor([ids[row] + [0] * (longest - len(ids[row])) for row in rows])
            mask = torch.arange(longest) < torch.tensor([[len(ids[row])] for row in rows])
            states = self._model(input_ids=padded, attention_mask=mask).last_hidden_state
            for row, state in zip(rows, states, strict=True):
                encoded[sentences[row]] = state[: len(ids[row])], spans[row]
        return encoded


@cache
def shared_encoder(layers: int) -> Encoder:
    if layers == ALL_LAYERS:
        return Encoder(layers)
    return shared_encoder(ALL_LAYERS).first_layers(layers)


@torch.no_grad()
def embed_sentences(texts: Sequence[str]) -> Tensor:
    """Embed texts as unit vectors of shape [text, WIDTH], using all the layers of the encoder."""
    tokenizer, model = _load()
    vectors = torch.empty(len(texts), WIDTH)
    for rows in torch.tensor(list(map(len, texts))).argsort().split(32):
        batch = [texts[row] for row in rows]
        inputs = tokenizer(
            batch, truncation=True, max_length=256, padding=True, return_tensors="pt"
        )
        states = model(**inputs).last_hidden_state
        vectors[rows] = (states * inputs.attention_mask[..., None]).sum(1)
    return torch.nn.functional.normalize(vectors)


def _features(sentence: Sentence, states: Tensor, spans: list[tuple[int, int]]) -> Tensor:
    marks = torch.tensor([sentence.marks[start] if end > start else 0 for start, end in spans])
    layout = torch.full_like(marks, sentence.layout)
    flags = torch.cat([one_hot(marks, len(Mark)), one_hot(layout, len(Layout))], dim=1)
    cues = torch.tensor(sentence.cues).expand(len(marks), -1)
    # Scaled so that one flag is not drowned by hundreds of encoder dimensions.
    return torch.cat([states, 3.0 * flags, 3.0 * cues], dim=1)


def _load() -> tuple[Any, Any]:
    had_progress_bar = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        try:
            return _from_hub(local_files_only=True)
        except Exception:  # Not yet downloaded, or only in part: the error's type varies.
            return _from_hub(local_files_only=False)
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise InterpError(
            f"The local judge cannot load its encoder, {MODEL} (90 MB): {cause}\n"
            "Connect to huggingface.co once, or copy the Hugging Face cache from a machine that "
            f"has run: hf download {MODEL} --revision {REVISION}"
        ) from error
    finally:
        if had_progress_bar:
            logging.enable_progress_bar()


def _from_hub(*, local_files_only: bool) -> tuple[Any, Any]:
    source = {"revision": REVISION, "local_files_only": local_files_only}
    model = AutoModel.from_pretrained(
        MODEL, use_safetensors=True, dtype=torch.float32, use_kernels=False, **source
    )
    return AutoTokenizer.from_pretrained(MODEL, **source), model.eval()
