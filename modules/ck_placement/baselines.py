"""The placements that any search has to beat."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from ck import CkError
from ck_placement.feasibility import broken_rule
from ck_placement.problem import Placement, Problem, Tensor
from ck_placement.search import Objective
from ck_placement.simulator import Simulator
from ck_placement.throughput import throughput

LIST_SCHEDULING = "list_scheduling"
EXPERT = "expert"


def estimator(problem: Problem, objective: Objective) -> Callable[[Placement], float]:
    """The objective's value for a feasible placement, by calculation alone."""
    if objective == "throughput":
        return partial(throughput, problem)
    return Simulator(problem).step_time


def baselines(
    problem: Problem, objective: Objective, expert: Placement | None = None
) -> dict[str, Placement]:
    """The baselines by name: each single device, list scheduling, and the expert's split.

    All are feasible: ``infeasible_baselines`` has the rest.
    """
    found = {
        name: placement
        for name, placement in _single_devices(problem).items()
        if problem.is_feasible(placement)
    }
    if (scheduled := list_scheduling(problem, objective)) is not None:
        found[LIST_SCHEDULING] = scheduled
    if expert is not None:
        if fault := broken_rule(problem, expert):
            raise CkError(f"the expert's split is not feasible: {fault}")
        found[EXPERT] = expert
    return found


def infeasible_baselines(problem: Problem, objective: Objective) -> dict[str, str]:
    """The names that ``baselines`` leaves out, each with the reason."""
    singles = _single_devices(problem).items()
    reasons = {name: fault for name, single in singles if (fault := broken_rule(problem, single))}
    if list_scheduling(problem, objective) is None:
        reasons[LIST_SCHEDULING] = "its early choices leave no memory for a later node"
    return reasons


def list_scheduling(problem: Problem, objective: Objective) -> Placement | None:
    """Take the nodes in running order, and give each new group the device that finishes it first.

    In a pipeline no node waits for another, so for throughput only a device's load counts.
    """
    schedule = _Schedule(problem, waits=objective == "step_time")
    if not all(map(schedule.add, schedule.order())):
        return None
    placement = tuple(schedule.chosen[group] for group in range(len(problem.groups)))
    return placement if problem.is_feasible(placement) else None


def _single_devices(problem: Problem) -> dict[str, Placement]:
    return {d.name: (index,) * len(problem.groups) for index, d in enumerate(problem.devices)}


class _Schedule:
    """The nodes placed so far. If nothing waits, a group's time is booked with its first node.

    A weight is a node that has no inputs and is quicker to run than to copy.
    """

    def __init__(self, problem: Problem, *, waits: bool) -> None:
        self._problem, self._waits = problem, waits
        self._inputs: list[list[Tensor]] = [[] for _ in problem.nodes]
        self._ties: list[list[tuple[int, int]]] = [[] for _ in problem.groups]
        for index, tensor in enumerate(problem.tensors):
            for consumer in tensor.consumers:
                self._inputs[consumer].append(tensor)
                a, b = problem.group_of[tensor.producer], problem.group_of[consumer]
                self._ties[a].append((b, index))
                self._ties[b].append((a, index))
        self._weights = {
            tensor.producer
            for tensor in problem.tensors
            if tensor.consumers
            and not self._inputs[tensor.producer]
            and min(problem.nodes[tensor.producer].times) < max(tensor.copy_times)
        }
        self._free = [0.0] * len(problem.devices)
        self._free_bytes = [device.memory_bytes for device in problem.devices]
        self._ends: dict[int, float] = {}
        self.chosen: dict[int, int] = {}

    def order(self) -> Iterable[int]:
        """The nodes in running order, with each weight just after its first reader."""
        order = []
        for node, inputs in enumerate(self._inputs):
            if node not in self._weights:
                order += [node, *(tensor.producer for tensor in inputs)]
        return dict.fromkeys(order)

    def add(self, node: int) -> bool:
        """Place a node, and return whether any device had room."""
        problem, group = self._problem, self._problem.group_of[node]
        if group not in self.chosen and not self._choose(node, group):
            return False
        if self._waits:
            device = self.chosen[group]
            end = self._start(node, device) + problem.nodes[node].times[device]
            self._free[device] = self._ends[node] = end
        return True

    def _choose(self, node: int, group: int) -> bool:
        problem = self._problem
        size, times = problem.group_bytes[group], problem.group_times[group]
        fitting = [device for device in problem.allowed[group] if size <= self._free_bytes[device]]
        if not fitting:
            return False
        ends = {device: times[device] + self._copying(group, device) for device in fitting}
        if not (self._waits and node in self._weights):
            ends = {device: self._start(node, device) + rest for device, rest in ends.items()}
        device = self.chosen[group] = min(ends, key=ends.__getitem__)
        self._free_bytes[device] -= size
        if not self._waits:
            self._free[device] = ends[device]
        return True

    def _start(self, node: int, device: int) -> float:
        start = self._free[device]
        for tensor in self._inputs[node]:
            if tensor.producer in self._ends:
                source = self.chosen[self._problem.group_of[tensor.producer]]
                copies = tensor.copy_times
                delay = 0 if source == device else copies[source] + copies[device]
                start = max(start, self._ends[tensor.producer] + delay)
        return start

    def _copying(self, group: int, device: int) -> float:
        """Both ends of each copy between the group and those that are already elsewhere."""
        copies = {
            (index, self.chosen[other]): self._problem.tensors[index].copy_times
            for other, index in self._ties[group]
            if self.chosen.get(other, device) != device
        }
        return sum(times[device] + times[far] for (_, far), times in copies.items())
