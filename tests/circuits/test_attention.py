"""Attention to a span is the sum of what `transformers` gives its tokens."""

import numpy as np
import pytest
import torch

import interp
from interp.errors import InterpError
from tests.circuits.plain import EVERY_ARCHITECTURE, loaded, network_of, plain, request


def patterns(architecture, tokens):
    output = plain(architecture)(torch.tensor([tokens]), output_attentions=True)
    return torch.stack([layer[0, :, -1] for layer in output.attentions])


@pytest.mark.parametrize("architecture", EVERY_ARCHITECTURE)
def test_the_shares_are_those_of_transformers(architecture):
    model, chat = loaded(architecture), [{"role": "user", "content": "Tide?"}]
    frame = interp.attention(model, [chat]).to_frame()
    (tokens,), (spans,) = model.encode([chat]), model.spans([chat])
    query = frame.query("span == 'query'")
    expected = patterns(architecture, tokens)[..., list(spans["query"])].sum(-1)
    np.testing.assert_allclose(query["value"], expected.flatten(), atol=1e-5)
    np.testing.assert_allclose(query["even"], len(spans["query"]) / len(tokens))
    np.testing.assert_allclose(frame.groupby(["layer", "head"])["value"].sum(), 1, atol=1e-5)
    assert set(frame["layer"]) == ({1} if architecture == "lfm2" else {0, 1, 2})


def test_a_span_is_averaged_over_the_prompts_that_have_it():
    model = loaded("qwen2")
    items = [request(0, tools=("fees", "tide")), request(1), request(2, "chat", tools=())]
    result = interp.attention(model, items, spans=["tool.name", "tide.description", "query"])
    assert [span["n"] for span in result.spans.values()] == [2, 1, 3]
    shares = []
    for tokens, spans in zip(model.encode(items[:2]), model.spans(items[:2]), strict=True):
        names = [*spans["fees.name"], *spans.get("tide.name", ())]
        shares.append(patterns("qwen2", tokens)[..., names].sum(-1).flatten())
    frame = result.to_frame().query("span == 'tool.name'")
    np.testing.assert_allclose(frame["value"], sum(shares) / 2, atol=1e-5)
    assert ((frame["low"] >= 0) & (frame["low"] < frame["value"]) & (frame["high"] <= 1)).all()


def test_heads_without_queries_attend_as_the_control_does():
    network, tokenizer = network_of("llama")
    for block in network.model.layers:
        block.self_attn.q_proj.weight.zero_()
    frame = interp.attention(interp.load_model(network, tokenizer), [request()]).to_frame()
    np.testing.assert_allclose(frame["value"], frame["even"], atol=1e-5)


def test_one_short_text_has_a_span_for_each_token():
    model = loaded()
    (tokens,) = model.encode(["The tide"])
    result = interp.attention(model, "The tide")
    assert list(result.spans)[:2] == ["0: '<s>'", "1: 'T'"]
    expected = patterns("llama", tokens).permute(2, 0, 1).flatten()
    np.testing.assert_allclose(result.to_frame()["value"], expected, atol=1e-5)
    several = interp.attention(model, ["The tide", "The fees"])
    assert list(several.spans) == ["first token", "last token", "other"]


def test_a_missing_span_is_explained():
    with pytest.raises(InterpError, match=r"No prompt has the span 'tide.name'.*fees.name"):
        interp.attention(loaded(), [request()], spans=["tide.name"])
    with pytest.raises(InterpError, match="There is no span 'query'"):
        interp.attention(loaded(), "The tide").plot("query")
