"""The colour and symbol of each remedy, which depend on its name alone."""

import zlib
from collections.abc import Sequence

from interp.reports.figures import INK

SYMBOLS = (
    "circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star",
    "triangle-left", "triangle-right", "pentagon",
)  # fmt: skip
_BUILT_IN = {
    "no remedy": (INK, "circle"),
    "steering": ("#ee7733", "square"),
    "control vector": ("#ddaa33", "pentagon"),
    "LoRA": ("#994f00", "triangle-left"),
    "ungated steering": ("#cc3311", "diamond"),
    "random direction 1": ("#767c88", "triangle-up"),
    "random direction 2": ("#b4b9c2", "triangle-down"),
    "cautionary prompt": ("#999933", "x"),
    "drop unknown calls": ("#332288", "cross"),
    "prefill on gate": ("#33bbee", "triangle-right"),
    "prefill on similarity": ("#0077bb", "diamond"),
    "logit bias": ("#aa4499", "star"),
    "fine-tuned LoRA": ("#009988", "pentagon"),
}
# `compare` and `steer` have different names for the same prompt.
_BUILT_IN["prompt"] = _BUILT_IN["cautionary prompt"]
_OTHER_COLOURS = (
    "#4477aa", "#117733", "#882255", "#ee3377", "#44aa99", "#7a4fd6", "#cc6677", "#66a61e",
    "#004488", "#b8860b", "#6699cc", "#d65fd0", "#225555",
)  # fmt: skip


def remedy_styles(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return a colour and a symbol for each remedy of one figure.

    The colour never depends on the other remedies. Two names may therefore get the same colour, so
    a remedy that is not built in gives up its symbol if another has it.
    """
    styles = {name: _BUILT_IN[name] for name in names if name in _BUILT_IN}
    for name in sorted(set(names) - styles.keys()):
        start, index = divmod(zlib.crc32(name.encode(errors="replace")), len(_OTHER_COLOURS))
        colour, taken = _OTHER_COLOURS[index], list(styles.values())
        symbols = [SYMBOLS[(start + step) % len(SYMBOLS)] for step in range(len(SYMBOLS))]
        uses = [symbol for _, symbol in taken]
        styles[name] = colour, min(symbols, key=lambda s: ((colour, s) in taken, uses.count(s)))
    return [styles[name] for name in names]
