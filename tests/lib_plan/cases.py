"""Seeded plans that each hold many operations of one sort, with random shapes and layouts.

Most values are small whole numbers. Sums of those are exact in any order, and they have ties.
"""

import itertools
import math

import numpy as np

from ck_model.graph.instructions import INSTRUCTIONS, takes_floats
from ck_model.plans.plan import Operation, Parameter, Plan, Program
from ck_model.plans.views import Tensor, View, dense_strides

REDUCTIONS = {"float": ["add", "maximum"], "int": ["int_add", "int_maximum"]}
GIVE_INTS = ("less", "less_equal", "equal", "to_int", "xor_shift")
UNARY = ["abs", "floor", "round", "sqrt", "exp", "sigmoid", "log", "tanh", "erf", "sin", "cos"]
UNARY += ["to_int", "to_float", "fraction"]
ARITIES = {"multiply_add": 3, "select": 3} | dict.fromkeys(UNARY, 1)
ODD_FLOATS = [0, 0.5, -0.5, 1, -1, 1.5, 2.5, 2**-20, 80, -80, 3e9, -3e9, np.inf, -np.inf, np.nan]
ODD_INTS = [0, 1, -1, 2, 7, -7, 31, 32, 2**31 - 1, -(2**31)]
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 64, 70]
UNWRITTEN = -77


def constant(value):
    return "constant", (int(np.float32(value).view(np.int32)),)


class Cases:
    """Nearly every tensor is a parameter, so the weights file shows what was left unwritten."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.parameters, self.weights, self.operations = [], {}, []

    def plan(self):
        port = self.parameters[-1].tensor
        return Plan((), (port,), tuple(self.parameters), (), tuple(self.operations))

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def chance(self, probability):
        return self.random.random() < probability

    def holding(self, values, dtype="float", role="frozen"):
        tensor = Tensor(f"t{len(self.parameters)}", np.shape(values), dtype=dtype)
        self.parameters.append(Parameter(tensor, role=role))
        self.weights[tensor.name] = np.asarray(values, np.float32 if dtype == "float" else np.int32)
        return View.of(tensor)

    def dense(self, shape, dtype="float", limit=3, role="frozen"):
        return self.holding(self.random.integers(-limit, limit + 1, shape), dtype, role)

    def blank(self, shape, dtype="float"):
        return self.holding(np.full(shape, UNWRITTEN), dtype)

    def order(self, rank, probability=0.4):
        return (
            self.random.permutation(rank).tolist() if self.chance(probability) else [*range(rank)]
        )

    def strided(self, shape, dtype="float", *, broadcasts=True, limit=3):
        """A view that may be transposed, reversed and repeated, and have gaps."""
        lengths = [1 if broadcasts and self.chance(0.2) else length for length in shape]
        steps = [self.pick([-1, 2, -2]) if self.chance(0.4 / len(shape)) else 1 for _ in shape]
        margins = [int(self.chance(0.3 / len(shape))) for _ in shape]
        axes = list(zip(lengths, steps, margins, strict=True))
        room = tuple(length * abs(step) + margin for length, step, margin in axes)
        whole = View.of(self.dense(room, dtype, limit).tensor, self.order(len(shape)))
        region = [range(margin, margin + n * abs(step))[::step] for n, step, margin in axes]
        return whole.sliced(region).expanded(shape)

    def shape(self, rank, most):
        shape = [self.pick(LENGTHS) for _ in range(rank)]
        while math.prod(shape) > most:
            shape[shape.index(max(shape))] //= 2
        return tuple(shape)

    def add(self, kind, reads, writes, attributes=(), program=((), ())):
        name = f"n{len(self.operations)}"
        operands = tuple(reads), tuple(writes), tuple(attributes)
        self.operations.append(
            Operation(name, "forward", kind, *operands, Program(*map(tuple, program)))
        )


def instructions(cases):
    """Each one alone, on ordinary values and on every pair of awkward ones."""
    for code in INSTRUCTIONS:
        arity, is_float = ARITIES.get(code, 2), takes_floats(code) and code != "select"
        odd = np.array([*itertools.product(ODD_FLOATS if is_float else ODD_INTS, repeat=2)]).T
        usual = cases.random.standard_normal((3, 301)) * (2 if is_float else 1e4)
        values = np.hstack([usual, odd[[0, 1, 0]]])
        if code in ("sin", "cos"):
            values = np.where(np.abs(values) == 3e9, 100, values)
        reads = [cases.holding(row, "float" if is_float else "int") for row in values[:arity]]
        gives_int = code in (*GIVE_INTS, "select") or code.startswith("int_")
        steps = [*(("load", (slot,)) for slot in range(arity)), (code, tuple(range(arity)))]
        result = cases.blank(reads[0].shape, "int" if gives_int else "float")
        cases.add("map", reads, [result], program=(steps, [("store", arity)]))


def _random_program(cases, reads, length):
    """Instructions and their types. Floats stay whole and small; integers may wrap round."""
    steps = [constant(2), ("constant", (-3,)), *(("load", (n,)) for n in range(len(reads)))]
    types = ["float", "int", *(view.tensor.dtype for view in reads)]
    bounds = [3] * len(steps)
    growth = {"add": sum, "subtract": sum, "multiply": math.prod, "maximum": max, "minimum": max}
    growth |= {"multiply_add": lambda n: n[0] * n[1] + n[2], "abs": max, "select": max}
    others = ["less", "equal", "to_int", "int_add", "int_multiply", "int_minimum", "xor_shift"]
    while len(steps) < length:
        code = cases.pick([*growth, *others])
        wanted = ["float" if takes_floats(code) else "int"] * ARITIES.get(code, 2)
        wanted[0] = "int" if code == "select" else wanted[0]
        operands = [
            cases.pick([n for n, kind in enumerate(types) if kind == w][-6:]) for w in wanted
        ]
        bound = growth[code]([bounds[n] for n in operands]) if code in growth else 1
        if bound <= 50:
            steps.append((code, tuple(operands)))
            types.append("float" if code in growth else "int")
            bounds.append(bound)
    return steps, types


def _add_map(cases, shape, reduced_axes=None):
    dtypes = ["float", *(cases.pick(["float", "int"]) for _ in range(cases.between(0, 3)))]
    reads = [cases.strided(shape, dtype) for dtype in dtypes]
    steps, types = _random_program(cases, reads, cases.pick([0, 8, 12, 20, 48]))
    sources = [cases.pick(range(2, len(steps))[-5:]) for _ in range(cases.between(1, 3))]
    kept = tuple(1 if axis in (reduced_axes or ()) else n for axis, n in enumerate(shape))
    strides = dense_strides(kept, cases.order(len(shape)))
    writes, results = [], []
    for source in sources:
        dtype = types[source]
        if reduced_axes is not None and (not writes or cases.chance(0.6)):
            writes.append(View(cases.blank(kept, dtype).tensor, shape, strides))
            results.append((cases.pick(REDUCTIONS[dtype]), source))
        else:
            is_in_place = dtype == "float" and reads[0].footprint == reads[0].size
            is_in_place &= reads[0] not in writes and cases.chance(0.5)
            writes.append(
                reads[0] if is_in_place else cases.strided(shape, dtype, broadcasts=False)
            )
            results.append(("store", source))
    order = cases.order(len(writes), 1)
    program = steps, [results[index] for index in order]
    cases.add("map", reads, [writes[index] for index in order], program=program)


def maps(cases):
    for shape in [(1,), (1, 1, 1), (70001,), (300, 130), (2, 3, 2, 2, 3, 2, 2, 3)]:
        _add_map(cases, shape)
    for _ in range(60):
        _add_map(cases, cases.shape(cases.between(1, 5), 6000))
    fill = [constant(1.5)], [("store", 0)]
    cases.add("map", [], [cases.strided((9, 5), broadcasts=False)], program=fill)


def reductions(cases):
    long = [(70001,), (3, 20000), (9000, 7), (1100, 70), (70, 1100), (40, 5, 300), (20000, 3)]
    for shape in long:
        for axes in {(0,), (len(shape) - 1,), (0, len(shape) - 1)}:
            _add_map(cases, shape, axes)
    for _ in range(60):
        shape = cases.shape(cases.between(1, 5), 6000)
        _add_map(cases, shape, [axis for axis in range(len(shape)) if cases.chance(0.5)])
    odd = cases.random.integers(-9, 0, (4, 999)).astype(float)
    odd[0], odd[1, 500], odd[2, -1] = -np.inf, np.nan, np.inf
    for combine in REDUCTIONS["float"]:
        total = cases.blank((4, 1)).expanded(odd.shape)
        cases.add("map", [cases.holding(odd)], [total], program=([("load", (0,))], [(combine, 0)]))


def _matrices(cases, batch, rows, columns, *, is_result=False, role="frozen"):
    """Batch axes may be in any order, and between the rows, as attention's heads are."""
    rank = len(batch) + 2
    lengths = (*(1 if not is_result and cases.chance(0.2) else n for n in batch), rows, columns)
    inner = rank - 2 if not is_result and cases.chance(0.5) else rank - 1
    outer = [axis for axis in range(rank) if axis != inner]
    order = [*(outer[index] for index in cases.order(rank - 1)), inner]
    room = [n + 3 * (axis == inner and cases.chance(0.3)) for axis, n in enumerate(lengths)]
    whole = View.of(cases.dense(tuple(room), role=role).tensor, order)
    return whole.sliced([range(n) for n in lengths]).expanded((*batch, rows, columns))


def matmuls(cases):
    batches = [()] * 6 + [(3,), (2, 3), (2, 3), (3, 1, 2), (2, 2, 2), (2, 2, 2, 2, 2)]
    sizes = [((), 130, 150, 500), ((2, 2), 140, 70, 50), ((), 1, 1, 1), ((2, 2), 1, 1, 1)]
    sizes += [((), 9, 20, depth) for depth in (256, 384, 600, 768, 1000, 1024, 2000, 2003)]
    sizes += [(batch, *cases.shape(3, 10**5 // math.prod(batch) ** 2)) for batch in batches * 3]
    for batch, rows, columns, depth in sizes:
        b = _matrices(cases, batch, depth, columns, role=cases.pick(["frozen", "constant"]))
        c = _matrices(cases, batch, rows, columns, is_result=True)
        cases.add("matmul", [_matrices(cases, batch, rows, depth), b], [c])


def _window(cases, sides=None, kernel=None, strides=None):
    """The sides of the image, the kernel and the result, and six attributes."""
    axes = []
    for axis in range(2):
        taps = kernel[axis] if kernel else cases.pick([1, 2, 3, 3, 5])
        stride = strides[axis] if strides else cases.pick([1, 1, 2, 2, 3, 4])
        dilation = 1 if kernel else cases.pick([1, 1, 1, 2, 3])
        span = (taps - 1) * dilation + 1
        before, after = (span // 2,) * 2 if kernel else (cases.between(0, span - 1) for _ in "ab")
        side = sides[axis] if sides else max(span - before - after, 1) + cases.between(0, 9)
        outputs = (side + before + after - span) // stride + 1
        axes.append((side, taps, outputs, stride, before, dilation))
    image, taps, result, *attributes = zip(*axes, strict=True)
    return image, taps, result, sum(attributes, ())


def _conv_shapes(cases, samples, groups, inputs, outputs, **window):
    image, taps, result, attributes = _window(cases, **window)
    x, y = (samples, *image, groups * inputs), (samples, *result, groups * outputs)
    return x, (*taps, inputs, groups * outputs), y, (*attributes, groups)


def _add_convolutions(cases, *sizes, **window):
    *shapes, attributes = _conv_shapes(cases, *sizes, **window)
    x, dy = cases.dense(shapes[0]), cases.dense(shapes[2])
    filters = cases.dense(shapes[1], role=cases.pick(["frozen", "constant"]))
    cases.add("conv", [x, filters], [cases.blank(dy.shape)], attributes)
    cases.add("conv_data", [dy, filters], [cases.blank(x.shape)], attributes)
    cases.add("conv_weights", [x, dy], [cases.blank(filters.shape)], attributes)


def convolutions(cases):
    _add_convolutions(cases, 2, 1, 40, 70, sides=(9, 10), kernel=(3, 3), strides=(1, 1))
    _add_convolutions(cases, 3, 1, 3, 16, sides=(20, 21), kernel=(3, 3), strides=(2, 2))
    _add_convolutions(cases, 2, 1, 70, 33, sides=(12, 13), kernel=(1, 1), strides=(1, 1))
    _add_convolutions(cases, 2, 1, 17, 20, sides=(7, 8), kernel=(1, 1), strides=(2, 2))
    _add_convolutions(cases, 4, 1, 1, 6, sides=(14, 14), kernel=(5, 5), strides=(1, 1))
    for _ in range(30):
        groups = cases.pick([1, 1, 1, 2, 3])
        _add_convolutions(cases, cases.between(1, 3), groups, *cases.shape(2, 600 // groups))


def wide_3x3_convolutions(cases):
    """Those that the CPU computes by Winograd's method, with few tiles or many."""
    for _ in range(8):
        sides = cases.between(3, 22), cases.between(3, 22)
        channels = (cases.pick([12, 17, 32, 70, 130]) for _ in "io")
        window = {"sides": sides, "kernel": (3, 3), "strides": (1, 1)}
        _add_convolutions(cases, cases.between(1, 3), 1, *channels, **window)
    x, filters, dy = (
        cases.dense(shape) for shape in [(9, 9, 14, 20), (3, 3, 20, 24), (9, 12, 12, 24)]
    )
    attributes = (1, 1, 3, 0, 1, 1, 1)
    cases.add("conv", [x, filters], [cases.blank(dy.shape)], attributes)
    cases.add("conv_data", [dy, filters], [cases.blank(x.shape)], attributes)
    cases.add("conv_weights", [x, dy], [cases.blank(filters.shape)], attributes)


def depthwise_convolutions(cases):
    _add_convolutions(cases, 3, 40, 1, 1, sides=(20, 19), kernel=(3, 3), strides=(1, 1))
    _add_convolutions(cases, 2, 17, 1, 1, sides=(16, 16), kernel=(5, 5), strides=(2, 2))
    _add_convolutions(cases, 2, 4, 1, 3)
    for _ in range(30):
        _add_convolutions(cases, cases.between(1, 3), cases.pick(LENGTHS), 1, 1)


def pools(cases):
    usual = [{"sides": (20, 21), "kernel": (side, side), "strides": (2, 2)} for side in (2, 3)]
    windows = [_window(cases, **window) for window in usual + [{}] * 30]
    windows += [((side, 8), (2, 2), (side // 2, 4), (2, 2, 0, 0, 1, 1)) for side in (6, 7)]
    for image, taps, result, attributes in windows:
        samples, channels = cases.between(1, 3), cases.pick(LENGTHS)
        x, dy = (cases.dense((samples, *sides, channels)) for sides in (image, result))
        cases.add("max_pool", [x], [cases.blank(dy.shape)], attributes + taps)
        cases.add("max_pool_gradient", [x, dy], [cases.blank(x.shape)], attributes + taps)


def indexing(cases):
    shapes = [(1, 300, 70), (40, 1, 1), *(cases.shape(3, 3000) for _ in range(30))]
    for outer, picks, inner in shapes:
        shape, rows, dtype = (
            (outer, picks, inner),
            cases.pick(LENGTHS),
            cases.pick(["float", "int"]),
        )
        spread = (outer, picks, 1) if cases.chance(0.5) else shape
        indices = cases.strided(spread, "int", limit=rows + 1).expanded(shape)
        table = cases.strided((outer, rows, inner), dtype)
        cases.add("gather", [table, indices], [cases.blank(shape, dtype)])
        cases.add("scatter", [cases.strided(shape), indices], [cases.blank(table.shape)])


def _add_follower(cases, product):
    """The maps that a back end may fuse: a scale, a bias, an addend and bounds, in any mixture."""
    shape, output = product.shape, cases.dense(product.shape)
    reads, steps = [product], [("load", (0,))]

    def load(view):
        reads.append(view.expanded(shape))
        return "load", (len(reads) - 1,)

    def apply(code, *operands):
        last = len(steps) - 1
        steps.extend([*operands, (code, tuple(range(last, last + 1 + len(operands))))])

    addend = output if cases.chance(0.5) else cases.dense(shape)
    if cases.chance(0.3):
        apply("multiply_add", load(cases.holding([-0.5])), load(addend))
    else:
        if cases.chance(0.7):
            apply("add", load(cases.dense(shape[-1:])))
        if cases.chance(0.5):
            apply("add", load(addend))
    for code, bound, probability in [("maximum", 0, 0.5), ("minimum", 6, 0.3), ("add", 1, 0.1)]:
        if cases.chance(probability):
            apply(code, constant(bound))
    cases.add("map", reads, [output], program=(steps, [("store", len(steps) - 1)]))


def followed_products(cases):
    for number in range(60):
        kind = ["matmul", "conv", "conv_data", "conv_weights"][number % 4]
        if kind == "matmul":
            rows, columns, depth = cases.shape(3, 10**5)
            shapes, attributes = [(rows, depth), (depth, columns), (rows, columns)], ()
        else:
            sizes = (cases.pick(LENGTHS), 1, 1) if cases.chance(0.3) else (1, *cases.shape(2, 400))
            x, filters, y, attributes = _conv_shapes(cases, cases.between(1, 2), *sizes)
            shapes = {"conv": (x, filters, y), "conv_data": (y, filters, x)}.get(
                kind, (x, y, filters)
            )
        second = cases.dense(shapes[1], role=cases.pick(["frozen", "constant"]))
        product = View.of(Tensor(f"product{number}", shapes[2]))
        cases.add(kind, [cases.dense(shapes[0]), second], [product], attributes)
        _add_follower(cases, product)


def chains(cases):
    """A product, a softmax's first half over rows or over columns, and another product."""
    sizes = [((2, 3), 20, 9), ((1,), 96, 1100), ((3,), 1, 7), ((2,), 53, 1000), ((2, 2), 8, 8)]
    sizes += [(cases.shape(cases.between(1, 2), 9), *cases.shape(2, 3000)) for _ in range(12)]
    for number, (batch, rows, columns) in enumerate(sizes):
        depth, shape = cases.between(1, 9), (*batch, rows, columns)
        tops = (*batch, 1, columns) if number % 5 == 4 else (*batch, rows, 1)
        scores, top, gaps = (
            View.of(Tensor(f"{name}{number}", sides)).expanded(shape)
            for name, sides in {"scores": shape, "top": tops, "gaps": shape}.items()
        )
        keys = cases.dense((*batch, columns, depth)).transposed([*range(len(batch)), -1, -2])
        cases.add("matmul", [cases.dense((*batch, rows, depth)), keys], [scores])
        loads = [("load", (0,)), ("load", (1,))]
        steps = [*loads, ("add", (0, 1))]
        cases.add("map", [scores, cases.strided(shape)], [top], program=(steps, [("maximum", 2)]))
        steps = [*loads, ("subtract", (0, 1))]
        cases.add("map", [scores, top], [gaps], program=(steps, [("store", 2)]))
        result = cases.blank((*batch, rows, depth))
        cases.add("matmul", [gaps, cases.dense((*batch, columns, depth))], [result])


def one_of_each(cases):
    """Each kernel, and a counter that shows how often the plan has run."""
    counter = cases.dense((5,))
    count = [("load", (0,)), constant(1), ("add", (0, 1))], [("store", 2)]
    cases.add("map", [counter], [counter], program=count)
    _add_map(cases, (9000,), (0,))
    for groups, channels in [(1, 5), (5, 1)]:
        _add_convolutions(cases, 2, groups, channels, channels, sides=(12, 12), strides=(1, 1))
    x, dy, pool = cases.dense((1, 4, 4, 3)), cases.dense((1, 2, 2, 3)), (2, 2, 0, 0, 1, 1, 2, 2)
    cases.add("max_pool_gradient", [x, dy], [cases.blank(x.shape)], pool)
    cases.add("matmul", [counter.expanded((1, 5)), cases.dense((5, 3))], [cases.blank((1, 3))])
    table, indices = cases.dense((2, 3, 4)), cases.dense((2, 3, 4), "int")
    for kind in ("gather", "scatter"):
        cases.add(kind, [table, indices], [cases.blank(table.shape)])


SORTS = [
    instructions,
    maps,
    reductions,
    matmuls,
    convolutions,
    wide_3x3_convolutions,
    depthwise_convolutions,
    pools,
    indexing,
    followed_products,
    chains,
]
