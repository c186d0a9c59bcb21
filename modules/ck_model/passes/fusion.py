"""Joins maps that walk the same memory, and moves a map up to the product that it finishes."""

import itertools
import operator
from collections.abc import Collection, Sequence
from dataclasses import replace

from ck_model.passes.expressions import ProgramBuilder, tidied
from ck_model.plans.plan import (
    MAX_INSTRUCTIONS,
    MAX_OPERANDS,
    MAX_RANK,
    PRODUCTS,
    Operation,
    Program,
)
from ck_model.plans.views import Shape, Tensor, View

MAX_DISTANCE = 16
"""How far back a map looks for another to join, since moving it lengthens its outputs' lives."""
EPILOGUE_CODES = {"load", "constant", "add", "multiply", "maximum", "minimum"}


def fuse(operations: Sequence[Operation], kept: Collection[Tensor]) -> list[Operation]:
    """`kept` are the tensors that outlive the operations."""
    fused: list[Operation] = []
    for operation in operations:
        if operation.kind == "map":
            _insert(fused, operation)
        else:
            fused.append(operation)
    return _without_unread(fused, kept)


def _insert(fused: list[Operation], new: Operation) -> None:
    """An update goes as early as it can, which frees the gradient while that is in cache.

    So does arithmetic on scalars, for which an update may wait.
    """
    is_urgent = new.writes[0].size == 1 or not set(new.inputs).isdisjoint(new.outputs)
    reads, writes = {tensor.name for tensor in new.inputs}, {tensor.name for tensor in new.outputs}
    for at in reversed(range(len(fused))):
        old = fused[at]
        feeds = any(view.tensor.name in reads or view.tensor.name in writes for view in old.writes)
        blocks = feeds or any(view.tensor.name in writes for view in old.reads)
        is_near = len(fused) - at <= MAX_DISTANCE
        if not (is_near or is_urgent):
            break
        if (is_near or blocks) and not _is_epilogue(fused, at) and (both := _joined(old, new)):
            fused[at] = both
            return
        if blocks and (is_urgent or (feeds and old.kind in PRODUCTS)):
            fused.insert(at + 1 + _is_epilogue(fused, at + 1), new)
            return
        if blocks:
            break
    fused.insert(0 if is_urgent else len(fused), new)


def _is_epilogue(operations: Sequence[Operation], at: int) -> bool:
    """Whether a back end is likely to compute this map as it stores the product before it."""
    if not 0 < at < len(operations) or operations[at - 1].kind not in PRODUCTS:
        return False
    instructions, results = operations[at].program
    return (
        operations[at - 1].outputs[0] in operations[at].inputs
        and [how for how, _ in results] == ["store"]
        and EPILOGUE_CODES.issuperset(code for code, _ in instructions)
    )


def _joined(first: Operation, second: Operation) -> Operation | None:
    shape = first.kind == "map" and _common_shape(first.writes[0].shape, second.writes[0].shape)
    if not shape or set(second.outputs).intersection(first.inputs + first.outputs):
        return None
    first, second = _with_shape(first, shape), _with_shape(second, shape)
    full = {view for view in first.reads + first.writes if view.footprint == view.size}
    if full.isdisjoint(second.reads):
        return None
    builder, results = ProgramBuilder(), list[tuple[str, int]]()
    for part in first, second:
        numbers = builder.include(part.reads, part.program.instructions)
        results += [(how, numbers[source]) for how, source in part.program.results]
        pairs = zip(first.writes, results, strict=False)
        builder.stored = {view: source for view, (how, source) in pairs if how == "store"}
    writes = first.writes + second.writes
    reduced = {
        view.strides for view, (how, _) in zip(writes, results, strict=True) if how != "store"
    }
    if (
        any(view.tensor in first.outputs and view not in builder.stored for view in second.reads)
        or len(reduced) > 1
        or len(builder.views) + len(writes) > MAX_OPERANDS
        or len(builder.steps) > MAX_INSTRUCTIONS
    ):
        return None
    fused = dict.fromkeys([*first.fused, f"{second.node}/{second.phase}", *second.fused])
    program = Program((*builder.steps,), (*results,))
    return replace(first, reads=(*builder.views,), writes=writes, program=program, fused=(*fused,))


def _common_shape(first: Shape, second: Shape) -> Shape | None:
    """The one whose axes split those of both."""
    sizes = [[*itertools.accumulate(shape, operator.mul)] for shape in (first, second)]
    ends = sorted({*sizes[0], *sizes[1]})
    pairs = list(itertools.pairwise([1, *ends]))
    if sizes[0][-1] != sizes[1][-1] or len(ends) > MAX_RANK or any(b % a for a, b in pairs):
        return None
    return tuple(b // a for a, b in pairs)


def _with_shape(operation: Operation, shape: Shape) -> Operation:
    def split(views: Sequence[View]) -> tuple[View, ...]:
        return tuple(view.reshaped(shape) or view for view in views)

    return replace(operation, reads=split(operation.reads), writes=split(operation.writes))


def _without_unread(operations: Sequence[Operation], kept: Collection[Tensor]) -> list[Operation]:
    """After two maps have been joined, nothing may need what one stored for the other."""
    needed, live = set(kept), []
    for operation in reversed(operations):
        slots = [slot for slot, tensor in enumerate(operation.outputs) if tensor in needed]
        if slots and operation.kind == "map":
            instructions, results = operation.program
            program = Program(instructions, tuple(results[slot] for slot in slots))
            writes = tuple(operation.writes[slot] for slot in slots)
            operation = tidied(replace(operation, writes=writes, program=program))
        if slots:
            needed.update(operation.inputs)
            live.append(operation)
    return live[::-1]
