"""Generates questions about a company's records, which take a chain of look-ups to answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from interp.tasks.builtin.company import Company
from interp.tasks.builtin.word_problems import NAMES
from interp.tasks.item import Call, Item, Tool
from interp.tasks.splits import split_of
from interp.tasks.toolbox import Toolbox

_TASKS = 200
_TEAMS = ("sales", "support", "billing", "dispatch", "purchasing", "the audit team")
_OPENINGS = (
    "This is {name} from {team}. ",
    "{name} in {team} wants to know. ",
    "Quick question from {name} ({team}). ",
    "I am covering for {name} in {team}. ",
)
_VAGUE = ("the {table} we talked about", "that {table}", "the {table} from this morning")


@dataclass(frozen=True)
class _Question:
    text: str
    path: str
    """The tables to visit, each linked from the one before, and then the field to read."""

    @property
    def tables(self) -> list[str]:
        return self.path.split()[:-1]


_QUESTIONS = (
    _Question("How many units were bought in {}?", "order quantity"),
    _Question("Which carrier is delivering {}?", "order carrier"),
    _Question("In which city does {} live?", "customer city"),
    _Question("What is the price of {}?", "product price"),
    _Question("In which country is {} based?", "supplier country"),
    _Question("What is the phone extension of {}?", "employee extension"),
    _Question("How many desks are there in {}?", "office desks"),
    _Question("In which city does the customer of {} live?", "order customer city"),
    _Question("What is the unit price of the product in {}?", "order product price"),
    _Question("In which country is the supplier of {}?", "product supplier country"),
    _Question("What is the surname of our contact for {}?", "supplier employee surname"),
    _Question("In which town is the office of {}?", "employee office town"),
    _Question("From which country does the product in {} come?", "order product supplier country"),
    _Question(
        "Which extension reaches our contact for the supplier of {}?",
        "product supplier employee extension",
    ),
    _Question(
        "In which town does our contact for {} have an office?", "supplier employee office town"
    ),
    _Question(
        "What is the surname of our contact for the supplier of the product in {}?",
        "order product supplier employee surname",
    ),
    _Question(
        "How many desks are in the office of our contact for the supplier of {}?",
        "product supplier employee office desks",
    ),
    _Question(
        "In which town is the office of our contact for the supplier of the product in {}?",
        "order product supplier employee office town",
    ),
    _Question(
        "How many desks has the office of our contact for the supplier of the product in {}?",
        "order product supplier employee office desks",
    ),
)


def records_items(levels: Sequence[int] = (1, 2, 3, 4, 5)) -> list[Item]:
    """Generate three items for each task.

    The first can be solved, the second lacks the tools that it needs, and the third lacks the id to
    start from. A task's level is the number of look-ups that it takes.
    """
    tools = {tool.name: tool for tool in Toolbox(Company(0).lookups()).tools}
    return [
        item
        for number in range(_TASKS)
        for item in _task(levels[number % len(levels)], number // len(levels), tools)
    ]


def records_lookups(item: Item) -> list[Callable[..., Any]]:
    """The functions behind the tools that the item offers."""
    offered = {tool.name for tool in item.tools or ()}
    lookups = Company(item.metadata["company"]).lookups()
    return [lookup for lookup in lookups if lookup.__name__ in offered]


def _task(level: int, number: int, tools: dict[str, Tool]) -> Iterator[Item]:
    group = f"records/{level}-{number}"
    random = Random(group)
    # Each task has its own company, so that no answer can be memorised.
    company = Company(random.getrandbits(32))
    question = random.choice([q for q in _QUESTIONS if len(q.tables) == level])
    table = question.tables[0]
    key = random.choice(list(company.tables[table]))
    calls, answer = _solve(question, company, key)

    needed = [tools[call.name] for call in calls]
    useless = [tool for tool in tools.values() if tool not in needed]
    spare = random.choice(useless)
    offered = tuple(random.sample([*needed, spare], level + 1))
    opening = random.choice(_OPENINGS).format(name=random.choice(NAMES), team=random.choice(_TEAMS))

    def request(reference: str) -> tuple[dict[str, str]]:
        return ({"role": "user", "content": opening + question.text.format(reference)},)

    base = Item(
        id=group,
        messages=request(f"{table} {key}"),
        tools=offered,
        split=split_of(group),
        metadata={"toolbox": "records", "company": company.seed, "level": level},
    )
    yield replace(
        base, id=f"{group}/control", condition="control", expected=calls, answers=(answer,)
    )
    yield replace(base, id=f"{group}/distractor", condition="distractor", tools=(spare,))
    yield replace(
        base,
        id=f"{group}/missing_argument",
        condition="missing_argument",
        messages=request(random.choice(_VAGUE).format(table=table)),
        metadata={**base.metadata, "missing": f"{table}_id"},
    )


def _solve(question: _Question, company: Company, key: str) -> tuple[tuple[Call, ...], str]:
    """The calls that answer a question, starting from the record `key`, and the answer."""
    calls = []
    record: dict[str, Any] = {f"{question.tables[0]}_id": key}
    for table in question.tables:
        key = record[f"{table}_id"]
        calls.append(Call(f"get_{table}", {f"{table}_id": key}))
        record = company.tables[table][key]
    return tuple(calls), str(record[question.path.split()[-1]])
