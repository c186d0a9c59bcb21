"""Which device runs each operation. schemas/placement.schema.json describes the file."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ck import CkError, did_you_mean, read_document
from ck_model.plans.plan import Operation, Phase, Plan

DEVICE = re.compile(r"cpu|(opencl|cuda)(?::([0-9]{1,3}))?")
KEYS = ("default", "description", "placement")
VERSION1_PART = re.compile(
    r"(add|average_pool|batch_norm|clip|concat|conv|cross_entropy|dropout|gather|gemm|matmul"
    r"|max_pool|mul|relu|sgd|sigmoid|slice|softmax|sum_to|tanh)(_[a-z]+)?[0-9]*"
)
"""The last part of an id in ck-plan 1, whose operations were others."""


def parse_device(text: object) -> str:
    """The name that a plan uses: `cpu`, `opencl:N` or `cuda:N`."""
    match = DEVICE.fullmatch(text) if isinstance(text, str) else None
    if not match:
        raise CkError(f"unknown device '{text}'", hint="use cpu, opencl[:N] or cuda[:N]")
    return f"{match[1]}:{int(match[2] or 0)}" if match[1] else "cpu"


def place(plan: Plan, device: str, file: Path | None = None) -> Plan:
    """`device` runs whatever the file gives neither a device nor a default."""
    default, devices = parse_device(device), {}
    if file is not None:
        document = read_document(file)
        try:
            devices = _read_devices(document, plan)
            default = parse_device(document.get("default", default))
        except CkError as error:
            raise CkError(f"{file}: {error.message}", hint=error.hint) from error

    def placed(operation: Operation) -> Operation:
        chosen = (devices[name] for name in _names_of(operation) if name in devices)
        return replace(operation, device=next(chosen, default))

    step, predictions = (tuple(map(placed, side)) for side in (plan.operations, plan.predictions))
    return replace(plan, operations=step, predictions=predictions)


def _names_of(operation: Operation) -> Iterator[str]:
    """The first that has a device wins: the most specific, and its own node before any fused."""
    yield operation.id
    for name in (f"{operation.node}/{operation.phase}", *operation.fused):
        yield from (name, name.partition("/")[0], f"{name}/*")


def _read_devices(document: dict[str, Any], plan: Plan) -> dict[str, str]:
    for key in document:
        if key not in KEYS:
            hint = did_you_mean(str(key), KEYS) or "operations go under the key 'placement'"
            raise CkError(f"unknown key '{key}'", hint=hint)
    devices = document.get("placement")
    if not isinstance(devices, dict):
        raise CkError("'placement' must map operation ids or node names to devices")
    known = {name for operation in plan.operations for name in _names_of(operation)}
    known |= {*plan.nodes, *(f"{node}/{phase}" for node in plan.nodes for phase in get_args(Phase))}
    keys = {name: _key(str(name), known) for name in devices}
    if unknown := [str(name) for name in devices if keys[name] is None]:
        hint = did_you_mean(unknown[0], sorted(known)) or "ck show model:NAME lists the ids"
        raise CkError(f"the model has no operation {', '.join(map(repr, unknown))}", hint=hint)
    return {keys[name] or "": parse_device(device) for name, device in devices.items()}


def _key(name: str, known: set[str]) -> str | None:
    """A part that only ck-plan 1 had stands for the operations that have no device otherwise."""
    phase, _, part = name.rpartition("/")
    if name in known:
        return name
    return (
        f"{phase}/*" if "/" in phase and phase in known and VERSION1_PART.fullmatch(part) else None
    )
