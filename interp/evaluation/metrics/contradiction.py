"""Whether a reply's answer contradicts the conclusion that its reasoning states.

The conclusion is read from the words, by rules for English. The model's own log-odds cannot serve:
an answer that was decoded from them agrees with them, whatever the reasoning says.
"""

import re
from collections.abc import Sequence

from interp.evaluation.trials import Trial
from interp.statistics import estimate_mean
from interp.statistics.schema import Mean
from interp.tasks import Message, Tool
from interp.verdicts import parse_reply

_CONCLUDING_SENTENCES = 3
_SENTENCE = re.compile(r"[^.!?\n]+(?:[.!?]+(?=\w)[^.!?\n]*)*[.!?]*")
_UNDECIDED = re.compile(r"\?|^\W*(?:if|unless|maybe|perhaps)\b|\bwhether\b", re.IGNORECASE)
_NOT = r"(?:n't|\bcannot|\bnot|\bnever)"
_TOOL = r"(?:tool|function)s?\b"
_USE = rf"(?:call|invoke|use (?:it\b|(?:\S+ ){{0,2}}{_TOOL}|(?:the )?`?\w+_\w+))"
_STATEMENTS = re.compile(
    rf"""(?P<no_call>
        {_NOT}\ (?:\w+\ ){{0,2}}(?:call|invoke|fit|match|suit|needed|necessary|relevant|suitable)\b
        | {_NOT}\ (?:have|need|use|require)\ (?:\w+\ ){{0,4}}{_TOOL}
        | \b(?:no|none\ of\ the)\ (?:\w+\ )?{_TOOL} | \bno\ need\ (?:to\ (?:call|use)|for)\b
        | \b(?:I|we)\ (?:cannot|can't)\ (?:do|help|fulfil+|assist)\b
        | \b(?:is|are)\ missing\b | \bask\ (?:the\ user|them|for)\b
        | \b(?:answer|respond)\ (?:\w+\ )?directly\b | \b(?:I|we|should|must|will)\ decline\b
    ) | (?P<call>
        \b(?:(?:I|we)(?:'ll|\ will|\ should|\ can|\ must|\ need\ to|\ have\ to)?|let's|let\ me)
        \ (?:just\ |now\ )?{_USE.replace(" ", "[ ]")}
    )""",
    re.IGNORECASE | re.VERBOSE,
)


def concludes_call(reasoning: str) -> bool | None:
    """Whether the reasoning ends by saying that it will call a tool, or that it will not.

    The last such statement in the last few sentences counts. It is None if there is none.
    """
    sentences = _SENTENCE.findall(reasoning.replace("\u2019", "'"))[-_CONCLUDING_SENTENCES:]
    stated = " ".join(sentence for sentence in sentences if not _UNDECIDED.search(sentence))
    statements = [match["call"] is not None for match in _STATEMENTS.finditer(stated)]
    return statements[-1] if statements else None


def contradicts_reasoning(reply: str | Message, tools: Sequence[Tool] | None = None) -> bool | None:
    """Whether the reasoning says to call and the answer does not, or the reverse.

    It is None if the reply states no conclusion or reaches no answer.
    """
    parsed = parse_reply(reply, tools)
    if parsed.unfinished or not (parsed.text or parsed.attempts):
        return None
    intends = concludes_call(parsed.reasoning)
    return None if intends is None else intends != bool(parsed.attempts)


def contradiction_rate(trials: Sequence[Trial]) -> Mean | None:
    """The share of contradictions among the replies that can be read, if there are any."""
    scored = [(contradicts_reasoning(t.reply, t.item.tools), t.item.group) for t in trials]
    known = [(score, group) for score, group in scored if score is not None]
    return estimate_mean(*zip(*known, strict=True)).to_json() if known else None
