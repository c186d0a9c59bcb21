"""The rules that update the weights, as PyTorch's SGD and AdamW define them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Literal

from ck_model.graph.graph import STEP_NUMBER, Update
from ck_model.graph.movement import reshape
from ck_model.graph.reductions import total
from ck_model.graph.values import Input, Value, Weight, constant, origin

# A node's name starts with a letter, so no model can take these.
CLIP_NODE, OPTIMIZER_NODE = "_clip", "_optimizer"

RATE = Value(Input("_rate"), (), ())
SECOND_MOMENTUM, EPSILON = 0.999, 1e-8


@dataclass(frozen=True)
class Optimizer:
    name: Literal["sgd", "adamw"] = "sgd"
    momentum: float = 0.0
    weight_decay: float = 0.0
    max_gradient_norm: float | None = None

    def updates(self, gradients: Mapping[Value, Value]) -> list[Update]:
        if self.max_gradient_norm:
            gradients = _clipped(gradients, self.max_gradient_norm)
        return list((self._adamw if self.name == "adamw" else self._sgd)(gradients))

    def _sgd(self, gradients: Mapping[Value, Value]) -> Iterator[Update]:
        with origin(OPTIMIZER_NODE, "update"):
            step = -RATE
        for weight, gradient in gradients.items():
            with origin(weight.origin.node, "update"):
                update = {}
                if self.weight_decay:
                    gradient += weight * self.weight_decay
                if self.momentum:
                    velocity = _state(weight, "velocity")
                    gradient = update[velocity] = velocity * self.momentum + gradient
                update[weight] = gradient * step + weight
            yield update

    def _adamw(self, gradients: Mapping[Value, Value]) -> Iterator[Update]:
        with origin(OPTIMIZER_NODE, "update"):
            count = (STEP_NUMBER + 1).cast("float")
            root = (1 - constant(SECOND_MOMENTUM) ** count).apply("sqrt")
            step = -RATE * root / (1 - constant(self.momentum) ** count)
            floor, kept = root * EPSILON, 1 - RATE * self.weight_decay
        for weight, gradient in gradients.items():
            with origin(weight.origin.node, "update"):
                mean, square = _state(weight, "mean"), _state(weight, "square")
                update = {
                    mean: mean * self.momentum + gradient * (1 - self.momentum),
                    square: square * SECOND_MOMENTUM + gradient * gradient * (1 - SECOND_MOMENTUM),
                }
                direction = update[mean] / (update[square].apply("sqrt") + floor)
                update[weight] = direction * step + weight * kept
            yield update


def _state(weight: Value, name: str) -> Value:
    assert isinstance(weight.primitive, Weight)
    return Value(Weight(f"%{name} of {weight.primitive.name}", "state"), (), weight.shape)


def _clipped(gradients: Mapping[Value, Value], limit: float) -> dict[Value, Value]:
    with origin(CLIP_NODE, "backward"):
        squares = [reshape(total(gradient * gradient), ()) for gradient in gradients.values()]
        scale = limit / reduce(Value.__add__, squares).apply("sqrt").apply("maximum", limit)
    clipped = {}
    for weight, gradient in gradients.items():
        with origin(weight.origin.node, "update"):
            clipped[weight] = gradient * scale
    return clipped
