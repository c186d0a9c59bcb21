"""Each kind of node in PyTorch. Shapes come from the nodes, since the tensors are being traced."""

import math
from collections.abc import Callable, Sequence

import torch
from nodes import Kernels, Node, overhang
from torch import Tensor
from torch.nn import functional

DTYPES = {"float": torch.float32, "int": torch.int32, "bool": torch.bool}


def conv(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    padding = node["before"]
    if node["before"] != node["after"]:
        x, padding = _padded(x, node["before"], node["after"]), 0
    function = functional.conv2d if len(node.shape) == 4 else functional.conv1d
    return function(x, weight, bias, node["stride"], padding, node["dilation"], node["groups"])


def max_pool(node: Node, x: Tensor) -> Tensor:
    padding = node["before"]
    if not _pool_can_pad(node):
        x, padding = _padded(x, node["before"], node["after"], -math.inf), 0
    function = functional.max_pool2d if len(node.shape) == 4 else functional.max_pool1d
    return function(x, node["kernel"], node["stride"], padding, node["dilation"])


def average_pool(node: Node, x: Tensor) -> Tensor:
    function = functional.avg_pool2d if len(node.shape) == 4 else functional.avg_pool1d
    if _pool_can_pad(node) and set(node["dilation"]) == {1}:
        return function(
            x, node["kernel"], node["stride"], node["before"], False, node["counts_pads"]
        )

    def sums(values: Tensor, channels: int) -> Tensor:
        ones = x.new_ones((channels, 1, *node["kernel"]))
        window = Node("conv", (), node.shape, attributes={**node.attributes, "groups": channels})
        return conv(window, values, ones)

    if node["counts_pads"]:
        return sums(x, node.shape[1]) / math.prod(node["kernel"])
    return sums(x, node.shape[1]) / sums(x.new_ones((1, 1, *node.inputs[0].shape[2:])), 1)


def conv_channels_last(node: Node, x: Tensor, filters: Tensor) -> Tensor:
    window = node["window"]
    x = _padded(x.permute(0, 3, 1, 2), window["pads"], overhang(node))
    settings = window["strides"], 0, window["dilations"], window["groups"]
    return functional.conv2d(x, filters.permute(3, 2, 0, 1), None, *settings).permute(0, 2, 3, 1)


def conv_transpose(node: Node, x: Tensor, filters: Tensor) -> Tensor:
    window, before, after = node["window"], node["window"]["pads"], overhang(node)
    extra = [first - last for first, last in zip(before, after, strict=True)]
    can_crop = all(0 <= more < step for more, step in zip(extra, window["strides"], strict=True))
    crop = (before, extra) if can_crop else (0, 0)
    x, filters = x.permute(0, 3, 1, 2), filters.permute(3, 2, 0, 1)
    y = functional.conv_transpose2d(
        x, filters, None, window["strides"], *crop, window["groups"], window["dilations"]
    )
    y = y if can_crop else _padded(y, [-pad for pad in before], [-pad for pad in after])
    return y.permute(0, 2, 3, 1)


def batch_norm(
    node: Node, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
) -> Tensor:
    """In training, this also updates the running statistics."""
    settings = node["training"], 1 - node["momentum"], node["epsilon"]
    return torch.batch_norm(x, scale, bias, mean, variance, *settings, True)


def layer_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    shape = node.shape[node["axis"] :]
    if all(factor.shape == shape for factor in node.inputs[1:]):
        return functional.layer_norm(x, shape, scale, bias, node["epsilon"])
    return functional.layer_norm(x, shape, eps=node["epsilon"]) * scale + bias


def attention(
    node: Node, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None
) -> Tensor:
    if mask is not None and len(node.inputs[3].shape) < 2:
        mask = mask.reshape(1, -1)
    return functional.scaled_dot_product_attention(
        queries, keys.mT, values, mask, scale=node["scale"]
    )


def gather(node: Node, table: Tensor, indices: Tensor) -> Tensor:
    (outer, length, _), inner = node.inputs[0].shape, node.inputs[1]
    if outer == 1 and inner.kind == "Expand" and inner.inputs[0].shape[-1:] == (1,):
        return functional.embedding(_from_start(indices[:, :, 0], length), table.squeeze(0))
    return table.gather(1, _from_start(indices, length).long())


def cross_entropy(node: Node, scores: Tensor, labels: Tensor) -> Tensor:
    """Not by reduction="mean", which gives NaN if every label is masked."""
    classes = labels.flatten().long()
    total = functional.cross_entropy(scores, classes, ignore_index=-1, reduction="sum")
    return total / (classes >= 0).sum().clamp(min=1)


def reduce(node: Node, x: Tensor) -> Tensor:
    if node["kind"] == "add":
        return x.sum(node["axes"], keepdim=True, dtype=DTYPES[node.dtype])
    return x.amax(node["axes"], keepdim=True)


def slice_along(node: Node, x: Tensor) -> Tensor:
    at = node["positions"]
    return x[(*[slice(None)] * node["axis"], slice(at.start, at.stop, at.step))]


def pad(node: Node, x: Tensor) -> Tensor:
    before, after = zip(*node["widths"], strict=True)
    return _padded(x, before, after, node["fill"])


def clip(node: Node, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Unlike clamp, hardtanh passes no gradient at the bounds themselves."""
    bounds = [bound.attributes.get("number") for bound in node.inputs[1:]]
    if None in bounds or bounds[0] >= bounds[1]:
        return torch.where(x <= low, low, x).minimum(high)
    return functional.hardtanh(x, *bounds)


def _from_start(indices: Tensor, length: int) -> Tensor:
    return torch.where(indices < 0, indices + length, indices)


def _padded(x: Tensor, before: Sequence[int], after: Sequence[int], value: float = 0) -> Tensor:
    widths = [width for pair in reversed([*zip(before, after, strict=True)]) for width in pair]
    return functional.pad(x, widths, value=value)


def _pool_can_pad(node: Node) -> bool:
    """PyTorch's pools pad both ends alike, and by at most half a window."""
    pairs = zip(node["before"], node["kernel"], strict=True)
    return node["before"] == node["after"] and all(2 * pad <= size for pad, size in pairs)


def _shifted(x: Tensor, bits: int) -> Tensor:
    """As if unsigned: PyTorch cannot shift a uint32."""
    return (x >> bits) & (2 ** (32 - bits) - 1)


def _plain(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda node, *inputs: function(*inputs)


SAME_NAMES = (
    "abs add cos divide erf exp floor less less_equal log maximum minimum multiply relu round "
    "sigmoid sin sqrt subtract tanh"
)

KERNELS: Kernels = {
    **{name: _plain(getattr(torch, name)) for name in SAME_NAMES.split()},
    "Conv": conv_channels_last,
    "ConvData": conv_transpose,
    "Expand": lambda node, x: x.expand(node.shape),
    "Gather": gather,
    "MatMul": _plain(torch.matmul),
    "Reduce": reduce,
    "Reshape": lambda node, x: x.reshape(node.shape),
    "Transpose": lambda node, x: x.permute(node["order"]),
    "attention": attention,
    "average_pool": average_pool,
    "batch_norm": batch_norm,
    "binary_cross_entropy": lambda node, scores, targets: (
        functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")
    ),
    "cast": lambda node, x: x.to(DTYPES[node.dtype]),
    "clip": clip,
    "concat": lambda node, *parts: torch.cat(parts, node["axis"]),
    "conv": conv,
    "cross_entropy": cross_entropy,
    "equal": _plain(torch.eq),
    "flip": lambda node, x: x.flip(node["axis"]),
    "fraction": lambda node, x: _shifted(x, 8) * 2.0**-24,
    "gelu": lambda node, x: functional.gelu(x, approximate=node["approximate"]),
    "group_norm": lambda node, x, scale, bias: functional.group_norm(
        x, node["groups"], scale, bias, node["epsilon"]
    ),
    "hard_swish": _plain(functional.hardswish),
    "int_divide": lambda node, a, b: torch.div(a, b, rounding_mode="trunc"),
    "layer_norm": layer_norm,
    "leaky_relu": lambda node, x: functional.leaky_relu(x, node["alpha"]),
    "linear": lambda node, x, weight, bias: torch.addmm(bias, x, weight),
    "log_softmax": lambda node, x: x.log_softmax(node["axis"]),
    "max_pool": max_pool,
    "pad": pad,
    "part": lambda node, parts: parts[node["index"]],
    "power": _plain(torch.pow),
    "select": _plain(torch.where),
    "silu": _plain(functional.silu),
    "slice": slice_along,
    "softmax": lambda node, x: x.softmax(node["axis"]),
    "softplus": _plain(functional.softplus),
    "split": lambda node, x: x.split(node["sizes"], node["axis"]),
    "to_float": lambda node, x: x.float(),
    "to_int": lambda node, x: x.int(),
    "xor_shift": lambda node, x, _: x ^ _shifted(x, node.inputs[1]["number"]),
}
