"""Arithmetic on views that has not been stored yet, and the maps that store or reduce it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from ck_model.graph.values import Origin
from ck_model.plans.plan import Operation, Program, Step
from ck_model.plans.views import Shape, View, coalesced

LEAVES = ("load", "constant")


@dataclass
class ProgramBuilder:
    """Collects instructions and the views that they load, each only once."""

    views: dict[View, int] = field(default_factory=dict)
    steps: dict[Step, int] = field(default_factory=dict)
    stored: dict[View, int] = field(default_factory=dict)
    """The instruction whose value a view will hold, which later loads of that view take."""

    def add(self, code: str, *operands: int) -> int:
        return self.steps.setdefault((code, operands), len(self.steps))

    def include(self, views: Sequence[View], steps: Iterable[Step]) -> list[int]:
        """Add another program's instructions, and return their new numbers."""
        numbers: list[int] = []
        for code, operands in steps:
            if code == "load" and views[operands[0]] in self.stored:
                numbers.append(self.stored[views[operands[0]]])
                continue
            if code == "load":
                operands = (self.views.setdefault(views[operands[0]], len(self.views)),)
            elif code != "constant":
                operands = tuple(numbers[operand] for operand in operands)
            numbers.append(self.add(code, *operands))
        return numbers


@dataclass(frozen=True)
class Expression:
    """The value of the last instruction, at each element of views that have this shape."""

    shape: Shape
    views: tuple[View, ...]
    steps: tuple[Step, ...] = (("load", (0,)),)
    origins: tuple[Origin, ...] = ()

    @classmethod
    def of(cls, view: View) -> "Expression":
        return cls(view.shape, (view,))

    @classmethod
    def combined(cls, code: str, operands: Sequence["Expression"], origin: Origin) -> "Expression":
        builder = ProgramBuilder()
        builder.add(code, *(builder.include(item.views, item.steps)[-1] for item in operands))
        origins = dict.fromkeys([*(one for item in operands for one in item.origins), origin])
        return cls(operands[0].shape, (*builder.views,), (*builder.steps,), (*origins,))

    @property
    def view(self) -> View | None:
        """Where it already is in memory."""
        return self.views[0] if len(self.steps) == len(self.views) == 1 else None

    @property
    def order(self) -> list[int]:
        """The order of axes in which its first full view is read fastest."""
        full = (view.order for view in self.views if view.footprint == view.size)
        return next(full, list(range(len(self.shape))))

    def moved(self, shape: Shape, move: Callable[[View], View]) -> "Expression":
        return replace(self, shape=shape, views=tuple(map(move, self.views)))

    def reshaped(self, shape: Shape) -> "Expression | None":
        views = tuple(filter(None, (view.reshaped(shape) for view in self.views)))
        return replace(self, shape=shape, views=views) if len(views) == len(self.views) else None


Output = tuple[Expression, str, View]
"""What is computed, `store` or a reduction, and where that goes."""


def map_operation(origin: Origin, outputs: Sequence[Output], order: Sequence[int]) -> Operation:
    """A map that walks its axes in that order."""
    builder = ProgramBuilder()
    results = tuple((how, builder.include(item.views, item.steps)[-1]) for item, how, _ in outputs)
    operands = [*builder.views, *(view for _, _, view in outputs)]
    views, count = coalesced([view.transposed(order) for view in operands]), len(builder.views)
    fused = dict.fromkeys("/".join(one) for item, _, _ in outputs for one in item.origins)
    program = Program((*builder.steps,), results)
    return Operation(
        *origin, "map", (*views[:count],), (*views[count:],), program=program, fused=(*fused,)
    )


def tidied(operation: Operation) -> Operation:
    """The map without what no result needs, and with `a * b + c` as one instruction."""
    steps, results = list(operation.program.instructions), operation.program.results
    uses = Counter(source for _, source in results)
    for number in reversed(range(len(steps))):
        code, operands = steps[number]
        uses.update(operands if uses[number] and code not in LEAVES else ())
    for number, (code, operands) in enumerate(steps):
        for product, addend in (operands, operands[::-1]) if code == "add" and uses[number] else ():
            if steps[product][0] == "multiply" and uses[product] == 1:
                steps[number], uses[product] = ("multiply_add", (*steps[product][1], addend)), 0
                break
    numbers = {old: new for new, old in enumerate(sorted(+uses))}
    kept = [
        (code, operands if code in LEAVES else tuple(numbers[operand] for operand in operands))
        for code, operands in (steps[old] for old in numbers)
    ]
    builder = ProgramBuilder()
    final = builder.include(operation.reads, kept)
    results = tuple((how, final[numbers[source]]) for how, source in results)
    return replace(operation, reads=(*builder.views,), program=Program((*builder.steps,), results))
