"""Reading and writing scores.jsonl, which lets a judged log serve as a baseline.

Its first line says how the log was judged, and each other line holds the scores of one reply. It
holds no text of the conversations.
"""

import json
from dataclasses import replace
from pathlib import Path

from interp.errors import InterpError
from interp.evaluation.logs.log import first_request
from interp.evaluation.metrics.measures import score_trial
from interp.evaluation.metrics.scored import Scored
from interp.evaluation.trials import Trial
from interp.storage import fingerprint
from interp.tasks import Conversation
from interp.verdicts import Verdict

SCORES = "scores.jsonl"

ScoredLog = dict[str, Scored]
"""The replies of a log, each keyed by a hash that the same request has in any other log."""

_FORMAT_VERSION = 1


def score_reply(conversation: Conversation, verdict: Verdict) -> tuple[str, Scored]:
    """Return the key and the scores of a logged reply. `verdict` supplies the id that is shown."""
    item, turn = conversation.item, conversation.turn
    trial = Trial.of_reply(item, conversation.reply, verdicts=(verdict,))
    scored = Scored.of(replace(trial, scores=score_trial(trial)), first_request(conversation))
    key = fingerprint([item.id, turn, item.condition, scored.unit])[:16]
    return key, replace(scored, id=f"{verdict.id}#{turn}" if turn else verdict.id)


def header_line(turns: str) -> str:
    return json.dumps({"format_version": _FORMAT_VERSION, "turns": turns}) + "\n"


def score_line(key: str, scored: Scored) -> str:
    fields = {name: getattr(scored, name) for name in Scored.__dataclass_fields__}
    return json.dumps({"key": key, **fields}) + "\n"


def read_scores(path: Path) -> tuple[str, ScoredLog]:
    """Return which turns were judged, and the scores of every reply."""
    try:
        with path.open("rb") as file:
            header = json.loads(file.readline())
            if header["format_version"] != _FORMAT_VERSION:
                raise ValueError(f"format version {header['format_version']} needs a newer interp")
            return header["turns"], dict(map(_read_line, filter(bytes.strip, file)))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InterpError(
            f"{path} is not as interp wrote it ({type(error).__name__}: {error}). Judge its log "
            "again."
        ) from error


def _read_line(line: bytes) -> tuple[str, Scored]:
    fields = json.loads(line)
    key = fields.pop("key")
    scores = {name: float(score) for name, score in fields.pop("scores").items()}
    return key, Scored(**fields, scores=scores)
