"""What each op of a model entry means: its attributes, its parameters and its function."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ck import CkError, did_you_mean
from ck_model.derivatives import elementwise, images, products, shapes
from ck_model.graph import Node, NodeError, Shape, format_shape
from ck_model.plan import Parameter, Role, Tensor
from ck_model.selection import matches
from ck_model.tape import Tape


@dataclass(frozen=True)
class Layer:
    """A node bound to its input tensors."""

    tape: Tape
    node: Node
    inputs: tuple[Tensor, ...]
    train: Sequence[str]
    """Patterns that, if there are any, take the place of the nodes' `frozen`."""

    @property
    def source(self) -> Tensor:
        return self.inputs[0]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.node.attributes.get(attribute, default)

    def integers(self, attribute: str, default: Shape = ()) -> Shape:
        return tuple(map(int, self.get(attribute, default)))

    def window(self) -> images.Window:
        return images.Window(
            self.integers("kernel_shape"),
            self.integers("strides", (1, 1)),
            self.integers("pads", images.NO_PADS),
            self.integers("dilations", (1, 1)),
        )

    def weight(self, name: str, shape: Shape, fan_in: int) -> Tensor:
        # LeCun's variance of 1/fan_in keeps the first scores near zero, so that the first loss is
        # close to that of guessing and makes a fair yardstick for divergence.
        return self.tape.declare(
            Parameter(self.tensor(name, shape), math.sqrt(3 / fan_in), self.role(name))
        )

    def vector(self, name: str, size: int, value: float = 0.0) -> Tensor:
        return self.tape.declare(
            Parameter(self.tensor(name, (size,)), role=self.role(name), values=value)
        )

    def tensor(self, name: str, shape: Shape) -> Tensor:
        return self.tape.tensor(shape, f"{self.node.name}/{name}")

    def role(self, name: str) -> Role:
        if self.train:
            return "trained" if matches(f"{self.node.name}/{name}", self.train) else "frozen"
        return "frozen" if self.node.frozen else "trained"

    def misfit(self, wanted: str, hint: str = "") -> CkError:
        found = f"'{self.node.inputs[0]}' has shape {format_shape(self.source.shape[1:])}"
        return CkError(f"it needs {wanted}, but {found}", hint=hint)


def _gemm(layer: Layer) -> Tensor:
    if len(layer.source.shape) > 3:
        raise layer.misfit("[features] or [time, features]", hint="put a Flatten node before it")
    features, size = layer.source.shape[-1], int(layer.get("out_features"))
    weight = layer.weight("weight", (features, size), features)
    if not layer.get("bias", True):
        return products.matmul(layer.tape, layer.source, weight)
    return products.dense(layer.tape, layer.source, weight, layer.vector("bias", size))


def _matmul(layer: Layer) -> Tensor:
    if any(len(item.shape) < 3 for item in layer.inputs):
        raise CkError("each input must hold a matrix for each sample", hint="use Gemm or Reshape")
    return products.matmul(layer.tape, layer.source, layer.inputs[1])


def _conv(layer: Layer) -> Tensor:
    size, groups, window = (
        int(layer.get("out_channels")),
        int(layer.get("group", 1)),
        layer.window(),
    )
    shape = (max(images.image_shape(layer.source)[1] // groups, 1), *window.size)
    weights = [layer.weight("weight", (size, *shape), math.prod(shape))]
    if layer.get("bias", True):
        weights.append(layer.vector("bias", size))
    return images.conv(layer.tape, layer.source, tuple(weights), window, groups)


def _average_pool(layer: Layer) -> Tensor:
    count_pads = bool(layer.get("count_include_pad"))
    return images.average_pool(layer.tape, layer.source, layer.window(), count_pads)


def _batch_norm(layer: Layer) -> Tensor:
    size = layer.source.shape[1]
    running = Parameter(layer.tensor("running", (2, size)), role="statistics", values=[[0], [1]])
    state = (
        layer.vector("scale", size, 1),
        layer.vector("bias", size),
        layer.tape.declare(running),
    )
    epsilon, momentum = layer.get("epsilon", 1e-5), layer.get("momentum", 0.9)
    return images.batch_norm(layer.tape, layer.source, state, epsilon, momentum)


def _clip(layer: Layer) -> Tensor:
    low, high = layer.get("min", -math.inf), layer.get("max", math.inf)
    return elementwise.clip(layer.tape, layer.source, low, high)


def _concat(layer: Layer) -> Tensor:
    axis = shapes.positive_axis(int(layer.get("axis", 1)), len(layer.source.shape))
    if axis == 0:
        raise CkError("axis 0 is the batch, which cannot be joined")
    return shapes.concat(layer.tape, layer.inputs, axis)


def _reshape(layer: Layer) -> Tensor:
    shape = (layer.source.shape[0], *layer.integers("shape", (-1,)))
    return shapes.reshape(layer.tape, layer.source, shape)


def _embedding(layer: Layer) -> Tensor:
    if not layer.node.frozen:
        raise CkError("an embedding cannot be trained", hint="give the node frozen: true")
    size = int(layer.get("out_features"))
    table = replace(layer, train=()).weight(
        "weight", (int(layer.get("vocabulary")), size), fan_in=1
    )
    rows = layer.tape.emit("gather", (table, layer.source), (layer.source.size, size))
    return layer.tape.view(rows, (*layer.source.shape, size))


def _lstm(layer: Layer) -> Tensor:
    if len(layer.source.shape) != 3:
        raise layer.misfit("[time, features]")
    features, size = layer.source.shape[2], int(layer.get("hidden_size"))
    weight = layer.weight("weight", (features, 4 * size), features)
    recurrent = layer.weight("recurrent_weight", (size, 4 * size), size)
    bias = layer.vector("bias", 4 * size)
    return products.lstm(layer.tape, layer.source, weight, recurrent, bias)


@dataclass(frozen=True)
class Op:
    function: Callable[[Layer], Tensor]
    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    input_count: int | None = 1
    """None stands for one or more."""


def _activation(kind: str) -> Op:
    return Op(lambda layer: elementwise.activation(layer.tape, kind, layer.source))


def _arithmetic(function: Callable[[Tape, Tensor, Tensor], Tensor]) -> Op:
    def apply(layer: Layer) -> Tensor:
        # Broadcasting across ranks would line the batch up with some other axis.
        if len(layer.source.shape) != len(layer.inputs[1].shape):
            raise layer.misfit(f"inputs with as many axes as '{layer.node.inputs[1]}'")
        return function(layer.tape, layer.source, layer.inputs[1])

    return Op(apply, input_count=2)


OPS = {
    "Add": _arithmetic(elementwise.add),
    "AveragePool": Op(_average_pool, ("kernel_shape",), ("strides", "pads", "count_include_pad")),
    "BatchNormalization": Op(_batch_norm, (), ("epsilon", "momentum")),
    "Clip": Op(_clip, (), ("min", "max")),
    "Concat": Op(_concat, (), ("axis",), input_count=None),
    "Conv": Op(
        _conv, ("out_channels", "kernel_shape"), ("pads", "strides", "dilations", "group", "bias")
    ),
    "Dropout": Op(
        lambda layer: elementwise.dropout(layer.tape, layer.source, layer.get("ratio")), ("ratio",)
    ),
    "Embedding": Op(_embedding, ("vocabulary", "out_features")),
    "Flatten": Op(_reshape),
    "Gemm": Op(_gemm, ("out_features",), ("bias",)),
    "GlobalAveragePool": Op(lambda layer: images.global_average_pool(layer.tape, layer.source)),
    "LSTM": Op(_lstm, ("hidden_size",)),
    "MatMul": Op(_matmul, input_count=2),
    "MaxPool": Op(
        lambda layer: images.max_pool(layer.tape, layer.source, layer.window()),
        ("kernel_shape",),
        ("strides", "pads"),
    ),
    "Mul": _arithmetic(elementwise.multiply),
    "Relu": _activation("relu"),
    "Reshape": Op(_reshape, ("shape",)),
    "Sigmoid": _activation("sigmoid"),
    "Softmax": _activation("softmax"),
    "Tanh": _activation("tanh"),
}


def apply_node(tape: Tape, node: Node, inputs: tuple[Tensor, ...], train: Sequence[str]) -> Tensor:
    tape.node = node.name
    try:
        return _checked_op(node).function(Layer(tape, node, inputs, train))
    except CkError as error:
        raise NodeError(node, error.message, error.hint) from error


def _checked_op(node: Node) -> Op:
    op = OPS.get(node.op)
    if op is None:
        raise CkError(
            "unknown op", hint=did_you_mean(node.op, OPS) or f"the ops are {', '.join(OPS)}"
        )
    count = op.input_count or max(len(node.inputs), 1)
    if len(node.inputs) != count:
        raise CkError(f"it takes {count} input{'s' * (count > 1)}, not {len(node.inputs)}")
    known = op.required + op.optional
    for name in node.attributes:
        if name not in known:
            hint = f"{node.op} takes {', '.join(known) or 'no attributes'}"
            raise CkError(f"unknown attribute '{name}'", hint=hint)
    for name in op.required:
        if name not in node.attributes:
            raise CkError(f"the attribute '{name}' is missing")
    return op
