"""Each analysis saves, loads and draws itself, for one prompt and for several."""

import pandas as pd
import pytest

import interp
from tests.circuits.plain import loaded, request


@pytest.mark.parametrize("analyse", ["logit_lens", "attribute", "attention"])
@pytest.mark.parametrize(
    ("prompts", "sample"),
    [("The <b>", "1 prompt"), ([request(), request(0, "control"), request(1)], "3 prompts in 2")],
)
def test_a_result_survives_saving_and_names_its_sample(analyse, prompts, sample, tmp_path):
    result = getattr(interp, analyse)(loaded("qwen2"), prompts)
    again = interp.load_result(result.save(tmp_path / "run"))
    assert (type(again), again.to_json()) == (type(result), result.to_json())
    pd.testing.assert_frame_equal(again.to_frame(), result.to_frame())
    assert f"Qwen2ForCausalLM, {sample}" in again.plot().layout.title.text
