"""One call to `Model.capture` or `Model.record`: which tokens it reads, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from interp.engine.activations import Activations
from interp.engine.cached_run import CachedRun
from interp.engine.choice import read_at_choice
from interp.engine.hooks.patterns import widened
from interp.engine.inference.decoding import SamplingParams
from interp.engine.prompts.inputs import Prompts, prompt_label
from interp.engine.prompts.positions import POSITIONS, PROMPT_POSITIONS
from interp.engine.prompts.spans import SPANS, is_span, span_tokens
from interp.engine.site_checks import is_index
from interp.errors import InterpError, check_choices


@dataclass(frozen=True)
class CaptureRequest:
    """A request for activations, whose prompts, sites and layers have been checked."""

    run: CachedRun
    prompts: Prompts
    tokens: list[list[int]]
    replies: list[list[int]] | None
    layers: Sequence[int]
    """The layers in the order in which they are returned."""
    position: Any
    """A named position, an index or the name of a span."""

    @classmethod
    def of(
        cls,
        run: CachedRun,
        prompts: Prompts,
        tokens: list[list[int]],
        replies: list[list[int]] | None,
        layers: Sequence[int],
        position: Any,
    ) -> Self:
        """Check the position, and set `run` to record it in these layers."""
        if isinstance(position, list | tuple | range):
            raise InterpError('Capture one position at a time, or use position="all".')
        if not (is_index(position) or is_span(position)):
            check_choices("position", [position], (*POSITIONS, "choice", *SPANS))
        if _has_window(run) and (
            replies is not None or position == "all" or position not in POSITIONS
        ):
            raise InterpError(
                "An edit with a window applies while the model replies. Leave out `replies`, and "
                'use another position than "all", "choice", an index or a span.'
            )
        stored = sorted(set(layers))
        run = replace(
            run,
            # A token at an index is the last token of the prompt that is cut after it.
            position="last"
            if is_index(position)
            else "span_mean"
            if is_span(position)
            else position,
            layers=stored if len(stored) < len(run.runtime.blocks) else None,
        )
        return cls(run, prompts, tokens, replies, layers, position)

    @property
    def generates(self) -> bool:
        """Whether the model has to reply before the position can be read."""
        in_reply = self.position in (*POSITIONS, "choice") and self.position not in PROMPT_POSITIONS
        return self.replies is None and (in_reply or _has_window(self.run))

    def record(self, max_new_tokens: int) -> Activations:
        """Compute what the cache lacks. A prompt without the position gets no row."""
        samples = [0] * len(self.tokens)
        if self.position == "choice":
            run, sampling = self.run, SamplingParams(max_new_tokens=max_new_tokens)
            replies = (
                self.replies or replace(run, sites=()).generate(self.tokens, samples, sampling)[0]
            )
            activations = read_at_choice(run, self.tokens, replies)
        elif self.generates:
            sampling = SamplingParams(
                max_new_tokens=1 if self.position == "last" else max_new_tokens
            )
            _, by_position = self.run.generate(self.tokens, samples, sampling, [self.position])
            activations = by_position[self.position]
        elif self.position in POSITIONS:
            activations = self.run.read(self.tokens, self.replies or [()] * len(self.tokens))
        else:
            spans = self._spans()
            replies = self.replies or [[]] * len(spans)
            cut = [self.run.cut(*row) for row in zip(self.tokens, replies, spans, strict=True)]
            activations = self.run.read_spans(cut, spans)
        stored = sorted(set(self.layers))
        columns = list(map(stored.index, self.layers))
        return replace(activations, layers=len(columns), columns=columns)

    def tensors(self, activations: Activations) -> dict[str, Any]:
        """Read the activations whole, in the shapes that `Model.capture` returns."""
        lengths = activations.lengths()
        if 0 in lengths:
            count, first = lengths.count(0), prompt_label(self.prompts, lengths.index(0))
            raise InterpError(
                f"{first} has no span {self.position!r}. Leave out the prompts that lack it "
                f"({count} of {len(lengths)}). `model.spans(prompts)` shows which they are."
                if is_span(self.position)
                else f"{count} replies have no position {self.position!r}, first that of {first}: "
                "they are empty, or their reasoning never closes. Raise max_new_tokens, or leave "
                "those prompts out."
            )
        return {site: self._tensor(activations, site, lengths) for site in activations.stores}

    def check_memory(self, free: int, max_new_tokens: int) -> None:
        """Refuse a result that would take more than `free` bytes when it is read whole."""
        needed = 0
        for sequence in self._sequences:
            rows = len(sequence) if self.position == "all" else 1
            length = len(sequence) + max_new_tokens * self.generates
            for form in self.run.formats.values():
                needed += rows * form.returned_bytes(length)
                needed += 0 if self.run.cache.folder else form.stored_bytes(rows, length)
        if needed > free:
            raise InterpError(
                f"These activations take {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB of memory "
                "is free. Capture fewer prompts, sites or layers, or use `record` to read by layer."
            )

    @property
    def _sequences(self) -> list[list[int]]:
        """Each prompt, followed by its reply if one was given."""
        if self.replies is None:
            return self.tokens
        return [prompt + reply for prompt, reply in zip(self.tokens, self.replies, strict=True)]

    def _spans(self) -> Sequence[Sequence[int]]:
        """The tokens that an index or the name of a span stands for in each sequence."""
        if is_span(self.position):
            return span_tokens(self.run.template, self.prompts, self.position)
        index, lengths = int(self.position), list(map(len, self._sequences))
        for row, length in enumerate(lengths):
            if not -length <= index < length:
                raise InterpError(
                    f"{prompt_label(self.prompts, row)} has {length} tokens, so it has no position "
                    f"{index}. Use 0 to {length - 1}, or -1 to -{length} to count from the end."
                )
        return [range(index % length, index % length + 1) for length in lengths]

    def _tensor(self, activations: Activations, site: str, lengths: list[int]) -> Any:
        if site != "attn_pattern":
            stack = activations.stack(site)
            return list(stack.split(lengths)) if self.position == "all" else stack
        # Every token of the prompt is a key, even one that comes too late to be attended to.
        patterns = [
            widened(pattern, max(pattern.shape[-1], len(prompt)))
            for pattern, prompt in zip(activations.patterns(), self.tokens, strict=True)
        ]
        return patterns if self.position == "all" else [pattern[0] for pattern in patterns]


def _has_window(run: CachedRun) -> bool:
    return any(edit.window for edit in run.edits)
