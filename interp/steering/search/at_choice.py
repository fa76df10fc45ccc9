"""Moving the place to steer from the decision token to the choice point inside the reasoning."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from interp.engine import Window
from interp.engine.choice import CutReader, SearchLimits, learn_cues, locate_choices
from interp.errors import InterpError, warn
from interp.evaluation.generation.observations import Example
from interp.steering.context import SteeringContext
from interp.steering.fault_types import FAULT_TYPES
from interp.steering.schema import ChoiceCues
from interp.tasks.splits import stable_hash

_SEARCHED = 12
"""The number of wrong calls whose choice point is searched for."""
_FEWEST_CUED = 0.75
_INSTEAD = 'Use --where decision (where="decision" in steer)'


def at_choice(context: SteeringContext) -> tuple[SteeringContext, ChoiceCues]:
    """The context with its window, prefixes and activations at the choice point.

    The cues, and the words that lead away from a call, are learnt from wrong calls on train tools.
    """
    model, sample = context.model, _wrong_calls(context)
    located = locate_choices(
        CutReader(model._cached_run(None)),
        [example.prompt for example in sample],
        [example.reply for example in sample],
        SearchLimits(),
    )
    forked = [
        (e, c, c.fork) for e, c in zip(sample, located, strict=True) if c and c.fork and c.calls
    ]
    cues, hits = learn_cues([choice for _, choice, _ in forked])
    if not cues:
        raise InterpError(
            f"Of {len(sample)} wrong calls of {model.name}, {len(forked)} could be turned at a "
            "token of the reasoning, and no two share the words before that token. So an edit "
            f"cannot anticipate the choice point. {_INSTEAD}."
        )
    if sum(hits) < _FEWEST_CUED * len(sample):
        warn(
            f"The choice point can be anticipated in only {sum(hits)} of {len(sample)} wrong calls "
            f"of {model.name}, so steering there may miss many. {_INSTEAD} to reach them all."
        )
    window = replace(context.window, endings=cues)
    turns = [
        (e, tuple(fork.tokens[: window.tokens]))
        for (e, _, fork), hit in zip(forked, hits, strict=True)
        if hit
    ]
    openings = {}
    for fault_type in FAULT_TYPES:
        of_type = [tokens for example, tokens in turns if fault_type.covers(example.item)]
        counts = Counter(of_type or [tokens for _, tokens in turns])
        openings[fault_type.name] = [list(tokens) for tokens, _ in counts.most_common()]
    prefixes = [
        _up_to_cue(window, example, prefix)
        for example, prefix in zip(context.examples, context.prefixes, strict=True)
    ]
    moved = replace(
        context,
        window=window,
        prefixes=prefixes,
        activations=model.record(list(filter(None, prefixes))),
        choice_openings=openings,
    )
    moved.reopen(model)
    texts = [model.template.text_of(cue) for cue in cues]
    return moved, {"cues": texts, "searched": len(sample), "cued": sum(hits)}


def _wrong_calls(context: SteeringContext) -> Sequence[Example]:
    examples = [context.examples[row] for row in context.rows("train") if context.prefixes[row]]
    wrong = [
        e for e in examples if e.judged.call_faults and any(f.covers(e.item) for f in FAULT_TYPES)
    ]
    if not wrong:
        raise InterpError(
            f"{context.model.name} makes no wrong call on the train tools, so there is no choice "
            f"point to find. {_INSTEAD}, or give other items."
        )
    seed = context.eval_config.seed
    return sorted(wrong, key=lambda example: stable_hash(f"{seed}/{example.item.id}"))[:_SEARCHED]


def _up_to_cue(window: Window, example: Example, to_decision: list[int]) -> list[int]:
    """The tokens up to the first cue, or none if it does not come before the answer."""
    index = window.decision(to_decision, len(example.prompt)) if to_decision else None
    return [] if index is None else to_decision[: index + 1]
