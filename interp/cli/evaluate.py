"""`interp evaluate`: measure tool use, and check it for regressions."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from interp import processes
from interp.cli import options
from interp.cli.checks import Junit, LimitFlags, check_junit, exit_with_outcome, save_junit
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import (
    ExemptionFlags,
    ItemFlags,
    JudgeFlags,
    LoadFlags,
    OutputFlags,
    ReplyFlags,
)
from interp.cli.runs import identify, identify_item, identify_judge, run_and_publish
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
Tokenizer = Annotated[
    str | None,
    Option(
        metavar="MODEL",
        help="Render prompts with the chat template of this Hub id or folder, and send them as "
        "raw completions, so that the server cannot drop a call. No weights are loaded.",
    ),
]
Baseline = Annotated[
    Path | None,
    Option(
        metavar="RUN",
        help="The folder of an earlier evaluation, which the regression check compares this one "
        "with.",
    ),
]


@dataclass(frozen=True)
class _ServerFlags:
    """The flags for a model that is served, and not loaded here."""

    endpoint: Url = None
    key_env: Key = "OPENAI_API_KEY"
    concurrency: Concurrency = 4
    timeout: Timeout = 120.0
    extra_body: ExtraBody = None
    tokenizer: Tokenizer = None

    def model(self, name: str) -> "str | Endpoint":
        """The model as `evaluate` takes it."""
        from interp.evaluation import Endpoint

        body = self._body()
        if self.endpoint is None:
            if self.tokenizer is not None:
                raise InterpError("--tokenizer is for served models. Give --endpoint too.")
            return name
        return Endpoint(
            self.endpoint,
            name,
            key_env=self.key_env,
            concurrency=self.concurrency,
            timeout=self.timeout,
            extra_body=body,
            tokenizer=self.tokenizer,
        )

    def identify(self, name: str) -> Any:
        """What stands for the model among the run's inputs."""
        if self.endpoint is None:
            return identify(name)
        raw = [] if self.tokenizer is None else [identify(self.tokenizer)]
        return [self.endpoint, name, self._body(), *raw]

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
    exemption_flags: ExemptionFlags,
    baseline: Baseline = None,
    limit_flags: LimitFlags,
    junit: Junit = None,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Measure how well a model uses tools, and how it misuses them.

    With --baseline or a limit such as --max-rate, it is also a regression check for CI. It then
    exits with status 3 for a regression, and 4 if the evidence is inconclusive.
    """
    from interp.verdicts.custom import warn_of_unused_overrides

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
        **exemption_flags.keywords(),
    }
    sources = [server.model(name) for name in models]
    inputs = {
        "models": [server.identify(name) for name in models],
        "items": list(map(identify_item, items)),
        "judge": identify_judge(judge),
        "steering": steering and identify(steering),
        "baseline": baseline and identify(baseline),
        "backend": load_flags.backend,
        **keywords,
        **load_flags.inputs(),
    }
    read = [item_flags.source, steering, baseline, *judge_flags.files()]
    check_junit(junit, read, overwrite=output.overwrite)
    if steering is not None:
        from interp.steering import load_steering

        keywords["steering"] = load_steering(steering)

    def work() -> "Evaluation":
        from interp import evaluation

        return evaluation.evaluate(
            sources, items, judge=judge, baseline=baseline, **keywords, **load_flags.keywords()
        )

    result = run_and_publish("evaluate", inputs, work, output, protocol, items=item_flags.source)
    warn_of_unused_overrides(judge)
    save_junit(result, junit, overwrite=output.overwrite)
    exit_with_outcome(result)
