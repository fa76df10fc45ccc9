"""A calculator tool that does exact arithmetic. The model's text is parsed, never executed.

The docstring of `calculator` is the tool's description in prompts, so editing it changes the items.
"""

import ast
import operator
import re
from collections.abc import Callable
from decimal import Decimal, localcontext
from fractions import Fraction

MAX_LENGTH = 500
MAX_DIGITS = 300

_LIMIT = 10**MAX_DIGITS
_TOO_LARGE = f"numbers are limited to {MAX_DIGITS} digits"
_SUPPORTED = "use only numbers, brackets and + - * / // % **"
_SYMBOLS = str.maketrans(
    {"^": "**", "\N{MULTIPLICATION SIGN}": "*", "\N{DIVISION SIGN}": "/", "\N{MINUS SIGN}": "-"}
)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")


def calculator(expression: str) -> str:
    """Work out the value of an arithmetic expression.

    Args:
        expression: Numbers, brackets and + - * / ** only
    """
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"expressions are limited to {MAX_LENGTH} characters")
    source = " ".join(_THOUSANDS.sub("", expression).translate(_SYMBOLS).split())
    try:
        return _formatted(_value(ast.parse(source, mode="eval").body))
    except ZeroDivisionError:
        raise ValueError("division by zero") from None
    except OverflowError:
        raise ValueError(_TOO_LARGE) from None
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(_SUPPORTED) from None


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    # Checked first: computing 9 ** 9 ** 9 to see that it is too large would take minutes.
    if abs(exponent) * (_size(base).bit_length() - 1) > _LIMIT.bit_length():
        raise OverflowError
    if base < 0 and exponent.denominator != 1:
        raise ValueError("a negative number has no real root")
    return Fraction(base**exponent)


_OPERATORS: dict[type, Callable[..., Fraction | int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}


def _value(node: ast.expr) -> Fraction:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            # Through the decimal spelling, so that 0.1 + 0.2 is 0.3.
            result = Fraction(Decimal(repr(number)))
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            result = Fraction(_OPERATORS[type(op)](_value(operand)))
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            result = Fraction(_OPERATORS[type(op)](_value(left), _value(right)))
        case _:
            raise ValueError(_SUPPORTED)
    if _size(result) >= _LIMIT:
        raise OverflowError
    return result


def _size(number: Fraction) -> int:
    return max(abs(number.numerator), number.denominator)


def _formatted(number: Fraction) -> str:
    """Write a whole number in full, and any other to about twelve decimal places."""
    if number.denominator == 1:
        return str(number.numerator)
    with localcontext(prec=len(str(abs(int(number)))) + 12):
        return f"{(Decimal(number.numerator) / number.denominator).normalize():f}"
