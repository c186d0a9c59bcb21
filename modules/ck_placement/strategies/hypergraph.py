"""A problem seen as groups joined by nets, and the blocks of groups that are worth moving whole."""

from __future__ import annotations

import heapq
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ck_placement.problem import Problem, Tensor

_WIDEST_TIE = 8
"""A net of more groups is cut in any case, so it says little about which belong together."""
_SLIGHTEST_TIE = 1e-12
_EVENNESSES = (0.1, 0.4, 1.5)
"""One for each hierarchy. Near 0 its clusters follow the costs; higher, they are alike in size."""
_WORK_FOR_EACH_GROUP = 40
_MOST_NEIGHBOURS = 500


class Net(NamedTuple):
    """All the tensors that just these groups make or read. A device pays for the net if it has
    some of the groups and not all.
    """

    groups: tuple[int, ...]
    copy_times: tuple[float, ...]


class Block(NamedTuple):
    """Groups that move together.

    ``border`` has the nets that reach outside: index, groups inside, all groups, copy times.
    """

    groups: tuple[int, ...]
    times: tuple[float, ...]
    size_bytes: float
    border: tuple[tuple[int, int, int, tuple[float, ...]], ...]


class Hypergraph:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.nets = _nets(problem)
        self.nets_of: list[list[int]] = [[] for _ in problem.groups]
        for index, net in enumerate(self.nets):
            for group in net.groups:
                self.nets_of[group].append(index)
        self.made_by: list[list[Tensor]] = [[] for _ in problem.nodes]
        for tensor in problem.tensors:
            self.made_by[tensor.producer].append(tensor)
        self.least_times = [
            min(times[device] for device in allowed)
            for times, allowed in zip(problem.group_times, problem.allowed, strict=True)
        ]

    def free_bytes(self, where: Sequence[int]) -> list[float]:
        """The free memory of each device. A group whose device is negative is nowhere yet."""
        free = [device.memory_bytes for device in self.problem.devices]
        for size, device in zip(self.problem.group_bytes, where, strict=True):
            if device >= 0:
                free[device] -= size
        return free

    def blocks(self, rng: random.Random) -> list[Block]:
        """Each group, and each cluster of some random hierarchies, from quickest to slowest."""
        found: dict[tuple[int, ...], None] = {(group,): None for group in range(len(self.nets_of))}
        for evenness in _EVENNESSES:
            found |= dict.fromkeys(self._clusters(rng, evenness))
        return sorted(map(self._block, found), key=lambda block: min(block.times))

    def _block(self, groups: tuple[int, ...]) -> Block:
        problem = self.problem
        inside = Counter(net for group in groups for net in self.nets_of[group])
        return Block(
            groups,
            tuple(map(sum, zip(*(problem.group_times[group] for group in groups), strict=True))),
            sum(problem.group_bytes[group] for group in groups),
            tuple(
                (index, count, len(net.groups), net.copy_times)
                for index, count in inside.items()
                if count < len((net := self.nets[index]).groups)
            ),
        )

    def _clusters(self, rng: random.Random, evenness: float) -> Iterator[tuple[int, ...]]:
        """Keep joining two neighbours, first those that are small and dear to part.

        A cluster that grew one group at a time would take quadratic time, hence the limits.
        """
        members: dict[int, tuple[int, ...]] = {g: (g,) for g in range(len(self.nets_of))}
        ties, work_left = self._ties(), _WORK_FOR_EACH_GROUP * len(members)

        def candidate(a: int, b: int) -> tuple[float, int, int]:
            size = len(members[a]) + len(members[b])
            return size**evenness * rng.uniform(1, 2) / (ties[a][b] + _SLIGHTEST_TIE), a, b

        queue = sorted(candidate(a, b) for a in members for b in ties[a] if a < b)
        while queue and work_left > 0:
            _, a, b = heapq.heappop(queue)
            if a in members and b in members and len(ties[a]) + len(ties[b]) <= _MOST_NEIGHBOURS:
                joined = len(ties)
                members[joined] = tuple(sorted(members.pop(a) + members.pop(b)))
                ties.append({})
                for other, tie in (*ties[a].items(), *ties[b].items()):
                    if other in members:
                        ties[joined][other] = ties[other][joined] = ties[joined].get(other, 0) + tie
                for other in ties[joined]:
                    heapq.heappush(queue, candidate(other, joined))
                work_left -= len(members[joined]) + len(ties[joined])
                yield members[joined]

    def _ties(self) -> list[dict[int, float]]:
        ties: list[dict[int, float]] = [{} for _ in self.nets_of]
        for groups, copy_times in self.nets:
            if len(groups) <= _WIDEST_TIE:
                share = max(copy_times) / (len(groups) - 1)
                for a, b in ((a, b) for a in groups for b in groups if a != b):
                    ties[a][b] = ties[a].get(b, 0) + share
        return ties


def _nets(problem: Problem) -> list[Net]:
    totals: dict[tuple[int, ...], tuple[float, ...]] = {}
    for tensor in problem.tensors:
        groups = tuple(sorted({problem.group_of[n] for n in (tensor.producer, *tensor.consumers)}))
        if len(groups) > 1:
            earlier = totals.get(groups, (0.0,) * len(problem.devices))
            totals[groups] = tuple(map(sum, zip(earlier, tensor.copy_times, strict=True)))
    return [Net(*pair) for pair in totals.items()]
