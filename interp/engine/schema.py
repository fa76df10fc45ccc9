"""What a result records about the model that it came from."""

from typing import NotRequired

from pydantic import SkipValidation
from typing_extensions import TypedDict


class TemplateInfo(TypedDict):
    """A model's chat template, and the text that interp adds where the template falls short."""

    chat_template: str
    tool_instructions: str | None
    """The text that introduces the tools, if the template cannot list them itself."""
    default_system: str | None
    """The system prompt for items without one, if thinking would change the template's."""
    date: str
    """The fixed date that the template is given in place of today's."""


class ModelInfo(TypedDict):
    """What is needed to load a model again and to run it in the same way."""

    name: str
    revision: str | None
    """The Hub commit of the full weights, or None if they did not come from the Hub."""
    weights_hash: str
    """A hash of the configuration and the weights as loaded, so it depends on the dtype."""
    backend: str
    device: str
    dtype: str
    think: SkipValidation[bool]
    """A stored result may have 1 or 0, if that is what `load_model` was given."""
    template: TemplateInfo


class FittedModelInfo(ModelInfo):
    """The model that a probe or a steering intervention was fitted on, with its shape."""

    layers: int
    width: int
    """The width of the residual stream, d_model."""
    architecture: NotRequired[str]
    """The `model_type` of the `transformers` configuration, such as "llama"."""
    adapter_hash: NotRequired[str | None]
    """A hash of the PEFT adapter's weights, or None if the model has no adapter."""
    stored_blocks: NotRequired[str]
    """The path of the blocks in the checkpoint's own class, if they were loaded under another."""
