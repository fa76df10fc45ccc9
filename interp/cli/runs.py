"""The steps that commands share: name and check the run folder, do the work, save it and print."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from interp import processes
from interp.cli.flags import OutputFlags
from interp.cli.outputs import check_inputs_survive, paths_in
from interp.cli.terminal import print_report, say
from interp.errors import InterpError
from interp.storage import check_folder, fingerprint, to_json_text

if TYPE_CHECKING:
    from interp.evaluation.logs.log import Log
    from interp.reports import Result
    from interp.tasks import Item
    from interp.verdicts import ProseJudge

R = TypeVar("R", bound="Result")

_WEIGHT_PLACES = ("*", "checkpoint-*/*", "global_step*/**/*", "actor/**/*", "huggingface/*")


def run_and_publish(
    command: str,
    inputs: Mapping[str, Any],
    work: Callable[[], R],
    output: OutputFlags,
    protocol: str | None = None,
    *,
    items: str | None = None,
) -> R:
    """Check that the run folder can be written, run `work`, and save and print its result.

    `inputs` is plain data that covers everything which decides the result. Its hash names the
    default folder, and tells this run from another that a folder already holds. `items` is the
    value of --items, whose content is among the inputs but whose path is not.
    """
    inputs = {"command": command, **inputs, **({"protocol": protocol} if protocol else {})}
    folder = output.out or default_folder(command, inputs)
    if processes.is_main():
        check_run_folder(folder, inputs, overwrite=output.overwrite, items=items)
    with redirect_stdout(sys.stderr):
        result = work()
    if not processes.is_main():
        return result
    if protocol:
        from interp.studies.protocol import annotated

        result = annotated(result)
    try:
        folder = result.save(folder, output.overwrite, inputs=inputs)
    finally:
        # A result that could not be saved is still worth seeing.
        show(result, as_json=output.as_json)
    say(f"Report: {folder / 'report.html'}")
    return result


def check_run_folder(
    folder: Path, inputs: Mapping[str, Any], *, overwrite: bool, items: str | None = None
) -> None:
    """Check that a run may be saved in a folder, and that this would replace none of its inputs."""
    # The name of a built-in set may also be the name of the folder.
    item_files = [items] if items and Path(items).suffix else []
    check_inputs_survive(folder, [*paths_in(inputs), *item_files])
    check_folder(folder, inputs, overwrite=overwrite)


def if_given(**inputs: Any) -> dict[str, Any]:
    """Leave out the inputs that were not given, so that a new flag renames no existing folder."""
    return {name: value for name, value in inputs.items() if value}


@contextmanager
def reporting_broken_lines(log: "Log") -> Iterator["Log"]:
    """Yield the log, set to warn of its unreadable lines. The command then fails at its end."""
    yield replace(log, on_broken=lambda error: say(f"warning: {error}"))
    if count := sum(log.broken_by_path.values()):
        raise InterpError(f"Lines that could not be read: {count}. All the others were used.")


def default_folder(command: str, inputs: Any) -> Path:
    return Path("runs") / f"{command}-{fingerprint(inputs)[:8]}"


def choose_references(given: list[str] | None, protocol: str | None) -> list[str]:
    from interp.divergence.api import REFERENCES

    # The paper has one reference set, which is arithmetic.
    return given or (["arithmetic"] if protocol else list(REFERENCES))


def show(result: "Result", *, as_json: bool) -> None:
    if as_json:
        print(to_json_text(result.to_json(), indent=1))
    else:
        print_report(result.report())


def identify_item(item: "Item") -> Any:
    """What stands for an item among a run's inputs."""
    from interp.evaluation.baseline import unmarked

    return unmarked(item).to_json()


def identify_judge(judge: "ProseJudge") -> str:
    """What stands for a judge among a run's inputs. A new version of the local one is the same."""
    from interp.verdicts.custom import lasting_name

    return lasting_name(judge.name)


def identify(source: str | Path) -> Any:
    """What stands for a model or a file among a run's inputs.

    A name stands for itself. A path comes with the sizes and times of its files, so that weights
    which are retrained into the same folder count as a new input.
    """
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an over-long name)
        return str(source)
    inside = filter(Path.is_file, chain.from_iterable(map(path.glob, _WEIGHT_PLACES)))
    files = sorted(inside) if path.is_dir() else [path]
    stamps = [
        (str(file.relative_to(path)), file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
    ]
    return [path.resolve(), stamps]
