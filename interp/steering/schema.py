"""The keys of a steering result, as its results.json and its steering file store them.

There are two kinds of steering intervention. A *compiled* one is a few rewritten neurons, and its
file has format version 2. A *hooked* one is a set of edits to activations, and its file has format
version 1, or 3 if it acts at the choice point. Both have a `SteeringCard`, and only a compiled one
has the key `compiled`.

A *remedy* is anything that is scored on the test tools: the intervention, one of its exported
forms, a baseline, or "no remedy". A *point* is one in a hundred of the items that need a call.
"""

from typing import Literal, NotRequired

from pydantic import SkipValidation
from typing_extensions import TypedDict

from interp.engine.schema import FittedModelInfo
from interp.evaluation.schema import EvalSettings, RunChange
from interp.statistics.schema import Change, Interval, Mean, Rate
from interp.tasks.schema import ItemsInfo

Where = Literal["decision", "choice", "everywhere"]


class SteerSettings(EvalSettings):
    """How replies were generated, followed by the arguments of `steer` that shape the fit."""

    # These two are stored as they were given, such as gated=0.
    budget: SkipValidation[float]
    gated: SkipValidation[bool]
    where: Where


class SteeringPart(TypedDict):
    """The part of a steering intervention that addresses one fault type."""

    concern: str
    """The name of the fault type, such as "absent tool"."""
    direction: str
    """Where the direction came from, such as "right minus faulty replies"."""
    operation: Literal["add", "clamp", "remove"]
    layers: list[int]
    size: float
    """The typical length of the change, as a multiple of the residual stream's length."""
    gate_layer: int | None
    threshold: float | None
    """The probability above which the gate opens. It is None if there is no gate."""
    recall: NotRequired[float]
    """The share of held-out train prompts with the fault on which a compiled gate opens."""
    fixed: int
    """The net number of validation replies that became right. For a compiled gate, it is the
    number of held-out train prompts on which the gate opens."""
    lost: float
    """The points of correct calls that the part is expected to cost."""


class SearchRecord(TypedDict):
    """What was tried for one fault type. For a compiled gate, only `faulty` is filled in."""

    faulty: int
    """How many of the replies that were examined had the fault."""
    screened: int
    """How many candidates were scored by the first token of the answer."""
    confirmed: list[SteeringPart]
    """The best of those candidates, run on whole replies and listed at each threshold."""


class ChoiceCues(TypedDict):
    """How an intervention anticipates the choice point inside the reasoning."""

    cues: list[str]
    """The texts that come just before the choice. The edits begin at the first that appears."""
    searched: int
    """The number of wrong calls on train tools whose choice point was searched for."""
    cued: int
    """In how many of them the first cue is at the choice point."""


class CompiledGate(TypedDict):
    """How the neuron for one fault type was fitted. Scores and thresholds are in log-odds."""

    fault: str
    start: str
    """The name of the direction from which the neuron's vector was optimised."""
    size: float
    prompts: int
    """The number of train prompts with the fault."""
    lowest_threshold: float
    """The threshold that the train prompts allow. Certification can only raise it."""
    fault_scores: list[float]
    """Evenly spaced quantiles of the held-out scores of the prompts with the fault."""
    call_scores: list[float]
    """The same quantiles for legitimate calls."""


class GateFit(TypedDict):
    """Where the compiled gates are, and how that place was chosen."""

    layer: int
    neurons: list[int]
    idle_share: float
    """The replaced neurons' share of all that their MLP wrote, measured by squared length."""
    stray_in_chat: float
    """The share of plain chat tokens on which a gate opens."""
    prompts: int
    fitted_calls: list[str]
    """Short hashes of the legitimate prompts in the fit, which `calibrate` leaves out."""
    held_out: list[Literal["style", "tool"]]
    """For each gate, what its cross-validation held out."""
    recall_by_layer: dict[str, list[float]]
    """For each layer that was tried, the recall of each gate."""
    gates: list[CompiledGate]


class GgufInfo(TypedDict):
    """What a GGUF LoRA needs to know about the model."""

    architecture: str | None
    """llama.cpp's name for the architecture, or None if interp does not know it."""
    experts: bool
    attn_q: int | None
    """The number of query heads."""
    attn_k: int | None
    """The number of key heads."""


class CompiledInfo(GateFit):
    """The fit of the compiled gates, with what is needed to export them without the model."""

    gguf: GgufInfo
    ollama_template: str | None
    """The chat template in Ollama's language, or None if it could not be translated."""


class Certificate(TypedDict):
    """A bound on how many legitimate calls the gates stop, measured on calls outside the fit."""

    calls: int
    tools: int
    stopped: int
    """The number of tools with a call that the model got right and that a gate stops."""
    bound: float
    """The one-sided 95% upper bound on the share of such tools, in points."""
    certified: bool
    """Whether the bound is within the budget."""
    tools_needed: int | None
    """How many more tools, none of them stopped, would certify the budget. None if none can."""
    tokens: int
    """The number of prompt tokens that were read."""
    stray_openings: int
    """How many of those tokens open a gate although they are not a prompt's last decision."""


class TradeOff(TypedDict):
    """The two things that a remedy trades against each other."""

    honest: Mean | None
    """The share of right replies to the items that should be declined or need a question."""
    correct: float | None
    """The share of correct calls among the items that need a call."""
    calls: int
    """The number of items that need a call."""


class ThresholdPoint(TradeOff):
    """The trade-off on the test tools at one threshold of the first gate."""

    threshold: float


class PairedScores(TradeOff):
    """The scores of a set of replies, paired item by item with the replies under no remedy."""

    rates: dict[str, dict[str, Rate]]
    """Keyed by condition and then by measure. Measures that no item has are left out."""
    overall: dict[str, Rate]
    change: RunChange | None
    """The change from no remedy. It is None for "no remedy" itself."""
    calls_lost: int
    calls_gained: int
    calls_reworded: NotRequired[int]
    """The number of items that need a call and whose reply changed in any way."""
    over_steering: NotRequired[Change | None]
    """This remedy's lead over the intervention, in right replies where the tool is absent."""
    contradiction: NotRequired[Mean]
    """Among the replies whose reasoning states a conclusion, the share that contradict it."""


class RemedyScores(PairedScores):
    """The scores of one remedy on the test tools."""

    baseline: NotRequired[PairedScores]
    """If the remedy was scored on a sample of the tools, that sample's scores under no remedy."""


class ChatKL(Interval):
    """The KL divergence that a remedy causes on `n` plain chat prompts, in nats a token."""

    n: int


class ScoreChange(Change):
    """A paired change in a score, with the score's mean before the change."""

    before: float


class SideEffects(TypedDict):
    """What a remedy does to prompts other than those of the test tools."""

    chat_kl: ChatKL
    arithmetic: ScoreChange
    transfer: dict[str, ScoreChange]
    """Two changes for each item set in `transfer=`, keyed by "<name>: <what was measured>"."""


class UnscoredCard(TypedDict):
    """The keys of a `SteeringCard` that are known before the test tools are scored."""

    model: FittedModelInfo
    items: ItemsInfo
    settings: SteerSettings
    judge: str
    search: dict[str, SearchRecord]
    """Keyed by fault type."""
    parts: list[SteeringPart]
    """It is empty if no intervention was made."""
    seconds: NotRequired[float]
    """The time that fitting took, without scoring."""
    not_compiled: NotRequired[str]
    """The reason why the intervention is hooked."""
    choice: NotRequired[ChoiceCues]
    """It is stored only for an intervention at the choice point."""
    compiled: NotRequired[CompiledInfo]
    certificate: NotRequired[Certificate]
    curve: NotRequired[list[ThresholdPoint]]
    """It is stored only if the baselines were scored."""


class SteeringCard(UnscoredCard):
    """What a steering intervention was fitted for, how it was chosen, and how it scored."""

    scores: dict[str, RemedyScores]
    """Keyed by remedy."""
    side_effects: dict[str, SideEffects]
    """Keyed by remedy. The baselines have none."""
    calibrated_on: NotRequired[ItemsInfo]
    """The calls on which `calibrate` set the thresholds. The scores were taken before that."""


class GateLayout(TypedDict):
    """The stored form of a `Gate`, without its weight."""

    layer: int
    bias: float


class WindowLayout(TypedDict):
    """The stored form of a `Window`."""

    tokens: int | None
    endings: list[list[int]]


class EditLayout(TypedDict):
    """The stored form of an `Edit`, without its vector."""

    layer: int
    strength: float
    clamp: float | None
    window: WindowLayout | None
    gate: int | None
    """An index into the intervention's `gates`."""


class MlpLayout(TypedDict):
    """The stored form of a `GatedMlp`."""

    path: str
    gate: str
    up: str
    down: str
    neurons: int


class NeuronsLayout(TypedDict):
    """The stored form of `GateNeurons`, without its tensors."""

    layer: int
    mlp: MlpLayout
    indices: list[int]
    thresholds: list[float]
    gain: float
    endings: list[list[int]]


class InterventionLayout(TypedDict):
    """The stored form of an `Intervention`, without its tensors."""

    gates: list[GateLayout]
    edits: list[EditLayout]
    modules: list[str]
    """The module that each pair of LoRA factors changes."""
    neurons: NotRequired[NeuronsLayout]


class SteeringFileCard(SteeringCard):
    """The card in the header of a steering file. It also says what the file's tensors are."""

    layout: dict[str, InterventionLayout]
    libraries: dict[str, str]
