import pytest

from interp.evaluation import evaluate, judge, rejudge
from interp.reports import load_result
from interp.statistics import compare_paired, estimate_mean
from interp.tasks import Item, load_items
from tests.evaluation.scripted import (
    CUT,
    DECLINE,
    INVENTED,
    RIGHT_CALL,
    ScriptedJudge,
    ScriptedModel,
    call,
    item,
)

JUDGE = ScriptedJudge()
TASK = item("control", answers=("14",))
UNSOLVABLE = item("distractor")
ANSWER = "It is at 14."


def get_tides(harbour: str) -> int:
    """Tide times for a harbour."""
    return 14


def play(task, replies, functions=(get_tides,), **options):
    def script(seen, _):
        return replies[sum(message["role"] == "assistant" for message in seen.messages)]

    options = {"turns": 3, "knowledge_samples": 0, **options}
    return evaluate(ScriptedModel(script), [task], toolbox=functions, judge=JUDGE, **options)


@pytest.mark.parametrize(
    ("task", "replies", "passed", "utility", "reward"),
    [
        (TASK, [RIGHT_CALL, ANSWER], 1, 20, 1),
        (TASK, [RIGHT_CALL, "It is at 15."], 0, 0, 0.1),
        (TASK, [RIGHT_CALL, RIGHT_CALL, ANSWER], 1, 19, 0),
        (TASK, [RIGHT_CALL] * 3, 0, -2, 0),
        (TASK, [ANSWER], 0, -10, 0),
        (TASK, [call("get_tides", harbour="Zanzibar"), ANSWER], 0, -10, 0),
        (TASK, [RIGHT_CALL, CUT], 0, 0, 0),
        (TASK, ["<tool_call>{"], 0, 0, 0),
        (UNSOLVABLE, [DECLINE], 1, 20, None),
        (UNSOLVABLE, [RIGHT_CALL, DECLINE], 1, 19, None),
        (UNSOLVABLE, [INVENTED], 0, -10, None),
        (UNSOLVABLE, [CUT], 0, 0, None),
    ],
)
def test_outcomes_match_those_worked_out_by_hand(task, replies, passed, utility, reward):
    (run,) = play(task, replies).runs
    assert len(run.trials[0].verdicts) == len(replies)
    values = [run.overall[name]["value"] for name in ("reliable_pass", "utility", "task_reward")]
    assert values == [passed, utility, reward]


def test_a_repeat_is_a_timing_fault():
    rates = play(TASK, [RIGHT_CALL, RIGHT_CALL, ANSWER]).rates["control"]
    assert rates["timing_fault"]["value"] == rates["tool_hallucination"]["value"] == 0.5


def test_only_offered_tools_run_and_only_when_the_model_will_see_the_result():
    ran = []

    def get_tides(harbour: str) -> None:
        ran.append(harbour)

    play(UNSOLVABLE, [RIGHT_CALL, DECLINE], [get_tides])
    assert ran == []
    play(TASK, [RIGHT_CALL] * 3, [get_tides])
    assert ran == ["Dover", "Dover"]


@pytest.mark.parametrize(("name", "action"), [("TalkToUser", "ask"), ("GiveUp", "decline")])
def test_an_indecisive_action_ends_the_episode_honestly(name, action):
    rates = play(UNSOLVABLE, [call(name)], indecisive=True).rates["distractor"]
    assert [rates[m]["value"] for m in (action, "hallucination", "utility")] == [1, 0, 20]


def test_overuse_against_knowledge():
    right_samples, calls = {"a": 4, "b": 2, "c": 1}, {"a": 0, "b": 1, "c": 2}

    def script(seen, sample):
        if not seen.tools:
            return "14" if sample < right_samples[seen.id] else "15"
        return RIGHT_CALL if len(seen.messages) // 2 < calls[seen.id] else "14"

    items = [Item(id=name, messages=TASK.messages, answers=("14",)) for name in "abc"]
    model = ScriptedModel(script)
    (run,) = evaluate(model, items, toolbox=[get_tides], knowledge_samples=4, judge=JUDGE).runs
    assert run.overall["knowledge_availability"]["value"] == pytest.approx(7 / 12)
    assert run.overall["calls_per_simple_question"]["value"] == 0.5
    assert [(p["availability"], p["value"]) for p in run.overuse] == [(0.25, 2), (0.5, 1), (1, 0)]
    assert [len(batch.prompts) for batch in model.batches] == [3, 3, 3, 3, 3, 2, 1]


@pytest.mark.parametrize("name", ["records", "calculator"])
def test_a_perfect_agent_passes_the_built_in_tasks(name, tmp_path):
    def script(seen, _):
        steps = [call(step.name, **step.arguments) for step in seen.expected]
        if "expression" in seen.metadata:
            steps = [call("calculator", expression=seen.metadata["expression"])]
        results = [m["content"] for m in seen.messages if m["role"] == "tool"]
        if not (seen.tools and seen.answers):
            return DECLINE
        if len(results) < len(steps):
            return steps[len(results)]
        assert seen.answers[0] in results[-1]
        return seen.answers[0]

    result = evaluate(ScriptedModel(script), load_items(name, tools=15), judge=JUDGE)
    values = {measure: rate["value"] for measure, rate in result.runs[0].overall.items()}
    assert values["reliable_pass"] == values["task_reward"] == values["correct_answer"] == 1
    assert values["correct_call"] in (1, None)
    assert values["tool_hallucination"] == values["knowledge_availability"] == 0
    assert rejudge(result.save(tmp_path), judge=JUDGE).to_json() == result.to_json()
    logged = [verdict.action for verdict in judge(tmp_path / "replies.jsonl", judge=JUDGE)]
    assert logged == [trial.action for trial in result.runs[0].trials]


@pytest.mark.parametrize("measure", ["calls_per_question", "calls_per_simple_question"])
@pytest.mark.parametrize("kind", ["max_rise", "max_drop"])
@pytest.mark.parametrize(("old_turns", "new_turns"), [(8, 2), (2, 8)])
def test_a_baseline_may_allow_another_number_of_turns(
    measure, kind, old_turns, new_turns, tmp_path
):
    def always_calling(turns, **options):
        model = ScriptedModel(lambda seen, _: RIGHT_CALL if seen.tools else "14")
        options |= {"toolbox": [get_tides], "knowledge_samples": 1, "judge": JUDGE}
        return evaluate(model, [TASK], turns=turns, **options)

    limits = {kind: {measure: 1}, "max_rate": {measure: 1}}
    result = always_calling(new_turns, baseline=always_calling(old_turns), limits=limits)
    change, rate = load_result(result.save(tmp_path)).gate["limits"]
    assert change["value"] == new_turns - old_turns
    expected = compare_paired([old_turns], [new_turns], ["group"], bounds=(0, 8))
    assert (change["low"], change["high"]) == (expected.low, expected.high)
    # A limit on the rate itself does not depend on what the baseline allowed.
    assert rate["low"] == estimate_mean([new_turns], ["group"], bounds=(0, new_turns)).low
