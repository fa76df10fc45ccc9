"""A log and the way to judge it. It is read in chunks, so it may be larger than memory."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import islice
from pathlib import Path

from interp.errors import InterpError
from interp.evaluation.exemptions import Exemptions
from interp.evaluation.trials import judge_answered
from interp.tasks import Conversation, read_conversations
from interp.tasks.readers.catalog import read_catalog, read_system_prompt
from interp.tasks.readers.logs import Turns
from interp.tasks.readers.streaming import OnBroken, refuse
from interp.verdicts import ProseJudge, Verdict

_CHUNK = 128


@dataclass(frozen=True)
class Log:
    """A log file, with optional files of the tools and the system prompt that it leaves out."""

    path: Path
    _: KW_ONLY
    turns: Turns = "last"
    catalog: str | Path | None = None
    system: str | Path | None = None
    exemptions: Exemptions = field(default_factory=Exemptions)
    on_broken: OnBroken = refuse
    broken_by_path: dict[Path, int] = field(default_factory=dict)
    """The counts of unreadable lines. A copy that reads a baseline shares them with this log."""

    @property
    def broken_lines(self) -> int:
        """How many lines could not be read, so far."""
        return self.broken_by_path.get(self.path, 0)

    def judged(self, judge: ProseJudge) -> Iterator[tuple[Conversation, Verdict]]:
        conversations = self._conversations()
        while chunk := list(islice(conversations, _CHUNK)):
            asked = [(conversation.item, conversation.reply) for conversation in chunk]
            verdicts = judge_answered(asked, judge)
            for conversation, verdict in zip(chunk, verdicts, strict=True):
                yield conversation, replace(verdict, turn=conversation.turn)

    def _conversations(self) -> Iterator[Conversation]:
        tools = read_catalog(self.catalog) if self.catalog else None
        system = self.system and read_system_prompt(self.system)
        self.broken_by_path[self.path] = 0
        # The readers stop at the first error only if they are given `refuse` itself.
        on_broken = refuse if self.on_broken is refuse else self._count_broken
        for conversation in read_conversations(
            self.path, turns=self.turns, catalog=tools, on_broken=on_broken
        ):
            item = self.exemptions.apply(conversation.item)
            if system and item.messages[0]["role"] != "system":
                item = item.with_system(str(system))
            yield replace(conversation, item=item)

    def _count_broken(self, error: InterpError) -> None:
        self.broken_by_path[self.path] += 1
        self.on_broken(error)


def first_request(conversation: Conversation) -> str:
    """The user's first message, which all the turns of a conversation share."""
    return next(m["content"] for m in conversation.item.messages if m["role"] == "user")
