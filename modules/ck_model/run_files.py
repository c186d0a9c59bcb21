"""The files that train-bench reads. docs/train-bench.md describes their formats."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck import CkError, staged_file, write_atomically
from ck_model.data.columns import chunks
from ck_model.data.dataset import Dataset, Samples
from ck_model.plans.arena import checked_arena
from ck_model.plans.document import plan_from_json, plan_to_json
from ck_model.plans.plan import Plan
from ck_model.plans.text import plan_bytes
from ck_model.plans.weights import read_weights, word_type
from ck_model.schedule import batch_indices, dataset_line, gather_batch

__all__ = ["Batch", "Floats", "Run", "read_run", "read_weights"]

SAMPLE_TYPES: dict[int, np.dtype[Any]] = {1: np.dtype("u1"), 4: np.dtype("<i4"), 5: np.dtype("<f4")}
HEADER_SIZE = 4

Floats = NDArray[np.float32]
Batch = tuple[NDArray[Any], ...]
"""Each input and then the labels, in the shapes and types of the plan's ports."""


@dataclass(frozen=True)
class Run:
    """What `ck lower` left in a folder, for programs that train in Python."""

    plan: Plan
    weights: dict[str, NDArray[Any]]
    dataset: Dataset
    train: Sequence[str] = ()
    """The patterns that chose the weights to train."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """The `optimizer`, and the number of `classes` that a new head has."""

    def train_batches(self, seed: int) -> Iterator[Batch]:
        """Endlessly, the batches that the C runtime draws."""
        samples = self.dataset.train
        for indices in batch_indices(len(samples.labels), self.plan.batch_size, seed):
            yield tuple(gather_batch(self.plan, self.dataset, samples, indices))

    def test_batches(self) -> Iterator[Batch]:
        """Every test sample once. The last batch is filled up with samples that are masked."""
        samples, size = self.dataset.test, self.plan.batch_size
        count, mask = len(samples.labels), -1 if self.plan.loss_kind == "cross_entropy" else np.nan
        for first in range(0, count, size):
            indices = [index % count for index in range(first, first + size)]
            batch = gather_batch(self.plan, self.dataset, samples, indices)
            batch[-1].reshape(size, -1)[count - first :] = mask
            yield tuple(batch)


def read_run(folder: Path) -> Run:
    try:
        description = json.loads((folder / "plan.json").read_text())
        plan, data = plan_from_json(description["plan"]), description["data"]
        train = _read_samples(folder / "train.bin", data.pop("train_count"), plan)
        test = _read_samples(folder / "test.bin", data.pop("test_count"), plan)
    except (OSError, ValueError, KeyError) as error:
        raise CkError(f"{folder} does not hold what ck lower writes: {error}") from error
    data.update((name, tuple(value)) for name, value in data.items() if isinstance(value, list))
    dataset = Dataset(train, test, **data)
    weights = read_weights(folder / "weights.bin", plan)
    return Run(plan, weights, dataset, description.get("train", ()), description.get("facts", {}))


def write_run_files(
    folder: Path,
    plan: Plan,
    words: NDArray[np.int32],
    dataset: Dataset,
    train: Sequence[str] = (),
    facts: Mapping[str, Any] | None = None,
) -> list[str]:
    """`words` is the content of the weights file. Returns the files' names."""
    text = plan_bytes(plan, checked_arena(plan), dataset_line(dataset))
    data = {name: value for name, value in vars(dataset).items() if not isinstance(value, Samples)}
    data |= {"train_count": len(dataset.train.labels), "test_count": len(dataset.test.labels)}
    description = {
        "plan": plan_to_json(plan),
        "data": data,
        "train": [*train],
        "facts": facts or {},
    }
    folder.mkdir(parents=True, exist_ok=True)
    with staged_file(folder / "weights.bin") as staged:
        words.tofile(staged)
    _write_samples(folder / "train.bin", dataset.train, dataset.synthetic, plan)
    _write_samples(folder / "test.bin", dataset.test, dataset.synthetic, plan)
    write_atomically(folder / "plan.json", json.dumps(description).encode())
    write_atomically(folder / "plan.txt", text)
    return ["weights.bin", "train.bin", "test.bin", "plan.json", "plan.txt"]


def _write_samples(path: Path, samples: Samples, synthetic: bool, plan: Plan) -> None:
    columns = [samples.images, samples.labels, *(samples.more[p.name] for p in plan.inputs[1:])]
    types = [word_type(port) for port in (plan.input, plan.labels, *plan.inputs[1:])]
    types[:2] = [
        c.dtype if c.dtype == np.uint8 else t for c, t in zip(columns[:2], types, strict=False)
    ]
    codes = {kind: code for code, kind in SAMPLE_TYPES.items()}
    with staged_file(path) as staged, open(staged, "wb") as file:
        file.write(bytes([codes[types[0]], codes[types[1]], synthetic, 0]))
        for column, kind in zip(columns, types, strict=True):
            file.writelines(chunk.astype(kind).tobytes() for _, chunk in chunks(column))


def _read_samples(path: Path, count: int, plan: Plan) -> Samples:
    content, columns, start = np.asarray(np.memmap(path, np.uint8, "r")), [], HEADER_SIZE
    types = [*(SAMPLE_TYPES[code] for code in content[:2]), *map(word_type, plan.inputs[1:])]
    for port, kind in zip((plan.input, plan.labels, *plan.inputs[1:]), types, strict=True):
        sample = (
            port.shape[1:] if port.shape[0] == plan.batch_size else (port.size // plan.batch_size,)
        )
        columns.append(
            np.frombuffer(content, kind, count * math.prod(sample), start).reshape(count, *sample)
        )
        start += columns[-1].nbytes
    more = {port.name: column for port, column in zip(plan.inputs[1:], columns[2:], strict=True)}
    return Samples(columns[0], columns[1], more)
