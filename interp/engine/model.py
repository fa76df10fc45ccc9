"""`Model`, the object through which a loaded model encodes, generates and captures activations."""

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
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.positions import POSITIONS, PROMPT_POSITIONS, Position
from interp.engine.prompts.reasoning import reply_opening
from interp.engine.runtime import ModelRuntime
from interp.engine.schema import ModelInfo
from interp.errors import InterpError, check_choices
from interp.storage.shards import Cache
from interp.tasks import Item

Prompts = Sequence[Item | Sequence[int]]
"""Prompts, each of which is an item or a list of token ids."""
Replies = Sequence[Reply | Sequence[int]]

# Trainers often leave these out of the generation settings, and the model then never stops.
_END_OF_TURN = (
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>"),
    *("<turn|>", "<|tool_response>", "<|return|>", "<|call|>"),
)
_TOKENS_IN_A_TAG = 16


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Model:
    """A language model with its tokenizer and chat template, as returned by `load_model`.

    Its methods take a list of prompts, each of which is an `Item` or a list of token ids. Results
    are cached, so a repeated call computes only what is new.

    Example:
        ```python
        model = interp.load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
        items = interp.load_items("simpletoolhallu", tools=4)
        replies = model.generate(items)
        ```
    """

    name: str
    revision: str | None
    """The Hub commit of the full weights, or None if they did not come from the Hub."""
    runtime: ModelRuntime
    template: ChatTemplate
    cache: Cache
    weights: Weights
    """For each parameter's name, a function that reads it in fp32 with any adapter added."""
    adapter_hash: str | None
    """A hash of the PEFT adapter's weights, or None if the model has no adapter."""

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
    def n_heads(self) -> int:
        """The number of attention heads in a layer."""
        return max(block.n_heads for block in self.runtime.blocks)

    @property
    def d_mlp(self) -> int:
        """The number of neurons in the widest MLP. It is 0 if every MLP is a mixture of experts."""
        return max(block.d_mlp for block in self.runtime.blocks)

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
        """The underlying `transformers` model.

        A caller may change it, so once this has been read, every later call hashes the weights
        again before it uses the cache.
        """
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
        """Switch thinking on or off, without loading the weights again.

        Args:
            think: Whether replies begin with reasoning. None keeps the chat template's default.

        Returns:
            A new `Model` that shares this one's weights.

        Example:
            ```python
            replies = model.with_think(True).generate(items, 512)
            ```
        """
        return replace(self, template=self.template.with_think(think))

    def describe(self) -> ModelInfo:
        """Describe the model, in the form in which results store it.

        Returns:
            The name, revision, hash of the weights, backend, device, dtype and chat template.

        Example:
            ```python
            print(model.describe()["revision"])
            ```
        """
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
        """Apply the chat template to items, with their tools, and tokenize the result.

        Args:
            items: The items to encode.

        Returns:
            The token ids of each item's prompt.

        Raises:
            InterpError: If the template refuses an item, or a prompt does not fit the context.

        Example:
            ```python
            print(model.tokenizer.decode(model.encode(items)[0]))
            ```
        """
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
        """Generate one reply to each prompt.

        Args:
            prompts: Items, or lists of token ids.
            max_new_tokens: The most tokens that a reply may have.
            temperature: The sampling temperature. 0 decodes greedily.
            top_p: Sample only from the likeliest tokens that together have this probability.
            seed: The random seed for sampling.
            sample: The number of the draw, for all prompts or for each. Draws with different
                numbers are independent, and the same number gives the same reply again.
            edit: One or more `Edit`s to apply to the activations.

        Returns:
            The replies, in the order of the prompts.

        Raises:
            InterpError: If a prompt does not fit the context, a sampling setting is out of range,
                or an edit does not fit the model.

        Example:
            ```python
            for reply in model.generate(items, max_new_tokens=64):
                print(reply.text)
            ```
        """
        sampling = SamplingParams(
            max_new_tokens=max_new_tokens, temperature=temperature, top_p=top_p, seed=seed
        )
        return self.observe(prompts, sampling, sample=sample, edit=edit)[0]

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
        """Generate replies, and record activations at several positions in the same pass.

        Args:
            prompts: Items, or lists of token ids.
            decoding: The token limit and the sampling settings.
            sites: The sites to record, as in `capture`.
            positions: The positions to record, as in `capture`.
            sample: The number of the draw, as in `generate`.
            edit: One or more `Edit`s to apply to the activations.

        Returns:
            The replies, and the `Activations` at each position.

        Raises:
            InterpError: For the reasons that `generate` gives, or if a site is not available.

        Example:
            ```python
            from interp.engine.inference import SamplingParams

            sampling = SamplingParams(max_new_tokens=64)
            replies, activations = model.observe(items, sampling, ["resid_post"], ["decision"])
            ```
        """
        tokens = self._tokens(prompts, room=1)
        run = replace(self._cached_run(edit), sites=self._checked_sites(sites) if positions else ())
        samples = [sample] * len(tokens) if isinstance(sample, int) else list(map(int, sample))
        if len(samples) != len(tokens):
            raise InterpError("Give one sample number for all the prompts, or one for each.")
        generated, activations = run.generate(tokens, samples, decoding, positions)
        replies = []
        for prompt, ids in zip(tokens, generated, strict=True):
            ended = ids[-1] in run.end_tokens
            token_ids = ids[:-1] if ended else ids
            opening = reply_opening(self.template.text_of(prompt[-_TOKENS_IN_A_TAG:]))
            text = opening + self.template.text_of(token_ids)
            replies.append(Reply(text, token_ids, truncated=not ended))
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
        """Return the activations of every layer at one position of each prompt or reply.

        Args:
            prompts: Items, or lists of token ids.
            sites: Where to read within each block. The sites are "resid_pre", "attn_out",
                "resid_mid", "mlp_out" and "resid_post".
            position: Which token to read. "last" is the last token of the prompt, "reasoning_end"
                is the last token of the reasoning, "first_answer" is the first token of the answer,
                and "decision" is the token before that one. "reply_mean" is the mean over the
                reply, and "all" is every token of the prompt and of any given reply.
            replies: A reply to each prompt. If the position lies in the reply and none are given,
                they are generated greedily.
            max_new_tokens: The most tokens that a generated reply may have.
            edit: One or more `Edit`s to apply to the activations.

        Returns:
            For each site, a `Float[Tensor, "item layer d_model"]` in fp32 on the CPU. For the
            position "all", each site has a list of `Float[Tensor, "token layer d_model"]` instead.

        Raises:
            InterpError: If a site or position is not available, a reply lacks the position, or the
                activations would not fit in memory.

        Example:
            ```python
            residuals = model.capture(items, ["resid_post"])["resid_post"]
            final_layer = residuals[:, -1]
            ```
        """
        self._check_memory(prompts, self._checked_sites(sites), position, replies)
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
        """Store activations in the cache, from which they can be read one layer at a time.

        Use this in place of `capture` when the activations would not fit in memory together.

        Args:
            prompts: Items, or lists of token ids.
            sites: The sites to record, as in `capture`.
            position: The position to record, as in `capture`.
            replies: A reply to each prompt, as in `capture`.
            max_new_tokens: The most tokens that a generated reply may have.
            edit: One or more `Edit`s to apply to the activations.

        Returns:
            The `Activations`. A prompt whose reply lacks the position has no row in them.

        Raises:
            InterpError: If a site or position is not available, or the cache has too little room.

        Example:
            ```python
            final_layer = model.record(items).layer("resid_post", -1)
            ```
        """
        sites = self._checked_sites(sites)
        check_choices("position", [position], POSITIONS)
        tokens = self._tokens(prompts)
        if not tokens or (replies is not None and len(replies) != len(prompts)):
            raise InterpError("Give at least one prompt, and either no replies or one for each.")
        run = replace(self._cached_run(edit), sites=sites, position=position)
        has_window = any(applied.window for applied in run.edits)
        if has_window and (replies is not None or position == "all"):
            raise InterpError(
                "An edit with a window applies while the model replies. Leave out `replies`, and "
                'use another position than "all".'
            )
        if replies is None and (has_window or position not in PROMPT_POSITIONS):
            sampling = SamplingParams(max_new_tokens=1 if position == "last" else max_new_tokens)
            return self.observe(prompts, sampling, sites, [position], edit=edit)[1][position]
        if replies is None:
            return run.read(tokens, [()] * len(tokens))
        given = list(map(_reply_tokens, replies))
        self._check_tokens(prompts, [p + r for p, r in zip(tokens, given, strict=True)])
        return run.read(tokens, given)

    def remember(self, prompts: Prompts, last: Activations) -> None:
        """Copy activations from `observe` to where `record` looks, so they are not computed twice.

        Args:
            prompts: The prompts that were given to `observe`.
            last: Their activations at the position "last", recorded without an edit.
        """
        replace(self._cached_run(None), sites=list(last.stores)).copy_last_tokens(
            self._tokens(prompts), last
        )

    def up_to(self, position: Position, prompt: Sequence[int], reply: Sequence[int]) -> list[int]:
        """Cut a prompt and its reply after the token at a position.

        Args:
            position: The position to cut at, as in `capture`.
            prompt: The token ids of the prompt.
            reply: The token ids of the reply.

        Returns:
            The token ids up to and including that token, or none if the reply lacks the position.
        """
        span = replace(self._cached_run(None), position=position).span(prompt, reply)
        return [*prompt, *reply][: span.stop]

    def _check_memory(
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

    def _cached_run(self, edit: Edits) -> CachedRun:
        edits = checked_edits(edit, self.n_layers, self.d_model)
        for applied in edits:
            self._checked_sites([applied.site])
        return CachedRun(
            label=self.name,
            runtime=self.runtime,
            template=self.template,
            cache=self.cache,
            end_tokens=self._end_tokens(),
            edits=edits,
        )

    def _checked_sites(self, sites: Sequence[Site]) -> list[Site]:
        wanted: list[Any] = [sites] if isinstance(sites, str) else list(dict.fromkeys(sites))
        usable = self.runtime.capabilities.sites
        for site in wanted or [None]:
            if site not in usable:
                unverified = f"did not verify for {self.name} on {self.runtime.backend_name}"
                why = unverified if site in SITES else "does not exist"
                raise InterpError(f"The site {site!r} {why}. Use {', '.join(usable)}.")
        return wanted

    def _tokens(self, prompts: Prompts, room: int = 0) -> list[list[int]]:
        """The token ids of the prompts, checked to leave `room` tokens free in the context."""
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
