"""Writes plan.txt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ck_model.plans.arena import Arena
from ck_model.plans.plan import RATE, STEP_NUMBER, TEST_LOSS, Operation, Plan
from ck_model.plans.views import Tensor

FORMAT_VERSION = 2


@dataclass(frozen=True)
class DatasetLine:
    """Value i of a sample's first input is scaled as channel `i // repeat % len(scales)`."""

    train_count: int
    test_count: int
    repeat: int = 2**31 - 1
    scales: Sequence[float] = (1.0,)
    shifts: Sequence[float] = (0.0,)


def plan_bytes(plan: Plan, arena: Arena, dataset: DatasetLine | None = None) -> bytes:
    """A plan with a training step needs a dataset."""
    return "".join(f"{line}\n" for line in _lines(plan, arena, dataset)).encode()


def _lines(plan: Plan, arena: Arena, dataset: DatasetLine | None) -> Iterator[str]:
    numbers = {tensor: number for number, tensor in enumerate(plan.tensors)}
    roles = dict.fromkeys(plan.state, "state")
    roles |= {
        p.tensor: "constant" if p.role == "constant" else "parameter" for p in plan.parameters
    }
    yield f"ck-plan {FORMAT_VERSION}"
    yield f"arena {arena.size}"
    yield f"tensors {len(numbers)}"
    for tensor in numbers:
        place = f"{arena.offsets[tensor.storage]} {tensor.size}"
        yield f"  {plain_word(tensor.name)} {tensor.dtype} {roles.get(tensor, 'value')} {place}"
    ports = list(_ports(plan))
    yield f"ports {len(ports)}"
    for role, tensor in ports:
        yield f"  {role} {numbers[tensor]} {(*tensor.shape, 1)[0]}"
    sequences = {"predict": plan.predictions}
    if dataset:
        pairs = [f"{a!r} {b!r}" for a, b in zip(dataset.scales, dataset.shifts, strict=True)]
        counts = f"{dataset.train_count} {dataset.test_count}"
        yield f"dataset {counts} {plan.loss_kind} {dataset.repeat} {_counted(pairs)}"
        sequences = {"step": plan.operations, **sequences}
    for name, operations in sequences.items():
        yield f"{name} {len(operations)}"
        yield from (_operation_line(operation, numbers) for operation in operations)


def plain_word(name: str) -> str:
    """A tensor's name is there for people, and must be one word that is not too long."""
    return "".join(letter if "!" <= letter <= "~" else "_" for letter in name[-200:]) or "_"


def _ports(plan: Plan) -> Iterator[tuple[str, Tensor]]:
    yield from (("input", tensor) for tensor in plan.inputs)
    yield from (("output", tensor) for tensor in plan.outputs)
    if plan.operations:
        yield from (("labels", plan.labels), ("loss", plan.loss), ("test_loss", TEST_LOSS))
        yield from (("rate", RATE), ("step_number", STEP_NUMBER))


def _operation_line(operation: Operation, numbers: dict[Tensor, int]) -> str:
    counts = f"{len(operation.reads)} {len(operation.writes)}"
    parts = [f"{operation.id} {operation.device} {operation.kind} {counts}"]
    for view in operation.reads + operation.writes:
        axes = [
            f"{length} {stride}" for length, stride in zip(view.shape, view.strides, strict=True)
        ]
        parts.append(f"{numbers[view.tensor]} {view.offset} {_counted(axes)}")
    if operation.kind == "map":
        instructions, results = operation.program
        parts.append(str(len(instructions)))
        parts += (" ".join(map(str, (code, *operands))) for code, operands in instructions)
        parts += (f"{combine} {source}" for combine, source in results)
    else:
        parts.append(_counted(operation.attributes))
    return "  " + "  ".join(parts)


def _counted(items: Sequence[object]) -> str:
    return " ".join(map(str, [len(items), *items]))
