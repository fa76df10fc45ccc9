"""`Model`, the object through which a loaded model encodes, generates and captures activations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from interp.engine.activations import Activations
from interp.engine.cached_run import CachedRun
from interp.engine.capture_request import CaptureRequest
from interp.engine.checkpoints.weights import Weights
from interp.engine.choice import choice_spans, read_at_choice
from interp.engine.hardware.devices import free_host_memory
from interp.engine.hooks.architecture import CaptureSite, Site
from interp.engine.hooks.edits import Edits, checked_edits, find_marks, has_function
from interp.engine.inference.decoding import Reply, SamplingParams
from interp.engine.prompts.chat_template import ChatTemplate
from interp.engine.prompts.inputs import Prompts, encode_prompts, prompt_label
from interp.engine.prompts.positions import POSITIONS, Position
from interp.engine.prompts.reasoning import reply_opening
from interp.engine.prompts.spans import find_spans
from interp.engine.runtime import ModelRuntime
from interp.engine.schema import ModelInfo
from interp.engine.site_checks import Layers, checked_layers, checked_sites
from interp.errors import InterpError, check_choices
from interp.storage.shards import Cache

Replies = Sequence[Reply | Sequence[int]]

# Trainers often leave these out of the generation settings, and the model then never stops.
_END_OF_TURN = (
    *("<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<end_of_turn>"),
    *("<turn|>", "<|tool_response>", "<|return|>", "<|call|>"),
)
_TOKENS_IN_A_TAG = 16
_WHILE_GENERATING = (*(position for position in POSITIONS if position != "all"), "choice")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Model:
    """A language model with its tokenizer and chat template, as returned by `load_model`.

    Its methods take a list of prompts, each of which is an `Item`, a text, a list of messages, a
    dict such as {"messages", "tools"}, or token ids. Results are cached, so a repeated call
    computes only what is new.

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
        """The sites on the residual stream that passed the self-check. `capture` lists others."""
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

    def encode(self, items: Prompts) -> list[list[int]]:
        """Turn prompts into token ids.

        Args:
            items: The prompts. Items, messages and dicts go through the chat template, with their
                tools. Text is taken as it is.

        Returns:
            The token ids of each prompt.

        Raises:
            InterpError: If the template refuses an item, or a prompt does not fit the context.

        Example:
            ```python
            print(model.tokenizer.decode(model.encode(items)[0]))
            ```
        """
        return self._tokens(items)

    def spans(self, prompts: Prompts) -> list[dict[str, range]]:
        """Find the tokens of each prompt's system text, query and tools.

        Args:
            prompts: Items, lists of messages or dicts. Text and token ids have no spans.

        Returns:
            For each prompt, ranges of indices into its token ids. The keys are "system", "query"
            (the last user message), "tools" (all of them), and for a tool named TOOL, "TOOL.name",
            "TOOL.description" and "TOOL.parameters".

        Example:
            ```python
            query = model.spans(items)[0]["query"]
            print(model.tokenizer.decode(model.encode(items)[0][query.start : query.stop]))
            ```
        """
        return find_spans(self.template, prompts)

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
            prompts: Items, texts, lists of messages, dicts or token ids.
            max_new_tokens: The most tokens that a reply may have.
            temperature: The sampling temperature. 0 decodes greedily.
            top_p: Sample only from the likeliest tokens that together have this probability.
            seed: The random seed for sampling.
            sample: The number of the draw, for all prompts or for each. Draws with different
                numbers are independent, and the same number gives the same reply again.
            edit: An `Edit`, an `Ablation` or a `Hook` to apply, or a list of them.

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
        sites: Sequence[CaptureSite] = (),
        positions: Sequence[Position] = (),
        *,
        sample: int | Sequence[int] = 0,
        edit: Edits = None,
    ) -> tuple[list[Reply], dict[Position, Activations]]:
        """Generate replies, and record activations at several positions in the same pass.

        Args:
            prompts: Items, texts, lists of messages, dicts or token ids.
            decoding: The token limit and the sampling settings.
            sites: The sites to record, as in `capture`.
            positions: The named positions of `capture` to record, other than "all".
            sample: The number of the draw, as in `generate`.
            edit: An `Edit`, an `Ablation` or a `Hook` to apply, or a list of them.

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
        run = self._cached_run(edit, prompts, tokens)
        if positions:
            check_choices("position", positions, _WHILE_GENERATING)
            run = replace(run, sites=self._checked_sites(sites, range(self.n_layers)))
        samples = [sample] * len(tokens) if isinstance(sample, int) else list(map(int, sample))
        if len(samples) != len(tokens):
            raise InterpError("Give one sample number for all the prompts, or one for each.")
        in_pass = [position for position in positions if position != "choice"]
        writing = run if in_pass else replace(run, sites=())
        generated, activations = writing.generate(tokens, samples, decoding, in_pass)
        if "choice" in positions:
            activations["choice"] = read_at_choice(run, tokens, generated)
        replies = []
        for prompt, ids in zip(tokens, generated, strict=True):
            ended = ids[-1] in run.end_tokens
            token_ids = ids[:-1] if ended else ids
            opening = reply_opening(self.template.text_of(prompt[-_TOKENS_IN_A_TAG:]))
            text = opening + self.template.text_of(token_ids)
            replies.append(Reply(text, token_ids, truncated=not ended))
        return replies, {position: recorded.copied() for position, recorded in activations.items()}

    def capture(
        self,
        prompts: Prompts,
        sites: Sequence[CaptureSite] = ("resid_post",),
        *,
        layers: Layers = None,
        position: Position | int | str = "last",
        replies: Replies | None = None,
        max_new_tokens: int = 256,
        edit: Edits = None,
    ) -> dict[Any, Any]:
        """Return the activations at one position of each prompt or reply.

        Args:
            prompts: Items, texts, lists of messages, dicts or token ids.
            sites: What to read. The sites on the residual stream are "resid_pre", "attn_out",
                "resid_mid", "mlp_out" and "resid_post". The others are listed under Returns.
            layers: The layers to read, in this order. A negative index counts from the end, and
                None means all of them. No layer after the last one is computed, unless logits or a
                reply need it.
            position: Which token to read. "last" is the last token of the prompt, "reasoning_end"
                is the last token of the reasoning, "first_answer" is the first token of the answer,
                and "decision" is the token before that one. "reply_mean" is the mean over the
                reply, and "all" is every token of the prompt and of any given reply. An integer is
                an index into those tokens, and the name of a span (see `spans`) is the mean over
                that span. "choice" is the token of the reasoning from which the model predicts the
                word that settles whether it calls (see `choice_point`).
            replies: A reply to each prompt. If the position lies in the reply and none are given,
                they are generated greedily.
            max_new_tokens: The most tokens that a generated reply may have.
            edit: An `Edit`, an `Ablation` or a `Hook` to apply, or a list of them.

        Returns:
            For each site, a tensor in fp32 on the CPU.

            - A site on the residual stream is [item, layer, d_model].
            - "head_out" is what each attention head adds to the stream, as [item, layer, head,
              d_model]. The heads sum to "attn_out", less any bias.
            - "head_values" is each head's output before the projection that merges the heads, as
              [item, layer, head, d_head].
            - "attn_pattern" is a list with a [layer, head, key] for each item, where key `i` is
              the item's token `i`.
            - "mlp_neurons" is the input of the MLP's down projection, as [item, layer, d_mlp].
            - "logits" is [item, vocabulary].

            For the position "all", each site is a list with a tensor for each item, whose first
            axis is the token.

        Raises:
            InterpError: If a site or position is not available, a reply lacks the position, or the
                activations would not fit in memory.

        Example:
            ```python
            residuals = model.capture(items, ["resid_post"])["resid_post"]
            final_layer = residuals[:, -1]
            ```
        """
        request = self._request(prompts, sites, layers, position, replies, edit)
        request.check_memory(free_host_memory(), max_new_tokens)
        return request.tensors(request.record(max_new_tokens))

    def record(
        self,
        prompts: Prompts,
        sites: Sequence[CaptureSite] = ("resid_post",),
        *,
        layers: Layers = None,
        position: Position | int | str = "last",
        replies: Replies | None = None,
        max_new_tokens: int = 256,
        edit: Edits = None,
    ) -> Activations:
        """Store activations in the cache, from which they can be read one layer at a time.

        Use this in place of `capture` when the activations would not fit in memory together.

        Args:
            prompts: Items, texts, lists of messages, dicts or token ids.
            sites: The sites to record, as in `capture`.
            layers: The layers to record, as in `capture`. Layer `i` of the result is `layers[i]`.
            position: The position to record, as in `capture`.
            replies: A reply to each prompt, as in `capture`.
            max_new_tokens: The most tokens that a generated reply may have.
            edit: An `Edit`, an `Ablation` or a `Hook` to apply, or a list of them.

        Returns:
            The `Activations`. A prompt whose reply lacks the position has no row in them.

        Raises:
            InterpError: If a site or position is not available, or the cache has too little room.

        Example:
            ```python
            final_layer = model.record(items).layer("resid_post", -1)
            ```
        """
        request = self._request(prompts, sites, layers, position, replies, edit)
        return request.record(max_new_tokens).copied()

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
        run = replace(self._cached_run(None), position=position)
        is_choice = position == "choice"
        span = choice_spans(run, [prompt], [reply])[0] if is_choice else run.span(prompt, reply)
        return [*prompt, *reply][: span.stop]

    def _request(
        self,
        prompts: Prompts,
        sites: Sequence[CaptureSite],
        layers: Layers,
        position: Position | int | str,
        replies: Replies | None,
        edit: Edits,
    ) -> CaptureRequest:
        order = checked_layers(layers, self.n_layers)
        checked, tokens = self._checked_sites(sites, order), self._tokens(prompts)
        run = replace(self._cached_run(edit, prompts, tokens), sites=checked)
        if not tokens or (replies is not None and len(replies) != len(prompts)):
            raise InterpError("Give at least one prompt, and either no replies or one for each.")
        given = None if replies is None else list(map(_reply_tokens, replies))
        if given is not None:
            self._check_tokens(prompts, [p + r for p, r in zip(tokens, given, strict=True)])
        request = CaptureRequest.of(run, prompts, tokens, given, order, position)
        if request.generates:
            self._check_tokens(prompts, tokens, room=1)
        return request

    def _end_tokens(self) -> frozenset[int]:
        added = self.tokenizer.get_added_vocab()
        tokens = [
            *self.runtime.stated_end_tokens,
            self.tokenizer.eos_token_id,
            *(added.get(token) for token in _END_OF_TURN if self.tokenizer.chat_template),
        ]
        return frozenset(token for token in tokens if token is not None)

    def _cached_run(
        self, edit: Edits, prompts: Prompts = (), tokens: Sequence[list[int]] = ()
    ) -> CachedRun:
        edits = checked_edits(edit, self.n_layers, self.d_model, self.runtime.hooked_blocks)
        for applied in edits:
            self._checked_sites([applied.site], [applied.layer])
        return CachedRun(
            label=self.name,
            runtime=self.runtime,
            template=self.template,
            cache=Cache(None) if has_function(edits) else self.cache,
            end_tokens=self._end_tokens(),
            edits=edits,
            marks=find_marks(edits, self.template, prompts, tokens),
        )

    def _checked_sites(self, sites: Sequence[str], layers: Sequence[int]) -> list[str]:
        return checked_sites(self.runtime, self.name, sites, layers)

    def _tokens(self, prompts: Prompts, room: int = 0) -> list[list[int]]:
        """The token ids of the prompts, checked to leave `room` tokens free in the context."""
        tokens = encode_prompts(self.template, prompts)
        self._check_tokens(prompts, tokens, room)
        return tokens

    def _check_tokens(self, prompts: Prompts, tokens: list[list[int]], room: int = 0) -> None:
        context, vocabulary = self.runtime.capabilities.context, self.runtime.config.vocab_size
        for index, ids in enumerate(tokens):
            if len(ids) + room > context:
                raise InterpError(
                    f"{prompt_label(prompts, index)} has {len(ids)} tokens, and the context of "
                    f"{self.name} holds {context}, reply included. Shorten it or leave it out."
                )
            if not ids or min(ids) < 0 or max(ids) >= vocabulary:
                raise InterpError(
                    f"{prompt_label(prompts, index)} is empty or has a token id outside 0 to "
                    f"{vocabulary - 1}. Encode it with the tokenizer of {self.name}."
                )


def _reply_tokens(reply: Reply | Sequence[int]) -> list[int]:
    return list(map(int, reply.token_ids if isinstance(reply, Reply) else reply))
