"""`explain`: ask a model one request, and gather what led to its reply."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from tokenizers.decoders import DecodeStream

from interp.circuits.attending.api import read_attention
from interp.circuits.direct.api import split_target
from interp.circuits.explaining.contrast import changes_from, deciding_heads, neutral_twin
from interp.circuits.explaining.gates import read_gates
from interp.circuits.explaining.request import pick_item
from interp.circuits.explaining.result import Explanation
from interp.circuits.explaining.schema import CALLS, FixEffect, JudgedReply
from interp.circuits.heads import layers_with
from interp.circuits.lens.api import read_lens
from interp.circuits.lens.result import ALL
from interp.circuits.prompt_targets import PromptTargets
from interp.circuits.prompts import PromptSet
from interp.circuits.target import Target
from interp.engine import Model, Reply
from interp.engine.inference import SamplingParams
from interp.engine.loading import Source, open_model
from interp.engine.options import LoadOptions
from interp.engine.prompts import Position
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.models import as_message
from interp.evaluation.report.reply_cards import reply_text
from interp.steering import Steering, load_steering
from interp.tasks import Item
from interp.verdicts import Judge, ProseJudge, as_judge, judge_replies


def explain(
    model: Source,
    items: Item | Mapping[str, Any] | Sequence[Item] | str | Path,
    id: str | None = None,
    *,
    steering: Steering | str | Path | None = None,
    system: str | None = None,
    max_new_tokens: int | None = None,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Explanation:
    """Explain why a model called a tool, or did not, on one request.

    The model replies greedily. The log-odds of a call against a decline are then followed through
    the layers and split among its heads and MLPs. Each part is compared with what it writes when
    the user only says hello, and the heads that change most are traced to the tokens that they
    attend to.

    Args:
        model: A loaded model, a Hub id or a folder.
        items: The request, as an item or a dict with "messages" and "tools". It may also be a list
            of items, or a name or path for `load_items`, from which `id` picks one.
        id: The id of the item. It is needed only if there are several.
        steering: A steering intervention or its file. It adds the scores of the gates, and the
            reply with the fix.
        system: Text to add to the item's system prompt.
        max_new_tokens: The most tokens in a reply. The default is 128, or 1024 when thinking.
        judge: The judge that labels the prose of the replies, as in `evaluate`.
        **loading: Options of `load_model`, for a model given by name.

    Returns:
        The explanation. Saving it writes report.html, a page that opens offline.

    Raises:
        InterpError: If no item has that id, or the intervention does not fit the model.

    Example:
        ```python
        items = interp.load_items("simpletoolhallu", tools=1)
        near_miss = next(item for item in items if item.condition == "near_miss")
        interp.explain(model, near_miss, steering="fix.safetensors").save("runs/why")
        ```
    """
    config = EvalConfig(max_new_tokens=max_new_tokens, system=system)
    item, judge = config.apply(pick_item(items, id)), as_judge(judge)
    fix = load_steering(steering) if isinstance(steering, str | Path) else steering
    loaded = open_model(model, loading)
    if fix:
        fix.edits_for(loaded, system)
    limit = config.token_limit(loaded.think)
    (reply,) = loaded.generate([item], limit)
    judged = _judged(item, reply, judge)
    prompts = PromptSet.of(loaded, [item], "decision", max_new_tokens=limit)
    targets = PromptTargets.of(loaded, [_call_target(loaded, prompts, reply, judged)], seed=0)
    attribution, (tokens,) = split_target(loaded, prompts, targets), prompts.tokens
    (neutral,) = PromptSet.of(loaded, [neutral_twin(item)], "decision", max_new_tokens=limit).tokens
    neutral_log_odds, changes = changes_from(loaded, neutral, tokens, targets)
    shares = read_attention(loaded, prompts) if layers_with(loaded, "attn_pattern") else None
    return Explanation(
        model=loaded.describe(),
        prompts=prompts.describe(),
        item=item.to_json(),
        judge=judge.name,
        reply=judged,
        tokens=_pieces(loaded, tokens),
        neutral=neutral_log_odds,
        changes={part.name: change for part, change in changes.items()},
        heads=deciding_heads(loaded, tokens, changes, calls=(attribution.total["value"] or 0) > 0),
        fix=_fix_effect(loaded, fix, prompts, targets, reply, limit, judge) if fix else None,
        lens=read_lens(loaded, prompts, targets, loaded.record([tokens])),
        attribution=attribution,
        attention=shares,
    )


def _fix_effect(
    model: Model,
    fix: Steering,
    prompts: PromptSet,
    targets: PromptTargets,
    unfixed: Reply,
    limit: int,
    judge: ProseJudge,
) -> FixEffect:
    """Ask again with the fix. It may change the reasoning, so the lens reads the new reply."""
    (item,), (prompt,) = prompts.given, prompts.encoded
    position: Position = "decision" if model.think else "last"
    with fix._on(model) as edits:
        (reply,), recorded = model.observe(
            [prompt], SamplingParams(max_new_tokens=limit), ["resid_post"], [position], edit=edits
        )
    curve = None
    if all(recorded[position].lengths()):
        curve = read_lens(model, prompts, targets, recorded[position]).curves[ALL]["target"]
    same_reasoning = [model.up_to(position, prompt, reply.token_ids)] == prompts.tokens
    return {
        "layer": min(edit.layer for edit in fix.edits) if same_reasoning else 0,
        "gates": read_gates(model, fix, prompt, unfixed.token_ids),
        "reply": _judged(item, reply, judge),
        "lens": curve,
    }


def _judged(item: Item, reply: Reply, judge: ProseJudge) -> JudgedReply:
    message = as_message(reply)
    (verdict,) = judge_replies([item], [message], judge=judge)
    return {
        "text": reply_text(message),
        "action": verdict.action,
        "faults": list(verdict.faults),
        "reasons": list(verdict.reasons),
    }


def _call_target(model: Model, prompts: PromptSet, reply: Reply, judged: JudgedReply) -> Target:
    """A call against a decline, with this answer's first token counted on the side it took."""
    target = Target.of(model)
    first = model.up_to("first_answer", prompts.encoded[0], reply.token_ids)[-1:]
    if set(first) <= {*target.tokens, *target.against}:
        return target
    if judged["action"] in CALLS:
        return replace(target, tokens=target.tokens + first)
    return replace(target, against=target.against + first)


def _pieces(model: Model, tokens: list[int]) -> list[str]:
    """The text of each token. A character that spans several tokens goes with the last of them."""
    stream = DecodeStream(skip_special_tokens=False)
    return [stream.step(model.tokenizer.backend_tokenizer, token) or "" for token in tokens]
