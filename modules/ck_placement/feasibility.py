"""Whether a problem has any placement at all, and if not, why."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from ck import CkError
from ck_placement.problem import Placement, Problem

_SHOWN = 6
_PACKING_LIMIT_S = 10


def any_placement(problem: Problem) -> Placement:
    """Any placement that keeps every rule, or else an error that says why there is none."""
    if not problem.devices:
        raise _impossible("there are no devices")
    for group, allowed in enumerate(problem.allowed):
        if not allowed:
            raise _impossible(_why_homeless(problem, group))
    _check_total_memory(problem)
    return _first_fit(problem) or _packed(problem)


def broken_rule(problem: Problem, placement: Placement) -> str | None:
    """What is wrong with a placement, if anything."""
    used = [0.0] * len(problem.devices)
    for group, index in enumerate(placement):
        used[index] += problem.group_bytes[group]
        for node in (problem.nodes[member] for member in problem.groups[group]):
            if node.times[index] == math.inf:
                return f"node {node.id} cannot run on {problem.devices[index].name}"
    for device, size in zip(problem.devices, used, strict=True):
        if size > device.memory_bytes:
            return f"{device.name} would hold {size:,.0f} bytes, and has {device.memory_bytes:,.0f}"
    return None


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = f" and {len(every) - _SHOWN} more" if len(every) > _SHOWN else ""
    return ", ".join(every[:_SHOWN]) + more


def _impossible(cause: str) -> CkError:
    return CkError(f"no placement is possible: {cause}")


def _why_homeless(problem: Problem, group: int) -> str:
    nodes = [problem.nodes[node] for node in problem.groups[group]]
    for node in nodes:
        if min(node.times) == math.inf:
            return f"no device supports node {node.id}"
    ids = listed(node.id for node in nodes)
    subject = f"node {ids}" if len(nodes) == 1 else f"the co-located group of nodes {ids}"
    pairs = zip(problem.devices, problem.group_times[group], strict=True)
    memories = [device.memory_bytes for device, time in pairs if time < math.inf]
    if not memories:
        return f"no one device supports all of {subject}"
    return (
        f"{subject} needs {problem.group_bytes[group]:,.0f} bytes of memory, "
        f"and the largest device that supports it has {max(memories):,.0f}"
    )


def _check_total_memory(problem: Problem) -> None:
    for devices in map(set, sorted(set(map(tuple, problem.allowed)))):
        pairs = zip(problem.group_bytes, problem.allowed, strict=True)
        needed = sum(size for size, allowed in pairs if devices.issuperset(allowed))
        offered = sum(problem.devices[device].memory_bytes for device in devices)
        if needed > offered:
            raise _impossible(
                f"the nodes that can run only on {_names(problem, sorted(devices))} need "
                f"{needed:,.0f} bytes of memory, and there are {offered:,.0f}"
            )


def _names(problem: Problem, devices: Sequence[int]) -> str:
    return listed(problem.devices[device].name for device in devices)


def _first_fit(problem: Problem) -> Placement | None:
    sizes, free = problem.group_bytes, [device.memory_bytes for device in problem.devices]
    placement = [0] * len(sizes)
    for group in sorted(range(len(sizes)), key=lambda g: (len(problem.allowed[g]), -sizes[g])):
        fitting = [device for device in problem.allowed[group] if sizes[group] <= free[device]]
        if not fitting:
            return None
        placement[group] = next((d for d in fitting if free[d] == math.inf), fitting[0])
        free[placement[group]] -= sizes[group]
    return tuple(placement) if problem.is_feasible(tuple(placement)) else None


def _packed(problem: Problem) -> Placement:
    from ck_placement.packing import pack

    placement, is_proved = pack(problem, _PACKING_LIMIT_S)
    if placement is not None:
        return placement
    limited = [index for index, d in enumerate(problem.devices) if d.memory_bytes < math.inf]
    task = f"be packed into the memory of {_names(problem, limited)}"
    if is_proved:
        raise _impossible(f"the nodes cannot {task}, as no node or co-located group can be split")
    raise CkError(
        f"could not find out in {_PACKING_LIMIT_S} s whether the nodes can {task}",
        hint="add a device, or give each a little more memory",
    )
