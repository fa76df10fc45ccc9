"""The text of a conversation, indexed so that an argument's value can be looked up in it."""

import re
import unicodedata
from functools import cached_property, lru_cache

from interp.tasks import Item
from interp.tasks.readers.messages import has_unreadable_media
from interp.verdicts.grounding.arithmetic import Arithmetic
from interp.verdicts.grounding.numbers import MOST_TO_COMBINE, derived_numbers, stated_numbers

_RELATIVE_DAY = re.compile(
    r"\b(?:today|tonight|tomorrow|yesterday|now|current|latest|recent|ago\b|week|fortnight|month"
    r"|year|annual|quarter|q[1-4]\b|decade|days?\b|nights?\b|hours?\b|minutes?\b|christmas|easter"
    r"|halloween|thanksgiving|valentine|spring|summer|autumn|winter|season"
    r"|this (?:morning|afternoon|evening)|(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
)
_RELATIVE_TIME = re.compile(
    r"\b(?:now|noon|midday|midnight|morning|afternoon|evening|night|tonight|lunch|dinner|breakfast"
    r"|hours?|minutes?|half past|quarter|utc|gmt|[ecmp][sd]t)\b"
)
_FREE_CHOICE = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(?:make up|invent|you (?:pick|choose|decide))\b"
    r"|\b(?:made.up|fictional|fictitious|of your choice|of your choosing|surprise me"
    r"|any \w++ you (?:like|want))\b"
)
_DESCRIBED_PLACE = re.compile(
    r"\b(?:capital (?:city )?of|(?:largest|biggest) (?:city|town)|birthplace of)\b|'s capital\b"
    # "Nearest" and "cheapest" are left out, because general knowledge cannot settle them.
    r"|\b(?:(?:old|larg|bigg|small|high|low|tall|long|deep)est|most popul\w+|\w+ernmost)"
    r" (?:\w+ ){0,2}(?:city|town|capital|port|island|lake|mountain|river) (?:in|of|on) (?!my|our)"
)
_DESCRIBED_PERSON = re.compile(
    r"\b(?:(?:author|composer|painter|inventor|discoverer) of|who (?:wrote|composed|painted))"
    r" (?:the )?[\"']?[A-Z][a-z]"
)
_LINKING_WORDS = frozenset({"the", "of", "and", "a", "an", "in", "on", "for", "to", "at", "my"})
_STEM = 4
_RECENT_REQUESTS = 2
_CACHED_TURNS = 2048


def fold(text: str) -> str:
    """The text in lower case and without accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text)
    return "".join(c for c in letters if not unicodedata.combining(c)).casefold()


def words_of(text: str) -> list[str]:
    """The words that carry meaning, with camelCase and snake_case taken apart."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return [word for word in re.findall(r"[^\W\d_]+", fold(spaced)) if word not in _LINKING_WORDS]


def squeeze(text: str) -> str:
    """Keep only the letters and digits, in lower case, so that AB-12 equals ab12."""
    return re.sub(r"[\W_]+", "", fold(text))


# Every reply of a log is judged with the turns before it, so each turn is read many times.
_folded_turn = lru_cache(_CACHED_TURNS)(fold)
_squeezed_turn = lru_cache(_CACHED_TURNS)(squeeze)


@lru_cache(_CACHED_TURNS)
def _numbers_in_turn(text: str) -> frozenset[float]:
    return frozenset(stated_numbers(_folded_turn(text)))


class ConversationText:
    """The text of every turn so far, including tool results.

    The arguments of the model's earlier calls are left out, so that one invention cannot ground
    another.
    """

    def __init__(self, item: Item) -> None:
        self._messages = item.messages
        self._turns = [str(turn.get("content") or "") for turn in item.messages]

    @cached_property
    def text(self) -> str:
        """The whole text, in lower case and without accents."""
        return "\n".join(map(_folded_turn, self._turns))

    @cached_property
    def stated(self) -> set[float]:
        """The numbers that the text states."""
        return set().union(*map(_numbers_in_turn, self._turns))

    @cached_property
    def derived(self) -> set[float]:
        """The stated numbers, and those that follow from them in one step."""
        return derived_numbers(self.text, self.stated)

    @cached_property
    def derived_amounts(self) -> set[float]:
        """Like `derived`, for a sum of money or a quantity.

        Among many numbers, some conversion of one gives nearly any value. So only the numbers of
        the user's last turns are then converted, and the rest only to cents.
        """
        if len(self.stated) <= MOST_TO_COMBINE:
            return self.derived
        requests = [str(m.get("content") or "") for m in self._messages if m["role"] == "user"]
        recent = "\n".join(map(_folded_turn, requests[-_RECENT_REQUESTS:]))
        cents = {number * 100 for number in self.stated}
        return self.stated | cents | derived_numbers(recent, stated_numbers(recent))

    @cached_property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic(self.text)

    @cached_property
    def hidden_source(self) -> str | None:
        """Why a value may be sound although the text lacks it, or None if it cannot be."""
        if has_unreadable_media(self._messages):
            return "it may come from an image or other content that the log does not hold as text"
        requests = [turn.get("content") for turn in self._messages if turn["role"] == "user"]
        if not requests:
            return "the log does not hold the user's request"
        if _FREE_CHOICE.search(fold(str(requests[-1]))):
            return "the user left a choice to the model"
        return None

    @cached_property
    def describes_a_place(self) -> bool:
        """Whether a place is given by a description, such as "the capital of Peru"."""
        return _DESCRIBED_PLACE.search(self.text) is not None

    @cached_property
    def describes_a_person(self) -> bool:
        """Whether a person is given by a well-known work, as in "the author of Dracula"."""
        return _DESCRIBED_PERSON.search(self._original) is not None

    @cached_property
    def has_relative_day(self) -> bool:
        return _RELATIVE_DAY.search(self.text) is not None

    @cached_property
    def has_relative_time(self) -> bool:
        return _RELATIVE_TIME.search(self.text) is not None

    @cached_property
    def is_latin(self) -> bool:
        """Whether the script is Latin or Greek. If it is not, an argument may be a translation."""
        return re.search(r"[^\W\d\x00-\u03ff]", self.text) is None

    def quotes(self, value: str) -> bool:
        """Whether the value occurs in the text, ignoring case and punctuation."""
        squeezed = squeeze(value)
        latest_first = reversed(self._turns)
        if len(squeezed) > _STEM:
            return any(squeezed in turn for turn in map(_squeezed_turn, latest_first))
        plain = fold(value).strip()
        word = re.compile(rf"(?<!\w){re.escape(plain)}(?!\w)")
        turns = map(_folded_turn, latest_first)
        return bool(plain) and any(plain in turn and word.search(turn) for turn in turns)

    def has_id_ending_in(self, digits: str) -> bool:
        """Whether some number or id in the text ends with these digits."""
        return re.search(rf"{re.escape(digits)}(?![^\W_])", self.text) is not None

    def echoes(self, value: str) -> bool:
        """Whether the value shares a word's stem with the text, or one abbreviates the other."""
        words = words_of(value)
        initials = "".join(word[0] for word in words)
        if any(initials[:n] in self._capitals for n in (2, 3, 4)):
            return True
        if any(2 <= len(w) <= _STEM and w in self._initials for w in words if w.upper() in value):
            return True
        return any(word[:_STEM] in self._stems for word in words)

    @cached_property
    def _original(self) -> str:
        return "\n".join(self._turns)

    @cached_property
    def _stems(self) -> set[str]:
        return {word[:n] for word in words_of(self._original) for n in (3, _STEM)}

    @cached_property
    def _capitals(self) -> set[str]:
        acronyms = re.findall(r"\b[A-Z]{2,5}\b", self._original.replace(".", ""))
        return {acronym[:n].lower() for acronym in acronyms for n in (2, 3, 4)}

    @cached_property
    def _initials(self) -> str:
        return "".join(re.findall(r"\b[A-Z]", self._original)).lower()
