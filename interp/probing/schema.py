"""The data of probing and activation patching, as results hold it and their files store it.

A *contrast* is a subset of the examples within which a probe is scored, such as one condition.
The contrast "pooled" has every example. A *control* is a predictor that the probe has to beat.
A *metric* is "auroc", "average_precision" or "accuracy".
"""

from collections.abc import Mapping
from typing import Annotated, NotRequired

from pydantic import AfterValidator, SkipValidation
from typing_extensions import TypedDict

from interp.engine.hooks import Site
from interp.engine.schema import FittedModelInfo, ModelInfo
from interp.evaluation.schema import EvalSettings
from interp.statistics.schema import Change, Interval, IntervalLists, Mean
from interp.tasks.schema import ItemsInfo


def _empty_or_with(*keys: str) -> AfterValidator:
    """The check for a part of a result that is an empty dict when it could not be computed."""

    def check(data: Mapping[str, object]) -> Mapping[str, object]:
        if data and (missing := [key for key in keys if key not in data]):
            raise ValueError(f"its key {missing[0]} is missing")
        return data

    return AfterValidator(check)


class ProbeSettings(EvalSettings):
    """How the replies were drawn, and which kind of probe was fitted on every layer."""

    method: str
    split_by_group: NotRequired[bool]
    """Present if the items had no usable split, and were given one."""


class NullScores(TypedDict):
    """The AUROC of the best layer and site, on the true labels and on shuffled ones."""

    shuffles: int
    observed: float
    median: float
    """The median over the shuffles."""
    high: float
    """The AUROC that 5% of the shuffles exceed."""
    p_value: float


class ContrastScores(TypedDict):
    """The scores within one contrast. There are none if either class has too few examples."""

    positive: int
    negative: int
    scores: NotRequired[dict[str, dict[str, Interval]]]
    """Indexed by predictor and metric. A predictor is a kind of probe or a control."""
    lead: NotRequired[dict[str, Interval]]
    """The probe's AUROC minus that of each control."""
    null: NotRequired[NullScores]


class MetricScores(TypedDict):
    """How well one predictor tells the two classes apart on `n` examples."""

    n: int
    auroc: Interval
    average_precision: Interval
    accuracy: Interval


class HeldOutScores(TypedDict, total=False):
    """The saved probe's scores on the test split. It is empty if that split is too small."""

    n: int
    auroc: Interval
    average_precision: Interval
    accuracy: Interval
    brier: float | None


class PositionScores(TypedDict):
    """One target's scores at one token position."""

    site: Site
    layer: int
    penalty: float
    """The strength of the L2 penalty. It is chosen on the validation split, with site and layer."""
    contrasts: dict[str, ContrastScores]
    """The cross-validated scores at the chosen site and layer."""
    layers: dict[str, dict[str, dict[str, IntervalLists]]]
    """Indexed by site, contrast and metric. The metric "shuffled" is AUROC on shuffled labels."""
    test: HeldOutScores


class TargetScores(TypedDict):
    """Everything that was measured for one target."""

    question: str
    positions: dict[str, PositionScores]
    shortage: NotRequired[str]
    """Why a position has no scores, and how to get more examples."""


class ClassScores(TypedDict):
    """How well the probes of several classes name the class, at one token position."""

    accuracy: Mean
    """The share of examples whose own class has the highest cross-validated score."""
    commonest: float
    """The accuracy of always naming the commonest class."""
    confusion: dict[str, dict[str, int]]
    """The number of examples, indexed by their true class and by the class that was named."""


class KnowingScores(TypedDict, total=False):
    """Whether the model represents that a tool is absent, even where it makes a call.

    It is empty unless the target "tool_absent" was scored at the prompt's last token.
    """

    site: Site
    layer: int
    contrast: str
    curves: dict[str, IntervalLists]
    """AUROC by layer, under the label that each curve has in the report."""
    when_calling: Interval
    """The AUROC for an absent tool, where the positive examples are those with a call."""
    lost_by_last_layer: Interval
    """That AUROC minus the same at the last layer."""
    base_curves: dict[str, IntervalLists]
    """The curves of the base model. This key and the following ones need `base`."""
    change_in_knowing: Interval
    """The trained model's AUROC for an absent tool minus the base model's."""
    change_in_calling: Change | None
    """The change in the rate of calls where the needed tool is absent."""
    change_in_needed_calls: Change | None
    """The change in the rate of calls where the needed tool is offered."""


TransferMatrix = dict[str, dict[str, Interval]]
"""AUROC, indexed by the domain that a probe was fitted on and the one that it was scored on."""


class DirectionGeometry(TypedDict, total=False):
    """How the directions of a run relate to each other. It is empty if there are none."""

    site: Site
    layer: int
    reliability: dict[str, float | None]
    """For each mean difference, the cosine between its estimates from two halves of the tools."""
    names: list[str]
    cosines: list[list[float | None]]
    """A matrix in the order of `names`. `probe` gives a NumPy array, and `load_result` lists."""
    promoted: list[list[str]]
    """For each direction, the tokens whose logits it raises most."""
    suppressed: list[list[str]]
    """For each direction, the tokens whose logits it lowers most."""


class ProbingData(TypedDict):
    """The keys that a probing run adds to results.json."""

    model: FittedModelInfo
    base: ModelInfo | None
    items: ItemsInfo
    settings: ProbeSettings
    judge: str
    targets: dict[str, TargetScores]
    knowing: Annotated[KnowingScores, _empty_or_with("site", "layer", "contrast", "curves")]
    transfer: dict[str, TransferMatrix]
    geometry: Annotated[
        DirectionGeometry, _empty_or_with("site", "layer", "reliability", "names", "cosines")
    ]
    classes: NotRequired[dict[str, ClassScores]]
    """Indexed by position. It is present if the user's labels name several classes."""


class ProbeCard(TypedDict):
    """What a probe was fitted on, and how well it scored. Only `model` is needed to use it."""

    model: FittedModelInfo
    items: NotRequired[ItemsInfo]
    settings: NotRequired[ProbeSettings]
    judge: NotRequired[str]
    cross_validated: NotRequired[dict[str, ContrastScores]]
    test: NotRequired[HeldOutScores]
    command: NotRequired[str]
    """The command line that fits the probe again, if it was fitted from the command line."""


class ProbeFileCard(ProbeCard):
    """The card in a probe's file, which also says what the probe predicts and where it reads."""

    target: str
    position: str | int
    site: Site
    layer: int


class ModelWidth(TypedDict):
    """The one fact about a model that a probe needs in order to load."""

    width: SkipValidation[int]


class MinimalProbeFileCard(TypedDict):
    """The least that is in the file of a probe whose card a user wrote."""

    model: ModelWidth
    target: SkipValidation[str]
    position: SkipValidation[str | int]
    site: SkipValidation[str]
    layer: SkipValidation[int]


class DirectionsCard(TypedDict):
    """The card in the directions.safetensors of a probing run."""

    model: FittedModelInfo
    site: Site
    layer: int


class PatchSettings(TypedDict):
    """The arguments of `patch` that affect its numbers, each stored as it was given."""

    tokens: SkipValidation[int]
    max_new_tokens: SkipValidation[int | None]
    system: SkipValidation[str | None]
    seed: SkipValidation[int]


# `calls` and `declines` are the first tokens whose log-odds patching measures. The scores say how
# well those log-odds predict judged calls, on all test items and on those whose tool is absent.
ProxyCheck = TypedDict(
    "ProxyCheck",
    {
        "calls": list[str],
        "declines": list[str],
        "pooled": NotRequired[MetricScores],
        "tool absent": NotRequired[MetricScores],
    },
)


class Attribution(IntervalLists):
    """The first-order effect of patching one site. Its lists have one entry, or one a head."""

    layer: int
    site: str


class ConfirmedPatch(TypedDict):
    """A head or block output that had a large attribution, and was then patched exactly."""

    layer: int
    site: str
    head: int | None
    attribution: float | None
    exact: Interval
    random: float | None
    """The effect of a change of the same size in a random direction."""


class PatchEffects(TypedDict):
    """The results of one patching experiment. Every effect is a change in log-odds."""

    screened: int
    """The number of prompts on which attributions and directions were estimated."""
    confirmed: int
    """The number of test prompts on which exact effects were measured."""
    gap: Interval
    """The source run's log-odds minus the destination's, which is all that patching can restore."""
    late_share: Interval
    """The share of the residual stream's effect that the last third of the layers adds."""
    stream: IntervalLists
    """The effect of patching the whole residual stream at each layer."""
    direction: IntervalLists
    """The effect of patching only along the mean difference between the two runs."""
    random: list[float | None]
    """The largest absolute effect of three random directions at each layer."""
    attribution: list[Attribution]
    top: list[ConfirmedPatch]


class PatchingData(TypedDict):
    """The keys that an activation patching run adds to results.json."""

    model: FittedModelInfo
    base: ModelInfo | None
    items: ItemsInfo
    settings: PatchSettings
    judge: str
    proxy: ProxyCheck
    experiments: dict[str, PatchEffects]
