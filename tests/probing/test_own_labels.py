"""Probes for a user's own labels: their splits, classes and positions, and the output control."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

import interp
from interp import InterpError, Item, Tool
from interp.errors import InterpWarning
from interp.probing.first_token import FirstTokenSets
from interp.probing.labels import read_labels
from interp.probing.output_control import OutputControl
from interp.probing.splitting import needs_splits, with_splits
from interp.tasks.splits import split_of
from tests.engine.tiny import tiny_model
from tests.probing.tiny import CoinJudge, loaded_tiny
from tests.steering import caller, reasoner

SITES = ["resid_post"]


def item(number, text, tool=None):
    tools = (Tool(tool, parameters={}),) if tool else ()
    return Item(id=f"i{number}", messages=({"role": "user", "content": text},), tools=tools)


ITEMS = [item(n, f"{n} {'zzzzzz' if n % 2 else 'aaaaaa'}") for n in range(32)]
LABELS = {f"i{n}": bool(n % 2) for n in range(32)}


@pytest.fixture(scope="module")
def model():
    return loaded_tiny(cache=False)


def pooled(result, position="last"):
    return result.targets["labels"]["positions"][position]["contrasts"]["pooled"]


def test_32_items_without_a_split_are_scored(model):
    result = interp.probe(model, ITEMS, labels=LABELS, sites=["resid_pre"])
    assert result.items["splits"] == {"train": 19, "validation": 7, "test": 6}
    assert pooled(result)["scores"]["logistic"]["auroc"]["value"] > 0.9
    assert pooled(result)["null"]["p_value"] < 0.05
    assert "no usable split" in repr(result)
    constant = result.to_frame().query("layer == 0 and measure != 'average_precision'")
    assert set(constant.value) == {0.5}


def test_a_tool_a_request_and_a_stated_group_each_stay_in_one_split():
    items = [item(n, f"request {n // 2}", f"tool{(n + 1) // 2 if n < 6 else n}") for n in range(60)]
    items[50:] = [replace(one, group="mine") for one in items[50:]]
    dealt = with_splits(items, {})
    for rows in (dealt[:6], dealt[20:22], dealt[50:]):
        assert len({(one.group, one.split) for one in rows}) == 1
    assert dealt[50].group == "mine"
    assert Counter({one.group: one.split for one in dealt}.values())["validation"] == 5


def test_items_that_all_share_one_tool_are_split_by_request_with_a_warning():
    with pytest.warns(InterpWarning, match="nothing about other tools"):
        dealt = with_splits([item(n, f"request {n}", "search") for n in range(20)], {})
    assert Counter(one.split for one in dealt) == {"train": 12, "validation": 4, "test": 4}


def test_splits_are_replaced_only_if_they_are_defaults_that_cannot_work():
    hashed = [replace(one, split=split_of(one.group)) for one in ITEMS]
    lopsided = {one.id: one.split == "validation" for one in hashed}
    assert needs_splits(hashed, lopsided)
    assert not needs_splits(hashed, dict.fromkeys(LABELS, True))
    assert not needs_splits([replace(one, split="train") for one in ITEMS], lopsided)


def test_fitting_on_test_items_is_warned_of():
    items = interp.load_items("simpletoolhallu", split="test", tools=20)
    assert needs_splits(items, {})
    with pytest.warns(InterpWarning, match="will be fitted and chosen on") as caught:
        dealt = with_splits(items, {})
    moved = sum(one.split != "test" for one in dealt)
    assert f"{moved} of the {len(items)} items in the test split" in str(caught[0].message)


def test_spellings_of_one_answer_are_one_class_and_a_small_class_is_warned_of():
    values = ["true", 1, *["yes"] * 10, *["No"] * 10, False, "unsure", "unsure"]
    given = {f"i{n}": value for n, value in enumerate(values)}
    with pytest.warns(InterpWarning, match="3 classes.* but 'unsure' has 2\\."):
        labels = read_labels(given, given)
    assert Counter(labels.values()) == {"yes": 12, "no": 11, "unsure": 2}


@pytest.mark.filterwarnings("error")
def test_numbered_classes_keep_their_names():
    given = {f"i{n}": n % 3 for n in range(30)}
    assert Counter(read_labels(given, given).values()) == {"0": 10, "1": 10, "2": 10}


@pytest.mark.filterwarnings("ignore:This chat template has no thinking")
@pytest.mark.parametrize("think", [False, True])
def test_labels_that_the_output_gives_away_are_said_to_be_no_better(model, think):
    model, network = model.with_think(think), tiny_model()[0]
    tokens = FirstTokenSets.learn(model, [])
    (ending,) = model.template.tokenize(["\n</think>\n\n"]) if think else [[]]
    with torch.no_grad():
        logits = torch.cat(
            [network(torch.tensor([p + ending])).logits[:, -1] for p in model.encode(ITEMS)]
        )
    log_odds = logits[:, tokens.calls].logsumexp(1) - logits[:, tokens.declines].logsumexp(1)
    labels = dict(zip(LABELS, log_odds > log_odds.median(), strict=True))
    result = interp.probe(model, ITEMS, labels=labels, sites=["mlp_out"])
    scores = pooled(result)["scores"]
    assert scores["output"]["auroc"]["value"] == 1
    lead = pooled(result)["lead"]["output"]["value"]
    assert lead == pytest.approx(scores["logistic"]["auroc"]["value"] - 1, abs=1e-3)
    finding = result.report().finding[0]
    assert "no better than the model's own output" in finding or "worse than the model's" in finding


def test_several_classes_are_told_apart_saved_and_applied(model, tmp_path):
    words = {"a/b": "aaaaaa", "zed": "zzzzzz", "2": "MMMMMM"}
    labels = {f"i{n}": list(words)[n % 3] for n in range(48)}
    items = [item(n, f"{n} {words[labels[f'i{n}']]}") for n in range(48)]
    result = interp.probe(model, items, labels=labels, sites=SITES)
    loaded = interp.load_result(result.save(tmp_path / "run"))
    assert loaded.to_json() == result.to_json()
    assert loaded.probes.keys() == {f"labels={name}" for name in words}
    assert loaded.classes["last"]["accuracy"]["value"] > 0.9
    assert "the right one of 3 classes" in repr(loaded)
    table = loaded.classify(model, [item(0, f"77 {word}") for word in words.values()])
    assert table.idxmax(axis="columns").tolist() == list(words)
    assert table.sum(axis="columns").tolist() == pytest.approx([1, 1, 1])


def test_a_probe_reads_an_index_or_a_span_and_keeps_it_in_its_file(model, tmp_path):
    result = interp.probe(model, ITEMS, labels=LABELS, sites=SITES, positions=[0, "-2", "query"])
    assert pooled(result, "0")["scores"]["logistic"]["auroc"]["value"] == 0.5
    assert pooled(result, "query")["scores"]["logistic"]["auroc"]["value"] == 1
    assert "position 0" in result.plot(position=0).layout.title.text
    probes = interp.load_result(result.save(tmp_path / "run")).probes
    (every_token,) = model.capture(ITEMS[:1], position="all")["resid_post"]
    query = list(model.spans(ITEMS[:1])[0]["query"])
    for name, read in (
        ("labels.-2", every_token[-2]),
        ("labels.query", every_token[query].mean(0)),
    ):
        probe = probes[name]
        torch.testing.assert_close(probe.score(model, ITEMS[:1])[0], probe(read[probe.layer]))


def test_at_the_choice_the_output_has_not_seen_the_rest_of_the_reasoning(tmp_path, monkeypatch):
    model, read = interp.load_model(*reasoner.reasoner(), cache=tmp_path), {}
    sides = [[one for one in caller.items() if reasoner.declines(one) == side] for side in (0, 1)]
    items = [
        replace(one, split="test", group=f"group {n}")
        for side in sides
        for n, one in enumerate(side[:13])
    ]
    labels, context = {one.id: reasoner.declines(one) for one in items}, OutputControl._context

    def watched(control, example, seen, position):
        tokens = context(control, example, seen, position)
        read[position, labels[example.item.id]] = model.template.text_of(tokens)
        return tokens

    monkeypatch.setattr(OutputControl, "_context", watched)
    options = {"sites": SITES, "max_new_tokens": 16, "judge": CoinJudge()}
    result = interp.probe(model, items, labels=labels, positions=["decision", "choice"], **options)
    assert list(result.probes) == ["labels.choice", "labels.decision"]
    assert pooled(result, "choice")["scores"]["logistic"]["auroc"]["value"] > 0.9
    assert pooled(result, "decision")["scores"]["output"]["auroc"]["value"] == 1
    assert read["choice", True].endswith(" That\n</think>\n\n")
    assert read["decision", True].endswith(" That does not fit</think>")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"positions": ["all"]}, "no position 'all'"),
        ({"positions": [1.5]}, "no position 1.5"),
        ({"sites": ["head_out"]}, "not one vector"),
    ],
)
def test_what_cannot_be_probed_is_refused_before_a_model_is_loaded(options, complaint):
    with pytest.raises(InterpError, match=complaint):
        interp.probe("no/such-model", ITEMS, labels=LABELS, **options)
