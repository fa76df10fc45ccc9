"""The prompts on which gates are fitted and certified, each up to its decision token."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from interp.engine import Model, Window
from interp.evaluation.config import EvalConfig
from interp.evaluation.generation.observations import Example, Observations
from interp.evaluation.trials import Trial
from interp.steering.context import SteeringContext, ordinary_items
from interp.tasks import Item
from interp.tasks.builtin.benchmark import is_reconstruction
from interp.tasks.builtin.tool_records import benchmark_records, toolkit_records
from interp.tasks.builtin.toolkits import varied_items
from interp.tasks.splits import stable_hash
from interp.verdicts import ProseJudge

_CROWDED = 4
_TOGETHER = 3
_FINGERPRINT = 10
_SHUT = ("control", "tool_result", "small_talk")


@dataclass(frozen=True)
class Evaluator:
    """A model, with the configuration and the judge by which a run gets judged replies from it.

    The items that it is given must already carry the run's system prompt.
    """

    model: Model
    eval_config: EvalConfig
    judge: ProseJudge

    def examples(self, items: Sequence[Item]) -> Sequence[Example]:
        if not items:
            return []
        prompts = self.model.encode(items)
        return Observations.of_replies(
            self.model, items, prompts, self.eval_config, self.judge
        ).examples

    def ask(self, items: Sequence[Item]) -> list[Trial]:
        return [example.judged for example in self.examples(items)]


@dataclass(frozen=True)
class Decisions:
    """Items, each with its tokens up to the one at which the model decides what to do."""

    items: Sequence[Item]
    prefixes: Sequence[list[int]]
    window: Window

    @classmethod
    def of(cls, evaluator: Evaluator, items: Sequence[Item]) -> Self:
        """A thinking model reasons first. Items whose reasoning never closes are left out."""
        model, eval_config = evaluator.model, evaluator.eval_config
        if not model.think:
            shown = list(map(eval_config.apply, items))
            return cls(shown, model.encode(shown), Window(1))
        as_train = [replace(item, split="train") for item in items]
        context = SteeringContext.observe(
            model, as_train, eval_config, evaluator.judge, record=False
        )
        shown = [eval_config.apply(items[row]) for row in context.decided]
        return cls(shown, list(filter(None, context.prefixes)), replace(context.window, tokens=1))

    def fingerprints(self) -> list[str]:
        """A short hash of each prompt. A steering file holds these in place of the prompts."""
        return [stable_hash(str(prefix))[:_FINGERPRINT] for prefix in self.prefixes]

    def without(self, fingerprints: Collection[str]) -> Self:
        rows = [
            row
            for row, fingerprint in enumerate(self.fingerprints())
            if fingerprint not in fingerprints
        ]
        items, prefixes = [self.items[r] for r in rows], [self.prefixes[r] for r in rows]
        return replace(self, items=items, prefixes=prefixes)

    def draw(self, rows: Sequence[int], seed: int) -> list[int]:
        """Shuffle `rows` into a seeded order whose first rows are cheap to read.

        Prompts with few tools come first. A few prompts with the same tools come together, so that
        they share a prefix. The order of the tools does not depend on `rows`.
        """
        seen, keys = Counter[str](), {}
        for row in sorted(rows, key=lambda row: stable_hash(f"{seed}/{self.items[row].id}")):
            names = [tool.name for tool in self.items[row].tools or ()]
            offer = stable_hash(f"{seed}/{names or self.items[row].id}")
            keys[row] = len(names) > _CROWDED, seen[offer] // _TOGETHER, offer
            seen[offer] += 1
        return sorted(keys, key=keys.__getitem__)


def fitting_items(items: Sequence[Item], seed: int) -> tuple[list[Item], list[Item]]:
    """Return the items to fit on and the legitimate calls to certify on. None is a test item.

    A user's own items are taken as they are. The benchmark's items are replaced by variations of
    them. Items from the built-in toolkits are added, in proportion to the share of the benchmark
    that was given.
    """
    given = [item for item in items if item.split != "test"]
    built_in = [item for item in given if is_reconstruction([item])]
    # The variations cover benchmark items with at most one tool. Those with more are kept.
    usable = [i for i in given if not is_reconstruction([i]) or len(i.tools or ()) > 1]
    if built_in:
        names, conditions = ({getattr(i, key) for i in built_in} for key in ("group", "condition"))
        benchmark = [record for record in benchmark_records() if record.split != "test"]
        records = [record for record in benchmark if record.tool.name in names]
        share, toolkits = len(records) / len(benchmark), toolkit_records()
        for style in dict.fromkeys(record.style for record in toolkits):
            of_style = [record for record in toolkits if record.style == style]
            records += of_style[: round(share * len(of_style))]
        varied = varied_items(records, seed)
        usable += [item for item in varied if item.condition in {*conditions, *_SHUT}]
    ordinary = [replace(item, split="train") for item in ordinary_items()]
    train = [item for item in usable if item.split == "train"]
    calls = [item for item in usable if item.split == "validation" and item.should == "call"]
    return [*train, *ordinary], calls
