"""Checking that a probe or a steering intervention suits the model that it is applied to.

Both store a description of the model that they were fitted on, which is called `fitted` here.
`what` is the word by which messages name the probe or intervention.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from interp.engine.checkpoints.weights import hash_network
from interp.engine.checkpoints.wrappers import empty_wrapper, language_model_in
from interp.engine.hooks.architecture import find_stack
from interp.engine.model import Model
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.schema import FittedModelInfo
from interp.errors import InterpError, warn


def describe_fit(model: Model) -> FittedModelInfo:
    """Describe a model, with its shape, for the card of something that was fitted on it."""
    fitted: FittedModelInfo = {
        **model.describe(),
        "layers": model.n_layers,
        "width": model.d_model,
        "architecture": model.runtime.config.model_type,
        "adapter_hash": model.adapter_hash,
    }
    if (wrapper := empty_wrapper(model.runtime.module("").config)) is not None:
        fitted["stored_blocks"] = find_stack(wrapper)
    return fitted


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
    """Whether a model has the weights that `fitted` describes.

    A Hub revision identifies the weights in any dtype. A local folder may have changed, so its
    weights are compared by their hash.
    """
    published = revision and not Path(name).expanduser().exists()
    same_name = name.partition("@")[0] == fitted["name"].partition("@")[0]
    if published and same_name and revision == fitted["revision"]:
        return True
    return bool(weights_hash() == fitted["weights_hash"])


def warn_of_differences(
    differences: Mapping[str, bool], fitted: FittedModelInfo, what: str
) -> None:
    """Warn that the model differs from `fitted`, in each respect that is marked true."""
    if differing := [name for name, differs in differences.items() if differs]:
        warn(
            f"This {what} was fitted on {fitted['name']}, and the model differs in its "
            f"{' and '.join(differing)}. Its scores may not hold: fit it again."
        )


def check_fit(fitted: FittedModelInfo, what: str, model: Model) -> None:
    """Refuse a model of another shape, and warn of any other difference."""
    runtime = model.runtime
    check_shape(fitted, what, model.n_layers, model.d_model)
    # An adapter's revision is that of its base, and says nothing of the adapter.
    revision = model.revision if model.adapter_hash == fitted.get("adapter_hash") else None
    differences = {
        "weights": not same_weights(fitted, model.name, revision, runtime.weights_hash),
        "chat template": model.template.describe() != fitted["template"],
        "think mode": model.think != fitted["think"],
    }
    warn_of_differences(differences, fitted, what)


def check_network(fitted: FittedModelInfo, what: str, network: Any, tokenizer: Any) -> None:
    """Do what `check_fit` does, for a plain `transformers` model. `tokenizer` may be None."""
    config = network.config.get_text_config()
    check_shape(fitted, what, config.num_hidden_layers, config.hidden_size)
    revision = getattr(network.config, "_commit_hash", None)
    if getattr(network, "peft_config", None):
        revision = None
    name, template = network.config.name_or_path, fitted["template"]["chat_template"]
    loaded = language_model_in(network) if "stored_blocks" in fitted else None
    differences = {
        "weights": not same_weights(
            fitted, name, revision, lambda: hash_network(loaded or network)
        ),
        "chat template": tokenizer is not None and ChatTemplate(tokenizer).text != template,
    }
    warn_of_differences(differences, fitted, what)


def check_parent(base: Model, tuned: FittedModelInfo, template: ChatTemplate) -> None:
    """Refuse a base model whose shape or token ids differ from those of the tuned model.

    Activations can be compared or patched between two checkpoints only if both agree.
    """
    shape = base.n_layers, base.d_model
    tuned_vocabulary, base_vocabulary = template.tokenizer.get_vocab(), base.tokenizer.get_vocab()
    same_shape = shape == (tuned["layers"], tuned["width"])
    if not (same_shape and shares_ids(tuned_vocabulary, base_vocabulary)):
        raise InterpError(
            f"{base.name} has another shape or tokenizer than {tuned['name']}. Name the "
            "checkpoint that it was trained from."
        )


def moved_tokens(vocabulary: Mapping[str, int], other: Mapping[str, int]) -> dict[int, str]:
    """The tokens of `vocabulary`, by id, that `other` lacks or gives another id."""
    return {index: token for token, index in vocabulary.items() if other.get(token) != index}


def shares_ids(vocabulary: Mapping[str, int], other: Mapping[str, int]) -> bool:
    """Whether two vocabularies give the same id to over 99% of tokens.

    A few may differ, because fine-tuning often assigns new tokens to spare rows of the embedding.
    """
    return len(moved_tokens(vocabulary, other)) < len(vocabulary) / 100
