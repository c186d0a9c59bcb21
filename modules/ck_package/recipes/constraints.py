"""Constraints between parameters: arithmetic and comparisons, with no calls or attributes.

Numbers count as the decimals that they are written as, so 0.1 + 0.2 equals 0.3.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from fractions import Fraction
from typing import Any

from ck import CkError

_MAX_CHARACTERS = 500
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda dividend, divisor: Fraction(dividend) / divisor,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, exponent: _exact(float(base) ** exponent),  # overflows, never grows
    ast.USub: operator.neg,
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def check_constraints(owner: object, constraints: Iterable[str], values: Mapping[str, Any]) -> None:
    for constraint in constraints:
        try:
            satisfied = holds(constraint, values)
        except (SyntaxError, ValueError, TypeError, RecursionError) as error:
            raise CkError(f"{owner}: cannot evaluate {constraint!r}: {error}") from error
        if not satisfied:
            used = names_in(constraint)
            shown = ", ".join(f"{name}={value}" for name, value in values.items() if name in used)
            raise CkError(f"{owner}: the constraint {constraint} does not hold for {shown}")


def holds(constraint: str, values: Mapping[str, Any]) -> bool:
    """Whether a constraint is true. One that divides by zero or overflows is not."""
    try:
        return bool(_evaluate(_parse(constraint), values))
    except ArithmeticError:
        return False


def names_in(constraint: str) -> set[str]:
    """The parameters that a constraint mentions."""
    return {node.id for node in ast.walk(_parse(constraint)) if isinstance(node, ast.Name)}


@functools.lru_cache(maxsize=1024)
def _parse(constraint: str) -> ast.expr:
    if len(constraint) > _MAX_CHARACTERS:
        raise ValueError(f"it is longer than {_MAX_CHARACTERS} characters")
    return ast.parse(constraint.strip(), mode="eval").body


def _evaluate(node: ast.expr, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=value):
            return _exact(value)
        case ast.Name(id=name):
            if name not in values:
                raise ValueError(f"{name} is not a parameter")
            return _exact(values[name])
        case ast.BoolOp(op=op, values=operands):
            combine = all if isinstance(op, ast.And) else any
            return combine(_evaluate(operand, values) for operand in operands)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return not _evaluate(operand, values)
        case ast.UnaryOp(op=op) | ast.BinOp(op=op) if type(op) in _ARITHMETIC:
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            numbers = [_evaluate(part, values) for part in parts]
            for part, number in zip(parts, numbers, strict=True):
                if not isinstance(number, (int, float, Fraction)):
                    raise TypeError(f"{ast.unparse(part)} is not a number")
            return _ARITHMETIC[type(op)](*numbers)
        case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
            sides = [_evaluate(side, values) for side in (node.left, *node.comparators)]
            return all(_COMPARISONS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
    raise ValueError(f"only arithmetic and comparisons are allowed, not {ast.unparse(node)}")


def _exact(value: Any) -> Any:
    return Fraction(str(value)) if isinstance(value, float) and math.isfinite(value) else value
