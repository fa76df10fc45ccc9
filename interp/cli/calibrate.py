"""`interp calibrate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp import processes
from interp.cli import judges, options
from interp.cli.runs import identify, run_and_publish, show
from interp.cli.terminal import say
from interp.errors import InterpError

File = Annotated[Path, Argument(metavar="FILE", help="A steering file, or a run folder.")]
Items = Annotated[
    str, Option("--items", metavar="PATH", help="Your items, or a log of your agent's calls.")
]
Model = Annotated[
    str | None, Option("--model", metavar="MODEL", help="By default the one that FILE names.")
]
Budget = Annotated[
    float | None,
    Option(metavar="POINTS", help="Correct calls that may be lost. By default FILE's."),
]
Out = Annotated[
    Path | None, Option(metavar="PATH", help="A new .safetensors file, or else a run folder.")
]


def calibrate(
    file: File,
    items: Items,
    model: Model = None,
    budget: Budget = None,
    catalog: judges.Catalog = None,
    system: options.System = None,
    judge_endpoint: judges.JudgeEndpoint = None,
    judge_model: judges.JudgeModel = None,
    judge_key_env: judges.JudgeKey = "OPENAI_API_KEY",
    judge_function: judges.JudgeFunction = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    no_cache: options.NoCache = False,
    out: Out = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Reset a fix's thresholds on your own legitimate calls, and bound how many it stops."""
    from interp import steering

    judge = judges.choose_judge(judge_endpoint, judge_model, judge_key_env, judge_function)

    def work() -> steering.Steering:
        return steering.calibrate(
            file, items, model=model, budget=budget, catalog=catalog, system=system, judge=judge,
            device=device, dtype=dtype, cache=not no_cache,
        )  # fmt: skip

    if out is None or out.suffix.lower() != ".safetensors":
        inputs = {
            "files": [name and identify(name) for name in (file, items, model, catalog)],
            "judge": judge.name,
            "switches": [budget, system, device, dtype],
        }
        run_and_publish("calibrate", inputs, work, out=out, overwrite=overwrite, as_json=as_json)
        return
    if out.expanduser().exists() and not overwrite:
        raise InterpError(f"{out} exists. Choose another name, or replace it with --overwrite.")
    fix = work()
    if processes.is_main():
        show(fix, as_json=as_json)
        say(f"Wrote {fix.export(out, overwrite=overwrite)}.")
