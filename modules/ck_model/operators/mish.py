"""Mish, which docs/compiler.md shows as the way to add an operator."""

from ck_model.graph.values import Value
from ck_model.operators.activations import softplus
from ck_model.operators.registry import operator


@operator("Mish")
def mish(x: Value) -> Value:
    return x * softplus(x).apply("tanh")
