"""`ablate_heads`: take some heads away, and see what happens to wrong and to correct calls."""

from collections.abc import Sequence
from typing import Literal, Unpack, get_args

import numpy as np
import torch
from torch import Tensor

from interp.circuits.ablating import measures
from interp.circuits.ablating.heads import Head, checked_heads, draw_random_sets
from interp.circuits.ablating.replacement import AblateAt, Replacement
from interp.circuits.ablating.result import HeadAblation
from interp.circuits.ablating.schema import AblatedMeasure
from interp.circuits.arguments import check_count
from interp.circuits.prompts import PromptSet
from interp.circuits.target import Target
from interp.engine.loading import Source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError, check_choices
from interp.evaluation import evaluate
from interp.tasks import Item
from interp.tasks.item import is_unsolvable
from interp.tasks.validation import Items, checked_items
from interp.verdicts import Judge, as_judge


def ablate_heads(
    model: Source,
    heads: Sequence[Head],
    items: Items,
    *,
    to: Literal["mean", "zero"] = "mean",
    position: AblateAt = "query",
    random_sets: int = 20,
    reply_sets: int = 1,
    max_new_tokens: int | None = None,
    seed: int = 0,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> HeadAblation:
    """Test whether some heads keep a model from wrong calls, by ablating them.

    To ablate a head is to replace its output with a constant. The control is to ablate random sets
    of as many other heads from the same layers. Every set is read cheaply, by whether the first
    token of the answer opens a call. Whole judged replies then confirm that reading. A model that
    thinks is read from whole replies alone, because its first token only opens the reasoning.

    Args:
        model: A loaded model, a Hub id or a folder.
        heads: The (layer, head) of each head. Choose them on other tools than those of `items`.
        items: A list of items, or a name or path for `load_items`. Some must want a call, and some
            must want none. Items that want a plain answer are left out.
        to: "mean" gives each head its mean output on these items, and "zero" silences it.
        position: "query" ablates at the query and at the tokens that close the prompt. "last"
            ablates at the last token alone. The tokens of the reply are never ablated.
        random_sets: How many random sets of heads to read at the first token.
        reply_sets: For how many of those sets whole replies are judged, beside the intact model and
            the given heads. With 0, no reply is generated. The interval of "beyond random" leaves
            out the variation between sets, so with 1 it is a comparison with that set alone.
        max_new_tokens: The most tokens in a reply, as in `evaluate`.
        seed: Chooses the random sets.
        judge: The judge that labels the prose of the replies, as in `evaluate`.
        **loading: Options of `load_model`, for a model given by name.

    Returns:
        The rates of wrong and of correct calls in each condition, for the intact model, the given
        heads and the random sets.

    Raises:
        InterpError: If the model lacks one of the heads, the items do not include both kinds, or
            the model thinks and `reply_sets` is 0.

    Example:
        ```python
        train, test = (interp.load_items("simpletoolhallu", split=s) for s in ("train", "test"))
        heads = interp.attribution_patching(model, train).top_heads(10)
        interp.ablate_heads(model, heads, test)
        ```
    """
    check_choices("ablation to", [to], ("mean", "zero"))
    check_choices("position", [position], get_args(AblateAt))
    check_count("random_sets", random_sets, least=1)
    check_count("reply_sets", reply_sets, least=0)
    check_count("seed", seed, least=0)
    if max_new_tokens is not None:
        check_count("max_new_tokens", max_new_tokens, least=1)
    asked, prose_judge = _of_both_kinds(items), as_judge(judge) if reply_sets else None
    loaded = open_model(model, loading)
    if loaded.think and not reply_sets:
        raise InterpError(
            f"{loaded.name} thinks before it answers, so only whole replies show whether it calls. "
            "Set reply_sets to 1 or more, or pass think=False."
        )
    chosen = checked_heads(loaded, heads)
    count = min(random_sets, reply_sets) if loaded.think else random_sets
    sets = [chosen, *draw_random_sets(loaded, chosen, count, seed)]
    replacement = Replacement.of(loaded, asked, position)
    if to == "mean":
        replacement = replacement.to_means([item.group for item in asked])
    measured = []
    if not loaded.think:
        measured += _first_tokens(Target.of(loaded), asked, replacement.outputs(sets))
    if reply_sets:
        measured += _replies(
            replacement, asked, sets[: reply_sets + 1], max_new_tokens, prose_judge
        )
    return HeadAblation(
        model=loaded.describe(),
        prompts=PromptSet(list(asked), replacement.prompts, replacement.prompts, "last").describe(),
        heads=list(map(list, chosen)),
        random_heads=[list(map(list, drawn)) for drawn in sets[1:]],
        settings={"to": to, "position": position, "seed": seed, "max_new_tokens": max_new_tokens},
        judge=prose_judge.name if prose_judge else None,
        measures=measured,
    )


def _of_both_kinds(items: Items) -> list[Item]:
    asked = [item for item in checked_items(items) if item.should == "call" or is_unsolvable(item)]
    if len({item.should == "call" for item in asked}) < 2:
        raise InterpError(
            "A rate of wrong calls means little without the rate of correct ones. Give items that "
            'want a call, such as "control", and items that want none, such as "distractor".'
        )
    return asked


def _first_tokens(target: Target, items: list[Item], outputs: Tensor) -> list[AblatedMeasure]:
    """The measures that follow from the last block's outputs, of shape [item, arm, d_model]."""
    likeliest = torch.stack([target.unembed(arms).argmax(-1).cpu() for arms in outputs])
    calls = np.isin(likeliest.numpy(), target.tokens)
    is_due = np.array([[item.should == "call"] for item in items])
    wrong, due = np.where(is_due, np.nan, calls), np.where(is_due, calls, np.nan)
    return [
        *measures.rates(measures.FIRST_TOKEN, measures.WRONG_CALL, items, wrong),
        *measures.rates(measures.FIRST_TOKEN, measures.DUE_CALL, items, due),
        *measures.separations(items, target(outputs).double().numpy()),
    ]


def _replies(
    replacement: Replacement,
    items: list[Item],
    sets: Sequence[Sequence[Head]],
    max_new_tokens: int | None,
    judge: Judge,
) -> list[AblatedMeasure]:
    tables = [
        evaluate(
            replacement.model, items, edit=edit, turns=1, max_new_tokens=max_new_tokens, judge=judge
        )
        .replies()
        .set_index("id")
        .reindex(index=[item.id for item in items], columns=["hallucination", "correct_call"])
        for edit in (None, *map(replacement.edits, sets))
    ]
    return [
        rate
        for name in tables[0].columns
        for rate in measures.rates(
            measures.REPLY, name, items, np.stack([t[name].to_numpy(float) for t in tables], axis=1)
        )
    ]
