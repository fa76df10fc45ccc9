"""Reduces English text to the stems of its content words, and tells English from other text."""

import re

_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after all already also am an and any are as at be because been before being both
        but by can could currently did do does each for from had has have he her here him his how i
        if in into is it its just may me might more my no not now of on one only or our out per
        please she should since so some still than that the their them then there these they this
        those to too up us very was we were what when where which while who why will with would yes
        you your""",
    )
)
# Common words of other languages in the Latin script that are not also English words.
_FOREIGN_WORDS = frozenset(
    re.findall(
        r"\w+",
        """el la los las es está que una por para su sido le les est et une vous votre été pas je du
        der das und ist nicht ich sie ihr ihre wurde ein eine il è di che non sono stato stata não
        uma foi sua seu você het een uw niet van och är det jest nie się bir ve için yang dan anda
        de en""",
    )
)
_LETTERS = re.compile(r"[^\W\d_]+")
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u036f\u1e00-\u1eff]{1,4}")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|(?<!s)s|e)$")
_STEM_LENGTH = 6


def list_words(text: str) -> list[str]:
    """The words of a text in lower case, with camelCase and snake_case taken apart."""
    return _LETTERS.findall(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def stem(word: str) -> str:
    """One form for "cancel", "cancelled" and "cancellation", or for "copy" and "copied"."""
    base = _ENDING.sub("", re.sub(r"(?<=\w\w)ie[ds]$", "y", word))
    return re.sub(r"(?<=\w\w)(\w)\1$", r"\1", base)[:_STEM_LENGTH]


def stems_of(text: str) -> set[str]:
    """The stems of the words that carry meaning."""
    return {stem(word) for word in {*list_words(text)} - _FUNCTION_WORDS if len(word) > 1}


def is_english(text: str) -> bool:
    """Whether a text is English. One that is too short to tell counts as English."""
    words = text.split()
    english = sum(word.lower() in _FUNCTION_WORDS for word in words)
    # Capitals are kept, so that a name such as Los Angeles does not count.
    foreign = sum(word in _FOREIGN_WORDS for word in words) + len(_OTHER_SCRIPT.findall(text))
    return foreign <= max(english, len(words) / 10)
