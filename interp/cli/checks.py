"""The flags of the regression check, which `evaluate` and `judge` share, and its exit status."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from interp import processes
from interp.cli.outputs import Source, check_output_file
from interp.cli.terminal import say
from interp.errors import InterpError

if TYPE_CHECKING:
    from interp.evaluation import Evaluation, Judgement

_STATUSES = {"regression": 3, "inconclusive": 4}


def _limit(meaning: str) -> Any:
    return Option(metavar="[CONDITION:]MEASURE=N%", help=meaning)


MaxRise = Annotated[list[str] | None, _limit("Fail if a measure rises by more than this.")]
MaxDrop = Annotated[list[str] | None, _limit("Fail if a measure drops by more than this.")]
MaxRate = Annotated[list[str] | None, _limit("Fail if a measure is above this.")]
MinRate = Annotated[list[str] | None, _limit("Fail if a measure is below this.")]
Junit = Annotated[
    Path | None,
    Option(metavar="FILE", help="Also write JUnit XML, with a test for each limit and each reply."),
]


@dataclass(frozen=True)
class LimitFlags:
    """The limits of the regression check. Each field is a key of `limits=` in `evaluate`."""

    max_rise: MaxRise = None
    max_drop: MaxDrop = None
    max_rate: MaxRate = None
    min_rate: MinRate = None

    def parse(self) -> dict[Any, dict[str, float]]:
        return {kind: dict(map(_bound, texts)) for kind, texts in asdict(self).items() if texts}


def check_junit(junit: Path | None, inputs: Iterable[Source], *, overwrite: bool) -> None:
    """Check before the work starts that the JUnit file can be written after it."""
    if junit is None:
        return
    from interp.evaluation.report.junit import is_own_junit

    is_own = is_own_junit(junit.expanduser())
    check_output_file(junit, () if is_own else inputs)
    if junit.expanduser().exists() and not (is_own or overwrite):
        raise InterpError(f"{junit} exists. Choose another name, or replace it with --overwrite.")


def save_junit(result: "Evaluation | Judgement", junit: Path | None, *, overwrite: bool) -> None:
    if junit and processes.is_main():
        say(f"JUnit XML: {result.save_junit(junit, overwrite)}")


def exit_with_outcome(result: "Evaluation | Judgement") -> None:
    """End the command with the status of its regression check, if it had one."""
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
