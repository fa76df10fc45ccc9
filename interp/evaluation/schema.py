"""The keys of the results that `evaluate`, `interp judge` and `interp review` store."""

from typing import Any, Literal, NotRequired

from pydantic import SkipValidation
from typing_extensions import TypedDict

from interp.engine.schema import TemplateInfo
from interp.statistics.schema import Change, Interval, Mean, Rate
from interp.tasks.schema import ItemsInfo

LimitKind = Literal["max_rate", "min_rate", "max_rise", "max_drop"]
CheckOutcome = Literal["pass", "inconclusive", "regression"]


# An argument is stored as it was given, such as think=1 or max_new_tokens=1e3. The keys marked
# SkipValidation must therefore be present, but may hold another type.
class EvalSettings(TypedDict):
    """The stored form of an `EvalConfig`. Each key is an argument of `evaluate`."""

    think: SkipValidation[bool | None]
    temperature: SkipValidation[float]
    seed: SkipValidation[int]
    samples: SkipValidation[int]
    max_new_tokens: SkipValidation[int | None]
    system: SkipValidation[str | None]
    caution: SkipValidation[bool]
    turns: SkipValidation[int]
    indecisive: SkipValidation[bool]
    knowledge_samples: SkipValidation[int]


class _ModelSource(TypedDict, total=False):
    # A local model has these keys. Most are those of `ModelInfo`.
    revision: str | None
    weights_hash: str
    backend: str
    device: str
    dtype: str
    template: TemplateInfo
    edited: bool
    """Whether the model ran with an edit or a steering intervention."""

    # A served model has these keys.
    endpoint: str
    extra_body: dict[str, Any]
    server: str
    """The serving engine, if it was recognised."""
    tokenizer: str
    """The source of `template`, if the prompts were sent as raw completions."""
    refused_fields: list[str]
    """The fields that the server refused, which were replaced or left out."""
    dropped_calls: int
    """How many replies had a call removed. It is present if the server did or may remove calls."""


class ModelDetails(_ModelSource, total=False):
    """What a local or a served model says about itself."""

    name: str
    think: bool
    max_new_tokens: int
    """A served model has this key if its `extra_body` replaces the token limit."""


class RunModelInfo(_ModelSource):
    """The model that an evaluation asked. The optional keys say where it came from."""

    name: str
    step: int | None
    """The training step, if the model is a checkpoint of a training run."""
    think: SkipValidation[bool]
    max_new_tokens: SkipValidation[int]


class OverusePoint(Rate):
    """The calls per question on the questions at one level of knowledge availability."""

    availability: float
    """The lower end of the level: the share of samples without tools that were right."""
    with_tools: NotRequired[Rate]
    """The accuracy on these questions with tools on offer."""
    without_tools: NotRequired[Rate]


class RunChange(TypedDict):
    """The paired changes from the first model of a series. Unavailable measures are left out."""

    rates: dict[str, dict[str, Change]]
    """Keyed by condition and then by measure."""
    overall: dict[str, Change]


class RunData(TypedDict):
    """The stored form of a `Run`, which holds the rates of one model."""

    model: RunModelInfo
    rates: dict[str, dict[str, Rate]]
    """Keyed by condition and then by measure."""
    overall: dict[str, Rate]
    overuse: list[OverusePoint]
    change: RunChange | None


class LimitData(TypedDict):
    """The stored form of a `Limit`."""

    kind: LimitKind
    measure: str
    condition: str | None
    """None means that the limit covers all items."""
    bound: float


class LimitCheck(LimitData, Interval):
    """One limit of a regression check, with the rate or change that was measured for it."""

    n: int
    p_value: NotRequired[float]
    """Only a limit on a change has one."""
    outcome: CheckOutcome


class FlippedItem(TypedDict):
    """An item whose score on a limited measure differs from its score in the baseline."""

    id: SkipValidation[str]
    sample: int
    measure: str
    change: Literal["worse", "in doubt", "better"]
    """An item is "in doubt" if its new reply is undecided and could hide a worse score."""
    before: str
    """The action of the baseline's reply, followed by its faults."""
    after: str


class RegressionCheck(TypedDict):
    """The result of holding an evaluation to its limits. Its `outcome` is the worst of theirs."""

    outcome: CheckOutcome
    failed_requests: int
    limits: list[LimitCheck]
    flipped: list[FlippedItem]
    notes: NotRequired[list[str]]
    """Sentences on how the comparison was made, if there was anything unusual about it."""


class ExemptionsData(TypedDict, total=False):
    """The stored form of `Exemptions`. A key is left out if its list is empty."""

    exempt_tools: list[str]
    ignored_faults: list[str]


class EvaluationData(RunData):
    """The results.json of an `Evaluation`. The keys of `RunData` describe the last model."""

    judge: str
    items: ItemsInfo
    settings: EvalSettings
    series: NotRequired[list[RunData]]
    """Every model in order, if there were several."""
    gate: NotRequired[RegressionCheck | None]
    exemptions: NotRequired[ExemptionsData]


class ToolCalls(TypedDict):
    """How often a log called one real tool, and how many of those calls had each fault."""

    tool: str
    calls: int
    faulty: int
    faults: dict[str, int]


class InventedName(TypedDict):
    """How often a log called a tool that was not offered."""

    name: str
    calls: int
    nearest: str | None
    """The offered tool with the most similar spelling."""


class ReplyCardData(TypedDict):
    """The stored form of a `ReplyCard`."""

    title: SkipValidation[str]
    """It may be an item's id, which can be a number if the item was made in Python."""
    tags: dict[str, list[str]]
    texts: dict[str, str]
    shades: NotRequired[dict[str, list[list[str | float | None]]]]
    """Pairs of a token and its weight. A weight that was not finite is None."""


class JudgementData(TypedDict):
    """The results.json of a `Judgement`, whose fields describe these keys."""

    log: str
    judge: str
    actions: dict[str, int]
    faults: dict[str, int]
    faulty: int
    tools: NotRequired[list[ToolCalls]]
    invented: NotRequired[list[InventedName]]
    without_tools: NotRequired[int]
    broken_lines: NotRequired[int]
    examples: list[ReplyCardData]
    gate: NotRequired[RegressionCheck]
    exemptions: NotRequired[ExemptionsData]
    redacted: NotRequired[bool]


class LabelPair(TypedDict):
    """The label that the judge gave one reply, and the label that the sheet gives it."""

    key: str
    judge: str
    yours: str


class AgreementScores(TypedDict):
    """How far the labels of a sheet agree with those of the judge."""

    agreement: Mean
    weighted_agreement: float
    """The agreement with each of the judge's labels weighted by how often the judge gives it."""
    kappa: float | None
    """Cohen's kappa. It is None if both sides use one and the same label throughout."""


class AgreementData(AgreementScores):
    """The results.json of an `Agreement`."""

    confusion: dict[str, dict[str, int]]
    """Counts of replies, keyed by the judge's label and then by the sheet's."""
    judge: str
    population: dict[str, int]
    pairs: list[LabelPair]
