"""Runs a file whose batch is fixed at another batch size, keeping its samples apart.

Such a file has its batch written into its shapes, perhaps multiplied by other lengths. So each node
is also run at the file's batch, which gives its result's shape, and the batch's axis is followed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeGuard

import numpy as np

from ck import CkError
from ck_model.graph.graph import Graph, building
from ck_model.graph.indexing import gather
from ck_model.graph.movement import concat, expand, narrow, reshape
from ck_model.graph.values import Array, Shape, Value, Weight, constant, evaluate
from ck_model.operators.registry import Item

BATCH_HINT = "export the model with a symbolic batch, or use the --batch_size that it has"
MIXES = "it would mix the samples of a batch of another size"
RESHAPING_OPS = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")
PICKING_OPS = ("Gather", "GatherND")
FIRST_ALIGNED_SLOT = {
    **dict.fromkeys(PICKING_OPS, 2),
    **dict.fromkeys(("Conv", "ConvTranspose", "Gemm"), 3),
    **dict.fromkeys(("BatchNormalization", "GRU", "InstanceNormalization", "LSTM", "RNN"), 5),
}
"""The inputs of these before that slot have axes that mean other things than the data's."""
Call = Callable[[Sequence[Item | None]], list[Value]]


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

    def squeezed_axes(self, item: Item) -> Array | None:
        """For a Squeeze that names none, and would drop a batch of 1 with the others."""
        if not isinstance(item, Value) or (twin := self.twins.get(item)) is None:
            return None
        return np.setdiff1d(np.flatnonzero(np.equal(twin.value.shape, 1)), twin.axis)

    def apply(self, op: str, call: Call, inputs: Sequence[Item | None]) -> list[Value]:
        twins = [self.twins.get(item) if isinstance(item, Value) else None for item in inputs]
        if (lead := next(filter(None, twins), None)) is None:
            return call(inputs)
        with building(is_training=False):
            expected = call([t.value if t else item for t, item in zip(twins, inputs, strict=True)])
        first, last, step = inputs[0], inputs[-1], lead.step
        if op in RESHAPING_OPS and isinstance(first, Value):
            twin = self._reshaped(lead, expected[0])
            result = reshape(first, self._scaled(twin))
            self.twins[result] = twin
            return [result]
        if op == "Expand" and isinstance(first, Value):
            axis = lead.axis + expected[0].rank - first.rank
            results = [expand(first, self._scaled(Twin(expected[0], axis)))]
        elif op == "Resize" and _is_list(last) and last.size == lead.value.rank:
            results = call([*inputs[:-1], np.array(self._scaled(Twin(expected[0], lead.axis)))])
        elif op in PICKING_OPS and not twins[1] and self._picks_samples(call, inputs, expected[0]):
            results, step = [self._picked(call, inputs)], expected[0].shape[0] // self.in_file
        else:
            results = call(
                [
                    item if twin else self._widened(op, slot, item, lead)
                    for slot, (twin, item) in enumerate(zip(twins, inputs, strict=True))
                ]
            )
        for result, value in zip(results, expected, strict=True):
            self._follow(result, value, step)
        return results

    def _picks_samples(self, call: Call, inputs: Sequence[Item | None], expected: Value) -> bool:
        """Whether the indices of a gather count the samples, so that it does not grow with them."""
        try:
            return call(inputs)[0].shape == expected.shape
        except CkError:
            return True

    def _picked(self, call: Call, inputs: Sequence[Item | None]) -> Value:
        """As for an attention mask. Gathering the elements' numbers shows what a sample takes."""
        data, indices = inputs
        assert isinstance(data, Value)
        old = self.twins[data].value
        numbers = call([np.arange(old.size).reshape(old.shape), indices])[0].array
        if numbers is None or not numbers.ndim or len(numbers) % self.in_file:
            raise CkError(MIXES)
        own = numbers.reshape(self.in_file, -1)[0]
        if own.max() >= old.size // self.in_file:
            raise CkError(MIXES)
        rows = gather(reshape(data, (self.wanted, -1)), constant(own), axis=1)
        return reshape(rows, (-1, *numbers.shape[1:]))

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

    def _widened(self, op: str, slot: int, item: Item | None, lead: Twin) -> Item | None:
        """An input that is the same for each sample of the file, such as a class token or zeros."""
        if item is None or _is_list(item) or slot < FIRST_ALIGNED_SLOT.get(op, 0):
            return item
        axis = lead.axis + len(item.shape) - lead.value.rank
        if axis < 0 or item.shape[axis] != lead.value.shape[lead.axis]:
            return item
        is_matrix_axis = op == "MatMul" and axis >= len(item.shape) - 2
        must_match = op in ("Concat", "GRU", "LSTM", "RNN", "GatherElements")
        if is_matrix_axis or not (must_match or item.shape[axis] > 1):
            return item
        value = item if isinstance(item, Value) else constant(item)
        weight = value.primitive
        if self.in_file > 1 and isinstance(weight, Weight) and weight.role == "trained":
            raise CkError(f"its weight '{weight.name}' has a part for each sample of the file")
        rounds = range(item.shape[axis] // self.in_file // lead.step)
        starts = (first * self.in_file * lead.step for first in rounds for _ in range(self.wanted))
        if item.shape[axis] == self.in_file:
            return expand(narrow(value, axis, 0), self._scaled(Twin(value, axis)))
        return concat([narrow(value, axis, start, lead.step) for start in starts], axis)


def _is_list(item: Item | None) -> TypeGuard[Array]:
    """Such as axes or sizes."""
    return isinstance(item, np.ndarray) and item.ndim < 2 and item.dtype.kind == "i"


def check_samples_stay_apart(single: Graph, double: Graph) -> None:
    """The graph for two of the file's batches must give what the file's gives for each of them."""
    shape = single.outputs[0].shape
    if not shape or double.outputs[0].shape != (2 * shape[0], *shape[1:]):
        raise CkError("its output does not start with the batch", hint=BATCH_HINT)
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
        if not np.allclose(found, expected, 0, tolerance, equal_nan=True):
            raise CkError(MIXES, hint=BATCH_HINT)
