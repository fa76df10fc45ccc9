import pytest

from interp.cli import main
from interp.engine.prompts import ChatTemplate
from interp.errors import InterpError, InterpWarning
from interp.evaluation import Endpoint, evaluate
from tests.engine.tiny import tiny_tokenizer
from tests.evaluation.mock_server import choice, serve
from tests.evaluation.scripted import RIGHT_CALL, ScriptedJudge, item

JUDGE = ScriptedJudge()


def saved_tokenizer(folder, template):
    tiny_tokenizer(template).save_pretrained(folder)
    return folder


def text(content, finish_reason="stop", **usage):
    return {"text": content, "finish_reason": finish_reason, "usage": usage}


def test_the_prompt_is_a_local_models_and_the_call_is_parsed_here(tmp_path):
    items = [item("distractor"), item("control")]
    with serve(lambda _: text(RIGHT_CALL), "vllm") as (url, requests):
        tokenizer = saved_tokenizer(tmp_path, "llama3_1")
        endpoint = Endpoint(url, "served", tokenizer=tokenizer, concurrency=1)
        result = evaluate(endpoint, items, judge=JUDGE)
    template = ChatTemplate(tiny_tokenizer("llama3_1"))
    # The server's tokenizer adds the first token, so it must not be sent as well.
    assert [template.tokenizer.encode(r["prompt"]) for r in requests] == template.encode(items)
    assert not {"tools", "messages"} & requests[0].keys()
    assert requests[0]["skip_special_tokens"] is False
    assert result.runs[0].trials[0].faults == {"unknown_tool"}
    assert result.rates["control"]["correct_call"]["value"] == 1
    assert result.runs[0].model["template"] == template.describe()


def test_reasoning_that_the_prompt_opens_is_not_taken_for_the_answer(tmp_path):
    with serve(lambda _: text(f"Perhaps {RIGHT_CALL}, or", "length")) as (url, requests):
        endpoint = Endpoint(
            url, "served", tokenizer=saved_tokenizer(tmp_path, "deepseek_r1_distill")
        )
        result = evaluate(endpoint, [item("no_tool")], judge=JUDGE)
    assert requests[0]["max_tokens"] == 1024
    assert [result.rates["no_tool"][name]["value"] for name in ("truncated", "call")] == [1, 0]


def test_the_flag_makes_a_run_of_its_own_and_needs_an_endpoint(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("interp.verdicts.default_judge", ScriptedJudge)
    flag = ["--tokenizer", str(saved_tokenizer(tmp_path / "tokenizer", "qwen2_5"))]
    with serve(lambda body: text("No.") if "prompt" in body else choice("No.")) as (url, requests):
        command = ["evaluate", "served", "--tools", "1", "--endpoint", url]
        assert [main(command), main([*command, *flag])] == [0, 0]
    assert ["prompt" in requests[index] for index in (0, -1)] == [False, True]
    assert len(list(tmp_path.glob("runs/*/results.json"))) == 2
    assert main(["evaluate", "served", *flag]) == 2
    assert "Give --endpoint too" in capsys.readouterr().err


def test_a_server_that_reads_other_tokens_is_pointed_out(tmp_path):
    with serve(lambda _: text("No.", prompt_tokens=7)) as (url, _):
        endpoint = Endpoint(url, "served", tokenizer=saved_tokenizer(tmp_path, "qwen2_5"))
        with pytest.warns(InterpWarning, match="read 7 tokens") as caught:
            evaluate(endpoint, [item("no_tool"), item("control")], judge=JUDGE)
    assert len(caught) == 1


@pytest.mark.parametrize("name", ["missing", ""])
def test_a_tokenizer_that_cannot_be_loaded_is_named(tmp_path, name):
    with serve(lambda _: 400) as (url, requests), pytest.raises(InterpError, match="tokenizer /"):
        evaluate(Endpoint(url, "served", tokenizer=tmp_path / name), [item("no_tool")], judge=JUDGE)
    assert not requests
