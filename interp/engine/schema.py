"""What a result records about the model that it came from."""

from typing import NotRequired

from typing_extensions import TypedDict


class TemplateInfo(TypedDict):
    """The chat template, and what interp adds to a prompt where the template falls short."""

    chat_template: str
    tool_instructions: str | None
    default_system: str | None
    date: str


class ModelInfo(TypedDict):
    """What is needed to load a model again and to run it in the same way."""

    name: str
    revision: str | None
    weights_hash: str
    backend: str
    device: str
    dtype: str
    think: bool
    template: TemplateInfo


class FittedModelInfo(ModelInfo):
    """The model that a probe or a steering intervention was fitted on, with its shape."""

    layers: int
    width: int
    architecture: NotRequired[str]
    adapter_hash: NotRequired[str | None]
