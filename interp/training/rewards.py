"""The rewards that grpo can optimise: the outcome, the joint reward, or a user's function."""

import math
import runpy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from pkgutil import resolve_name
from typing import TypeAlias

from interp.errors import InterpError
from interp.evaluation.episodes import Episode
from interp.evaluation.metrics.reward import episode_reward, joint_reward
from interp.evaluation.trials import Trial, judge_trials
from interp.storage import fingerprint
from interp.tasks import Item
from interp.verdicts import as_judge, default_judge

RewardFunction: TypeAlias = Callable[[Item, str], float]
"""A user's reward. It takes the conversation before the model's last reply, and that reply."""

_USAGE = "Use outcome, joint, FILE.py:FUNCTION or MODULE:FUNCTION, or in Python a function."


@dataclass(frozen=True)
class Reward:
    """A way to score episodes, and the name under which a run records it."""

    name: str
    score: Callable[[Sequence[Episode], bool], list[float]]
    """It takes the episodes, and whether their replies must begin with reasoning."""


def _outcome(episodes: Sequence[Episode], think: bool) -> list[float]:
    return [episode_reward(episode, think=think) for episode in episodes]


def _joint(episodes: Sequence[Episode], think: bool) -> list[float]:
    trials = [Trial(episode=episode, think=think) for episode in episodes]
    return list(map(joint_reward, judge_trials(trials, default_judge())))


OUTCOME, JOINT = Reward("outcome", _outcome), Reward("joint", _joint)


def as_reward(given: str | RewardFunction | Reward) -> Reward:
    """Turn what `reward=` accepts into a `Reward`. A file or module that it names is run."""
    if isinstance(given, Reward):
        return given
    for built_in in (OUTCOME, JOINT):
        if given == built_in.name:
            return built_in
    function = _imported(given) if isinstance(given, str) else given
    if not callable(function):
        raise InterpError(f"The reward {given!r:.60} is not a function. {_USAGE}")
    name = _name_of(function)
    return Reward(name, lambda episodes, _: [_call(function, name, each) for each in episodes])


def _imported(name: str) -> RewardFunction:
    module, colon, attribute = name.rpartition(":")
    if not colon:
        raise InterpError(f"There is no reward {name!r}. {_USAGE}")
    try:
        function: RewardFunction = (
            runpy.run_path(module)[attribute] if module.endswith(".py") else resolve_name(name)
        )
    except (OSError, ImportError, AttributeError, KeyError, ValueError, SyntaxError) as error:
        raise InterpError(
            f"Cannot get the reward {name} ({type(error).__name__}: {error}). {_USAGE}"
        ) from error
    return function


def _name_of(function: RewardFunction) -> str:
    """A name that changes with the function's file, and with the plain values that it encloses."""
    # A function that judges replies is named by its source in the same way.
    name, enclosed = as_judge(function).name, []  # type: ignore[arg-type]
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):
            if isinstance(cell.cell_contents, str | int | float):
                enclosed.append(cell.cell_contents)
    return f"{name}/{fingerprint(enclosed)[:8]}" if enclosed else name


def _call(function: RewardFunction, name: str, episode: Episode) -> float:
    item, reply = episode.before(len(episode.turns) - 1), episode.turns[-1].reply["content"]
    try:
        value = function(item, reply)
    except Exception as error:
        raise InterpError(
            f"The reward {name} failed on item {item.id} ({type(error).__name__}: {error}). It is "
            "called with the item and the text of the reply."
        ) from error
    if hasattr(value, "item"):  # A scalar of numpy or torch.
        with suppress(ValueError, RuntimeError):
            value = value.item()
    if not (isinstance(value, Real) and math.isfinite(value)):
        raise InterpError(
            f"The reward {name} returned {value!r:.60} for item {item.id}. Return a finite number."
        )
    return float(value)
