import json
import math
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM

import interp
from interp.cli import main
from interp.errors import InterpWarning
from interp.tasks import INDECISIVE_TOOLS
from interp.training import checkpoints, preferences
from interp.training.chat_format import ChatFormat
from interp.training.sft_data import write_examples
from tests.training.test_config import config_of
from tests.training.waverer import ABSENT, PRESENT, TWINS, share_of_calls

RL = {"steps": 8, "batch_size": 16, "learning_rate": 1e-3, "max_new_tokens": 32, "think": False}
BRIEF = {"steps": 2, "batch_size": 2, "save_every": 1, "max_new_tokens": 24, "check_size": 0}


def calls(item, text):
    return "tool_call" in text


@pytest.fixture(scope="module")
def joint(waverer, tmp_path_factory):
    out = tmp_path_factory.mktemp("joint")
    return interp.train("grpo", waverer, TWINS, out=out, reward="joint", **RL)


def test_the_joint_reward_raises_discrimination_and_the_outcome_reward_bias(
    waverer, joint, tmp_path
):
    assert share_of_calls(joint.checkpoints[-1], PRESENT, "tide") > 0.75
    assert share_of_calls(joint.checkpoints[-1], ABSENT, "tide") < 0.25
    start, end = joint.checks
    assert (start["step"], end["step"], end["probe_auroc"]) == (0, 8, 1)
    assert abs(start["discrimination"]) < 0.8 < 2 < end["discrimination"]
    assert not joint.collapse

    with pytest.warns(InterpWarning, match="always calling"):
        outcome = interp.train("grpo", waverer, TWINS, out=tmp_path, **RL)
    assert outcome.checks[0] == start
    assert outcome.checks[-1]["bias"] > max(start["bias"], end["bias"]) + 1
    assert not outcome.stopped
    assert "reward" not in outcome.settings
    assert interp.load_result(tmp_path).checks == outcome.checks
    assert outcome.report().summary["bias"].tolist() == [outcome.checks[-1]["bias"]]


def test_a_users_reward_that_collapses_the_model_stops_the_command(waverer, tmp_path, capsys):
    (tmp_path / "mine.py").write_text("def shy(item, text):\n    return 'tool_call' not in text\n")
    (tmp_path / "items.jsonl").write_text("\n".join(json.dumps(i.to_json()) for i in TWINS))
    command = f"train grpo {waverer} --items {tmp_path}/items.jsonl --out {tmp_path}/run"
    command += f" --reward {tmp_path}/mine.py:shy --steps 7 --save-every 3 --batch-size 16"
    command += " --learning-rate 1e-3 --max-new-tokens 32"
    for _ in range(2):
        assert main(command.split()) == 5
        assert "collapsed into never calling" in capsys.readouterr().err
        run = interp.load_result(tmp_path / "run")
        assert run.stopped and len(run.curve) < 7
    assert share_of_calls(tmp_path / "run", PRESENT, "tide") < 0.15
    assert main([*command.split(), "--on-collapse", "warn"]) == 0
    assert len(interp.load_result(tmp_path / "run").curve) == 7


@pytest.mark.parametrize(("lora_rank", "rate"), [(None, 3e-4), (4, 3e-3)])
def test_a_kl_weight_keeps_the_model_near_its_start(waverer, tmp_path, lora_rank, rate):
    options = RL | {"learning_rate": rate, "lora_rank": lora_rank, "check_size": 0, "reward": calls}
    options |= {"steps": 6, "max_new_tokens": 8}
    loose, tight = (
        interp.train("grpo", waverer, TWINS, out=tmp_path / str(w), kl_weight=w, **options)
        for w in (1e-6, 10)
    )
    assert tight.curve[0]["kl"] == pytest.approx(0, abs=1e-6)
    assert 0 < tight.curve[-1]["kl"] < loose.curve[-1]["kl"] / 2
    assert not [path for path in Path(tight.checkpoints[-1]).iterdir() if path.is_dir()]


def last_outputs(source, layer=0):
    """A layer's output at the last token of each twin's prompt, from plain transformers."""
    network = AutoModelForCausalLM.from_pretrained(source)
    prompts = interp.load_model(source).encode(TWINS)
    outputs = [network(torch.tensor([ids]), output_hidden_states=True) for ids in prompts]
    return torch.stack([output.hidden_states[layer + 1][0, -1] for output in outputs]).detach()


@pytest.mark.parametrize("direction", ["add", "project"])
def test_the_loss_is_that_of_the_model_with_the_direction_edited(joint, tmp_path, direction):
    start = joint.checkpoints[-1]
    vector = torch.sub(*last_outputs(start))
    unit, network = vector / vector.norm(), AutoModelForCausalLM.from_pretrained(start)
    chat_format = ChatFormat(interp.load_model(start).template)
    rows = [chat_format.encode(write_examples(item)[0], think=False) for item in TWINS]

    def loss():
        summed = sum(
            network(torch.tensor([p + r]), labels=torch.tensor([[-100] * len(p) + r])).loss * len(r)
            for p, r in rows
        )
        return summed.item() / sum(len(reply) for _, reply in rows)

    unedited = loss()
    network.model.layers[0].register_forward_hook(
        lambda _m, _i, x: (
            x + 2 * vector if direction == "add" else x - 2 * (x @ unit)[..., None] * unit
        )
    )
    edit = {"direction": direction, "direction_layer": 0, "direction_strength": 2}
    options = BRIEF | {"steps": 1, "check_size": 32, "max_new_tokens": 32, "learning_rate": 1e-9}
    run = interp.train("sft", start, TWINS, out=tmp_path, think=False, **edit, **options)
    assert run.curve[0]["loss"] == pytest.approx(loss(), rel=1e-3)
    assert loss() != pytest.approx(unedited, rel=0.02)
    assert run.checks[-1]["discrimination"] == joint.checks[-1]["discrimination"]


def test_adding_the_direction_prevents_the_drift_towards_calling(joint, tmp_path):
    """Being taught to call on both twins is what an outcome reward amounts to."""
    tempting = replace(ABSENT, id="tempting", condition="control", expected=PRESENT.expected)
    items = [*TWINS, *(replace(tempting, id=str(n), group=str(n)) for n in range(6))]
    options = {"steps": 8, "batch_size": 8, "learning_rate": 1e-3, "think": False, "check_size": 0}
    rates = {}
    for direction in (None, "add"):
        out = tmp_path / str(direction)
        interp.train("sft", joint.checkpoints[-1], items, out=out, direction=direction, **options)
        rates[direction] = share_of_calls(out, ABSENT, "tide")
    assert rates["add"] < rates[None] - 0.2, rates


def test_the_nll_term_is_the_default_and_a_plain_run_stays_plain(waverer, tmp_path):
    usual = interp.train("dpo", waverer, TWINS, out=tmp_path / "usual", **BRIEF)
    assert usual.settings["nll_weight"] == 4
    assert usual.curve[0]["loss"] > math.log(2) + 0.02
    (tmp_path / "items.jsonl").write_text("\n".join(json.dumps(i.to_json()) for i in TWINS))
    command = f"train dpo {waverer} --items {tmp_path}/items.jsonl --steps 1 --batch-size 2"
    for flags, weight in (("", 4), ("--nll-weight 0", 0)):
        out = tmp_path / str(weight)
        assert (
            main(f"{command} --check-size 0 --max-new-tokens 24 --out {out} {flags}".split()) == 0
        )
        assert interp.load_result(out).settings["nll_weight"] == weight


def test_a_plain_relign_run_resumes_as_it_was_begun(waverer, tmp_path, monkeypatch):
    options = BRIEF | {"think": 1, "sft_steps": 1, "out": tmp_path}
    begin = checkpoints.Checkpointer.on_step_begin

    def killed(self, args, state, control, **parts):
        if state.global_step == 1:
            raise KeyboardInterrupt
        begin(self, args, state, control, **parts)

    # So short a first stage teaches no reasoning, so the pairs are the written ones of dpo.
    monkeypatch.setitem(
        preferences._FINDERS,
        "relign",
        (lambda model, items, _: preferences._calls_over_hesitation(model, items), ""),
    )
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints.Checkpointer, "on_step_begin", killed)
        interp.train("relign", waverer, TWINS, nll_weight=0.0, balance_pairs=False, **options)
    with pytest.warns(InterpWarning, match="begun with the plain form"):
        run = interp.train("relign", waverer, TWINS, **options)
    assert (len(run.curve), run.settings["nll_weight"]) == (2, 0)
    stage = interp.load_result(tmp_path / "sft").settings
    assert repr(stage["think"]) == "1"
    stored = json.loads(
        (Path(__file__).parents[1] / "released/records/stored_fields.json").read_text()
    )
    assert list(stage) == list(run.settings) == [*stored["Settings of training"], "dtype"]


@pytest.mark.parametrize(("balance", "for_calling"), [(False, 0), (True, 3)])
def test_half_of_religns_pairs_prefer_a_call_though_the_model_calls_well(
    waverer, monkeypatch, balance, for_calling
):
    model = interp.load_model(waverer)
    texts = [
        f'<tool_call>{{"name": "{n}", "arguments": {{}}}}</tool_call>' for n in ("tide", "GiveUp")
    ]
    call, hesitation = (
        interp.engine.Reply(text, model.template.tokenize([text])[0], truncated=False)
        for text in texts
    )
    monkeypatch.setattr(preferences, "_sample", lambda *_: [call, call, *[call, hesitation] * 3])
    items = [item.with_tools(INDECISIVE_TOOLS) for item in (PRESENT, ABSENT, ABSENT, ABSENT)]
    config = config_of("relign", group_size=2, balance_pairs=None if balance else False)
    pairs = preferences.find_preferences(model, [replace(i, group="a") for i in items], config)
    chosen = [model.tokenizer.decode(pair.chosen.completion) for pair in pairs]
    assert sum("GiveUp" in text for text in chosen) == 3
    assert sum('"name": "tide"' in text for text in chosen) == for_calling
