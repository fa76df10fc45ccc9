"""The models that `evaluate` can ask. Local and served ones have the same `reply` method."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from interp.engine.options import RuntimeOptions
from interp.errors import InterpError
from interp.evaluation.generation.endpoint import Endpoint, ServedModel
from interp.evaluation.schema import ModelDetails
from interp.tasks import Item, Message

if TYPE_CHECKING:
    from interp.engine import Model, Reply
    from interp.engine.hooks import Edits

# The engine is imported where it is used: served models and judging should not wait for torch.
Source: TypeAlias = "Model | Endpoint | str | Path"


class SupportsEdits(Protocol):
    """Anything that gives the edits for a model, as a steering intervention does."""

    def edits_for(self, model: "Model", system: str | None = None) -> "Edits": ...


class LocalModel:
    """A loaded model, with the edit or the steering intervention to apply while it replies."""

    def __init__(
        self, model: "Model", edit: "Edits", steering: SupportsEdits | None = None
    ) -> None:
        self.name = model.name
        self.think = model.think
        self._model = model
        self._edit = edit
        self._steering = steering

    def steered(self, steering: SupportsEdits, system: str | None) -> "LocalModel":
        return LocalModel(self._model, steering.edits_for(self._model, system), steering)

    def describe(self) -> ModelDetails:
        return {**self._model.describe(), "edited": self._edit is not None}

    def reply(self, items: Sequence[Item], **decoding: Any) -> list[Message]:
        # The result of `steer` may also change weights, which it does inside `_on`.
        applied = getattr(self._steering, "_on", lambda _: nullcontext(self._edit))
        with applied(self._model) as edit:
            return list(map(as_message, self._model.generate(items, edit=edit, **decoding)))


def as_message(reply: "Reply") -> Message:
    finish_reason = "length" if reply.truncated else "stop"
    return {"role": "assistant", "content": reply.text, "finish_reason": finish_reason}


@dataclass(frozen=True)
class ModelSpec:
    """A model that may not be loaded yet, so that a series holds only one in memory at a time."""

    source: Source
    step: int | None = None

    def open(
        self, *, think: bool | None, edit: "Edits", loading: RuntimeOptions
    ) -> LocalModel | ServedModel:
        if isinstance(self.source, Endpoint):
            return ServedModel(self.source, think=think)
        from interp.engine.loading import open_model

        return LocalModel(open_model(self.source, {**loading, "think": think}), edit)


def list_models(models: "Source | Sequence[Source]", *, edited: bool) -> list[ModelSpec]:
    """List the models to evaluate. The folder of a training run stands for its checkpoints."""
    sources = [models] if isinstance(models, str) or not isinstance(models, Sequence) else models
    if not sources:
        raise InterpError("There is no model to evaluate. Name at least one.")
    specs = []
    for source in sources:
        if isinstance(source, str | Path):
            from interp.engine import expand_checkpoints

            specs += [ModelSpec(c.source, c.step) for c in expand_checkpoints([str(source)])]
        elif isinstance(source, ModelSpec):
            specs.append(source)
        else:
            _check_source(source, edited)
            specs.append(ModelSpec(source))
    return specs


def _check_source(source: Any, edited: bool) -> None:
    if isinstance(source, Endpoint):
        if edited:
            raise InterpError("A served model cannot be edited. Load its weights with load_model.")
    elif not hasattr(source, "describe"):
        raise InterpError(
            f"A {type(source).__name__} cannot be evaluated. Give a name, an Endpoint, "
            "or for a model in memory, interp.load_model(model, tokenizer)."
        )
