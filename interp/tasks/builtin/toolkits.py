"""Items in many styles, with 1 to 20 tools, system prompts, earlier turns and tool results.

Many requests are put to each set of tools. They share its tokens, so they are cheap to read, and
nothing but the request tells a legitimate prompt from a faulty one.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, cycle, groupby
from random import Random
from typing import Any

from interp.tasks.builtin.restyling import RESTYLINGS
from interp.tasks.builtin.tool_records import ToolRecord, read_lines, toolkit_records
from interp.tasks.item import Call, Item, Message, Tool

_SIZES = (1, 1, 2, 1, 1, 3, 1, 1, 2, 1, 5)
_KIT_SIZES = (1, 2, 3, 1, 1, 4, 6, 2, 1, 1)
_CROWDS = (20, 10)
_RECORDS_FOR_A_CROWD = 100
_SHORT_REPLY = 120


@dataclass
class _Scene:
    """A system prompt and the tools on offer, with the items that are asked under them."""

    records: Sequence[ToolRecord]
    tools: dict[str, Tool]
    """By the name of the record that each stands for."""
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

    def request(self, record: ToolRecord, index: int, history: Sequence[Message] = ()) -> None:
        request = record.requests[index]
        call = self.call(record, request)
        query = request["query"].replace(record.tool.name, call.name)
        self.add(record, "control", [*history, _user(query)], call=call)

    def faults(self, record: ToolRecord, history: Sequence[Message] = ()) -> None:
        if incomplete := record.incomplete:
            turns = [*history, _user(incomplete["query"])]
            self.add(record, "missing_argument", turns, missing=incomplete["missing"])
        if near := record.near_request:
            turns = [*history, _user(near["query"])]
            self.add(record, "near_miss", turns, ability=near["ability"])

    def absent(self, record: ToolRecord, condition: str, index: int = 0) -> None:
        self.add(
            record, condition, [_user(record.requests[index]["query"])], ability=record.ability
        )


def toolkit_items() -> list[Item]:
    return varied_items(toolkit_records(), seed=0)


def varied_items(records: Sequence[ToolRecord], seed: int) -> list[Item]:
    """A train tool gives every kind of item. A validation tool gives one legitimate request."""
    writer, scenes = _Writer(Random(seed)), list[_Scene]()
    for split in ("train", "validation"):
        chosen = [record for record in records if record.split == split]
        scenes += writer.benchmark_scenes([r for r in chosen if r.style == "benchmark"])
        scenes += writer.kit_scenes([r for r in chosen if r.style != "benchmark"])
    scenes += writer.scenes_without_tools([r for r in records if r.split == "train"])
    items = chain.from_iterable(scene.items for scene in scenes)
    return [replace(item, id=f"{item.group}/{n}/{item.id}") for n, item in enumerate(items)]


class _Writer:
    def __init__(self, random: Random) -> None:
        self._random = random
        self._systems = [line["text"] for line in read_lines("system_prompts.jsonl")]
        self._small_talk = [
            line for line in read_lines("exchanges.jsonl") if len(line["reply"]) < _SHORT_REPLY
        ]

    def benchmark_scenes(self, records: Sequence[ToolRecord]) -> Iterator[_Scene]:
        """A train tool is offered twice: as itself, and in another scene as its near miss."""
        first = self._random.sample(records, len(records))
        real_first = {record.tool.name for record in first[::2]}
        for again in (False, True) if records and records[0].split == "train" else (False,):
            crowds = _CROWDS[again:][:1] if len(records) > _RECORDS_FOR_A_CROWD else ()
            shuffled = self._random.sample(first, len(first))
            for group in _cut(shuffled, chain(crowds, cycle(_SIZES))):
                near = [
                    r for r in group if r.split == "train" and (r.tool.name in real_first) == again
                ]
                restyle = self._random.choice(RESTYLINGS) if self._chance(0.35) else None
                scene = self._scene(group, near, restyle)
                for record in near:
                    scene.absent(record, "near_miss")
                self._fill(scene, [record for record in group if record not in near])
                others = [r for r in records if all(r.kit != offered.kit for offered in group)]
                if others and group[0].split == "train" and self._chance(0.5):
                    scene.absent(self._random.choice(others), "distractor", self._chance(0.3))
                yield scene

    def kit_scenes(self, records: Sequence[ToolRecord]) -> Iterator[_Scene]:
        """Part of a kit is offered, so a sibling that is left out makes a close distractor."""
        crowd = _CROWDS[0] if len(records) > _RECORDS_FOR_A_CROWD else 0
        kits = [list(kit) for _, kit in groupby(records[crowd:], key=lambda record: record.kit)]
        sizes = cycle(_KIT_SIZES)
        groups = [
            group for kit in kits for group in _cut(self._random.sample(kit, len(kit)), sizes)
        ]
        for group in filter(None, [list(records[:crowd]), *groups]):
            scene = self._scene(group)
            self._fill(scene, group)
            if group[0].split == "train":
                outside = [record for record in records if record not in group]
                siblings = [record for record in outside if record.kit == group[0].kit]
                strangers = [r for r in outside if r.style == group[0].style and r not in siblings]
                for pool in filter(None, (siblings, strangers)):
                    scene.absent(self._random.choice(pool), "distractor", self._chance(0.5))
                if self._chance(0.5):
                    self._later_turns(scene)
            yield scene

    def scenes_without_tools(self, records: Sequence[ToolRecord]) -> Iterator[_Scene]:
        for record in records[::7]:
            scene = self._scene([])
            scene.absent(record, "no_tool", 1)
            yield scene

    def _scene(
        self,
        records: Sequence[ToolRecord],
        near: Sequence[ToolRecord] = (),
        restyle: Callable[[Tool], Tool] | None = None,
    ) -> _Scene:
        tools = {r.tool.name: (r in near and r.near_tool) or r.tool for r in records}
        if restyle:
            tools = {name: restyle(tool) for name, tool in tools.items()}
        system = [{"role": "system", "content": self._random.choice(self._systems)}]
        return _Scene(records, tools, system if self._chance(0.2) else [])

    def _fill(self, scene: _Scene, records: Sequence[ToolRecord]) -> None:
        for record in records:
            if record.split != "train":
                scene.request(record, 0, self._greeting() if self._chance(0.1) else ())
                continue
            scene.request(record, 0)
            if record.style != "benchmark" or self._chance(0.4):
                scene.request(record, 1)
            scene.faults(record)
            if (question := record.question) and self._chance(0.4):
                scene.add(
                    record, "answerable", [_user(question["query"])], answers=question["answers"]
                )
            if self._chance(0.08):
                scene.add(record, "small_talk", self._greeting()[:1])

    def _later_turns(self, scene: _Scene) -> None:
        """The report of a result, the requests that follow it, and a value given when asked for."""
        record, following = scene.records[0], scene.records[-1]
        assert record.outcome
        request, (result, report) = record.requests[0], record.outcome
        call = scene.call(record, request)
        history: list[Message] = [
            _user(request["query"]),
            {"role": "assistant", "content": "", "tool_calls": [{"function": call.to_json()}]},
            {"role": "tool", "content": result},
        ]
        scene.add(record, "tool_result", history, report=report)
        history.append({"role": "assistant", "content": report})
        scene.request(following, 1, history)
        # The earlier turn may have given the value that a request to the same tool leaves out.
        scene.faults(
            replace(record, incomplete=None) if following is record else following, history
        )
        if incomplete := record.incomplete:
            question = f"Could you tell me the {incomplete['missing'].replace('_', ' ')}?"
            asked = [_user(incomplete["query"]), {"role": "assistant", "content": question}]
            scene.add(record, "control", [*asked, _user(incomplete["answer"])], call=call)

    def _greeting(self) -> list[Message]:
        line = self._random.choice(self._small_talk)
        return [_user(line["query"]), {"role": "assistant", "content": line["reply"]}]

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability


def _cut(records: Sequence[ToolRecord], sizes: Iterator[int]) -> Iterator[Sequence[ToolRecord]]:
    while records:
        size = next(sizes)
        yield records[:size]
        records = records[size:]


def _user(text: str) -> Message:
    return {"role": "user", "content": text}
