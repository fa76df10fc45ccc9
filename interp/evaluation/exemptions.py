"""The tools and kinds of fault that a user has asked the judge to leave alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, get_args

from interp.errors import InterpError, check_choices
from interp.evaluation.schema import ExemptionsData
from interp.tasks import Item
from interp.verdicts import Fault
from interp.verdicts.tool_names import listed_in

EXEMPTION_KEYS = ("exempt_tools", "ignored_faults")
"""The keys of an item's metadata under which the judge looks for exemptions."""


@dataclass(frozen=True)
class Exemptions:
    """Names or patterns of tools whose calls are never faults, and kinds of fault that are off."""

    tools: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()

    @classmethod
    def of(cls, tools: Iterable[str] | None, faults: Iterable[str] | None) -> Self:
        """Check a user's arguments, and sort them so that their order makes no difference."""
        names = [tools] if isinstance(tools, str) else list(tools or ())
        for name in names:
            if not isinstance(name, str) or not name.strip():
                raise InterpError(
                    f"Cannot exempt the tool {name!r:.60}. Give its name, or a pattern like log_*."
                )
        kinds = check_choices("kind of fault", faults or (), get_args(Fault))
        return cls(tuple(sorted(set(names))), tuple(sorted(kinds)))

    def joined(self, stored: ExemptionsData) -> Self:
        tools, faults = stored.get("exempt_tools", []), stored.get("ignored_faults", [])
        return self.of([*self.tools, *tools], [*self.faults, *faults])

    def apply(self, item: Item) -> Item:
        """Add these exemptions to any that the item has."""
        added = {
            key: list(dict.fromkeys([*listed_in(item, key), *names]))
            for key, names in zip(EXEMPTION_KEYS, (self.tools, self.faults), strict=True)
            if names
        }
        return replace(item, metadata=item.metadata | added) if added else item

    def to_json(self) -> ExemptionsData:
        data: ExemptionsData = {}
        if self.tools:
            data["exempt_tools"] = list(self.tools)
        if self.faults:
            data["ignored_faults"] = list(self.faults)
        return data
