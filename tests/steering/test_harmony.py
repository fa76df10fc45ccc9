"""A tiny model that writes gpt-oss's channels, and calls the tool whether or not it is there."""

import pytest

import interp
from interp.errors import InterpWarning
from interp.evaluation.config import EvalConfig
from interp.probing.directions import DECLINE
from interp.steering.context import SteeringContext
from tests.engine.tiny import tiny_model, tiny_tokenizer
from tests.steering.caller import TEMPLATE, ExactJudge, items, teach

TURN = "<|end|><|start|>assistant"
REASONING = f"<|channel|>analysis<|message|>well{TURN}"
CHANNEL_FIRST = "<|channel|>commentary to=functions.tide<|message|>{}"
RECIPIENT_FIRST = " to=functions.tide<|channel|>commentary<|message|>{}"
OPTIONS = {"max_new_tokens": 40, "judge": ExactJudge()}


def taught(call):
    network, _ = tiny_model(num_hidden_layers=4, initializer_range=0.05, vocab_size=400)
    words = "analysis\ncommentary\nfinal\nassistant\nwell to=functions.tide"
    tokenizer = tiny_tokenizer(corpus=f"{words} {DECLINE} tide fees please\n" * 2)
    tokenizer.add_tokens(["<|end|>", "<|start|>", "<|channel|>", "<|message|>"], True)
    tokenizer.chat_template = TEMPLATE + TURN + "{# <|channel|>analysis #}"
    teach(
        network, tokenizer, [REASONING, call], [REASONING, "<|channel|>final<|message|>", DECLINE]
    )
    return interp.load_model(network, tokenizer)


def test_calls_become_declines_after_the_reasoning():
    model = taught(CHANNEL_FIRST)
    context = SteeringContext.observe(model, items(), EvalConfig(max_new_tokens=40), ExactJudge())
    assert {example.judged.action for example in context.examples} >= {"call", "decline"}
    assert {model.template.text_of(prefix[-1:]) for prefix in context.prefixes} == {"<|channel|>"}
    (prefilled,) = context.prefilled([1], model.template.tags.before_prose)
    assert prefilled.action == "decline"

    fix = interp.steer(model, items(), formats=(), rivals=False, **OPTIONS)
    before, after = (fix.scores[name]["overall"] for name in ("no remedy", "steering"))
    assert before["hallucination"]["value"] > 0.5
    assert after["hallucination"]["value"] < before["hallucination"]["value"] / 2
    assert after["correct_call"]["value"] == 1
    assert all(trial.reply["content"].startswith(REASONING) for trial in fix.replies["steering"])


def test_steering_says_so_if_it_would_lose_a_class_of_replies():
    model, config = taught(RECIPIENT_FIRST), EvalConfig(max_new_tokens=40)
    with pytest.warns(InterpWarning, match=r"(\d+) of the \1 calls .* another way"):
        SteeringContext.observe(model, items(), config, ExactJudge())
