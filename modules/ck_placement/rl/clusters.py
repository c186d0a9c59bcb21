"""The sequence that the policy reads: a problem's groups, joined until it is short enough."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ck_placement.problem import Problem

_SHORT = 48
_LONGEST = 256  # attention costs the square of the length
_PARTS_OF_A_DEVICE = 4

_Pairs = Iterable[tuple[int, int]]


@dataclass(frozen=True)
class Cluster:
    """Groups that get one device between them. ``work`` is their time on their fastest devices."""

    groups: tuple[int, ...]
    allowed: tuple[int, ...]
    size_bytes: float
    work: float


def clusters_of(problem: Problem) -> list[Cluster]:
    """Join a problem's groups, which already hold each operation with its gradient.

    Joining every one to its only consumer would leave nothing of a chain to split. So the lightest
    join first, and only while the sequence is long.
    """
    clusters = [
        Cluster((group,), tuple(allowed), problem.group_bytes[group], min(times))
        for group, (allowed, times) in enumerate(
            zip(problem.allowed, problem.group_times, strict=True)
        )
    ]
    most_work = sum(each.work for each in clusters) / (_PARTS_OF_A_DEVICE * len(problem.devices))
    clusters = _shortened(problem, clusters, _only_consumers, _SHORT, most_work)
    return _shortened(problem, clusters, _neighbours, _LONGEST, math.inf)


def owners(clusters: list[Cluster]) -> list[int]:
    """The index of each group's cluster."""
    found = {group: index for index, cluster in enumerate(clusters) for group in cluster.groups}
    return [found[group] for group in range(len(found))]


def links(problem: Problem, clusters: list[Cluster]) -> set[tuple[int, int]]:
    """Which cluster feeds which. Gradients flow back along the same links, and are left out."""
    owner, nodes = owners(clusters), problem.nodes
    of_node = [owner[group] for group in problem.group_of]
    has_forward = {of_node[n] for n, node in enumerate(nodes) if not node.is_backward}

    def counts(node: int) -> bool:
        return not nodes[node].is_backward or of_node[node] not in has_forward

    return {
        (of_node[tensor.producer], of_node[consumer])
        for tensor in problem.tensors
        for consumer in tensor.consumers
        if of_node[tensor.producer] != of_node[consumer]
        and (counts(tensor.producer) and counts(consumer))
    }


def _only_consumers(problem: Problem, clusters: list[Cluster]) -> _Pairs:
    pairs = sorted(links(problem, clusters))
    consumers = Counter(producer for producer, _ in pairs)
    return [pair for pair in pairs if consumers[pair[0]] == 1]


def _neighbours(problem: Problem, clusters: list[Cluster]) -> _Pairs:
    latest: dict[tuple[int, ...], int] = {}
    for index, cluster in enumerate(clusters):
        if cluster.allowed in latest:
            yield latest[cluster.allowed], index
        latest[cluster.allowed] = index


def _shortened(
    problem: Problem,
    clusters: list[Cluster],
    candidates: Callable[[Problem, list[Cluster]], _Pairs],
    length: int,
    most_work: float,
) -> list[Cluster]:
    """Join clusters in rounds, each at most once a round, which keeps their sizes even."""
    while len(clusters) > length:
        alone = dict(enumerate(clusters))
        joined: list[Cluster] = []
        pairs = candidates(problem, clusters)
        for _, a, b in sorted((clusters[a].work + clusters[b].work, a, b) for a, b in pairs):
            if a in alone and b in alone and len(alone) + len(joined) > length:
                both = _joined(problem, alone[a], alone[b])
                if both and both.work <= most_work:
                    del alone[a], alone[b]
                    joined.append(both)
        if not joined:
            break
        clusters = sorted([*alone.values(), *joined], key=lambda cluster: min(cluster.groups))
    return clusters


def _joined(problem: Problem, one: Cluster, other: Cluster) -> Cluster | None:
    """Two clusters as one, unless that would cost either a device or be hard to fit."""
    size = one.size_bytes + other.size_bytes
    room = min((problem.devices[device].memory_bytes for device in one.allowed), default=0)
    if one.allowed != other.allowed or size > room / _PARTS_OF_A_DEVICE:
        return None
    return Cluster(one.groups + other.groups, one.allowed, size, one.work + other.work)
