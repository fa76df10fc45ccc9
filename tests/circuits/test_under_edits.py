"""The lens and attention read what the model computes while it replies under the same edit."""

import numpy as np
import pytest
import torch

import interp
from interp.circuits.prompts import PromptSet
from interp.engine import Ablation, Edit, Window
from interp.errors import InterpError, InterpWarning
from tests.circuits.plain import TOKEN, close_to, loaded, request
from tests.engine.tiny import WIDTH
from tests.steering.caller import items
from tests.steering.reasoner import CLOSE, CUE, reasoner

ITEMS = items()[:4]
NUDGE = 0.05 * torch.randn(WIDTH, generator=torch.Generator().manual_seed(0))


@pytest.fixture(scope="module")
def thinker():
    return interp.load_model(*reasoner(), cache=False)


def nudge_after(model, word):
    window = Window(endings=((model.tokenizer.convert_tokens_to_ids(word),),))
    return Edit(layer=0, vector=NUDGE, window=window)


def assert_read_as_in_generation(model, prompts, edit, position):
    options = {"position": position, "edit": edit}
    true = model.capture(prompts, ["logits", "attn_pattern"], max_new_tokens=16, **options)
    lens = interp.logit_lens(model, prompts, token=TOKEN, **options)
    assert lens.curves["all prompts"]["target"]["value"][-1] == close_to(
        true["logits"][:, TOKEN].mean()
    )
    shares = interp.attention(model, prompts, spans=["last token"], **options).to_frame()
    expected = torch.stack([pattern[..., -1] for pattern in true["attn_pattern"]]).mean(0)
    np.testing.assert_allclose(shares["value"], expected.flatten(), atol=1e-4)
    assert lens.curves != interp.logit_lens(model, prompts, token=TOKEN, position=position).curves


def test_an_edit_may_name_a_span():
    edit = Ablation(layer=1, head=0, position="query")
    assert_read_as_in_generation(loaded("qwen2"), [request(0), request(1)], edit, "last")


@pytest.mark.parametrize(
    ("position", "word"), [(-1, None), ("query", None), (None, CLOSE), (None, CUE), (-1, CLOSE)]
)
def test_positions_and_windows_keep_their_meaning_when_the_model_thinks(thinker, position, word):
    edits = [Edit(layer=0, vector=NUDGE, position=position)] if position else []
    edits += [nudge_after(thinker, word)] if word else []
    assert_read_as_in_generation(thinker, ITEMS, edits, "decision")


def test_the_reasoning_is_written_under_the_edit(thinker):
    calling, declining = (
        thinker.capture([item], position="choice", max_new_tokens=16)["resid_post"][0, -1]
        for item in (ITEMS[3], ITEMS[1])
    )
    window = Window(1, nudge_after(thinker, CUE).window.endings)
    edit = Edit(layer=2, vector=declining - calling, strength=3, window=window)
    (tokens,) = PromptSet.of(thinker, ITEMS[3:], edit=edit).tokens
    assert thinker.template.text_of(tokens).endswith("That does not fit</think>")


def test_a_window_inside_reasoning_that_is_cut_short_is_refused(thinker):
    with pytest.warns(InterpWarning, match="reached no answer"):
        prompts = PromptSet.of(thinker, ITEMS, max_new_tokens=5, edit=nudge_after(thinker, CUE))
    with pytest.raises(InterpError, match="cut short"):
        prompts.record(thinker, "resid_post")
