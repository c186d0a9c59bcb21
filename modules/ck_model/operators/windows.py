"""Convolution and pooling over one or two axes. ONNX has channels first, and kernels last."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ck import CkError
from ck_model.graph.layers import layer
from ck_model.graph.movement import move_axis, reshape, transpose
from ck_model.graph.reductions import largest, mean
from ck_model.graph.values import Shape, Value, build, constant, format_shape
from ck_model.graph.windows import Conv, ConvData, MaxPool, Window
from ck_model.operators.registry import Ints, operator

PAD_MODES = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class Axis:
    """How a kernel moves along one axis of an image."""

    length: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def room(self) -> int:
        return self.before + self.length + self.after - self.span

    def padded_by(self, total: int, mode: str) -> "Axis":
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return replace(self, before=before, after=total - before)

    def padded_as(self, mode: str) -> "Axis":
        last_start = (self.length - 1) // self.stride * self.stride
        total = max(last_start + self.span - self.length, 0)
        return self.padded_by(total, mode) if mode.startswith("SAME") else self

    def rounded_up(self) -> "Axis":
        """With the effect of ceil_mode, which drops a window that would start beyond the image."""
        extra = -self.room % self.stride
        starts_inside = self.room + extra < self.before + self.length
        return replace(self, after=self.after + extra) if starts_inside else self


def _axes(
    x: Value, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, mode: str
) -> list[Axis]:
    count = x.rank - 2
    if count not in (1, 2):
        raise CkError(f"it takes channels and 1 or 2 more axes, not {format_shape(x.shape[1:])}")
    spacing = [kernel, strides or [1] * count, dilations or [1] * count]
    pads = pads or [0] * 2 * count
    if (
        {*map(len, spacing), len(pads) / 2} != {count}
        or min(map(min, spacing)) < 1
        or min(pads) < 0
    ):
        raise CkError(
            f"its kernel_shape, strides, dilations or pads are not those of a {count}D window"
        )
    if mode not in PAD_MODES:
        raise CkError(f"its auto_pad must be one of {', '.join(PAD_MODES)}")
    return list(map(Axis, x.shape[2:], *spacing, pads[:count], pads[count:]))


def _window(axes: list[Axis], groups: int = 1) -> Window:
    if min(axis.room for axis in axes) < 0:
        spans, sides = [a.span for a in axes], [a.span + a.room for a in axes]
        raise CkError(
            f"its kernel_shape {format_shape(spans)} is larger than its {format_shape(sides)} input"
        )
    rows = [
        (a.length, a.room // a.stride + 1, a.kernel, a.stride, a.before, a.dilation)
        for a in [Axis(), *axes][-2:]
    ]
    image, result, kernel, strides, pads, dilations = zip(*rows, strict=True)
    return Window(image, result, kernel, strides, pads, dilations, groups)


def _settings(axes: list[Axis]) -> dict[str, Any]:
    """For another framework's layer."""
    names = "kernel", "stride", "dilation", "before", "after"
    return {name: [getattr(axis, name) for axis in axes] for name in names}


def _as_images(x: Value) -> Value:
    return reshape(move_axis(x, 1, -1), (x.shape[0], *(1, *x.shape[2:])[-2:], x.shape[1]))


def _from_images(y: Value, rank: int) -> Value:
    return move_axis(reshape(y, (y.shape[0], *y.shape[5 - rank :])), -1, 1)


def _as_filters(w: Value) -> Value:
    moved = transpose(w, (*range(2, w.rank), 1, 0))
    return reshape(moved, (1, *moved.shape)[-4:])


def _check_filters(x: Value, w: Value, kernel_shape: Ints, group: int, channels: int) -> None:
    if w.rank != x.rank or tuple(kernel_shape or w.shape[2:]) != w.shape[2:]:
        raise CkError(f"its kernel_shape is not that of its {format_shape(w.shape)} filters")
    if group < 1 or channels != x.shape[1] or w.shape[0] % group:
        sizes = f"{x.shape[1]} channels and {format_shape(w.shape)} filters"
        raise CkError(f"its {sizes} do not make {group} group(s)")


def _with_bias(y: Value, bias: Value | None) -> Value:
    if bias is not None and bias.shape != y.shape[-1:]:
        raise CkError(f"its bias must have {y.shape[-1]} values")
    return y if bias is None else y + bias


@operator("Conv")
def conv(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Value:
    axes = [
        a.padded_as(auto_pad) for a in _axes(x, w.shape[2:], strides, dilations, pads, auto_pad)
    ]
    _check_filters(x, w, kernel_shape, group, w.shape[1] * group)
    window = _window(axes, group)
    y = build(
        Conv(window), (_as_images(x), _as_filters(w)), (x.shape[0], *window.result, w.shape[0])
    )
    arguments = [x, w] if bias is None else [x, w, bias]
    result = _from_images(_with_bias(y, bias), x.rank)
    return layer("conv", result, arguments, groups=group, **_settings(axes))


@operator("ConvTranspose")
def conv_transpose(
    x: Value,
    w: Value,
    bias: Value | None = None,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
) -> Value:
    """The gradient of the convolution that would take its result to its input."""
    axes = _axes(x, w.shape[2:], strides, dilations, pads, auto_pad)
    _check_filters(x, w, kernel_shape, group, w.shape[0])
    for at, axis in enumerate(axes):
        reach = (axis.length - 1) * axis.stride + axis.span + (output_padding or (0, 0))[at]
        length = reach - axis.before - axis.after
        if output_shape or auto_pad.startswith("SAME"):
            length = output_shape[at - len(axes)] if output_shape else axis.length * axis.stride
            axis = axis.padded_by(max(reach - length, 0), auto_pad)
        if length < 1:
            raise CkError("its pads leave nothing of its result")
        axes[at] = replace(axis, length=length, after=reach - length - axis.before)
    images = _as_images(x)
    window = replace(_window(axes, group), result=images.shape[1:3])
    y = build(
        ConvData(window), (images, _as_filters(w)), (x.shape[0], *window.image, w.shape[1] * group)
    )
    return _from_images(_with_bias(y, bias), x.rank)


def _pooling_axes(
    x: Value, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, mode: str
) -> list[Axis]:
    axes = [axis.padded_as(mode) for axis in _axes(x, kernel, strides, dilations, pads, mode)]
    if any(max(axis.before, axis.after) >= axis.span for axis in axes):
        raise CkError("its pads must be smaller than its kernel_shape")
    return axes


def _trimmed(window: Window) -> Window:
    """Without the last taps, if they are beyond the image for every result."""
    axes = zip(window.kernel, window.image, window.pads, window.dilations, strict=True)
    kernel = (min(taps, (side + pad - 1) // step + 1) for taps, side, pad, step in axes)
    return replace(window, kernel=tuple(kernel))


def _pooled_shape(x: Value, window: Window) -> Shape:
    return x.shape[0], *window.result, x.shape[1]


@operator("MaxPool")
def max_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    storage_order: int = 0,
) -> Value:
    axes = _pooling_axes(x, kernel_shape, strides, dilations, pads, auto_pad)
    axes = [axis.rounded_up() for axis in axes] if ceil_mode else axes
    window = _trimmed(_window(axes))
    y = build(MaxPool(window), [_as_images(x.cast("float"))], _pooled_shape(x, window)).cast(
        x.dtype
    )
    return layer("max_pool", _from_images(y, x.rank), [x], **_settings(axes))


@operator("AveragePool")
def average_pool(
    x: Value,
    *,
    kernel_shape: Ints,
    strides: Ints = (),
    dilations: Ints = (),
    pads: Ints = (),
    auto_pad: str = "NOTSET",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Value:
    """A depthwise convolution with ones, over how many values each window has."""
    written = _pooling_axes(x, kernel_shape, strides, dilations, pads, auto_pad)
    axes = [axis.rounded_up() for axis in written] if ceil_mode else written
    window, counted = _trimmed(_window(axes, x.shape[1])), _window(axes)
    if count_include_pad:
        sides = (1, *(axis.span + axis.room for axis in written))[-2:]
        counted = replace(counted, image=sides, pads=(0, 0))
    counted = _trimmed(counted)
    counts = Conv(counted).compute(
        np.ones((1, *counted.image, 1)), np.ones((*counted.kernel, 1, 1))
    )
    ones = constant(np.ones((*window.kernel, 1, x.shape[1])))
    y = build(Conv(window), (_as_images(x), ones), _pooled_shape(x, window)) / constant(counts)
    if axes != written:
        return _from_images(y, x.rank)
    settings = _settings(axes)
    settings["counts_pads"] = bool(count_include_pad)
    return layer("average_pool", _from_images(y, x.rank), [x], **settings)


@operator("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return mean(x, _sides(x))


@operator("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return largest(x, _sides(x))


def _sides(x: Value) -> range:
    if x.rank < 3:
        raise CkError(f"it takes channels and more axes, not {format_shape(x.shape[1:])}")
    return range(2, x.rank)
