"""Convolution, max-pooling and their gradients.

Images are [samples, height, width, channels], and filters [height, width, channels / groups, out].
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ck_model.graph.values import Array, Gradients, Primitive, Shape, Value, build


@dataclass(frozen=True)
class Window:
    """How a kernel moves over an image. Each field but `groups` is a height and a width."""

    image: Shape
    result: Shape
    kernel: Shape
    strides: Shape = (1, 1)
    pads: Shape = (0, 0)
    """At the top and on the left. The other two follow from the size of the result."""
    dilations: Shape = (1, 1)
    groups: int = 1

    def taps(self) -> Iterator[tuple[Shape, tuple[Any, ...], tuple[Any, ...]]]:
        """Each tap, the results for which it is inside the image, and their pixels there."""
        for tap in itertools.product(*map(range, self.kernel)):
            results, pixels = [slice(None)], [slice(None)]
            for axis, stride in enumerate(self.strides):
                start = tap[axis] * self.dilations[axis] - self.pads[axis]
                first = max(-(start // stride), 0)
                end = max(min(-((start - self.image[axis]) // stride), self.result[axis]), first)
                results.append(slice(first, end))
                pixels.append(slice(start + first * stride, start + end * stride, stride))
            yield tap, tuple(results), tuple(pixels)

    def by_group(self, values: Array) -> Array:
        """As [groups, rows, channels of a group]."""
        return values.reshape(-1, self.groups, values.shape[-1] // self.groups).swapaxes(0, 1)


@dataclass(frozen=True)
class WindowPrimitive(Primitive):
    window: Window

    def _zeros(self, like: Array, sides: Shape, channels: int) -> Array:
        return np.zeros((len(like), *sides, channels), like.dtype)


class Conv(WindowPrimitive):
    def compute(self, *inputs: Array) -> Array:
        (x, filters), by_group = inputs, self.window.by_group
        y = self._zeros(x, self.window.result, filters.shape[3])
        for tap, results, pixels in self.window.taps():
            products = by_group(x[pixels]) @ by_group(filters[tap])
            y[results] += products.swapaxes(0, 1).reshape(y[results].shape)
        return y

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        x, filters = output.inputs
        to_x = build(ConvData(self.window), (gradient, filters), x.shape)
        return to_x, build(ConvWeights(self.window), (x, gradient), filters.shape)


class ConvData(WindowPrimitive):
    """The gradient of Conv for its image, which is also a transposed convolution."""

    def compute(self, *inputs: Array) -> Array:
        (y, filters), by_group = inputs, self.window.by_group
        x = self._zeros(y, self.window.image, filters.shape[2] * self.window.groups)
        for tap, results, pixels in self.window.taps():
            products = by_group(y[results]) @ by_group(filters[tap]).swapaxes(1, 2)
            x[pixels] += products.swapaxes(0, 1).reshape(x[pixels].shape)
        return x

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        y, filters = output.inputs
        to_y = build(Conv(self.window), (gradient, filters), y.shape)
        return to_y, build(ConvWeights(self.window), (gradient, y), filters.shape)


class ConvWeights(WindowPrimitive):
    def compute(self, *inputs: Array) -> Array:
        (x, y), window = inputs, self.window
        filters = np.zeros((*window.kernel, x.shape[3] // window.groups, y.shape[3]), x.dtype)
        for tap, results, pixels in window.taps():
            products = window.by_group(x[pixels]).swapaxes(1, 2) @ window.by_group(y[results])
            filters[tap] = products.swapaxes(0, 1).reshape(filters.shape[2:])
        return filters


class MaxPool(WindowPrimitive):
    def compute(self, *inputs: Array) -> Array:
        (x,) = inputs
        y = self._zeros(x, self.window.result, x.shape[3]) - np.inf
        for _, results, pixels in self.window.taps():
            y[results] = np.maximum(y[results], x[pixels])
        return y

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        (x,) = output.inputs
        return [build(MaxPoolGradient(self.window), (x, gradient), x.shape)]


class MaxPoolGradient(WindowPrimitive):
    """Adds each gradient to the first largest value of its window."""

    def compute(self, *inputs: Array) -> Array:
        x, gradient = inputs
        largest, left, to_x = MaxPool(self.window).compute(x), gradient.copy(), np.zeros_like(x)
        for _, results, pixels in self.window.taps():
            wins = x[pixels] == largest[results]
            to_x[pixels] += np.where(wins, left[results], 0)
            left[results] = np.where(wins, 0, left[results])
        return to_x


KINDS: dict[type[WindowPrimitive], str] = {
    Conv: "conv",
    ConvData: "conv_data",
    ConvWeights: "conv_weights",
    MaxPool: "max_pool",
    MaxPoolGradient: "max_pool_gradient",
}
"""As plans spell them."""
