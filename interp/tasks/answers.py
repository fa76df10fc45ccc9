"""Checks whether the text of a reply gives a known answer."""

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
    r"""Check whether a reply gives one of the accepted answers.

    Case, accents and punctuation are ignored. Words must match whole, and numbers are compared by
    value, so "1,500" equals "1500.0".

    If every accepted answer is a number, only the reply's final answer counts, because its working
    contains many other numbers. The final answer is the last number marked with `\boxed{}`, `####`,
    `<answer>` or "the answer is". If none is marked, it is the last number in the text.

    Args:
        text: The text of the reply.
        answers: The accepted spellings of the answer.

    Returns:
        True if the reply gives any of the answers.

    Example:
        ```python
        from interp.tasks import score_answer

        score_answer("6 boxes of 7 make 42.", ["42"])  # True
        score_answer("42 less 2 leaves 40.", ["42"])  # False
        ```
    """
    if _are_numbers(answers):
        return [_final_number(text)] in [_tokens(answer) for answer in answers]
    reply_tokens = _tokens(text)
    return any(
        _contains(reply_tokens, _without_leading_article(_tokens(answer))) for answer in answers
    )


def answer_f1(text: str, answers: Sequence[str]) -> float:
    """Give a reply partial credit for the words that it shares with an accepted answer.

    The articles "a", "an" and "the" are ignored. An answer that is a number earns no partial
    credit: the score is 1 or 0, as `score_answer` decides.

    Args:
        text: The text of the reply.
        answers: The accepted spellings of the answer.

    Returns:
        The highest word-level F1 against any of the answers, from 0 to 1.

    Example:
        ```python
        from interp.tasks import answer_f1

        answer_f1("the Atlantic Ocean", ["Pacific Ocean"])  # 0.5
        ```
    """
    if _are_numbers(answers):
        return float(score_answer(text, answers))
    reply_tokens = _bag(text)
    return max((_f1(reply_tokens, _bag(answer)) for answer in answers), default=0.0)


def _fold(text: str) -> str:
    """The text in lower case, without accents, and with one spelling for minus signs."""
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


def _contains(reply_tokens: list[_Token], answer_tokens: list[_Token]) -> bool:
    size = len(answer_tokens)
    return size > 0 and any(
        reply_tokens[at : at + size] == answer_tokens for at in range(len(reply_tokens))
    )


def _bag(text: str) -> Counter[_Token]:
    tokens = _tokens(text)
    return Counter([token for token in tokens if token not in _ARTICLES] or tokens)


def _f1(reply_tokens: Counter[_Token], answer_tokens: Counter[_Token]) -> float:
    shared = (reply_tokens & answer_tokens).total()
    return 2 * shared / (reply_tokens.total() + answer_tokens.total()) if shared else 0.0
