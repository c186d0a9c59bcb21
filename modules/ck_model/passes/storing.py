"""Decides which values of a graph are stored, and in which order of axes."""

from dataclasses import dataclass, field

from ck_model.graph.graph import Graph
from ck_model.graph.layers import Layer, computed_from
from ck_model.graph.movement import Assemble, Expand, Reshape, Slice, Transpose
from ck_model.graph.products import MatMul
from ck_model.graph.reductions import Reduce
from ck_model.graph.values import Elementwise, Shape, Value, in_order
from ck_model.graph.windows import WindowPrimitive

MOVEMENTS = (Reshape, Transpose, Expand, Slice, Layer)


@dataclass
class Uses:
    """How the values of a graph are read. A value in none of these sets is never stored."""

    values: list[Value]
    operands: set[Value] = field(default_factory=set)
    """Read from memory, by a product or another kernel that is not a map, or by the caller."""
    shared: set[Value] = field(default_factory=set)
    """Read by several kernels, or many times by one."""
    reread: set[Value] = field(default_factory=set)
    """Read by several kernels of one phase, so that storing it does not keep it for long."""
    needed: set[Value] = field(default_factory=set)
    """In memory anyway, as all or part of an operand, or read too often to be computed again."""
    orders: dict[Value, Shape] = field(default_factory=dict)
    """The order of axes that saves a reader a copy."""


def find_uses(graph: Graph) -> Uses:
    uses = Uses(in_order(graph.results, computed_from), {*graph.outputs}, needed={*graph.outputs})
    kernels: dict[Value, object] = {}
    by_phase: dict[tuple[Value, str], object] = {}

    def read(value: Value, kernel: object) -> None:
        phase = kernel.origin.phase if isinstance(kernel, Value) else "update"
        if by_phase.setdefault((value, phase), kernel) is not kernel:
            uses.reread.add(value)
        if kernels.setdefault(value, kernel) is not kernel:
            uses.shared.add(value)

    for update in graph.updates:
        for new in update.values():
            read(new, update)
    for value in reversed(uses.values):
        kind = value.primitive
        is_inlined = isinstance(kind, (Elementwise, *MOVEMENTS)) and not (
            value in uses.shared or value in uses.operands
        )
        for item in computed_from(value):
            read(item, kernels[value] if is_inlined else value)
            if not isinstance(kind, (Elementwise, Reduce, Assemble, *MOVEMENTS)):
                uses.operands.add(item)
                uses.needed.add(item)
            elif item.size < value.size and not isinstance(kind, Assemble):
                uses.shared.add(item)
                uses.needed.add(item)
            elif isinstance(kind, MOVEMENTS) and value in uses.needed:
                uses.needed.add(item)
            _pass_order(uses.orders, value, item)
    return uses


def _pass_order(orders: dict[Value, Shape], reader: Value, item: Value) -> None:
    """A window wants its operands dense, and so does a reshape of a product's result."""
    kind, natural = reader.primitive, tuple(range(item.rank))
    if isinstance(kind, WindowPrimitive):
        orders[item] = natural
    elif isinstance(kind, Reshape) and (reader in orders or _is_moved_product(item)):
        if orders.get(reader, (0,)) == tuple(sorted(orders.get(reader, (0,)))):
            orders.setdefault(item, natural)
    elif isinstance(kind, Transpose) and reader in orders:
        orders.setdefault(item, tuple(kind.order[axis] for axis in orders[reader]))
    elif isinstance(kind, Layer) and reader in orders:
        orders.setdefault(item, orders[reader])


def _is_moved_product(value: Value) -> bool:
    return isinstance(value.primitive, Transpose) and isinstance(value.inputs[0].primitive, MatMul)
