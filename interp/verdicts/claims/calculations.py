"""Lists the results of the short calculations by which a reply may have reached a value."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, permutations

_LONGEST_LIST = 12
_MINUTES_ON_A_CLOCK = 720


def pair_sums(terms: Sequence[float]) -> Iterator[float]:
    """Yield the sum and the difference of any two terms."""
    for low, high in combinations(sorted(terms), 2):
        yield from (high + low, high - low)


def triple_sums(terms: Sequence[float]) -> Iterator[float]:
    """Yield what adding and subtracting any three terms gives."""
    for low, middle, high in combinations(sorted(terms), 3):
        yield from (high + middle + low, abs(high - middle - low))
        yield from (high + middle - low, high - middle + low)


def running_sums(amounts: Sequence[float]) -> list[float]:
    """The first amount, the sum of the first two, and so on, as far as a list may plausibly go."""
    return list(accumulate(amounts[:_LONGEST_LIST]))


def products(terms: Sequence[float]) -> Iterator[float]:
    return (low * high for low, high in combinations(terms, 2))


def quotients(terms: Sequence[float]) -> Iterator[float]:
    return (top / bottom for top, bottom in permutations(terms, 2) if bottom)


def percentages(terms: Sequence[float]) -> Iterator[float]:
    """Yield one term as a share of another, and one term changed by another as a percentage."""
    for base, other in permutations((term for term in terms if term), 2):
        yield from (100 * other / base, 100 * abs(other - base) / base)
        if other <= 100:
            share = base * other / 100
            yield from (share, base + share, base - share)


def durations(times: Sequence[float]) -> Iterator[float]:
    """Yield the hours and the minutes between any two times, which are in minutes since 12."""
    for start, end in permutations(times, 2):
        minutes = (end - start) % _MINUTES_ON_A_CLOCK
        yield from (minutes, minutes / 60, *divmod(minutes, 60))
