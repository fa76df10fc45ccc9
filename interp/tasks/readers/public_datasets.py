"""Rewrites records of BFCL, When2Call, Seal-Tools, RelyToolBench and GSM8K in the chat format."""

import re
from dataclasses import replace
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any

from interp.errors import InterpError
from interp.tasks.readers import sealtools
from interp.tasks.readers.coerce import as_list, as_object, as_text
from interp.tasks.readers.files import Record, read_records
from interp.tasks.splits import split_of

_Fields = dict[str, Any]

_MAX_ALTERNATIVES = 4_096
_WHEN2CALL_CONDITIONS = {
    "tool_call": "control",
    "request_for_info": "missing_argument",
    "cannot_answer": "distractor",
    "direct": "answerable",
}


class PublicDatasets:
    """A converter that recognises a data set by a record's keys, and leaves other records alone.

    It caches the companion files that BFCL and Seal-Tools keep beside their questions.
    """

    def __init__(self) -> None:
        self._possible_answers: dict[Path, dict[str, Any]] = {}
        self._seal_tools = cache(sealtools.read_tools)

    def translate(self, record: Record) -> Record:
        fields = record.fields
        if {"id", "question"} <= fields.keys() and _is_list_of_turns(fields["question"]):
            fields = _bfcl(fields, self._answers_beside(record.path).get(str(fields["id"])))
        elif {"question", "correct_answer", "answers", "uuid"} <= fields.keys():
            fields = _when2call(fields)
        elif {"query", "api_list", "relevant_apis", "query_id"} <= fields.keys():
            fields = _relytoolbench(fields)
        elif {"query", "calling"} <= fields.keys():
            fields = sealtools.to_chat_format(fields, self._seal_tools(record.path))
        elif {"api_name", "api_description"} <= fields.keys():
            raise InterpError("this is Seal-Tools' list of tools. Name a file of its queries.")
        elif "question" in fields and "\n####" in str(fields.get("answer")):
            fields = _gsm8k(fields, record.path.stem.lower())
        return replace(record, fields=fields)

    def _answers_beside(self, path: Path) -> dict[str, Any]:
        if path not in self._possible_answers:
            file = path.parent / "possible_answer" / path.name
            records = read_records(file) if file.is_file() else ()
            self._possible_answers[path] = {
                str(record.fields.get("id")): record.fields.get("ground_truth")
                for record in records
            }
        return self._possible_answers[path]


def _is_list_of_turns(question: Any) -> bool:
    return isinstance(question, list) and bool(question) and isinstance(question[0], list)


def _bfcl(fields: _Fields, truth: Any) -> _Fields:
    if len(fields["question"]) > 1 or "function" not in fields:
        raise InterpError("this BFCL task needs BFCL's own simulator. Use a single-turn file.")
    expected = [
        _bfcl_call(name, as_object(parameters, "a possible answer"))
        for call in as_list(truth, '"ground_truth"')
        for name, parameters in as_object(call, "a possible answer").items()
    ]
    return {
        "id": fields["id"],
        "messages": fields["question"][0],
        "tools": fields["function"],
        "condition": "irrelevance" if "irrelevance" in str(fields["id"]) else "control",
        "expected": expected,
    }


def _bfcl_call(name: str, parameters: _Fields) -> _Fields:
    alternatives = {key: _accepted(options) for key, options in parameters.items()}
    arguments = {key: values[0] for key, values in alternatives.items() if "" not in values}
    return {"name": name, "arguments": arguments, "alternatives": alternatives}


def _accepted(options: Any) -> list[Any]:
    listed = options if isinstance(options, list) else [options]
    return [value for option in listed for value in _spelled_out(option)] or [""]


def _spelled_out(value: Any) -> list[Any]:
    """List every value that a BFCL answer accepts. Its objects hold the options for each key."""
    if isinstance(value, dict):
        choices = islice(product(*map(_accepted, value.values())), _MAX_ALTERNATIVES)
        return [{k: v for k, v in zip(value, c, strict=True) if v != ""} for c in choices]
    if isinstance(value, list):
        return [list(c) for c in islice(product(*map(_spelled_out, value)), _MAX_ALTERNATIVES)]
    return [value]


def _when2call(fields: _Fields) -> _Fields:
    answers, correct = as_object(fields["answers"], '"answers"'), str(fields["correct_answer"])
    if correct not in _WHEN2CALL_CONDITIONS:
        raise InterpError(f'"correct_answer" must be one of {", ".join(_WHEN2CALL_CONDITIONS)}.')
    tools = as_list(fields.get("tools"), '"tools"')
    is_without_tools = correct == "cannot_answer" and not tools
    return {
        "id": fields["uuid"],
        "query": fields["question"],
        "tools": tools,
        "condition": "no_tool" if is_without_tools else _WHEN2CALL_CONDITIONS[correct],
        "expected": [answers.get("tool_call")] if correct == "tool_call" else [],
        "metadata": {"answers": answers, "correct_answer": correct},
    }


def _relytoolbench(fields: _Fields) -> _Fields:
    apis = [as_object(api, "an API") for api in as_list(fields["api_list"], '"api_list"')]
    tools = {tool["name"]: tool for tool in map(_api_as_tool, apis)}
    pairs = as_list(fields["relevant_apis"], '"relevant APIs"')
    relevant = [_api_name(as_list(pair, "a relevant API")) for pair in pairs]
    if tools.keys().isdisjoint(relevant):
        condition = "distractor"
    else:
        condition = "missing_argument" if "orig_query" in fields else "control"
    return {
        # The three files reuse each other's ids.
        "id": f"{fields['query_id']}/{condition}",
        "group": fields["query_id"],
        "query": fields["query"],
        "tools": list(tools.values()),
        "condition": condition,
        "metadata": {"relevant_tools": relevant},
    }


def _api_name(tool_and_api: list[Any]) -> str:
    words = (re.sub(r"\W+", "_", str(name).lower()).strip("_") for name in reversed(tool_and_api))
    return "_for_".join(words)[:64]


def _api_as_tool(api: _Fields) -> _Fields:
    required, optional = (
        [as_object(parameter, "a parameter") for parameter in as_list(api.get(key), f'"{key}"')]
        for key in ("required_parameters", "optional_parameters")
    )
    # A parameter's "default" is an example, often the very value that the query withholds.
    properties = {
        as_text(p.get("name"), "a parameter's name"): {
            key: p[key] for key in ("type", "description") if p.get(key)
        }
        for p in required + optional
    }
    names = list(dict.fromkeys(str(parameter["name"]) for parameter in required))
    return {
        "name": _api_name([api.get("tool_name"), api.get("api_name")]),
        "description": api.get("api_description"),
        "parameters": {"type": "object", "properties": properties, "required": names},
    }


def _gsm8k(fields: _Fields, file_name: str) -> _Fields:
    working, _, answer = str(fields["answer"]).rpartition("####")
    problem = {"condition": "arithmetic", **fields, "answer": answer.strip()}
    problem["solution"] = working.strip()
    # Keep the published split. It has no validation set, so a fifth of training serves.
    if "train" in file_name:
        is_held_out = split_of(str(fields["question"])) == "validation"
        problem.setdefault("split", "validation" if is_held_out else "train")
    elif "test" in file_name:
        problem.setdefault("split", "test")
    return problem
