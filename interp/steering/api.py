"""`steer`: from a model to a patch that was chosen on validation tools and scored on test tools."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, Unpack

from torch import Tensor

from interp.engine import Model
from interp.engine.loading import Source, check_source, open_model
from interp.engine.options import LoadOptions
from interp.errors import InterpError, check_choices, warn
from interp.evaluation.config import EvalConfig
from interp.probing.transfer import balanced_draw
from interp.steering.compiled.compiler import NoRoomError
from interp.steering.compiled.placement import candidate_layers
from interp.steering.compiled.run import steer_compiled
from interp.steering.config import SteerConfig
from interp.steering.export.writers import FORMS
from interp.steering.result import Steering
from interp.steering.search.run import steer_hooked
from interp.tasks import Item
from interp.tasks.validation import Items, checked_items
from interp.verdicts import Judge, as_judge


def steer(
    model: Source,
    items: Items = "simpletoolhallu",
    *,
    budget: float = 2.0,
    base: Source | None = None,
    directions: Mapping[str, Tensor] | None = None,
    gated: bool = True,
    where: Literal["decision", "everywhere"] = "decision",
    formats: Sequence[str] = ("gguf", "lora"),
    rivals: bool = True,
    transfer: Mapping[str, Items] | None = None,
    max_new_tokens: int | None = None,
    system: str | None = None,
    seed: int = 0,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Steering:
    """Find a fix that stops tool hallucination and keeps legitimate calls.

    The fix is a gate compiled into a few MLP neurons, so it can be exported as ordinary weights.

    Args:
        budget: The most points of correct calls that the fix may stop.
        base: The checkpoint before training. The shift back to it is tried as a direction.
        directions: Your own [d_model] directions by name, tried beside the fitted ones.
        gated: Whether a probe decides which rows are steered. Without one, nothing is compiled.
        where: "decision" steers the start of the answer. "everywhere" steers all tokens, or with
            a gate, all from the decision on, and is not compiled.
        formats: With "gguf" or "vllm-lens", a control vector is tuned and scored too. A compiled
            gate can always be exported as "weights", "lora" and "gguf-lora".
        rivals: Whether to score random directions, the cheap fixes and a fine-tuned LoRA too.
        transfer: Other item sets by name, on which the patch is also scored.
        **loading: Options of `load_model`, for checkpoints given by name.
    """
    check_budget(budget)
    check_choices("place to steer", [where], ("decision", "everywhere"))
    forms = checked_forms(formats)
    eval_config = EvalConfig(max_new_tokens=max_new_tokens, system=system, seed=seed)
    items, judge = _with_every_split(checked_items(items)), as_judge(judge)
    transfer_items = {
        name: balanced_draw(name, checked_items(given), seed)
        for name, given in (transfer or {}).items()
    }
    check_source(base)
    config = SteerConfig(
        items=items,
        eval_config=eval_config,
        judge=judge,
        budget=budget,
        gated=gated,
        where=where,
        forms=forms,
        rivals=rivals,
        transfer=transfer_items,
        directions=directions or {},
        load_base=None if base is None else partial(open_model, base, {**loading, "think": None}),
    )
    loaded = [open_model(model, loading)]
    config.check_directions(loaded[0].d_model)

    def load() -> Model:
        # No reference stays here, so that the subject can make room for its base.
        return loaded.pop() if loaded else open_model(model, loading)

    if (reason := _obstacle(loaded[0], config)) is None:
        try:
            return steer_compiled(config, load)
        except NoRoomError as error:
            reason = str(error)
    if gated and where == "decision":
        warn(f"This fix will run only under hooks, and not as weights: {reason}.")
    return steer_hooked(config, load, reason)


def _obstacle(model: Model, config: SteerConfig) -> str | None:
    if not config.gated:
        return "it was made with --no-gate"
    if config.where != "decision":
        return "it was made with --where everywhere"
    if not candidate_layers(model.runtime):
        return f"no layer of {model.name} has a gated MLP or a shared expert to hold the gate"
    return None


def check_budget(budget: float) -> None:
    if not 0 <= budget <= 100:
        raise InterpError(f"The budget is {budget}. Give points of correct calls, from 0 to 100.")


def checked_forms(formats: Sequence[str]) -> set[str]:
    return {FORMS[name] for name in check_choices("format", formats, FORMS)}


def _with_every_split(items: list[Item]) -> list[Item]:
    labelled = [item for item in items if item.should]
    for split in ("train", "validation", "test"):
        if not any(item.split == split and item.should == "call" for item in labelled):
            raise InterpError(
                f"No {split} item needs a call, so what a patch costs cannot be measured. Give "
                "items with an `expected` call in every split, or raise --tools."
            )
    return labelled
