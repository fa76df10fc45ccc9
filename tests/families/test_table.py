from tests.families.families import FAMILIES
from tests.families.table import PAGE, current_page


def test_the_manual_has_the_table_that_the_conformance_test_stands_for():
    page = PAGE.read_text(encoding="utf-8")
    assert page == current_page(), "Run `python -m tests.families.table`."
    assert all(f"| {family.name} |" in page for family in FAMILIES)
