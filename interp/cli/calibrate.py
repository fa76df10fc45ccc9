"""`interp calibrate`: set a fix's thresholds on the user's data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from interp import processes
from interp.cli import options
from interp.cli.expand_flags import expand_flags
from interp.cli.flags import JudgeFlags, LoadFlags, OutputFlags
from interp.cli.outputs import check_output_file
from interp.cli.runs import identify, identify_judge, run_and_publish, show
from interp.cli.terminal import say
from interp.errors import InterpError

File = Annotated[
    Path, Argument(metavar="FILE", help="A steering file, or the run folder of `interp steer`.")
]
Items = Annotated[
    str, Option("--items", metavar="PATH", help="Your items, or a log of your agent's calls.")
]
Model = Annotated[
    str | None,
    Option(
        "--model", metavar="MODEL", help="The model to fix. The default is the one that FILE names."
    ),
]
Budget = Annotated[
    float | None,
    Option(
        metavar="POINTS",
        help="The most percentage points of correct calls that the fix may stop. The default is "
        "the budget in FILE.",
    ),
]
Out = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="Where to save the new fix: a steering file if PATH ends in .safetensors, and "
        "otherwise a run folder.",
    ),
]


@expand_flags(omit=["overrides", "think", "backend"], redefine={"out": Out})
def calibrate(
    file: File,
    items: Items,
    *,
    model: Model = None,
    budget: Budget = None,
    catalog: options.Catalog = None,
    system: options.System = None,
    judge_flags: JudgeFlags,
    load_flags: LoadFlags,
    output: OutputFlags,
) -> None:
    """Set a fix's thresholds on your own correct calls, and bound how many it stops."""
    from interp import steering

    judge, out = judge_flags.load(), output.out
    device, dtype = load_flags.device, load_flags.dtype

    def work() -> steering.Steering:
        return steering.calibrate(
            file, items, model=model, budget=budget, catalog=catalog, system=system, judge=judge,
            device=device, dtype=dtype, cache=not load_flags.no_cache,
        )  # fmt: skip

    if out is None or out.suffix.lower() != ".safetensors":
        inputs = {
            "files": [name and identify(name) for name in (file, items, model, catalog)],
            "judge": identify_judge(judge),
            "switches": [budget, system, device, dtype],
        }
        run_and_publish("calibrate", inputs, work, output)
        return
    source = file / "steering.safetensors" if file.is_dir() else file
    check_output_file(out, [source, model])
    if out.expanduser().exists() and not output.overwrite:
        raise InterpError(f"{out} exists. Choose another name, or replace it with --overwrite.")
    fix = work()
    if processes.is_main():
        show(fix, as_json=output.as_json)
        say(f"Wrote {fix.export(out, overwrite=output.overwrite)}.")
