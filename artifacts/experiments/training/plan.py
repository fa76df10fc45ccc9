"""The plan of a training experiment, as a YAML file gives it."""

import os
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

import interp
from interp import InterpError, Item
from interp.tasks.item import Split
from interp.training.schema import Recipe

BASE = "base"


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Source(_Strict):
    """The arguments of `load_items`, and the conditions to keep. A path may use variables."""

    source: str
    split: Split | None = None
    tools: int | None = None
    offer: int | None = None
    conditions: list[str] | None = None

    def load(self) -> list[Item]:
        if "$" in (source := os.path.expandvars(self.source)):
            raise InterpError(f"The plan reads {source}. Set that environment variable.")
        items = interp.load_items(source, split=self.split, tools=self.tools, offer=self.offer)
        return [item for item in items if not self.conditions or item.condition in self.conditions]


class ItemSet(_Strict):
    sources: list[Source]
    asking: dict[str, Any] = {}
    """Keywords of `evaluate` for this set alone."""


class Arm(_Strict):
    """A way to train, or with no recipe, a baseline that changes a model without training it."""

    recipe: Recipe | None = None
    items: list[str] = []
    seeds: list[int] = [0]
    start: str = BASE
    """The arm whose last checkpoint, of its first seed, this one begins from."""
    options: dict[str, Any] = {}
    """Keywords of `train` for this arm alone."""
    steering: str | None = None
    logit_biases: list[float] = []
    """Constants to add to the logit of a call's first token. Each gives a point of the figure."""
    capability: str | None = None
    """The set on which this arm must improve in order to count, if it is not the plan's."""
    in_figure: bool = True
    """If not, the arm is scored on its `capability` set alone, at its last checkpoint."""


class Goal(_Strict):
    """`arm` keeps a share of the gain of `against`, with a share of the base's hallucination."""

    arm: str
    against: str
    least_gain: float
    most_hallucination: float
    sets: list[str]


class Plan(_Strict):
    model: str
    out: Path
    training: dict[str, Any]
    """Keywords of `train` for every arm."""
    asking: dict[str, Any] = {}
    """Keywords of `evaluate` for every set."""
    sets: dict[str, ItemSet]
    capability: str
    hallucination: str
    """This set and `capability` are scored at earlier steps too, and are the figure's axes."""
    at_end: list[str] = []
    """More sets, which are scored at the last checkpoint."""
    calls: str | None = None
    """One of `at_end`, whose correct calls are drawn in a second figure."""
    arms: dict[str, Arm]
    earlier: dict[str, list[int]] | None = None
    """By arm, the steps that are scored before the last. The default is every checkpoint."""
    goal: Goal | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.model_validate(yaml.safe_load(path.read_text()))
        except (OSError, yaml.YAMLError, ValidationError) as error:
            raise InterpError(f"{path} is not a plan: {error}") from error

    def with_first_seeds(self, count: int | None) -> Self:
        """The plan with at most `count` seeds for each arm. None keeps them all."""
        if count is not None and count < 1:
            raise InterpError(f"--seeds is {count}. Use 1 or more.")
        arms = {
            n: arm.model_copy(update={"seeds": arm.seeds[:count]}) for n, arm in self.arms.items()
        }
        return self.model_copy(update={"arms": arms})

    def scores_earlier(self, name: str, point: int) -> bool:
        """The points of an arm with no recipe are not steps, and all of them are scored."""
        if self.earlier is None or not self.arms[name].recipe:
            return True
        return point in self.earlier.get(name, ())

    def sets_of(self, arm: Arm, *, is_last: bool) -> list[str]:
        axes = [self.capability, self.hallucination] if arm.in_figure else []
        at_end = [arm.capability or self.capability, *(self.at_end if arm.in_figure else ())]
        return list(dict.fromkeys([*axes, *(at_end if is_last else ())]))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if self.calls and self.calls not in self.at_end:
            raise ValueError(f"`calls` is {self.calls!r}. Add that set to `at_end`.")
        if unknown := (self.earlier or {}).keys() - self.arms.keys():
            raise ValueError(f"`earlier` has {min(unknown)!r}, which is not in `arms`.")
        trained = {BASE}
        for name, arm in self.arms.items():
            if unknown := {*arm.items, *self.sets_of(arm, is_last=True)} - self.sets.keys():
                raise ValueError(f"The arm {name} uses {min(unknown)!r}, which is not in `sets`.")
            if arm.start not in trained:
                raise ValueError(f"The arm {name} starts from {arm.start!r}. Train that first.")
            if sum(map(bool, (arm.recipe, arm.steering, arm.logit_biases))) != 1:
                raise ValueError(f"Give the arm {name} one of recipe, steering and logit_biases.")
            trained |= {name} if arm.recipe else set()
        return self
