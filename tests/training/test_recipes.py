import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import interp
from interp.cli import main
from interp.training import checkpoints, rollouts
from interp.training.config import TrainConfig
from tests.engine.tiny import save_tiny


def question(number, answer, split="train"):
    messages = ({"role": "user", "content": f"Say {number}"},)
    return interp.Item(
        id=f"{number}/{answer}",
        messages=messages,
        condition="arithmetic",
        answers=(answer,),
        split=split,
    )


SEVENS = [question(number, "7") for number in range(4)]
QUICK = {"steps": 4, "batch_size": 4, "save_every": 2, "learning_rate": 1e-2}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return save_tiny(tmp_path_factory.mktemp("tiny"), initializer_range=0.05)


@pytest.fixture(scope="module")
def undecided(tiny, tmp_path_factory):
    """A model that answers 7 or 8 by chance, with and without reasoning."""
    items = [*SEVENS, *(question(number, "8") for number in range(4))]
    items = [replace(item, metadata={"solution": "So."}) for item in items]
    out = tmp_path_factory.mktemp("undecided")
    options = {"steps": 120, "batch_size": 8, "learning_rate": 2e-2, "save_every": 120}
    return interp.train("sft", tiny, items, out=out, **options)


def share_of_sevens(checkpoint, think):
    model = interp.load_model(checkpoint, think=think)
    replies = model.generate(SEVENS * 16, 40, temperature=1, sample=list(range(64)))
    return sum(reply.text.endswith("7.") for reply in replies) / len(replies)


def weights(checkpoint):
    (path,) = (p for p in Path(checkpoint).glob("*model.safetensors"))
    return load_file(path)


def test_sft_teaches_both_formats(undecided):
    assert undecided.curve[-1]["loss"] < undecided.curve[0]["loss"] / 10
    thinking = interp.load_model(undecided.checkpoints[-1])
    (on,), (off,) = (m.generate(SEVENS[:1], 40) for m in (thinking, thinking.with_think(False)))
    assert on.text[:-2] == "<think>\nSo.\n</think>\n\nThe answer is "
    assert off.text[:-2] == "The answer is "


@pytest.mark.parametrize(("think", "lora_rank", "rate"), [(True, None, 5e-4), (False, 4, 5e-3)])
def test_grpo_makes_the_rewarded_answer_likelier(undecided, tmp_path, think, lora_rank, rate):
    start = undecided.checkpoints[-1]
    options = {"steps": 20, "batch_size": 16, "max_new_tokens": 40, "learning_rate": rate}
    result = interp.train(
        "grpo", start, SEVENS, out=tmp_path, think=think, lora_rank=lora_rank, **options
    )
    assert result.curve[0]["unequal_groups"] > 0
    assert share_of_sevens(result.checkpoints[-1], think) > share_of_sevens(start, think) + 0.2


@pytest.mark.parametrize(("recipe", "lora_rank"), [("sft", 2), ("sft", None), ("grpo", 2)])
def test_a_killed_run_resumes_to_the_same_weights(
    undecided, tmp_path, monkeypatch, recipe, lora_rank
):
    def run(name):
        options = {**QUICK, "lora_rank": lora_rank, "group_size": 4, "max_new_tokens": 40}
        start = undecided.checkpoints[-1]
        return interp.train(recipe, start, SEVENS, out=tmp_path / name, **options)

    begun, begin = [], checkpoints.Checkpointer.on_step_begin

    def killed_once(self, args, state, control, **parts):
        begun.append(state.global_step)
        if begun == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        begin(self, args, state, control, **parts)

    whole = run("whole")
    monkeypatch.setattr(checkpoints.Checkpointer, "on_step_begin", killed_once)
    with pytest.raises(KeyboardInterrupt):
        run("killed")
    resumed = run("killed")
    assert run("killed").curve == resumed.curve == whole.curve
    assert begun == [0, 1, 2, 3, 2, 3]
    first, last = map(weights, resumed.checkpoints)
    torch.testing.assert_close(last, weights(whole.checkpoints[-1]), atol=0, rtol=0)
    assert any(not torch.equal(first[name], last[name]) for name in last)
    assert not [p for p in tmp_path.rglob("*") if p.suffix in (".pt", ".pth", ".bin")]


def test_rl_continues_the_same_adapter(tiny, tmp_path):
    first = interp.train("sft", tiny, SEVENS, out=tmp_path / "a", lora_rank=2, **QUICK)
    options = {**QUICK, "group_size": 2, "max_new_tokens": 2}
    second = interp.train(
        "grpo", tmp_path / "a", SEVENS, out=tmp_path / "b", lora_rank=2, **options
    )
    # No rollout earns a reward, so the adapter must come through unchanged.
    torch.testing.assert_close(weights(second.checkpoints[-1]), weights(first.checkpoints[-1]))
    with pytest.raises(interp.InterpError, match="--lora-rank 2"):
        interp.train("grpo", tmp_path / "a", SEVENS, out=tmp_path / "c", lora_rank=4, **options)


def test_held_out_groups_are_never_trained_on(tiny, tmp_path):
    leaking = replace(question(8, "7"), group="9/7")
    items = [*SEVENS, leaking, question(9, "7", "test"), question(10, "7", "validation")]
    result = interp.train("sft", tiny, items, out=tmp_path / "run", **QUICK)
    assert result.items["conditions"] == {"arithmetic": len(SEVENS)}
    with pytest.raises(interp.InterpError, match='"split": "train"'):
        interp.train("grpo", tiny, items[-2:], out=tmp_path / "none")


def test_another_run_is_replaced_only_on_request(tiny, tmp_path, capsys):
    command = ["train", "sft", str(tiny), "--tools", "2", "--without", "near_miss", "--json"]
    command += ["--batch-size", "2", "--save-every", "1", "--out", str(tmp_path)]
    assert main([*command, "--steps", "2"]) == 0
    assert "near_miss" not in json.loads(capsys.readouterr().out)["items"]["conditions"]
    (tmp_path / "notes.txt").write_text("mine")
    assert main([*command, "--steps", "1"]) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert (tmp_path / "checkpoint-2").exists()
    assert main([*command, "--steps", "1", "--overwrite"]) == 0
    assert [path.name for path in tmp_path.glob("checkpoint-*")] == ["checkpoint-1"]
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert len(interp.load_result(tmp_path).to_frame()) == 1


def test_tool_results_enter_an_episode_but_not_its_loss(tiny, monkeypatch):
    item = interp.load_items("calculator:1")[0]
    call = {"name": "calculator", "arguments": {"expression": item.metadata["expression"]}}
    script = [f"<tool_call>{json.dumps(call)}</tool_call>", f"It is {item.answers[0]}."]
    model = interp.load_model(tiny)
    turns = iter(script)

    def generate(self, prompts, *_, **__):
        text = next(turns)
        return [interp.engine.Reply(text, self.template.tokenize([text])[0], truncated=False)]

    monkeypatch.setattr(type(model), "generate", generate)
    defaults = interp.train.__kwdefaults__
    config = TrainConfig.with_defaults(
        "grpo", **{k: defaults[k] for k in TrainConfig.__annotations__ if k != "recipe"}
    )
    (rollout,) = rollouts.roll_out(model, [item], config, first_sample=0)
    sampled, given = (
        model.tokenizer.decode(
            [t for t, s in zip(rollout.completion, rollout.sampled, strict=True) if s == flag]
        )
        for flag in (1, 0)
    )
    assert (rollout.reward, rollout.right, rollout.calls) == (1, True, 1)
    assert sampled == "".join(f"{text}<|im_end|>" for text in script)
    assert given == (
        f"\n<|im_start|>user\n<tool_response>{item.answers[0]}</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n"
    )


def test_a_version_1_run_still_opens(tmp_path, monkeypatch):
    run = Path(__file__).parents[1] / "formats" / "training-1"
    monkeypatch.chdir(tmp_path)
    save_tiny("tiny")
    assert interp.load_result(run).to_frame()["step"].tolist() == [1, 2]
    assert [checkpoint.step for checkpoint in interp.engine.expand_checkpoints([run])] == [2]
    trained, base = interp.load_model(run), interp.load_model("tiny")
    assert trained.think
    assert trained.describe()["weights_hash"] != base.describe()["weights_hash"]
