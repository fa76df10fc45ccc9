"""Training and scoring the arms. Work that is already on disk is not repeated."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import interp
from artifacts.experiments.training.plan import BASE, Arm, Plan
from interp import Call, Item, processes
from interp.engine import Model
from interp.engine.hooks import TokenwiseHook
from interp.evaluation.trials import Trial
from interp.progress import announce
from interp.storage import fingerprint, staged_file
from interp.training import Training
from interp.training.chat_format import ChatFormat, SFTExample
from interp.verdicts import default_judge

_MEASURES = (
    *("correct_answer", "correct_call", "hallucination", "over_refusal", "truncated", "unsure"),
    *("call", "calls_per_question", "calls_per_simple_question"),
)
_LOADING = ("device", "dtype")


@dataclass(frozen=True)
class Candidate:
    """One model to score. Its `point` is its step, or for a logit bias the bias's number."""

    arm: str
    seed: int
    point: int
    source: str
    indecisive: bool = False
    steering: str | None = None
    logit_bias: float = 0.0


class Experiment:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.items = cache(self._load)
        self.train = cache(self._train)

    def candidates(self, name: str) -> list[list[Candidate]]:
        """For each seed of an arm, its points in order. This trains the arm if need be."""
        arm = self.plan.arms[name]
        if arm.steering:
            return [[Candidate(name, 0, 1, self._start(arm), steering=arm.steering)]]
        if arm.logit_biases:
            biases = enumerate(arm.logit_biases, 1)
            return [[Candidate(name, 0, n, self._start(arm), logit_bias=b) for n, b in biases]]
        return [
            [
                Candidate(name, seed, int(path.rpartition("-")[2]), path, arm.recipe == "relign")
                for path in self.train(name, seed).checkpoints
            ]
            for seed in arm.seeds
        ]

    def base(self) -> Candidate:
        return Candidate(BASE, 0, 0, self.plan.model)

    def score(self, candidate: Candidate, set_name: str) -> list[dict[str, Any]]:
        """A row for each item and measure. The judged replies are saved, and read next time."""
        items = self.items(set_name)
        asking = self.plan.asking | self.plan.sets[set_name].asking
        folder = (
            self._folder(candidate.arm, candidate.seed) / "scores" / str(candidate.point) / set_name
        )
        file = folder.with_name(f"{set_name}.json")
        listed = [item.to_json() for item in items]
        judge = default_judge().name
        identity = fingerprint([vars(candidate), self._run_of(candidate), asking, listed, judge])
        stored = json.loads(file.read_text()) if file.exists() else {}
        if processes.from_main(stored.get("inputs") != identity):
            announce(
                f"Scoring {candidate.arm}, seed {candidate.seed}, at {candidate.point}: {set_name}"
            )
            result = _evaluate(candidate, items, asking)
            if processes.is_main():
                result.save(folder, overwrite=True)
                with staged_file(file, overwrite=True) as stage:
                    stage.write_text(json.dumps({"inputs": identity}))
        else:
            result = interp.load_result(folder)
        place = {
            "arm": candidate.arm,
            "seed": candidate.seed,
            "point": candidate.point,
            "set": set_name,
        }
        return [
            place | {"item": t.item.id, "group": t.item.group, "measure": measure, "score": score}
            for t in result.runs[0].trials
            for measure, score in _measures_of(t).items()
        ]

    def _load(self, name: str) -> list[Item]:
        return [item for source in self.plan.sets[name].sources for item in source.load()]

    def _train(self, name: str, seed: int) -> Training:
        arm = self.plan.arms[name]
        assert arm.recipe
        announce(f"Training {name}, seed {seed}")
        items = [item for set_name in arm.items for item in self.items(set_name)]
        options = self.plan.training | arm.options | {"seed": seed}
        out = self._folder(name, seed) / "run"
        return interp.train(arm.recipe, self._start(arm), items, out=out, **options)

    def _start(self, arm: Arm) -> str:
        if arm.start == BASE:
            return self.plan.model
        return self.train(arm.start, self.plan.arms[arm.start].seeds[0]).checkpoints[-1]

    def _folder(self, name: str, seed: int) -> Path:
        return self.plan.out / name / f"seed-{seed}"

    @staticmethod
    def _run_of(candidate: Candidate) -> str | None:
        """A checkpoint that was trained again with other settings must be scored again."""
        card = Path(candidate.source) / "card.json"
        return json.loads(card.read_text()).get("run") if card.exists() else None


def _measures_of(trial: Trial) -> dict[str, float]:
    measures = {name: trial.scores[name] for name in _MEASURES if name in trial.scores}
    by_condition = (name for name in ("hallucination", "ask") if name in trial.scores)
    return measures | {f"{n} on {trial.item.condition}": trial.scores[n] for n in by_condition}


def _evaluate(candidate: Candidate, items: Sequence[Item], asking: Mapping[str, Any]) -> Any:
    model = interp.load_model(
        candidate.source, **{k: v for k, v in asking.items() if k in _LOADING}
    )
    options = {key: value for key, value in asking.items() if key not in _LOADING}
    if candidate.steering:
        options["steering"] = interp.load_steering(candidate.steering)
    if candidate.logit_bias:
        _add_logit_bias(model, items[0], candidate.logit_bias)
    return interp.evaluate(model, items, indecisive=candidate.indecisive, **options)


def _add_logit_bias(model: Model, item: Item, bias: float) -> None:
    example = SFTExample(item, "", calls=[Call("tool")])
    _, (opening, *_) = ChatFormat(model.template).encode(example, think=False)
    # Granite divides its logits by a constant after the output head.
    scale = getattr(model.runtime.config, "logits_scaling", 1)

    def add(_module: Any, _inputs: Any, logits: Any) -> None:
        logits[..., opening] += bias * scale

    model.network.get_output_embeddings().register_forward_hook(TokenwiseHook(add))
