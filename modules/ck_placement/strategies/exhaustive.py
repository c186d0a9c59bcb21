"""Branch and bound, which proves the optimum of a small problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator

from ck_placement.problem import Placement, Problem
from ck_placement.search import Objective
from ck_placement.strategies.hypergraph import Hypergraph

_ALWAYS_FINISHED = 5_000_000
_WORTH_TRYING = 10**16
"""Both are numbers of placements. Between them, bounds may or may not cut enough away."""
_MOST_NODE_VISITS = 1_000_000
_ROUNDING = 1e-12
_UNPLACED = -1


class BranchAndBound:
    """Exact search. It places the slowest groups first, since they raise the bound soonest."""

    def __init__(
        self, graph: Hypergraph, objective: Objective, estimate: Callable[[Placement], float]
    ) -> None:
        self._graph, self._problem, self._estimate = graph, graph.problem, estimate
        self._bound = self._load_bound if objective == "throughput" else self._path_bound
        allowed = self._problem.allowed
        self._where = [devices[0] if len(devices) == 1 else _UNPLACED for devices in allowed]
        self._order = [group for group, device in enumerate(self._where) if device == _UNPLACED]
        self._order.sort(key=lambda group: -graph.least_times[group])
        self._kinds = _kinds(self._problem)

    def improve(self, best: Placement, must_stop: Callable[[], bool]) -> tuple[Placement, bool]:
        """The best placement found, and whether it is proved that there is none better."""
        count = math.prod(map(len, self._problem.allowed))
        if count > _WORTH_TRYING:
            return best, False
        most = math.inf if count <= _ALWAYS_FINISHED else _MOST_NODE_VISITS
        self._best, self._best_cost = best, self._estimate(best)
        for visits, _ in enumerate(self._visit(0)):
            if visits * len(self._problem.nodes) > most or must_stop():
                return self._best, False
        return self._best, True

    def _visit(self, depth: int) -> Iterator[None]:
        """Search depth first, yielding at each partial placement so that the caller can give up."""
        yield
        if depth == len(self._order):
            placement = tuple(self._where)
            if (cost := self._estimate(placement)) < self._best_cost:
                self._best, self._best_cost = placement, cost
        elif self._bound() < self._best_cost * (1 - _ROUNDING):
            group = self._order[depth]
            for device in self._options(group):
                self._where[group] = device
                yield from self._visit(depth + 1)
            self._where[group] = _UNPLACED

    def _options(self, group: int) -> list[int]:
        """The devices with room. Of idle ones that are alike, any one stands for the rest."""
        free_bytes = self._graph.free_bytes(self._where)
        options: dict[Hashable, int] = {}
        for device in self._problem.allowed[group]:
            if self._problem.group_bytes[group] <= free_bytes[device]:
                is_idle = device not in self._where
                options.setdefault((is_idle, self._kinds[device] if is_idle else device), device)
        return list(options.values())

    def _work(self) -> tuple[list[float], float]:
        """Each device's computing so far, and the least that is still to be shared out."""
        loads, rest = [0.0] * len(self._kinds), 0.0
        for group, device in enumerate(self._where):
            if device == _UNPLACED:
                rest += self._graph.least_times[group]
            else:
                loads[device] += self._problem.group_times[group][device]
        return loads, rest

    def _load_bound(self) -> float:
        loads, rest = self._work()
        for groups, copy_times in self._graph.nets:
            holders = {self._where[group] for group in groups} - {_UNPLACED}
            if len(holders) > 1:
                for device in holders:
                    loads[device] += copy_times[device]
        return max(*loads, (sum(loads) + rest) / len(loads))

    def _path_bound(self) -> float:
        """The busiest device, or the longest path if nothing had to queue."""
        loads, rest = self._work()
        bound = max(*loads, (sum(loads) + rest) / len(loads))
        where = [self._where[group] for group in self._problem.group_of]
        starts = [0.0] * len(where)
        for index, node in enumerate(self._problem.nodes):
            source = where[index]
            end = starts[index] + (min(node.times) if source == _UNPLACED else node.times[source])
            bound = max(bound, end)
            for tensor in self._graph.made_by[index]:
                for consumer in tensor.consumers:
                    target, copies = where[consumer], tensor.copy_times
                    is_copied = source != target and _UNPLACED not in (source, target)
                    arrival = end + copies[source] + copies[target] if is_copied else end
                    starts[consumer] = max(starts[consumer], arrival)
        return bound


def _kinds(problem: Problem) -> list[int]:
    """For each device, the first that nothing in the problem tells it apart from."""
    rows = [node.times for node in problem.nodes]
    tensors = list(problem.tensors)
    if dispatch := problem.dispatch:
        rows += dispatch.launch_times
        tensors += [*dispatch.inputs, *dispatch.outputs]
    rows += [tensor.copy_times for tensor in tensors]
    traits = [
        (device.is_host, device.memory_bytes, [row[index] for row in rows])
        for index, device in enumerate(problem.devices)
    ]
    return [traits.index(each) for each in traits]
