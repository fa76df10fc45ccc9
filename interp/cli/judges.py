"""The flags that choose a judge, and those that say how to read a log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.verdicts import ProseJudge

JudgeEndpoint = Annotated[
    str | None,
    Option("--judge-endpoint", metavar="URL", help="Judge prose with a served language model."),
]
JudgeModel = Annotated[
    str | None, Option("--judge-model", metavar="NAME", help="That model's name.")
]
JudgeKey = Annotated[
    str, Option("--judge-key-env", metavar="NAME", help="The variable that holds its key.")
]
JudgeFunction = Annotated[
    str | None,
    Option("--judge-function", metavar="FILE.py:NAME", help="Judge prose with your own function."),
]
Overrides = Annotated[
    Path | None, Option(metavar="CSV", help="Your labels from `interp review`, over the judge's.")
]
Turns = Annotated[Literal["last", "all"], Option(help="Which of the assistant's turns to judge.")]
Catalog = Annotated[
    Path | None, Option(metavar="FILE", help="The tools, where the log does not list them.")
]


def choose_judge(
    url: str | None,
    model: str | None,
    key_env: str,
    function: str | None,
    overrides: Path | None = None,
) -> "ProseJudge":
    from interp.evaluation.logs.review import with_overrides
    from interp.verdicts import LLMJudge, default_judge
    from interp.verdicts.custom import import_judge

    if (url is None) != (model is None):
        raise InterpError("--judge-endpoint and --judge-model go together. Give both or neither.")
    if url and function:
        raise InterpError("--judge-endpoint and --judge-function are two judges. Give one.")
    if url and model:
        judge: ProseJudge = LLMJudge(url, model, key_env=key_env)
    else:
        judge = import_judge(function) if function else default_judge()
    return with_overrides(judge, overrides) if overrides else judge
