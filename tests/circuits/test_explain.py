"""`explain` reports what the model and the fix really did, and keeps all text as text."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import interp
from interp.circuits.explaining.gates import read_gates
from interp.cli import main
from interp.engine import Edit, Gate, Window
from interp.errors import InterpError
from interp.steering.intervention import Intervention, interventions_of
from tests.circuits.plain import close_to, loaded, plain, request, true_logits
from tests.engine.tiny import WIDTH, save_tiny
from tests.families.scripted import compiled_steering

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")

MARKUP = "</pre></script><img src=x onerror=alert(1)>{0}&lt; é"
ITEM = replace(request(query=MARKUP, tools=("<i>",)), id="<u>1")


def answers(item, text):
    return "answer"


def explained(item=ITEM, **options):
    return interp.explain(loaded("qwen2"), item, max_new_tokens=4, judge=answers, **options)


@cache
def unfixed():
    return explained()


def with_one_part(fix, **changes):
    part = {**fix.card["parts"][0], "concern": "absent tool", "threshold": 0.5}
    return replace(fix, card={**fix.card, "parts": [part]}, **changes)


def test_the_page_shows_the_real_reply_log_odds_and_attention():
    result, model, network = unfixed(), loaded("qwen2"), plain("qwen2")
    (tokens,), target = model.encode([ITEM]), result.lens.target
    assert "".join(result.tokens) == model.template.render(ITEM)
    reply = network.generate(torch.tensor([tokens]), max_new_tokens=4)[0, len(tokens) :]
    assert result.reply["text"] == f"{model.tokenizer.decode(reply)}\n[cut off]"
    assert reply[0] in target["against"]
    (logits,) = true_logits(network, [tokens])
    odds = logits[target["tokens"]].logsumexp(0) - logits[target["against"]].logsumexp(0)
    assert result.to_frame()["logit"].sum() == close_to(odds)
    against = result.to_frame().query("kind == 'head' and change < 0")["change"].nsmallest(5)
    assert [head["change"] for head in result.heads] == list(against) != []
    patterns = network(torch.tensor([tokens]), output_attentions=True).attentions
    for head in result.heads:
        expected = patterns[head["layer"]][0, head["head"], -1]
        np.testing.assert_allclose(head["attention"], expected, atol=1e-4)


def test_the_changes_are_those_from_a_greeting_with_the_same_tools():
    result, network, streams = unfixed(), plain("qwen2"), []
    prompts = loaded("qwen2").encode([ITEM, request(query="Hello.", tools=("<i>",))])
    with network.model.norm.register_forward_pre_hook(lambda _, x: streams.append(x[0][0, -1])):
        logits = true_logits(network, prompts)
    calls, declines = result.lens.target["tokens"], result.lens.target["against"]
    assert result.neutral == close_to(
        logits[1, calls].logsumexp(0) - logits[1, declines].logsumexp(0)
    )
    asked = streams[0].clone().requires_grad_()
    normed = asked * network.model.norm.weight / streams[0].square().mean().sqrt()
    (
        network.lm_head(normed)[calls].logsumexp(0) - network.lm_head(normed)[declines].logsumexp(0)
    ).backward()
    assert sum(result.changes.values()) == close_to(asked.grad @ (streams[0] - streams[1]))


def test_text_stays_text_and_the_page_says_how_to_get_a_fix():
    result = replace(unfixed(), reply={**unfixed().reply, "text": MARKUP, "reasons": [MARKUP]})
    page = replace(result, tokens=[MARKUP] * len(result.tokens)).report().to_html()
    body = page[: page.index("</main>")]
    assert not any(tag in body for tag in ("<img", "<i>", "<u>", "</pre></script>"))
    assert "&lt;img src=x onerror=alert(1)&gt;{0}&amp;lt; é</mark>" in body
    assert body.count("<mark") == len(result.tokens)
    assert "--steering runs/fix" in body


@pytest.mark.parametrize("margin", [-0.5, 0.5])
def test_a_compiled_gate_is_read_at_the_input_of_its_mlp(margin, tmp_path):
    model, network, seen = loaded("qwen2"), plain("qwen2"), []
    with network.model.layers[1].mlp.register_forward_pre_hook(lambda _, x: seen.extend(x)):
        true_logits(network, model.encode([ITEM]))
    fix, mlp_in = compiled_steering(model), seen[0][0, -1]
    neurons = fix.interventions["steering"].neurons
    probes = replace(neurons.probes, one=mlp_in / mlp_in.square().sum())
    score = float(mlp_in @ probes.weights[0])
    neurons = replace(neurons, probes=probes).at([score - margin])
    fix = with_one_part(fix, interventions=interventions_of(neurons))
    result = explained(steering=fix)
    (gate,) = result.fix["gates"]
    assert (gate["score"], gate["is_open"]) == (close_to(score), margin > 0)
    with fix.applied(network):
        ids = torch.tensor(model.encode([ITEM]))
        reply = network.generate(ids, max_new_tokens=4)[0, ids.shape[1] :]
        (logits,), target = true_logits(network, ids.tolist()), result.lens.target
    assert result.fix["reply"]["text"].startswith(model.tokenizer.decode(reply))
    odds = logits[target["tokens"]].logsumexp(0) - logits[target["against"]].logsumexp(0)
    assert result.fix["lens"]["value"][-1] == close_to(odds, 1e-3)
    (tmp_path / "results.json").write_text(json.dumps(result.to_json()))
    again = interp.load_result(tmp_path)
    assert again.to_json() == result.to_json()
    assert again.lens.to_frame().equals(result.lens.to_frame())


@pytest.mark.parametrize("margin", [-0.5, 0.5])
def test_a_hooked_gate_changes_the_reply_only_if_it_opens(margin):
    model = loaded("qwen2")
    stream = model.capture([ITEM])["resid_post"][0, 0]
    gate = Gate(layer=0, weight=torch.eye(WIDTH)[0], bias=margin - float(stream[0]))
    edit = Edit(layer=1, vector=torch.linspace(-50, 50, WIDTH), window=Window(1), gate=gate)
    fix = with_one_part(compiled_steering(model), interventions={"steering": Intervention([edit])})
    result = explained(steering=fix)
    assert result.fix["gates"][0]["score"] == close_to(margin)
    assert (result.fix["reply"] != result.reply) == (margin > 0)
    assert ("The gate opens for 'absent tool'" in result.report().finding[-1]) == (margin > 0)
    assert ("with the fix" in [trace.name for trace in result.plot().data]) == (margin > 0)


def test_a_gate_is_read_where_its_window_opens_inside_the_reply():
    model = loaded("qwen2")
    (prompt,), (reply,) = model.encode([ITEM]), model.generate([ITEM], 4)
    gate, scores = Gate(layer=0, weight=torch.eye(WIDTH)[0], bias=0.0), []
    for ending in (tuple(reply.token_ids[:2]), (0, 0)):
        edit = Edit(layer=1, vector=torch.ones(WIDTH), window=Window(1, (ending,)), gate=gate)
        fix = with_one_part(
            compiled_steering(model), interventions={"steering": Intervention([edit])}
        )
        scores.append(read_gates(model, fix, prompt, reply.token_ids)[0]["score"])
    ids = torch.tensor([[*prompt, *reply.token_ids[:2]]])
    streams = plain("qwen2")(ids, output_hidden_states=True).hidden_states
    assert scores == [close_to(streams[1][0, -1, 0]), None]


def test_the_item_must_be_named():
    items = [request(), request(1)]
    with pytest.raises(InterpError, match=r"There are 2 items\. Name one with --id"):
        interp.explain("no model is loaded", items)
    with pytest.raises(
        InterpError, match=r"No item has the id '1/nearmiss'.* such as '1/near_miss'"
    ):
        interp.explain("no model is loaded", items, "1/nearmiss")


def test_the_command_writes_the_page(tmp_path, capsys):
    items, model = tmp_path / "items.jsonl", save_tiny(tmp_path / "model", "qwen2")
    items.write_text("".join(json.dumps(item.to_json()) + "\n" for item in (request(), request(1))))
    judge = tmp_path / "judge.py"
    judge.write_text("def label(item, text):\n    return 'answer'\n")
    words = ["explain", str(model), "--items", str(items), "--max-new-tokens", "2"]
    words += ["--judge-function", f"{judge}:label", "--out", str(tmp_path / "run")]
    assert main([*words, "--id", "2"]) == 2
    assert main([*words, "--id", "1/near_miss", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["item"]["id"] == "1/near_miss"
    assert "What the deciding heads attended to" in (tmp_path / "run" / "report.html").read_text()
