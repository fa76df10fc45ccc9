"""Cutting a model's reasoning short, closing it, and reading the log-odds that a call follows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine.activations import Activations
from interp.engine.cached_run import CachedRun
from interp.engine.inference.decoding import SamplingParams
from interp.engine.prompts.call_openings import call_openings
from interp.engine.prompts.positions import Position, find_span, reasoning_start
from interp.engine.types import Tokens
from interp.errors import InterpError

_ROWS_UNEMBEDDED = 256


@dataclass(frozen=True, eq=False)
class Reasoning:
    """A prompt and its reply, split around the reasoning. The answer is left out."""

    prompt: list[int]
    opening: list[int]
    """The tag that opens the reasoning, if the reply wrote it and not the prompt."""
    tokens: list[int]
    closing: list[int]
    """The tokens after the reasoning, up to and including the decision token."""

    def until(self, cut: int) -> list[int]:
        """The prompt, followed by the first `cut` tokens of the reasoning."""
        return [*self.prompt, *self.opening, *self.tokens[:cut]]


Cut = tuple[Reasoning, Tokens]
"""A reply, and the tokens that stand in for its reasoning."""


class CutReader:
    """Runs a model on altered reasoning. Every reading is cached, and all cuts share prefixes."""

    def __init__(self, run: CachedRun) -> None:
        if (unembed := run.runtime.unembed()) is None:
            raise InterpError(
                f"The final norm and head of {run.label} did not verify, so its choice point "
                "cannot be found. Try fp32 and the native backend."
            )
        last = len(run.runtime.blocks) - 1
        self._unembed, self._template = unembed, run.template
        self._writing = replace(run, sites=(), layers=None)
        self._reading = replace(run, sites=["resid_post"], layers=[last], position="all")
        self._calls = sorted({tokens[0] for tokens in call_openings(run.template)})
        self.context, self.end_tokens = run.runtime.capabilities.context, run.end_tokens
        self.piece = cache(lambda token: run.template.text_of([token]))

    def split(self, prompt: Tokens, reply: Tokens) -> Reasoning | None:
        """Find the reasoning in a reply, or return None if the reply reaches no answer."""
        if (decision := self._stop("decision", prompt, reply)) is None:
            return None
        end = self._stop("reasoning_end", prompt, reply) or 0
        start = min(reasoning_start(list(map(self.piece, reply))), end)
        parts = (reply[:start], reply[start:end], reply[end:decision])
        return Reasoning(list(prompt), *map(list, parts))

    def log_odds(self, cuts: Sequence[Cut]) -> list[float]:
        """For each cut, the log-odds that the answer opens with a call and not in another way."""
        if not cuts:
            return []
        closed = [self._closed(*cut) for cut in cuts]
        read = self._reading.read_spans(closed, [range(len(s) - 1, len(s)) for s in closed])
        values: list[float] = []
        for logits in self._logits(read):
            call = logits[:, self._calls].logsumexp(-1)
            logits[:, self._calls] = -torch.inf
            values += (call - logits.logsumexp(-1)).tolist()
        return values

    def likeliest(
        self, replies: Sequence[Reasoning], count: int
    ) -> Iterator[list[list[tuple[int, float]]]]:
        """For each reply and token of its reasoning, the likeliest tokens and log-probabilities."""
        sequences = [reply.until(len(reply.tokens) - 1) for reply in replies]
        spans = [
            range(len(r.until(0)) - 1, len(s)) for r, s in zip(replies, sequences, strict=True)
        ]
        read = self._reading.read_spans(sequences, spans)
        for row in range(len(replies)):
            ranked = []
            for logits in self._logits(read.select([row])):
                values, tokens = logits.log_softmax(-1).topk(count)
                pairs = zip(tokens.tolist(), values.tolist(), strict=True)
                ranked += [list(zip(*pair, strict=True)) for pair in pairs]
            yield ranked

    def continued(self, cuts: Sequence[Cut], count: int) -> list[list[int]]:
        """Let the model reason on from each cut for `count` tokens, or until it closes."""
        if not cuts:
            return []
        starts = [[*reply.until(0), *tokens] for reply, tokens in cuts]
        sampling = SamplingParams(max_new_tokens=count)
        generated, _ = self._writing.generate(starts, [0] * len(starts), sampling)
        continued = []
        for (reply, tokens), new in zip(cuts, generated, strict=True):
            written = [*reply.opening, *tokens, *(t for t in new if t not in self.end_tokens)]
            end = self._stop("reasoning_end", reply.prompt, written) if written else None
            continued.append(written[len(reply.opening) : end])
        return continued

    def _stop(self, position: Position, prompt: Tokens, reply: Tokens) -> int | None:
        """The number of the reply's tokens up to and including a position."""
        opened = self._writing.opens_reasoning(prompt)
        span = find_span(position, len(prompt), list(map(self.piece, reply)), opened)
        return span.stop - len(prompt) if span else None

    def _closed(self, reply: Reasoning, tokens: Tokens) -> list[int]:
        """Close the reasoning as the model did, with any line break that it put before the tag."""
        start = [*reply.until(0), *tokens]
        broke_line = reply.tokens and self.piece(reply.tokens[-1]).endswith("\n")
        if broke_line and not self.piece(start[-1]).endswith("\n"):
            start += self._template.tokenize(["\n"])[0]
        return start + reply.closing

    def _logits(self, read: Activations) -> Iterator[Float[Tensor, "token vocabulary"]]:
        for residuals in read.layer("resid_post", 0).split(_ROWS_UNEMBEDDED):
            yield self._unembed(residuals).float().cpu()
