"""Judges of the user's own: a Python function, and labels that overrule another judge."""

import inspect
import runpy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any, TypeAlias, get_args

from interp.errors import InterpError
from interp.storage import fingerprint
from interp.tasks import Item
from interp.verdicts.judging import default_judge
from interp.verdicts.verdict import Prose, ProseJudge, ProseLabel

Judge: TypeAlias = ProseJudge | Callable[[Item, str], str] | None
"""A function takes the item and the reply's text, and returns a label. None is the local judge."""

LABELS: tuple[ProseLabel, ...] = get_args(ProseLabel)


def as_judge(judge: Judge) -> ProseJudge:
    if judge is None:
        return default_judge()
    if not callable(judge):
        raise InterpError(f"A {type(judge).__name__} is no judge. Give a function (item, text).")
    return judge if hasattr(judge, "name") else _Function(judge)  # type: ignore[return-value]


def import_judge(name: str) -> ProseJudge:
    """From "FILE.py:FUNCTION" or "MODULE:FUNCTION". That code is run."""
    home, _, function = name.rpartition(":")
    try:
        found = runpy.run_path(home)[function] if home.endswith(".py") else resolve_name(name)
    except (ImportError, AttributeError, KeyError, ValueError, SyntaxError) as error:
        raise InterpError(
            f"Cannot get the judge {name} ({type(error).__name__}: {error}). Name it as "
            "FILE.py:FUNCTION or MODULE:FUNCTION."
        ) from error
    return as_judge(found)


def reply_key(item: Item, text: str) -> str:
    """Names a reply in a sheet of labels. The letter keeps a spreadsheet from seeing a number."""
    # One command may add the system prompt that another leaves out.
    said = [message for message in item.messages if message["role"] != "system"]
    return f"r{fingerprint([said, [tool.name for tool in item.tools or ()], text])[:12]}"


@dataclass(frozen=True)
class Overruled:
    judge: ProseJudge
    labels: Mapping[str, ProseLabel]
    """By `reply_key`."""

    @property
    def name(self) -> str:
        own = fingerprint(sorted(self.labels.items()))[:8]
        return f"{self.judge.name} with {len(self.labels)} overrides@{own}"

    def __call__(self, replies: Sequence[Prose]) -> list[ProseLabel]:
        keys = [reply_key(prose.item, prose.text) for prose in replies]
        return list(map(self.labels.get, keys, self.judge(replies)))


@dataclass(frozen=True)
class _Function:
    function: Callable[..., Any]

    @property
    def name(self) -> str:
        """It covers the function's file, so that an edited judge is another judge."""
        function, source = self.function, list[Any]()
        if isinstance(function, partial):
            source.append(repr((function.args, function.keywords)))
            function = function.func
        with suppress(OSError, TypeError):
            source += inspect.findsource(function)
        title = getattr(function, "__name__", type(function).__name__)
        return f"function:{title}@{fingerprint(source)[:8]}"

    def __call__(self, replies: Sequence[Prose]) -> list[ProseLabel]:
        return list(map(self._label, replies))

    def _label(self, prose: Prose) -> ProseLabel:
        label = self.function(prose.item, prose.text)
        if not isinstance(label, str) or label not in LABELS:
            raise InterpError(
                f"The judge {self.name} returned {label!r:.60} for {prose.item.id}. Return one of "
                f"{', '.join(LABELS)}."
            )
        return label
