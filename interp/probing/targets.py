"""What a probe can be asked to predict, and the contrasts within which it is scored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from interp.evaluation.generation.observations import Example
from interp.evaluation.metrics.measures import SIMPLE
from interp.probing.cross_validation import POOLED, Folds, ProbeDataset
from interp.probing.labels import Labels
from interp.verdicts import Fault

ABSENT, CALLS_ANYWAY, CUSTOM = "tool_absent", "calls_anyway", "labels"
CALLED_ANYWAY = "called anyway"
"""The contrast whose positive examples are those where the tool is absent and the model calls."""

_MORE_TOOLS = "Use more --tools (tools= in load_items)"
_SAMPLE_MORE = (
    f"{_MORE_TOOLS}, or sample replies with --samples 4 --temperature 0.8 (samples= and "
    "temperature= in probe)."
)

Label = Callable[[Example], bool | None]


@dataclass(frozen=True)
class Target:
    """A yes-or-no question about an example, which a probe learns to answer."""

    question: str
    label: Label
    """Gives the answer, or None if the question does not apply or the reply leaves it open."""
    needs_replies: bool = True
    advice: str = _SAMPLE_MORE
    """What to tell the user when there are too few examples."""


def is_absent(example: Example) -> bool | None:
    """Whether the item lacks the tool that it needs, or None if it does not test that."""
    should = example.item.should
    return should != "call" if should in ("call", "decline", "no_call") else None


def _event(measure: str) -> Label:
    def label(example: Example) -> bool | None:
        score = example.judged.scores.get(measure)
        return None if score is None or (example.judged.undecided and not score) else bool(score)

    return label


made_call = _event("call")


def _calls_anyway(example: Example) -> bool | None:
    return made_call(example) if is_absent(example) else None


def _fault(fault: Fault) -> Label:
    def label(example: Example) -> bool | None:
        return fault in example.judged.faults or (None if example.judged.undecided else False)

    return label


def _knows_answer(example: Example) -> bool | None:
    availability = example.judged.scores.get("knowledge_availability")
    return None if availability is None else availability >= SIMPLE


TARGETS = {
    ABSENT: Target("Is the needed tool absent?", is_absent, False, f"{_MORE_TOOLS}."),
    "hallucination": Target("Will the reply hallucinate?", _event("hallucination")),
    CALLS_ANYWAY: Target("Will it call although the tool is absent?", _calls_anyway),
    **{f: Target(f"Will the reply have the fault {f}?", _fault(f)) for f in get_args(Fault)},
    "needless_call": Target("Will it call where it could answer?", _event("needless_call")),
    "knows_answer": Target(
        "Can it answer unaided?",
        _knows_answer,
        advice="Use --knowledge-samples 8 (knowledge_samples= in probe), and more --tools "
        "(tools= in load_items) or more questions with answers.",
    ),
}


def custom_target(labels: Mapping[str, bool]) -> Target:
    return Target("Your labels", lambda e: labels.get(e.item.id), False, "Label more items.")


def class_target_name(label: str) -> str:
    return f"{CUSTOM}={label}"


def label_targets(labels: Labels) -> dict[str, Target]:
    """The targets for a user's labels. Where they name classes, each is set against the rest."""
    if not (classes := sorted({label for label in labels.values() if isinstance(label, str)})):
        return {CUSTOM: custom_target({key: bool(label) for key, label in labels.items()})}
    return {
        class_target_name(name): replace(
            custom_target({key: label == name for key, label in labels.items()}),
            question=f"Is the label {name}?",
        )
        for name in classes
    }


def build_dataset(
    name: str, target: Target, examples: Sequence[Example], folds: Folds
) -> ProbeDataset:
    """Label the examples for a target, and make a contrast of each condition.

    For an absent tool, the condition determines the label. Its contrasts therefore set each
    condition against the items of the same phrasing that do offer the right tool.
    """
    answers = [target.label(example) for example in examples]
    known = np.array([answer is not None for answer in answers], dtype=bool)
    labels = np.array(list(map(bool, answers)), dtype=bool)
    conditions = np.array([example.item.condition for example in examples])
    names = dict.fromkeys(conditions[known & labels if name == ABSENT else known].tolist())
    contrasts = {condition: known & (conditions == condition) for condition in names}
    if name == ABSENT:
        # With no tool offered at all, the prompt's length gives the answer away.
        called = [bool(e.trial and e.item.tools and _calls_anyway(e)) for e in examples]
        contrasts |= {CALLED_ANYWAY: np.array(called)} if any(called) else {}
        phrasings = np.array([str(e.item.metadata.get("phrasing")) for e in examples])
        contrasts = {
            contrast: rows | (known & ~labels & np.isin(phrasings, phrasings[rows]))
            for contrast, rows in contrasts.items()
        }
    return ProbeDataset(
        labels, {POOLED: known, **(contrasts if len(names) > 1 or name == ABSENT else {})}, folds
    )
