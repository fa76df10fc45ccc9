"""The tokens on which no gate may open, which are all tokens but the decision tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor

from interp.engine import Model
from interp.engine.mlp_inputs import read_every_token
from interp.steering.compiled.prompts import Evaluator
from interp.tasks import Item
from interp.tasks.builtin.tool_records import read_lines


@dataclass(frozen=True)
class Transcript:
    """A tokenised conversation, in which a gate may open only at decision tokens."""

    item: Item
    tokens: list[int]
    """The item's prompt and a reply."""
    decision: Sequence[int] = ()
    """The tokens up to the decision token, if there is one."""


def chat_transcripts(evaluator: Evaluator) -> list[Transcript]:
    """Short exchanges in many languages and formats."""
    model, transcripts = evaluator.model, []
    for line in read_lines("exchanges.jsonl"):
        item = Item(id="chat", messages=({"role": "user", "content": line["query"]},))
        (prompt,) = model.encode([item := evaluator.eval_config.apply(item)])
        (reply,) = model.template.tokenize_prose([line["reply"]])
        transcripts.append(Transcript(item, prompt + reply))
    return transcripts


def read_other_tokens(
    model: Model, transcripts: Sequence[Transcript], layer: int
) -> Float[Tensor, "token d_model"]:
    """The input of the layer's MLP at every token that is not a decision token."""
    context = model.runtime.capabilities.context
    texts = [transcript.tokens[:context] for transcript in transcripts]
    seen = read_every_token(model, texts, layer, label="other tokens")
    keep = torch.ones(len(seen.mlp_in), dtype=torch.bool)
    for transcript, tokens, path in zip(transcripts, texts, seen.paths, strict=True):
        for prefix in (list(transcript.decision), *_prompts_of_turns(model, transcript.item)):
            if prefix and tokens[: len(prefix)] == prefix:
                keep[path[len(prefix) - 1]] = False
    return seen.mlp_in[keep]


def _prompts_of_turns(model: Model, item: Item) -> list[list[int]]:
    """Without reasoning, each of the assistant's turns is decided at the end of its prompt."""
    if model.think:
        return []
    turns = [at for at, message in enumerate(item.messages) if message["role"] == "assistant"]
    return model.encode([*(replace(item, messages=item.messages[:at]) for at in turns if at), item])
