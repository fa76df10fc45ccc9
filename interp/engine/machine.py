"""A checked network, with what is needed to run it and to size its work."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from interp.engine.anatomy import Readout, find_blocks, find_readout
from interp.engine.backends import Backend, BackendName, LensBackend, NativeBackend, NnsightBackend
from interp.engine.devices import batch_memory
from interp.engine.kernels import fast_linears
from interp.engine.padded_runner import PaddedRunner
from interp.engine.selfcheck import check_prompts, plain_logits, self_check
from interp.engine.sites import Edit, Pass, Site
from interp.engine.tree_runner import TreeRunner
from interp.engine.weights import hash_network
from interp.errors import InterpError
from interp.storage.shards import digest

ENGINE_VERSION = 1
"""Part of every cache key. Raise it when the same inputs would give another result."""


class Machine:
    """`borrowed` marks a network that its owner may change between our calls."""

    def __init__(self, network: Any, tokenizer: Any, backend: BackendName, borrowed: bool) -> None:
        self.network, self.backend_name, self._borrowed = network, backend, borrowed
        self.config = network.config.get_text_config()
        self.blocks = find_blocks(network)
        self.device, self.dtype = network.device, network.dtype
        self._prompts = check_prompts(tokenizer)
        self._loaded_hash = None if borrowed else self._hash()
        with self._inference(), fast_linears(network):
            expected = plain_logits(network, self._prompts)
        readout = find_readout(network)
        # The bridge renames modules, so its readout can be found only now.
        self._kept_readout = readout if backend == "transformer-lens" else None
        self._backend = self._connect(tokenizer)
        self._pass = Pass(self._backend, self.blocks, self.device, self.dtype)
        with self.running():
            self.abilities = self_check(self._pass, self.config, readout, self._prompts, expected)

    def readout(self) -> Readout | None:
        if not self.abilities.has_lens:
            return None
        return self._kept_readout or find_readout(self.network)

    def weights_hash(self) -> str:
        return self._loaded_hash or self._hash()

    def identity(self) -> str:
        """Everything about the network that a cached result depends on."""
        behaviour = None
        if self._borrowed:
            # The owner's hooks and adapter switches change results without changing a weight.
            with self._inference():
                behaviour = plain_logits(self.network, self._prompts[:1]).tolist()
        where = (self.backend_name, self.device.type)
        return digest(ENGINE_VERSION, self.weights_hash(), where, behaviour)

    @contextmanager
    def running(self) -> Iterator[None]:
        with self._inference(), self._backend.session():
            yield

    def runner(
        self, shares_prefixes: bool, sites: Sequence[Site], edit: Edit | None
    ) -> TreeRunner | PaddedRunner:
        run = replace(self._pass, sites=sites, edit=edit)
        if shares_prefixes:
            # Attention within a chunk is dense, and on a CPU soon costs more than sharing saves.
            return TreeRunner(run, chunk_size=256 if self.device.type == "cpu" else 2048)
        return PaddedRunner(run, resets_rope=self.abilities.rope_follows_length)

    @property
    def batch_bytes(self) -> int:
        on_device = sum(p.nbytes for p in self.network.parameters() if p.device == self.device)
        return batch_memory(self.device, on_device)

    @property
    def site_bytes(self) -> int:
        """One token's activations at one site of every layer."""
        return int(len(self.blocks) * self.config.hidden_size * self.dtype.itemsize)

    @property
    def key_value_bytes(self) -> int:
        """One token's keys and values."""
        heads = getattr(self.config, "num_attention_heads", 1)
        groups = getattr(self.config, "num_key_value_heads", None) or heads
        width = getattr(self.config, "head_dim", None) or self.config.hidden_size // heads
        return int(2 * len(self.blocks) * groups * width * self.dtype.itemsize)

    def _connect(self, tokenizer: Any) -> Backend:
        if self.backend_name == "transformer-lens":
            return LensBackend(self.network, tokenizer)
        if self.backend_name == "nnsight":
            return NnsightBackend(self.network, self.blocks)
        return NativeBackend(self.network, self.blocks)

    def _hash(self) -> str:
        if any(parameter.is_meta for parameter in self.network.parameters()):
            raise InterpError(
                "Some of the model's weights are offloaded or not loaded. Use --dtype bf16, or "
                "more devices, so that it fits whole."
            )
        return hash_network(self.network)

    @contextmanager
    def _inference(self) -> Iterator[None]:
        in_training = [module for module in self.network.modules() if module.training]
        for module in in_training:
            module.training = False
        try:
            with torch.no_grad():
                yield
        finally:
            for module in in_training:
                module.training = True
