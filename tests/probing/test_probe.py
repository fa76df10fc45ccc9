import json
from pathlib import Path

import pytest
import torch

import interp
from interp import InterpError
from interp.cli import main
from interp.errors import InterpWarning
from interp.probing.labels import read_labels
from tests.engine.tiny import LAYERS, WIDTH, save_tiny, tiny_model
from tests.probing.tiny import CoinJudge, loaded_tiny, short_items

ITEMS = short_items()
FORMATS = Path(__file__).parents[1] / "formats"


def nudge(network):
    network.model.layers[0].mlp.down_proj.weight.data *= 1.5


@pytest.fixture(scope="module")
def model():
    return loaded_tiny(cache=False)


@pytest.fixture(scope="module")
def result(model):
    return interp.probe(
        model,
        ITEMS,
        sites=["mlp_out", "resid_post"],
        base=loaded_tiny(change=nudge, cache=False),
        transfer={"others": short_items(40)},
        max_new_tokens=3,
        judge=CoinJudge(),
    )


def test_every_layer_site_and_position_is_scored_beside_the_controls(result):
    frame = result.to_frame().query("target == 'tool_absent' and measure == 'auroc'")
    assert set(frame.position) == {"last", "first_answer"}
    assert len(frame.query("contrast == 'distractor'")) == 2 * 2 * LAYERS
    contrasts = result.targets["tool_absent"]["positions"]["last"]["contrasts"]
    assert contrasts["no_tool"]["scores"]["length"]["auroc"]["value"] == 1
    assert contrasts["distractor"]["lead"].keys() == {
        "shuffled",
        "length",
        "word_overlap",
        "embedding",
        "output",
    }
    assert result.transfer.keys() == {"conditions", "data sets", "checkpoints"}
    assert result.directions["training shift"].shape == (WIDTH,)
    assert "change_in_calling" in result.knowing


def test_a_target_without_examples_says_how_to_get_more(result):
    assert "--samples" in result.targets["repeated_call"]["shortage"]
    assert "repeated_call" not in {*result.to_frame().target, *result.probes}
    with pytest.raises(InterpError, match="no scores for 'repeated_call'"):
        result.plot("repeated_call")


@pytest.mark.filterwarnings("ignore:This chat template has no thinking")
def test_reasoning_that_never_closes_leaves_the_prompts_probes(model):
    result = interp.probe(model.with_think(True), ITEMS, sites=["resid_post"], max_new_tokens=1)
    assert list(result.probes) == ["tool_absent"]


def test_sampled_replies_pair_up_with_those_of_the_base(model):
    asking = {"samples": 2, "temperature": 1.0, "max_new_tokens": 2, "judge": CoinJudge()}
    base = loaded_tiny(change=nudge, cache=False)
    result = interp.probe(
        model, ITEMS, targets=["hallucination"], sites=["resid_post"], base=base, **asking
    )
    assert "training shift" in result.directions


def test_a_saved_run_loads_whole(result, tmp_path):
    loaded = interp.load_result(result.save(tmp_path / "run"))
    assert loaded.to_json() == result.to_json()
    assert repr(loaded) == repr(result)
    assert loaded.probes.keys() == result.probes.keys()
    assert torch.equal(loaded.probes["tool_absent"].weight, result.probes["tool_absent"].weight)
    torch.testing.assert_close(loaded.directions, result.directions)


def test_a_probe_scores_prompts_and_every_token_of_a_reply(result, model):
    probe = result.probes["tool_absent"]
    seen = model.capture(ITEMS[:7], [probe.site])[probe.site][:, probe.layer]
    torch.testing.assert_close(probe.score(model, ITEMS[:7]), probe(seen))
    (prompt,), reply = model.encode(ITEMS[:1]), [40, 41, 42]
    by_token = probe.score_tokens(model, ITEMS[0], reply)
    expected = probe.score(model, [prompt + reply[:length] for length in (1, 2, 3)])
    assert by_token.probability.tolist() == pytest.approx(expected.tolist(), abs=1e-3)


def test_a_probe_refuses_another_shape_and_warns_of_other_weights(result):
    probe = result.probes["tool_absent"]
    with pytest.raises(InterpError, match="3 layers of 32"):
        probe.score(interp.load_model(*tiny_model(num_hidden_layers=2)), ITEMS[:1])
    with pytest.warns(InterpWarning, match="differs in its weights"):
        probe.score(loaded_tiny(change=nudge), ITEMS[:1])


def test_a_probe_file_is_never_replaced_unasked_and_damage_is_named(result, tmp_path):
    path = result.probes["tool_absent"].save(tmp_path / "probe.safetensors")
    with pytest.raises(InterpError, match="exists"):
        result.probes["tool_absent.first_answer"].save(path)
    assert interp.load_probe(path).position == "last"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InterpError, match="damaged"):
        interp.load_probe(path)


def test_the_command_probes_for_a_users_own_labels(tmp_path, capsys):
    items, labels = tmp_path / "items.jsonl", tmp_path / "labels.csv"
    items.write_text("".join(json.dumps(item.to_json()) + "\n" for item in ITEMS))
    rows = [f"{item.id};{'No' if item.tools else 'Yes'}" for item in ITEMS]
    labels.write_bytes("\r\n".join(["\ufeffMy labels", "", "ID;Label", *rows]).encode())
    command = ["probe", str(save_tiny(tmp_path / "model")), "--items", str(items), "--json"]
    command += ["--labels", str(labels), "--sites", "resid_post", "--out", str(tmp_path / "run")]
    assert main(command) == 0
    (target,) = json.loads(capsys.readouterr().out)["targets"].values()
    assert (
        target["positions"]["last"]["contrasts"]["pooled"]["scores"]["logistic"]["auroc"]["value"]
        > 0.9
    )
    card = interp.load_probe(tmp_path / "run/probes/labels.safetensors").card
    assert card["command"].startswith("interp probe")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("id,label\na,maybe", "line 2: the label is 'maybe'"),
        ("id,label\na,1\na,0", "line 3: 'a' already has the opposite"),
        ("id,label\na,1\nb,0\nc,yse", "line 4: the label is 'yse'"),
        ("id,label\na,red\nb,red\na,blue", "line 4: 'a' already has another"),
        ("id,label\na,0.5\nb,0.5\nc,1", "line 2: the label is '0.5'"),
        ("id,label\na,red\nb,red", "different labels is 1"),
        ("name,label\na,1", 'line 2: there is no "id"'),
        ("id,label\nb,1", "such as 'a'"),
        ("id,verdict\na,1", 'one of them "label"'),
    ],
)
@pytest.mark.filterwarnings("ignore:.*match no item")
def test_bad_labels_are_refused(tmp_path, text, complaint):
    (tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InterpError, match=complaint):
        read_labels(tmp_path / "labels.csv", {"a"})


def test_stored_runs_of_format_1_still_open():
    old = interp.load_result(FORMATS / "probing-1")
    assert old.probes["tool_absent"](torch.zeros(2, WIDTH)).shape == (2,)
    assert old.directions["tool_absent means"].shape == (WIDTH,)
    assert "Is the needed tool absent?" in old.report().to_html()
    assert "the log-odds by" in interp.load_result(FORMATS / "patching-1").report().to_html()


def test_the_settings_have_the_keys_of_format_1_in_their_order(result):
    assert list(result.settings) == list(interp.load_result(FORMATS / "probing-1").settings)
