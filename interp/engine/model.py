"""A loaded model: encode, capture and generate."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import torch

from interp.engine.activations import Activations
from interp.engine.cached_run import CachedRun
from interp.engine.checkpoints.weights import Weights
from interp.engine.hardware.devices import free_host_memory
from interp.engine.hooks.architecture import SITES, Site
from interp.engine.hooks.edits import Edits, checked_edits
from interp.engine.inference.decoding import Reply, SamplingParams
from interp.engine.prompts.chat_template import THINK_OPEN, ChatTemplate
from interp.engine.prompts.positions import POSITIONS, PROMPT_POSITIONS, Position
from interp.engine.runtime import ModelRuntime
from interp.engine.schema import ModelInfo
from interp.errors import InterpError, check_choices
from interp.storage.shards import Cache
from interp.tasks import Item

Prompts = Sequence[Item | Sequence[int]]
Replies = Sequence[Reply | Sequence[int]]

# Trainers often leave these out of the generation settings, and the model then never stops.
_END_OF_TURN = ("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Model:
    """Made by `load_model`. Prompts are items, or lists of token ids."""

    name: str
    revision: str | None
    runtime: ModelRuntime
    template: ChatTemplate
    cache: Cache
    weights: Weights
    adapter_hash: str | None
    """None if it has no adapter."""

    def __repr__(self) -> str:
        runtime = self.runtime
        return (
            f"Model({self.name!r}, {len(runtime.blocks)} layers of {runtime.config.hidden_size}, "
            f"{runtime.backend_name}, {runtime.device}, {runtime.dtype}, think={self.think})"
        )

    @property
    def n_layers(self) -> int:
        """The number of transformer blocks."""
        return len(self.runtime.blocks)

    @property
    def d_model(self) -> int:
        """The width of the residual stream."""
        return int(self.runtime.config.hidden_size)

    @property
    def sites(self) -> Sequence[Site]:
        """The hook sites that passed the self-check, and so can be captured and edited."""
        return self.runtime.capabilities.sites

    @property
    def device(self) -> torch.device:
        """The device that inputs are sent to."""
        return self.runtime.device

    @property
    def network(self) -> Any:
        """The `transformers` model. Once it is taken, each later call hashes its weights again."""
        return self.runtime.network

    @property
    def machine(self) -> ModelRuntime:
        """Another name for `runtime`."""
        return self.runtime

    @property
    def tokenizer(self) -> Any:
        return self.template.tokenizer

    @property
    def think(self) -> bool:
        """Whether replies begin with reasoning."""
        return self.template.think

    def with_think(self, think: bool | None) -> Self:
        """The same weights, with thinking on, off, or at the template's default."""
        return replace(self, template=self.template.with_think(think))

    def describe(self) -> ModelInfo:
        """What a result must record to be reproduced."""
        return {
            "name": self.name,
            "revision": self.revision,
            "weights_hash": self.runtime.weights_hash(),
            "backend": self.runtime.backend_name,
            "device": self.runtime.device.type,
            "dtype": str(self.runtime.dtype).removeprefix("torch."),
            "think": self.think,
            "template": self.template.describe(),
        }

    def encode(self, items: Sequence[Item]) -> list[list[int]]:
        """The token ids of each item's prompt, tools included."""
        return self._tokens(items)

    def generate(
        self,
        prompts: Prompts,
        max_new_tokens: int = 32,
        *,
        temperature: float = 0.0,
        top_p: float = 1.0,
        seed: int = 0,
        sample: int | Sequence[int] = 0,
        edit: Edits = None,
    ) -> list[Reply]:
        """Replies, greedy by default. `sample` numbers independent draws, for all or per prompt."""
        decoding = SamplingParams(
            max_new_tokens=max_new_tokens, temperature=temperature, top_p=top_p, seed=seed
        )
        return self.observe(prompts, decoding, sample=sample, edit=edit)[0]

    def observe(
        self,
        prompts: Prompts,
        decoding: SamplingParams,
        sites: Sequence[Site] = (),
        positions: Sequence[Position] = (),
        *,
        sample: int | Sequence[int] = 0,
        edit: Edits = None,
    ) -> tuple[list[Reply], dict[Position, Activations]]:
        """Replies, and from the same pass their activations at several positions."""
        tokens = self._tokens(prompts, room=1)
        job = replace(self._job(edit), sites=self._usable(sites) if positions else ())
        samples = [sample] * len(tokens) if isinstance(sample, int) else list(map(int, sample))
        if len(samples) != len(tokens):
            raise InterpError("Give one sample number for all the prompts, or one for each.")
        generated, activations = job.generate(tokens, samples, decoding, positions)
        replies = []
        for prompt, ids in zip(tokens, generated, strict=True):
            ended = ids[-1] in job.end_tokens
            kept = ids[:-1] if ended else ids
            opening = THINK_OPEN if job.opens_reasoning(prompt) else ""
            replies.append(Reply(opening + self.template.text_of(kept), kept, truncated=not ended))
        return replies, activations

    def capture(
        self,
        prompts: Prompts,
        sites: Sequence[Site] = ("resid_post",),
        *,
        position: Position = "last",
        replies: Replies | None = None,
        max_new_tokens: int = 256,
        edit: Edits = None,
    ) -> dict[Site, Any]:
        """Activations by site, [item, layer, d_model] in fp32 on the CPU.

        For `position="all"`, each site has a list of [token, layer, d_model] instead. Positions
        within the reply are read from `replies`, or else while generating them greedily.
        """
        self._check_fits(prompts, self._usable(sites), position, replies)
        activations = self.record(
            prompts, sites, position=position, replies=replies, max_new_tokens=max_new_tokens,
            edit=edit,
        )  # fmt: skip
        lengths = activations.lengths()
        if 0 in lengths:
            raise InterpError(
                f"{lengths.count(0)} replies have no position {position!r}, first that of "
                f"{_label(prompts, lengths.index(0))}: they are empty, or their reasoning never "
                "closes. Raise max_new_tokens, or leave those prompts out."
            )
        stacks = {site: activations.stack(site) for site in activations.stores}
        if position == "all":
            return {site: list(stack.split(lengths)) for site, stack in stacks.items()}
        return stacks

    def record(
        self,
        prompts: Prompts,
        sites: Sequence[Site] = ("resid_post",),
        *,
        position: Position = "last",
        replies: Replies | None = None,
        max_new_tokens: int = 256,
        edit: Edits = None,
    ) -> Activations:
        """Like `capture`, but the activations stay in the cache until a layer is asked for."""
        sites = self._usable(sites)
        check_choices("position", [position], POSITIONS)
        tokens = self._tokens(prompts)
        if not tokens or (replies is not None and len(replies) != len(prompts)):
            raise InterpError("Give at least one prompt, and either no replies or one for each.")
        job = replace(self._job(edit), sites=sites, position=position)
        has_window = any(own.window for own in job.edits)
        if has_window and (replies is not None or position == "all"):
            raise InterpError(
                "An edit with a window applies while the model replies. Leave out `replies`, and "
                'use another position than "all".'
            )
        if replies is None and (has_window or position not in PROMPT_POSITIONS):
            decoding = SamplingParams(max_new_tokens=1 if position == "last" else max_new_tokens)
            return self.observe(prompts, decoding, sites, [position], edit=edit)[1][position]
        if replies is None:
            return job.read(tokens, [()] * len(tokens))
        given = list(map(_reply_tokens, replies))
        self._check_tokens(prompts, [p + r for p, r in zip(tokens, given, strict=True)])
        return job.read(tokens, given)

    def remember(self, prompts: Prompts, last: Activations) -> None:
        """Let `record` reuse what `observe` saw, with no edit, at these prompts' last token."""
        replace(self._job(None), sites=list(last.stores)).adopt(self._tokens(prompts), last)

    def up_to(self, position: Position, prompt: Sequence[int], reply: Sequence[int]) -> list[int]:
        """The tokens as far as a position, which is the last of them. Empty if it never comes."""
        span = replace(self._job(None), position=position).span(prompt, reply)
        return [*prompt, *reply][: span.stop]

    def _check_fits(
        self, prompts: Prompts, sites: Sequence[Site], position: Position, replies: Replies | None
    ) -> None:
        rows = len(prompts) if isinstance(prompts, Sized) else 0
        if position == "all":
            given = [] if replies is None else list(map(_reply_tokens, replies))
            rows = sum(map(len, self._tokens(prompts) + given))
        stored = rows * len(sites) * self.runtime.site_bytes
        needed = stored * 4 // self.runtime.dtype.itemsize + (0 if self.cache.folder else stored)
        if needed > (free := free_host_memory()):
            raise InterpError(
                f"These activations take {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB of memory "
                "is free. Capture fewer prompts or sites, or use `record` to read by layer."
            )

    def _end_tokens(self) -> frozenset[int]:
        added = self.tokenizer.get_added_vocab()
        tokens = [
            *self.runtime.stated_end_tokens,
            self.tokenizer.eos_token_id,
            *(added.get(token) for token in _END_OF_TURN if self.tokenizer.chat_template),
        ]
        return frozenset(token for token in tokens if token is not None)

    def _job(self, edit: Edits) -> CachedRun:
        edits = checked_edits(edit, self.n_layers, self.d_model)
        for own in edits:
            self._usable([own.site])
        return CachedRun(
            label=self.name,
            runtime=self.runtime,
            template=self.template,
            cache=self.cache,
            end_tokens=self._end_tokens(),
            edits=edits,
        )

    def _usable(self, sites: Sequence[Site]) -> list[Site]:
        wanted: list[Any] = [sites] if isinstance(sites, str) else list(dict.fromkeys(sites))
        usable = self.runtime.capabilities.sites
        for site in wanted or [None]:
            if site not in usable:
                unverified = f"did not verify for {self.name} on {self.runtime.backend_name}"
                why = unverified if site in SITES else "does not exist"
                raise InterpError(f"The site {site!r} {why}. Use {', '.join(usable)}.")
        return wanted

    def _tokens(self, prompts: Prompts, room: int = 0) -> list[list[int]]:
        """Token ids, checked to fit the vocabulary and to leave `room` in the context."""
        if not isinstance(prompts, Sized) or any(isinstance(p, str | Integral) for p in prompts):
            raise InterpError(
                "Prompts are a list of items or of lists of token ids. For raw text, pass "
                "[model.tokenizer.encode(text)]."
            )
        tokens = [
            self.template.encode([p])[0] if isinstance(p, Item) else list(map(int, p))
            for p in prompts
        ]
        self._check_tokens(prompts, tokens, room)
        return tokens

    def _check_tokens(self, prompts: Prompts, tokens: list[list[int]], room: int = 0) -> None:
        context, vocabulary = self.runtime.capabilities.context, self.runtime.config.vocab_size
        for index, ids in enumerate(tokens):
            if len(ids) + room > context:
                raise InterpError(
                    f"{_label(prompts, index)} has {len(ids)} tokens, and the context of "
                    f"{self.name} holds {context}, reply included. Shorten it or leave it out."
                )
            if not ids or min(ids) < 0 or max(ids) >= vocabulary:
                raise InterpError(
                    f"{_label(prompts, index)} is empty or has a token id outside 0 to "
                    f"{vocabulary - 1}. Encode it with the tokenizer of {self.name}."
                )


def _reply_tokens(reply: Reply | Sequence[int]) -> list[int]:
    return list(map(int, reply.token_ids if isinstance(reply, Reply) else reply))


def _label(prompts: Prompts, index: int) -> str:
    prompt = prompts[index]
    return f"Item {prompt.id}" if isinstance(prompt, Item) else f"Prompt {index}"
