"""Graphs as JSON and arrays, for another framework to run."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

from ck_model.graph.layers import Layer
from ck_model.graph.values import Array, Constant, Value, Weight, in_order


def graph_to_json(results: Mapping[str, Value]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The values in order, the number of each result, and the constants by name.

    A value has its primitive's class name as `primitive`, that class's fields as `attributes`, the
    numbers of its `inputs`, its `shape` and its `dtype`.
    """
    numbers = {value: number for number, value in enumerate(in_order(results.values()))}
    arrays, values = {}, []
    for value, number in numbers.items():
        match value.primitive:
            case Constant(array):
                arrays[f"constant{number}"], attributes = array, {"name": f"constant{number}"}
            case Weight(name):
                attributes = {"name": name}
            case Layer(name, given):
                attributes = {"name": name, **given}
            case other:
                attributes = _plain(other)
        inputs = [numbers[item] for item in value.inputs]
        kind = {"primitive": type(value.primitive).__name__, "attributes": attributes}
        values.append({**kind, "inputs": inputs, "shape": value.shape, "dtype": value.dtype})
    return {"values": values, "results": {name: numbers[v] for name, v in results.items()}}, arrays


def _plain(item: Any) -> Any:
    if isinstance(item, range):
        return [item.start, item.stop, item.step]
    if is_dataclass(item):
        return {field.name: _plain(getattr(item, field.name)) for field in fields(item)}
    return (
        [*map(_plain, item)] if isinstance(item, Sequence) and not isinstance(item, str) else item
    )
