"""Runs a file whose batch is fixed at another batch size, keeping its samples apart.

Such a file has its batch written into its shapes, perhaps multiplied by other lengths. So each node
is also run at the file's batch, which gives its result's shape, and the batch's axis is followed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ck import CkError
from ck_model.graph.graph import Graph, building
from ck_model.graph.movement import concat, expand, narrow, reshape
from ck_model.graph.values import Array, Shape, Value, constant, evaluate
from ck_model.operators.registry import Item

BATCH_HINT = "export the model with a symbolic batch, or use the --batch_size that it has"
MIXES = "it would mix the samples of a batch of another size"
RESHAPING_OPS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
FIRST_ALIGNED_SLOT = {"Conv": 3, "ConvTranspose": 3, "Gather": 2, "Gemm": 3, "GRU": 5, "LSTM": 5}
"""The inputs of these before that slot have axes that mean other things than the data's."""


class Twin(NamedTuple):
    """A value at the file's batch. The samples are `step` apart along `axis`."""

    value: Value
    axis: int = 0
    step: int = 1


@dataclass
class FixedBatch:
    in_file: int
    wanted: int
    twins: dict[Value, Twin] = field(default_factory=dict)
    """Of the values that depend on the samples."""

    def add_input(self, value: Value) -> None:
        self.twins[value] = Twin(
            Value(value.primitive, (), (self.in_file, *value.shape[1:]), value.dtype)
        )

    def shape_in_file(self, value: Value) -> Shape:
        return self.twins[value].value.shape if value in self.twins else value.shape

    def apply(
        self,
        op: str,
        call: Callable[[Sequence[Item | None]], list[Value]],
        inputs: Sequence[Item | None],
    ) -> list[Value]:
        twins = [self.twins.get(item) if isinstance(item, Value) else None for item in inputs]
        if (lead := next(filter(None, twins), None)) is None:
            return call(inputs)
        with building(is_training=False):
            expected = call([t.value if t else item for t, item in zip(twins, inputs, strict=True)])
        first = inputs[0]
        if op in RESHAPING_OPS and isinstance(first, Value):
            twin = self._reshaped(lead, expected[0])
            result = reshape(first, self._scaled(twin))
            self.twins[result] = twin
            return [result]
        if op == "Expand" and isinstance(first, Value):
            axis = lead.axis + expected[0].rank - first.rank
            results = [expand(first, self._scaled(Twin(expected[0], axis)))]
        elif (
            op == "Resize"
            and isinstance(sizes := inputs[-1], np.ndarray)
            and sizes.dtype.kind == "i"
        ):
            lengths = (
                self._scaled(Twin(expected[0], lead.axis))
                if len(sizes) == lead.value.rank
                else sizes
            )
            results = call([*inputs[:-1], np.array(lengths)])
        else:
            results = call(
                [
                    item
                    if twin or slot < FIRST_ALIGNED_SLOT.get(op, 0)
                    else self._widened(op, item, lead)
                    for slot, (twin, item) in enumerate(zip(twins, inputs, strict=True))
                ]
            )
        for result, value in zip(results, expected, strict=True):
            self._follow(result, value, lead.step)
        return results

    def _scaled(self, twin: Twin) -> Shape:
        shape, axis = twin.value.shape, twin.axis
        return (*shape[:axis], shape[axis] // self.in_file * self.wanted, *shape[axis + 1 :])

    def _follow(self, result: Value, expected: Value, step: int) -> None:
        twins = (Twin(expected, axis, step) for axis in range(expected.rank))
        twin = next((twin for twin in twins if self._scaled(twin) == result.shape), None)
        if twin is None:
            raise CkError(MIXES)
        self.twins.setdefault(result, twin)

    def _reshaped(self, old: Twin, new: Value) -> Twin:
        """A batch of 1 may fit several axes. `check_samples_stay_apart` catches a wrong choice."""
        distance = old.step * math.prod(old.value.shape[old.axis + 1 :])
        fitting = []
        for axis, length in enumerate(new.shape):
            inner = math.prod(new.shape[axis + 1 :])
            if distance % inner == 0 and length % (distance // inner * self.in_file) == 0:
                fitting.append(Twin(new, axis, distance // inner))
        if not fitting:
            raise CkError(MIXES)
        if old.axis == 0 and fitting[0].axis == 0:
            return fitting[0]
        own = [twin for twin in fitting if new.shape[twin.axis] == self.in_file]
        if own:
            return min(own, key=lambda twin: abs(new.rank - twin.axis - old.value.rank + old.axis))
        return fitting[0] if fitting[-1].axis == new.rank - 1 else fitting[-1]

    def _widened(self, op: str, item: Item | None, lead: Twin) -> Item | None:
        """An input that is the same for each sample of the file, such as a class token or zeros."""
        if item is None or (axis := lead.axis + len(item.shape) - lead.value.rank) < 0:
            return item
        is_matrix_axis = op == "MatMul" and axis >= len(item.shape) - 2
        must_match = op in ("Concat", "GRU", "LSTM", "GatherElements") or item.shape[axis] > 1
        is_list = isinstance(item, np.ndarray) and item.ndim < 2 and item.dtype.kind == "i"
        if (
            item.shape[axis] != lead.value.shape[lead.axis]
            or is_matrix_axis
            or is_list
            or not must_match
        ):
            return item
        value = item if isinstance(item, Value) else constant(item)
        rounds = range(item.shape[axis] // self.in_file // lead.step)
        starts = (first * self.in_file * lead.step for first in rounds for _ in range(self.wanted))
        if item.shape[axis] == self.in_file:
            return expand(narrow(value, axis, 0), self._scaled(Twin(value, axis)))
        return concat([narrow(value, axis, start, lead.step) for start in starts], axis)


def check_samples_stay_apart(single: Graph, double: Graph) -> None:
    """The graph for two of the file's batches must give what the file's gives for each of them."""
    random = np.random.default_rng(0)
    weights: dict[Value, Array] = {
        value: np.broadcast_to(
            random.normal(size=value.shape) if w.values is None else w.values, value.shape
        )
        for value, w in single.weights.items()
    }
    inputs = [
        random.normal(size=value.shape)
        if value.dtype == "float"
        else random.integers(0, 2, value.shape, "i4")
        for value in double.inputs
    ]
    (together,) = evaluate(
        double.outputs[:1], weights | dict(zip(double.inputs, inputs, strict=True))
    )
    for half, found in enumerate(np.split(together, 2)):
        feeds = {
            value: np.split(both, 2)[half]
            for value, both in zip(single.inputs, inputs, strict=True)
        }
        (expected,) = evaluate(single.outputs[:1], weights | feeds)
        tolerance = (1e-9 if found.dtype == np.float64 else 1e-4) * np.nanmax(
            np.abs(expected), initial=0
        )
        if found.shape != expected.shape or not np.allclose(
            found, expected, 0, tolerance, equal_nan=True
        ):
            raise CkError(MIXES, hint=BATCH_HINT)
