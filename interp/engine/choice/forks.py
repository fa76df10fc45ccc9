"""Forks: the other tokens that a model might have written in its reasoning, and where they lead.

Cuts alone miss the choice of a model that leans one way from the start, because its log-odds never
move. A fork shows what the reasoning could still have changed.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from interp.engine.choice.reader import CutReader, Reasoning

GLANCE = 4
"""Every fork is followed for this many tokens, its own included."""
REACH = 32
"""The forks that moved the log-odds most are followed for this many."""

_FOLLOWED = 2
_RANKS_READ = 12
_MOST_AT_A_TOKEN = 3


@dataclass(frozen=True)
class Fork:
    """Another way in which the reasoning could have gone on."""

    cut: int
    """The number of the reasoning's tokens that it keeps."""
    tokens: list[int]
    """The token that replaces the next one, and the model's greedy continuation of it."""
    log_probability: float
    """That of its first token."""
    log_odds: float = 0.0
    """The log-odds of a call when the reasoning is closed after `tokens`."""
    written: float = 0.0
    """The same for the reasoning as it was written, cut after as many tokens as were allowed."""


Forks = dict[Reasoning, list[Fork]]


def propose_forks(reader: CutReader, favoured: Mapping[Reasoning, range], most: int) -> Forks:
    """Each reply's `most` likeliest forks, with those at its `favoured` cuts first."""
    forks, replies = {}, list(favoured)
    for reply, ranked in zip(replies, reader.likeliest(replies, _RANKS_READ), strict=True):
        room = reader.context - len(reply.until(0)) - len(reply.closing) - REACH - 1
        listed = [
            fork
            for cut, candidates in enumerate(ranked[: max(room, 0)])
            for fork in list(_other_words(reader, reply, cut, candidates))[:_MOST_AT_A_TOKEN]
        ]
        listed.sort(key=lambda fork: (fork.cut not in favoured[reply], -fork.log_probability))
        forks[reply] = listed[:most]
    return forks


def follow(reader: CutReader, forks: Forks, length: int) -> Forks:
    """Continue each fork from its first token to `length` tokens, and read where it leads."""
    flat = [(reply, fork) for reply, listed in forks.items() for fork in listed]
    starts = [(reply, [*reply.tokens[: fork.cut], fork.tokens[0]]) for reply, fork in flat]
    branches = reader.continued(starts, length - 1)
    cuts = [(reply, branch) for (reply, _), branch in zip(flat, branches, strict=True)]
    values = reader.log_odds(cuts + [(r, r.tokens[: fork.cut + length]) for r, fork in flat])
    followed: Forks = defaultdict(list)
    for row, (reply, fork) in enumerate(flat):
        # A fork whose first token closes the reasoning has no other.
        tokens = branches[row][fork.cut :] or fork.tokens[:1]
        written = values[len(flat) + row]
        followed[reply].append(replace(fork, tokens=tokens, log_odds=values[row], written=written))
    return followed


def most_contrary(forks: Sequence[Fork], calls: bool) -> list[Fork]:
    """The few forks that are worth following further, for reasoning that leads to a call or not.

    They are those that move the log-odds furthest the other way, and the likeliest of those that
    move them at least half as far.
    """

    def pull(fork: Fork) -> float:
        return fork.written - fork.log_odds if calls else fork.log_odds - fork.written

    ranked = sorted(forks, key=pull, reverse=True)
    strong = [fork for fork in ranked[_FOLLOWED:] if pull(fork) >= pull(ranked[0]) / 2]
    strong.sort(key=lambda fork: -fork.log_probability)
    return ranked[:_FOLLOWED] + strong[:_FOLLOWED]


def _other_words(
    reader: CutReader, reply: Reasoning, cut: int, candidates: Sequence[tuple[int, float]]
) -> Iterator[Fork]:
    """Skip the tokens that only respell a likelier one, as "Fit" does " fits"."""
    seen = [reader.piece(reply.tokens[cut]).strip().casefold()]
    for token, log_probability in candidates:
        word = reader.piece(token).strip().casefold()
        respells = any(
            other and (word.startswith(other) or other.startswith(word)) for other in seen
        )
        if word and not respells and token not in reader.end_tokens:
            seen.append(word)
            yield Fork(cut, [token], log_probability)
