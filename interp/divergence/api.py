"""`diverge`: read the same tokens with each checkpoint, and compare what happens inside."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack

from interp.divergence.aggregation import summarise
from interp.divergence.measures import Pair
from interp.divergence.result import Divergence
from interp.divergence.sampling import TOOL, InputSet, draw_sample
from interp.divergence.snapshots import SharedInputs, Snapshot, thinks_otherwise
from interp.engine import Model, expand_checkpoints
from interp.engine.hardware import release_memory
from interp.engine.hooks import Site
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.engine.prompts import POSITIONS, Position
from interp.errors import InterpError
from interp.storage import fingerprint
from interp.tasks import Item, load_items
from interp.tasks.builtin.benchmark import is_reconstruction
from interp.tasks.validation import Items, checked_items

REFERENCES = ("arithmetic", "chat")


def diverge(
    base: Source,
    tuned: Source | Sequence[Source],
    items: Items = "simpletoolhallu",
    *,
    references: Sequence[str | Path] = REFERENCES,
    sites: Sequence[Site] | None = None,
    position: Position = "last",
    max_new_tokens: int = 512,
    seed: int = 0,
    **loading: Unpack[LoadOptions],
) -> Divergence:
    """Measure, layer by layer, how `tuned` differs from `base` on tool and reference inputs.

    Args:
        tuned: A checkpoint, a list of them, or a training run's folder. Those given by name are
            loaded one at a time. The last one's chat template renders the prompts for all.
            If `base` and `tuned` were loaded with opposite `think`, each runs in its own mode,
            and they are compared at the token that predicts the answer's first.
        items: The tool inputs: items, or a name or path for `load_items`.
        references: Names or paths of the ordinary inputs to set beside them.
        sites: By default all five.
        position: For any but "last", the last checkpoint's greedy replies, of at most
            `max_new_tokens`, are forced through every checkpoint.
        seed: Chooses the items, where a set is larger than the smallest.
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    if position not in (usable := [name for name in POSITIONS if name != "all"]):
        raise InterpError(f"Cannot compare at position {position!r}. Use {', '.join(usable)}.")
    items = checked_items(items)
    sample = draw_sample(items, load_references(references), seed)
    *earlier, (last, last_step) = _list_checkpoints(tuned)
    for source in (base, *(source for source, _ in earlier)):
        check_source(source)

    def opened(source: Source) -> Model:
        return open_model(source, loading)

    lead = opened(last)
    if isinstance(base, Model) and thinks_otherwise(opened(base).template, lead.template):
        position = "decision"
    script = SharedInputs.from_model(lead, sample.items, sites, position, max_new_tokens)
    final = script.take_snapshot(lead, last_step)
    del lead
    first = script.take_snapshot(opened(base), None)
    lengths = zip(first.activations.lengths(), final.activations.lengths(), strict=True)
    sets = sample.sets([all(both) for both in lengths])
    directions = {}

    def compare(index: int, snapshot: Snapshot) -> dict[str, Any]:
        release_memory()
        pair = Pair(first, snapshot, sets, (position, max_new_tokens))
        measured = pair.measure(list(snapshot.activations.stores))
        for site, own in measured.items():
            directions.update({f"{index}/{site}/{k}": v for k, v in own.directions.items()})
        return summarise(pair, measured)

    checkpoints = [
        compare(index, script.take_snapshot(opened(source), step))
        for index, (source, step) in enumerate(earlier)
    ]
    return Divergence(
        base=first.about,
        checkpoints=[*checkpoints, compare(len(earlier), final)],
        inputs=_describe_inputs(script, sets),
        settings={"position": position, "max_new_tokens": max_new_tokens, "seed": seed},
        directions=directions,
    )


def _describe_inputs(script: SharedInputs, sets: Sequence[InputSet]) -> dict[str, Any]:
    used = {inputs.name: [script.items[row] for row in inputs.rows] for inputs in sets}
    conditions = [inputs.name for inputs in sets if not inputs.is_reference]
    tool_items = [item for name in conditions for item in used[name]]
    return {
        "conditions": conditions,
        "references": [inputs.name for inputs in sets if inputs.is_reference],
        "items_per_set": len(sets[0].rows),
        "groups": len({item.group for item in tool_items}),
        "mean_tokens": {s.name: fmean(len(script.prompts[row]) for row in s.rows) for s in sets},
        "fingerprint": fingerprint([item.to_json() for own in used.values() for item in own])[:16],
        "reconstruction": is_reconstruction(tool_items),
    }


def load_references(sources: Sequence[str | Path]) -> dict[str, list[Item]]:
    sources = [sources] if isinstance(sources, str | Path) else sources
    named = {Path(source).stem: source for source in sources}
    if not named or len(named) < len(sources) or TOOL in named:
        raise InterpError(
            f"Give at least one reference set, each with a name of its own other than {TOOL!r}."
        )
    return {name: load_items(source) for name, source in named.items()}


def _list_checkpoints(tuned: Source | Sequence[Source]) -> list[tuple[Source, int | None]]:
    checkpoints: list[tuple[Source, int | None]] = []
    for source in tuned if isinstance(tuned, list | tuple) else [tuned]:
        if isinstance(source, str | Path):
            checkpoints += [(found.source, found.step) for found in expand_checkpoints([source])]
        elif isinstance(source, Model):
            checkpoints.append((source, None))
        else:
            raise InterpError(
                f"A {type(source).__name__} cannot be compared. Give a name, or for a model in "
                "memory, interp.load_model(model, tokenizer)."
            )
    if not checkpoints:
        raise InterpError("There is no trained checkpoint to compare. Name at least one.")
    return checkpoints
