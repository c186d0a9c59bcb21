"""Named compositions of primitives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ck_model.graph.values import Array, Gradients, Primitive, Value, build

Rule = Callable[..., Gradients]
"""From the gradient, the result and the arguments, to the gradients of the first arguments."""


@dataclass(frozen=True, eq=False)
class Layer(Primitive):
    """Equals its first input, which is computed from the others, its arguments.

    It costs nothing in a plan. It lets a composition have a better gradient than that of its
    parts, and lets another framework run its own kernel of that name.
    """

    name: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    rule: Rule | None = None

    def compute(self, *inputs: Array) -> Array:
        return inputs[0]

    def gradient(self, gradient: Value, output: Value) -> Gradients:
        if self.rule is None:
            return [gradient]
        return [None, *self.rule(gradient, output, *output.inputs[1:])]


def layer(
    name: str,
    result: Value,
    arguments: Sequence[Value],
    rule: Rule | None = None,
    **attributes: Any,
) -> Value:
    if result.array is not None:
        return result
    return build(Layer(name, attributes, rule), (result, *arguments), result.shape)


def computed_from(value: Value) -> Sequence[Value]:
    """The inputs that a plan needs."""
    return value.inputs[:1] if isinstance(value.primitive, Layer) else value.inputs
