"""Runs the passes that turn finished graphs into a plan."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ck import CkError
from ck_model.graph.graph import Graph
from ck_model.graph.values import Shape, Value, Weight
from ck_model.passes.folding import fold_scales
from ck_model.passes.fusion import fuse
from ck_model.passes.lowering import Memory, lower
from ck_model.passes.storing import Uses, find_uses
from ck_model.plans.plan import LOSS, MAX_RANK, TEST_LOSS, Operation, Parameter, Plan, Role
from ck_model.plans.views import Tensor


def plan_prediction(graph: Graph) -> Plan:
    """Of a graph whose weights are all constants."""
    graph = fold_scales(graph)
    memory, outputs = Memory({}), _output_ports(graph.outputs)
    operations = _operations(graph, find_uses(graph), memory, outputs)
    inputs = tuple(memory.named(value).tensor for value in graph.inputs)
    return Plan(inputs, outputs, _constants(memory, operations), (), operations)


def plan_training(
    step: Graph, test: Graph, weights: Sequence[Value], trained: Collection[Value]
) -> Plan:
    """The step gives the loss, and the test the scores and the loss. Labels are the last input."""
    step_uses, test_uses = find_uses(step), find_uses(test)
    memory, outputs = Memory(_weight_orders(step, step_uses)), _output_ports(test.outputs[:1])
    operations = _operations(step, step_uses, memory, [LOSS])
    predictions = _operations(test, test_uses, memory, [*outputs, TEST_LOSS])
    updated = dict.fromkeys(weight for update in step.updates for weight in update)
    roles: dict[Value, Role] = dict.fromkeys(updated, "statistics")
    roles |= dict.fromkeys(trained, "trained")
    parameters = [_parameter(value, roles.get(value, "frozen"), memory) for value in weights]
    state = tuple(memory.named(value).tensor for value in updated if value not in weights)
    *inputs, labels = (memory.named(value).tensor for value in step.inputs)
    parameters += _constants(memory, operations + predictions)
    return Plan((*inputs,), outputs, (*parameters,), operations, predictions, labels, state)


def _output_ports(outputs: Sequence[Value]) -> tuple[Tensor, ...]:
    return tuple(Tensor(f"%output{n}", v.shape, dtype=v.dtype) for n, v in enumerate(outputs))


def _weight_orders(step: Graph, uses: Uses) -> dict[Value, Shape]:
    """Filters are stored as their convolution reads them, and their state likewise."""
    orders = {weight: uses.orders[weight] for weight in step.weights if weight in uses.orders}
    for update in step.updates:
        for weight in orders.keys() & update.keys():
            orders |= dict.fromkeys(update, orders[weight])
    return orders


def _parameter(value: Value, role: Role, memory: Memory) -> Parameter:
    weight, tensor = value.primitive, memory.named(value).tensor
    assert isinstance(weight, Weight)
    order = memory.orders.get(value)
    return Parameter(tensor, weight.bound, role, weight.values, weight.stream_position, order)


def _constants(memory: Memory, operations: Sequence[Operation]) -> tuple[Parameter, ...]:
    read = {tensor for operation in operations for tensor in operation.inputs}
    return tuple(item for item in memory.constants.values() if item.tensor in read)


def _operations(
    graph: Graph, uses: Uses, memory: Memory, ports: Sequence[Tensor]
) -> tuple[Operation, ...]:
    updated = [memory.named(weight).tensor for update in graph.updates for weight in update]
    operations = fuse(lower(graph, uses, memory, ports), [*ports, *updated])
    for operation in operations:
        if len(operation.writes[0].shape) > MAX_RANK:
            raise CkError(f"node '{operation.node}' walks more than {MAX_RANK} axes at once")
    return tuple(_named(operations))


def _named(operations: Sequence[Operation]) -> Iterator[Operation]:
    """Each with an id of its own."""
    totals, seen = Counter(operation.id for operation in operations), Counter[tuple[str, str]]()
    for operation in operations:
        seen[operation.id, operation.kind] += 1
        number = seen[operation.id, operation.kind]
        part = operation.kind + (str(number) if number > 1 else "")
        fused = tuple(name for name in operation.fused if name != operation.id)
        yield replace(operation, part=part if totals[operation.id] > 1 else "", fused=fused)
