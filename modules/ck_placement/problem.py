"""What is to be placed, whether it came from a cost graph or from profiling a model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

Placement = tuple[int, ...]
"""The index of a device for each of a problem's groups."""


@dataclass(frozen=True)
class Device:
    """A device. A host works in main memory, so nothing is copied to or from it."""

    name: str
    is_host: bool
    memory_bytes: float = math.inf


@dataclass(frozen=True)
class Node:
    """An operation, with a time for each device that is infinite where it cannot run."""

    id: str
    times: tuple[float, ...]
    size_bytes: float = 0
    label: str = ""
    kind: str = ""
    shape: tuple[int, ...] = ()
    is_backward: bool = False


@dataclass(frozen=True)
class Tensor:
    """What one node hands to others, by their indices.

    ``copy_times`` is the time of one copy between main memory and each device, and 0 for a host.
    """

    producer: int
    consumers: tuple[int, ...]
    copy_times: tuple[float, ...]


@dataclass(frozen=True)
class Dispatch:
    """A runtime whose one host thread issues the nodes in order, and waits for every copy.

    A step begins with ``setup_time`` on that thread, which leaves the ``inputs`` in main memory,
    and it ends with the ``outputs`` there. An input's producer means nothing. ``launch_times``, by
    node and then device, is how long the thread takes to queue a node on an accelerator.
    """

    launch_times: Sequence[tuple[float, ...]]
    setup_time: float = 0
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()


@dataclass(frozen=True)
class Problem:
    """A graph, and the devices to place it on.

    ``nodes`` are in an order in which they can run. ``groups`` share them out, by index, into sets
    that must each be on one device, and come in the order of their first nodes. Without a
    ``dispatch``, each device works by itself.
    """

    devices: Sequence[Device]
    nodes: Sequence[Node]
    tensors: Sequence[Tensor]
    groups: Sequence[tuple[int, ...]]
    dispatch: Dispatch | None = None

    @cached_property
    def group_of(self) -> list[int]:
        owners = {node: group for group, nodes in enumerate(self.groups) for node in nodes}
        return [owners[node] for node in range(len(self.nodes))]

    @cached_property
    def group_times(self) -> list[list[float]]:
        """The time of each group on each device."""
        return [
            [sum(times) for times in zip(*(self.nodes[n].times for n in group), strict=True)]
            for group in self.groups
        ]

    @cached_property
    def group_bytes(self) -> list[float]:
        return [sum(self.nodes[node].size_bytes for node in group) for group in self.groups]

    @cached_property
    def allowed(self) -> list[list[int]]:
        """The devices that could take each group, if it were alone there."""
        return [
            [
                index
                for index, device in enumerate(self.devices)
                if times[index] < math.inf and size <= device.memory_bytes
            ]
            for times, size in zip(self.group_times, self.group_bytes, strict=True)
        ]

    def is_feasible(self, placement: Placement) -> bool:
        used = [0.0] * len(self.devices)
        for allowed, size, device in zip(self.allowed, self.group_bytes, placement, strict=True):
            if device not in allowed:
                return False
            used[device] += size
        return all(size <= d.memory_bytes for size, d in zip(used, self.devices, strict=True))

    def named(self, placement: Placement) -> dict[str, str]:
        """Each node's id, with the name of its device."""
        pairs = zip(self.nodes, self.group_of, strict=True)
        return {node.id: self.devices[placement[group]].name for node, group in pairs}
