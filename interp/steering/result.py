"""`Steering`, which is a steering intervention with its scores, and `load_steering`."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import pandas as pd
import plotly.graph_objects as go
from jaxtyping import Float, Int
from torch import Tensor

from interp.engine import Edit, Model
from interp.engine.compatibility import check_fit, check_network, warn_of_differences
from interp.engine.hooks import Gate, HookFunction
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
_CHOICE_VERSION = 3
"""A file with neither a compiled gate nor a choice point is still written as version 1."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Steering(Result):
    """A steering intervention, with the record of how it was chosen and how it scored.

    `steer`, `calibrate` and `load_steering` return one. Print it to see whether it is worth
    shipping. Use `applied` to run it in Python, and `export` to write it for an inference engine.
    """

    kind: ClassVar[str] = "steering"
    _schema: ClassVar[type] = SteeringCard

    card: SteeringCard
    """What the intervention was fitted for, how it was chosen, and how it scored."""
    interventions: Mapping[str, Intervention]
    """The intervention and its exported forms, by name. It is empty if nothing met the budget."""
    replies: Mapping[str, Sequence[Trial]] = field(default_factory=dict)
    """The judged replies to the test items, by remedy. A steering file does not hold them."""

    @property
    def edits(self) -> Sequence[Edit]:
        """The intervention as edits to activations, for `Model.generate(..., edit=)`.

        They are in the order of the fault types in `card["parts"]`. For a compiled intervention
        they only approximate the neurons, because their gates read the block's output and not the
        MLP's input. A borderline prompt may therefore be treated differently than by `applied` and
        `evaluate`, which use the neurons.

        Raises:
            InterpError: If no intervention was made.
        """
        if STEERING not in self.interventions:
            raise InterpError(
                "No steering intervention fixed anything within the budget, so there is none to "
                "apply or export. Raise --budget (budget= in steer) or --tools (tools= in "
                "load_items)."
            )
        return self.interventions[STEERING].edits

    @property
    def direction(self) -> Float[Tensor, " d_model"]:
        """The vector of the first edit."""
        return self.edits[0].vector

    @property
    def layer(self) -> int:
        """The layer of the first edit."""
        return self.edits[0].layer

    @property
    def strength(self) -> float:
        """The factor by which the first edit scales its vector."""
        return self.edits[0].strength

    @property
    def gate(self) -> Gate | None:
        """The probe that triggers the first edit, or None if the edit has no gate."""
        return self.edits[0].gate

    @property
    def scores(self) -> dict[str, RemedyScores]:
        """The scores on the test tools, by remedy, such as "no remedy" and "steering"."""
        scores = dict(self.card["scores"])
        # The LoRA of a compiled gate makes the same change to the weights, so it scores the same.
        return scores | {LORA: scores[STEERING]} if "compiled" in self.card else scores

    def edits_for(self, model: Model, system: str | None = None) -> Sequence[Edit]:
        """Return `edits`, after checking that they suit this model and system prompt.

        It warns if the weights, chat template, think mode or system prompt differ from those that
        the intervention was fitted with.

        Args:
            model: The model that will be steered.
            system: The text that will be added to each system prompt.

        Returns:
            The edits, for `Model.generate(..., edit=)`.

        Raises:
            InterpError: If the model has another shape, or if no intervention was made.

        Example:
            ```python
            replies = model.generate(items, 64, edit=fix.edits_for(model))
            ```
        """
        check_fit(self.card["model"], NOUN, model)
        differs = (system or None) != (self.card["settings"]["system"] or None)
        warn_of_differences({"system prompt": differs}, self.card["model"], NOUN)
        return self.edits

    def applied(self, model: Any) -> AbstractContextManager[None]:
        """Steer a model from another library within a `with` block.

        Args:
            model: A `transformers` model, a PEFT model, a pipeline or an nnsight model.

        Returns:
            A context manager. The model is left as it was when the block ends.

        Raises:
            InterpError: If the model is of another kind or shape, or if no intervention was made.

        Example:
            ```python
            with fix.applied(hf_model):
                output = hf_model.generate(**inputs)
            ```
        """
        network = apply.unwrap(model)
        check_network(self.card["model"], NOUN, network, getattr(model, "tokenizer", None))
        if self.edits and (neurons := self.interventions[STEERING].neurons):
            return apply.with_neurons(network, neurons)
        return apply.hooked(network, self.edits)

    def lens_hooks(self) -> list[tuple[str, Callable[..., Any]]]:
        """The intervention as hooks for TransformerLens. Batches must be padded on the left.

        Returns:
            Pairs of a hook point's name and a function, for `fwd_hooks`.

        Raises:
            InterpError: If no intervention was made.

        Example:
            ```python
            logits = bridge.run_with_hooks(input_ids, fwd_hooks=fix.lens_hooks())
            ```
        """
        return apply.lens_hooks(self.edits)

    def hooks(
        self,
        input_ids: Int[Tensor, "batch token"],
        attention_mask: Int[Tensor, "batch token"] | None = None,
    ) -> dict[int, HookFunction]:
        """The intervention as plain functions, for one forward pass over these prompts.

        Args:
            input_ids: The tokens of the prompts.
            attention_mask: A mask that is 0 on padding, if there is any.

        Returns:
            For each layer, a function that takes the block's output and returns the steered
            output. Call them in order, because a gate is read before the edit that it triggers.

        Raises:
            InterpError: If no intervention was made.

        Example:
            ```python
            hooks = fix.hooks(input_ids)
            with nnsight_model.trace(input_ids):
                for layer, hook in hooks.items():
                    block = nnsight_model.model.layers[layer]
                    block.output = hook(block.output)
            ```
        """
        tracker = apply.GenerationTracker(self.edits)
        tracker.feed(input_ids, attention_mask)
        return {layer: partial(tracker.edit, layer) for layer in tracker.layers}

    def export(self, path: str | Path, to: str | None = None, overwrite: bool = False) -> Path:
        """Write the intervention as a steering file, or in the format of an inference engine.

        It warns if the form that it writes did not help, or broke the budget, on the test tools.

        Args:
            path: The file or folder to write.
            to: The format. "safetensors" is interp's own steering file. "weights" is a whole
                checkpoint, "lora" is a PEFT adapter, and "gguf-lora" is an adapter for llama.cpp.
                These three hold all of a compiled intervention. "gguf" and "vllm-lens" hold a
                control vector, which has no gate. By default the suffix decides: .safetensors,
                .gguf, .json for "vllm-lens", or none for "lora".
            overwrite: Whether to replace what is at `path`.

        Returns:
            The path that was written.

        Raises:
            InterpError: If the intervention has no form for that format, or if something else is
                at `path` and `overwrite` is false.

        Example:
            ```python
            fix.export("fix.safetensors")
            fix.export("fixed-model", to="weights")
            ```
        """
        path, model_info = Path(path).expanduser(), self.card["model"]
        to = self._format(path, to)
        form = self.interventions[writers.FORMS[to]]
        if to == "gguf":
            writers.write_gguf(path, form.edits, model_info, overwrite)
        elif to == "vllm-lens":
            writers.write_vllm_lens(path, form.edits, overwrite)
        elif to == "lora":
            thresholds = [
                part["threshold"] for part in self.card["parts"] if "compiled" in self.card
            ]
            writers.write_lora(path, form.low_rank, model_info, overwrite, thresholds)
        elif to == "weights":
            write_weights(path, self._neurons("exported as weights"), model_info, overwrite)
        elif to == "gguf-lora":
            parts = self._neurons("exported as a GGUF LoRA").low_rank()
            write_gguf_lora(path, parts, self.card, overwrite)
        else:
            self._write(path, overwrite)
        if not is_worth_serving(self.card, writers.FORMS[to]):
            warn(difference(self.card, writers.FORMS[to]))
        return path

    def to_frame(self) -> pd.DataFrame:
        """A table with a row for each remedy, condition and measure, and its paired change."""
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
        """Plot honest replies against correct calls, for every remedy and threshold."""
        return trade_off(self.card)

    def _write(self, path: Path, overwrite: bool) -> None:
        layout, tensors = serialization.pack(self.interventions)
        card = {**self.card, "layout": layout, "libraries": self.libraries}
        version = _COMPILED_VERSION if "compiled" in self.card else 1
        version = _CHOICE_VERSION if "choice" in self.card else version
        write_tensor_file(path, _STORED_KIND, card, tensors, overwrite=overwrite, version=version)

    def _neurons(self, use: str) -> GateNeurons:
        """The compiled gates. `use` completes the error's words "and cannot be ..."."""
        if self.edits and (neurons := self.interventions[STEERING].neurons):
            return neurons
        reason = self.card.get("not_compiled", "it is from an earlier interp, so steer again")
        raise InterpError(f"This {NOUN} has no compiled gate, and cannot be {use}: {reason}.")

    def _on(self, model: Model) -> AbstractContextManager[Sequence[Edit]]:
        """Apply the intervention to an interp `Model` in the form in which it was scored."""
        if model.runtime.backend_name == "transformer-lens":
            # TransformerLens rewires the modules that hold the neurons, so the edits stand in.
            return nullcontext(self.edits)
        return self.interventions[STEERING].on(model)

    def _format(self, path: Path, to: str | None) -> str:
        if (to := to or writers.SUFFIXES.get(path.suffix.lower())) is None:
            raise InterpError(f"{path} does not say which format. Use {', '.join(writers.FORMS)}.")
        check_choices("format", [to], writers.FORMS)
        if self.edits and "choice" in self.card and to != "safetensors":
            raise InterpError(
                f"This {NOUN} acts at the choice point inside the reasoning, which only hooks can "
                f"find, so it cannot be exported as {to}. Export it as safetensors, or steer again "
                'with --where decision (where="decision" in steer).'
            )
        if self.edits and writers.FORMS[to] not in self.interventions:
            limit = " A model whose MLPs are experts gets no LoRA." if to == "lora" else ""
            raise InterpError(
                f"This {NOUN} has no tuned {writers.FORMS[to]}. "
                f"Steer again with --formats {to} (formats= in steer).{limit}"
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
        steering = (
            load_steering(folder / FILE) if card["parts"] else cls(card=card, interventions={})
        )
        if not (log := folder / "replies.jsonl").exists():
            return steering
        # A remedy with the key `baseline` was scored on a sample, and its replies are not logged.
        names = [name for name, scores in card["scores"].items() if "baseline" not in scores]
        logged = read_log(log, len(names), card["items"]["splits"]["test"])
        return replace(steering, replies=dict(zip(names, logged, strict=True)))


def load_steering(path: str | Path) -> Steering:
    """Read a saved steering intervention.

    Args:
        path: A steering file, or the folder of the run that made it.

    Returns:
        The intervention with its card. To get the run's replies too, use `load_result`.

    Raises:
        InterpError: If the file is missing, damaged, of another kind, or from a newer interp.

    Example:
        ```python
        fix = interp.load_steering("artifacts/steering/granite-4.0-350m.safetensors")
        print(fix.scores["steering"]["overall"]["hallucination"]["value"])
        ```
    """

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
        newest=_CHOICE_VERSION,
    )


def _without(stored: SteeringCard, *file_keys: str) -> SteeringCard:
    """The card alone, without the keys that its file adds. The rest keep their order."""
    return cast(SteeringCard, {key: value for key, value in stored.items() if key not in file_keys})
