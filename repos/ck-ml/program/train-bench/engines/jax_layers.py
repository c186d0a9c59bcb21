"""Each kind of node in JAX. XLA fuses the layers that are left as their primitives."""

import math
from collections.abc import Callable
from itertools import accumulate

import jax
import jax.numpy as jnp
from jax import Array, lax
from nodes import Kernels, Node, overhang

DTYPES = {"float": jnp.float32, "int": jnp.int32, "bool": jnp.bool_}
CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


def conv(node: Node, x: Array, weight: Array, bias: Array | None = None) -> Array:
    y = lax.conv_general_dilated(
        x,
        weight,
        node["stride"],
        _padding(node),
        rhs_dilation=node["dilation"],
        feature_group_count=node["groups"],
    )
    return y if bias is None else y + _by_channel(bias, y)


def conv_channels_last(node: Node, x: Array, filters: Array) -> Array:
    window = node["window"]
    padding = list(zip(window["pads"], overhang(node), strict=True))
    return lax.conv_general_dilated(
        x,
        filters,
        window["strides"],
        padding,
        None,
        window["dilations"],
        CHANNELS_LAST,
        window["groups"],
    )


def conv_transpose(node: Node, x: Array, filters: Array) -> Array:
    image = jax.ShapeDtypeStruct(node.shape, x.dtype)
    (y,) = jax.linear_transpose(lambda image: conv_channels_last(node, image, filters), image)(x)
    return y


def average_pool(node: Node, x: Array) -> Array:
    sums = _pooled(node, x, 0.0, lax.add)
    if node["counts_pads"]:
        return sums / math.prod(node["kernel"])
    return sums / _pooled(node, jnp.ones((1, 1, *x.shape[2:])), 0.0, lax.add)


def batch_norm(
    node: Node,
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    statistics: dict[str, Array],
) -> Array:
    """In training, the next running mean and variance go into `statistics`."""
    if node["training"]:
        axes, count, kept = (0, *range(2, x.ndim)), x.size // len(scale), node["momentum"]
        running, mean, variance = (mean, variance), x.mean(axes), x.var(axes)
        batch = mean, variance * (count / (count - 1))
        for weight, old, new in zip(node.inputs[3:], running, batch, strict=True):
            statistics[weight["name"]] = old * kept + new * (1 - kept)
    factor = scale * lax.rsqrt(variance + node["epsilon"])
    return (x - _by_channel(mean, x)) * _by_channel(factor, x) + _by_channel(bias, x)


def clip(node: Node, x: Array, low: Array, high: Array) -> Array:
    """jnp.clip would pass half the gradient at the bounds themselves."""
    return jnp.where(x <= low, jnp.minimum(low, high), jnp.where(x >= high, high, x))


def gather(node: Node, table: Array, indices: Array) -> Array:
    if (
        len(table) == 1
        and node.inputs[1].kind == "Expand"
        and node.inputs[1].inputs[0].shape[-1:] == (1,)
    ):
        return jnp.take(table[0], indices[:, :, 0], axis=0, fill_value=0)
    return jnp.take_along_axis(table, indices, axis=1, fill_value=0)


def cross_entropy(node: Node, scores: Array, labels: Array) -> Array:
    counted = labels >= 0
    chosen = jnp.take_along_axis(jax.nn.log_softmax(scores), jnp.maximum(labels, 0), axis=1)
    return -chosen.sum(where=counted) / jnp.maximum(counted.sum(), 1)


def reduce(node: Node, x: Array) -> Array:
    return (jnp.sum if node["kind"] == "add" else jnp.max)(x, tuple(node["axes"]), keepdims=True)


def slice_along(node: Node, x: Array) -> Array:
    at = node["positions"]
    return lax.slice_in_dim(x, at.start, at[-1] + 1, at.step, node["axis"])


def _by_channel(vector: Array, like: Array) -> Array:
    return vector.reshape(-1, *[1] * (like.ndim - 2))


def _padding(node: Node) -> list[tuple[int, int]]:
    return list(zip(node["before"], node["after"], strict=True))


def _pooled(node: Node, x: Array, identity: float, combine: Callable[..., Array]) -> Array:
    size, strides, dilations = ((1, 1, *node[name]) for name in ("kernel", "stride", "dilation"))
    padding = [(0, 0), (0, 0), *_padding(node)]
    return lax.reduce_window(x, identity, combine, size, strides, padding, None, dilations)


def _plain(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda node, *inputs: function(*inputs)


SAME_NAMES = (
    "abs add cos divide equal exp floor less less_equal log maximum minimum multiply power round "
    "sin sqrt subtract tanh"
)

KERNELS: Kernels = {
    **{name: _plain(getattr(jnp, name)) for name in SAME_NAMES.split()},
    **{name: _plain(getattr(jax.nn, name)) for name in ("relu", "sigmoid", "softplus")},
    "Conv": conv_channels_last,
    "ConvData": conv_transpose,
    "Expand": lambda node, x: jnp.broadcast_to(x, node.shape),
    "Gather": gather,
    "MatMul": _plain(jnp.matmul),
    "Reduce": reduce,
    "Reshape": lambda node, x: x.reshape(node.shape),
    "Transpose": lambda node, x: x.transpose(node["order"]),
    "average_pool": average_pool,
    "batch_norm": batch_norm,
    "binary_cross_entropy": lambda node, x, targets: jax.nn.softplus(x) - x * targets,
    "cast": lambda node, x: x.astype(DTYPES[node.dtype]),
    "clip": clip,
    "concat": lambda node, *parts: jnp.concatenate(parts, node["axis"]),
    "conv": conv,
    "cross_entropy": cross_entropy,
    "erf": _plain(lax.erf),
    "flip": lambda node, x: jnp.flip(x, node["axis"]),
    "fraction": lambda node, x: lax.shift_right_logical(x, 8) * 2.0**-24,
    "gelu": lambda node, x: jax.nn.gelu(x, approximate=node["approximate"] == "tanh"),
    "int_divide": lambda node, a, b: lax.div(*jnp.broadcast_arrays(a, b)),
    "linear": lambda node, x, weight, bias: x @ weight + bias,
    "log_softmax": lambda node, x: jax.nn.log_softmax(x, node["axis"]),
    "max_pool": lambda node, x: _pooled(node, x, -math.inf, lax.max),
    "pad": lambda node, x: jnp.pad(x, node["widths"], constant_values=node["fill"]),
    "part": lambda node, parts: parts[node["index"]],
    "select": _plain(jnp.where),
    "slice": slice_along,
    "softmax": lambda node, x: jax.nn.softmax(x, node["axis"]),
    "split": lambda node, x: jnp.split(x, [*accumulate(node["sizes"][:-1])], node["axis"]),
    "to_float": lambda node, x: x.astype(jnp.float32),
    "to_int": lambda node, x: x.astype(jnp.int32),
    "xor_shift": lambda node, x, bits: x ^ lax.shift_right_logical(x, bits),
}
