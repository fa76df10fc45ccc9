"""Running a model on the items, and sweeping its activations at each position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from interp.engine import Model
from interp.engine.activations import Activations
from interp.evaluation.generation.observations import Observations
from interp.probing.config import ProbeConfig
from interp.probing.positions import IN_REPLY, ProbePosition
from interp.probing.scoring import Sweep
from interp.probing.sweep import fitting_device
from interp.probing.targets import Target
from interp.tasks import Item
from interp.verdicts import ProseJudge


@dataclass(frozen=True)
class SharedInputs:
    """The prompts, options and judge that are the same for the model and its base."""

    items: Sequence[Item]
    prompts: Sequence[list[int]]
    config: ProbeConfig
    judge: ProseJudge

    def sweep(
        self, model: Model, targets: Mapping[str, Target], positions: Sequence[ProbePosition]
    ) -> tuple[Observations, dict[ProbePosition, Sweep]]:
        """Run the model, and fit probes on every layer. It replies only if that is needed."""
        observed, device = self._observe(model, targets, positions), fitting_device(model.device)
        sweeps = {}
        for position in positions:
            activations = self._at(model, observed, position)
            sweeps[position] = Sweep.run(
                observed.examples, activations, position, targets, self.config, device
            )
        return observed, sweeps

    def _observe(
        self, model: Model, targets: Mapping[str, Target], positions: Sequence[Any]
    ) -> Observations:
        # The model's own output is read from resid_post at the last token, in the same pass.
        wanted = [*(self.config.sites or model.sites), *({"resid_post"} & set(model.sites))]
        sites: list[Any] = list(dict.fromkeys(wanted))
        in_reply = [position for position in positions if position in IN_REPLY]
        if not (in_reply or any(target.needs_replies for target in targets.values())):
            return Observations.of_prompts(model, self.items, self.prompts, sites)
        evaluation = self.config.evaluation
        return Observations.of_replies(
            model, self.items, self.prompts, evaluation, self.judge, sites, ["last", *in_reply]
        )

    def _at(self, model: Model, observed: Observations, position: Any) -> Activations:
        sites = self.config.sites or model.sites
        if activations := observed.activations.get(position):
            return replace(activations, stores={site: activations.stores[site] for site in sites})
        # Token ids alone do not say where a span lies.
        return model.record([e.item for e in observed.examples], sites, position=position)
