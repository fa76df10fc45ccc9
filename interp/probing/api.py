"""`probe`: ask the model, judge its replies, and fit linear probes on its activations."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from torch import Tensor

from interp.engine import Model
from interp.engine.compatibility import check_parent, describe_fit
from interp.engine.hooks import Site
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError, check_choices, warn
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.observations import Observations
from interp.probing import transfer as transfers
from interp.probing.classes import class_scores
from interp.probing.config import ProbeConfig
from interp.probing.controls import control_features
from interp.probing.directions import (
    describe_directions,
    paired_continuations,
    target_directions,
    training_shift,
)
from interp.probing.knowing_against_doing import knowing_and_doing
from interp.probing.labels import Labels, read_labels
from interp.probing.linear_probe import Probe
from interp.probing.observing import SharedInputs
from interp.probing.output_control import OUTPUT, OutputControl
from interp.probing.positions import DEFAULT_POSITIONS, IN_REPLY, ProbePosition, checked_positions
from interp.probing.result import Probing, probe_name
from interp.probing.schema import ProbeCard, TargetScores
from interp.probing.scoring import Sweep
from interp.probing.solvers import Method
from interp.probing.splitting import needs_splits, with_splits
from interp.probing.targets import ABSENT, CALLS_ANYWAY, TARGETS, Target, label_targets
from interp.tasks import Item
from interp.tasks.validation import Items, checked_items, describe_items
from interp.verdicts import Judge, as_judge

_RAISE_TOKEN_LIMIT = "Raise --max-new-tokens (max_new_tokens= in probe)."
_OTHER_POSITION = "Choose a position that the prompts have."


def probe(
    model: Source,
    items: Items = "simpletoolhallu",
    *,
    targets: Sequence[str] | None = None,
    labels: Mapping[str, Any] | str | Path | None = None,
    sites: Sequence[Site] | None = None,
    positions: Sequence[ProbePosition] | None = None,
    method: Method = "logistic",
    base: Source | None = None,
    transfer: Mapping[str, Items] | None = None,
    temperature: float = 0.0,
    samples: int = 1,
    seed: int = 0,
    max_new_tokens: int | None = None,
    system: str | None = None,
    knowledge_samples: int = 0,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Probing:
    """Find the layers and sites at which a linear probe can predict tool misuse.

    A probe is a linear classifier on the model's activations. One is fitted for every target,
    layer, site and token position. Each is cross-validated on tools that it has not seen, beside
    controls: the prompt's surface, the model's own output and shuffled labels. The sweep follows
    The Reasoning Trap (arXiv 2510.22977). A probe shows what can be read from a layer, and `patch`
    shows what the model uses.

    Args:
        model: A loaded model, a Hub id or a folder.
        items: A list of items, or a name or path for `load_items`. Items that are all in the test
            split, which is the default of `Item`, are divided into splits by group.
        targets: What to predict: "tool_absent", "hallucination", "calls_anyway", "needless_call",
            "knows_answer" or the name of a fault. The default is all of them, or none if
            `labels` is given.
        labels: A target of your own, as true or false or a class for each item id. It is a
            mapping, or a file with the columns `id` and `label`. Each class becomes the target
            "labels=CLASS", which sets it against the others.
        sites: Where to read activations in each block. The default is every site of the model.
        positions: The tokens to read. Each is a name such as "last" or "choice", an index into the
            prompt such as -2, or a span such as "query", whose mean is read. The default is those
            of "last", "reasoning_end" and "first_answer" that apply to the model and the targets.
        method: The kind of probe that is fitted on every layer: "logistic", "mean_difference" or
            "ridge". The other two are scored at its best layer.
        base: The checkpoint before training. It is probed on the same prompts, for comparison.
        transfer: Other item sets by name, on which the probe for an absent tool is also scored.
        temperature: The sampling temperature. At 0 the replies are greedy.
        samples: How many replies to draw for each item. More give rare faults more examples.
        seed: Seeds the sampling, the shuffled labels and the draw of transfer items.
        max_new_tokens: The most tokens in a reply. The default is 128, or 1024 with thinking.
        system: A system prompt to add to every item.
        knowledge_samples: How many replies without tools label the target "knows_answer".
        judge: The judge that labels the prose of the replies, as in `evaluate`.
        **loading: Options of `load_model`, for checkpoints given by name.

    Returns:
        The scores, the best probe for each target and position, and directions to steer with. A
        target with too few examples has no scores, and its `shortage` says how to get more.

    Raises:
        InterpError: If an argument is not valid, a model cannot be loaded, or `base` has another
            shape or tokenizer than `model`.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=48)
        result = interp.probe("ref:rl", items, targets=["tool_absent"], sites=["resid_post"])
        result.probes["tool_absent"].save("tool_absent.safetensors")
        ```
    """
    evaluation = EvalConfig(
        temperature=temperature,
        samples=samples,
        seed=seed,
        max_new_tokens=max_new_tokens,
        system=system,
        knowledge_samples=knowledge_samples,
    )
    config = ProbeConfig(evaluation=evaluation, method=method, sites=sites, positions=positions)
    items, needs_absent = checked_items(items), bool(base or transfer)
    by_id = {} if labels is None else read_labels(labels, {item.id for item in items})
    chosen = _choose_targets(targets, by_id, items, needs_absent=needs_absent)
    settings = config.to_json()
    if needs_splits(items, by_id):
        items, settings["split_by_group"] = with_splits(items, by_id), True
    transfer_sets = _draw_transfer_sets(transfer or {}, config)
    check_source(base)
    tuned, shown = open_model(model, loading), list(map(evaluation.apply, items))
    # The base model must be read at the same sites, even if it has others.
    config = replace(config, sites=config.sites or tuned.sites)
    inputs = SharedInputs(shown, tuned.encode(shown), config, as_judge(judge))
    positions = _choose_positions(tuned, chosen, config, needs_last=needs_absent)
    observed, sweeps = inputs.sweep(tuned, chosen, positions)
    card: ProbeCard = {
        "model": describe_fit(tuned),
        "items": describe_items(items),
        "settings": settings,
        "judge": inputs.judge.name,
    }
    scores, probes = _summarise(tuned, observed, sweeps, chosen, card)
    result = Probing(
        model=card["model"],
        items=card["items"],
        settings=card["settings"],
        judge=card["judge"],
        targets=scores,
        classes={str(at): named for at in sweeps if (named := class_scores(sweeps[at]))},
        probes=probes,
    )
    last = sweeps.get("last")
    has_absent_probe = last is not None and ABSENT in last.validated
    if needs_absent and not has_absent_probe:
        warn(
            "--base and --transfer (base= and transfer= in probe) were not used. "
            f"For {ABSENT}: {scores[ABSENT]['shortage']}"
        )
    if last is None or not last.validated:
        return result
    site = last.main_site
    layer = int(next(iter(last.validated.values()))[site].validation_score.argmax())
    directions, reliability = target_directions(last, layer)
    if (paired := paired_continuations(tuned, last.examples, site, layer)) is not None:
        directions["paired continuations"] = paired
    matrices = transfers.across_inputs(tuned, last, transfer_sets) if has_absent_probe else {}
    unembed, template = tuned.runtime.unembed(), tuned.template
    del tuned  # This makes room for the base model.
    base_sweep = None
    if base is not None and has_absent_probe:
        base_model = open_model(base, loading).with_think(template.think)
        check_parent(base_model, card["model"], template)
        # Where the model replied, its base must too, so that their rows pair up.
        names = (ABSENT, CALLS_ANYWAY) if last.examples[0].trial else (ABSENT,)
        _, base_sweeps = inputs.sweep(base_model, {n: TARGETS[n] for n in names}, ["last"])
        base_sweep = base_sweeps["last"]
        result = replace(result, base=base_model.describe())
        matrices["checkpoints"] = transfers.across_checkpoints(base_sweep, last)
        directions["training shift"] = training_shift(base_sweep, last, layer)
    if directions:
        described = describe_directions(directions, unembed, template)
        result = replace(
            result, geometry={"site": site, "layer": layer, "reliability": reliability, **described}
        )
    return replace(
        result,
        knowing=knowing_and_doing(last, base_sweep) if has_absent_probe else {},
        transfer={name: matrix for name, matrix in matrices.items() if matrix},
        directions=directions,
    )


def _choose_targets(
    names: Sequence[str] | None,
    labels: Labels,
    items: Sequence[Item],
    *,
    needs_absent: bool,
) -> dict[str, Target]:
    if not labels and not any(item.should for item in items):
        warn("No item has a `condition` or an `expected` call, which most targets need.")
    if names is None:
        names = [] if labels else list(TARGETS)
    else:
        names = check_choices("target", names, TARGETS)
    chosen = {name: TARGETS[name] for name in [*([ABSENT] if needs_absent else []), *names]}
    if labels:
        chosen |= label_targets(labels)
    if not chosen:
        raise InterpError("There is nothing to probe for. Name a target, or give labels.")
    return chosen


def _draw_transfer_sets(sets: Mapping[str, Items], config: ProbeConfig) -> dict[str, list[Item]]:
    drawn = {}
    for name, items in sets.items():
        balanced = transfers.balanced_draw(name, checked_items(items), config.evaluation.seed)
        drawn[name] = list(map(config.evaluation.apply, balanced))
    return drawn


def _choose_positions(
    model: Model, targets: Mapping[str, Target], config: ProbeConfig, *, needs_last: bool
) -> list[ProbePosition]:
    """The positions to read, with those in the prompt before those in the reply."""
    if config.positions:
        return checked_positions([*config.positions, *(["last"] if needs_last else [])])
    if not any(target.needs_replies for target in targets.values()):
        return ["last"]
    return [at for at in DEFAULT_POSITIONS if model.think or at != "reasoning_end"]


def _summarise(
    model: Model,
    observed: Observations,
    sweeps: Mapping[ProbePosition, Sweep],
    targets: Mapping[str, Target],
    card: ProbeCard,
) -> tuple[dict[str, TargetScores], dict[str, Probe]]:
    """Score each target beside the controls, and fit the probe to keep at each position."""
    scores: dict[str, TargetScores] = {
        name: {"question": target.question, "positions": {}} for name, target in targets.items()
    }
    probes = {}
    has_probes = any(sweep.validated for sweep in sweeps.values())
    output = OutputControl.of(model, observed) if has_probes else None
    for position, sweep in sweeps.items():
        controls = _controls(model, sweep, output) if sweep.validated else {}
        nulls = sweep.nulls(card["settings"]["seed"])
        if_none = _RAISE_TOKEN_LIMIT if position in IN_REPLY else _OTHER_POSITION
        for name, target in targets.items():
            if shortage := sweep.datasets[name].shortage():
                advice = target.advice if sweep.examples else if_none
                scores[name].setdefault("shortage", f"{shortage}. {advice}")
                continue
            # The condition determines whether the tool is absent, so it is no control for that.
            fair = {k: v for k, v in controls.items() if (name, k) != (ABSENT, "condition")}
            weight, bias, test = sweep.fit(name)
            summary = sweep.summarise(name, fair, nulls, test)
            scores[name]["positions"][str(position)] = summary
            probes[probe_name(name, position)] = Probe(
                target=name,
                position=position,
                site=summary["site"],
                layer=summary["layer"],
                weight=weight,
                bias=bias,
                card={**card, "cross_validated": summary["contrasts"], "test": test},
            )
    return scores, probes


def _controls(model: Model, sweep: Sweep, output: OutputControl | None) -> dict[str, Tensor]:
    position: Any = sweep.position
    seen = [
        model.up_to(position, e.prompt, e.reply) if position in IN_REPLY else e.prompt
        for e in sweep.examples
    ]
    controls = control_features(sweep.examples, list(map(len, seen)))
    return controls | ({OUTPUT: output.log_odds(sweep.examples, seen, position)} if output else {})
