"""From a graph to operations on strided views.

Only products, windows, indexing and reductions are kernels by nature. Every other value stays an
expression, which moves into the map of its reader, until `storing` or its own size says otherwise.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from ck_model.graph import windows
from ck_model.graph.graph import Graph, Update
from ck_model.graph.indexing import Gather, Scatter
from ck_model.graph.layers import Layer, computed_from
from ck_model.graph.movement import Assemble, Expand, Reshape, Slice, Transpose
from ck_model.graph.products import MatMul
from ck_model.graph.reductions import Reduce
from ck_model.graph.values import Array, Constant, Elementwise, Input, Value, Weight, constant
from ck_model.passes.expressions import Expression, Output, map_operation
from ck_model.passes.storing import Uses
from ck_model.plans.plan import MAX_INSTRUCTIONS, MAX_OPERANDS, Operation, Parameter
from ck_model.plans.views import Shape, Tensor, View, dense_strides

MAX_OUTPUTS = 3
"""An update stores a weight and two moments."""
MAX_REPEATED_STEPS = 24
"""Up to here, computing a value again from one array costs less than writing and reading it."""
SLOW_CODES = {"exp", "sigmoid", "erf", "tanh", "log", "power", "sin", "cos"}


class Memory:
    """The tensors of a plan, which its step and its prediction share."""

    def __init__(self, orders: dict[Value, Shape]) -> None:
        self.orders = orders
        self.constants: dict[tuple[object, ...], Parameter] = {}
        self._numbers = itertools.count()

    def named(self, value: Value) -> View:
        assert isinstance(value.primitive, Input | Weight)
        tensor = Tensor(value.primitive.name, value.shape, dtype=value.dtype)
        return View.of(tensor, self.orders.get(value))

    def temporary(self, value: Value, order: Iterable[int] | None = None) -> View:
        name = f"%{next(self._numbers)}:{value.origin.node}"
        return View.of(Tensor(name, value.shape, dtype=value.dtype), order)

    def constant(self, value: Value, array: Array) -> View:
        words = np.ascontiguousarray(array).reshape(array.shape)
        key = value.dtype, words.shape, words.tobytes() if words.size < 2**16 else value
        if key not in self.constants:
            tensor = Tensor(f"%{next(self._numbers)}:constant", array.shape, dtype=value.dtype)
            self.constants[key] = Parameter(tensor, role="constant", values=words)
        return View.of(self.constants[key].tensor)


def lower(graph: Graph, uses: Uses, memory: Memory, ports: Sequence[Tensor]) -> list[Operation]:
    """The operations that write the graph's outputs to the ports, and make its updates."""
    lowering = _Lowering(uses, memory)
    for value in uses.values:
        lowering.add(value)
    for output, port in zip(graph.outputs, ports, strict=True):
        lowering.deliver(output, port)
    lowering.update(graph.updates)
    return lowering.finish()


class _Lowering:
    def __init__(self, uses: Uses, memory: Memory) -> None:
        self._uses, self._memory = uses, memory
        self._expressions: dict[Value, Expression] = {}
        self._operations: list[Operation] = []
        self._ports: dict[Tensor, Tensor] = {}

    def add(self, value: Value) -> None:
        expression = self._expressions[value] = self._express(value)
        if value.array is not None or expression.view is not None:
            return
        is_shared = value in self._uses.shared and (
            value in self._uses.needed or _is_costly(expression)
        )
        is_slow = value in self._uses.reread and any(
            code in SLOW_CODES for code, _ in expression.steps
        )
        if is_shared or is_slow or value in self._uses.operands:
            self._store(value, self._uses.orders.get(value))

    def deliver(self, value: Value, port: Tensor) -> None:
        """A result that has a tensor to itself makes that the port."""
        view = self._operand(value, _is_dense)
        is_temporary = any(view.tensor in operation.outputs for operation in self._operations)
        if view.is_whole and is_temporary and view.tensor not in self._ports:
            self._ports[view.tensor] = port
        else:
            self._map(value, [(Expression.of(view), "store", replace(view, tensor=port, offset=0))])

    def update(self, updates: Sequence[Update]) -> None:
        """A weight changes in place, so what reads it in any other way is computed first."""
        targets = [{self._memory.named(w): new for w, new in one.items()} for one in updates]
        changing = {view.tensor for target in targets for view in target}
        for target in targets:
            for new in target.values():
                if any(
                    v.tensor in changing and v not in target for v in self._expressions[new].views
                ):
                    self._store(new)
        for target in targets:
            outputs = [(self._expressions[new], "store", view) for view, new in target.items()]
            self._map([*target.values()][-1], outputs)

    def finish(self) -> list[Operation]:
        def renamed(views: Iterable[View]) -> tuple[View, ...]:
            return tuple(replace(v, tensor=self._ports.get(v.tensor, v.tensor)) for v in views)

        return [
            replace(o, reads=renamed(o.reads), writes=renamed(o.writes)) for o in self._operations
        ]

    def _express(self, value: Value) -> Expression:
        inputs = [self._expressions[item] for item in computed_from(value)]
        match value.primitive:
            case Input() | Weight():
                return Expression.of(self._memory.named(value))
            case Constant(array):
                return self._constant(value, array)
            case Layer():
                return inputs[0]
            case Transpose(order):
                return inputs[0].moved(value.shape, lambda view: view.transposed(order))
            case Expand(shape):
                return _expanded(inputs[0], shape)
            case Slice(region):
                return inputs[0].moved(value.shape, lambda view: view.sliced(region))
            case Reshape(shape):
                return inputs[0].reshaped(shape) or self._copy_as(value.inputs[0], shape)
            case Elementwise(name):
                return self._combine(value, name)
            case Reduce(kind):
                return Expression.of(self._reduce(value, kind, inputs[0]))
            case Assemble() as primitive:
                return Expression.of(self._assemble(value, primitive, inputs))
        return Expression.of(self._kernel(value))

    def _constant(self, value: Value, array: Array) -> Expression:
        """Only the axes along which it varies take memory."""
        for axis in range(array.ndim):
            first = array[(slice(None),) * axis + (slice(1),)]
            is_repeated = not array.strides[axis] or (
                array.size
                and np.array_equal(first, array.take([-1], axis))
                and (array == first).all()
            )
            array = first if is_repeated else array
        if array.size == 1:
            return Expression(value.shape, (), (("constant", (array.view(np.int32).item(),)),))
        return _expanded(Expression.of(self._memory.constant(value, array)), value.shape)

    def _copy_as(self, value: Value, shape: Shape) -> Expression:
        tensor = self._store(value, range(value.rank)).tensor
        return Expression.of(View(tensor, shape, dense_strides(shape)))

    def _combine(self, value: Value, code: str) -> Expression:
        while True:
            operands = [_expanded(self._expressions[item], value.shape) for item in value.inputs]
            result = Expression.combined(code, operands, value.origin)
            if (
                len(result.views) <= MAX_OPERANDS - MAX_OUTPUTS
                and len(result.steps) <= MAX_INSTRUCTIONS
            ):
                return result
            self._store(max(value.inputs, key=lambda item: len(self._expressions[item].steps)))

    def _reduce(self, value: Value, kind: str, source: Expression) -> View:
        view = self._memory.temporary(value, source.order)
        how = kind if value.dtype == "float" else f"int_{kind}"
        self._map(value, [(source, how, view.expanded(source.shape))], source.order)
        return view

    def _assemble(self, value: Value, primitive: Assemble, parts: Sequence[Expression]) -> View:
        largest = max(parts, key=lambda part: math.prod(part.shape))
        order = self._uses.orders.get(value) or _order_of_whole(largest)
        view = self._memory.temporary(value, order)
        if sum(item.size for item in value.inputs) < value.size:
            fill = self._express(constant(primitive.fill, value.dtype))
            self._map(value, [(_expanded(fill, value.shape), "store", view)])
        for region, part in zip(primitive.regions, parts, strict=True):
            self._map(value, [(part, "store", view.sliced(region))])
        return view

    def _kernel(self, value: Value) -> View:
        primitive, attributes, order = value.primitive, Shape(), None
        if isinstance(primitive, windows.WindowPrimitive):
            kind, window = windows.KINDS[type(primitive)], primitive.window
            last = window.kernel if kind.startswith("max_pool") else (window.groups,)
            attributes, takes = window.strides + window.pads + window.dilations + last, _is_dense
        elif isinstance(primitive, MatMul):
            kind, takes, order = "matmul", _holds_matrices, self._uses.orders.get(value)
            order = order if order and order[-1] == value.rank - 1 else None
        else:
            kind, takes = {Gather: "gather", Scatter: "scatter"}[type(primitive)], lambda view: True
        reads = tuple(self._operand(item, takes) for item in value.inputs)
        result = self._memory.temporary(value, order)
        self._operations.append(Operation(*value.origin, kind, reads, (result,), attributes))
        return result

    def _operand(self, value: Value, takes: Callable[[View], bool]) -> View:
        expression = self._expressions[value]
        if expression.view and takes(expression.view):
            return expression.view
        if value.array is not None:
            return self._memory.constant(value, value.array)
        return self._store(value, range(value.rank))

    def _store(self, value: Value, order: Iterable[int] | None = None) -> View:
        expression = self._expressions[value]
        view = self._memory.temporary(value, expression.order if order is None else order)
        self._map(value, [(expression, "store", view)])
        self._expressions[value] = Expression.of(view)
        return view

    def _map(self, value: Value, outputs: Sequence[Output], order: Sequence[int] = ()) -> None:
        """By default it walks in the order of its last output."""
        self._operations.append(map_operation(value.origin, outputs, order or outputs[-1][2].order))


def _expanded(expression: Expression, shape: Shape) -> Expression:
    return expression.moved(shape, lambda view: view.expanded(shape))


def _is_costly(expression: Expression) -> bool:
    arrays = sum(view.footprint == view.size for view in expression.views)
    return arrays > 1 or len(expression.steps) > MAX_REPEATED_STEPS


def _order_of_whole(part: Expression) -> list[int]:
    """A part says nothing of the axes on which it is one long, so these keep their places."""
    moving = (axis for axis in part.order if part.shape[axis] > 1)
    return [next(moving) if length > 1 else axis for axis, length in enumerate(part.shape)]


def _is_dense(view: View) -> bool:
    return view.is_dense


def _holds_matrices(view: View) -> bool:
    """Whether BLAS can read the last two axes."""
    axes = list(zip(view.shape[-2:], view.strides[-2:], strict=True))
    return min(view.strides) >= 0 and any(
        (length == 1 or step == 1) and (lines == 1 or pitch >= length)
        for (lines, pitch), (length, step) in (axes, axes[::-1])
    )
