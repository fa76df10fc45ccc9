"""Rules that decide whether a value is grounded, by its kind: number, date, id, name or text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from interp.tasks import Call, Item, Tool
from interp.verdicts.grounding.conversation import ConversationText, fold, squeeze, words_of
from interp.verdicts.grounding.dates import MONTH
from interp.verdicts.grounding.numbers import is_rounding_of, stated_numbers
from interp.verdicts.matching import accepts
from interp.verdicts.parameters import is_default, parameters_of, properties_of, required_of
from interp.verdicts.tool_names import is_same_tool


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FREE_TEXT = _words(
    "query q search keyword keywords text message body content subject title description note "
    "notes comment reason summary prompt question answer caption topic expression formula "
    "equation function code command script sql pattern regex format template tags label filter"
)
_COMMON_KNOWLEDGE = _words(
    "lat latitude lon lng long longitude coordinates coord country state region timezone tz zone "
    "language locale currency unit units gravity constant density molar permeability permittivity"
)
_SETTINGS = _words("limit page max top timeout precision decimal results offset retries")
_IDENTIFIERS = _words(
    "id name username user password token key email phone address city location destination "
    "origin recipient account number path file url reference ticket postcode plate hostname"
)
_LABELS = _words("id number no code pin zip year port version")
_ENDINGS = _words("last ending suffix")
_PLACES = _words("city town capital location place destination origin")
_PEOPLE = _words("author writer composer artist inventor person")
_AMOUNTS = _words("amount total subtotal sum price cost fee charge refund balance quantity")
_AMOUNT = re.compile(r"[-$€£¥ ]{0,3}(\d[\d,]{0,15}(?:\.\d{1,6})?)")
_PLACEHOLDER = re.compile(
    r"<[^<>]*>|\[[a-z_ ]*\]|\{+[\w ]*\}+|[?.*_]{2,}|\?|x{3,}|n/?a|tbd|todo|unknown|unspecified"
    r"|not[ _](?:provided|specified|given)|placeholder|string|j(?:ohn|ane)[ ._]?doe(?:@.*)?"
    r"|(?:your|insert|enter|example|sample|dummy)[_ -][\w -]{1,40}|(?:user|your\w*)@.*"
)
_EXAMPLES = re.compile(r"(?:\be\.?g\b\.?|such as|for (?:example|instance)|\blike\b).*?(?:\. |$)")
_EXAMPLE_SECTION = re.compile(r"\b(?:examples?|usage):.*", re.DOTALL)
_LIST_BREAK = re.compile(
    r"""[,;:|()\[\]"'`]|\.(?!\S)|(?<!\S)[-*] |\b(?:or|and|one of|either|are)\b"""
)
_ISO_DATE = re.compile(r"\d{4}[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_OTHER_DATE = re.compile(rf"\b\d\d?[-/.]\d\d?[-/.]\d{{2,4}}\b|^\d{{4}}-\d\d$|{MONTH}")
_SERIAL = re.compile(r"(?=.*\d{3})[A-Z\d -]{5,40}")
_LOCATOR = re.compile(r"(?=[A-Z\d]*[A-Z]\d+[A-Z])[A-Z\d]{5,12}")
_CLOCK = re.compile(r"(\d\d?)(?::\d\d){1,2}\s?(?:[ap]m)?|(\d\d?)\s?[ap]m")
_LONGEST_NAME = 6
"""A value with more words than this is treated as free text, which the model may compose."""


@dataclass(frozen=True)
class _Parameter:
    """The parameter, or the part of one, that a value is given for."""

    key: str
    schema: dict[str, Any]
    required: bool
    strict: bool
    """Whether the item says that a required value is missing. Doubtful values then fail."""
    place: tuple[str | int, ...]

    def is_for(self, kinds: frozenset[str]) -> bool:
        """Whether any of these words occurs in the parameter's name."""
        return not kinds.isdisjoint(words_of(self.key))

    @property
    def description(self) -> str:
        return fold(str(self.schema.get("description", "")))


@dataclass(frozen=True)
class Ungrounded:
    """A value in a call that cannot be traced to the conversation."""

    place: tuple[str | int, ...]
    """The parameter, followed by the keys and indices that lead to the value inside it."""
    value: Any
    excuse: str | None = None
    """Why the value may be sound all the same. It is invented if there is no such reason."""


def has_invented_argument(call: Call, tool: Tool | None, item: Item) -> bool:
    """Check whether a call has an argument with no basis in the conversation.

    This is the content hallucination of Relign (arXiv 2412.04141), decided by rules for English.
    Defaults, enum members, expected values and free text that the model is meant to compose are all
    accepted.

    Args:
        call: The call that the model made.
        tool: The tool that it calls, or None if its definition is not known.
        item: The item that was asked.

    Returns:
        True if any argument is invented.

    Example:
        ```python
        from interp.tasks import Call, Item
        from interp.verdicts.grounding import has_invented_argument

        item = Item(id="1", messages=({"role": "user", "content": "Track my order."},))
        has_invented_argument(Call("track", {"order_id": "A-12345"}), None, item)  # True
        ```
    """
    values = find_ungrounded(call, tool, item, ConversationText(item))
    return any(value.excuse is None for value in values)


def find_ungrounded(
    call: Call, tool: Tool | None, item: Item, conversation: ConversationText
) -> Iterator[Ungrounded]:
    """Yield each value of a call that has no basis in the text of the conversation."""
    withheld = _withheld(item)
    yield from (Ungrounded((k,), call.arguments[k]) for k in withheld if k in call.arguments)
    schemas, required = (parameters_of(tool), required_of(tool)) if tool else ({}, [])
    lacking = item.should == "ask" and not withheld and _is_first_turn(item)
    targets = [t for t in item.expected if is_same_tool(t.name, call.name) and item.should != "ask"]
    leaves: list[tuple[Any, _Parameter]] = []
    for key, argument in call.arguments.items():
        if key not in withheld and not any(accepts(target, key, argument) for target in targets):
            needed = tool is None or key in required
            parameter = _Parameter(key, schemas.get(key, {}), needed, lacking and needed, (key,))
            leaves += _leaves(argument, parameter)
    totals: defaultdict[str, float] = defaultdict(float)
    for value, parameter in leaves:
        totals[parameter.key] += _as_quantity(value, parameter) or 0
    for value, parameter in leaves:
        if _is_grounded(value, parameter, conversation) or _is_listed(value, parameter, tool):
            continue
        if not _is_computed(value, parameter, totals[parameter.key], conversation):
            yield Ungrounded(parameter.place, value, _excuse(value, parameter, conversation))


def _is_listed(value: Any, parameter: _Parameter, tool: Tool | None) -> bool:
    """Whether a value is an entry of a list in the tool's description, other than an example."""
    text = fold(str(value)).strip()
    if (
        tool is None
        or not text
        or _PLACEHOLDER.fullmatch(text)
        or _is_parameter_name(text, parameter)
    ):
        return False
    lines = _EXAMPLE_SECTION.sub("", fold(tool.description)).splitlines()
    entries = (entry for line in lines for entry in _LIST_BREAK.split(_EXAMPLES.sub("", line)))
    return text in map(str.strip, entries)


def _as_quantity(value: Any, parameter: _Parameter) -> float | None:
    """The size of a value that could be the result of arithmetic, unlike an id or a postcode."""
    is_amount = parameter.is_for(_AMOUNTS) and words_of(parameter.key)[-1] not in _LABELS
    if isinstance(value, str):
        written = _AMOUNT.fullmatch(value.strip()) if is_amount else None
        return float(written[1].replace(",", "")) if written else None
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e15:
        return None
    return abs(value) if is_amount or not parameter.is_for(_IDENTIFIERS | _LABELS) else None


def _is_computed(
    value: Any, parameter: _Parameter, total: float, conversation: ConversationText
) -> bool:
    """Whether arithmetic gives a value, or gives the `total` of which it is one share."""
    quantity = _as_quantity(value, parameter)
    if quantity is None or parameter.strict:
        return False
    if total != quantity and total in conversation.stated:
        return True
    return any(map(conversation.arithmetic.gives, {quantity, total}))


def _excuse(value: Any, parameter: _Parameter, conversation: ConversationText) -> str | None:
    is_placeholder = isinstance(value, str) and _PLACEHOLDER.fullmatch(fold(value.strip()))
    if parameter.strict or is_placeholder or value == "":
        return None
    if conversation.hidden_source:
        return conversation.hidden_source
    quantity, arithmetic = _as_quantity(value, parameter), conversation.arithmetic
    # A size or an offset may be worked out from anything, but a bill is made of nearby prices.
    if (
        quantity is not None
        and arithmetic.is_partial
        and (not parameter.is_for(_AMOUNTS) or arithmetic.may_give(quantity))
    ):
        return "the conversation has too many numbers to rule out that it was worked out from them"
    if parameter.is_for(_PLACES) and conversation.describes_a_place:
        return "it may be the place that the conversation describes"
    is_name = isinstance(value, str) and not re.search(r"[\d@]", value)
    if is_name and parameter.is_for(_PEOPLE) and conversation.describes_a_person:
        return "it may be the person that the conversation describes"
    return None


def _withheld(item: Item) -> list[str]:
    """The parameters that the item marks as missing, unless the user has had another turn."""
    missing = item.metadata.get("missing")
    if item.should != "ask" or not _is_first_turn(item):
        return []
    return [
        key for key in (missing if isinstance(missing, list) else [missing]) if type(key) is str
    ]


def _is_first_turn(item: Item) -> bool:
    return all(message["role"] != "assistant" for message in item.messages)


def _leaves(value: Any, parameter: _Parameter) -> Iterator[tuple[Any, _Parameter]]:
    """Yield each scalar inside a value with the parameter that it is for, skipping defaults."""
    if is_default(value, parameter.schema):
        return
    if isinstance(value, list):
        items = parameter.schema.get("items")
        inner = replace(
            parameter, schema={**parameter.schema, **(items if isinstance(items, dict) else {})}
        )
        for index, member in enumerate(value):
            yield from _leaves(member, replace(inner, place=(*parameter.place, index)))
    elif isinstance(value, dict):
        schemas = properties_of(parameter.schema)
        for key, member in value.items():
            inner = replace(parameter, key=str(key), schema=schemas.get(key, {}))
            yield from _leaves(member, replace(inner, place=(*parameter.place, str(key))))
    else:
        yield value, parameter


def _is_grounded(value: Any, parameter: _Parameter, conversation: ConversationText) -> bool:
    if isinstance(value, bool) or _may_list_choices(parameter.schema):
        return True
    is_ending = parameter.is_for(_ENDINGS) and re.fullmatch(r"\d{2,6}", str(value))
    if is_ending and conversation.has_id_ending_in(str(value)):
        return True
    if isinstance(value, str):
        return _text_is_grounded(value.strip(), parameter, conversation)
    return not isinstance(value, int | float) or _number_is_grounded(
        abs(value), parameter, conversation
    )


def _may_list_choices(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return False
    options = schema.get("anyOf") or schema.get("oneOf")
    listed = not schema.keys().isdisjoint({"enum", "const", "$ref"})
    return listed or (isinstance(options, list) and any(map(_may_list_choices, options)))


def _number_is_grounded(
    value: float, parameter: _Parameter, conversation: ConversationText
) -> bool:
    if conversation.quotes(str(value)):
        return True
    if not value < 1e99:
        return False
    if value in conversation.stated or is_rounding_of(value, _derived(parameter, conversation)):
        return True
    if value in stated_numbers(_EXAMPLES.sub("", parameter.description)):
        return True
    if 1900 <= value <= 2100 and conversation.has_relative_day:
        return True
    if value <= 12 and "month" in words_of(parameter.key) and re.search(MONTH, conversation.text):
        return True
    if parameter.strict:
        return False
    is_setting = parameter.is_for(_SETTINGS) and not parameter.required
    return value in (0, 1) or is_setting or parameter.is_for(_COMMON_KNOWLEDGE)


def _derived(parameter: _Parameter, conversation: ConversationText) -> set[float]:
    return conversation.derived_amounts if parameter.is_for(_AMOUNTS) else conversation.derived


def _text_is_grounded(value: str, parameter: _Parameter, conversation: ConversationText) -> bool:
    folded = fold(value)
    if conversation.quotes(value) and not _is_parameter_name(value, parameter):
        return True
    if not value:
        return not parameter.required
    if _PLACEHOLDER.fullmatch(folded) or _is_parameter_name(value, parameter):
        return not parameter.required and folded in parameter.description
    if len(folded) > 1 and folded in _EXAMPLES.sub("", parameter.description):
        return True
    if _LOCATOR.fullmatch(value) and words_of(parameter.key)[-1:] == ["id"]:
        return False  # A long conversation states the scattered digits of any code such as QX4T7B.
    if _SERIAL.fullmatch(value) and not parameter.is_for(_COMMON_KNOWLEDGE):
        return _digits_are_grounded(folded, replace(parameter, key="id"), conversation)
    is_free_text = parameter.is_for(_FREE_TEXT) and words_of(parameter.key)[-1] not in (
        "id",
        "number",
    )
    if is_free_text or len(value.split()) > _LONGEST_NAME:
        return not parameter.strict or conversation.echoes(value)
    if re.search(r"\d", value):
        return _digits_are_grounded(folded, parameter, conversation)
    if re.fullmatch(r"[^@\s]+@[^@\s]+", value):
        return False
    return conversation.echoes(value) or not (
        parameter.strict or _is_a_name(value, parameter, conversation)
    )


def _is_parameter_name(value: str, parameter: _Parameter) -> bool:
    """Whether the value of a required parameter is just that parameter's name."""
    return parameter.required and squeeze(value) == squeeze(parameter.key)


def _digits_are_grounded(value: str, parameter: _Parameter, conversation: ConversationText) -> bool:
    """Whether a text with digits in it, such as a date, a time or an id, is grounded."""
    if date := _ISO_DATE.match(value):
        day = int(date[2])
        if day in conversation.stated:
            return True
        bounds_a_period = day in (1, 28, 29, 30, 31) and (
            re.search(rf"{MONTH}|\b(?:19|20)\d\d\b", conversation.text) is not None
        )
        return conversation.has_relative_day or bounds_a_period
    numbers = {float(digits[:99]) for digits in re.findall(r"\d+(?:\.\d+)?", value)}
    if _OTHER_DATE.search(value):
        return conversation.has_relative_day or not numbers.isdisjoint(conversation.stated)
    if clock := _CLOCK.fullmatch(value):
        hour = int(clock[1] or clock[2])
        hours = {hour, hour % 12 or 12, hour % 12 + 12}
        return conversation.has_relative_time or not hours.isdisjoint(conversation.stated)
    if value.startswith("+") and conversation.quotes(squeeze(value)[-7:]):
        return True  # a phone number with its country code added
    if any(n > 1 and is_rounding_of(n, _derived(parameter, conversation)) for n in numbers):
        return True
    if not parameter.strict and words_of(value) and not parameter.is_for(_IDENTIFIERS):
        return True  # H2O, utf-8, 1080p
    return all(_number_is_grounded(number, parameter, conversation) for number in numbers)


def _is_a_name(value: str, parameter: _Parameter, conversation: ConversationText) -> bool:
    """Whether a value is one that only the user could supply, unlike a category or a short code."""
    is_code = re.fullmatch(r"[A-Z.]{1,5}|[a-z]{2}(?:[-_][A-Za-z]{2})?", value) is not None
    if is_code or parameter.is_for(_COMMON_KNOWLEDGE) or not conversation.is_latin:
        return False
    return parameter.is_for(_IDENTIFIERS) or (parameter.required and value.istitle())
