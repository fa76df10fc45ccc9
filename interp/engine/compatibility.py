"""What a probe or a patch was fitted on, and whether another model can take it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from interp.engine.checkpoints.weights import hash_network
from interp.engine.model import Model
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.schema import FittedModelInfo
from interp.errors import InterpError, warn


def describe_fit(model: Model) -> FittedModelInfo:
    return {
        **model.describe(),
        "layers": model.n_layers,
        "width": model.d_model,
        "architecture": model.runtime.config.model_type,
        "adapter_hash": model.adapter_hash,
    }


def fitted_source(fitted: FittedModelInfo) -> str:
    """The name under which the model loads again, at the same revision."""
    name, revision = fitted["name"], fitted["revision"]
    pins = revision and not fitted.get("adapter_hash")
    return f"{name.partition('@')[0]}@{revision}" if pins else str(name)


def check_shape(fitted: FittedModelInfo, what: str, layers: int, width: int) -> None:
    if (layers, width) != (fitted["layers"], fitted["width"]):
        raise InterpError(
            f"This {what} is for {fitted['name']}, with {fitted['layers']} layers of "
            f"{fitted['width']}. The model has {layers} of {width}. Fit one for this model."
        )


def same_weights(
    fitted: FittedModelInfo, name: str, revision: str | None, weights_hash: Callable[[], str]
) -> bool:
    """A published revision is the same in any dtype. A folder's content may have changed."""
    published = revision and not Path(name).expanduser().exists()
    same_name = name.partition("@")[0] == fitted["name"].partition("@")[0]
    if published and same_name and revision == fitted["revision"]:
        return True
    return bool(weights_hash() == fitted["weights_hash"])


def warn_of(differences: Mapping[str, bool], fitted: FittedModelInfo, what: str) -> None:
    if found := [name for name, differs in differences.items() if differs]:
        warn(
            f"This {what} was fitted on {fitted['name']}, and the model differs in its "
            f"{' and '.join(found)}. Its scores may not hold: fit it again."
        )


def check_fit(fitted: FittedModelInfo, what: str, model: Model) -> None:
    """Refuse a model of another shape, and warn of any other difference."""
    runtime = model.runtime
    check_shape(fitted, what, len(runtime.blocks), runtime.config.hidden_size)
    # An adapter's revision is that of its base, and says nothing of the adapter.
    revision = model.revision if model.adapter_hash == fitted.get("adapter_hash") else None
    differences = {
        "weights": not same_weights(fitted, model.name, revision, runtime.weights_hash),
        "chat template": model.template.describe() != fitted["template"],
        "think mode": model.think != fitted["think"],
    }
    warn_of(differences, fitted, what)


def check_network(fitted: FittedModelInfo, what: str, network: Any, tokenizer: Any) -> None:
    """The same for a plain `transformers` model, and for its tokenizer if that is known."""
    config = network.config.get_text_config()
    check_shape(fitted, what, config.num_hidden_layers, config.hidden_size)
    revision = getattr(network.config, "_commit_hash", None)
    if getattr(network, "peft_config", None):
        revision = None
    name, template = network.config.name_or_path, fitted["template"]["chat_template"]
    differences = {
        "weights": not same_weights(fitted, name, revision, lambda: hash_network(network)),
        "chat template": tokenizer is not None and ChatTemplate(tokenizer).text != template,
    }
    warn_of(differences, fitted, what)


def check_parent(base: Model, tuned: FittedModelInfo, template: ChatTemplate) -> None:
    """Activations can pass between two checkpoints only if shapes and token ids agree."""
    shape = base.n_layers, base.d_model
    ours, theirs = template.tokenizer.get_vocab(), base.tokenizer.get_vocab()
    if shape != (tuned["layers"], tuned["width"]) or not shares_ids(ours, theirs):
        raise InterpError(
            f"{base.name} has another shape or tokenizer than {tuned['name']}. Name the "
            "checkpoint that it was trained from."
        )


def moved_tokens(ours: Mapping[str, int], theirs: Mapping[str, int]) -> dict[int, str]:
    return {index: token for token, index in ours.items() if theirs.get(token) != index}


def shares_ids(ours: Mapping[str, int], theirs: Mapping[str, int]) -> bool:
    """All but a few: fine-tuning often gives a name to spare rows of the embedding."""
    return len(moved_tokens(ours, theirs)) < len(ours) / 100
