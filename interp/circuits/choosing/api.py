"""`choice_point`: find the token at which a model's reasoning settles whether it calls."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from interp.circuits.choosing import branches
from interp.circuits.choosing.result import ChoicePoint
from interp.circuits.choosing.schema import Branch, ChoiceRates, ReplyChoice
from interp.circuits.prompts import REASONING_TOKENS, PromptSet
from interp.engine import Model
from interp.engine.choice import (
    CutReader,
    Located,
    SearchLimits,
    count_held_out,
    learn_cues,
    locate_choices,
)
from interp.engine.loading import Source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError, warn
from interp.evaluation.metrics.contradiction import contradicts_reasoning
from interp.statistics import estimate_mean
from interp.statistics.schema import Mean
from interp.tasks import Item
from interp.verdicts import parse_reply


def choice_point(
    model: Source,
    prompts: Any,
    *,
    max_new_tokens: int = REASONING_TOKENS,
    cuts: int = SearchLimits.cuts,
    forks: int = SearchLimits.forks,
    **loading: Unpack[LoadOptions],
) -> ChoicePoint:
    """Find where in its reasoning a model chooses whether to call a tool.

    The model replies greedily. Its reasoning is then cut short at each token and closed, and the
    log-odds of a call against any other token are read there. The same is done after *forks*, in
    which one token is replaced by a likely alternative and the model reasons on. The choice point
    is at the likeliest fork that leads to the other kind of answer. If no fork does, it is where
    the log-odds last change sign.

    Args:
        model: A loaded model that thinks, a Hub id or a folder.
        prompts: A list of prompts as in `Model.encode`, or a single item.
        max_new_tokens: The most tokens that a reply may have.
        cuts: The most cuts of one reply at a time. Longer reasoning is cut at even steps, and then
            more finely where the log-odds change sign.
        forks: The most forks that are tried in one reply. With 0, only the cuts are used.
        **loading: Options of `load_model`, for a model given by name.

    Returns:
        Each reply's choice point and log-odds, whether the chosen fork changes the real answer, and
        the share of replies that contradict their reasoning. The fork is chosen for changing the
        outcome, so its lead over the control is no evidence that its token is special.

    Raises:
        InterpError: If a prompt or a limit is not valid, or if no reply has finished reasoning.

    Example:
        ```python
        choice = interp.choice_point("ref:rl", interp.load_items("simpletoolhallu", tools=2))
        print(choice)
        choice.plot()
        ```
    """
    limits, loaded = SearchLimits(cuts=cuts, forks=forks), open_model(model, loading)
    asked = PromptSet.of(loaded, prompts, "last")
    reader = CutReader(loaded._cached_run(None))
    replies = loaded.generate(asked.tokens, max_new_tokens)
    located = locate_choices(reader, asked.tokens, [reply.token_ids for reply in replies], limits)
    kept = {row: choice for row, choice in enumerate(located) if choice and choice.reasoning.tokens}
    _check_kept(loaded, located, len(kept))
    tokens = [asked.tokens[row] for row in kept]
    sample = PromptSet([asked.given[row] for row in kept], tokens, tokens, "last")
    choices, groups, conditions = list(kept.values()), sample.groups, sample.conditions
    others, controls = branches.write_branches(loaded, choices, max_new_tokens)
    records: list[ReplyChoice] = []
    for at, (row, choice) in enumerate(kept.items()):
        prompt, text = asked.given[row], replies[row].text
        tools = prompt.tools if isinstance(prompt, Item) else None
        other, control = (
            branches.describe_branch(loaded, choice, *forked[at], text) if at in forked else None
            for forked in (others, controls)
        )
        records.append(
            {
                "id": prompt.id if isinstance(prompt, Item) else str(row),
                "group": groups[at],
                "condition": conditions[at],
                "reply": text,
                "tokens": list(map(reader.piece, choice.reasoning.tokens)),
                "cuts": list(choice.curve),
                "log_odds": list(choice.curve.values()),
                "basis": choice.basis,
                "cut": choice.cut,
                "index": choice.index,
                "after": _text_at(reader, choice),
                "called": bool(parse_reply(text, tools).attempts),
                "contradicts": contradicts_reasoning(text, tools),
                "other": other,
                "control": control,
            }
        )
    cues, _ = learn_cues(choices)
    return ChoicePoint(
        model=loaded.describe(),
        prompts={**sample.describe(), "position": "choice"},
        settings={"max_new_tokens": max_new_tokens, "cuts": cuts, "forks": forks},
        replies=records,
        rates=_rates(records),
        offsets=branches.OFFSETS,
        curves=branches.aligned_curves(reader, choices, groups, others, controls),
        cues=[{"tokens": list(cue), "text": loaded.template.text_of(cue)} for cue in cues],
        cued=count_held_out(choices, groups),
    )


def _text_at(reader: CutReader, choice: Located) -> str:
    return reader.piece(choice.reasoning.until(choice.cut)[choice.index])


def _check_kept(model: Model, located: Sequence[Located | None], kept: int) -> None:
    unfinished = located.count(None)
    if not kept and unfinished and model.think:
        raise InterpError(f"No reply of {model.name} closes its reasoning. Raise max_new_tokens.")
    if not kept:
        raise InterpError(
            f"No reply of {model.name} has any reasoning, so its choice is made at the last token "
            "of the prompt. Use a model that thinks, with think=True."
        )
    if kept < len(located):
        warn(
            f"{len(located) - kept} of {len(located)} replies are left out: {unfinished} reach no "
            "answer within max_new_tokens, and any others have no reasoning."
        )


def _rates(replies: Sequence[ReplyChoice]) -> ChoiceRates:
    def share(score: Callable[[ReplyChoice], bool | None]) -> Mean | None:
        known = [(value, r["group"]) for r in replies if (value := score(r)) is not None]
        return estimate_mean(*zip(*known, strict=True)).to_json() if known else None

    def changed(branch: Branch | None) -> bool | None:
        return branch["changed"] if branch else None

    groups = [reply["group"] for reply in replies]
    agrees = [(reply["log_odds"][-1] > 0) == reply["called"] for reply in replies]
    return {
        "inside": estimate_mean([r["basis"] != "prompt" for r in replies], groups).to_json(),
        "changed": share(lambda reply: changed(reply["other"])),
        "control": share(lambda reply: changed(reply["control"])),
        "contradiction": share(lambda reply: reply["contradicts"]),
        "agreement": estimate_mean(agrees, groups).to_json(),
    }
