"""Probing every target at one token position, and scoring the best probes beside the controls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from sklearn.metrics import brier_score_loss

from interp.engine.activations import Activations
from interp.engine.hooks import Site
from interp.evaluation.generation.observations import Example
from interp.probing.calibration import fit_calibrated
from interp.probing.config import ProbeConfig
from interp.probing.controls import control_scores
from interp.probing.cross_validation import Folds, ProbeDataset, ValidatedProbes, validate
from interp.probing.intervals import as_curve, as_interval, metric_scores
from interp.probing.null import ShuffleTest
from interp.probing.output_control import OUTPUT, output_scores
from interp.probing.positions import ProbePosition
from interp.probing.schema import ContrastScores, HeldOutScores, NullScores, PositionScores
from interp.probing.solvers import METHODS, Method
from interp.probing.sweep import layer_batches, sweep_layers
from interp.probing.targets import Target, build_dataset
from interp.progress import track
from interp.statistics.classification import Scorer
from interp.statistics.schema import Interval, IntervalLists


@dataclass(frozen=True)
class Sweep:
    """The cross-validated probes of every target, site and layer at one token position."""

    position: ProbePosition
    method: Method
    device: torch.device
    """Where the probes are fitted."""
    examples: Sequence[Example]
    """The examples whose reply reaches the position."""
    activations: Activations
    datasets: Mapping[str, ProbeDataset]
    validated: Mapping[str, Mapping[Site, ValidatedProbes]]
    """The probes by target and site. A target with too few examples is left out."""

    @classmethod
    def run(
        cls,
        examples: Sequence[Example],
        activations: Activations,
        position: ProbePosition,
        targets: Mapping[str, Target],
        config: ProbeConfig,
        device: torch.device,
    ) -> Self:
        method, seed = config.method, config.evaluation.seed
        rows = np.flatnonzero(activations.lengths())
        folds = Folds.of([example.item for example in examples])[rows]
        activations = activations.select(rows.tolist())
        examples = [examples[row] for row in rows.tolist()]
        datasets = {
            name: build_dataset(name, target, examples, folds) for name, target in targets.items()
        }
        usable = {name: dataset for name, dataset in datasets.items() if not dataset.shortage()}
        validated: dict[str, dict[Site, ValidatedProbes]] = {name: {} for name in usable}
        sites, layers = list(activations.stores) if usable else [], activations.layers
        sweep = cls(position, method, device, examples, activations, datasets, {})
        with track(f"probing at {position}", len(sites) * layers) as advance:
            for site in sites:
                read = partial(sweep.read, site)
                by_target = sweep_layers(read, layers, usable, method, seed, advance)
                for name, probes in by_target.items():
                    validated[name][site] = probes
        return replace(sweep, validated=validated)

    def read(self, site: Site, layer: int) -> torch.Tensor:
        """One layer's [row, d_model] activations, on the device that fits the probes."""
        return self.activations.layer(site, layer).to(self.device)

    def nulls(self, seed: int) -> dict[tuple[str, str], NullScores]:
        """Test each target against shuffled labels, within each contrast that can be scored."""
        ids = [example.item.id for example in self.examples]
        tests = {
            (target, contrast): ShuffleTest.of(self.datasets[target], contrast, ids, seed)
            for target in self.validated
            for contrast in self.datasets[target].contrasts
            if self.datasets[target].scorer(contrast)
        }
        sites, layers = list(self.activations.stores) if tests else [], self.activations.layers
        folds = next(iter(self.datasets.values())).folds
        with track(f"shuffling at {self.position}", len(sites) * layers) as advance:
            for site in sites:
                for features in layer_batches(partial(self.read, site), layers, folds):
                    for test in tests.values():
                        test.add(features)
                    advance(len(features.matrix))
        return {key: test.to_json() for key, test in tests.items()}

    @property
    def main_site(self) -> Site:
        """The site that curves and directions are read from."""
        sites = list(self.activations.stores)
        return "resid_post" if "resid_post" in sites else sites[-1]

    def best(self, target: str) -> tuple[Site, int]:
        """The site and layer whose probe scores best on the validation split."""
        by_site = self.validated[target]
        # A block's input equals the previous block's output, so ties go to the later site.
        site = max(
            reversed(list(by_site)), key=lambda at: round(by_site[at].validation_score.max(), 4)
        )
        return site, int(by_site[site].validation_score.argmax())

    def summarise(
        self,
        target: str,
        controls: Mapping[str, torch.Tensor],
        nulls: Mapping[tuple[str, str], NullScores],
        test: HeldOutScores,
    ) -> PositionScores:
        """Score the target within each contrast: at every layer, and in detail at the best one."""
        dataset, (site, layer) = self.datasets[target], self.best(target)
        by_site = self.validated[target]
        best = by_site[site]
        features = dataset.folds.features(self.read(site, layer)[None])
        by_method: dict[str, np.ndarray] = {
            method: validate(features, dataset, method).scores[0] for method in METHODS
        }
        by_method[self.method] = best.scores[layer]
        contrasts: dict[str, ContrastScores] = {}
        layers: dict[str, dict[str, dict[str, IntervalLists]]] = {name: {} for name in by_site}
        for contrast in dataset.contrasts:
            positive, negative = dataset.counts(dataset.scored(contrast))
            contrasts[contrast] = {"positive": positive, "negative": negative}
            if not (scorer := dataset.scorer(contrast)):
                continue
            by_control = {"shuffled": best.shuffled[layer]} | {
                name: (output_scores if name == OUTPUT else control_scores)(
                    values, dataset, contrast
                )
                for name, values in controls.items()
            }
            contrasts[contrast]["scores"] = {
                name: _metrics(scorer, scores) for name, scores in (by_method | by_control).items()
            }
            contrasts[contrast]["lead"] = {
                name: as_interval(scorer.lead(best.scores[layer], scores))
                for name, scores in by_control.items()
            }
            contrasts[contrast]["null"] = nulls[target, contrast]
            for name, probes in by_site.items():
                layers[name][contrast] = _curves(scorer, probes)
        return {
            "site": site,
            "layer": layer,
            "penalty": round(float(best.penalty[layer]), 6),
            "contrasts": contrasts,
            "layers": layers,
            "test": test,
        }

    def fit(self, target: str) -> tuple[torch.Tensor, float, HeldOutScores]:
        """Fit the probe to keep, and return its weight, its bias and its scores on test tools."""
        dataset, (site, layer) = self.datasets[target], self.best(target)
        activations = self.read(site, layer)
        penalty = float(self.validated[target][site].penalty[layer])
        weight, bias = fit_calibrated(activations, dataset, self.method, penalty)
        test = dataset.folds.splits == "test"
        tested = ProbeDataset(dataset.labels, {"test": dataset.known & test}, dataset.folds)
        if (scorer := tested.scorer("test")) is None:
            return weight, bias, {}
        log_odds = activations.cpu() @ weight + bias
        brier = brier_score_loss(scorer.labels, log_odds.sigmoid()[scorer.rows])
        scores: HeldOutScores = {
            **metric_scores(scorer, log_odds.numpy()),
            "brier": round(float(brier), 4),
        }
        return weight, bias, scores


def _metrics(scorer: Scorer, scores: np.ndarray) -> dict[str, Interval]:
    return {metric: as_interval(values) for metric, values in scorer(scores).items()}


def _curves(scorer: Scorer, probes: ValidatedProbes) -> dict[str, IntervalLists]:
    curves: dict[str, IntervalLists] = {
        metric: as_curve(values) for metric, values in scorer(probes.scores).items()
    }
    return {**curves, "shuffled": as_curve(scorer(probes.shuffled)["auroc"])}
