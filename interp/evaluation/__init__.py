"""Measuring how a model uses tools, by asking it or by judging logs of its conversations."""

from interp.evaluation.api import evaluate, rejudge
from interp.evaluation.generation.endpoint import Endpoint
from interp.evaluation.logs.api import judge
from interp.evaluation.logs.judgement import Judgement
from interp.evaluation.logs.review import Agreement
from interp.evaluation.metrics.reward import task_reward
from interp.evaluation.result import Evaluation

__all__ = [
    "Agreement",
    "Endpoint",
    "Evaluation",
    "Judgement",
    "evaluate",
    "judge",
    "rejudge",
    "task_reward",
]
