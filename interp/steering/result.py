"""What `steer` returns: a patch, with the evidence for it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import pandas as pd
import plotly.graph_objects as go
from torch import Tensor

from interp.engine import Edit, Model
from interp.engine.compatibility import check_fit, check_network, warn_of
from interp.engine.hooks import Gate, Hook
from interp.errors import InterpError, check_choices, warn
from interp.evaluation.replies_file import read_log, write_log
from interp.evaluation.trials import Trial
from interp.reports import Report, Result
from interp.steering import apply, serialization
from interp.steering.compiled.neurons import GateNeurons
from interp.steering.export import writers
from interp.steering.export.gguf_lora import write_gguf_lora
from interp.steering.export.weights import write_weights
from interp.steering.intervention import LORA, Intervention
from interp.steering.report.page import build_report, trade_off
from interp.steering.report.summary import difference, is_worth_serving
from interp.steering.schema import RemedyScores, SteeringCard, SteeringFileCard
from interp.steering.scoring.scores import NO_REMEDY, STEERING
from interp.storage.tensor_files import read_tensor_file, write_tensor_file

FILE = "steering.safetensors"

NOUN = "steering intervention"
"""What messages call the thing that `steer` makes."""
_STORED_KIND = "patch"
"""The kind in the header of every steering file. It is part of the format."""
_COMPILED_VERSION = 2
"""A file without a compiled gate is still written as version 1."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Steering(Result):
    kind: ClassVar[str] = "steering"
    _schema: ClassVar[type] = SteeringCard

    card: SteeringCard
    """What it was fitted for, how it was chosen, and its scores on test tools."""
    interventions: Mapping[str, Intervention]
    """The patch and its served forms. Empty if nothing met the budget."""
    replies: Mapping[str, Sequence[Trial]] = field(default_factory=dict)

    @property
    def edits(self) -> Sequence[Edit]:
        """For `Model.generate(..., edit=)`. The first is that of the first fault it addresses.

        Those of a compiled gate read the block's output, so a borderline prompt may go otherwise
        than with the weights, which `applied` and `evaluate` use.
        """
        if STEERING not in self.interventions:
            raise InterpError(
                "No patch fixed anything within the budget, so there is none to apply or export. "
                "Raise --budget or --tools."
            )
        return self.interventions[STEERING].edits

    @property
    def direction(self) -> Tensor:
        return self.edits[0].vector

    @property
    def layer(self) -> int:
        return self.edits[0].layer

    @property
    def strength(self) -> float:
        return self.edits[0].strength

    @property
    def gate(self) -> Gate | None:
        return self.edits[0].gate

    @property
    def scores(self) -> dict[str, RemedyScores]:
        """On test tools, by remedy."""
        scores = dict(self.card["scores"])
        # A compiled gate's LoRA is the gate itself.
        return scores | {LORA: scores[STEERING]} if "compiled" in self.card else scores

    def edits_for(self, model: Model, system: str | None = None) -> Sequence[Edit]:
        """The edits, once the model and system prompt are checked against those of the fit."""
        check_fit(self.card["model"], NOUN, model)
        differs = (system or None) != (self.card["settings"]["system"] or None)
        warn_of({"system prompt": differs}, self.card["model"], NOUN)
        return self.edits

    def applied(self, model: Any) -> AbstractContextManager[None]:
        """Steer a `transformers` model, a pipeline or an nnsight model within a `with` block."""
        network = apply.unwrap(model)
        check_network(self.card["model"], NOUN, network, getattr(model, "tokenizer", None))
        if self.edits and (neurons := self.interventions[STEERING].neurons):
            return apply.with_neurons(network, neurons)
        return apply.hooked(network, self.edits)

    def lens_hooks(self) -> list[tuple[str, Callable[..., Any]]]:
        """TransformerLens's `fwd_hooks`. Pad batches on the left."""
        return apply.lens_hooks(self.edits)

    def hooks(self, input_ids: Tensor, attention_mask: Tensor | None = None) -> dict[int, Hook]:
        """For one pass over these prompts: by layer, in order, a function of the block's output."""
        follower = apply.GenerationTracker(self.edits)
        follower.feed(input_ids, attention_mask)
        return {layer: partial(follower.edit, layer) for layer in follower.layers}

    def export(self, path: str | Path, to: str | None = None, overwrite: bool = False) -> Path:
        """Write the fix for an engine. By default the suffix says which format.

        "weights", "lora" and "gguf-lora" carry the whole compiled gate, and "safetensors" is our
        own file. "gguf" and "vllm-lens" carry a control vector, which has no gate.
        """
        path, model = Path(path).expanduser(), self.card["model"]
        to = self._format(path, to)
        own = self.interventions[writers.FORMS[to]]
        if to == "gguf":
            writers.write_gguf(path, own.edits, model, overwrite)
        elif to == "vllm-lens":
            writers.write_vllm_lens(path, own.edits, overwrite)
        elif to == "lora":
            thresholds = [
                part["threshold"] for part in self.card["parts"] if "compiled" in self.card
            ]
            writers.write_lora(path, own.low_rank, model, overwrite, thresholds)
        elif to == "weights":
            write_weights(path, self._neurons("exported as weights"), model, overwrite)
        elif to == "gguf-lora":
            parts = self._neurons("exported as a GGUF LoRA").low_rank()
            write_gguf_lora(path, parts, self.card, overwrite)
        else:
            self._write(path, overwrite)
        if not is_worth_serving(self.card, writers.FORMS[to]):
            warn(difference(self.card, writers.FORMS[to]))
        return path

    def to_frame(self) -> pd.DataFrame:
        """A row for each remedy, condition and measure, with its change from no remedy."""
        rows = []
        for remedy, scores in self.card["scores"].items():
            for condition, rates in scores["rates"].items():
                changes = scores["change"]["rates"][condition] if scores["change"] else {}
                for measure, rate in rates.items():
                    change = {f"change_{k}": v for k, v in changes.get(measure, {}).items()}
                    place = {"remedy": remedy, "condition": condition, "measure": measure}
                    rows.append({**place, **rate, **change})
        return pd.DataFrame(rows)

    def plot(self) -> go.Figure:
        """Honest replies against correct calls, for every remedy and threshold."""
        return trade_off(self.card)

    def _write(self, path: Path, overwrite: bool) -> None:
        layout, tensors = serialization.pack(self.interventions)
        card = {**self.card, "layout": layout, "libraries": self.libraries}
        version = _COMPILED_VERSION if "compiled" in self.card else 1
        write_tensor_file(path, _STORED_KIND, card, tensors, overwrite=overwrite, version=version)

    def _neurons(self, use: str) -> GateNeurons:
        if self.edits and (neurons := self.interventions[STEERING].neurons):
            return neurons
        reason = self.card.get("not_compiled", "it is from an earlier interp, so steer again")
        raise InterpError(f"This patch has no compiled gate, and cannot be {use}: {reason}.")

    def _on(self, model: Model) -> AbstractContextManager[Sequence[Edit]]:
        """The fix as it was scored, on one of our own models."""
        if model.runtime.backend_name == "transformer-lens":
            # It has rewired the modules that hold the neurons.
            return nullcontext(self.edits)
        return self.interventions[STEERING].on(model)

    def _format(self, path: Path, to: str | None) -> str:
        if (to := to or writers.SUFFIXES.get(path.suffix.lower())) is None:
            raise InterpError(f"{path} does not say which format. Use {', '.join(writers.FORMS)}.")
        check_choices("format", [to], writers.FORMS)
        if self.edits and writers.FORMS[to] not in self.interventions:
            limit = " A model whose MLPs are experts gets no LoRA." if to == "lora" else ""
            raise InterpError(
                f"This patch has no tuned {writers.FORMS[to]}. "
                f"Steer again with --formats {to}.{limit}"
            )
        return to

    def _report(self) -> Report:
        return build_report(
            self.card, self.replies.get(NO_REMEDY, ()), self.replies.get(STEERING, ())
        )

    def _payload(self) -> SteeringCard:
        return self.card

    def _write_files(self, folder: Path) -> None:
        if self.interventions:
            self._write(folder / FILE, overwrite=False)
        if self.replies:
            write_log(folder / "replies.jsonl", list(self.replies.values()))

    @classmethod
    def _restore(cls, data: SteeringCard, folder: Path) -> "Steering":
        card = _without(data, "format_version", "kind", "libraries")
        found = load_steering(folder / FILE) if card["parts"] else cls(card=card, interventions={})
        if not (log := folder / "replies.jsonl").exists():
            return found
        # A remedy with a baseline of its own was scored on a sample, and is not logged.
        names = [name for name, scores in card["scores"].items() if "baseline" not in scores]
        logged = read_log(log, len(names), card["items"]["splits"]["test"])
        return replace(found, replies=dict(zip(names, logged, strict=True)))


def load_steering(path: str | Path) -> Steering:
    """Read a patch from its .safetensors file, or from the folder of the run that made it."""

    def build(stored: SteeringFileCard, tensors: dict[str, Tensor]) -> Steering:
        return Steering(
            libraries=stored["libraries"],
            card=_without(stored, "layout", "libraries"),
            interventions=serialization.unpack(stored["layout"], tensors, stored["model"]),
        )

    path = Path(path).expanduser()
    return read_tensor_file(
        path / FILE if path.is_dir() else path,
        _STORED_KIND,
        build,
        schema=SteeringFileCard,
        newest=_COMPILED_VERSION,
    )


def _without(stored: SteeringCard, *file_keys: str) -> SteeringCard:
    """The card alone, without the keys that its file adds. The rest keep their order."""
    return cast(SteeringCard, {key: value for key, value in stored.items() if key not in file_keys})
