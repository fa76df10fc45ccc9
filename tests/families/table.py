"""The manual's support table. `python -m tests.families.table` writes it again."""

import re
from pathlib import Path

from tests.families.families import CHECKS, FAMILIES

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "model-support.md"
_GENERATED = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)


def current_page():
    """The page, with the table that the conformance test stands for."""
    reasons = list(dict.fromkeys(r for family in FAMILIES for r in family.failures.values()))
    rows = [["family", *CHECKS.values()], ["---"] * (len(CHECKS) + 1)]
    rows += [[f.name, *(_cell(f, check, reasons) for check in CHECKS)] for f in FAMILIES]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    notes = [f"{number}. {reason}" for number, reason in enumerate(reasons, 1)]
    table = "\n".join(["", *lines, "", *notes, "", ""])
    return _GENERATED.sub(lambda _: table, PAGE.read_text(encoding="utf-8"))


def _cell(family, check, reasons):
    if check in family.failures:
        return f"**no** ({reasons.index(family.failures[check]) + 1})"
    if check == "thinking" and not family.syntax.reasoning:
        return "no mode"
    return "added" if check == "tools" and family.syntax.is_instructed else "yes"


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
