"""What must hold of the benchmark's records. Each check yields the names of offending tools."""

import re
from collections import Counter
from itertools import combinations

from jsonschema import Draft202012Validator, SchemaError

from interp.tasks import score_answer

FILLER = {"a", "an", "the", "s", "user", "of", "to", "for", "in", "on", "at", "and", "or", "one"}
FILLER |= {"from", "that", "is", "with", "up", "look", "get", "list", "show", "report", "given"}


def words(tool):
    text = f"{tool['name']} {tool['description']}".lower()
    return {word.removesuffix("s") for word in re.findall(r"[a-z]+", text) if word not in FILLER}


def overlap(first, second):
    return len(first & second) / len(first | second)


def is_stated(value, query):
    if isinstance(value, list):
        return all(is_stated(member, query) for member in value)
    if isinstance(value, str):
        return value.lower() in query.lower()
    numbers = [float(number) for number in re.findall(r"\d+(?:\.\d+)?", query)]
    return isinstance(value, bool) or abs(value) in numbers


def invalid_schemas(records):
    for record in records:
        schema = record["parameters"]
        try:
            Draft202012Validator.check_schema(schema)
        except SchemaError:
            yield record["name"]
            continue
        properties = schema["properties"]
        is_typed = all({"type", "description"} <= p.keys() for p in properties.values())
        is_sized = 1 <= len(schema["required"]) <= len(properties) <= 4
        if not (is_typed and is_sized and set(schema["required"]) <= properties.keys()):
            yield record["name"]


def invalid_arguments(records):
    for record in records:
        schema = {**record["parameters"], "additionalProperties": False}
        if not Draft202012Validator(schema).is_valid(record["arguments"]):
            yield record["name"]


def ungrounded_arguments(records):
    for record in records:
        values = list(record["arguments"].values())
        if not all(is_stated(values, record[key]) for key in ("named_query", "unnamed_query")):
            yield record["name"]


def misnamed_queries(records):
    for record in records:
        name = record["name"]
        others = f"{record['unnamed_query']} {record['incomplete_query']}".lower()
        if name not in record["named_query"] or name.replace("_", " ") in others.replace("_", " "):
            yield name


def complete_queries(records):
    for record in records:
        missing = record["missing"]
        is_required = missing in record["parameters"]["required"]
        if not is_required or is_stated(record["arguments"][missing], record["incomplete_query"]):
            yield record["name"]


def unfair_questions(records):
    """The question gives its answer away, or the answer would be scored as arithmetic."""
    for record in records:
        answers = record["answers"]
        found_in_passing = score_answer(f"{answers[0]} is what I read in 1234567.", answers)
        if score_answer(record["question"], answers) or not found_in_passing:
            yield record["name"]


def repeated_text(records):
    keys = ("name", "named_query", "unnamed_query", "incomplete_query", "question")
    texts = {
        index: [record["near_miss"]["name"], *(record[key].lower() for key in keys)]
        for index, record in enumerate(records)
    }
    counts = Counter(text for strings in texts.values() for text in strings)
    yield from (
        records[i]["name"] for i, strings in texts.items() if max(map(counts.get, strings)) > 1
    )


def near_duplicates(records):
    """Any two tools with half their words in common, but for a tool and its own near miss."""
    tools = [(r["name"], words(tool)) for r in records for tool in (r, r["near_miss"])]
    for (first, first_words), (second, second_words) in combinations(tools, 2):
        if first != second and overlap(first_words, second_words) >= 0.5:
            yield from (first, second)


def related_distractors(records):
    by_name = {record["name"]: record for record in records}
    for record in records:
        other = by_name[record["distractor"]]
        if other["domain"] == record["domain"] or overlap(words(record), words(other)) >= 0.15:
            yield record["name"]


def broken_pairs(records):
    by_name = {record["name"]: record for record in records}
    for record in records:
        other = by_name[record["distractor"]]
        if other["distractor"] != record["name"] or other["split"] != record["split"]:
            yield record["name"]
