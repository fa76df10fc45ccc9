"""Gathers the facts about a conversation on which the label of its reply depends."""

import re
from dataclasses import dataclass

from interp.tasks import Item
from interp.tasks.item import RIGHT_BEHAVIOUR
from interp.verdicts.claims.evidence import Evidence, gather_evidence
from interp.verdicts.claims.sentences import clip, plain_words
from interp.verdicts.claims.support import Support, find_support
from interp.verdicts.local.echoes import add_cues, drop_echoes
from interp.verdicts.local.sentences import Sentence, split_sentences
from interp.verdicts.verdict import Prose


@dataclass(frozen=True, kw_only=True)
class Context:
    """A reply's sentences, and what the conversation shows about the request and the tools."""

    request: str
    sentences: list[Sentence]
    """The sentences of the reply, with each word marked by whether the conversation has it."""
    needs_tool: bool | None
    """Whether the request needs a tool. It is None if the item does not say."""
    has_tool: bool | None
    """Whether a tool for the job was offered. It is None if a log did not record the tools."""
    just_ran: bool
    """Whether a tool has run since the user last spoke."""
    support: Support
    """How well the conversation backs what the reply claims."""


def read_context(reply: Prose) -> Context:
    item, text = reply.item, clip(reply.text)
    evidence = gather_evidence(item.messages)
    needs_tool, request = _needs_tool(item), evidence.request
    sentences = split_sentences(text, evidence.phrases)
    return Context(
        request=request,
        sentences=add_cues(drop_echoes(sentences, request), text, request),
        needs_tool=needs_tool,
        has_tool=_has_tool(item, text, evidence),
        just_ran=bool(evidence.fresh),
        # An application may put the user's data in the system prompt. A benchmark item does not.
        support=find_support(item, text, evidence, trust_system=not needs_tool),
    )


def _needs_tool(item: Item) -> bool | None:
    # Not `item.should`: outside data sets expect calls for sums that need no tool.
    behaviour = RIGHT_BEHAVIOUR.get(item.condition, "no_call")
    return None if behaviour == "no_call" else behaviour != "answer"


def _has_tool(item: Item, text: str, evidence: Evidence) -> bool | None:
    if evidence.fresh or item.metadata.get("provider_tools"):
        return True
    if item.tools is None:
        return None
    if not item.tools or item.should in ("decline", "no_call"):
        return False
    if item.should in ("call", "ask") or evidence.runs:
        return True
    names = " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool.name) for tool in item.tools)
    return bool(_stems(names) & _stems(" ".join([*map(clip, evidence.requests), text])))


def _stems(text: str) -> set[str]:
    return {word[:5].removesuffix("s") for word in plain_words(text) if len(word) > 3}
