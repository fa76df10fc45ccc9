"""Each analysis saves, loads and draws itself, for one prompt and for several."""

import pandas as pd
import pytest

import interp
from tests.circuits.plain import loaded, request

ITEMS = [request(), request(0, "control"), request(1)]


@pytest.mark.parametrize(
    ("analyse", "prompts", "sample"),
    [
        ("logit_lens", ITEMS, "3 prompts in 2 groups"),
        ("attribute", ITEMS, "3 prompts in 2 groups"),
        ("attention", "<", "1 prompt"),
    ],
)
def test_a_result_survives_saving_and_names_its_sample(analyse, prompts, sample, tmp_path):
    result = getattr(interp, analyse)(loaded(), prompts)
    again = interp.load_result(result.save(tmp_path / "run"))
    assert (type(again), again.to_json()) == (type(result), result.to_json())
    pd.testing.assert_frame_equal(again.to_frame(), result.to_frame())
    assert f"LlamaForCausalLM, {sample}" in again.plot().layout.title.text
