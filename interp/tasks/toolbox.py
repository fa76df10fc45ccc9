"""Python functions as tools that a model can be offered and can call."""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any

import docstring_parser
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from interp.errors import InterpError
from interp.tasks.item import Call, Tool

MAX_RESULT_LENGTH = 20_000


class Toolbox:
    """Describes functions from their signatures and docstrings, and runs calls to them."""

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._adapters: dict[str, TypeAdapter[Any]] = {}
        tools = []
        for function in functions:
            tool, adapter = _describe(function)
            if tool.name in self._adapters:
                raise InterpError(f"Two tools are named {tool.name}. Rename one of the functions.")
            self._adapters[tool.name] = adapter
            tools.append(tool)
        self.tools: tuple[Tool, ...] = tuple(tools)

    def run(self, call: Call) -> str:
        """The result as text. A failure is text that starts with "Error:", for the model."""
        if call.name not in self._adapters:
            offered = ", ".join(self._adapters) or "none"
            return f"Error: there is no tool named {call.name}. Available tools: {offered}."
        try:
            # An adapter for a function checks the arguments and then calls it.
            result = self._adapters[call.name].validate_python(call.arguments)
            text = result if isinstance(result, str) else _as_json(result)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            text = f"Error: {'; '.join(problems)}"
        except Exception as error:
            text = f"Error: {str(error) or type(error).__name__}"
        if len(text) > MAX_RESULT_LENGTH:
            return f"{text[:MAX_RESULT_LENGTH]} [cut after {MAX_RESULT_LENGTH} characters]"
        return text


class _WithoutTitles(GenerateJsonSchema):
    """A title repeats the parameter's name and costs prompt tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _describe(function: Any) -> tuple[Tool, TypeAdapter[Any]]:
    name = getattr(function, "__name__", repr(function))
    is_plain = inspect.isfunction(function) or inspect.ismethod(function)
    if not is_plain or not name.isidentifier() or inspect.iscoroutinefunction(function):
        raise InterpError(f"{name} cannot be a tool. Wrap it in a plain function made with def.")
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(function)
        schema = adapter.json_schema(schema_generator=_WithoutTitles)
    except (PydanticUserError, NameError) as error:
        raise InterpError(
            f"The parameters of {name} cannot be written as JSON. "
            "Annotate them with str, int, float, bool, Literal, list or dict."
        ) from error
    if schema.get("type") != "object":
        raise InterpError(f"A model passes arguments by name. Remove *args or / from {name}.")
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    for parameter in docstring.params:
        if parameter.arg_name in schema["properties"] and parameter.description:
            schema["properties"][parameter.arg_name]["description"] = parameter.description
    description = " ".join((docstring.description or "").split())
    schema.pop("additionalProperties", None)
    return Tool(name, description, {"type": "object", **schema}), adapter


def _as_json(result: Any) -> str:
    return json.dumps(result, ensure_ascii=False, default=str)
