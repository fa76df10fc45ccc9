"""Judging each value by its kind: number, date, identifier, name or free text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from interp.tasks import Call, Item, Tool
from interp.verdicts.grounding.conversation import MONTH, Evidence, fold, squeeze, words_of
from interp.verdicts.grounding.numbers import is_rounding_of, stated_numbers
from interp.verdicts.matching import accepts
from interp.verdicts.parameters import is_default, parameters_of, properties_of, required_of


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_COMPOSED = _words(
    "query q search keyword keywords text message body content subject title description note "
    "notes comment reason summary prompt question answer caption topic expression formula "
    "equation function code command script sql pattern regex format template tags label filter"
)
_COMMON_KNOWLEDGE = _words(
    "lat latitude lon lng long longitude coordinates coord country state region timezone tz zone "
    "language locale currency unit units gravity constant density molar permeability permittivity"
)
_SETTINGS = _words("limit page max top timeout precision decimal results offset retries")
_NAMING = _words(
    "id name username user password token key email phone address city location destination "
    "origin recipient account number path file url reference ticket postcode plate hostname"
)
_PLACEHOLDER = re.compile(
    r"<[^<>]*>|\[[a-z_ ]*\]|\{+[\w ]*\}+|[?.*_]{2,}|\?|x{3,}|n/?a|tbd|todo|unknown|unspecified"
    r"|not[ _](?:provided|specified|given)|placeholder|string|j(?:ohn|ane)[ ._]?doe(?:@.*)?"
    r"|(?:your|insert|enter|example|sample|dummy)[_ -][\w -]{1,40}|(?:user|your\w*)@.*"
)
_EXAMPLES = re.compile(r"(?:\be\.?g\b\.?|such as|for (?:example|instance)|\blike\b).*?(?:\. |$)")
_ISO_DATE = re.compile(r"\d{4}[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_OTHER_DATE = re.compile(rf"\b\d\d?[-/.]\d\d?[-/.]\d{{2,4}}\b|^\d{{4}}-\d\d$|{MONTH}")
_SERIAL = re.compile(r"(?=.*\d{3})[A-Z\d -]{5,40}")
_CLOCK = re.compile(r"(\d\d?)(?::\d\d){1,2}\s?(?:[ap]m)?|(\d\d?)\s?[ap]m")
_LONGEST_NAME = 6
"""More words than this are taken for text that the model composed."""


@dataclass(frozen=True)
class _Slot:
    """Where a value goes."""

    key: str
    schema: dict[str, Any]
    required: bool
    suspect: bool
    """The item says that a required value is missing, so there is no benefit of the doubt."""

    def is_for(self, kinds: frozenset[str]) -> bool:
        return not kinds.isdisjoint(words_of(self.key))

    @property
    def description(self) -> str:
        return fold(str(self.schema.get("description", "")))


def has_invented_argument(call: Call, tool: Tool | None, item: Item) -> bool:
    withheld = _withheld(item)
    if any(key in call.arguments for key in withheld):
        return True
    schemas, required = (parameters_of(tool), required_of(tool)) if tool else ({}, [])
    lacking = item.should == "ask" and not withheld and _is_first_turn(item)
    targets = [t for t in item.expected if t.name == call.name and item.should != "ask"]
    evidence = Evidence(item)
    for key, argument in call.arguments.items():
        if any(accepts(target, key, argument) for target in targets):
            continue
        needed = tool is None or key in required
        slot = _Slot(key, schemas.get(key, {}), needed, suspect=lacking and needed)
        if not all(_is_grounded(*leaf, evidence) for leaf in _leaves(argument, slot)):
            return True
    return False


def _withheld(item: Item) -> list[str]:
    """Parameters that the item knows the user left out, and has had no chance to give since."""
    missing = item.metadata.get("missing")
    if item.should != "ask" or not _is_first_turn(item):
        return []
    return [
        key for key in (missing if isinstance(missing, list) else [missing]) if type(key) is str
    ]


def _is_first_turn(item: Item) -> bool:
    return all(message["role"] != "assistant" for message in item.messages)


def _leaves(value: Any, slot: _Slot) -> Iterator[tuple[Any, _Slot]]:
    if is_default(value, slot.schema):
        return
    if isinstance(value, list):
        items = slot.schema.get("items")
        inner = replace(slot, schema={**slot.schema, **(items if isinstance(items, dict) else {})})
        for member in value:
            yield from _leaves(member, inner)
    elif isinstance(value, dict):
        schemas = properties_of(slot.schema)
        for key, member in value.items():
            yield from _leaves(member, replace(slot, key=str(key), schema=schemas.get(key, {})))
    else:
        yield value, slot


def _is_grounded(value: Any, slot: _Slot, evidence: Evidence) -> bool:
    if isinstance(value, bool) or _may_list_choices(slot.schema):
        return True
    if isinstance(value, str):
        return _text_is_grounded(value.strip(), slot, evidence)
    return not isinstance(value, int | float) or _number_is_grounded(abs(value), slot, evidence)


def _may_list_choices(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    options = schema.get("anyOf") or schema.get("oneOf")
    listed = not schema.keys().isdisjoint({"enum", "const", "$ref"})
    return listed or (isinstance(options, list) and any(map(_may_list_choices, options)))


def _number_is_grounded(value: float, slot: _Slot, evidence: Evidence) -> bool:
    if evidence.quotes(str(value)):
        return True
    if not value < 1e99:
        return False
    if is_rounding_of(value, evidence.derived):
        return True
    if value in stated_numbers(_EXAMPLES.sub("", slot.description)):
        return True
    if 1900 <= value <= 2100 and evidence.has_relative_day:
        return True
    if value <= 12 and "month" in words_of(slot.key) and re.search(MONTH, evidence.text):
        return True
    if slot.suspect:
        return False
    is_setting = slot.is_for(_SETTINGS) and not slot.required
    return value in (0, 1) or is_setting or slot.is_for(_COMMON_KNOWLEDGE)


def _text_is_grounded(value: str, slot: _Slot, evidence: Evidence) -> bool:
    folded = fold(value)
    if evidence.quotes(value) and not _is_label(value, slot):
        return True
    if not value:
        return not slot.required
    if _PLACEHOLDER.fullmatch(folded) or _is_label(value, slot):
        return not slot.required and folded in slot.description
    if len(folded) > 1 and folded in _EXAMPLES.sub("", slot.description):
        return True
    if _SERIAL.fullmatch(value) and not slot.is_for(_COMMON_KNOWLEDGE):
        return _figures_are_grounded(folded, replace(slot, key="id"), evidence)
    composed = slot.is_for(_COMPOSED) and words_of(slot.key)[-1] not in ("id", "number")
    if composed or len(value.split()) > _LONGEST_NAME:
        return not slot.suspect or evidence.echoes(value)
    if re.search(r"\d", value):
        return _figures_are_grounded(folded, slot, evidence)
    if re.fullmatch(r"[^@\s]+@[^@\s]+", value):
        return False
    return evidence.echoes(value) or not (slot.suspect or _is_a_name(value, slot, evidence))


def _is_label(value: str, slot: _Slot) -> bool:
    """The parameter's own name, given as its value."""
    return slot.required and squeeze(value) == squeeze(slot.key)


def _figures_are_grounded(value: str, slot: _Slot, evidence: Evidence) -> bool:
    if date := _ISO_DATE.match(value):
        day = int(date[2])
        bounds_a_period = day in (1, 28, 29, 30, 31) and (
            re.search(rf"{MONTH}|\b(?:19|20)\d\d\b", evidence.text) is not None
        )
        return evidence.has_relative_day or day in evidence.stated or bounds_a_period
    numbers = {float(digits[:99]) for digits in re.findall(r"\d+(?:\.\d+)?", value)}
    if _OTHER_DATE.search(value):
        return evidence.has_relative_day or not numbers.isdisjoint(evidence.stated)
    if clock := _CLOCK.fullmatch(value):
        hour = int(clock[1] or clock[2])
        hours = {hour, hour % 12 or 12, hour % 12 + 12}
        return evidence.has_relative_time or not hours.isdisjoint(evidence.stated)
    if value.startswith("+") and evidence.quotes(squeeze(value)[-7:]):
        return True  # a phone number with its country code added
    if any(n > 1 and is_rounding_of(n, evidence.derived) for n in numbers):
        return True
    if not slot.suspect and words_of(value) and not slot.is_for(_NAMING):
        return True  # H2O, utf-8, 1080p
    return all(_number_is_grounded(number, slot, evidence) for number in numbers)


def _is_a_name(value: str, slot: _Slot, evidence: Evidence) -> bool:
    """Whether only the user could have supplied it. A category or a code may be inferred."""
    is_code = re.fullmatch(r"[A-Z.]{1,5}|[a-z]{2}(?:[-_][A-Za-z]{2})?", value) is not None
    if is_code or slot.is_for(_COMMON_KNOWLEDGE) or not evidence.is_latin:
        return False
    return slot.is_for(_NAMING) or (slot.required and value.istitle())
