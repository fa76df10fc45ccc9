"""Turns Python functions into tools that a model can be offered and can call."""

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
    """A set of Python functions that serve as tools in an episode.

    Each tool takes its name from the function, its parameters from the type annotations, and its
    description from the docstring.

    Args:
        functions: Plain functions or methods whose arguments can be passed by name.

    Attributes:
        tools: The description of each function, to offer in an item.

    Raises:
        InterpError: If two functions share a name, or one is a lambda or a coroutine, or has
            parameters that JSON cannot express.

    Example:
        ```python
        from interp.tasks import Call, Toolbox

        def add(a: int, b: int) -> int:
            "Add two numbers."
            return a + b

        Toolbox([add]).run(Call("add", {"a": 2, "b": 3}))  # "5"
        ```
    """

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
        """Check the arguments of a call, and run its function.

        Args:
            call: The call that the model made.

        Returns:
            The text to show the model, cut off after 20,000 characters. A result that is not a
            string is written as JSON. An unknown tool, a bad argument or an exception in the
            function gives a text that starts with "Error:", so that the model can react to it.
        """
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
    """Leaves titles out of a JSON schema, since they repeat the names and cost prompt tokens."""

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
