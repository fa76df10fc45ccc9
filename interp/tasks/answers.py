"""Whether a reply gives a known answer."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

_Token = str | Decimal

# Digits glued to a letter on their left (R204, H2O) are part of a word, and "3-4" has no minus.
_NUMBER = r"(?:(?<![\w)])-)?(?<!\w)(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+"
_TOKEN = re.compile(rf"({_NUMBER})|[^\W_]+")
_ONLY_A_NUMBER = re.compile(rf"\$?(?:{_NUMBER})")
_MARKED_ANSWER = re.compile(
    r"(?:\\boxed\{|<answer>|(?m:^####(?=[ $-]{0,3}[\d,.]{1,40}\s{0,3}$))|\banswer(?: is:?|:))"
    rf"[\s*$]{{0,8}}({_NUMBER})(?![\d.,]{{0,40}} ?[-+*/x=\N{{MULTIPLICATION SIGN}}] ?\(?\d)"
)
_ARTICLES = frozenset({"a", "an", "the"})
_NUMBER_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    *("nineteen", "twenty"),
)


def score_answer(text: str, answers: Sequence[str]) -> bool:
    """Whether the text gives one of the answers, as whole words and with numbers as numbers.

    Where every answer is a number, only the text's final number counts, since working shows
    many. One that is marked (`\\boxed{}`, `####`, `<answer>`, "the answer is") goes before it.
    """
    if _are_numbers(answers):
        return [_final_number(text)] in [_tokens(answer) for answer in answers]
    said = _tokens(text)
    return any(_contains(said, _without_leading_article(_tokens(answer))) for answer in answers)


def answer_f1(text: str, answers: Sequence[str]) -> float:
    """The best word overlap with any answer, articles aside. A number is right or wrong."""
    if _are_numbers(answers):
        return float(score_answer(text, answers))
    said = _bag(text)
    return max((_f1(said, _bag(answer)) for answer in answers), default=0.0)


def _fold(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.replace("\N{MINUS SIGN}", "-").casefold())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return plain.replace("{,}", ",").replace("-$", "-")


def _number(text: str) -> Decimal:
    return Decimal(text.replace(",", ""))


def _tokens(text: str) -> list[_Token]:
    return [_number(m[1]) if m[1] else m[0] for m in _TOKEN.finditer(_fold(text))]


def _are_numbers(answers: Sequence[str]) -> bool:
    return bool(answers) and all(_ONLY_A_NUMBER.fullmatch(_fold(a).strip()) for a in answers)


def _final_number(text: str) -> Decimal | None:
    if marked := _MARKED_ANSWER.findall(_fold(text)):
        return _number(marked[-1])
    tokens = _tokens(text)
    in_digits = [token for token in tokens if isinstance(token, Decimal)]
    in_words = [Decimal(_NUMBER_WORDS.index(token)) for token in tokens if token in _NUMBER_WORDS]
    return next(reversed(in_digits or in_words), None)


def _without_leading_article(tokens: list[_Token]) -> list[_Token]:
    return tokens[1:] if len(tokens) > 1 and tokens[0] in _ARTICLES else tokens


def _contains(said: list[_Token], wanted: list[_Token]) -> bool:
    size = len(wanted)
    return size > 0 and any(said[at : at + size] == wanted for at in range(len(said)))


def _bag(text: str) -> Counter[_Token]:
    tokens = _tokens(text)
    return Counter([token for token in tokens if token not in _ARTICLES] or tokens)


def _f1(said: Counter[_Token], wanted: Counter[_Token]) -> float:
    shared = (said & wanted).total()
    return 2 * shared / (said.total() + wanted.total()) if shared else 0.0
