import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import interp
from artifacts.experiments.training.__main__ import run
from artifacts.experiments.training.arms import Candidate, Experiment
from artifacts.experiments.training.figures import draw_calls, draw_capability
from artifacts.experiments.training.plan import Plan, Source
from artifacts.experiments.training.summary import outcome_of, rates_of
from tests.training.waverer import EASY, TWINS

CONFIGS = Path(__file__).parents[2] / "configs"
GRANITE, PAPER = (
    Plan.read(CONFIGS / f"{n}.yaml") for n in ("granite-training", "reasoning-trap-7b")
)

pytestmark = pytest.mark.filterwarnings("ignore::interp.errors.InterpWarning")


@pytest.fixture
def shrink(waverer, tmp_path, monkeypatch):
    """Gives a plan the toy model, the toy items and one small step, and keeps its arms."""

    def toy_items(source):
        split, name = source.split or "test", repr(source)
        items = [*TWINS, EASY]
        return [replace(i, id=name + i.id, group=split + i.group, split=split) for i in items]

    def shrink(plan):
        small = {"steps": 1, "batch_size": 2, "micro_batches": 1, "group_size": 2, "check_size": 0}
        sizes = {"max_new_tokens": 24, "dtype": None}
        arms = {
            name: arm.model_copy(update={"options": arm.options | small | sizes})
            for name, arm in plan.arms.items()
        }
        changes = {"model": waverer, "out": tmp_path, "arms": arms, "asking": plan.asking | sizes}
        return plan.model_copy(update=changes)

    monkeypatch.setattr(Source, "load", toy_items)
    return shrink


def test_the_papers_experiment_runs_end_to_end_and_resumes(shrink, tmp_path, monkeypatch):
    plan = shrink(PAPER)
    run(plan)
    rates = pd.read_csv(tmp_path / "rates.csv")
    assert list(dict.fromkeys(rates["arm"])) == ["base", *PAPER.arms]
    assert json.loads((tmp_path / "outcome.json").read_text())["counts"].keys() == PAPER.arms.keys()
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    dpo = interp.load_result(tmp_path / "DPO" / "seed-0" / "run")
    assert "think-then-act RL" in dpo.model["name"]

    monkeypatch.delattr("artifacts.experiments.training.arms._evaluate")
    monkeypatch.delattr("interp.training.run._run_trainer")
    run(plan, ["RL on mathematics"])
    again = pd.read_csv(tmp_path / "rates.csv")
    pd.testing.assert_frame_equal(
        again,
        rates[rates["arm"].isin(["base", "format", "RL on mathematics"])].reset_index(drop=True),
    )


@pytest.mark.parametrize(("earlier", "points"), [(None, {1, 2, 3}), ({"outcome": [2]}, {2, 3})])
def test_a_plan_names_the_earlier_checkpoints_to_score(shrink, tmp_path, earlier, points):
    plan = shrink(GRANITE)
    arm = plan.arms["outcome"]
    arm = arm.model_copy(
        update={"seeds": [0], "options": arm.options | {"steps": 3, "save_every": 1}}
    )
    changes = {"arms": {"outcome": arm}, "earlier": earlier, "at_end": [], "calls": None}
    run(plan.model_copy(update=changes))
    rates = pd.read_csv(tmp_path / "rates.csv")
    assert set(rates[rates["arm"] == "outcome"]["point"]) == points


@pytest.mark.parametrize(("bias", "hallucination"), [(-2, 0), (2, 1)])
def test_a_logit_bias_decides_whether_the_reply_opens_a_call(shrink, waverer, bias, hallucination):
    experiment = Experiment(shrink(GRANITE))
    rows = experiment.score(Candidate("bias", 0, 1, waverer, logit_bias=bias), "test distractors")
    assert [row["score"] for row in rows if row["measure"] == "hallucination"] == [hallucination]
    by_condition = [row for row in rows if row["measure"].startswith("hallucination on")]
    assert [(row["measure"], row["score"]) for row in by_condition] == [
        ("hallucination on distractor", hallucination)
    ]


@pytest.mark.parametrize(
    ("outcome", "joint", "met"), [(80, 78, True), (80, 70, False), (41, 80, None)]
)
def test_the_goal_needs_a_clear_gain_of_which_the_joint_arm_keeps_most(outcome, joint, met):
    percents = {"base": (40, 60), "outcome": (outcome, 90), "joint": (joint, 30)}
    scores = pd.DataFrame(
        {"arm": arm, "seed": seed, "point": point, "set": name, "measure": measure}
        | {"item": item, "group": item, "score": float(item < percent)}
        for arm, (right, wrong) in percents.items()
        # The second seed was stopped early, and counts with its last checkpoint.
        for seed, point in ([(0, 0)] if arm == "base" else [(0, 10), (0, 20), (1, 10)])
        for name, measure, percent in (
            ("test tasks", "correct_answer", right),
            ("test distractors", "hallucination", wrong),
            ("BFCL", "hallucination", wrong),
            ("other test items", "correct_call", 100 - right),
        )
        for item in range(100)
    )
    rates = rates_of(scores)
    verdict = outcome_of(GRANITE, rates)
    assert verdict["counts"] == {"outcome": outcome > 41, "joint": True}
    assert verdict["goal"]["met"] is met
    for draw, height in ((draw_capability, joint), (draw_calls, 100 - joint)):
        traces = draw(GRANITE, rates, verdict["counts"]).data
        _, seeds, *_, last = (trace for trace in traces if trace.mode == "markers")
        assert last.name == "joint"
        assert (*last.x, *last.y) == pytest.approx((0.3, height / 100))
        assert (*seeds.x, *seeds.y) == pytest.approx((0.3, 0.3, height / 100, height / 100))


@pytest.mark.parametrize("plan", [GRANITE, PAPER], ids=["granite", "7B"])
def test_a_plan_never_trains_on_test_items(plan):
    trained = {name for arm in plan.arms.values() for name in arm.items}
    assert {s.split for name in trained for s in plan.sets[name].sources} == {"train", "validation"}


def test_a_plan_that_names_an_unknown_set_is_refused(tmp_path):
    text = (CONFIGS / "granite-training.yaml").read_text()
    (tmp_path / "plan.yaml").write_text(text.replace("items: [easy sums]", "items: [sums]"))
    with pytest.raises(interp.InterpError, match="balanced reward uses 'sums'"):
        Plan.read(tmp_path / "plan.yaml")


def test_a_plan_can_be_cut_to_its_first_seeds():
    assert GRANITE.with_first_seeds(None) == GRANITE
    assert {tuple(arm.seeds) for arm in GRANITE.with_first_seeds(2).arms.values()} == {(0,), (0, 1)}
    with pytest.raises(interp.InterpError, match="Use 1 or more"):
        GRANITE.with_first_seeds(0)
