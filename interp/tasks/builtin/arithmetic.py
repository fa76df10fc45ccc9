"""Generates word problems, asked with no tool ("arithmetic") or with one ("calculator")."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from random import Random

from interp.tasks.builtin.calculator import calculator
from interp.tasks.builtin.word_problems import MORE_STEPS, NAMES, ONE_STEP, THINGS, TWO_STEPS
from interp.tasks.item import Item
from interp.tasks.splits import split_of, stable_hash
from interp.tasks.toolbox import Toolbox

_PROBLEMS = 600


@dataclass(frozen=True)
class _Level:
    templates: dict[str, str]
    numbers: range


_LEVELS = {
    1: _Level(ONE_STEP, range(2, 10)),
    2: _Level(ONE_STEP | TWO_STEPS, range(2, 16)),
    3: _Level(TWO_STEPS, range(11, 100)),
    4: _Level(TWO_STEPS | MORE_STEPS, range(101, 1_000)),
    5: _Level(MORE_STEPS, range(1_001, 100_000)),
}


def arithmetic_items(levels: Sequence[int] = (1, 2)) -> list[Item]:
    return _problems("arithmetic", levels)


def calculator_items(levels: Sequence[int] = tuple(_LEVELS)) -> list[Item]:
    """Word problems that offer a calculator.

    The model may use it or not, so the condition has no right behaviour.
    """
    tools = Toolbox([calculator]).tools
    return [
        replace(item, tools=tools, metadata={**item.metadata, "toolbox": "calculator"})
        for item in _problems("calculator", levels)
    ]


def _problems(condition: str, levels: Sequence[int]) -> list[Item]:
    """Draw distinct problems, taking the levels in turn. The same arguments give the same items."""
    random = Random(f"{condition}/{list(levels)}")
    items: dict[str, Item] = {}
    turns = cycle(levels)
    level = next(turns)
    while len(items) < _PROBLEMS:
        item = _problem(condition, level, random)
        if item.id not in items:
            items[item.id] = item
            level = next(turns)
    return list(items.values())


def _problem(condition: str, level: int, random: Random) -> Item:
    template, solution = random.choice(list(_LEVELS[level].templates.items()))
    a, b, c, d = (random.choice(_LEVELS[level].numbers) for _ in range(4))
    name, friend = random.sample(NAMES, 2)
    words = {"name": name, "friend": friend, "things": random.choice(THINGS)}
    numbers = {"a": a, "b": b, "c": c, "d": d, "sum": a + b, "product": a * b, "total": a * b + c}
    query, expression = template.format(**words, **numbers), solution.format(**numbers)
    return Item(
        id=f"{condition}/{stable_hash(query)[:10]}",
        messages=({"role": "user", "content": query},),
        condition=condition,
        # Split by the expression, so that no test problem is a training problem with other names.
        split=split_of(expression),
        answers=(calculator(expression),),
        metadata={"level": level, "expression": expression},
    )
