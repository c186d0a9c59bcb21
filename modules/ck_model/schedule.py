"""Everything that a run derives from its seed and step number.

train-bench's schedule.c and samples.c give the same batches and learning rates.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck_model.data.dataset import Dataset, Samples
from ck_model.data.random import check_seed, random_fractions, splitmix64
from ck_model.plans.plan import Plan
from ck_model.plans.text import DatasetLine
from ck_model.plans.weights import word_type

__all__ = [
    "batch_indices",
    "check_seed",
    "dropout_mask",
    "initial_weights",
    "learning_rate_at",
    "random_fractions",
    "splitmix64",
]


def initial_weights(plan: Plan, seed: int) -> dict[str, NDArray[Any]]:
    """Uses the upper half of the seed's random stream, which the batches never reach."""
    weights = {}
    for parameter in plan.parameters:
        tensor, values = parameter.tensor, parameter.values
        if values is None:
            fractions = random_fractions(seed, 2**63 + parameter.stream_position, tensor.size)
            values = ((2 * fractions - 1) * parameter.initial_bound).reshape(tensor.shape)
        weights[tensor.name] = np.broadcast_to(values, tensor.shape).astype(word_type(tensor))
    return weights


def batch_indices(sample_count: int, batch_size: int, seed: int) -> Iterator[list[int]]:
    """Endless batches. An epoch shuffles the order before it, and leaves out any partial batch."""
    order, position = list(range(sample_count)), 0
    while True:
        for first in range(0, sample_count - batch_size + 1, batch_size):
            for index, value in enumerate(splitmix64(seed, position, batch_size), first):
                other = index + int(value) % (sample_count - index)
                order[index], order[other] = order[other], order[index]
            position += batch_size
            yield order[first : first + batch_size]


def dataset_line(dataset: Dataset) -> DatasetLine:
    scales, shifts = np.broadcast_arrays(*np.atleast_1d(dataset.pixel_scale, dataset.pixel_shift))
    is_interleaved = dataset.channels_last and len(scales) > 1
    repeat = 1 if is_interleaved else math.prod(dataset.train.images.shape[1:]) // len(scales)
    counts = len(dataset.train.labels), len(dataset.test.labels)
    return DatasetLine(*counts, repeat, scales.tolist(), shifts.tolist())


def gather_batch(
    plan: Plan, dataset: Dataset, samples: Samples, indices: list[int]
) -> list[NDArray[Any]]:
    """The inputs and then the labels, in the shapes and types of the plan's ports."""
    columns = [
        samples.images,
        *(samples.more[item.name] for item in plan.inputs[1:]),
        samples.labels,
    ]
    batch = [
        column[indices].astype(word_type(port)).reshape(port.shape)
        for column, port in zip(columns, (*plan.inputs, plan.labels), strict=True)
    ]
    if plan.input.dtype == "float":
        line = dataset_line(dataset)
        by_channel = batch[0].reshape(-1, len(line.scales), line.repeat)
        by_channel *= np.array(line.scales, np.float32)[:, None]
        by_channel += np.array(line.shifts, np.float32)[:, None]
    return batch


def learning_rate_at(step: int, steps: int, peak: float, schedule: str = "linear") -> float:
    """Unless constant, it rises over the first tenth of the steps, then falls. Counts from 0."""
    warm_up = steps // 10
    if schedule == "constant":
        return peak
    if step < warm_up:
        return peak * (step + 1) / warm_up
    if schedule == "cosine":
        return peak * (1 + math.cos(math.pi * (step - warm_up) / (steps - warm_up))) / 2
    return peak * (steps - step) / (steps - warm_up)


def dropout_mask(count: int, step: int, salt: int, keep: float) -> NDArray[np.bool_]:
    """Which of a tensor's values a training step keeps."""
    offset = _hash32(_hash32(np.array([salt], np.uint32)) + np.uint32(step))
    draws = _hash32(np.arange(count, dtype=np.uint32) + offset) >> np.uint32(8)
    return np.asarray(draws < float(np.float32(keep)) * 2**24)


def _hash32(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    values = (values ^ (values >> np.uint32(16))) * np.uint32(0x7FEB352D)
    values = (values ^ (values >> np.uint32(15))) * np.uint32(0x846CA68B)
    return np.asarray(values ^ (values >> np.uint32(16)), np.uint32)
