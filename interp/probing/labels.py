"""Reading a user's own labels, which give a true or false for each item id."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from interp.errors import InterpError, warn
from interp.tasks.readers.coerce import as_key, as_text
from interp.tasks.readers.files import located, read_records

_SPELLINGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n"), False),
}


def read_labels(source: Mapping[str, Any] | str | Path, ids: Collection[str]) -> dict[str, bool]:
    """Read labels from a mapping, or from a file with the columns `id` and `label`."""
    if isinstance(source, Mapping):
        rows = [(f"The label of {key}", {"id": key, "label": v}) for key, v in source.items()]
    else:
        rows = [(row.place, row.fields) for row in read_records(Path(source), column="label")]
    labels: dict[str, bool] = {}
    for place, fields in rows:
        with located(place):
            if "id" not in fields:
                raise InterpError('there is no "id". Give each label the id of its item.')
            if "label" in fields:
                key, label = as_text(fields["id"], "the id"), _as_label(fields["label"])
                if labels.setdefault(key, label) != label:
                    raise InterpError(f"{key!r} already has the opposite label. Keep one.")
    if labels.keys().isdisjoint(ids):
        raise InterpError(
            f'No "label" belongs to any of the items. Use their ids, such as {min(ids)!r}.'
        )
    if strays := labels.keys() - set(ids):
        warn(
            f"{len(strays)} of {len(labels)} labels, such as that of {min(strays)!r:.60}, match no "
            f"item and are not used. The items have ids such as {min(ids)!r}."
        )
    return labels


def _as_label(value: Any) -> bool:
    if (label := _SPELLINGS.get(as_key(str(value)))) is None:
        raise InterpError(
            f"the label is {str(value)[:40]!r}. Use 1 or 0, true or false, yes or no."
        )
    return label
