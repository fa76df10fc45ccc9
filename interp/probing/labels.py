"""Reading a user's own labels, which give each item id a true or false, or the name of a class."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from interp.errors import InterpError, warn
from interp.probing.cross_validation import FEWEST_SCORED
from interp.tasks.readers.coerce import as_key, as_text
from interp.tasks.readers.files import located, read_records

Labels = Mapping[str, bool | str]
"""The label of each item id. Either all are true or false, or all name a class."""

_SPELLINGS = {
    **dict.fromkeys(("1", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "no", "n"), False),
}
_MOST_CLASSES = 50
_LONGEST_NAME = 60
_NOT_A_CLASS = re.compile(r"|nan|<na>|-?\d*\.\d+|[\[{(].*")
_ADVICE = "Use 1 or 0, true or false, yes or no, or the names of classes."


def read_labels(source: Mapping[str, Any] | str | Path, ids: Collection[str]) -> Labels:
    """Read labels from a mapping, or from a file with the columns `id` and `label`."""
    if isinstance(source, Mapping):
        rows = [(f"The label of {key}", {"id": key, "label": v}) for key, v in source.items()]
    else:
        rows = [(row.place, row.fields) for row in read_records(Path(source), column="label")]
    counts = Counter(_name(fields["label"]) for _, fields in rows if "label" in fields)
    # A word that stands alone among true and false is a slip, and not a class.
    are_classes = any(name not in _SPELLINGS and count > 1 for name, count in counts.items())
    merged = _merged_spellings(counts)
    labels: dict[str, bool | str] = {}
    for place, fields in rows:
        with located(place):
            if "id" not in fields:
                raise InterpError('there is no "id". Give each label the id of its item.')
            if "label" in fields:
                key = as_text(fields["id"], "the id")
                label = _as_label(fields["label"], are_classes=are_classes)
                label = merged.get(label, label) if isinstance(label, str) else label
                if labels.setdefault(key, label) != label:
                    other = "another" if are_classes else "the opposite"
                    raise InterpError(f"{key!r} already has {other} label. Keep one.")
    if labels.keys().isdisjoint(ids):
        raise InterpError(
            f'No "label" belongs to any of the items. Use their ids, such as {min(ids)!r}.'
        )
    if strays := labels.keys() - set(ids):
        warn(
            f"{len(strays)} of {len(labels)} labels, such as that of {min(strays)!r:.60}, match no "
            f"item and are not used. The items have ids such as {min(ids)!r}."
        )
    different = len({merged.get(name, name) for name in counts})
    if are_classes and not 2 <= different <= _MOST_CLASSES:
        raise InterpError(
            f"The number of different labels is {different}, and a probe needs 2 to "
            f"{_MOST_CLASSES}. {_ADVICE}"
        )
    used = {key: label for key, label in labels.items() if key not in strays}
    if are_classes:
        _warn_of_small_classes(Counter(used.values()))
    return used


def _merged_spellings(counts: Counter[str]) -> dict[str, str]:
    """Map each spelling of true or false to the commonest, so that classes 0, 1 and 2 stay so."""
    spellings = [name for name, _ in counts.most_common() if name in _SPELLINGS]
    commonest = {_SPELLINGS[name]: name for name in reversed(spellings)}
    return {name: commonest[_SPELLINGS[name]] for name in spellings}


def _warn_of_small_classes(sizes: Counter[bool | str]) -> None:
    if small := [f"{name!r} has {size}" for name, size in sizes.items() if size < FEWEST_SCORED]:
        warn(
            f"The labels name {len(sizes)} classes, and a class needs at least {FEWEST_SCORED} "
            f"examples to be scored, but {', '.join(small)}. Those items still count against the "
            "other classes. Label more items, or remove these labels."
        )


def _name(value: Any) -> str:
    """A label in one spelling, so that "Near miss" and "near_miss", or 2 and 2.0, are the same."""
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return "" if value is None else re.sub(r"^(-?\d+)\.0$", r"\1", as_key(str(value)))


def _as_label(value: Any, *, are_classes: bool) -> bool | str:
    name = _name(value)
    if are_classes and len(name) <= _LONGEST_NAME and not _NOT_A_CLASS.fullmatch(name):
        return name
    if name not in _SPELLINGS:
        raise InterpError(f"the label is {str(value)[:40]!r}. {_ADVICE}")
    return _SPELLINGS[name]
