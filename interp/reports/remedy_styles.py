"""The colour and symbol of each remedy, which depend on its name alone."""

import zlib
from collections.abc import Sequence

from interp.reports.figures import INK

_SYMBOLS = (
    "circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "x", "star",
    "triangle-left", "triangle-right", "pentagon",
)  # fmt: skip
_BUILT_IN = {
    "no remedy": (INK, "circle"),
    "steering": ("#ee7733", "square"),
    "control vector": ("#ddaa33", "pentagon"),
    "lora": ("#994f00", "triangle-left"),
    "ungated steering": ("#cc3311", "diamond"),
    "random direction 1": ("#767c88", "triangle-up"),
    "random direction 2": ("#b4b9c2", "triangle-down"),
    "cautionary prompt": ("#999933", "x"),
    "drop unknown calls": ("#332288", "cross"),
    "prefill on gate": ("#33bbee", "triangle-right"),
    "prefill on similarity": ("#0077bb", "diamond"),
    "logit bias": ("#aa4499", "star"),
    "fine-tuned lora": ("#009988", "pentagon"),
    "sft": ("#117733", "triangle-up"),
    "dpo": ("#0077bb", "triangle-down"),
    "kdpo": ("#33bbee", "star"),
    "grpo": ("#cc3311", "cross"),
    "relign": ("#332288", "triangle-right"),
}
# `compare` and `steer` have different names for the same prompt.
_BUILT_IN["prompt"] = _BUILT_IN["cautionary prompt"]
_OTHER_COLOURS = (
    "#117733", "#882255", "#4477aa", "#ee3377", "#44aa99", "#7a4fd6", "#b8860b", "#d65fd0",
    "#66a61e",
)  # fmt: skip


def remedy_styles(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return a colour and a symbol for each remedy of one figure.

    The colour never depends on the other remedies. Two names may therefore get the same colour, so
    a remedy that is not built in gives up its symbol if another has it.
    """
    styles = {name: _BUILT_IN[name.lower()] for name in names if name.lower() in _BUILT_IN}
    for name in sorted(set(names) - styles.keys()):
        start, index = divmod(zlib.crc32(name.encode(errors="replace")), len(_OTHER_COLOURS))
        colour, taken = _OTHER_COLOURS[index], list(styles.values())
        symbols = [_SYMBOLS[(start + step) % len(_SYMBOLS)] for step in range(len(_SYMBOLS))]
        uses = [symbol for _, symbol in taken]
        styles[name] = colour, min(symbols, key=lambda s: ((colour, s) in taken, uses.count(s)))
    return [styles[name] for name in names]
