"""`ModelRuntime`, which runs a `transformers` network and estimates the memory that this takes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from typing import Any, Self

import torch

from interp import processes
from interp.engine.checkpoints.weights import hash_network
from interp.engine.hardware.devices import batch_memory, total_memory
from interp.engine.hardware.kernels import fast_linears
from interp.engine.hooks.architecture import Block, Unembed, find_blocks, find_unembed, key_widths
from interp.engine.hooks.backends import Backend, LensBackend, NativeBackend, NnsightBackend
from interp.engine.hooks.edits import AnyEdit, LowRank, Marks
from interp.engine.hooks.forward import HookedForward
from interp.engine.hooks.head_projection import HeadProjection
from interp.engine.hooks.tokenwise import TokenwiseHook
from interp.engine.inference.padded_runner import PaddedRunner
from interp.engine.inference.prefix_cache import PrefixKVCache
from interp.engine.inference.self_check import (
    Capabilities,
    check_heads,
    plain_logits,
    self_check,
    self_check_prompts,
)
from interp.engine.inference.tree_runner import TreeRunner
from interp.engine.options import BackendName
from interp.engine.types import Tokens
from interp.errors import InterpError
from interp.progress import Advance
from interp.storage.shards import cache_key

ENGINE_VERSION = 1
"""Part of every cache key. Raise it when the same inputs would give another result."""

_PREFIX_CACHE_MEMORY_SHARE = 1 / 5
_FEWEST_TOKENS_IN_A_PASS, _MOST_TOKENS_IN_A_PASS = 1024, 16384
_STREAMS_IN_A_BLOCK = 48
"""Roughly what a block keeps of one token for a backward pass, in widths of the residual stream."""


class ModelRuntime:
    """A `transformers` network, the backend that hooks it, and the outcome of its self-check.

    `borrowed` says that the network belongs to the caller, who may change it between calls. Its
    weights are then hashed again for each call, so that the cache never serves a stale result.
    """

    def __init__(self, network: Any, tokenizer: Any, backend: BackendName, borrowed: bool) -> None:
        self._network, self.backend_name = network, backend
        self.config = network.config.get_text_config()
        self.blocks = find_blocks(network)
        self._key_widths = sum(key_widths(self.config))
        self.device, self.dtype = network.device, network.dtype
        self._check_prompts = self_check_prompts(tokenizer)
        if any(parameter.is_meta for parameter in network.parameters()):
            raise InterpError(
                "Some of the model's weights are offloaded or not loaded. Use more devices, or "
                '--dtype bf16 (in Python, dtype="bf16"), so that it fits whole.'
            )
        self._fixed_hash = None if borrowed else hash_network(network)
        self._lora: list[Any] = []
        self._prefix_cache: PrefixKVCache | None = None
        self._behaviour_as_loaded: list[float] | None = None
        with self._inference(), fast_linears(network):
            expected = plain_logits(network, self._check_prompts)
        unembed = find_unembed(network)
        # TransformerLens renames the modules, so the unembedding must be found before it does.
        self._unembed = unembed if backend == "transformer-lens" else None
        self._heads_checked = False
        self._backend = self._connect(tokenizer)
        self._forward = HookedForward(self._backend, self._backend.blocks, self.device, self.dtype)
        with self.running(repack=False):
            self.capabilities = self_check(
                self._forward, self.config, unembed, self._check_prompts, expected
            )

    @property
    def network(self) -> Any:
        """The `transformers` model. A caller may change it, so later calls hash it again."""
        if self._fixed_hash:
            self._fixed_hash, self._behaviour_as_loaded = None, self._behaviour()
            if self.backend_name != "transformer-lens":
                self._unembed = None
        return self._network

    @property
    def abilities(self) -> Capabilities:
        """Another name for `capabilities`."""
        return self.capabilities

    @property
    def stated_end_tokens(self) -> list[int | None]:
        """The end tokens that the network's generation config lists."""
        stated = self._network.generation_config.eos_token_id
        return list(stated) if isinstance(stated, list | tuple) else [stated]

    def unembed(self) -> Unembed | None:
        """The final norm and unembedding, or None if they do not reproduce the model's logits."""
        if not self.capabilities.has_lens:
            return None
        unembed = self._unembed or find_unembed(self._network)
        if self._fixed_hash:
            # The weights cannot change, so one copy in fp32 serves every call.
            self._unembed = unembed
        return unembed

    @property
    def hooked_blocks(self) -> Sequence[Block]:
        """The blocks as the backend's hooks see them, which may be with fewer sites."""
        return self._backend.blocks

    def head_projection(self, layer: int) -> HeadProjection:
        """The map from a layer's head values to the residual stream. The layer must have heads."""
        with self._inference():
            return HeadProjection.of(self._network, self.blocks[layer])

    def heads_add_up(self) -> bool:
        """Whether the projected heads reproduce attn_out. It is checked when first needed."""
        if not self._heads_checked and "attn_out" in self.capabilities.sites:
            layers = [layer for layer, block in enumerate(self.hooked_blocks) if block.d_heads]
            projections = {layer: self.head_projection(layer) for layer in layers}
            with self.running(repack=False):
                self._heads_checked = check_heads(
                    self._forward, projections, self._check_prompts[0]
                )
        return self._heads_checked

    def weights_hash(self) -> str:
        return self._fixed_hash or hash_network(self._network)

    def identity(self) -> str:
        """A hash of everything about the network that a cached result depends on."""
        behaviour = None if self._fixed_hash else self._behaviour()
        if behaviour == self._behaviour_as_loaded:
            behaviour = None
        where = (self.backend_name, self.device.type)
        return cache_key(ENGINE_VERSION, self.weights_hash(), where, behaviour, *self._lora)

    def module(self, path: str) -> Any:
        """The network's module at this path. The caller must not change it."""
        return self._network.get_submodule(path)

    def with_prefix_cache(self, prompts: Sequence[Tokens]) -> Self:
        """A copy of this runtime that computes the keys and values of these prompts only once.

        If memory cannot hold them all, the earliest prompts are the ones held. The network must not
        change while the copy is in use.
        """
        view = copy(self)
        if len({parameter.device for parameter in self._network.parameters()}) == 1:
            room = (
                _PREFIX_CACHE_MEMORY_SHARE * total_memory(torch.device("cpu")) / processes.count()
            )
            view._prefix_cache = PrefixKVCache(prompts, int(room // self.key_value_bytes))
        return view

    @contextmanager
    def with_lora(self, parts: Sequence[LowRank]) -> Iterator[None]:
        """Apply a LoRA during the block, as a serving engine would. Cache keys include it."""
        before = self._lora
        self._lora = [(p.module, p.down.tolist(), p.up.tolist()) for p in parts]
        try:
            with ExitStack() as attached:
                for part in parts:
                    attached.enter_context(part.attach(self.module(part.module)))
                yield
        finally:
            self._lora = before

    @contextmanager
    def running(self, *, repack: bool = True) -> Iterator[None]:
        """Prepare the network and its backend for a series of forward passes without gradients.

        `repack` keeps a second, faster copy of the weights. It pays only over many small passes.
        """
        if (self._network.device, self._network.dtype) != (self.device, self.dtype):
            raise InterpError(
                "The model has changed its device or dtype since it was checked. "
                "Call `load_model` on it again."
            )
        with self._inference(), self._backend.session(repack):
            yield

    @contextmanager
    def native_hooks(self, *, gradients: bool = False) -> Iterator[NativeBackend]:
        """Yield a backend that hooks the network with plain torch.

        With `gradients`, they are computed for activations but not for any weight.
        """
        if self.backend_name == "transformer-lens":
            raise InterpError(
                "TransformerLens rewires the modules that patching and steering hook. "
                "Use the native backend."
            )
        backend = NativeBackend(self._network, self.blocks)
        trainable = [p for p in self._network.parameters() if p.requires_grad]
        with self._inference(), torch.enable_grad() if gradients else fast_linears(self._network):
            try:
                for parameter in trainable:
                    parameter.requires_grad_(False)
                yield backend
            finally:
                for parameter in trainable:
                    parameter.requires_grad_(True)

    def runner(
        self,
        shares_prefixes: bool,
        sites: Sequence[str],
        edits: Sequence[AnyEdit],
        advance: Advance = lambda _: None,
        layers: Sequence[int] | None = None,
        *,
        decodes: bool = False,
        marks: Sequence[Marks] = (),
    ) -> TreeRunner | PaddedRunner:
        """Make the runner for one batch. `advance` is told how many tokens have been computed.

        It runs no layer after the last of `layers`, unless it `decodes`.
        """
        forward = replace(self._forward, sites=sites, edits=edits, marks=marks, advance=advance)
        forward = replace(forward, layers=layers, runs_whole=decodes, is_watched=self._is_watched())
        if shares_prefixes:
            edits_prompts = self._lora or not all(edit.window for edit in edits)
            prefix_cache = None if edits_prompts or layers else self._prefix_cache
            return TreeRunner(forward, self._chunk_size(prefix_cache), prefix_cache)
        return PaddedRunner(forward, rope_limit=self.capabilities.rope_limit)

    @property
    def batch_bytes(self) -> int:
        """The memory that one batch may take."""
        on_device = sum(p.nbytes for p in self._network.parameters() if p.device == self.device)
        return batch_memory(self.device, on_device)

    @property
    def backward_tokens(self) -> int:
        """How many tokens a backward pass can keep in the memory of one batch."""
        return self.batch_bytes // (_STREAMS_IN_A_BLOCK * self.site_bytes)

    @property
    def tokens_in_a_pass(self) -> int:
        """How many tokens one forward pass should take, with room for a backward pass."""
        if self.device.type == "cpu":
            return _FEWEST_TOKENS_IN_A_PASS
        return min(max(self.backward_tokens, _FEWEST_TOKENS_IN_A_PASS), _MOST_TOKENS_IN_A_PASS)

    @property
    def site_bytes(self) -> int:
        """The size of one token's activations at one site, over all layers."""
        return int(len(self.blocks) * self.config.hidden_size * self.dtype.itemsize)

    @property
    def key_value_bytes(self) -> int:
        """The size of one token's keys and values, over all layers."""
        return 2 * self._key_widths * int(self.dtype.itemsize)

    def _is_watched(self) -> bool:
        """Whether the network has a hook that may need to see every token of every row."""
        return any(
            not isinstance(hook, TokenwiseHook)
            for module in self._network.modules()
            for hook in (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
        )

    def _chunk_size(self, prefix_cache: PrefixKVCache | None) -> int:
        """The number of trie nodes to compute in one forward pass.

        On a CPU, large chunks are faster only with banded attention. They also defeat the prefix
        cache, which can skip a chunk only if it holds all of it.
        """
        uses_sdpa = self.config._attn_implementation == "sdpa"
        is_banded = uses_sdpa and self.backend_name != "transformer-lens"
        return 256 if self.device.type == "cpu" and (prefix_cache or not is_banded) else 2048

    def _connect(self, tokenizer: Any) -> Backend:
        if self.backend_name == "transformer-lens":
            return LensBackend(self._network, self.blocks, tokenizer)
        if self.backend_name == "nnsight":
            return NnsightBackend(self._network, self.blocks)
        return NativeBackend(self._network, self.blocks)

    def _behaviour(self) -> list[float]:
        """The logits of a fixed prompt. They reveal a caller's hooks, which change no weight."""
        with self._inference():
            return plain_logits(self._network, self._check_prompts[:1]).tolist()

    @contextmanager
    def _inference(self) -> Iterator[None]:
        in_training = [module for module in self._network.modules() if module.training]
        for module in in_training:
            module.training = False
        try:
            with torch.no_grad():
                yield
        finally:
            for module in in_training:
                module.training = True
