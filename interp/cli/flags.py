"""The groups of flags that several commands share. `expand_flags` hands them to Typer.

A run folder is named by a hash of its command's inputs, and those include the names of the fields
in `ReplyFlags` and the keys of `LoadFlags.inputs`. Changing one gives every run a new folder.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from interp.cli import options
from interp.errors import InterpError, check_choices

if TYPE_CHECKING:
    from interp.engine.options import LoadOptions
    from interp.evaluation.exemptions import Exemptions
    from interp.tasks import Item
    from interp.verdicts import ProseJudge

_BENCHMARK = "simpletoolhallu"

DEFAULT_TOOLS: dict[str, int | None] = {
    "study": 24,
    "patch": 60,
    "divergence": 64,
    "probe": 96,
    "evaluate": None,
    "steer": None,
    "train": None,
    "compare": None,
}
"""How many of the benchmark's tools each command takes without --tools. None means all of them.

The Python functions always take the whole benchmark, and a user's items are always used whole.
"""


def tools_flag(command: str) -> Any:
    """The annotation of --tools, with help that states this command's default."""
    meaning = (
        f"Use the items of N tools, chosen by the seed. By default, {DEFAULT_TOOLS[command]} tools "
        "of the benchmark are used, or all of any other items."
    )
    return Annotated[int | None, Option("--tools", min=1, metavar="N", help=meaning)]


@dataclass(frozen=True)
class ItemFlags:
    """The flags that choose the items."""

    source: options.Items = _BENCHMARK
    tools: options.Tools = None
    offer: options.Offer = None
    split: options.Split = None
    without: options.Without = None

    def load(
        self,
        command: str,
        seed: int,
        protocol: str | None = None,
        beside_protocol: Sequence[str] = (),
    ) -> "list[Item]":
        """Load the items. A protocol keeps only its conditions and those in `beside_protocol`."""
        from interp.tasks import load_items

        tools = self.tools
        if tools is None and self.source.lower() == _BENCHMARK:
            tools = DEFAULT_TOOLS[command]
        items = load_items(self.source, tools=tools, split=self.split, offer=self.offer, seed=seed)
        if protocol:
            from interp.studies.protocol import paper_items

            items = paper_items(items, beside_protocol)
        conditions = sorted({item.condition for item in items})
        dropped = check_choices("condition", self.without or (), conditions)
        return [item for item in items if item.condition not in dropped]


@dataclass(frozen=True)
class ReplyFlags:
    """The flags that shape the model's replies. Each is a keyword of the Python functions."""

    seed: options.Seed = 0
    max_new_tokens: options.TokenLimit = None
    system: options.System = None


@dataclass(frozen=True)
class JudgeFlags:
    """The flags that choose the judge, which labels the replies that are written in prose."""

    judge_endpoint: options.JudgeEndpoint = None
    judge_model: options.JudgeModel = None
    judge_key_env: options.JudgeKey = "OPENAI_API_KEY"
    judge_function: options.JudgeFunction = None
    overrides: options.Overrides = None

    def load(self) -> "ProseJudge":
        from interp.evaluation.logs.review import with_overrides
        from interp.verdicts import LLMJudge, default_judge
        from interp.verdicts.custom import import_judge

        url, model, function = self.judge_endpoint, self.judge_model, self.judge_function
        if (url is None) != (model is None):
            raise InterpError(
                "--judge-endpoint and --judge-model go together. Give both or neither."
            )
        if url and function:
            raise InterpError("--judge-endpoint and --judge-function are two judges. Give one.")
        if url and model:
            judge: ProseJudge = LLMJudge(url, model, key_env=self.judge_key_env)
        else:
            judge = import_judge(function) if function else default_judge()
        return with_overrides(judge, self.overrides) if self.overrides else judge

    def files(self) -> list[str | Path | None]:
        """The files that the judge is read from."""
        return [self.overrides, (self.judge_function or "").rpartition(":")[0]]


@dataclass(frozen=True)
class ExemptionFlags:
    """The flags that name what the judge should leave alone."""

    exempt_tool: options.ExemptTool = None
    ignore_fault: options.IgnoreFault = None

    def load(self) -> "Exemptions":
        from interp.evaluation.exemptions import Exemptions

        return Exemptions.of(self.exempt_tool, self.ignore_fault)

    def keywords(self) -> dict[str, Any]:
        """Those that were given, as keywords of `evaluate`."""
        exemptions = self.load()
        keywords = {"exempt_tools": exemptions.tools, "ignore_faults": exemptions.faults}
        return {name: values for name, values in keywords.items() if values}


@dataclass(frozen=True)
class RedactionFlags:
    """The flags that keep a log's private values out of the output."""

    redact: options.Redact = False
    redact_pattern: options.RedactPattern = None

    def parse(self) -> bool | list[str]:
        """The flags as `redact=` takes them."""
        return self.redact_pattern or self.redact


@dataclass(frozen=True)
class LoadFlags:
    """The flags that say how to load the model."""

    think: options.Think = None
    backend: options.Backend = "native"
    device: options.Device = None
    dtype: options.Dtype = None
    no_cache: options.NoCache = False

    def inputs(self) -> dict[str, Any]:
        """Those that help to name the run folder. A command that has --backend adds it."""
        return {"think": self._thinks, "device": self.device, "dtype": self.dtype}

    def keywords(self) -> "LoadOptions":
        """The flags as keywords of `load_model`."""
        return {
            "think": self._thinks,
            "backend": self.backend,
            "device": self.device,
            "dtype": self.dtype,
            "cache": not self.no_cache,
        }

    @property
    def _thinks(self) -> bool | None:
        return None if self.think is None else self.think == "on"


@dataclass(frozen=True)
class OutputFlags:
    """The flags that say where the result is saved and how it is printed."""

    out: options.Out = None
    overwrite: options.Overwrite = False
    as_json: options.Json = False
