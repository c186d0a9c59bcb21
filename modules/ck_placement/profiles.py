"""From a model's plan, and the time that its parts took on each device, to a problem in ms."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ck_model import Plan
from ck_model import Tensor as PlanTensor
from ck_placement.problem import Device, Dispatch, Node, Problem, Tensor

HOST = "cpu"

_WORD_BYTES = 4


@dataclass(frozen=True)
class Profile:
    """A run's ``profile`` characteristic: the times with every operation on one device.

    Lists follow the plan's operations. ``copy_ms`` is keyed by a tensor's number of elements.
    """

    operation_ms: Sequence[float]
    launch_ms: Sequence[float]
    copy_ms: Mapping[str, float]
    batch_ms: float
    step_ms: float

    def copy_time(self, tensor: PlanTensor) -> float:
        return self.copy_ms[str(tensor.size)] if self.copy_ms else 0.0


def problem_from(plan: Plan, profiles: Mapping[str, Profile]) -> Problem:
    """The problem of placing a profiled model.

    No memory limit or unsupported operation is left to model: a device holds the whole arena
    whatever it runs, and each of these has just run the whole plan.
    """
    values = _values(plan)
    fed = [value for value in values if value.writer < 0 and value.readers]
    copied = [*(value.tensor for value in fed), plan.loss]
    times = zip(*(_times_in_a_step(each, copied) for each in profiles.values()), strict=True)
    nodes = [
        Node(
            operation.id,
            by_device,
            size_bytes=_WORD_BYTES * sum(output.size for output in operation.outputs),
            label=operation.node,
            kind=operation.kind,
            shape=operation.outputs[0].shape,
            is_backward=operation.phase != "forward",
        )
        for operation, by_device in zip(plan.operations, times, strict=True)
    ]

    def link(tensor: PlanTensor, producer: int, consumers: Iterable[int]) -> Tensor:
        copy_times = tuple(profile.copy_time(tensor) for profile in profiles.values())
        return Tensor(producer, tuple(consumers), copy_times)

    dispatch = Dispatch(
        launch_times=list(zip(*(profile.launch_ms for profile in profiles.values()), strict=True)),
        setup_time=min(profile.batch_ms for profile in profiles.values()),
        inputs=[link(v.tensor, v.writer, v.readers) for v in fed],
        outputs=[link(v.tensor, v.writer, ()) for v in values if v.tensor == plan.loss],
    )
    tensors = [link(v.tensor, v.writer, v.readers) for v in values if v.writer >= 0 and v.readers]
    devices = [Device(name, is_host=name == HOST) for name in profiles]
    return Problem(devices, nodes, tensors, _groups(plan), dispatch)


def _times_in_a_step(profile: Profile, copied: Iterable[PlanTensor]) -> list[float]:
    """Each operation's time within a step, which also moves the ``copied`` tensors.

    Timed alone, each operation also pays for waking its device and hearing back from it. So the
    times are scaled until they add up to what they took within whole steps.
    """
    copies = sum(map(profile.copy_time, copied))
    together, alone = profile.step_ms - profile.batch_ms - copies, sum(profile.operation_ms)
    scale = together / alone if together > 0 and alone > 0 else 1
    return [time * scale for time in profile.operation_ms]


@dataclass
class _Value:
    """What one operation, or the host (-1), leaves in a tensor."""

    tensor: PlanTensor
    writer: int
    readers: list[int]


def _lasting(plan: Plan) -> set[PlanTensor]:
    return {*(parameter.tensor for parameter in plan.parameters), *plan.state}


def _values(plan: Plan) -> list[_Value]:
    """The values that pass between operations. Weights and state stay on their group's device.

    The runtime moves whole tensors, so an operation that writes part of one also needs the rest.
    """
    lasting = _lasting(plan)
    values = [_Value(port, -1, []) for port in plan.feeds]
    latest = {value.tensor: value for value in values}
    for index, operation in enumerate(plan.operations):
        in_part = (view.tensor for view in operation.writes if view.size < view.tensor.size)
        for tensor in {*operation.inputs, *in_part} & latest.keys():
            latest[tensor].readers.append(index)
        for tensor in dict.fromkeys(operation.outputs):
            if tensor not in lasting:
                latest[tensor] = _Value(tensor, index, [])
                values.append(latest[tensor])
    return values


def _groups(plan: Plan) -> list[tuple[int, ...]]:
    """Group a node's operations, and those that share a weight or state that changes.

    One that does the work of several nodes belongs to none, so that it does not tie them together.
    """
    written = {tensor for operation in plan.operations for tensor in operation.outputs}
    changing = written & _lasting(plan)
    owners = [operation.id if operation.fused else operation.node for operation in plan.operations]
    joined = {owner: {owner} for owner in owners}
    first_users: dict[PlanTensor, str] = {}
    for owner, operation in zip(owners, plan.operations, strict=True):
        for tensor in changing & {*operation.inputs, *operation.outputs}:
            both = joined[owner] | joined[first_users.setdefault(tensor, owner)]
            joined.update(dict.fromkeys(both, both))
    groups: dict[str, list[int]] = {}
    for index, owner in enumerate(owners):
        groups.setdefault(min(joined[owner]), []).append(index)
    return [tuple(members) for members in groups.values()]
