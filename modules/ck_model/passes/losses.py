"""The losses, and how a model's output lines up with the labels."""

import math
from dataclasses import dataclass

import numpy as np

from ck import CkError
from ck_model.graph.indexing import gather_along
from ck_model.graph.layers import Layer, layer
from ck_model.graph.movement import Reshape, Transpose, move_axis, reshape, transpose
from ck_model.graph.products import MatMul
from ck_model.graph.reductions import largest, total
from ck_model.graph.values import Gradients, Input, Shape, Value, constant, format_shape
from ck_model.graph.windows import WindowPrimitive
from ck_model.plans.plan import Loss

LOSS_NODE = "_loss"


@dataclass(frozen=True)
class Objective:
    """A loss, for outputs whose classes, if it has any, are along `class_axis`."""

    kind: Loss
    labels: Value
    class_axis: int = 1

    def scores(self, output: Value) -> Value:
        """What the loss reads: for cross-entropy, a row for each label."""
        if self.kind == "cross_entropy":
            return class_scores(output, self.class_axis)
        logits = _before(output, "sigmoid") if self.kind == "binary" else None
        return reshape(output if logits is None else logits.inputs[1], self.labels.shape)

    def loss(self, scores: Value) -> Value:
        """The mean over the labels that are not masked."""
        if self.kind == "cross_entropy":
            return _cross_entropy(scores, reshape(self.labels, (-1, 1)))
        counts = self.labels.equals(self.labels)
        targets = counts.where(self.labels, 0)
        if self.kind == "squared":
            return _mean_of((scores - targets) ** 2, counts)
        softplus = scores.apply("maximum", 0) + (1 + (-scores.apply("abs")).apply("exp")).apply(
            "log"
        )
        losses = layer(
            "binary_cross_entropy", softplus - scores * targets, (scores, targets), _binary
        )
        return _mean_of(losses, counts)


def choose_objective(
    output: Value, source: Value, kind: Loss | None, label_shape: Shape | None, are_real: bool
) -> Objective:
    """What suits a sample's labels, or without any, the output and the model's first input."""
    batch, *sample = output.shape
    is_one_each = label_shape is not None and math.prod(label_shape) == math.prod(sample)
    if kind is None and is_one_each:
        kind = "squared" if are_real and _before(output, "sigmoid") is None else "binary"
    if kind == "binary" and (_before(output, "softmax") or _before(output, "log_softmax")):
        hint = "label each sample with its class, or end the model before the softmax"
        raise CkError("a binary loss cannot follow a softmax", hint=hint)
    if kind not in (None, "cross_entropy"):
        return Objective(kind, Value(Input("_labels"), (), (batch, *(sample or [1]))))
    if math.prod(sample) == 1:
        raise CkError(
            "the model's output is one value for each sample, whose softmax is always 1",
            hint="use --loss=binary for a yes or no, or --loss=squared for a regression",
        )
    axis = _class_axis(output, source, label_shape)
    positions = [length for at, length in enumerate(sample, 1) if at != axis and length > 1]
    return Objective("cross_entropy", Value(Input("_labels"), (), (batch, *positions), "int"), axis)


def _class_axis(output: Value, source: Value, label_shape: Shape | None) -> int:
    """Tokens have their classes last, and images first, unless the labels say otherwise.

    Where the two axes are equally long, the last layer says.
    """
    axes = [axis for axis in range(1, output.rank) if output.shape[axis] > 1]
    candidates = (axes[-1], axes[0]) if source.dtype == "int" else (axes[0], axes[-1])
    if output.shape[axes[0]] == output.shape[axes[-1]] and _feature_axis(output) == candidates[1]:
        candidates = candidates[::-1]
    wanted = None if label_shape is None else [length for length in label_shape if length > 1]
    for axis in candidates:
        if wanted in (None, [output.shape[other] for other in axes if other != axis]):
            return axis
    raise CkError(
        f"the model's output is {format_shape(output.shape[1:])} for each sample, which is not "
        f"a score for each class of each label: a sample has {format_shape(wanted or [1])}",
        hint="end the model with Flatten and Gemm, or give a label for each position",
    )


def _feature_axis(value: Value) -> int | None:
    """Where the columns of the product that a value comes from have ended up."""
    kind = value.primitive
    if isinstance(kind, MatMul | WindowPrimitive):
        return value.rank - 1
    source = next((item for item in value.inputs if item.size == value.size), None)
    if source is None or (axis := _feature_axis(source)) is None:
        return None
    if isinstance(kind, Transpose):
        return kind.order.index(axis)
    extents = [_extent(value.shape, other) for other in range(value.rank)]
    wanted = _extent(source.shape, axis)
    return extents.index(wanted) if wanted in extents else None


def class_scores(output: Value, axis: int) -> Value:
    """As rows of classes. A final softmax over the classes is left to their reader."""
    scores = _without_softmax(output, axis)
    return reshape(move_axis(scores, axis, -1), (-1, output.shape[axis]))


def _without_softmax(output: Value, axis: int) -> Value:
    if isinstance(output.primitive, Transpose):
        order = output.primitive.order
        return transpose(_without_softmax(output.inputs[0], order[axis]), order)
    for name in "softmax", "log_softmax":
        if (found := _before(output, name)) is None:
            continue
        assert isinstance(found.primitive, Layer)
        own = found.primitive.attributes["axis"]
        if found.shape[own] == 1:
            raise CkError(f"its {name} is over one value, and not over the classes")
        if _extent(found.shape, own) == _extent(output.shape, axis):
            return reshape(found.inputs[1], output.shape)
    if isinstance(output.primitive, Reshape):
        (source,) = output.inputs
        for inner in range(source.rank):
            if _extent(source.shape, inner) == _extent(output.shape, axis):
                return reshape(_without_softmax(source, inner), output.shape)
    return output


def _extent(shape: Shape, axis: int) -> tuple[int, int]:
    return shape[axis], math.prod(shape[axis:])


def _before(output: Value, name: str) -> Value | None:
    """A layer after which only the shape changes."""
    value = output.inputs[0] if isinstance(output.primitive, Reshape) else output
    return value if isinstance(value.primitive, Layer) and value.primitive.name == name else None


def _mean_of(losses: Value, counts: Value) -> Value:
    return reshape(total(counts.where(losses, 0)) / _count(counts), ())


def _count(counts: Value) -> Value:
    return total(counts).apply("maximum", 1).cast("float")


def _binary(gradient: Value, loss: Value, scores: Value, targets: Value) -> Gradients:
    return [gradient * (scores.apply("sigmoid") - targets)]


def _cross_entropy(scores: Value, labels: Value) -> Value:
    top = largest(scores, [1])
    sums = total((scores - top).apply("exp"), [1])
    losses = sums.apply("log") + (top - gather_along(scores, labels, 1))
    arguments = scores, labels, top, sums
    return layer("cross_entropy", _mean_of(losses, labels >= 0), arguments, _cross_entropy_gradient)


def _cross_entropy_gradient(
    gradient: Value, loss: Value, scores: Value, labels: Value, top: Value, sums: Value
) -> Gradients:
    share = (labels >= 0).where(gradient / _count(labels >= 0), 0)
    is_label = labels.equals(constant(np.arange(scores.shape[1])))
    return [(scores - top).apply("exp") * (share / sums) - is_label.where(share, 0)]
