"""Mechanistic interpretability for tool reliability in language models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from interp.divergence import cka as cka
    from interp.divergence import diverge as diverge
    from interp.engine import load_model as load_model
    from interp.errors import InterpError as InterpError
    from interp.evaluation import Endpoint as Endpoint
    from interp.evaluation import evaluate as evaluate
    from interp.evaluation import judge as judge
    from interp.probing import load_probe as load_probe
    from interp.probing import patch as patch
    from interp.probing import probe as probe
    from interp.reports import load_result as load_result
    from interp.reports import still as still
    from interp.steering import calibrate as calibrate
    from interp.steering import load_steering as load_steering
    from interp.steering import steer as steer
    from interp.studies import compare as compare
    from interp.studies import study as study
    from interp.tasks import Call as Call
    from interp.tasks import Item as Item
    from interp.tasks import Tool as Tool
    from interp.tasks import load_items as load_items
    from interp.training import train as train

__version__ = "0.1.0"

# Resolved on first use, so that `interp --help` does not wait for torch.
_HOMES = {
    "Call": "tasks",
    "Endpoint": "evaluation",
    "InterpError": "errors",
    "Item": "tasks",
    "Tool": "tasks",
    "calibrate": "steering",
    "cka": "divergence",
    "compare": "studies",
    "diverge": "divergence",
    "evaluate": "evaluation",
    "judge": "evaluation",
    "load_items": "tasks",
    "load_model": "engine",
    "load_probe": "probing",
    "load_result": "reports",
    "load_steering": "steering",
    "patch": "probing",
    "probe": "probing",
    "steer": "steering",
    "still": "reports",
    "study": "studies",
    "train": "training",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'interp' has no attribute {name!r}")
    return getattr(import_module(f"interp.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
