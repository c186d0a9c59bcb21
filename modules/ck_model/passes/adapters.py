"""Low-rank adapters (LoRA): `x @ W` becomes `x @ W + (x @ A) @ B`, and only A and B learn."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from ck_model.graph.graph import Graph
from ck_model.graph.layers import computed_from
from ck_model.graph.movement import Transpose
from ck_model.graph.products import MatMul, flip, matmul
from ck_model.graph.values import Array, Value, Weight, in_order, origin
from ck_model.plans.weights import Weights

SUFFIXES = ".lora_a", ".lora_b"
FIRST_STREAM_POSITION = 2**62
"""Far beyond those of the model's own weights."""


@dataclass(frozen=True)
class Adapter:
    """`a @ b` has the shape of the weight."""

    a: Value
    b: Value


def matrices(graph: Graph) -> dict[Value, Value]:
    """The weights that are only ever the right side of a product, each with its last product."""
    values = in_order(graph.results, computed_from)
    readers = defaultdict(list)
    for value in values:
        for slot, item in enumerate(computed_from(value)):
            if not isinstance(value.primitive, Transpose):
                readers[_untransposed(item)].append((value, slot))
    return {
        weight: readers[weight][-1][0]
        for weight in graph.weights
        if weight.rank == 2
        and readers[weight]
        and all(isinstance(value.primitive, MatMul) and slot for value, slot in readers[weight])
    }


def output_matrices(graph: Graph) -> set[Value]:
    """Those of the products that no other product reads."""
    products = [v for v in in_order(graph.results) if isinstance(v.primitive, MatMul)]
    earlier = set(in_order(item for product in products for item in product.inputs))
    return {weight for weight, product in matrices(graph).items() if product not in earlier}


def make_adapters(graph: Graph, weights: Collection[Value], rank: int) -> dict[Value, Adapter]:
    """The factor that meets the input starts random and the other as zeros, as in the paper."""
    adapters, position = {}, FIRST_STREAM_POSITION
    for weight, product in matrices(graph).items():
        if weight not in weights:
            continue
        assert isinstance(weight.primitive, Weight)
        first, factors = int(product.inputs[1] is not weight), []
        for side, shape in enumerate([(weight.shape[0], rank), (rank, weight.shape[1])]):
            values, bound = None if side == first else 0, 1 / math.sqrt(weight.shape[first])
            factor = Weight(
                weight.primitive.name + SUFFIXES[side], "trained", values, bound, position
            )
            with origin(product.origin.node):
                factors.append(Value(factor, (), shape))
        adapters[weight] = Adapter(*factors)
        position += rank * weight.shape[first]
    return adapters


def with_adapters(graph: Graph, adapters: dict[Value, Adapter]) -> Graph:
    def adapt(value: Value) -> Value:
        if not isinstance(value.primitive, MatMul):
            return value
        x, right = value.inputs
        if (adapter := adapters.get(_untransposed(right))) is None:
            return value
        down, up = (
            (adapter.a, adapter.b) if right in adapters else (flip(adapter.b), flip(adapter.a))
        )
        return value + matmul(matmul(x, down), up)

    return graph.rewritten(adapt)


def merged(weights: Weights) -> dict[str, Array]:
    """Each weight with its adapter added in, and without the adapters themselves."""
    result = dict(weights)
    for name in weights:
        if all(name + suffix in weights for suffix in SUFFIXES):
            a, b = (result.pop(name + suffix) for suffix in SUFFIXES)
            result[name] = weights[name] + a @ b
    return result


def _untransposed(value: Value) -> Value:
    return value.inputs[0] if isinstance(value.primitive, Transpose) else value
