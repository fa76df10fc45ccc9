import json
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

import interp
from interp.cli import main
from interp.divergence.measures import CheckpointPair
from interp.engine.cached_run import CachedRun
from interp.errors import InterpWarning
from tests.engine.tiny import LAYERS, WIDTH, save_tiny, tiny_model, tiny_tokenizer

ITEMS = [
    item
    for item in interp.load_items("simpletoolhallu", tools=6)
    if item.condition in ("no_tool", "control")
]
STORED = Path(__file__).parents[1] / "formats" / "divergence-1"
ONE_SITE = {"sites": ["resid_post"]}


def loaded(*arguments, **options):
    return interp.load_model(*tiny_model(*arguments, **options), cache=False)


def planted(layer, size=1.0):
    network, tokenizer = tiny_model()
    weight = network.model.layers[layer].mlp.down_proj.weight
    weight.data += size * torch.outer(torch.eye(WIDTH)[5], torch.randn(weight.shape[1]))
    return network, tokenizer


def values(result, measure, site="resid_post", inputs="tool"):
    frame = result.to_frame().query("measure == @measure and site == @site and inputs == @inputs")
    return frame["value"].tolist()


def test_a_model_against_itself_shows_none_even_when_computed_another_way():
    other_way = interp.load_model(*tiny_model(), backend="nnsight", cache=False)
    result = interp.diverge(loaded(), other_way, ITEMS, **ONE_SITE)
    assert values(result, "cka") == pytest.approx([1] * LAYERS, abs=1e-6)
    for measure in ("procrustes", "relative_shift", "lens_kl"):
        assert values(result, measure) == pytest.approx([0] * LAYERS, abs=1e-4)
    assert max(values(result, "cka_shuffled")) < 0.6
    assert "do not differ" in result.report().finding[0]


@pytest.mark.parametrize("layer", [1, 2])
def test_a_change_planted_in_a_layer_shows_from_that_layer_on(layer):
    result = interp.diverge(loaded(), interp.load_model(*planted(layer), cache=False), ITEMS)
    for site, first in (("mlp_out", layer), ("resid_post", layer), ("attn_out", layer + 1)):
        expected = [index >= first for index in range(LAYERS)]
        assert [value > 1e-3 for value in values(result, "relative_shift", site)] == expected
        assert [value < 1 - 1e-5 for value in values(result, "cka", site)] == expected
    assert abs(result.directions["0/mlp_out/tool"][layer, 0, 5]) > 0.999
    (checkpoint,) = result.checkpoints
    changed = [
        (weight["layer"], weight["module"]) for weight in checkpoint["weights"] if weight["change"]
    ]
    assert changed == [(layer, "mlp.down_proj")]
    assert checkpoint["layers"]["resid_pre"]["tool"]["cka"]["value"][0] is None
    assert f"Nothing moves before layer {layer}" in " ".join(result.report().finding)


def test_the_final_kl_is_that_of_the_real_predictions():
    chat = interp.load_items("chat")[:5]
    before, after = tiny_model("granite"), tiny_model("granite", seed=1)
    base, tuned = (interp.load_model(*pair, cache=False) for pair in (before, after))
    result = interp.diverge(base, tuned, chat, references=["arithmetic"], **ONE_SITE)
    q, p = (
        torch.stack([net(torch.tensor([ids])).logits[0, -1] for ids in tuned.encode(chat)])
        for net, _ in (before, after)
    )
    expected = (p.softmax(-1) * (p.log_softmax(-1) - q.log_softmax(-1))).sum(-1).mean().item()
    assert result.checkpoints[0]["final_kl"]["tool"]["value"] == pytest.approx(expected, rel=1e-3)


def test_a_change_on_tool_prompts_alone_shows_in_the_gap():
    network, tokenizer = tiny_model()
    positions = []
    network.model.rotary_emb.register_forward_hook(
        lambda _, __, kw, ___: positions.append(kw["position_ids"]), with_kwargs=True
    )
    # Only prompts that list a tool are this long.
    network.model.layers[0].mlp.register_forward_hook(
        lambda _, __, out: out + (positions[-1] > 330)[..., None] * 30 * (40 * out).sin()
    )
    items = [i for i in interp.load_items("simpletoolhallu", tools=16) if i.condition == "control"]
    result = interp.diverge(loaded(), interp.load_model(network, tokenizer), items, **ONE_SITE)
    assert "changed more on tool prompts than on arithmetic" in result.report().finding[0]


def test_different_templates_are_not_mistaken_for_divergence():
    network, _ = tiny_model()
    bare = interp.load_model(network, tiny_tokenizer(None), cache=False)
    assert max(values(interp.diverge(bare, loaded(), ITEMS, **ONE_SITE), "relative_shift")) == 0


def test_other_shapes_get_the_measures_that_apply():
    wider = loaded(hidden_size=48, num_hidden_layers=5)
    result = interp.diverge(loaded(), wider, ITEMS, **ONE_SITE)
    measures = {name.removesuffix("_shuffled") for name in result.to_frame()["measure"]}
    assert measures == {"cka", "cka_plain", "procrustes", "lens_kl"}
    assert result.checkpoints[0]["base_layers"] == [0, 0, 1, 2, 2]
    assert "differ in shape" in result.report().to_html()


def test_other_tokenizers_are_aligned_at_the_last_token_or_refused():
    other = interp.load_model(tiny_model()[0], tiny_tokenizer(corpus="zig zag zog " * 3))
    with pytest.warns(InterpWarning, match="aligned at the last"):
        result = interp.diverge(other, loaded(), ITEMS, **ONE_SITE)
        with pytest.raises(interp.InterpError, match="another tokenizer"):
            interp.diverge(other, loaded(), ITEMS, position="reply_mean", max_new_tokens=2)
    assert not result.checkpoints[0]["same_token_ids"]
    assert values(result, "cka")
    assert not values(result, "lens_kl")


def test_other_rope_settings_warn():
    stretched = loaded(rope_parameters={"rope_type": "default", "rope_theta": 500.0})
    with pytest.warns(InterpWarning, match="RoPE"):
        interp.diverge(loaded(), stretched, ITEMS, **ONE_SITE)


def test_thinking_on_and_off_are_compared_just_before_the_answer(monkeypatch):
    model = loaded("qwen3")
    off, on = model.with_think(False), model.with_think(True)
    # Reasoning that repeats what the template writes when thinking is off must change nothing.
    (reply,) = model.template.tokenize(["<think>\n\n</think>\n\nYes"])
    monkeypatch.setattr(CachedRun, "generate", lambda _, prompts, *__: ([reply] * len(prompts), {}))
    result = interp.diverge(off, on, ITEMS, **ONE_SITE)
    assert max(values(result, "relative_shift")) < 1e-4
    assert result.report().title.startswith("What thinking changes")
    (reply,) = model.template.tokenize(["<think>\nWell.\n</think>\n\nYes"])
    assert min(values(interp.diverge(off, on, ITEMS, **ONE_SITE), "relative_shift")) > 0.01
    (reply,) = model.template.tokenize(["<think>\nWell"])
    with pytest.raises(interp.InterpError, match="--max-new-tokens"):
        interp.diverge(off, on, ITEMS, **ONE_SITE)


def test_sets_have_equal_size_and_rare_conditions_are_left_out():
    rare = replace(ITEMS[0], id="rare", condition="rare")
    with pytest.warns(InterpWarning, match="rare"):
        result = interp.diverge(loaded(), loaded(seed=1), [*ITEMS, rare], **ONE_SITE)
    assert result.inputs["conditions"] == ["no_tool", "control"]
    assert (result.inputs["items_per_set"], result.inputs["groups"]) == (6, 6)
    with pytest.raises(interp.InterpError, match="--tools"):
        interp.diverge(loaded(), loaded(), ITEMS[:3])


@pytest.fixture
def series(tmp_path):
    for step, size in ((10, 1.0), (2, 0.1)):
        for part in planted(1, size):
            part.save_pretrained(tmp_path / "run" / f"checkpoint-{step}")
    items = tmp_path / "items.jsonl"
    items.write_text("\n".join(json.dumps(item.to_json()) for item in ITEMS))
    models = [str(save_tiny(tmp_path / "base")), str(tmp_path / "run")]
    return ["divergence", *models, "--items", str(items), "--sites", "resid_post", "--json"]


def test_the_command_takes_a_series_and_its_folder_loads(series, tmp_path, capsys):
    assert main([*series, "--out", str(tmp_path / "out")]) == 0
    printed = json.loads(capsys.readouterr().out)
    result = interp.load_result(tmp_path / "out")
    assert result.to_json() == printed
    by_step = result.to_frame().query("measure == 'relative_shift' and inputs == 'tool'")
    shifts = by_step.groupby("step", sort=False)["value"].max()
    assert shifts.index.tolist() == [2, 10]
    assert shifts[2] < shifts[10]
    assert result.directions["1/resid_post/chat"].shape == (LAYERS, 3, WIDTH)
    assert "Along training" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_an_interrupted_run_resumes_to_the_same_numbers(
    series, tmp_path, capsys, monkeypatch, private_cache
):
    command = [*series, "--out", str(tmp_path / "out")]
    assert main(command) == 0
    whole = capsys.readouterr().out
    shutil.rmtree(private_cache)
    store, calls = CachedRun._store, []

    def killed_once(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        store(*arguments)

    monkeypatch.setattr(CachedRun, "_store", killed_once)
    assert main(command) == 130
    assert main(command) == 0
    assert capsys.readouterr().out == whole
    monkeypatch.setattr(CachedRun, "_store", None)
    monkeypatch.setattr(CheckpointPair, "_measure_set", None)
    assert main(command) == 0
    assert capsys.readouterr().out == whole


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["only-one"], "--think-contrast"),
        (["a", "b", "--think-contrast"], "takes one model"),
        (["./absent", "./absent"], "is not a folder"),
        (["a", "b", "--reference", "chat", "--reference", "chat"], "name of its own"),
    ],
)
def test_mistakes_exit_2_with_advice(arguments, advice, tmp_path, capsys):
    assert main(["divergence", *arguments, "--out", str(tmp_path / "out")]) == 2
    assert advice in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_version_1_run_still_opens():
    result = interp.load_result(STORED)
    assert values(result, "relative_shift")[0] == 0 < values(result, "relative_shift")[1]
    assert result.directions["0/resid_post/tool"].shape == (LAYERS, 3, WIDTH)
    assert "Nothing moves before layer 1" in result.report().to_html()


def test_a_damaged_nested_key_is_named_at_load(tmp_path):
    data = json.loads((STORED / "results.json").read_text())
    del data["checkpoints"][0]["layers"]["resid_post"]["tool"]["cka"]["value"]
    (tmp_path / "results.json").write_text(json.dumps(data))
    with pytest.raises(
        interp.InterpError, match=r"0\.layers\.resid_post\.tool\.cka\.value is miss"
    ):
        interp.load_result(tmp_path)


def test_the_directions_file_says_what_it_is_and_keeps_its_version_key(tmp_path):
    stored = interp.load_result(STORED)
    path = stored.save(tmp_path / "run") / "directions.safetensors"
    with safe_open(path, "pt") as file:
        assert file.metadata()["format_version"] == "1"
    with pytest.raises(interp.InterpError, match="holds a set of divergence shifts"):
        interp.load_probe(path)
    torch.testing.assert_close(interp.load_result(path.parent).directions, stored.directions)


def test_a_served_model_and_a_bare_network_are_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        served = interp.Endpoint(f"http://127.0.0.1:{server.getsockname()[1]}/v1", "some-model")
        with pytest.raises(interp.InterpError, match="activations of this Endpoint cannot be read"):
            interp.diverge(loaded(), [loaded(), served], ITEMS)
    with pytest.raises(interp.InterpError, match=r"interp\.load_model\(model, tokenizer\)"):
        interp.diverge(loaded(), tiny_model()[0], ITEMS)
