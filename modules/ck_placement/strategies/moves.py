"""The random steps from which annealing chooses."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator

from ck_placement.strategies.hypergraph import Block, Hypergraph

Move = tuple[Block, Block | None, int, int]
"""A block, one that it swaps with if any, and the devices that it leaves and enters."""

_SWAP_REACH = 0.05
"""How far apart two blocks may be, in order of their times, as a share of all blocks."""


def log_uniform(rng: random.Random, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


class Moves:
    def __init__(self, graph: Hypergraph, rng: random.Random) -> None:
        self.blocks = graph.blocks(rng)
        self._nets, self._random = graph.nets, rng.random

    def draw(self, count: int, where: list[int], free_bytes: list[float]) -> Iterator[Move]:
        """Draw ``count`` moves, and yield those that keep the rules as the two lists then stand.

        Half swap blocks of like times, a quarter join a neighbour, and a quarter go anywhere.
        Most draws fail, so this is one loop on the generator's quickest call.
        """
        blocks, uniform, device_of = self.blocks, self._random, where.__getitem__
        reach = 4 + _SWAP_REACH * len(blocks)
        for _ in range(count):
            index, kind, other = int(uniform() * len(blocks)), uniform(), None
            block = blocks[index]
            source, size = where[block.groups[0]], block.size_bytes
            if kind < 0.5:
                other = blocks[(index + int((2 * uniform() - 1) * reach)) % len(blocks)]
                target, size = where[other.groups[0]], size - other.size_bytes
            elif kind < 0.75 and block.border:
                groups = self._nets[block.border[int(uniform() * len(block.border))][0]].groups
                target = where[groups[int(uniform() * len(groups))]]
            else:
                target = int(uniform() * len(free_bytes))
            if (
                target != source
                and -free_bytes[source] <= size <= free_bytes[target]
                and block.times[target] < math.inf
                and (other is None or other.times[source] < math.inf)
                and len(set(map(device_of, block.groups))) == 1
                and (other is None or len(set(map(device_of, other.groups))) == 1)
            ):
                yield block, other, source, target
