"""Applying a steering intervention in `transformers`, TransformerLens or nnsight."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from interp.engine import Edit
from interp.engine.hooks import CACHE, Editor, HookFunction, find_blocks, on_output
from interp.engine.loading import inner_network
from interp.errors import InterpError
from interp.steering.compiled.neurons import GateNeurons

_STREAM = "resid_post"


class GenerationTracker:
    """The state of the edits during a generation that another library runs.

    Hooks see only forward passes. This class works out whether each pass starts new prompts or
    continues the last ones, so that an edit knows where the decision token is.
    """

    def __init__(self, edits: Sequence[Edit]) -> None:
        self._editor = Editor(edits, ())
        self._hooks: dict[tuple[int, str], HookFunction] = {}
        self._ids: Tensor | None = None
        gates = [edit.gate.layer for edit in edits if edit.gate]
        self.layers = sorted({*gates, *(edit.layer for edit in edits)})

    def feed(self, ids: Tensor, mask: Tensor | None = None, *, cached: bool = False) -> None:
        """Announce the next forward pass. `cached` says whether it has a key-value cache."""
        ids, old, width = ids.cpu(), self._ids, ids.shape[1]
        same_rows = old is not None and len(old) == len(ids)
        rereads = old is not None and not cached and torch.equal(ids[:, :-1], old)
        padding = [0] * len(ids)
        if same_rows and ((cached and width == 1) or rereads):
            self._editor.extend(ids[:, -1].tolist())
        else:
            if mask is not None and mask.ndim == 2:
                padding = mask[:, -width:].flip(1).long().argmax(1).tolist()
            self._editor.begin(
                [row[: width - n] for row, n in zip(ids.tolist(), padding, strict=True)]
            )
        self._ids, self._hooks = ids, self._editor.hooks(width, padding)

    def edit(self, layer: int, activation: Tensor) -> Tensor:
        hook = self._hooks.get((layer, _STREAM))
        return hook(activation) if hook else activation


def unwrap(model: Any) -> Any:
    """The `transformers` model inside a pipeline, or a compiled, PEFT or nnsight wrapper."""
    if not isinstance(model, torch.nn.Module):
        model = getattr(model, "_module", None) or getattr(model, "model", model)
    model = inner_network(model)
    if hasattr(model, "original_model") or not hasattr(model, "config"):
        raise InterpError(
            "`applied` takes a `transformers` model, a pipeline or an nnsight model. For "
            "TransformerLens use `lens_hooks()`, and for interp's own, `edit=steering.edits`."
        )
    return model


@contextmanager
def hooked(network: Any, edits: Sequence[Edit]) -> Iterator[None]:
    """Apply the edits to a `transformers` model with forward hooks, within a `with` block."""
    blocks, tracker = find_blocks(network), GenerationTracker(edits)
    given: dict[str, Tensor] = {}

    def note_inputs(_module: Any, arguments: Any, named: dict[str, Any]) -> None:
        ids = arguments[0] if arguments else named.get("input_ids")
        for name, value in (("ids", ids), ("mask", named.get("attention_mask"))):
            if isinstance(value, Tensor) and value.ndim == 2:
                given[name] = value

    def before(_module: Any, _arguments: Any, named: dict[str, Any]) -> None:
        ids, mask = given.pop("ids", None), given.pop("mask", None)
        if ids is None:
            ids = torch.zeros(named["inputs_embeds"].shape[:2], dtype=torch.long)
        tracker.feed(ids, mask, cached=named.get(CACHE) is not None)

    # A multimodal wrapper gives its language model embeddings and prepared masks, and PEFT calls
    # the outermost module past its hooks. So every module on the way to the blocks is watched.
    steps = blocks[0].path.split(".")[:-2]
    route = [network.get_submodule(".".join(steps[:depth])) for depth in range(len(steps) + 1)]
    with ExitStack() as hooks:
        for module in route:
            hooks.enter_context(module.register_forward_pre_hook(note_inputs, with_kwargs=True))
        hooks.enter_context(route[-1].register_forward_pre_hook(before, with_kwargs=True))
        for layer in tracker.layers:
            hook = partial(on_output, partial(tracker.edit, layer))
            hooks.enter_context(
                network.get_submodule(blocks[layer].path).register_forward_hook(hook)
            )
        yield


@contextmanager
def with_neurons(network: Any, neurons: GateNeurons) -> Iterator[None]:
    """Apply compiled gates to a `transformers` model within a `with` block.

    The effect is that of changed weights, so it holds for any batching and any way of decoding.
    """
    mlp = find_blocks(network)[neurons.layer].gated_mlp
    if mlp is None or (mlp.neurons, mlp.up_offset) != (neurons.mlp.neurons, neurons.mlp.up_offset):
        raise InterpError(
            f"Layer {neurons.layer} of this model lacks the MLP that the steering intervention was "
            "fitted for. Fit one for this model."
        )
    with ExitStack() as hooks:
        for part in neurons.low_rank(mlp):
            hooks.enter_context(part.attach(network.get_submodule(part.module)))
        yield


def lens_hooks(edits: Sequence[Edit]) -> list[tuple[str, Callable[..., Any]]]:
    """The edits as TransformerLens's `fwd_hooks`."""
    tracker = GenerationTracker(edits)

    def on_tokens(ids: Tensor, hook: Any) -> None:
        tracker.feed(ids, cached=ids.shape[1] == 1)

    def on_stream(layer: int, activation: Tensor, hook: Any) -> Tensor:
        return tracker.edit(layer, activation)

    streams = [(f"blocks.{at}.hook_{_STREAM}", partial(on_stream, at)) for at in tracker.layers]
    return [("embed.hook_in", on_tokens), *streams]
