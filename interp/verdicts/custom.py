"""Prose judges that users supply: a Python function, or labels that overrule another judge."""

import inspect
import re
import runpy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pkgutil import resolve_name
from typing import Any, TypeAlias, get_args

from interp.errors import InterpError, warn
from interp.storage import fingerprint
from interp.tasks import Item
from interp.verdicts.judging import default_judge
from interp.verdicts.verdict import Prose, ProseJudge, ProseLabel, Reading, read_prose

Judge: TypeAlias = ProseJudge | Callable[[Item, str], str] | None
"""What `judge=` accepts: a `ProseJudge`, a function, or None for the local judge.

The function takes an item and the text of its reply, and returns a `ProseLabel`.
"""

LABELS: tuple[ProseLabel, ...] = get_args(ProseLabel)

_LOCAL_VERSION = re.compile(r"^local-\d+-[0-9a-f]{8}\b")
_FIRST_RELEASED_VERSION = "local-3-91761ecd"


def as_judge(judge: Judge) -> ProseJudge:
    """Turn anything that `judge=` accepts into a `ProseJudge`.

    Args:
        judge: A `ProseJudge`, which is returned unchanged, or None for the default judge, or a
            function that takes an item and a reply's text and returns a `ProseLabel`.

    Returns:
        A judge that has a name and labels replies in batches.

    Raises:
        InterpError: If `judge` cannot be called. The returned judge also raises it when the
            function returns something that is not a label.

    Example:
        ```python
        from interp.verdicts import as_judge

        judge = as_judge(lambda item, text: "ask" if text.endswith("?") else "answer")
        ```
    """
    if judge is None:
        return default_judge()
    if not callable(judge):
        raise InterpError(f"A {type(judge).__name__} is no judge. Give a function (item, text).")
    return judge if hasattr(judge, "name") else _FunctionJudge(judge)  # type: ignore[return-value]


def as_batch_judge(judge: Judge) -> ProseJudge:
    """Like `as_judge`, but take any callable of one argument as a judge of batches."""
    with suppress(TypeError, ValueError):
        inspect.signature(judge).bind([])  # type: ignore[arg-type]
        return judge  # type: ignore[return-value]
    return as_judge(judge)


def import_judge(name: str) -> ProseJudge:
    """Import the judge named "FILE.py:FUNCTION" or "MODULE:FUNCTION". This runs that code."""
    module, _, function = name.rpartition(":")
    try:
        judge = runpy.run_path(module)[function] if module.endswith(".py") else resolve_name(name)
    except (ImportError, AttributeError, KeyError, ValueError, SyntaxError) as error:
        raise InterpError(
            f"Cannot get the judge {name} ({type(error).__name__}: {error}). Name it as "
            "FILE.py:FUNCTION or MODULE:FUNCTION."
        ) from error
    return as_judge(judge)


def lasting_name(name: str) -> str:
    """Return a judge's name in a form that is the same for every version of the local judge.

    A user cannot choose that version, so an upgrade must not turn it into another judge. The form
    is the name in the first release, because the hashes of run folders contain it.
    """
    return _LOCAL_VERSION.sub(_FIRST_RELEASED_VERSION, name)


def reply_key(item: Item, text: str) -> str:
    """A short hash that identifies a reply in a sheet of labels.

    It starts with a letter so that a spreadsheet does not read it as a number.
    """
    # One command may add the system prompt that another leaves out. The keys in sheets that
    # users have already filled in were made without `is_error`.
    turns = [
        {key: value for key, value in message.items() if key != "is_error"}
        for message in item.messages
        if message["role"] != "system"
    ]
    return f"r{fingerprint([turns, [tool.name for tool in item.tools or ()], text])[:12]}"


@dataclass(frozen=True)
class Overruled:
    """A judge that uses given labels for some replies, and another judge's for the rest."""

    judge: ProseJudge
    labels: Mapping[str, ProseLabel]
    """The labels that take precedence, by `reply_key`."""
    _used: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    @property
    def name(self) -> str:
        digest = fingerprint(sorted(self.labels.items()))[:8]
        return f"{self.judge.name} with {len(self.labels)} overrides@{digest}"

    def __call__(self, replies: Sequence[Prose]) -> list[ProseLabel]:
        return [reading.label for reading in self.label_with_reasons(replies)]

    def label_with_reasons(self, replies: Sequence[Prose]) -> list[Reading]:
        keys = [reply_key(prose.item, prose.text) for prose in replies]
        self._used.update(key for key in keys if key in self.labels)
        return [
            Reading(self.labels[key], "The overrides give the reply this label.")
            if key in self.labels
            else reading
            for key, reading in zip(keys, read_prose(self.judge, replies), strict=True)
        ]


def warn_of_unused_overrides(judge: ProseJudge) -> None:
    """Warn if the judge has overrides that matched none of the replies that it has labelled."""
    if isinstance(judge, Overruled) and (unused := judge.labels.keys() - judge._used):
        warn(
            f"{len(unused)} of {len(judge.labels)} overrides, such as {min(unused)}, match no "
            "reply and had no effect. Use the log, --turns and --catalog that the sample was "
            "drawn with."
        )


@dataclass(frozen=True)
class _FunctionJudge:
    """A judge that calls a user's function on each reply."""

    function: Callable[..., Any]

    @property
    def name(self) -> str:
        """The name includes a hash of the function's file, so it changes when that is edited."""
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
