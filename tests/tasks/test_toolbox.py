import json
from fractions import Fraction
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from interp.errors import InterpError
from interp.tasks import Call, Toolbox
from interp.tasks.builtin.calculator import calculator


def forecast(city: str, days: int = 1, unit: Literal["C", "F"] = "C") -> dict:
    """Forecast the weather.

    Args:
        city: City name
    """
    if city == "Atlantis":
        raise LookupError("no such city")
    return {"city": city, "days": days, "unit": unit}


def test_schema_comes_from_signature_and_docstring():
    (tool,) = Toolbox([forecast]).tools
    assert (tool.name, tool.description) == ("forecast", "Forecast the weather.")
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "City name"},
            "days": {"type": "integer", "default": 1},
            "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
        },
        "required": ["city"],
    }


def test_result_is_json_text():
    result = Toolbox([forecast]).run(Call("forecast", {"city": "Tromsø", "days": 2}))
    assert result == '{"city": "Tromsø", "days": 2, "unit": "C"}'


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (Call("tides"), "Available tools: forecast"),
        (Call("forecast"), "city"),
        (Call("forecast", {"city": "Oslo", "days": "many"}), "days"),
        (Call("forecast", {"city": "Oslo", "wind": True}), "wind"),
        (Call("forecast", {"city": "Atlantis"}), "no such city"),
    ],
)
def test_failures_come_back_as_text(call, cause):
    result = Toolbox([forecast]).run(call)
    assert result.startswith("Error:")
    assert cause in result


def test_long_results_say_that_they_were_cut():
    result = Toolbox([forecast]).run(Call("forecast", {"city": "x" * 50_000}))
    assert len(result) < 21_000
    assert "cut after" in result


def test_functions_without_parameters_or_annotations_work():
    def now():
        return 12

    def echo(value):
        return [value]

    toolbox = Toolbox([now, echo])
    assert toolbox.run(Call("now")) == "12"
    assert json.loads(toolbox.run(Call("echo", {"value": None}))) == [None]


async def later(city: str): ...
def positional(city: str, /): ...
def opaque(toolbox: Toolbox): ...


@pytest.mark.parametrize(
    "functions", [[forecast, forecast], [lambda x: x], [later], [positional], [opaque], ["text"]]
)
def test_unusable_functions_are_refused(functions):
    with pytest.raises(InterpError):
        Toolbox(functions)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("2 + 3 * 4", "14"),
        ("0.1 + 0.2", "0.3"),
        (" 1,250 × 4 ÷ 2\n", "2500"),
        ("2^10 - -1", "1025"),
        ("17 // 5 + 17 % 5", "5"),
        ("16 ** 0.5", "4"),
        ("1 / 3", "0.3333333333333"),
        ("99999999999999999999 + 0.5", "99999999999999999999.5"),
    ],
)
def test_calculator_is_exact(expression, value):
    assert calculator(expression) == value


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("abs(-1)", "only numbers"),
        ("(1).real", "only numbers"),
        ("'a' * 3", "only numbers"),
        ("True + 1", "only numbers"),
        ("1,5", "only numbers"),
        ("", "only numbers"),
        ("(" * 240 + "1" + ")" * 240, "only numbers"),
        ("1 / 0", "zero"),
        ("(-8) ** 0.5", "root"),
        ("9 ** 9 ** 9", "300 digits"),
        ("0.5 ** 10 ** 9", "300 digits"),
        ("10 ** 200 * 10 ** 200", "300 digits"),
        ("1e999", "300 digits"),
        ("1+" * 300 + "1", "500 characters"),
    ],
)
def test_calculator_refuses_anything_else(expression, cause):
    with pytest.raises(ValueError, match=cause):
        calculator(expression)


@given(st.integers(), st.integers(), st.integers(1, 10**6))
def test_calculator_agrees_with_fractions(a, b, c):
    result = Fraction(calculator(f"({a} - {b}) * {a} / {c}"))
    assert abs(result - Fraction((a - b) * a, c)) < 1e-11


@given(st.text("0123456789+-*/%^(). e", max_size=20))
def test_calculator_gives_a_number_or_a_reason(expression):
    result = Toolbox([calculator]).run(Call("calculator", {"expression": expression}))
    assert result.startswith("Error:") or result.lstrip("-").replace(".", "", 1).isdigit()
