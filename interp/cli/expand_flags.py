"""Letting a command take a dataclass of flags as one parameter.

Typer reads a command's flags from its signature. A flag group is a dataclass whose fields are
written as Typer parameters, and `expand_flags` shows Typer those fields in place of the group.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

Command = Callable[..., None]


def expand_flags(
    *, omit: Collection[str] = (), redefine: Mapping[str, Any] | None = None
) -> Callable[[Command], Command]:
    """Decorate a command so that each parameter whose type is a dataclass becomes its flags.

    Args:
        omit: The fields that this command has no flag for. They keep their defaults.
        redefine: Other annotations by field name, for flags that need other help in this command.
    """
    annotations = redefine or {}

    def decorate(command: Command) -> Command:
        groups: dict[str, tuple[type, list[str]]] = {}
        flags: list[Parameter] = []
        for name, parameter in signature(command).parameters.items():
            if not is_dataclass(group := parameter.annotation) or not isinstance(group, type):
                flags.append(parameter)
                continue
            fields = [p for p in signature(group).parameters.values() if p.name not in omit]
            groups[name] = group, [field.name for field in fields]
            flags += [p.replace(annotation=annotations.get(p.name, p.annotation)) for p in fields]

        @wraps(command)
        def expanded(**values: Any) -> None:
            built = {
                name: group(**{field: values.pop(field) for field in field_names})
                for name, (group, field_names) in groups.items()
            }
            command(**values, **built)

        # Typer passes everything by keyword, and keywords may come in any order of defaults.
        keywords = [flag.replace(kind=Parameter.KEYWORD_ONLY) for flag in flags]
        vars(expanded)["__signature__"] = Signature(keywords)
        expanded.__annotations__ = {flag.name: flag.annotation for flag in flags}
        return expanded

    return decorate
