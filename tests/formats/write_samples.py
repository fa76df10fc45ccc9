"""Writes each stored sample that is missing: `python -m tests.formats.write_samples`.

A sample that exists is never written again, because it stands for files that users already have.
"""

import os
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import interp
from tests.circuits.checker import CHECKER, checker, checker_items, says_sorry
from tests.engine.tiny import tiny_model
from tests.steering.caller import TEMPLATE, ExactJudge, items
from tests.steering.reasoner import reasoner
from tests.training.waverer import TWINS

FORMATS = Path(__file__).parent
ITEMS = checker_items(4)
REPLYING = {"max_new_tokens": 4, "judge": says_sorry}
LEFT_OUT = ("report.html", "replies.jsonl", "adapter_*", "tokenizer*", "*.jinja", "README.md")
"""These files are never read back, or the released samples already have their formats."""


def explanation():
    """It has a fix, so that the readings of gates are stored too."""
    fix = interp.load_steering(FORMATS / "extended" / "steering-choice-1")
    return interp.explain(thinker(), items()[3], steering=fix, max_new_tokens=12, judge=says_sorry)


def thinker():
    return interp.load_model(*reasoner(), cache=False)


def probing_of_classes():
    words = ["aaaaaa", "zzzzzz", "MMMMMM"]
    labels = {str(number): words[number % 3] for number in range(48)}
    asked = [
        interp.Item(id=id, messages=({"role": "user", "content": f"{id} {word}"},), tools=())
        for id, word in labels.items()
    ]
    return interp.probe(checker(), asked, labels=labels, sites=["resid_post"], positions=[-4])


def checked_training():
    network, tokenizer = tiny_model(num_hidden_layers=2)
    tokenizer.chat_template = TEMPLATE
    for part in (network, tokenizer):
        part.save_pretrained("tiny")
    options = {"steps": 2, "batch_size": 4, "group_size": 4, "max_new_tokens": 4, "lora_rank": 1}
    options |= {"reward": length, "kl_weight": 0.1, "direction": "project", "think": False}
    options |= {"check_size": 2, "on_collapse": "warn"}
    return interp.train("grpo", "tiny", TWINS, out="training-checked-1", **options)


def length(item, text):
    return len(text)


SAMPLES = {
    "extended/probing-classes-1": probing_of_classes,
    "extended/training-checked-1": checked_training,
    "extended/steering-choice-1": lambda: interp.steer(
        thinker(), items(), where="choice", rivals=False, max_new_tokens=12, judge=ExactJudge()
    ),
    "circuits/lens-1": lambda: interp.logit_lens(checker(), ITEMS),
    "circuits/direct-attribution-1": lambda: interp.attribute(checker(), ITEMS),
    "circuits/attention-1": lambda: interp.attention(checker(), ITEMS),
    "circuits/explanation-1": explanation,
    "circuits/attribution-patching-1": lambda: interp.attribution_patching(
        checker(), ITEMS, confirm=2
    ),
    "circuits/component-comparison-1": lambda: interp.compare_components(
        checker(), checker(strength=0.2), ITEMS[1::2], confirm=2
    ),
    "circuits/head-ablation-1": lambda: interp.ablate_heads(
        checker(), [CHECKER], ITEMS, random_sets=2, **REPLYING
    ),
    "circuits/choice-1": lambda: interp.choice_point(thinker(), items()[:4], max_new_tokens=16),
}


def write_sample(make, folder):
    # Results store the names that they are given, so these are relative.
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["INTERP_CACHE"] = str(Path("cache").resolve())
        result, run = make(), Path(folder.name)
        if not run.exists():
            result.save(run)
        shutil.copytree(run, folder, ignore=shutil.ignore_patterns(*LEFT_OUT))


if __name__ == "__main__":
    for name, make in SAMPLES.items():
        if not (FORMATS / name).exists():
            write_sample(make, FORMATS / name)
