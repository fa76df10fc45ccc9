"""The base class of all results, and `load_result`, which reads one back from its run folder."""

import json
import platform
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
import plotly.graph_objects as go

import interp
from interp.errors import InterpError
from interp.reports.figure_size import FigureSize
from interp.reports.page import Report
from interp.reports.saving import save_block
from interp.reports.schema import ProtocolInfo, ResultHeader
from interp.storage import staged_folder, to_json_text, to_plain
from interp.storage.validation import SchemaError, validated

_FORMAT_VERSION = 1
_LIBRARIES = ("torch", "transformers", "peft", "trl", "transformer-lens", "nnsight", "scipy")
_KINDS: dict[str, type["Result"]] = {}
# Results are defined in the layers above this one, and enter `_KINDS` when they are imported.
_MODULES = {
    "circuits.attention": "interp.circuits.attending.result",
    "circuits.choice": "interp.circuits.choosing.result",
    "circuits.component_effects": "interp.circuits.patching.result",
    "circuits.direct_attribution": "interp.circuits.direct.result",
    "circuits.explanation": "interp.circuits.explaining.result",
    "circuits.head_ablation": "interp.circuits.ablating.result",
    "circuits.lens": "interp.circuits.lens.result",
    "divergence": "interp.divergence.result",
    "evaluation": "interp.evaluation.result",
    "evaluation.agreement": "interp.evaluation.logs.review",
    "evaluation.judgement": "interp.evaluation.logs.judgement",
    "probing": "interp.probing.result",
    "probing.patching": "interp.probing.patching.result",
    "steering": "interp.steering.result",
    "studies.comparison": "interp.studies.compare_result",
    "studies.study": "interp.studies.study_result",
    "training": "interp.training.result",
}


def _library_versions() -> dict[str, str]:
    versions = {"interp": interp.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        for installed in metadata.distributions(name=name):
            versions.setdefault(name, installed.version)
    return versions


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(ABC):
    """The base class of everything that a method returns, such as `Evaluation` or `Probing`.

    A result prints as a summary, gives its measurements as a table, and can be saved as a run
    folder with results.json and report.html.

    A subclass is a dataclass with the same options as this one. It sets `kind` and implements
    `to_frame`, `plot` and `_report`. To be stored, it either sets `_schema` to a `TypedDict` of
    its fields, or overrides `_payload` and `_restore`.
    """

    kind: ClassVar[str]
    """The name under which results.json records the class, such as "divergence"."""
    _schema: ClassVar[type] = dict
    """The `TypedDict` of the keys that this kind adds to results.json, in their stored order."""

    libraries: dict[str, str] = field(default_factory=_library_versions)
    """The versions of interp, Python and the main libraries that made the result."""
    protocol: ProtocolInfo | None = None
    """The protocol of a paper, if the run followed one."""

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _KINDS[cls.kind] = cls

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Return every measurement as a table, with one in each row."""

    @abstractmethod
    def plot(self) -> go.Figure:
        """Draw the main figure."""

    @abstractmethod
    def _report(self) -> Report:
        """Build the content of report.html. `report` adds the library versions to it."""

    def _payload(self) -> Mapping[str, Any]:
        """The keys that this kind adds to results.json. By default, each is a field."""
        if self._schema is dict:
            raise NotImplementedError(
                f"{type(self).__name__} must set _schema, or override _payload and _restore."
            )
        return {key: getattr(self, key) for key in self._schema.__annotations__}

    @classmethod
    def _restore(cls, data: Any, folder: Path) -> "Result":
        """Rebuild a result from its results.json, which has been checked against `_schema`."""
        fields = {key: data[key] for key in cls._schema.__annotations__ if key in data}
        return cls(**fields, **cls._read_files(folder))

    @classmethod
    def _read_files(cls, folder: Path) -> dict[str, Any]:
        """The fields that `_write_files` stores outside results.json."""
        return {}

    def _write_files(self, folder: Path) -> None:  # noqa: B027
        """Write whatever belongs beside results.json and report.html."""

    def report(self) -> Report:
        """Return the finding, tables and figures of report.html as data."""
        report = self._report()
        finding = list(report.finding)
        if protocol := self.protocol:
            name = protocol["name"]
            deviations = (f"Deviation from {name}: {text}" for text in protocol["deviations"])
            finding = [*protocol["figures"], *finding, *deviations]
        provenance = {**report.provenance, "libraries": self.libraries}
        return replace(report, finding=finding, provenance=provenance)

    def save_figure(
        self,
        path: str | Path,
        overwrite: bool = False,
        *,
        width: float | None = None,
        height: float | None = None,
        dpi: float | None = None,
    ) -> Path:
        """Write the main figure to a file.

        Args:
            path: The file to write. It ends in .svg, .pdf or .png.
            overwrite: Whether to replace a file that exists.
            width: The width in inches. The default is 8.6.
            height: The height in inches. The default depends on the figure.
            dpi: The resolution of a PNG image in dots an inch. The default is 100.

        Returns:
            The path of the file.

        Raises:
            InterpError: If the suffix is another, the file exists, the size is unusable, or
                matplotlib is missing.

        Example:
            ```python
            result.save_figure("rates.pdf")
            result.save_figure("rates.png", width=5.5, height=3.5, dpi=300)
            ```
        """
        return save_block(self.plot(), path, overwrite, FigureSize(width, height, dpi))

    def save_table(self, path: str | Path, overwrite: bool = False) -> Path:
        """Write the summary table to a file.

        Args:
            path: The file to write. It ends in .csv or .tex.
            overwrite: Whether to replace a file that exists.

        Returns:
            The path of the file.

        Raises:
            InterpError: If the suffix is another, or the file exists.

        Example:
            ```python
            result.save_table("rates.tex")
            ```
        """
        return save_block(self._report().summary, path, overwrite)

    def to_json(self) -> dict[str, Any]:
        """Return the content of results.json, in which a NaN or an infinity is None."""
        header: dict[str, Any] = {"format_version": _FORMAT_VERSION, "kind": self.kind}
        header |= {"protocol": self.protocol} if self.protocol else {}
        return to_plain({**header, **self._payload(), "libraries": self.libraries})

    def save(self, folder: str | Path, overwrite: bool = False, *, inputs: Any = None) -> Path:
        """Write a run folder with results.json, report.html and any other files of the result.

        Args:
            folder: The folder to write.
            overwrite: Whether to replace a run that had other inputs.
            inputs: Plain data that identifies the run. A folder that was saved with the same
                inputs is replaced without asking. By default the result itself identifies the run.

        Returns:
            The path of the folder, which `load_result` reads.

        Raises:
            InterpError: If the folder holds something else that may not be replaced.

        Example:
            ```python
            result.save("runs/smollm2")
            ```
        """
        data = self.to_json()
        identity = data if inputs is None else inputs
        with staged_folder(folder, identity, overwrite=overwrite) as stage:
            (stage / "results.json").write_text(to_json_text(data, indent=1) + "\n")
            (stage / "report.html").write_text(self.report().to_html(), encoding="utf-8")
            self._write_files(stage)
        return Path(folder).expanduser()

    def __repr__(self) -> str:
        report = self.report()
        table = pd.DataFrame(report.summary_rows(), columns=report.summary.columns)
        return "\n".join([report.title, *report.finding, table.to_string(index=False)])

    def _repr_html_(self) -> str:
        return self.report().summary_html()


def load_result(folder: str | Path) -> Result:
    """Read back a saved result of any kind.

    Args:
        folder: A run folder, or the results.json in one.

    Returns:
        The result, as the class that saved it, such as `Evaluation` or `Probing`.

    Raises:
        InterpError: If the file is missing, needs a newer interp, or is damaged. Where a key is
            missing or has the wrong type, the message names it.

    Example:
        ```python
        result = interp.load_result("runs/smollm2")
        print(result)
        ```
    """
    path = Path(folder).expanduser()
    if not path.is_file():
        path = path / "results.json"
    if not path.is_file():
        raise InterpError(f"{path} does not exist. Name a folder that an interp run has written.")
    try:
        data = json.loads(path.read_bytes())
        if data["format_version"] != _FORMAT_VERSION:
            raise InterpError(
                f"{path} has format version {data['format_version']}, and this interp reads "
                f"version {_FORMAT_VERSION}. Upgrade interp."
            )
        cls = _class_of(data["kind"], path)
        header = validated(ResultHeader, data)
        result = cls._restore(validated(cls._schema, data), path.parent)
        return replace(result, libraries=header["libraries"], protocol=header.get("protocol"))
    except SchemaError as error:
        raise InterpError(f"{path} is damaged: {error}. Run its command again.") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InterpError(
            f"{path} is damaged or is not an interp result ({type(error).__name__}: {error}). "
            "Run its command again."
        ) from error


def _class_of(kind: str, path: Path) -> type[Result]:
    if kind in _MODULES:
        import_module(_MODULES[kind])
    if kind not in _KINDS:
        raise InterpError(f"{path} holds a result of unknown kind {kind!r}. Upgrade interp.")
    return _KINDS[kind]
