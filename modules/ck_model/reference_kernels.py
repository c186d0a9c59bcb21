"""Each kind of operation in NumPy, by the references of the graph's primitives.

A kernel takes the operation and an array for each view that it reads, and returns one for each
view that it writes. An array that was reduced keeps its axes, with a length of 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ck_model.graph import instructions, windows
from ck_model.graph.indexing import Gather, Scatter
from ck_model.graph.reductions import Reduce
from ck_model.graph.values import Array
from ck_model.plans.plan import Operation

__all__ = ["KERNELS", "Array", "Results"]

Results = tuple[Array, ...]


def run_map(operation: Operation, *inputs: Array) -> Results:
    program = operation.program
    values: list[Array] = []
    for code, operands in program.instructions:
        if code in ("load", "constant"):
            values.append(
                inputs[operands[0]] if code == "load" else np.array(operands[0], np.int32)
            )
        elif code == "select":
            values.append(
                np.where(values[operands[0]], *_one_type([values[n] for n in operands[1:]]))
            )
        else:
            takes_floats = instructions.takes_floats(code)
            values.append(
                instructions.compute(code, *(_typed(values[n], takes_floats) for n in operands))
            )
    results = []
    for view, (combine, source) in zip(operation.writes, program.results, strict=True):
        result = np.broadcast_to(_typed(values[source], view.tensor.dtype == "float"), view.shape)
        if combine != "store":
            axes = tuple(axis for axis, stride in enumerate(view.strides) if not stride)
            result = Reduce("add" if combine.endswith("add") else "maximum", axes).compute(result)
        results.append(result)
    return tuple(results)


def _typed(words: Array, as_float: bool) -> Array:
    """A constant is only 32 bits, which are a float to an instruction that takes floats."""
    if as_float and words.dtype == np.int32:
        words = words.view(np.float32)
    return words.astype(np.float64, copy=False) if as_float else words


def _one_type(choices: list[Array]) -> list[Array]:
    return [_typed(item, any(other.dtype.kind == "f" for other in choices)) for item in choices]


def run_window(
    kind: type[windows.WindowPrimitive], operation: Operation, *inputs: Array
) -> Results:
    shapes = [view.shape for view in operation.reads + operation.writes]
    image, filters, result = _OPERAND_ORDERS[kind]
    given = operation.attributes
    kernel, groups = (given[6:], 1) if filters is None else (shapes[filters][:2], given[6])
    sides = shapes[image][1:3], shapes[result][1:3]
    window = windows.Window(*sides, kernel, given[:2], given[2:4], given[4:6], groups)
    return (kind(window).compute(*inputs),)


_OPERAND_ORDERS: dict[type[windows.WindowPrimitive], tuple[int, int | None, int]] = {
    windows.Conv: (0, 1, 2),
    windows.ConvData: (2, 1, 0),
    windows.ConvWeights: (0, 2, 1),
    windows.MaxPool: (0, None, 1),
    windows.MaxPoolGradient: (0, None, 1),
}
"""Which operands are the image, the filters and the result of the forward operation."""

KERNELS: dict[str, Callable[..., Results]] = {
    "map": run_map,
    "matmul": lambda operation, a, b: (a @ b,),
    "gather": lambda operation, *inputs: (Gather().compute(*inputs),),
    "scatter": lambda operation, *inputs: (Scatter(operation.writes[0].shape[1]).compute(*inputs),),
    **{name: partial(run_window, kind) for kind, name in windows.KINDS.items()},
}
