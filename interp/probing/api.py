"""`probe`: ask, judge, and fit linear probes on what was inside the model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

from torch import Tensor

from interp.engine import Model
from interp.engine.compatibility import check_parent, describe_fit
from interp.engine.hooks import Site
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.engine.prompts import Position
from interp.errors import InterpError, check_choices, warn
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.observations import Observations
from interp.probing import transfer as transfers
from interp.probing.controls import control_features
from interp.probing.directions import describe_directions, paired_continuations, target_directions
from interp.probing.knowing import knowing_and_doing
from interp.probing.labels import read_labels
from interp.probing.linear_probe import Probe
from interp.probing.result import Probing, probe_name
from interp.probing.scoring import Sweep
from interp.probing.solvers import METHODS, Method
from interp.probing.targets import ABSENT, CALLS_ANYWAY, CUSTOM, TARGETS, Target, custom_target
from interp.tasks import Item
from interp.tasks.validation import Items, checked_items, describe_items
from interp.verdicts import Judge, ProseJudge, as_judge

POSITIONS: tuple[Position, ...] = ("last", "reasoning_end", "first_answer")


@dataclass(frozen=True)
class _Plan:
    """What each checkpoint is put through."""

    items: Sequence[Item]
    prompts: Sequence[list[int]]
    sites: Sequence[Site]
    settings: EvalConfig
    judge: ProseJudge
    method: Method

    def sweep(
        self, model: Model, targets: Mapping[str, Target], positions: Sequence[Position]
    ) -> dict[Position, Sweep]:
        if list(positions) != ["last"] or any(own.needs_replies for own in targets.values()):
            observed = Observations.of_replies(
                model, self.items, self.prompts, self.settings, self.judge, self.sites, positions
            )
        else:
            observed = Observations.of_prompts(model, self.items, self.prompts, self.sites)
        seed = self.settings.seed
        return {at: Sweep.run(observed, at, targets, self.method, seed) for at in positions}


def probe(
    model: Source,
    items: Items = "simpletoolhallu",
    *,
    targets: Sequence[str] | None = None,
    labels: Mapping[str, Any] | str | Path | None = None,
    sites: Sequence[Site] | None = None,
    positions: Sequence[Position] | None = None,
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
    """Find the layers and sites from which tool misuse can be read.

    Args:
        targets: What to predict. By default every target, or with `labels`, those alone.
        labels: Your own target: true or false by item id, or a file with `id` and `label`.
        sites: By default all five.
        positions: Of "last", "reasoning_end" and "first_answer". By default all that differ.
        method: The probe that is swept. The other two are scored at its best layer.
        base: The checkpoint before training, probed on the same tokens.
        transfer: Other item sets by name, to which the probe for an absent tool is carried.
        samples: Replies to draw for each item, at `temperature`. More give rare faults examples.
        knowledge_samples: Samples without tools that label the target "knows_answer".
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    check_choices("method", [method], METHODS)
    settings = EvalConfig(
        temperature=temperature,
        samples=samples,
        seed=seed,
        max_new_tokens=max_new_tokens,
        system=system,
        knowledge_samples=knowledge_samples,
    )
    items = checked_items(items)
    wanted = _choose_targets(targets, labels, items, needs_absent=bool(base or transfer))
    outside = {
        name: list(map(settings.apply, transfers.balanced_draw(name, checked_items(own), seed)))
        for name, own in (transfer or {}).items()
    }
    if positions is not None:
        positions = check_choices("position", positions, POSITIONS)
    check_source(base)
    tuned, shown = open_model(model, loading), list(map(settings.apply, items))
    sites = sites or tuned.sites
    plan = _Plan(shown, tuned.encode(shown), sites, settings, as_judge(judge), method)
    positions = positions or _default_positions(tuned, wanted)
    positions = [at for at in POSITIONS if at in positions or (at == "last" and (base or transfer))]
    sweeps = plan.sweep(tuned, wanted, positions)
    fitted_on: dict[str, Any] = {
        "model": describe_fit(tuned),
        "items": describe_items(items),
        "settings": {**asdict(settings), "method": method},
        "judge": plan.judge.name,
    }
    found, probes = _summarise(tuned, sweeps, wanted, fitted_on)
    last = sweeps.get("last")
    if (base or transfer) and not (last and ABSENT in last.found):
        warn(f"--base and --transfer were not used. For {ABSENT}: {found[ABSENT]['shortage']}")
    if last is None or not last.found:
        return Probing(**fitted_on, targets=found, probes=probes)
    layer = int(next(iter(last.found.values()))[last.stream].merit.argmax())
    vectors, reliability = target_directions(last, layer)
    if (paired := paired_continuations(tuned, last.examples, last.stream, layer)) is not None:
        vectors["paired continuations"] = paired
    matrices = transfers.across_inputs(tuned, last, outside) if ABSENT in last.found else {}
    unembed, template = tuned.runtime.unembed(), tuned.template
    del tuned
    before, about_base = None, None
    if base is not None and ABSENT in last.found:
        parent = open_model(base, loading).with_think(template.think)
        check_parent(parent, fitted_on["model"], template)
        # Where the model replied, its base must too, so that their rows pair up.
        names = (ABSENT, CALLS_ANYWAY) if last.examples[0].trial else (ABSENT,)
        shared = {name: TARGETS[name] for name in names}
        before, about_base = plan.sweep(parent, shared, ["last"])["last"], parent.describe()
        matrices["checkpoints"] = transfers.across_checkpoints(before, last)
        new, old = (own.activations.layer(last.stream, layer) for own in (last, before))
        vectors["training shift"] = (new - old)[last.problems[ABSENT].folds.splits == "train"].mean(
            0
        )
    place = {"site": last.stream, "layer": layer, "reliability": reliability}
    return Probing(
        **fitted_on,
        base=about_base,
        targets=found,
        probes=probes,
        knowing=knowing_and_doing(last, before) if ABSENT in last.found else {},
        transfer={name: matrix for name, matrix in matrices.items() if matrix},
        geometry={**place, **describe_directions(vectors, unembed, template)} if vectors else {},
        directions=vectors,
    )


def _choose_targets(
    names: Sequence[str] | None,
    labels: Mapping[str, Any] | str | Path | None,
    items: Sequence[Item],
    *,
    needs_absent: bool,
) -> dict[str, Target]:
    if labels is None and not any(item.should for item in items):
        warn("No item has a `condition` or an `expected` call, which most targets need.")
    if names is None:
        names = list(TARGETS) if labels is None else []
    else:
        names = check_choices("target", names, TARGETS)
    chosen = {name: TARGETS[name] for name in [*([ABSENT] if needs_absent else []), *names]}
    if labels is not None:
        chosen[CUSTOM] = custom_target(read_labels(labels, {item.id for item in items}))
    if not chosen:
        raise InterpError("There is nothing to probe for. Name a target, or give labels.")
    return chosen


def _default_positions(model: Model, targets: Mapping[str, Target]) -> list[Position]:
    if not any(target.needs_replies for target in targets.values()):
        return ["last"]
    return [position for position in POSITIONS if model.think or position != "reasoning_end"]


def _summarise(
    model: Model,
    sweeps: Mapping[Position, Sweep],
    targets: Mapping[str, Target],
    card: dict[str, Any],
) -> tuple[dict[str, Any], dict[str, Probe]]:
    found: dict[str, Any] = {
        name: {"question": own.question, "positions": {}} for name, own in targets.items()
    }
    probes = {}
    for position, sweep in sweeps.items():
        controls: dict[str, Tensor] = {}
        if sweep.found:
            lengths = [len(model.up_to(position, e.prompt, e.reply)) for e in sweep.examples]
            controls = control_features(sweep.examples, lengths)
        for name, target in targets.items():
            if shortage := sweep.problems[name].shortage():
                advice = target.advice if sweep.examples else "Raise --max-new-tokens."
                found[name].setdefault("shortage", f"{shortage}. {advice}")
                continue
            # Whether the tool is absent is what defines a condition.
            rivals = {k: own for k, own in controls.items() if (name, k) != (ABSENT, "condition")}
            summary = sweep.summarise(name, rivals)
            weight, bias, summary["test"] = sweep.fit(name)
            found[name]["positions"][position] = summary
            probes[probe_name(name, position)] = Probe(
                target=name,
                position=position,
                site=summary["site"],
                layer=summary["layer"],
                weight=weight,
                bias=bias,
                card={**card, "cross_validated": summary["contrasts"], "test": summary["test"]},
            )
    return found, probes
