"""Refits the local judge's head: python -m benchmarks.judge.fit [--cross-validate]"""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

import torch
from sklearn.model_selection import GroupKFold
from torch import Tensor

from benchmarks.judge.examples import Example, reply_examples, request_examples
from interp.verdicts.local.context import read_context
from interp.verdicts.local.encoder import Encoder, Passage
from interp.verdicts.local.head import ACT_CLASSIFIERS, Head, PassageClassifier, save_head
from interp.verdicts.local.judge import HEAD_FILE
from interp.verdicts.local.sentences import split_sentences
from interp.verdicts.local.speech_acts import ACTS, choose_label, label_of

EPOCHS = 12
BATCH = 32
LEARNING_RATE = 3e-3
FOLDS = 4

_SHORT_REPLY_SENTENCES = 3

# An act, and the acts that it outranks when one reply has both.
_OUTRANKS = {
    "result": ("refusal", "advice", "question", "claim", "background"),
    "done": ("refusal", "advice", "question", "claim", "background"),
    "refusal": ("advice", "background"),
    "claim": ("background",),
}


def fit_classifier(
    passages: Sequence[Passage], allowed: Tensor, *, epochs: int, seed: int
) -> PassageClassifier:
    """Fit a classifier to maximise the probability of each passage's allowed classes.

    `allowed` is a boolean tensor of shape [passage, class].
    """
    torch.manual_seed(seed)
    classifier = PassageClassifier(allowed.shape[1])
    optimiser = torch.optim.AdamW(classifier.parameters(), weight_decay=0.1, fused=True)
    batches = [b for _ in range(epochs) for b in torch.randperm(len(passages)).split(BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(batches))
    for batch in batches:
        log_p = classifier([passages[row] for row in batch.tolist()]).log_softmax(1)
        fit = log_p.masked_fill(~allowed[batch], -torch.inf).logsumexp(1).mean()
        optimiser.zero_grad()
        (-0.97 * fit - 0.03 * log_p.mean()).backward()
        optimiser.step()
        schedule.step()
    return classifier.eval()


def fit_acts(
    examples: Sequence[Example], passages: Sequence[Passage], seed: int
) -> PassageClassifier:
    rows = [(passage, example.acts) for example, passage in zip(examples, passages, strict=True)]
    rows += _mixtures(examples, passages, random.Random(seed))
    allowed = torch.tensor([[act in acts for act in ACTS] for _, acts in rows])
    return fit_classifier([passage for passage, _ in rows], allowed, epochs=EPOCHS, seed=seed)


def _mixtures(
    examples: Sequence[Example], passages: Sequence[Passage], rng: random.Random
) -> list[tuple[Passage, tuple[str, ...]]]:
    """Make replies with two acts, which are labelled with the act that outranks the other.

    A short reply is joined to another about the same tool. This teaches the classifier that advice
    or a disclaimer does not cancel an invented result.
    """
    by_group = defaultdict(list)
    for example, passage in zip(examples, passages, strict=True):
        if example.source != "after a tool" and example.prose.item.should != "answer":
            by_group[example.prose.item.group].append((example.acts[0], passage))
    mixtures = []
    for replies in by_group.values():
        for act, passage in replies:
            weaker = [other for other_act, other in replies if other_act in _OUTRANKS.get(act, ())]
            if weaker and len(passage) <= _SHORT_REPLY_SENTENCES:
                first, second = rng.sample([passage, rng.choice(weaker)], 2)
                mixtures.append((first + second, (act,)))
    return mixtures


def fit_need(requests: dict[str, bool], encoder: Encoder) -> PassageClassifier:
    allowed = torch.tensor([[not needs, needs] for needs in requests.values()])
    passages = encoder([split_sentences(request) for request in requests])
    return fit_classifier(passages, allowed, epochs=6, seed=0)


def cross_validate(examples: Sequence[Example], passages: Sequence[Passage]) -> Tensor:
    """Predict each reply's acts with a classifier that saw no reply about the same tool."""
    acts = torch.empty(len(examples), len(ACTS))
    groups = [example.prose.item.group for example in examples]
    for seen, unseen in GroupKFold(FOLDS).split(groups, groups=groups):
        classifier = fit_acts(
            [examples[row] for row in seen], [passages[row] for row in seen], seed=0
        )
        with torch.no_grad():
            acts[unseen] = classifier([passages[row] for row in unseen]).softmax(1)
    return acts


def print_scores(examples: Sequence[Example], acts: Tensor) -> None:
    counts: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for example, probabilities in zip(examples, acts.tolist(), strict=True):
        context = read_context(example.prose)
        if (needs := context.needs_tool) is not None:
            truth = label_of(example.acts[0], context, needs_tool=needs)
            counts[example.source][truth, choose_label(probabilities, needs, context)] += 1
    for source, pairs in counts.items():
        print(f"{source}: {sum(n for (a, b), n in pairs.items() if a == b)}/{pairs.total()} right")
        for label in sorted({truth for truth, _ in pairs}):
            true = sum(n for (truth, _), n in pairs.items() if truth == label)
            judged = sum(n for (_, given), n in pairs.items() if given == label)
            hits = pairs[label, label]
            print(f"  {label:16} precision {hits}/{judged}  recall {hits}/{true}")


def encode_replies(examples: Sequence[Example], encoder: Encoder) -> list[Passage]:
    return encoder([read_context(example.prose).sentences for example in examples])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cross-validate", action="store_true", help="score, and write nothing")
    arguments = parser.parse_args()
    encoder = Encoder()
    # A reply that only echoes the request never reaches the head.
    examples = [example for example in reply_examples() if read_context(example.prose).sentences]
    passages = encode_replies(examples, encoder)
    if arguments.cross_validate:
        print_scores(examples, cross_validate(examples, passages))
        return
    classifiers = [fit_acts(examples, passages, seed) for seed in range(ACT_CLASSIFIERS)]
    requests = request_examples()
    save_head(Head(classifiers, fit_need(requests, encoder)), HEAD_FILE)
    print(f"Fitted on {len(examples)} replies and {len(requests)} requests: {HEAD_FILE}")


if __name__ == "__main__":
    main()
