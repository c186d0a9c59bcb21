"""Tensors, and strided views of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    """An array in row-major order. A view gives another shape to the memory of its base."""

    name: str
    shape: Shape
    base: str | None = None
    dtype: Literal["float", "int", "bool"] = "float"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def storage(self) -> str:
        """The name of the tensor that owns the memory."""
        return self.base or self.name

    def view(self, name: str, shape: Shape) -> "Tensor":
        return Tensor(name, shape, self.storage, self.dtype)


def dense_strides(shape: Shape, order: Iterable[int] | None = None) -> Shape:
    """Of an array whose axes lie in memory in that order, the slowest first."""
    strides, step = [0] * len(shape), 1
    for axis in reversed([*(range(len(shape)) if order is None else order)]):
        strides[axis] = step if shape[axis] > 1 else 0
        step *= shape[axis]
    return tuple(strides)


@dataclass(frozen=True)
class View:
    """Element (i, j, ...) is the tensor's word `offset + i * strides[0] + j * strides[1] + ...`.

    An axis of length 1 has a stride of 0, so that equal views compare equal.
    """

    tensor: Tensor
    shape: Shape
    strides: Shape
    offset: int = 0

    @classmethod
    def of(cls, tensor: Tensor, order: Iterable[int] | None = None) -> "View":
        return cls(tensor, tensor.shape, dense_strides(tensor.shape, order))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def footprint(self) -> int:
        """How many different words it has."""
        return math.prod(n for n, stride in zip(self.shape, self.strides, strict=True) if stride)

    @property
    def order(self) -> list[int]:
        """Its axes from the slowest in memory to the fastest. Those that stay put come first."""
        return sorted(range(len(self.shape)), key=lambda a: -abs(self.strides[a] or math.inf))

    @property
    def is_dense(self) -> bool:
        return self.strides == dense_strides(self.shape)

    @property
    def is_whole(self) -> bool:
        """Whether it is its whole tensor, in row-major order."""
        return self.is_dense and self.size == self.tensor.size

    def transposed(self, order: Sequence[int]) -> "View":
        shape, strides = (tuple(side[a] for a in order) for side in (self.shape, self.strides))
        return View(self.tensor, shape, strides, self.offset)

    def expanded(self, shape: Shape) -> "View":
        strides = (0,) * (len(shape) - len(self.shape)) + self.strides
        return View(self.tensor, shape, strides, self.offset)

    def sliced(self, region: Sequence[range]) -> "View":
        pairs = list(zip(region, self.strides, strict=True))
        strides = tuple(at.step * stride if len(at) > 1 else 0 for at, stride in pairs)
        offset = self.offset + sum(at.start * stride for at, stride in pairs)
        return View(self.tensor, tuple(map(len, region)), strides, offset)

    def reshaped(self, shape: Shape) -> "View | None":
        """The same elements in row-major order, unless no strides can give that."""
        axes = [pair for pair in zip(self.shape, self.strides, strict=True) if pair[0] > 1]
        strides, left, step = [], 1, 0
        for length in reversed(shape):
            if left == 1 and length > 1:
                left, step = axes.pop()
            while left % length:
                if not axes or axes[-1][1] != left * step:
                    return None
                left *= axes.pop()[0]
            strides.append(step if length > 1 else 0)
            left, step = left // length, step * length
        return replace(self, shape=shape, strides=tuple(reversed(strides)))


def coalesced(views: Sequence[View]) -> list[View]:
    """Views of one shape, with as few axes as all of them allow, and at least one."""
    shape: list[int] = []
    last = None
    for axis, length in enumerate(views[0].shape):
        if length == 1:
            continue
        if last is not None and all(v.strides[last] == v.strides[axis] * length for v in views):
            shape[-1] *= length
        else:
            shape.append(length)
        last = axis
    return [view.reshaped(tuple(shape) or (1,)) or view for view in views]
