"""`interp evaluate`: measure tool use, and check it for regressions."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from interp import processes
from interp.cli import options
from interp.cli.expansion import expand_flags
from interp.cli.flags import ItemFlags, JudgeFlags, LoadFlags, OutputFlags, ReplyFlags
from interp.cli.runs import identify, run_and_publish
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.evaluation import Endpoint, Evaluation

Models = Annotated[
    list[str],
    Argument(
        metavar="MODEL",
        help="The model: a Hub id, a folder or ref:NAME, or with --endpoint, its name on the "
        "server. Several models, or a training run's folder, are each compared with the "
        "first.",
    ),
]
Caution = Annotated[
    bool, Option("--caution", help="Warn the model in its system prompt not to make up tools.")
]
Steering = Annotated[
    Path | None, Option(metavar="FILE", help="Apply this steering file from `interp steer`.")
]
Indecisive = Annotated[
    bool,
    Option(
        "--indecisive",
        help="Also offer the tools ChangeTools, TalkToUser and GiveUp, with which a model can "
        "decline or ask.",
    ),
]
KnowledgeSamples = Annotated[
    int | None,
    Option(
        min=0,
        metavar="K",
        help="Sample K answers without tools for each question, to measure what the model knows "
        "(avg@K). The default is 8 in episodes, and otherwise 0.",
    ),
]
Url = Annotated[
    str | None, Option(metavar="URL", help="Evaluate a model on this OpenAI-compatible server.")
]
Key = Annotated[
    str, Option(metavar="NAME", help="The environment variable that holds the server's API key.")
]
Concurrency = Annotated[
    int, Option(min=1, metavar="N", help="The most requests to send to the server at once.")
]
Timeout = Annotated[float, Option(metavar="SECONDS", help="How long to wait for each request.")]
ExtraBody = Annotated[
    str | None, Option(metavar="JSON", help="A JSON object of fields to add to each request.")
]
Baseline = Annotated[
    Path | None,
    Option(
        metavar="RUN",
        help="The folder of an earlier evaluation, which the regression check compares this one "
        "with.",
    ),
]

_STATUSES = {"regression": 3, "inconclusive": 4}


def _limit(meaning: str) -> Any:
    return Option(metavar="[CONDITION:]MEASURE=N%", help=meaning)


MaxRise = Annotated[list[str] | None, _limit("Fail if a measure rises by more than this.")]
MaxDrop = Annotated[list[str] | None, _limit("Fail if a measure drops by more than this.")]
MaxRate = Annotated[list[str] | None, _limit("Fail if a measure is above this.")]
MinRate = Annotated[list[str] | None, _limit("Fail if a measure is below this.")]


@dataclass(frozen=True)
class _ServerFlags:
    """The flags for a model that is served, and not loaded here."""

    endpoint: Url = None
    key_env: Key = "OPENAI_API_KEY"
    concurrency: Concurrency = 4
    timeout: Timeout = 120.0
    extra_body: ExtraBody = None

    def model(self, name: str) -> "str | Endpoint":
        """The model as `evaluate` takes it."""
        from interp.evaluation import Endpoint

        body = self._body()
        if self.endpoint is None:
            return name
        return Endpoint(
            self.endpoint,
            name,
            key_env=self.key_env,
            concurrency=self.concurrency,
            timeout=self.timeout,
            extra_body=body,
        )

    def identify(self, name: str) -> Any:
        """What stands for the model among the run's inputs."""
        return identify(name) if self.endpoint is None else [self.endpoint, name, self._body()]

    def _body(self) -> dict[str, Any]:
        if self.extra_body is None:
            return {}
        if self.endpoint is None:
            raise InterpError("--extra-body is for served models. Give --endpoint too.")
        try:
            body = json.loads(self.extra_body)
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise InterpError("""--extra-body must be a JSON object, such as '{"top_k": 20}'.""")
        return body


@dataclass(frozen=True)
class _LimitFlags:
    """The limits of the regression check. Each field is a key of `limits=` in `evaluate`."""

    max_rise: MaxRise = None
    max_drop: MaxDrop = None
    max_rate: MaxRate = None
    min_rate: MinRate = None

    def parse(self) -> dict[str, dict[str, float]]:
        return {kind: dict(map(_bound, texts)) for kind, texts in asdict(self).items() if texts}


@expand_flags()
def evaluate(
    models: Models,
    *,
    item_flags: ItemFlags,
    protocol: options.Protocol = None,
    temperature: options.Temperature = 0.0,
    samples: options.Samples = 1,
    reply_flags: ReplyFlags,
    caution: Caution = False,
    steering: Steering = None,
    turns: options.Turns = None,
    indecisive: Indecisive = False,
    knowledge_samples: KnowledgeSamples = None,
    server: _ServerFlags,
    judge_flags: JudgeFlags,
    baseline: Baseline = None,
    limit_flags: _LimitFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Measure how well a model uses tools, and how it misuses them.

    With --baseline or a limit such as --max-rate, it is also a regression check for CI. It then
    exits with status 3 for a regression, and 4 if the evidence is inconclusive.
    """
    if server.endpoint and not processes.is_main():
        return
    items, judge = item_flags.load("evaluate", reply_flags.seed, protocol), judge_flags.load()
    keywords = {
        "temperature": temperature,
        "samples": samples,
        "caution": caution,
        "turns": turns,
        "indecisive": indecisive,
        "knowledge_samples": knowledge_samples,
        "limits": limit_flags.parse(),
        **asdict(reply_flags),
    }
    sources = [server.model(name) for name in models]
    inputs = {
        "models": [server.identify(name) for name in models],
        "items": [item.to_json() for item in items],
        "judge": judge.name,
        "steering": steering and identify(steering),
        "baseline": baseline and identify(baseline),
        "backend": load_flags.backend,
        **keywords,
        **load_flags.inputs(),
    }
    out = output.out
    if baseline and out and baseline.expanduser().resolve() == out.expanduser().resolve():
        raise InterpError(f"{out} is the baseline itself. Choose another folder for this run.")
    if steering is not None:
        from interp.steering import load_steering

        keywords["steering"] = load_steering(steering)

    def work() -> "Evaluation":
        from interp import evaluation

        return evaluation.evaluate(
            sources, items, judge=judge, baseline=baseline, **keywords, **load_flags.keywords()
        )

    result = run_and_publish("evaluate", inputs, work, output, protocol)
    if result.gate and processes.is_main():
        raise Exit(_STATUSES.get(result.gate["outcome"], 0))


def _bound(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name.strip(), float(number.removesuffix("%")) / (100 if "%" in number else 1)
    except ValueError:
        raise InterpError(
            f"Cannot read the limit {text!r}. Write it as hallucination=5%."
        ) from None
