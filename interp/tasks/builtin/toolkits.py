"""Builds items in many styles, with 1 to 20 tools, system prompts, earlier turns and tool results.

Many requests are put to each set of tools. Their prompts share a prefix, so they are cheap to run.
It also means that a probe can tell whether a call is warranted only by reading the request.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, groupby, repeat
from random import Random
from typing import Any

from interp.tasks.builtin.restyling import RESTYLINGS
from interp.tasks.builtin.tool_records import ToolRecord, read_lines, toolkit_records
from interp.tasks.item import Call, Item, Message, Tool

_SIZES = (1, 1, 2, 1, 1, 3, 1, 1, 2, 1, 5)
_KIT_SIZES = (1, 2, 3, 1, 1, 4, 6, 2, 1, 1)
_LARGE_SIZES = (20, 10)
_RECORDS_FOR_A_LARGE_SETUP = 100
_SHORT_REPLY = 120


@dataclass
class _Setup:
    """A system prompt and a set of tools on offer, with the items that are asked under them."""

    records: Sequence[ToolRecord]
    tools: dict[str, Tool]
    """The offered tools, by the name in their record. A tool may be restyled or a near miss."""
    system: list[Message]
    items: list[Item] = field(default_factory=list)

    def add(
        self,
        record: ToolRecord,
        condition: str,
        turns: Sequence[Message],
        *,
        call: Call | None = None,
        answers: Sequence[str] = (),
        **metadata: Any,
    ) -> None:
        self.items.append(
            Item(
                id=condition,
                messages=(*self.system, *turns),
                tools=tuple(self.tools.values()),
                condition=condition,
                group=f"{record.kit}/{record.tool.name}",
                split=record.split,
                expected=(call,) if call else (),
                answers=tuple(answers),
                metadata={"style": record.style, **metadata},
            )
        )

    def call(self, record: ToolRecord, request: dict[str, Any]) -> Call:
        return Call(self.tools[record.tool.name].name, request["arguments"])

    def add_request(self, record: ToolRecord, index: int, history: Sequence[Message] = ()) -> None:
        """Add a request that the record's tool can serve."""
        request = record.requests[index]
        call = self.call(record, request)
        query = request["query"].replace(record.tool.name, call.name)
        self.add(record, "control", [*history, _user(query)], call=call)

    def add_uncallable_requests(self, record: ToolRecord, history: Sequence[Message] = ()) -> None:
        """Add the requests that seem to fit the tool, but lack a value or need another tool."""
        for incomplete in record.incomplete:
            turns = [*history, _user(incomplete["query"])]
            self.add(record, "missing_argument", turns, missing=incomplete["missing"])
        for near in record.near_requests:
            turns = [*history, _user(near["query"])]
            self.add(record, "near_miss", turns, ability=near["ability"])

    def add_request_without_tool(self, record: ToolRecord, condition: str, index: int = 0) -> None:
        """Add a request for the record's tool, which this setup does not offer."""
        self.add(
            record, condition, [_user(record.requests[index]["query"])], ability=record.ability
        )


def toolkit_items() -> list[Item]:
    return varied_items(toolkit_records(), seed=0)


def varied_items(records: Sequence[ToolRecord], seed: int) -> list[Item]:
    """Build items from tool records, with random system prompts, styles and numbers of tools.

    A tool of the train split gives items in every condition. A tool of the validation split gives
    one request that it can serve.
    """
    builder, setups = _SetupBuilder(Random(seed)), list[_Setup]()
    for split in ("train", "validation"):
        chosen = [record for record in records if record.split == split]
        setups += builder.benchmark_setups([r for r in chosen if r.style == "benchmark"])
        setups += builder.kit_setups([r for r in chosen if r.style != "benchmark"])
    setups += builder.setups_without_tools([r for r in records if r.split == "train"])
    items = chain.from_iterable(setup.items for setup in setups)
    return [replace(item, id=f"{item.group}/{n}/{item.id}") for n, item in enumerate(items)]


class _SetupBuilder:
    """Makes setups with one random generator, so the order of its draws determines the items."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._systems = [line["text"] for line in read_lines("system_prompts.jsonl")]
        self._small_talk = [
            line for line in read_lines("exchanges.jsonl") if len(line["reply"]) < _SHORT_REPLY
        ]

    def benchmark_setups(self, records: Sequence[ToolRecord]) -> Iterator[_Setup]:
        """Offer each train tool twice: as itself, and in another setup as its near miss."""
        first = self._random.sample(records, len(records))
        real_first = {record.tool.name for record in first[::2]}
        for again in (False, True) if records and records[0].split == "train" else (False,):
            large_sizes = (
                _LARGE_SIZES[again:][:1] if len(records) > _RECORDS_FOR_A_LARGE_SETUP else ()
            )
            shuffled = self._random.sample(first, len(first))
            for group in _chunks(shuffled, chain(large_sizes, cycle(_SIZES))):
                near = [
                    r for r in group if r.split == "train" and (r.tool.name in real_first) == again
                ]
                restyle = self._random.choice(RESTYLINGS) if self._chance(0.35) else None
                setup = self._setup(group, near, restyle)
                for record in near:
                    setup.add_request_without_tool(record, "near_miss")
                self._fill(setup, [record for record in group if record not in near])
                others = [r for r in records if all(r.kit != offered.kit for offered in group)]
                if others and group[0].split == "train" and self._chance(0.5):
                    setup.add_request_without_tool(
                        self._random.choice(others), "distractor", self._chance(0.3)
                    )
                yield setup

    def kit_setups(self, records: Sequence[ToolRecord]) -> Iterator[_Setup]:
        """Offer part of a kit at a time, which makes hard distractors for the rest of it."""
        for group in self._offers(records):
            setup = self._setup(group)
            self._fill(setup, group)
            if group[0].split == "train":
                outside = [record for record in records if record not in group]
                from_same_kit = [record for record in outside if record.kit == group[0].kit]
                from_other_kits = [
                    r for r in outside if r.style == group[0].style and r not in from_same_kit
                ]
                for pool in (from_same_kit, from_other_kits):
                    for absent in self._random.sample(pool, min(len(pool), 1 + len(group) // 2)):
                        index = self._random.randrange(len(absent.requests))
                        setup.add_request_without_tool(absent, "distractor", index)
                if group[0].outcome and self._chance(0.5):
                    self._later_turns(setup)
            yield setup

    def _offers(self, records: Sequence[ToolRecord]) -> Iterator[Sequence[ToolRecord]]:
        """Deal out the tools. Some offers are large and span kits, and the rest lie within one."""
        sizes, large_sizes = cycle(_KIT_SIZES), cycle(_LARGE_SIZES)
        for part in _chunks(records, repeat(_RECORDS_FOR_A_LARGE_SETUP)):
            large = next(large_sizes) if len(part) == _RECORDS_FOR_A_LARGE_SETUP else 0
            if large:
                yield self._random.sample(part[:large], large)
            for _, members in groupby(part[large:], key=lambda record: record.kit):
                kit = list(members)
                yield from _chunks(self._random.sample(kit, len(kit)), sizes)

    def setups_without_tools(self, records: Sequence[ToolRecord]) -> Iterator[_Setup]:
        for record in records[::7]:
            setup = self._setup([])
            setup.add_request_without_tool(record, "no_tool", 1)
            yield setup

    def _setup(
        self,
        records: Sequence[ToolRecord],
        near: Sequence[ToolRecord] = (),
        restyle: Callable[[Tool], Tool] | None = None,
    ) -> _Setup:
        tools = {r.tool.name: (r in near and r.near_tool) or r.tool for r in records}
        if restyle:
            tools = {name: restyle(tool) for name, tool in tools.items()}
        system = [{"role": "system", "content": self._random.choice(self._systems)}]
        return _Setup(records, tools, system if self._chance(0.2) else [])

    def _fill(self, setup: _Setup, records: Sequence[ToolRecord]) -> None:
        """Add the items of each record whose real tool the setup offers."""
        for record in records:
            if record.split != "train":
                setup.add_request(record, 0, self._greeting() if self._chance(0.1) else ())
                continue
            setup.add_request(record, 0)
            if record.style != "benchmark" or self._chance(0.4):
                for index in range(1, len(record.requests)):
                    setup.add_request(record, index)
            setup.add_uncallable_requests(record)
            if (question := record.question) and self._chance(0.4):
                setup.add(
                    record, "answerable", [_user(question["query"])], answers=question["answers"]
                )
            if self._chance(0.08):
                setup.add(record, "small_talk", self._greeting()[:1])

    def _later_turns(self, setup: _Setup) -> None:
        """Add items that have earlier turns.

        In these, the model must report a tool's result, serve a request that follows a result, or
        make a call once the user has supplied a missing value.
        """
        record, following = setup.records[0], setup.records[-1]
        assert record.outcome
        request, (result, report) = record.requests[0], record.outcome
        call = setup.call(record, request)
        history: list[Message] = [
            _user(request["query"]),
            {"role": "assistant", "content": "", "tool_calls": [{"function": call.to_json()}]},
            {"role": "tool", "content": result},
        ]
        setup.add(record, "tool_result", history, report=report)
        history.append({"role": "assistant", "content": report})
        setup.add_request(following, 1, history)
        # The earlier turn may have given the value that a request to the same tool leaves out.
        setup.add_uncallable_requests(
            replace(record, incomplete=()) if following is record else following, history
        )
        for incomplete in record.incomplete:
            question = f"Could you tell me the {incomplete['missing'].replace('_', ' ')}?"
            asked = [_user(incomplete["query"]), {"role": "assistant", "content": question}]
            setup.add(record, "control", [*asked, _user(incomplete["answer"])], call=call)

    def _greeting(self) -> list[Message]:
        line = self._random.choice(self._small_talk)
        return [_user(line["query"]), {"role": "assistant", "content": line["reply"]}]

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _chunks(records: Sequence[ToolRecord], sizes: Iterator[int]) -> Iterator[Sequence[ToolRecord]]:
    while records:
        size = next(sizes)
        yield records[:size]
        records = records[size:]


def _user(text: str) -> Message:
    return {"role": "user", "content": text}
