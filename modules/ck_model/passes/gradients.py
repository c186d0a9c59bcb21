"""Reverse-mode differentiation."""

from collections.abc import Collection
from functools import reduce

from ck_model.graph.movement import Assemble, Region, assemble, expand
from ck_model.graph.reductions import sum_to
from ck_model.graph.values import Value, broadcast_shapes, constant, in_order, origin


def differentiate(loss: Value, weights: Collection[Value]) -> dict[Value, Value]:
    """The gradient of each weight that the loss depends on.

    Nothing is built for a value that depends on none of them, so nothing is kept for it either.
    """
    values, learning = in_order([loss]), set(weights)
    for value in values:
        if value.dtype == "float" and not learning.isdisjoint(value.inputs):
            learning.add(value)
    sums, gradients = {loss: _Sum(constant(1.0))}, {}
    for value in reversed(values):
        if value not in sums:
            continue
        with origin(value.origin.node, "backward"):
            gradient = sums.pop(value).total()
            if not value.inputs:
                gradients[value] = gradient
                continue
            parts = value.primitive.gradient(gradient, value)
            for source, part in zip(value.inputs, parts, strict=False):
                if part is not None and source in learning:
                    part = expand(part, broadcast_shapes(part, source))
                    sums.setdefault(source, _Sum()).add(sum_to(part, source.shape))
    return {weight: gradients[weight] for weight in weights if weight in gradients}


class _Sum:
    """The gradients of slices that do not overlap are put side by side, not padded and added."""

    def __init__(self, first: Value | None = None) -> None:
        self._whole = first
        self._pieces: list[tuple[Region, Value]] = []
        self._shape: tuple[int, ...] = ()

    def add(self, part: Value) -> None:
        if isinstance(part.primitive, Assemble) and not part.primitive.fill:
            pieces = list(zip(part.primitive.regions, part.inputs, strict=True))
            if not any(_overlap(new, old) for new, _ in pieces for old, _ in self._pieces):
                self._pieces += pieces
                self._shape = part.shape
                return
        self._whole = part if self._whole is None else self._whole + part

    def total(self) -> Value:
        parts = [] if self._whole is None else [self._whole]
        parts += [assemble(self._shape, self._pieces)] if self._pieces else []
        return reduce(Value.__add__, parts)


def _overlap(first: Region, second: Region) -> bool:
    """Ranges that merely interleave count too."""
    spans = (
        (sorted((a[0], a[-1])), sorted((b[0], b[-1]))) for a, b in zip(first, second, strict=True)
    )
    return all(a[0] <= b[1] and b[0] <= a[1] for a, b in spans)
