"""Folds constant arithmetic into the weights of the product before it, for prediction."""

from collections import Counter
from dataclasses import dataclass

from ck_model.graph.graph import Graph
from ck_model.graph.layers import Layer
from ck_model.graph.movement import Reshape, Transpose, reshape, transpose
from ck_model.graph.products import MatMul
from ck_model.graph.values import Elementwise, Value, build, in_order
from ck_model.graph.windows import Conv


def fold_scales(graph: Graph) -> Graph:
    """`(conv(x, W) + b) * s + t` becomes `conv(x, W * s) + (b * s + t)`.

    That is what batch normalisation comes to, and it then costs nothing.
    """
    graph = graph.rewritten(lambda v: v.inputs[0] if isinstance(v.primitive, Layer) else v)
    readers = Counter(item for value in in_order(graph.outputs) for item in value.inputs)
    readers.update(graph.outputs)
    originals = iter(in_order(graph.outputs))
    shared: set[Value] = set()

    def fold(value: Value) -> Value:
        result = _Folder(shared).fold(value)
        shared.update([result] if readers[next(originals)] > 1 else [])
        return result

    return graph.rewritten(fold)


@dataclass(frozen=True)
class _Folder:
    shared: set[Value]
    """The values with several readers, which must stay as they are."""

    def fold(self, value: Value) -> Value:
        if parts := _with_constant(value, "multiply"):
            return self._scaled(*parts) or value
        parts = _with_constant(value, "add")
        if parts and parts[0] not in self.shared and (inner := _with_constant(parts[0], "add")):
            return inner[0] + (inner[1] + parts[1])
        return value

    def _scaled(self, value: Value, scale: Value) -> Value | None:
        """The product of the two, if some weights can take the scale."""
        kind, scale = (
            value.primitive,
            reshape(scale, (1,) * (value.rank - scale.rank) + scale.shape),
        )
        is_by_column = scale.size == scale.shape[-1] if scale.rank else True
        if value in self.shared:
            return None
        if parts := _with_constant(value, "add"):
            inner = self._scaled(parts[0], scale)
            return inner and inner + parts[1] * scale
        if isinstance(kind, Transpose):
            back = transpose(scale, map(kind.order.index, range(value.rank)))
            inner = self._scaled(value.inputs[0], back)
            return inner and transpose(inner, kind.order)
        if (
            isinstance(kind, Reshape)
            and is_by_column
            and value.inputs[0].shape[-1:] == value.shape[-1:]
        ):
            inner = self._scaled(value.inputs[0], reshape(scale, scale.shape[-1:]))
            return inner and reshape(inner, value.shape)
        if isinstance(kind, Conv | MatMul) and is_by_column and value.inputs[1].array is not None:
            return build(kind, (value.inputs[0], value.inputs[1] * scale), value.shape)
        return None


def _with_constant(value: Value, name: str) -> tuple[Value, Value] | None:
    """The operands of that instruction on a value and a constant that does not enlarge it."""
    if value.primitive != Elementwise(name):
        return None
    first, second = value.inputs
    return (first, second) if second.array is not None and first.shape == value.shape else None
