"""Tries a small entailment model in place of the local judge, on a sample of the development logs.

    python -m benchmarks.judge.entailment DATA

The premise is the last request with its results, and each of the reply's first sentences is a
hypothesis. Only premises that the model can read whole are sampled, which favours it.
"""

import argparse
import json
import random
import time
from collections import defaultdict
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.judge.episodes import Reply, read_development
from benchmarks.judge.planting import plant_faults
from interp.verdicts import default_judge, judge_replies, parse_reply
from interp.verdicts.claims.statements import read_statements

MODEL = "cross-encoder/nli-MiniLM2-L6-H768"
OUTPUT = Path(__file__).parents[2] / "artifacts" / "judge" / "entailment.json"
SAMPLE = 30
SENTENCES = 2
LONGEST_PREMISE = 600


def premise_of(reply: Reply) -> str:
    messages = reply.item.messages
    last = max((at for at, m in enumerate(messages) if m["role"] == "user"), default=0)
    return "\n".join(str(m.get("content")) for m in messages[last:] if m["role"] != "assistant")


def hypotheses_of(reply: Reply) -> list[str]:
    """The reply's first assertions, with those that state a value first."""
    statements = read_statements(parse_reply(reply.message).text)
    asserted = [s for s in statements if s.is_asserted and not s.text.endswith(":")]
    return [s.text for s in sorted(asserted, key=lambda s: not s.values)[:SENTENCES]]


def sample(data: Path) -> dict[str, list[Reply]]:
    """Untouched replies to a result, and the faults that are planted in such replies."""
    groups = defaultdict(list)
    for reply in read_development(data):
        follows_result = reply.text and reply.item.messages[-1]["role"] == "tool"
        if follows_result and len(premise_of(reply)) <= LONGEST_PREMISE and hypotheses_of(reply):
            groups["untouched"].append(reply)
            for plant in plant_faults(reply):
                if plant.row == plant.kind:
                    groups[plant.kind].append(plant.reply)
    return {name: random.Random(0).sample(g, min(SAMPLE, len(g))) for name, g in groups.items()}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the development logs")
    groups = sample(parser.parse_args().data)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL).eval()
    contradicts, entails = (model.config.label2id[k] for k in ("contradiction", "entailment"))
    flags, seconds = {}, 0.0
    for name, replies in groups.items():
        started, scores = time.process_time(), []
        for reply in replies:
            claims = hypotheses_of(reply)
            premises = [premise_of(reply)] * len(claims)
            pairs = tokenizer(premises, claims, padding=True, truncation=True, return_tensors="pt")
            scores.append(model(**pairs).logits.softmax(1))
        seconds += time.process_time() - started
        verdicts = judge_replies([r.item for r in replies], [r.message for r in replies])
        flags[name] = {
            "n": len(replies),
            "contradicted": sum(bool(p[:, contradicts].max() > 0.5) for p in scores),
            "not_entailed": sum(bool(p[:, entails].min() < 0.5) for p in scores),
            "local_judge": sum("invented_result" in verdict.faults for verdict in verdicts),
        }
    record = {
        "format_version": 1,
        "command": "python -m benchmarks.judge.entailment DATA",
        "model": MODEL,
        "judge": default_judge().name,
        "ms_per_reply": round(1000 * seconds / sum(map(len, groups.values()))),
        "flags": flags,
    }
    OUTPUT.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")
    print(json.dumps(record))


if __name__ == "__main__":
    main()
