import json
from dataclasses import replace
from pathlib import Path

import pytest

import interp
from interp.cli import main
from interp.engine.cached_run import CachedRun
from interp.errors import InterpWarning
from tests.engine.tiny import tiny_model
from tests.reports.browser import browse
from tests.steering.caller import ExactJudge
from tests.studies.pair import save_pair

MARKUP = "<img src=x onerror=\"document.title='ran'\"></script>"
OPTIONS = {"max_new_tokens": 24, "judge": ExactJudge()}
READER = """
const count = () => document.querySelector("output").textContent;
seen.all = count();
const menu = document.querySelector("select[name=outcome]");
menu.value = "fixed";
menu.dispatchEvent(new Event("input", { bubbles: true }));
seen.fixed = count();
seen.title = document.querySelector("article strong").textContent;
const marks = [...document.querySelectorAll("article mark")];
seen.marks = marks.map((mark) => mark.textContent).join("");
function later() {
  const figures = [...document.querySelectorAll("figure")];
  seen.drawn = figures.filter((figure) => figure.querySelector(".trace, .hm image")).length;
  seen.figures = figures.length;
  seen.overflows = document.documentElement.scrollWidth > innerWidth;
  seen.ran = document.title === "ran" || document.querySelector("main img") !== null;
}"""

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return save_pair(tmp_path_factory.mktemp("pair"), id_suffix=MARKUP)


@pytest.fixture(scope="module")
def studied(pair):
    """The study, and each prompt that was run with no edit, by model."""
    share, passes = CachedRun._run_batches, []

    def counted(self, doing, batches, work, stores, new_tokens):
        if not (self.edits or self.runtime._lora) and self.cache.folder:
            passes.extend((self.label, doing, key) for batch in batches for key in batch.keys)
        share(self, doing, batches, work, stores, new_tokens)

    with pytest.MonkeyPatch.context() as patcher:
        patcher.setattr(CachedRun, "_run_batches", counted)
        return interp.study(*pair, cache=False, **OPTIONS), passes


def test_all_four_questions_are_answered_from_one_pass(pair, studied):
    study, passes = studied
    assert study.missing == {}
    assert set(study.to_frame()["part"]) == {
        "behaviour",
        "divergence",
        "probing",
        "patching",
        "steering",
    }
    assert len(passes) == len(set(passes))
    base_reads = sum(made[:2] == (pair[0], "reading") for made in passes)
    inputs = study.divergence.inputs
    assert base_reads <= inputs["items_per_set"] * len(inputs["references"])
    alone = interp.diverge(*pair).to_frame()["value"].tolist()
    assert study.divergence.to_frame()["value"].tolist() == pytest.approx(
        alone, abs=1e-3, nan_ok=True
    )


def test_it_is_stored_whole_with_its_fix(studied, tmp_path):
    study, _ = studied
    again = interp.load_result(study.save(tmp_path / "run"))
    assert again.to_json() == study.to_json()
    assert interp.load_steering(tmp_path / "run").layer == study.steering.layer


@pytest.mark.parametrize("width", [1000, 400])
def test_the_report_works_in_a_browser(studied, tmp_path, width):
    study, _ = studied
    first = study.replies[0]
    hostile = replace(first, shades={**first.shades, "after": [(MARKUP, 1.0)]})
    html = replace(study, replies=[hostile, *study.replies[1:]]).report().to_html()
    seen = browse(html, READER, tmp_path, width)
    fixed = sum(card.tags["outcome"] == ["fixed"] for card in study.replies)
    assert (seen["all"], seen["fixed"]) == ("1 to 10 of 40", f"1 to 10 of {fixed}")
    assert seen["drawn"] == seen["figures"] >= 7
    assert MARKUP in seen["title"]
    assert seen["marks"].startswith(first.texts["before"] + MARKUP)
    assert not (seen["ran"] or seen["overflows"])


def test_too_few_items_leave_a_question_open_and_say_why(pair):
    few = interp.load_items(pair[2], tools=6)
    with pytest.warns(InterpWarning, match="without steering"):
        study = interp.study(*pair[:2], few, **OPTIONS)
    assert study.steering is None
    assert "Can it be fixed? Not answered: To fit a gate" in repr(study)


@pytest.mark.parametrize("typo", [["--formats", "ggfu"], ["--reference", "artihmetic"]])
def test_a_typo_stops_the_study_before_any_model_runs(pair, typo, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(CachedRun, "_run_batches", lambda *_: pytest.fail("A model ran."))
    assert main(["study", *pair[:2], "--items", pair[2], *typo, "--out", str(tmp_path)]) == 2
    assert typo[1] in capsys.readouterr().err


def test_a_base_that_is_no_parent_still_leaves_a_fix(pair, tmp_path):
    for part in tiny_model("llama"):
        part.save_pretrained(tmp_path)
    with pytest.warns(InterpWarning, match="without the base"):
        study = interp.study(tmp_path, *pair[1:], **OPTIONS)
    assert study.missing == {}
    assert study.steering.interventions


def test_the_papers_protocol_selects_and_lists_its_deviations(pair, tmp_path, capsys):
    command = ["study", *pair[:2], "--items", pair[2], "--protocol", "reasoning-trap", "--json"]
    assert main([*command, "--max-new-tokens", "24", "--out", str(tmp_path)]) == 0
    printed = capsys.readouterr()
    stored = json.loads(printed.out)
    assert "minutes" in printed.err
    assert stored["steering"]["parts"]
    figures, deviations = (" ".join(stored["protocol"][k]) for k in ("figures", "deviations"))
    assert all(name in figures for name in ("R_DT is 75.0%", "Plain CKA", "discrimination score"))
    assert all(name in deviations for name in ("not an LLM", "GSM8K"))
    assert "Deviation from reasoning-trap" in repr(interp.load_result(tmp_path))
    command = ["evaluate", pair[1], *command[3:], "--max-new-tokens", "24"]
    assert main([*command, "--out", str(tmp_path / "rates")]) == 0
    assert list(json.loads(capsys.readouterr().out)["rates"]) == ["distractor"]


def test_remedies_are_compared_on_the_same_test_items(pair, studied, tmp_path):
    base, tuned, items = pair
    fix = studied[0].steering
    remedies = {"same": tuned, "other": base, "fix": fix, "prompt": "prompt:please"}
    table = interp.compare(tuned, remedies, items, episodes=1, **OPTIONS)
    frame = interp.load_result(table.save(tmp_path / "run")).to_frame().set_index("remedy")
    rates = frame.query("measure == 'hallucination'")
    steered = fix.scores["steering"]["overall"]["hallucination"]["value"]
    assert rates["value"]["fix"] == steered < rates["value"]["no remedy"]
    assert (rates["change_value"]["same"], rates["n"]["same"]) == (0, 20)
    assert rates["bytes"]["prompt"] == 6
    assert rates["bytes"]["other"] == (Path(base) / "model.safetensors").stat().st_size
    assert rates["seconds"]["fix"] > 0
    assert {"reliable_pass", "calls_per_simple_question"} <= set(frame["measure"])
    with pytest.raises(interp.InterpError, match="one name"):
        interp.compare(tuned, ["prompt", "prompt"], items)


@pytest.mark.parametrize("name", ["study-1", "comparison-1", "agreement-1"])
def test_a_version_1_run_still_opens(name):
    folder = Path(__file__).parents[1] / "formats" / name
    result, stored = interp.load_result(folder), json.loads((folder / "results.json").read_text())
    assert result.to_json().keys() >= stored.keys()
    assert len(result.to_frame())
    assert result.report().finding[0] in result.report().to_html().replace("&#39;", "'")
