"""The position "choice", for capture."""

from collections.abc import Sequence
from dataclasses import replace

from interp.engine.activations import Activations
from interp.engine.cached_run import CachedRun
from interp.engine.choice.locate import SearchLimits, locate_choices
from interp.engine.choice.reader import CutReader
from interp.engine.types import Tokens
from interp.errors import InterpError


def choice_spans(
    run: CachedRun, prompts: Sequence[Tokens], replies: Sequence[Tokens]
) -> list[range]:
    """The choice point of each reply under no edit, as a range that is empty if there is none."""
    replies = [[token for token in reply if token not in run.end_tokens] for reply in replies]
    located = locate_choices(CutReader(replace(run, edits=())), prompts, replies, SearchLimits())
    return [range(choice.index, choice.index + 1) if choice else range(0) for choice in located]


def read_at_choice(
    run: CachedRun, prompts: Sequence[Tokens], replies: Sequence[Tokens]
) -> Activations:
    """Record the run's sites at the choice point of each reply."""
    if any(edit.window for edit in run.edits):
        raise InterpError(
            'The position "choice" is found after the model has replied, so it cannot be read '
            "under an edit with a window. Cut each prompt and reply with "
            '`model.up_to("choice", ...)`, and capture the last token of the result.'
        )
    spans = choice_spans(run, prompts, replies)
    cut = [run.cut(*row) for row in zip(prompts, replies, spans, strict=True)]
    return replace(run, position="last").read_spans(cut, spans)
