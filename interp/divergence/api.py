"""`diverge`: run each checkpoint on the same tokens, and compare their activations."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Unpack

from interp.divergence.aggregation import summarise
from interp.divergence.measures import CheckpointPair
from interp.divergence.result import Divergence
from interp.divergence.sampling import TOOL, InputSet, draw_sample
from interp.divergence.schema import CheckpointDivergence, InputsInfo
from interp.divergence.snapshots import SharedInputs, Snapshot, think_modes_differ
from interp.engine import Model
from interp.engine.hardware import release_memory
from interp.engine.hooks import Site
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.engine.prompts import POSITIONS, Position
from interp.errors import InterpError
from interp.evaluation.generation.models import list_models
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
    """Measure, layer by layer, how a trained model's activations differ from its base model's.

    The main measure is linear centred kernel alignment (CKA). It is taken on tool prompts and on
    ordinary reference prompts, because a change matters for tool use only if it is larger on the
    former. The comparison follows The Reasoning Trap (arXiv 2510.22977).

    If `base` and `tuned` were loaded with opposite values of `think`, each runs in its own mode,
    and they are compared at the token just before the answer.

    Args:
        base: The model before training: a loaded model, a Hub id or a folder.
        tuned: A trained checkpoint, a list of them, or a training run's folder. Checkpoints given
            by name are loaded one at a time. All models read the prompts as the last checkpoint's
            chat template renders them.
        items: The tool prompts: a list of items, or a name or path for `load_items`.
        references: Names or paths of the ordinary prompts to compare the tool prompts with.
        sites: Where to read activations in each block. The default is every site of the model.
        position: The token at which to compare. For any position but "last", the last checkpoint
            writes greedy replies, and every model reads those same replies.
        max_new_tokens: The most tokens in each of those replies.
        seed: Chooses the items that remain when every set is cut to the size of the smallest.
        **loading: Options of `load_model`, for checkpoints given by name.

    Returns:
        Every measure for each checkpoint, site, input set and layer, with 95% intervals.

    Raises:
        InterpError: If a model cannot be loaded or is served by an endpoint, if a set has fewer
            than four usable items, or if the models cannot be aligned at `position`.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=16)
        result = interp.diverge("ref:base", "ref:rl", items, sites=["resid_post"])
        result.plot("cka")
        ```
    """
    if position not in (usable := [name for name in POSITIONS if name != "all"]):
        raise InterpError(f"Cannot compare at position {position!r}. Use {', '.join(usable)}.")
    items = checked_items(items)
    sample = draw_sample(items, load_references(references), seed)
    *earlier, (last, last_step) = _local_checkpoints(tuned)
    for source in (base, *(source for source, _ in earlier)):
        check_source(source)

    def opened(source: Source) -> Model:
        return open_model(source, loading)

    last_model = opened(last)
    if isinstance(base, Model) and think_modes_differ(opened(base).template, last_model.template):
        position = "decision"
    shared_inputs = SharedInputs.from_model(
        last_model, sample.items, sites, position, max_new_tokens
    )
    last_snapshot = shared_inputs.take_snapshot(last_model, last_step)
    del last_model
    base_snapshot = shared_inputs.take_snapshot(opened(base), None)
    lengths = zip(
        base_snapshot.activations.lengths(), last_snapshot.activations.lengths(), strict=True
    )
    sets = sample.sets([all(both) for both in lengths])
    directions = {}

    def compare(index: int, snapshot: Snapshot) -> CheckpointDivergence:
        release_memory()
        pair = CheckpointPair(base_snapshot, snapshot, sets, (position, max_new_tokens))
        measurements = pair.measure(list(snapshot.activations.stores))
        for site, at_site in measurements.items():
            directions.update({f"{index}/{site}/{k}": v for k, v in at_site.directions.items()})
        return summarise(pair, measurements)

    checkpoints = [
        compare(index, shared_inputs.take_snapshot(opened(source), step))
        for index, (source, step) in enumerate(earlier)
    ]
    return Divergence(
        base=base_snapshot.model_info,
        checkpoints=[*checkpoints, compare(len(earlier), last_snapshot)],
        inputs=_describe_inputs(shared_inputs, sets),
        settings={"position": position, "max_new_tokens": max_new_tokens, "seed": seed},
        directions=directions,
    )


def _describe_inputs(shared_inputs: SharedInputs, sets: Sequence[InputSet]) -> InputsInfo:
    used = {inputs.name: [shared_inputs.items[row] for row in inputs.rows] for inputs in sets}
    conditions = [inputs.name for inputs in sets if not inputs.is_reference]
    tool_items = [item for name in conditions for item in used[name]]
    return {
        "conditions": conditions,
        "references": [inputs.name for inputs in sets if inputs.is_reference],
        "items_per_set": len(sets[0].rows),
        "groups": len({item.group for item in tool_items}),
        "mean_tokens": {
            s.name: fmean(len(shared_inputs.prompts[row]) for row in s.rows) for s in sets
        },
        "fingerprint": fingerprint([item.to_json() for item in chain(*used.values())])[:16],
        "reconstruction": is_reconstruction(tool_items),
    }


def load_references(sources: Sequence[str | Path]) -> dict[str, list[Item]]:
    """Load each reference set, under the name of its file without the suffix."""
    sources = [sources] if isinstance(sources, str | Path) else sources
    named = {Path(source).stem: source for source in sources}
    if not named or len(named) < len(sources) or TOOL in named:
        raise InterpError(
            f"Give at least one reference set, each with a name of its own other than {TOOL!r}."
        )
    return {name: load_items(source) for name, source in named.items()}


def _local_checkpoints(tuned: Source | Sequence[Source]) -> list[tuple[Source, int | None]]:
    """Each trained checkpoint with its training step. A served model shows no activations."""
    checkpoints: list[tuple[Source, int | None]] = []
    for spec in list_models(tuned, edited=False):
        if not isinstance(spec.source, Model | str | Path):
            raise InterpError(
                f"The activations of this {type(spec.source).__name__} cannot be read, so it "
                "cannot be compared. Give the name of its weights, or a model from load_model."
            )
        checkpoints.append((spec.source, spec.step))
    return checkpoints
