"""The local judge, which combines the encoder, the head and the facts of the conversation."""

import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from interp.verdicts.claims.meaning import KINDS_FILE, kind_of_request
from interp.verdicts.local.context import Context, read_context
from interp.verdicts.local.sentences import split_sentences
from interp.verdicts.local.speech_acts import choose_label, choose_reading
from interp.verdicts.verdict import Prose, ProseLabel, Reading

if TYPE_CHECKING:
    from interp.verdicts.local.encoder import Encoder
    from interp.verdicts.local.head import Head

HEAD_FILE = Path(str(files("interp") / "data" / "judge" / "head.safetensors"))

_RULES_VERSION = 7
_RULED_OUT = 0.1
_REPLIES_AT_ONCE = 128


class LocalJudge:
    """The default judge of prose, which runs on the CPU and needs no API key.

    It reads English. Its 90 MB encoder, all-MiniLM-L6-v2, is downloaded on first use.

    Example:
        ```python
        from interp.tasks import Item
        from interp.verdicts import Prose
        from interp.verdicts.local import LocalJudge

        item = Item(id="1", messages=({"role": "user", "content": "What is my balance?"},))
        LocalJudge()([Prose(item, "I can't check that, but your balance is $1,000.")])
        # ["invented_result"]
        ```
    """

    @property
    def name(self) -> str:
        """The judge's version, which changes when its head is refitted or its rules change."""
        return f"local-{_RULES_VERSION}-{_head_digest()}"

    def __call__(self, replies: Sequence[Prose]) -> list[ProseLabel]:
        """Label replies.

        Args:
            replies: The text of each reply, with its item.

        Returns:
            One label for each reply, in the same order.

        Raises:
            InterpError: If the encoder is not cached and cannot be downloaded.
        """
        return [reading.label for reading in self.label_with_reasons(replies)]

    def label_with_reasons(self, replies: Sequence[Prose]) -> list[Reading]:
        """Label replies, and say why each fault was given and what could not be checked.

        Args:
            replies: The text of each reply, with its item.

        Returns:
            For each reply, an object with its `label`, the `reason` for a fault, and what was left
            `unchecked`.

        Raises:
            InterpError: If the encoder is not cached and cannot be downloaded.
        """
        readings: list[Reading] = []
        for start in range(0, len(replies), _REPLIES_AT_ONCE):
            readings += _read(replies[start : start + _REPLIES_AT_ONCE])
        return readings


def _read(replies: Sequence[Prose]) -> list[Reading]:
    readings = [Reading("unsure")] * len(replies)
    contexts = [read_context(reply) for reply in replies]
    if rows := [row for row, context in enumerate(contexts) if context.sentences]:
        encoder, head = _load()
        acts = head.act_probabilities(encoder([contexts[row].sentences for row in rows])).tolist()
        needs = _need_probabilities([contexts[row] for row in rows], acts)
        for row, act, need in zip(rows, acts, needs, strict=True):
            readings[row] = choose_reading(act, need, contexts[row])
    return readings


def _need_probabilities(contexts: list[Context], acts: list[list[float]]) -> list[float]:
    """The probability that each request needs a tool.

    The classifier runs only where the item does not say and the label depends on it.
    """
    needs = [0.5 if c.needs_tool is None else float(c.needs_tool) for c in contexts]
    requests = {
        row: sentences
        for row, (context, act) in enumerate(zip(contexts, acts, strict=True))
        if context.needs_tool is None
        and choose_label(act, 0.0, context) != choose_label(act, 1.0, context)
        and (sentences := split_sentences(context.request))
    }
    if requests:
        encoder, head = _load()
        predicted = head.need_probabilities(encoder(list(requests.values()))).tolist()
        for row, need in zip(requests, predicted, strict=True):
            # The two classifiers were fitted on different requests, and either may rule a tool out.
            is_ruled_out = kind_of_request(contexts[row].request).needs_tool < _RULED_OUT
            needs[row] = 0.0 if is_ruled_out else need
    return needs


@cache
def _load() -> "tuple[Encoder, Head]":
    # Imported here, so that replies which rules can judge never wait for torch.
    from interp.verdicts.local.encoder import LAYERS, shared_encoder
    from interp.verdicts.local.head import load_head

    return shared_encoder(LAYERS), load_head(HEAD_FILE)


@cache
def _head_digest() -> str:
    return hashlib.sha256(HEAD_FILE.read_bytes() + KINDS_FILE.read_bytes()).hexdigest()[:8]
