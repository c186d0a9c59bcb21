"""Registers an operator, and binds a node's inputs and attributes to its function."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_args

import numpy as np

from ck import CkError, did_you_mean
from ck_model.graph.values import Array, Value, Weight, constant

Item = Value | Array
"""An input. A constant is still an array, and so may hold integers of 64 bits."""
Ints = Sequence[int]
Floats = Sequence[float]
Function = TypeVar("Function", bound=Callable[..., Value | Sequence[Value]])

LATEST = 1_000


@dataclass(frozen=True)
class Operator:
    """Inputs are passed by position and attributes by name, so either may fill a parameter.

    A parameter that is not annotated as a Value is a setting, which must be a constant. One that
    is named `outputs` gets the number of the node's outputs.
    """

    function: Callable[..., Value | Sequence[Value]]

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def is_setting(self, slot: int) -> bool:
        parameters = [p for p in self._signature.parameters.values() if p.kind != p.KEYWORD_ONLY]
        return Value not in _types(parameters[min(slot, len(parameters) - 1)])

    def __call__(
        self, inputs: Sequence[Item | None], attributes: Mapping[str, Any], outputs: int = 1
    ) -> list[Value]:
        parameters = self._signature.parameters
        known = [
            name for name, p in parameters.items() if Value not in _types(p) or p.default is None
        ]
        for name in attributes.keys() - parameters.keys():
            hint = did_you_mean(name, known) or f"it takes {', '.join(known) or 'no attributes'}"
            raise CkError(f"unknown attribute '{name}'", hint=hint)
        extra = {"outputs": outputs} if "outputs" in parameters else {}
        try:
            bound = self._signature.bind(*inputs, **attributes, **extra)
        except TypeError as error:
            raise CkError(f"its inputs or attributes do not fit: {error}") from error
        for name, given in bound.arguments.items():
            parameter = parameters[name]
            if parameter.kind == parameter.VAR_POSITIONAL:
                bound.arguments[name] = tuple(_convert(parameter, item) for item in given)
            else:
                bound.arguments[name] = _convert(parameter, given)
        result = self.function(*bound.args, **bound.kwargs)
        return [result] if isinstance(result, Value) else list(result)


OPERATORS: dict[str, dict[int, Operator]] = {}
"""By name, and then by the first opset that each version is for."""


def operator(*names: str, since: int = 1) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for name in names:
            OPERATORS.setdefault(name, {})[since] = Operator(function)
        return function

    return register


def find_operator(name: str, opset: int = LATEST) -> Operator | None:
    versions = OPERATORS.get(name, {})
    return versions.get(max((since for since in versions if since <= opset), default=0))


def _types(parameter: inspect.Parameter) -> tuple[object, ...]:
    return parameter.annotation, *(
        get_args(parameter.annotation) if parameter.default is None else ()
    )


def _convert(parameter: inspect.Parameter, given: Any) -> Any:
    types, name = _types(parameter), parameter.name
    if given is None and parameter.default is parameter.empty:
        raise CkError(f"its input '{name}' is missing")
    if given is None:
        return parameter.default
    if Value in types:
        return given if isinstance(given, Value) else constant(given)
    if str in types or Sequence[str] in types:
        return given
    array = np.asarray(_known_values(name, given) if isinstance(given, Value) else given)
    wants_integers, wants_list = int in types or Ints in types, Ints in types or Floats in types
    if array.size and (
        array.dtype.kind not in "biuf" or (wants_integers and array.dtype.kind == "f")
    ):
        raise CkError(f"its {name} must hold {'integers' if wants_integers else 'numbers'}")
    if (array.ndim > 1 if wants_list else array.size != 1) or np.isnan(array).any():
        found = np.array2string(array.ravel(), threshold=6, precision=3)
        raise CkError(f"its {name} must be {'a list' if wants_list else 'one number'}, not {found}")
    return array.ravel().tolist() if wants_list else array.item()


def _known_values(name: str, value: Value) -> Any:
    kind = value.primitive
    if isinstance(kind, Weight) and kind.role == "frozen" and kind.values is not None:
        return kind.values
    if value.array is None:
        raise CkError(f"its {name} must be a constant")
    return value.array
