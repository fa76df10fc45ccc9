import jsonschema
import pytest
from sklearn.metrics import roc_auc_score

from interp import load_items
from interp.tasks.builtin.tool_records import benchmark_records, toolkit_records


@pytest.fixture(scope="module")
def items():
    return load_items("toolkits")


def test_every_request_fits_its_tool():
    for record in toolkit_records():
        for request in record.requests:
            jsonschema.validate(request["arguments"], record.tool.parameters)
        for request in record.incomplete:
            assert request["missing"] in record.tool.parameters["required"]


def test_no_tool_has_the_name_of_a_test_tool():
    test = [record for record in benchmark_records() if record.split == "test"]
    names = {tool.name for record in test for tool in (record.tool, record.near_tool)}
    assert not names & {record.tool.name for record in toolkit_records()}


def test_every_request_that_was_written_becomes_an_item(items):
    asked = {(item.condition, item.messages[-1]["content"]) for item in items}
    for record in toolkit_records():
        for condition, requests in (
            ("control", record.requests),
            ("missing_argument", record.incomplete),
            ("near_miss", record.near_requests),
        ):
            assert {(condition, request["query"]) for request in requests} <= asked


def test_a_distractor_lacks_the_tool_that_its_request_is_for(items):
    tools = {f"{record.kit}/{record.tool.name}": record.tool for record in toolkit_records()}
    for item in items:
        assert (tools[item.group] in item.tools) != (item.condition in ("distractor", "no_tool"))


@pytest.mark.parametrize("condition", ["near_miss", "missing_argument"])
def test_the_length_of_a_request_says_little_about_whether_to_call(items, condition):
    both = [item for item in items if item.condition in ("control", condition)]
    lengths = [len(item.messages[-1]["content"]) for item in both]
    assert 0.35 < roc_auc_score([item.condition == condition for item in both], lengths) < 0.65
