"""`steer`, which fits a steering intervention and scores it on tools that it has not seen."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, Unpack

from jaxtyping import Float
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
    directions: Mapping[str, Float[Tensor, " d_model"]] | None = None,
    gated: bool = True,
    where: Literal["decision", "choice", "everywhere"] = "decision",
    formats: Sequence[str] = ("gguf", "lora"),
    rivals: bool = True,
    transfer: Mapping[str, Items] | None = None,
    max_new_tokens: int | None = None,
    system: str | None = None,
    seed: int = 0,
    judge: Judge = None,
    **loading: Unpack[LoadOptions],
) -> Steering:
    """Fit a steering intervention that stops tool hallucination and keeps legitimate calls.

    The intervention has one part for each fault type that the model shows. A part is a gate, which
    is a linear probe on the token where the model decides what to do, and a vector that is added
    when the gate opens. Where the model allows it, each part is compiled into one MLP neuron, so
    that the intervention can be exported as ordinary weights. Otherwise it runs under hooks, and a
    warning says why.

    It is fitted on the train split, its thresholds are set on the validation split, and it is
    scored once on the test split. Probe-gated steering follows ASA (arXiv 2602.04935) and PRISMS
    (arXiv 2608.00218).

    Args:
        model: A loaded model, or the name or folder of a checkpoint.
        items: Items, a file of them, or the name of a built-in set. Every split needs items
            with a call that should be made.
        budget: The most correct calls that the intervention may stop, per 100 items that need
            a call.
        base: The checkpoint before training. The shift back to it is tried as a direction.
        directions: Your own directions by name. Each is tried with both signs, beside the
            fitted ones.
        gated: Whether a gate decides which prompts are steered. Without one, nothing is compiled.
        where: "decision" steers the start of the answer. "choice" steers a model that thinks
            inside its reasoning, where it makes its choice (see `choice_point`), and can be
            exported only as a steering file. "everywhere" steers every token, or with a gate,
            every token from the decision on. Only "decision" is compiled.
        formats: The export formats to prepare. With "gguf" or "vllm-lens", a control vector is
            tuned and scored too. A compiled intervention can always be exported as "weights",
            "lora" and "gguf-lora".
        rivals: Whether to score the baselines too, such as random directions, a cautionary
            prompt and a fine-tuned LoRA.
        transfer: Other item sets by name, on which the intervention is also scored.
        max_new_tokens: The longest reply. The default is 128, or 1024 for a model that thinks.
        system: Text to add to each system prompt.
        seed: The seed of every random choice.
        judge: The judge of replies that are prose. The default is the built-in one.
        **loading: Options of `load_model`, for checkpoints that are given by name.

    Returns:
        The intervention with its scores. If nothing helped within the budget, its
        `interventions` is empty and its report says why.

    Raises:
        InterpError: If an argument is out of range, if there are too few items to fit a gate, or
            if `base` has another shape or tokenizer than the model.

    Example:
        ```python
        fix = interp.steer("ibm-granite/granite-4.0-350m", budget=2, rivals=False)
        print(fix)  # Its first sentence says whether to ship the fix.
        fix.export("fixed-model", to="weights")
        ```
    """
    check_budget(budget)
    check_choices("place to steer", [where], ("decision", "choice", "everywhere"))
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
        # Neither a control vector nor a LoRA can wait for the choice point.
        forms=set() if where == "choice" else forms,
        rivals=rivals,
        transfer=transfer_items,
        directions=directions or {},
        load_base=None if base is None else partial(open_model, base, {**loading, "think": None}),
    )
    loaded = [open_model(model, loading)]
    config.check_directions(loaded[0].d_model)
    if where == "choice" and not loaded[0].think:
        raise InterpError(
            f"{loaded[0].name} does not think, so it has no reasoning in which to steer. Use "
            '--think on (think=True in steer), or --where decision (where="decision").'
        )

    def load() -> Model:
        # No reference stays here, so that the model can be freed while its base is loaded.
        return loaded.pop() if loaded else open_model(model, loading)

    if (reason := _why_not_compiled(loaded[0], config)) is None:
        try:
            return steer_compiled(config, load)
        except NoRoomError as error:
            reason = str(error)
    if gated and where == "decision":
        warn(f"This fix will run only under hooks, and not as weights: {reason}.")
    return steer_hooked(config, load, reason)


def _why_not_compiled(model: Model, config: SteerConfig) -> str | None:
    """The reason why the gates cannot be compiled into neurons, or None if none is known."""
    if not config.gated:
        return "it was made with --no-gate (gated=False in steer)"
    if config.where != "decision":
        return f'it was made with --where {config.where} (where="{config.where}" in steer)'
    if not candidate_layers(model.runtime):
        return f"no layer of {model.name} has a gated MLP or a shared expert to hold the gate"
    return None


def check_budget(budget: float) -> None:
    if not 0 <= budget <= 100:
        raise InterpError(f"The budget is {budget}. Give points of correct calls, from 0 to 100.")


def checked_forms(formats: Sequence[str]) -> set[str]:
    """The forms of an intervention that these export formats carry."""
    return {FORMS[name] for name in check_choices("format", formats, FORMS)}


def _with_every_split(items: list[Item]) -> list[Item]:
    """The items that say what the model should do. Every split must have a legitimate call."""
    labelled = [item for item in items if item.should]
    for split in ("train", "validation", "test"):
        if not any(item.split == split and item.should == "call" for item in labelled):
            raise InterpError(
                f"No {split} item needs a call, so the cost of steering cannot be measured. Give "
                "items with an `expected` call in every split, or raise --tools (tools= in "
                "load_items)."
            )
    return labelled
