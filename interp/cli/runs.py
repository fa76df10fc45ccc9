"""What commands share: check the folder, do the work, save, and print."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from interp import processes
from interp.cli.terminal import print_report, say
from interp.errors import InterpError, check_choices
from interp.storage import check_folder, fingerprint, to_json_text

if TYPE_CHECKING:
    from interp.reports import Result
    from interp.tasks import Item, Split

R = TypeVar("R", bound="Result")


def run_and_publish(
    command: str,
    inputs: Mapping[str, Any],
    work: Callable[[], R],
    *,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
    protocol: str | None = None,
) -> R:
    """Run `work` once its folder is known to be usable.

    `inputs` is plain data covering all that decides the result.
    """
    inputs = {"command": command, **inputs, **({"protocol": protocol} if protocol else {})}
    folder = out or default_folder(command, inputs)
    if processes.is_main():
        check_folder(folder, inputs, overwrite=overwrite)
    with redirect_stdout(sys.stderr):
        result = work()
    if not processes.is_main():
        return result
    if protocol:
        from interp.studies.protocol import annotated

        result = annotated(result)
    try:
        folder = result.save(folder, overwrite, inputs=inputs)
    finally:
        # A result that could not be saved is still worth seeing.
        show(result, as_json=as_json)
    say(f"Report: {folder / 'report.html'}")
    return result


_WEIGHT_PLACES = ("*", "checkpoint-*/*", "global_step*/**/*", "actor/**/*", "huggingface/*")


def choose_items(
    source: str,
    tools: int | None,
    offer: int | None,
    seed: int,
    *,
    default: int | None = None,
    split: "Split | None" = None,
    without: Sequence[str] | None = None,
    protocol: str | None = None,
    beside_protocol: Sequence[str] = (),
) -> "list[Item]":
    """`default` is how many of the benchmark's tools to take. A user's own items are all used."""
    from interp.tasks import load_items

    if tools is None and source.lower() == "simpletoolhallu":
        tools = default
    items = load_items(source, tools=tools, split=split, offer=offer, seed=seed)
    if protocol:
        from interp.studies.protocol import paper_items

        items = paper_items(items, beside_protocol)
    dropped = check_choices("condition", without or (), sorted({i.condition for i in items}))
    return [item for item in items if item.condition not in dropped]


@contextmanager
def reporting_broken_lines() -> Iterator[Callable[[InterpError], None]]:
    """Each is named as it is met, and the command fails only once the rest has been done."""
    count = 0

    def report(error: InterpError) -> None:
        nonlocal count
        count += 1
        say(f"warning: {error}")

    yield report
    if count:
        raise InterpError(f"Lines that could not be read: {count}. All the others were used.")


def default_folder(command: str, inputs: Any) -> Path:
    return Path("runs") / f"{command}-{fingerprint(inputs)[:8]}"


def choose_references(given: list[str] | None, protocol: str | None) -> list[str]:
    from interp.divergence.api import REFERENCES

    # The paper has one reference set, of sums.
    return given or (["arithmetic"] if protocol else list(REFERENCES))


def show(result: "Result", *, as_json: bool) -> None:
    if as_json:
        print(to_json_text(result.to_json(), indent=1))
    else:
        print_report(result.report())


def identify(source: str | Path) -> Any:
    """A name as it is, or a path with its files' sizes and times: retrained weights are new."""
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
