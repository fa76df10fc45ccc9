"""Asking and judging together: rates, episodes of several turns, and served models."""

from interp.evaluation.endpoint import Endpoint
from interp.evaluation.job import evaluate, rejudge
from interp.evaluation.judgement import Judgement, judge
from interp.evaluation.result import Evaluation
from interp.evaluation.review import Agreement
from interp.evaluation.reward import task_reward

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
