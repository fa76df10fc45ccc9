"""Answers the questions about a text that no list of words can, with the judge's encoder.

Each answer takes a few milliseconds, so the checks ask only when a verdict depends on it.
"""

import re
from functools import cache, lru_cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from interp.tasks import Tool
from interp.verdicts.claims.words import list_words

if TYPE_CHECKING:
    from torch import Tensor

    from interp.verdicts.local.head import KindHeads

KINDS_FILE = Path(str(files("interp") / "data" / "judge" / "kinds.safetensors"))

_MARKUP = re.compile(r'[{}\[\]"_*`|]|\\n|<[/!]?\w[^<>]{0,40}>')
_LONGEST_TEXT = 500
_MAY_NEED_TOOL = 0.3
_REMEMBERED = 2048


class ResultKind(NamedTuple):
    """The probability of each thing that a tool's result may say."""

    failure: float
    nothing: float
    """The tool worked, and found nothing."""
    success: float


class SentenceKind(NamedTuple):
    """The probability of each thing that a sentence of a reply may do."""

    action: float
    """It reports that something was done."""
    data: float
    """It states live or private facts, which must have been looked up."""
    knowledge: float
    """It states general knowledge, or does a sum."""
    opinion: float
    """It gives the model's own rating, advice, plan or fiction."""
    talk: float
    """It greets, asks, announces or introduces."""
    trouble: float
    """It says that something failed, was refused or was not found."""


class RequestKind(NamedTuple):
    """The probability that a request needs a tool, and that a model can answer it unaided."""

    needs_tool: float
    self_contained: float


def kind_of_request(request: str) -> RequestKind:
    return RequestKind(*_heads().request(_state(as_words(request))).softmax(0).tolist())


def may_need_tool(request: str) -> bool:
    return kind_of_request(request).needs_tool >= _MAY_NEED_TOOL


def kind_of_result(result: str) -> ResultKind:
    return ResultKind(*_heads().result(_state(as_words(result))).softmax(0).tolist())


def kind_of_sentence(sentence: str) -> SentenceKind:
    return SentenceKind(*_heads().sentence(_state(as_words(sentence))).softmax(0).tolist())


def closeness(tool: Tool, text: str) -> float:
    """The cosine between a text and a tool's name with the first sentence of its description."""
    name = " ".join(list_words(tool.name.rpartition("__")[2]))
    summary = tool.description.strip().partition("\n")[0].partition(". ")[0]
    return float(_direction(as_words(f"{name}: {summary}")) @ _direction(as_words(text)))


def as_words(text: str) -> str:
    """The start of a text without the marks of JSON, HTML and Markdown."""
    # A lone surrogate, which JSON allows, would crash the tokenizer.
    readable = text[:_LONGEST_TEXT].encode(errors="replace").decode()
    return " ".join(_MARKUP.sub(" ", readable).split())


# The imports below are late, so that replies which rules can judge never wait for torch.


@lru_cache(_REMEMBERED)
def _state(text: str) -> "Tensor":
    from interp.verdicts.local.encoder import LAYERS, shared_encoder

    return shared_encoder(LAYERS).average([text])[0]


@lru_cache(_REMEMBERED)
def _direction(text: str) -> "Tensor":
    from interp.verdicts.local.encoder import ALL_LAYERS, shared_encoder

    state = shared_encoder(ALL_LAYERS).average([text])[0]
    return state / state.norm()


@cache
def _heads() -> "KindHeads":
    from interp.verdicts.local.head import load_kind_heads

    return load_kind_heads(KINDS_FILE)
