"""The operators that only move elements."""

import math
from itertools import accumulate

import numpy as np

from ck import CkError
from ck_model.graph import movement
from ck_model.graph.indexing import gather
from ck_model.graph.movement import assemble, expand, narrow, positive_axis, reshape, take, whole
from ck_model.graph.values import Value, constant, format_shape
from ck_model.operators.registry import Ints, operator


@operator("Reshape")
def reshape_to(x: Value, shape: Ints, *, allowzero: bool = False) -> Value:
    copies = not allowzero and 0 not in shape[x.rank :]
    return reshape(x, (x.shape[at] if copies and not n else n for at, n in enumerate(shape)))


@operator("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.rank else positive_axis(axis, x.rank)
    return reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Squeeze")
def squeeze(x: Value, axes: Ints | None = None) -> Value:
    ones = [axis for axis, length in enumerate(x.shape) if length == 1]
    dropped = ones if axes is None else [positive_axis(axis, x.rank) for axis in axes]
    return reshape(x, (length for axis, length in enumerate(x.shape) if axis not in dropped))


@operator("Unsqueeze")
def unsqueeze(x: Value, axes: Ints) -> Value:
    shape = list(x.shape)
    for axis in sorted(positive_axis(axis, x.rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


@operator("Transpose")
def transpose(x: Value, *, perm: Ints | None = None) -> Value:
    return movement.transpose(x, reversed(range(x.rank)) if perm is None else perm)


@operator("Expand")
def expand_to(x: Value, shape: Ints) -> Value:
    return expand(x, shape)


@operator("Tile")
def tile(x: Value, repeats: Ints) -> Value:
    pairs = list(zip(repeats, x.shape, strict=True))
    spaced = reshape(x, (length for _, old in pairs for length in (1, old)))
    return reshape(expand(spaced, (n for pair in pairs for n in pair)), map(math.prod, pairs))


@operator("Concat")
def concat(*values: Value, axis: int) -> Value:
    return movement.concat(values, axis)


@operator("Split")
def split(
    x: Value, split: Ints | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Value]:
    length = x.shape[positive_axis(axis, x.rank)]
    share = -(-length // outputs)
    lengths = [share] * (outputs - 1) + [length - share * (outputs - 1)] if split is None else split
    if len(lengths) != outputs or sum(lengths) != length or min(lengths) < 0:
        raise CkError(f"it cannot split {length} into {outputs} parts of {lengths}")
    return [
        narrow(x, axis, end - n, n) for n, end in zip(lengths, accumulate(lengths), strict=True)
    ]


@operator("SplitToSequence")
def split_to_sequence(
    x: Value, sizes: Value | None = None, *, axis: int = 0, keepdims: bool = True
) -> list[Value]:
    """`sizes` is the length of each part, or one length for all. Without it they are 1 long."""
    length = x.shape[positive_axis(axis, x.rank)]
    given = np.array(1) if sizes is None else sizes.array
    if given is None:
        raise CkError("its split must be a constant")
    lengths = given if given.ndim else np.diff([*range(0, length, given.item()), length])
    parts = split(x, lengths.tolist(), axis=axis, outputs=len(lengths))
    return [squeeze(part, [axis]) for part in parts] if sizes is None and not keepdims else parts


@operator("Slice")
def slice_of(
    x: Value, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None
) -> Value:
    region = list(whole(x.shape))
    limits = map(slice, starts, ends, steps or [1] * len(starts))
    for axis, limit in zip(axes or range(len(starts)), limits, strict=True):
        region[axis] = region[positive_axis(axis, x.rank)][limit]
    return take(x, tuple(region))


@operator("Pad")
def pad(
    x: Value, pads: Ints, value: float = 0, axes: Ints | None = None, *, mode: str = "constant"
) -> Value:
    """A negative pad crops."""
    axes, widths, shape = axes or range(x.rank), [(0, 0)] * x.rank, list(x.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        length, start = x.shape[positive_axis(axis, x.rank)], max(-before, 0)
        x = narrow(x, axis, start, length - start - max(-after, 0))
        widths[axis], shape[axis] = (max(before, 0), max(after, 0)), before + length + after
    if mode == "constant" and not x.size:
        return constant(np.full(shape, value), x.dtype)
    if mode == "constant":
        region = (range(first, first + n) for (first, _), n in zip(widths, x.shape, strict=True))
        return assemble(tuple(shape), [(tuple(region), x)], value)
    if mode not in ("reflect", "edge", "wrap"):
        raise CkError(f"its mode must be constant, reflect, edge or wrap, not {mode}")
    for axis, width in enumerate(widths):
        if any(width):
            sources = np.pad(np.arange(x.shape[axis]), width, mode)  # type: ignore[call-overload]
            x = gather(x, constant(sources), axis)
    return x


@operator("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (samples, _, height, width), side = _image_shape(x), blocksize
    if mode == "DCR":
        blocks, order = (side, side, -1), (0, 3, 4, 1, 5, 2)
    else:
        blocks, order = (-1, side, side), (0, 1, 4, 2, 5, 3)
    spread = movement.transpose(reshape(x, (samples, *blocks, height, width)), order)
    return reshape(spread, (samples, -1, height * side, width * side))


@operator("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (samples, channels, height, width), side = _image_shape(x), blocksize
    blocks = reshape(x, (samples, channels, height // side, side, width // side, side))
    stacked = movement.transpose(
        blocks, (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    )
    return reshape(stacked, (samples, -1, height // side, width // side))


def _image_shape(x: Value) -> tuple[int, ...]:
    if x.rank != 4:
        raise CkError(f"it needs a batch of images, not {format_shape(x.shape)}")
    return x.shape
