"""Seeded data for a model that no dataset fits. It has some structure, so that the loss falls."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck_model.data.dataset import MASKED, Dataset, InputSpec, Samples, pixel_statistics
from ck_model.data.random import check_seed, random_fractions, splitmix64

MAX_SAMPLES = 1024
MAX_INPUT_VALUES = 2**25
# Parts of the seed's random stream that neither the batches nor the weights reach.
LABELS, PATTERN, NOISE = (2**62 + part * 2**40 for part in range(3))

Shape = tuple[int, ...]
InputsAndLabels = tuple[NDArray[Any], NDArray[Any]]


def synthetic_dataset(
    spec: InputSpec,
    batch_size: int,
    seed: int,
    *,
    label_shape: Shape,
    classes: int,
    vocabulary: int = 0,
) -> Dataset:
    """Whole batches to train on, at least one, and one more batch to test on.

    With no classes, the labels are float32 targets of 0 or 1. An integer input without a
    vocabulary holds 0 and 1, as a boolean one does.
    """
    check_seed(seed)
    sample = tuple(length for length in spec.sample if length is not None)
    if sample != spec.sample:
        raise ValueError(f"the input '{spec.name}' still has an open axis")
    words = vocabulary or (0 if spec.dtype == "float" else 2)
    batch_values = batch_size * max(math.prod(sample), math.prod(label_shape))
    split = max(min(MAX_SAMPLES // batch_size, MAX_INPUT_VALUES // batch_values), 1) * batch_size
    inputs, labels = _draw((split + batch_size, *sample), label_shape, classes, words, seed)
    train, test = Samples(inputs[:split], labels[:split]), Samples(inputs[split:], labels[split:])
    if words:
        return Dataset(train, test, 1.0, 0.0, synthetic=True)
    mean, deviation = pixel_statistics(train.images)
    deviation = deviation or 1.0
    return Dataset(train, test, 1 / deviation, -mean / deviation, synthetic=True)


def _draw(shape: Shape, label_shape: Shape, classes: int, words: int, seed: int) -> InputsAndLabels:
    count, positions = shape[0], math.prod(label_shape)
    if words and classes and len(label_shape) == 1 and label_shape == shape[1:]:
        return _sentences(count, positions, min(words, classes), seed)
    if positions > 1 and (classes or len(label_shape) > 1):
        inputs = _words(shape, words, seed) if words else _noise(shape, seed)
        values = _at_positions(inputs, label_shape).astype(np.int64)
        labels = values % (classes or 2) if words else values * (classes or 2) // 256
    else:
        kinds = classes or max(positions, 2)
        labels = (random_fractions(seed, LABELS, count) * kinds).astype(np.int32)
        if words:
            inputs = _topics(shape, labels, words, seed)
        else:
            inputs = _images(shape, labels, kinds, seed)
        if not classes:
            labels = labels[:, None] == np.arange(positions)
    label_type = np.float32 if not classes else np.uint8 if classes <= 256 else np.int32
    return inputs, labels.astype(label_type).reshape(count, *label_shape)


def _noise(shape: Shape, seed: int) -> NDArray[np.uint8]:
    size = math.prod(shape)
    return splitmix64(seed, NOISE, size // 8 + 1).astype("<u8").view(np.uint8)[:size].reshape(shape)


def _images(shape: Shape, labels: NDArray[Any], classes: int, seed: int) -> NDArray[Any]:
    """Half noise, and half a pattern that is shifted by the label."""
    size = math.prod(shape[1:])
    pattern = (random_fractions(seed, PATTERN, size + classes) * 128).astype(np.uint8)
    images = _noise((len(labels), size), seed) // 2
    for image, label in zip(images, labels, strict=True):
        image += pattern[label : label + size]
    return images.reshape(shape)


def _words(shape: Shape, words: int, seed: int) -> NDArray[np.int32]:
    """Words whose frequencies follow Zipf's law."""
    fractions = random_fractions(seed, NOISE, math.prod(shape)).reshape(shape)
    return np.asarray(np.minimum((words + 1) ** fractions, words).astype(np.int32) - 1)


def _topics(shape: Shape, labels: NDArray[Any], words: int, seed: int) -> NDArray[Any]:
    """Words of which the label decides the most frequent."""
    shifted = _words((len(labels), math.prod(shape[1:])), words, seed) + labels[:, None]
    return np.asarray(shifted % words, np.int32).reshape(shape)


def _sentences(count: int, length: int, words: int, seed: int) -> InputsAndLabels:
    """Words, each labelled with the next up to a random end."""
    tokens = _words((count, length + 1), words, seed)
    ends = length * (1 + random_fractions(seed, LABELS, count)) / 2
    labels = np.where(np.arange(length) <= ends[:, None], tokens[:, 1:], MASKED)
    return tokens[:, :-1], labels.astype(np.int32)


def _at_positions(inputs: NDArray[Any], label_shape: Shape) -> NDArray[Any]:
    """For each label, the value of the input's first channel that lies nearest to it."""
    sample, rank = inputs.shape[1:], len(label_shape)
    if len(sample) > rank and sample[:rank] == label_shape != sample[-rank:]:
        return inputs.reshape(len(inputs), *label_shape, -1)[..., 0]
    sides = ((1,) * rank + sample)[-rank:]
    values = inputs.reshape(len(inputs), -1, *sides)[:, 0]
    for axis, (side, length) in enumerate(zip(sides, label_shape, strict=True), 1):
        values = values.take(np.arange(length) * side // length, axis)
    return values
