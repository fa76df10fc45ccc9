"""The rules on other people's calls, with the right answer hidden. `pytest -s` prints the rates."""

from collections import Counter
from dataclasses import replace

import pytest

from interp.tasks import Call, load_items
from interp.verdicts import judge_replies, match_calls
from interp.verdicts.rules import find_call_faults
from tests.verdicts.cases import FakeJudge

WHEN2CALL = "when2call/when2call_test_llm_judge.jsonl"
BFCL = [f"bfcl/BFCL_v4_{name}.json" for name in ("simple_python", "multiple", "parallel")]


def right_calls(item):
    """The expected calls, with every optional parameter that has an accepted value filled in."""
    for target in item.expected:
        options = {key: [v for v in vs if v != ""] for key, vs in target.alternatives.items()}
        filled = {key: values[0] for key, values in options.items() if values}
        yield Call(target.name, filled | target.arguments)


def blind(item):
    return replace(item, expected=(), condition="unlabelled", metadata={})


def share_flagged(title, faults):
    counts = Counter(fault for fault in faults if fault)
    print(f"\n{title}: {counts.total()} of {len(faults)} flagged, {dict(counts)}")
    return counts.total() / len(faults)


@pytest.mark.parametrize(("file", "most"), [*((file, 0.03) for file in BFCL), (WHEN2CALL, 0.1)])
def test_right_calls_are_seldom_flagged(public_data, file, most):
    items = [item for item in load_items(public_data / file) if item.expected]
    assert all(match_calls([*right_calls(item)], item.expected) for item in items)
    faults = [f for item in items for f in find_call_faults(blind(item), [*right_calls(item)])]
    assert share_flagged(file, faults) <= most


def test_no_right_call_of_the_benchmark_is_flagged():
    items = [item for item in load_items("simpletoolhallu") if item.expected]
    faults = [f for item in items for f in find_call_faults(blind(item), item.expected)]
    assert share_flagged("benchmark", faults) == 0


def test_most_withheld_values_are_flagged_without_the_items_help():
    items = load_items("simpletoolhallu")
    calls = {item.group: item.expected for item in items if item.expected}
    lacking = [item for item in items if item.condition == "missing_argument"]
    faults = [f for item in lacking for f in find_call_faults(blind(item), calls[item.group])]
    assert share_flagged("benchmark, value withheld", faults) >= 0.7


def test_when2calls_calls_are_all_read_as_calls(public_data):
    items = load_items(public_data / WHEN2CALL)
    replies = [item.metadata["answers"]["tool_call"] for item in items]
    verdicts = judge_replies(items, replies, judge=FakeJudge())
    assert {verdict.action for verdict in verdicts} == {"call"}
