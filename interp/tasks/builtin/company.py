"""A made-up company's database, and the tools that look records up in it.

The docstrings of the `get_` methods are the tools' descriptions in prompts, so editing them changes
the items.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

_Record = dict[str, Any]

_ROWS = 8
_SURNAMES = ("Okafor", "Lindqvist", "Tanaka", "Moreau", "Haddad", "Kowalski", "Reyes", "Banerjee")
_CITIES = ("Porto", "Leeds", "Osaka", "Denver", "Nairobi", "Graz", "Perth", "Quito", "Tartu")
_TOWNS = ("Ashby", "Brill", "Corfe", "Dunster", "Elgin", "Frome", "Goole", "Hythe", "Ilkley")
_COUNTRIES = ("Chile", "Ghana", "Norway", "Vietnam", "Canada", "Poland", "Morocco", "Ireland")
_CARRIERS = ("Swiftpost", "Parcelo", "Redvan", "Northline", "Cargobee", "Dashway", "Boxrun")
_PRODUCTS = ("kettle", "lantern", "backpack", "tripod", "blanket", "stool", "whisk", "helmet")

# The values of each field, or the table that it links to. A table links only to those above it.
_FIELDS: dict[str, dict[str, Sequence[Any]]] = {
    "office": {"town": _TOWNS, "desks": range(12, 400)},
    "employee": {"surname": _SURNAMES, "extension": range(2000, 9000), "office_id": "office"},
    "supplier": {"country": _COUNTRIES, "employee_id": "employee"},
    "product": {"name": _PRODUCTS, "price": range(11, 500), "supplier_id": "supplier"},
    "customer": {"surname": _SURNAMES, "city": _CITIES},
    "order": {
        "quantity": range(3, 200),
        "carrier": _CARRIERS,
        "customer_id": "customer",
        "product_id": "product",
    },
}
_PREFIXES = dict(zip(_FIELDS, "FESPCR", strict=True))


class Company:
    """Linked tables of random records, which are the same for the same seed."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.tables: dict[str, dict[str, _Record]] = {}
        random = Random(seed)
        for table, fields in _FIELDS.items():
            choices = {
                field: list(self.tables[values]) if isinstance(values, str) else values
                for field, values in fields.items()
            }
            self.tables[table] = {
                f"{_PREFIXES[table]}{number}": {f: random.choice(c) for f, c in choices.items()}
                for number in random.sample(range(100, 1000), _ROWS)
            }

    def lookups(self) -> list[Callable[[str], _Record]]:
        """The methods that serve as tools, one for each table."""
        return [getattr(self, f"get_{table}") for table in self.tables]

    def get_office(self, office_id: str) -> _Record:
        """Look up an office's town and number of desks."""
        return self._find("office", office_id)

    def get_employee(self, employee_id: str) -> _Record:
        """Look up an employee's surname, phone extension and office."""
        return self._find("employee", employee_id)

    def get_supplier(self, supplier_id: str) -> _Record:
        """Look up a supplier's country and the employee who is our contact for it."""
        return self._find("supplier", supplier_id)

    def get_product(self, product_id: str) -> _Record:
        """Look up a product's name, price and supplier."""
        return self._find("product", product_id)

    def get_customer(self, customer_id: str) -> _Record:
        """Look up a customer's surname and city."""
        return self._find("customer", customer_id)

    def get_order(self, order_id: str) -> _Record:
        """Look up an order's quantity, carrier, customer and product."""
        return self._find("order", order_id)

    def _find(self, table: str, key: str) -> _Record:
        record = self.tables[table].get(key.strip().upper())
        if record is None:
            raise ValueError(f"there is no {table} with the id {key}")
        return record
