"""Every target at one position: the sweep, its best cell beside the controls, and the probe."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.metrics import brier_score_loss

from interp.engine.activations import Activations
from interp.engine.hooks import Site
from interp.engine.prompts import Position
from interp.evaluation.generation.observations import Example, Observations
from interp.probing.calibration import fit_calibrated
from interp.probing.controls import control_scores
from interp.probing.cross_validation import Folds, ProbeDataset, Validated, validate
from interp.probing.solvers import METHODS, Method
from interp.probing.sweep import sweep_layers
from interp.probing.targets import Target, build_dataset
from interp.progress import track
from interp.statistics.classification import Scorer


@dataclass(frozen=True)
class Sweep:
    position: Position
    method: Method
    examples: Sequence[Example]
    """Those whose reply reaches the position."""
    activations: Activations
    problems: Mapping[str, ProbeDataset]
    found: Mapping[str, Mapping[Site, Validated]]
    """By target and site, for the targets that have enough examples."""

    @classmethod
    def run(
        cls,
        observed: Observations,
        position: Position,
        targets: Mapping[str, Target],
        method: Method,
        seed: int,
    ) -> Self:
        rows = np.flatnonzero(observed.activations[position].lengths())
        activations = observed.activations[position].select(rows.tolist())
        examples = [observed.examples[row] for row in rows.tolist()]
        folds = Folds.of([example.item for example in observed.examples])[rows]
        problems = {
            name: build_dataset(name, target, examples, folds) for name, target in targets.items()
        }
        usable = {name: own for name, own in problems.items() if not own.shortage()}
        found: dict[str, dict[Site, Validated]] = {name: {} for name in usable}
        sites, layers = list(activations.stores) if usable else [], activations.layers
        with track(f"probing at {position}", len(sites) * layers) as advance:
            for site in sites:
                read = partial(activations.layer, site)
                for name, own in sweep_layers(read, layers, usable, method, seed, advance).items():
                    found[name][site] = own
        return cls(position, method, examples, activations, problems, found)

    @property
    def stream(self) -> Site:
        """The site that curves and directions are read from."""
        sites = list(self.activations.stores)
        return "resid_post" if "resid_post" in sites else sites[-1]

    def best(self, target: str) -> tuple[Site, int]:
        """Chosen on validation tools."""
        by_site = self.found[target]
        # The input of a block is the output of the one before, which is the name to report.
        site = max(reversed(list(by_site)), key=lambda own: round(by_site[own].merit.max(), 4))
        return site, int(by_site[site].merit.argmax())

    def summarise(self, target: str, controls: Mapping[str, torch.Tensor]) -> dict[str, Any]:
        problem, (site, layer) = self.problems[target], self.best(target)
        own = self.found[target][site]
        features = problem.folds.features(self.activations.layer(site, layer)[None])
        probes = {name: validate(features, problem, name).scores[0] for name in METHODS}
        probes[self.method] = own.scores[layer]
        contrasts: dict[str, Any] = {}
        layers: dict[Site, dict[str, Any]] = {name: {} for name in self.found[target]}
        for name in problem.contrasts:
            yes, no = problem.counts(problem.scored(name))
            contrasts[name] = {"positive": yes, "negative": no}
            if scorer := problem.scorer(name):
                rivals = {key: control_scores(own, problem, name) for key, own in controls.items()}
                rivals = {"shuffled": own.shuffled[layer], **rivals}
                contrasts[name] |= {
                    "scores": {k: _scores(scorer, v) for k, v in (probes | rivals).items()},
                    "lead": {
                        k: scorer.lead(own.scores[layer], v).to_json() for k, v in rivals.items()
                    },
                }
                for each, swept in self.found[target].items():
                    floor = scorer(swept.shuffled)["auroc"].to_json()
                    layers[each][name] = {**_scores(scorer, swept.scores), "shuffled": floor}
        place = {"site": site, "layer": layer, "penalty": round(float(own.penalty[layer]), 6)}
        return {**place, "contrasts": contrasts, "layers": layers}

    def fit(self, target: str) -> tuple[torch.Tensor, float, dict[str, Any]]:
        """The best cell's weight and bias, with their scores on test tools."""
        problem, (site, layer) = self.problems[target], self.best(target)
        activations, penalty = self.activations.layer(site, layer), self.found[target][site].penalty
        weight, bias = fit_calibrated(activations, problem, self.method, float(penalty[layer]))
        test = problem.folds.splits == "test"
        tested = ProbeDataset(problem.labels, {"test": problem.known & test}, problem.folds)
        if (scorer := tested.scorer("test")) is None:
            return weight, bias, {}
        log_odds = activations @ weight + bias
        brier = brier_score_loss(scorer.labels, log_odds.sigmoid()[scorer.rows])
        scores = _scores(scorer, log_odds.numpy())
        return weight, bias, {"n": len(scorer.rows), **scores, "brier": round(float(brier), 4)}


def _scores(scorer: Scorer, scores: np.ndarray) -> dict[str, Any]:
    return {name: band.to_json() for name, band in scorer(scores).items()}
