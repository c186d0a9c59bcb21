"""The files that train-bench reads. docs/train-bench.md describes their formats."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck import CkError, write_atomically
from ck_model.arena import Arena, checked_arena
from ck_model.dataset import Dataset, Samples, check_dataset_fits
from ck_model.plan import Operation, Plan
from ck_model.plan_json import plan_from_json, plan_to_json
from ck_model.schedule import batch_indices, check_seed, initial_weights

FORMAT_VERSION = 1
SAMPLE_TYPES = {1: "u1", 4: "<i4"}

Floats = NDArray[np.float32]
Batch = tuple[Floats, Floats]
"""Inputs and labels, in the shapes of the plan's ports."""


@dataclass(frozen=True)
class Run:
    """What `ck lower` left in a folder, for programs that train in Python."""

    plan: Plan
    weights: dict[str, Floats]
    dataset: Dataset
    train: Sequence[str] = ()
    """The patterns that chose the weights to train."""

    def train_batches(self, seed: int) -> Iterator[Batch]:
        """Endlessly, the batches that the C runtime draws."""
        samples = self.dataset.train
        for indices in batch_indices(len(samples.labels), self.plan.batch_size, seed):
            yield self._gather(samples, indices)

    def test_batches(self) -> Iterator[Batch]:
        """Every test sample once. The last batch is filled up with samples that are masked."""
        samples, size = self.dataset.test, self.plan.batch_size
        count = len(samples.labels)
        for first in range(0, count, size):
            indices = [index % count for index in range(first, first + size)]
            inputs, labels = self._gather(samples, indices)
            labels.reshape(size, -1)[count - first :] = -1
            yield inputs, labels

    def _gather(self, samples: Samples, indices: list[int]) -> Batch:
        inputs = samples.images[indices].astype(np.float32).reshape(self.plan.input.shape)
        inputs *= np.float32(self.dataset.pixel_scale)
        inputs += np.float32(self.dataset.pixel_shift)
        return inputs, samples.labels[indices].astype(np.float32).reshape(self.plan.labels.shape)


def read_run(folder: Path) -> Run:
    try:
        description = json.loads((folder / "plan.json").read_text())
        plan, data = plan_from_json(description["plan"]), description["data"]
        train = _read_samples(folder / "train.bin", data.pop("train_count"), plan)
        test = _read_samples(folder / "test.bin", data.pop("test_count"), plan)
    except (OSError, ValueError, KeyError) as error:
        raise CkError(f"{folder} does not hold what ck lower writes: {error}") from error
    weights = read_weights(folder / "weights.bin", plan)
    return Run(plan, weights, Dataset(train, test, **data), description.get("train", ()))


def read_weights(path: Path, plan: Plan) -> dict[str, Floats]:
    tensors = [parameter.tensor for parameter in plan.parameters]
    ends = np.cumsum([tensor.size for tensor in tensors])
    if not path.is_file() or path.stat().st_size != 4 * ends[-1]:
        raise CkError(f"{path} does not hold the {ends[-1]:,} weights of this model")
    parts = zip(tensors, np.split(np.fromfile(path, "<f4"), ends[:-1]), strict=True)
    return {tensor.name: values.reshape(tensor.shape) for tensor, values in parts}


def write_run_files(
    folder: Path, plan: Plan, dataset: Dataset, seed: int, train: Sequence[str] = ()
) -> list[Path]:
    check_seed(seed)
    check_dataset_fits(dataset, plan)
    arena = checked_arena(plan)
    description = {"plan": plan_to_json(plan), "data": _describe(dataset), "train": [*train]}
    contents = {
        "weights.bin": weight_bytes(initial_weights(plan, seed)),
        "train.bin": _sample_bytes(dataset.train, dataset.synthetic),
        "test.bin": _sample_bytes(dataset.test, dataset.synthetic),
        "plan.json": json.dumps(description).encode(),
        "plan.txt": plan_bytes(plan, arena, dataset),
    }
    for name, content in contents.items():
        write_atomically(folder / name, content)
    return [folder / name for name in contents]


def weight_bytes(weights: Mapping[str, Floats]) -> bytes:
    return b"".join(values.astype("<f4").tobytes() for values in weights.values())


def plan_bytes(plan: Plan, arena: Arena, dataset: Dataset | None = None) -> bytes:
    return "".join(f"{line}\n" for line in _plan_lines(plan, arena, dataset)).encode()


def _describe(dataset: Dataset) -> dict[str, Any]:
    return {
        "train_count": len(dataset.train.labels),
        "test_count": len(dataset.test.labels),
        "pixel_scale": dataset.pixel_scale,
        "pixel_shift": dataset.pixel_shift,
        "synthetic": dataset.synthetic,
    }


def _sample_bytes(samples: Samples, synthetic: bool) -> bytes:
    arrays = (samples.images, samples.labels)
    header = bytes([*(array.itemsize for array in arrays), synthetic, 0])
    return header + b"".join(item.astype(SAMPLE_TYPES[item.itemsize]).tobytes() for item in arrays)


def _read_samples(path: Path, count: int, plan: Plan) -> Samples:
    content = path.read_bytes()
    input_width, label_width, _, _ = content[:4]
    size = count * plan.input.size // plan.batch_size
    inputs = np.frombuffer(content, SAMPLE_TYPES[input_width], size, offset=4)
    labels = np.frombuffer(content, SAMPLE_TYPES[label_width], offset=4 + inputs.nbytes)
    label_shape = (count, -1) if plan.vocabulary else (count,)
    return Samples(inputs.reshape(count, *plan.input.shape[1:]), labels.reshape(label_shape))


def _plan_lines(plan: Plan, arena: Arena, dataset: Dataset | None) -> Iterator[str]:
    yield f"ck-plan {FORMAT_VERSION}"
    if dataset:
        counts = f"{len(dataset.train.labels)} {len(dataset.test.labels)}"
        yield f"dataset {counts} {dataset.pixel_scale!r} {dataset.pixel_shift!r}"
    yield f"arena {arena.size}"
    parameters, tensors = {parameter.tensor for parameter in plan.parameters}, plan.tensors
    yield f"tensors {len(tensors)}"
    for tensor in tensors:
        role = "parameter" if tensor in parameters else "value"
        yield f"  {tensor.name} {role} {arena.offsets[tensor.storage]}  {_counted(tensor.shape)}"
    yield "ports " + " ".join(tensor.name for tensor in plan.ports)
    yield f"operations {len(plan.operations)}"
    yield from map(_operation_line, plan.operations)


def _operation_line(operation: Operation) -> str:
    return (
        f"  {operation.id} {operation.phase} {operation.device} {operation.kind}"
        f"  {_counted([tensor.name for tensor in operation.inputs])}"
        f"  {_counted([tensor.name for tensor in operation.outputs])}"
        f"  {_counted(operation.attributes)}"
    )


def _counted(items: Sequence[object]) -> str:
    return " ".join(map(str, [len(items), *items]))
