"""Places a plan's tensors in one block of memory, reusing the space of those no longer needed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ck import CkError
from ck_model.plans.plan import PRODUCTS, Operation, Plan
from ck_model.plans.views import Tensor

CACHE_LINE_WORDS = 16
PAGE_WORDS, STAGGER_WORDS = 1024, 208
"""A load waits for a store that is a whole number of pages away, so tensors must not line up."""
MAX_ELEMENTS = 2**31 - 1


@dataclass(frozen=True)
class Arena:
    """Sizes and offsets count 32-bit words. Offsets are keyed by `Tensor.storage`."""

    size: int
    offsets: dict[str, int]


@dataclass
class _Block:
    """Memory that is in use from one operation to another, both included."""

    size: int
    first: int
    last: int
    storages: list[str]


def plan_arena(plan: Plan) -> Arena:
    """Largest block first, each at the lowest offset that is free throughout its life."""
    blocks = sorted(_find_blocks(plan), key=lambda block: (block.first >= 0, -block.size))
    sizes, firsts, lasts = np.array([(b.size, b.first, b.last) for b in blocks], np.int64).T
    offsets = np.zeros_like(sizes)
    for index, block in enumerate(blocks):
        (rivals,) = np.nonzero((firsts[:index] <= block.last) & (lasts[:index] >= block.first))
        rivals = rivals[np.argsort(offsets[rivals])]
        free_from = np.maximum.accumulate(np.append(0, offsets[rivals] + sizes[rivals]))
        fits = np.append(offsets[rivals] - free_from[:-1] >= block.size, True)
        offsets[index] = free_from[fits.argmax()]
    placed = zip(blocks, offsets.tolist(), strict=True)
    by_name = {storage: offset for block, offset in placed for storage in block.storages}
    return Arena(int((offsets + sizes).max()), by_name)


def checked_arena(plan: Plan, replan: Callable[[int], Plan] | None = None) -> Arena:
    """Also refuses an operand that is too large. `replan` is accepted, and not needed."""
    check_sizes(plan)
    return plan_arena(plan)


def check_sizes(plan: Plan) -> None:
    for operation in plan.operations + plan.predictions:
        size = max(max(v.size, v.tensor.size) for v in operation.reads + operation.writes)
        if size > MAX_ELEMENTS:
            raise CkError(
                f"{operation.id} has an operand of {size:,} elements, and the limit is 2^31",
                hint="use a smaller --batch_size or model",
            )


def _find_blocks(plan: Plan) -> list[_Block]:
    operations = plan.operations + plan.predictions
    blocks = _lifetimes(plan)
    for index, operation in enumerate(operations):
        before = operations[index - 1]
        kept = before.inputs if before.kind in PRODUCTS else ()
        for old, new in _may_overwrite(operation):
            source, target = blocks[old.storage], blocks[new.storage]
            if source.last == index == target.first and old not in kept:
                source.last = max(target.last, index + 1)
                source.storages += target.storages
                blocks.update(dict.fromkeys(target.storages, source))
    return [block for storage, block in blocks.items() if storage == block.storages[0]]


def _may_overwrite(operation: Operation) -> list[tuple[Tensor, Tensor]]:
    """Each input of a map, with an output that has every element in the same place."""
    instructions, results = operation.program
    if not results or any(instructions[source][0] == "load" for _, source in results):
        return []
    return [
        (read.tensor, write.tensor)
        for write, (combine, _) in zip(operation.writes, results, strict=True)
        for read in reversed(operation.reads)
        if combine == "store"
        and read.tensor.size == write.tensor.size == write.size
        and (read.strides, read.offset) == (write.strides, write.offset)
        and operation.inputs.count(read.tensor) == 1
    ]


def _lifetimes(plan: Plan) -> dict[str, _Block]:
    operations = plan.operations + plan.predictions
    blocks: dict[str, _Block] = {}

    def use(tensor: Tensor, first: int, last: int) -> None:
        size = -(-tensor.size // CACHE_LINE_WORDS) * CACHE_LINE_WORDS
        size += 0 if size % PAGE_WORDS else STAGGER_WORDS
        block = blocks.setdefault(tensor.storage, _Block(size, first, last, [tensor.storage]))
        block.last = max(block.last, last)

    # The outputs, which may be large, are not needed before the prediction writes them.
    ports = (port for port in plan.ports if port not in plan.outputs)
    for tensor in (*(parameter.tensor for parameter in plan.parameters), *plan.state, *ports):
        use(tensor, -1, len(operations))
    for index, operation in enumerate(operations):
        for tensor in operation.inputs:
            # A product may write the output of the map after it while it still reads these.
            use(tensor, index, index + (operation.kind in PRODUCTS))
        for tensor in operation.outputs:
            use(tensor, index, index)
    for tensor in plan.outputs:
        use(tensor, -1, len(operations))
    return blocks
