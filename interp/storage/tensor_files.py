"""Reading and writing the safetensors files that hold probes, directions and interventions.

The header of such a file states its kind and format version, and holds its card, which is the
metadata that describes the tensors.
"""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from interp.errors import InterpError
from interp.storage.files import staged_file
from interp.storage.strict_json import to_json_text
from interp.storage.validation import SchemaError, validated

T = TypeVar("T")


def write_tensor_file(
    path: str | Path,
    kind: str,
    card: Any,
    tensors: Mapping[str, Tensor],
    *,
    overwrite: bool,
    version: int = 1,
) -> Path:
    """Write tensors and their card to one file, and return its path."""
    # Everything goes under one key, because safetensors writes several in no fixed order.
    header = to_json_text({"format_version": version, "kind": kind, "card": card})
    copies = {name: tensor.detach().cpu().clone().contiguous() for name, tensor in tensors.items()}
    with staged_file(path, overwrite=overwrite) as stage:
        stage.write_bytes(save(copies, metadata={"interp": header}))
    return Path(path).expanduser()


def read_tensor_file(
    path: str | Path,
    kind: str,
    build: Callable[[Any, dict[str, Tensor]], T],
    *,
    schema: type = dict,
    newest: int = 1,
) -> T:
    """Read a file of the given kind, and return `build(card, tensors)`.

    The card is first checked against `schema`. `newest` is the highest format version that the
    caller understands.
    """
    noun = _noun(kind)
    if not (path := Path(path).expanduser()).is_file():
        raise InterpError(f"{path} is not a file. Name the .safetensors file of a {noun}.")
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["interp"])
            if header["kind"] != kind:
                raise InterpError(
                    f"{path} holds a {_noun(header['kind'])}. Name the file of a {noun}."
                )
            if header["format_version"] not in range(1, newest + 1):
                raise InterpError(
                    f"{path} has format version {header['format_version']}, and this interp reads "
                    f"up to version {newest}. Upgrade interp."
                )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("a value is not finite")
        return build(validated(schema, header["card"]), tensors)
    except SchemaError as error:
        raise InterpError(f"{path} is damaged: in its card, {error}. Make it again.") from error
    except (SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise InterpError(
            f"{path} is damaged or is not a {noun} ({type(error).__name__}: {error}). "
            "Make it again."
        ) from error


def _noun(kind: str) -> str:
    """What messages call a kind of file. A stored kind cannot be renamed."""
    return "steering intervention" if kind == "patch" else kind
