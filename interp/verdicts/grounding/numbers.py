"""Finds the numbers that a text states, and those that follow from them in one step."""

import math
import re
from collections.abc import Collection, Iterator
from itertools import combinations

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_ORDINALS = (
    "zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth "
    "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {
    **{word: n for n, word in enumerate(_COUNTING.split())},
    **{word: n for n, word in enumerate(_ORDINALS.split())},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), start=2)},
    "thirtieth": 30,
}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1e3, "million": 1e6, "billion": 1e9}

# What a text must mention, and the factors by which its numbers may then be converted.
_CONVERSIONS = {
    r"%|percent|per cent|\bcents?\b|pence|\dc?m\b|\bc?m\b|met(?:er|re)|centur": (100,),
    r"[$€£]|dollar|euro|pound|\b(?:usd|eur|gbp)\b": (100,),
    r"kilo|milli|gram|lit(?:er|re)|met(?:er|re)|\bton|thousand|second|grand\b"
    r"|(?:\b|\d)(?:k|[km]?[gmlvwajsh]|[kmg]hz|[kmgt]b|kwh)\b": (1e3,),
    r"million|mega|micro|[µμ]|(?:\b|\d)(?:m|mn|u[fc]|mw|mhz)\b": (1e6,),
    r"billion|giga|nano|(?:\b|\d)(?:b|bn|n[mfc]|ghz)\b": (1e9,),
    r"trillion|tera|pico": (1e12,),
    r"byte|(?:\b|\d)[kmgt]i?b\b": (1024, 1024**2, 1024**3),
    r"hour|minute|second|(?:\b|\d)(?:h|hrs?|mins?|secs?)\b": (60, 3600, 24, 60_000),
    r"day|daily|night|week": (7, 24, 1440, 86_400),
    r"month|year|annual|quarter|decade": (12, 30, 52, 365, 10, 3),
    r"mile|\bmph\b|km": (1.609344, 1609.344, 3.6),
    r"f[eo]{2}t|\bft\b|inch|yard|\d['\"]": (12, 2.54, 0.3048, 30.48, 0.9144),
    r"pound|lbs?\b|ounce|oz\b|kg\b|gallon": (2.20462, 453.592, 28.3495, 16, 3.78541),
    r"diameter|radius|half|double|twice": (2,),
    r"degree|radian|°": (math.pi / 180,),
}
_IMPLIED = {
    r"\bhalf": (0.5, 6, 30),
    r"\bquarter": (0.25, 3, 4, 15, 90),
    r"\b(?:couple|pair|both|twice|double|squared?|semi|wife|husband|partner|binary)": (2,),
    r"\b(?:thrice|triple|cubed?)": (3,),
    r"\b(?:an?|next|last|past|this|per|every|each) (?:hour|day|week|month|year)": (1,),
    r"\b(?:hourly|daily|weekly|monthly|yearly|annual|tomorrow|today|tonight)": (1,),
    r"\bweek": (7,),
    r"\bmonth": (30,),
    r"\bpi\b|π": (math.pi / 2, math.pi, 2 * math.pi),
    r"\bfortnight": (2, 14),
    r"\bweekend": (2, 3),
    r"\bdecade": (10,),
    r"\bcentury": (100,),
    r"\b(?:noon|midday|midnight)": (12,),
    r"\b(?:max|full|all\b)": (100,),
    r"\b(?:coin|fair)\b": (0.5, 2),
    r"\b(?:die|dice)\b": (6, 1 / 6),
    r"\b(?:deck|cards?)\b": (52, 13, 4, 26),
}
_DIGITS = re.compile(r"\d++")
_DECIMAL = re.compile(r"(\d{0,30}\.?\d{1,30})(?:(?:e|\s?[x*\u00d7]\s?10\^)([-+]?\d{1,2}))?")
_THOUSANDS = re.compile(r"(?<=\d)[, _'](?=\d{3}(?!\d))")
_HEIGHT = re.compile(r"\b(\d) ?(?:ft|f[eo]{2}t|') ?(\d\d?)")
MOST_TO_COMBINE = 12
"""Sums and products of more numbers than this would explain nearly any value."""


def stated_numbers(text: str) -> set[float]:
    """The numbers in a lower-case text, whether in digits or in words. Signs are ignored."""
    numbers = {float(digits) for digits in _DIGITS.findall(text) if len(digits) < 100}
    european = re.sub(r"(?<=\d)\.(?=\d{3}(?!\d))", "", text).replace(",", ".")
    for spelling in (text, _THOUSANDS.sub("", text), european):
        numbers.update(float(f"{n}e{power or 0}") for n, power in _DECIMAL.findall(spelling))
    numbers.update(spelled_numbers(text))
    return numbers


def derived_numbers(text: str, stated: Collection[float]) -> set[float]:
    """The stated numbers, their unit conversions, and what arithmetic on two of them gives."""
    known = set(stated)
    for pattern, values in _IMPLIED.items():
        if re.search(pattern, text):
            known.update(values)
    derived = set(known)
    for pattern, factors in _CONVERSIONS.items():
        if re.search(pattern, text):
            derived.update(v for n in known for f in factors for v in (n * f, n / f))
    if re.search(r"\d\s?p\.?m\b|afternoon|evening|tonight", text):
        derived.update(n + 12 for n in known if n < 12)
    if re.search(r"°|degree|celsius|fahrenheit|kelvin", text):
        derived.update(abs(v) for n in known for v in (n * 1.8 + 32, (n - 32) / 1.8, n + 273.15))
    derived.update(12 * int(feet) + int(inches) for feet, inches in _HEIGHT.findall(text))
    if len(stated) <= MOST_TO_COMBINE:
        for low, high in combinations(sorted(n for n in stated if n), 2):
            derived.update((low + high, high - low, low * high, low / high, high / low))
    return derived


def is_rounding_of(value: float, candidates: Collection[float]) -> bool:
    """Whether the value equals one of the candidates, to the precision with which it is written."""
    if value == int(value):
        slack = min(0.5, value / 100)
    else:
        slack = min(value / 20, 10.0 ** -len(f"{value:.12f}".rstrip("0").partition(".")[2]))
    return any(math.isclose(value, candidate, abs_tol=slack) for candidate in candidates)


def spelled_numbers(text: str) -> Iterator[float]:
    total = group = 0.0
    for word in re.findall(r"[a-z]++|[\d,.;]", text):
        if word in _WORDS:
            yield _WORDS[word]
            group += _WORDS[word]
        elif word in _SCALES and group < 1e6:
            group = (group or 1) * _SCALES[word]
            if _SCALES[word] > 100:
                total, group = total + group, 0
        else:
            if word != "and":
                total = group = 0
            continue
        yield total + group
