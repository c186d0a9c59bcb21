"""A dataset, the checks of its values against a model, and the reader of IDX files."""

import gzip
import math
import struct
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ck import CkError
from ck_model.data.columns import Column as Column
from ck_model.data.columns import chunks, find_first, format_shape

MASKED = -1
GZIP_MAGIC = b"\x1f\x8b"
UNSIGNED_BYTE_MAGIC = b"\x00\x00\x08"

Scaling = float | tuple[float, ...]
"""One number, or one for each channel."""


class Misfit(CkError):
    """The data is sound, but does not fit the model's input."""


@dataclass(frozen=True)
class InputSpec:
    """A model's input without the batch axis. An open axis is None."""

    name: str
    dtype: Literal["float", "int", "bool"]
    sample: tuple[int | None, ...]


@dataclass(frozen=True)
class Samples:
    """The training or the test part of a dataset."""

    images: Column
    """Feeds the model's first input, whatever that holds."""
    labels: Column
    """Class numbers, of which -1 is masked, or float32 targets."""
    more: Mapping[str, Column] = field(default_factory=dict)
    """Feeds further inputs, by name."""
    locate: Callable[[int], str] = field(default="row {}".format, compare=False, repr=False)
    """Names the file that a row came from, and its place there."""


@dataclass(frozen=True)
class Dataset:
    """Samples to train and test on. The first input is `value * pixel_scale + pixel_shift`."""

    train: Samples
    test: Samples
    pixel_scale: Scaling
    pixel_shift: Scaling
    synthetic: bool = False
    class_names: tuple[str, ...] = ()
    channels_last: bool = False
    """Whether the channels are a sample's last axis instead of its first."""


def class_count(dataset: Dataset) -> int | None:
    """How many classes the data has, if it names them or its labels leave no doubt."""
    if dataset.class_names:
        return len(dataset.class_names)
    labels = dataset.train.labels
    if labels.dtype.kind == "f" or math.prod(labels.shape[1:]) != 1:
        return None
    values, counts = np.unique(_all_labels(dataset), return_counts=True)
    is_complete = np.array_equal(values, np.arange(len(values))) and counts.min() >= 2
    return len(values) if is_complete else None


def is_one_hot(labels: Column) -> bool:
    """Whether each sample has a row of several labels, with one 1 among zeros."""
    if len(labels.shape) != 2 or labels.shape[1] < 2:
        return False
    return not find_first(
        labels, lambda rows: ((rows == 1).sum(1) != 1) | ((rows != 0).sum(1) != 1)
    )


def check_labels(dataset: Dataset, classes: int) -> None:
    """Refuse a label that is neither one of the model's classes nor masked."""
    for part in (dataset.train, dataset.test):
        _refuse_first(
            part,
            part.labels,
            lambda labels: _is_outside(labels, MASKED, classes),
            f"the label is {{}}, but the model scores {classes} classes, from 0 to {classes - 1}",
        )
        if find_first(part.labels, lambda chunk: chunk != MASKED) is None:
            kind = "training" if part is dataset.train else "test"
            raise CkError(
                f"{part.locate(0)}: this and every other {kind} label is -1, which is masked"
            )
    labels, first = dataset.train.labels, dataset.train.locate(0)
    if math.prod(labels.shape[1:]) == 1 and np.unique(_all_labels(dataset)).tolist() == [-1, 1]:
        problem = f"{first}: the labels are -1 and 1, but -1 masks a sample"
        raise CkError(problem, hint="number the classes 0 and 1")


def check_binary_labels(dataset: Dataset) -> None:
    """Refuse a target that is not from 0 to 1."""
    for part in (dataset.train, dataset.test):
        _refuse_first(
            part,
            part.labels,
            lambda targets: ~((targets >= 0) & (targets <= 1)),
            "the label is {}, but a binary loss needs labels from 0 to 1",
            "--loss=squared fits any numbers",
        )


def check_tokens(dataset: Dataset, name: str, vocabulary: int) -> None:
    """Refuse a token outside the vocabulary of the input `name`, which is "" for the first."""
    for part in (dataset.train, dataset.test):
        _refuse_first(
            part,
            part.more[name] if name else part.images,
            lambda tokens: _is_outside(tokens, 0, vocabulary),
            f"token {{}} is not among the {vocabulary} of the model's "
            + (f"input '{name}'" if name else "vocabulary"),
        )


def _is_outside(values: NDArray[Any], first: int, end: int) -> NDArray[np.bool_]:
    outside = (values < first) | (values >= end)
    return outside | (values != np.floor(values)) if values.dtype.kind == "f" else outside


def _refuse_first(
    part: Samples,
    column: Column,
    is_wrong: Callable[[NDArray[Any]], NDArray[np.bool_]],
    problem: str,
    hint: str = "",
) -> None:
    if found := find_first(column, is_wrong):
        row, value = found
        raise CkError(f"{part.locate(row)}: {problem.replace('{}', str(value), 1)}", hint=hint)


def _all_labels(dataset: Dataset) -> NDArray[Any]:
    return np.concatenate([part.labels[:].ravel() for part in (dataset.train, dataset.test)])


def pixel_statistics(images: Column) -> tuple[float, float]:
    """Mean and standard deviation from exact sums, without a floating-point copy of the images."""
    size, total, squares = math.prod(images.shape), 0, 0
    for _, chunk in chunks(images):
        pixels = chunk.ravel()
        total += int(pixels.sum(dtype=np.uint64))
        squares += int(np.einsum("i,i->", pixels, pixels, dtype=np.uint64))
    return total / size, math.sqrt(squares * size - total**2) / size


def read_dataset(folder: Path) -> Dataset:
    """Images in the IDX format, under the four file names that MNIST established."""
    train, test = _read_samples(folder, "train"), _read_samples(folder, "t10k")
    if train.images.shape[1:] != test.images.shape[1:]:
        sizes = " and ".join(format_shape(part.images.shape[1:]) for part in (train, test))
        raise CkError(f"the training and test images in {folder} differ in size: {sizes}")
    mean, deviation = pixel_statistics(train.images)
    if deviation == 0:
        raise CkError(f"every pixel of the training images in {folder} has the same value")
    return Dataset(train, test, 1 / deviation, -mean / deviation)


def _read_samples(folder: Path, prefix: str) -> Samples:
    images = _read_idx(_find_file(folder, f"{prefix}-images-idx3-ubyte"), rank=3)
    label_file = _find_file(folder, f"{prefix}-labels-idx1-ubyte")
    labels = _read_idx(label_file, rank=1)
    if len(images) != len(labels):
        raise CkError(f"{folder} has {len(images)} {prefix} images but {len(labels)} labels")
    return Samples(images, labels, locate=lambda row: f"{label_file}, row {row}")


def _find_file(folder: Path, name: str) -> Path:
    for path in (folder / name, folder / f"{name}.gz"):
        if path.is_file():
            return path
    raise CkError(f"{folder} has neither {name} nor {name}.gz")


def _read_idx(path: Path, rank: int) -> NDArray[np.uint8]:
    try:
        content = path.read_bytes()
        if content.startswith(GZIP_MAGIC):
            content = gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise CkError(f"cannot read {path}: {error}") from error
    header_size = 4 + 4 * rank
    if len(content) < header_size or content[:4] != UNSIGNED_BYTE_MAGIC + bytes([rank]):
        raise CkError(f"{path} is not a {rank}-dimensional IDX file of unsigned bytes")
    shape = struct.unpack_from(f">{rank}I", content, 4)
    values = np.frombuffer(content, np.uint8, offset=header_size)
    if values.size != math.prod(shape):
        raise CkError(f"{path} declares {format_shape(shape)} values but holds {values.size}")
    if values.size == 0:
        raise CkError(f"{path} is empty")
    return values.reshape(shape)
