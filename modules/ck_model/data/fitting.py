"""What every reader does to its samples: fit their shape, hold out a test part, scale pixels."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ck import CkError
from ck_model.data.columns import SelectedRows, format_shape
from ck_model.data.dataset import Dataset, InputSpec, Misfit, Samples, Scaling, pixel_statistics
from ck_model.data.options import DataOptions
from ck_model.data.preprocessing import CHANNEL_COUNTS, IMAGENET, Recipe
from ck_model.data.random import splitmix64

# A part of the seed's random stream that the batches, weights and synthetic data do not reach.
HOLD_OUT = 2**61

TEST_PARTS = ("test", "val", "valid", "validation")
"""The first of these names that a file or folder has is its test part."""


def matches(shape: tuple[int, ...], spec: InputSpec) -> bool:
    """Whether the input takes a sample of exactly this shape."""
    return len(shape) == len(spec.sample) and all(
        wanted in (None, length) for length, wanted in zip(shape, spec.sample, strict=True)
    )


def fit_sample(found: tuple[int, ...], spec: InputSpec, what: str) -> tuple[int, ...]:
    """The shape in which the input takes a sample: as it is, with a single channel, or flat."""
    shapes = [found, (1, *found), (*found, 1)]
    shapes += [found[1:]] if found[:1] == (1,) else []
    shapes += [found[:-1], (1, *found[:-1])] if found[-1:] == (1,) else []
    shapes += [(math.prod(found),)] if None not in spec.sample else []
    for shape in shapes:
        if matches(shape, spec):
            return shape
    raise Misfit(
        f"the model's input '{spec.name}' has shape {format_shape(spec.sample) or 1}, "
        f"but {what} are {format_shape(found) or 'single numbers'}"
    )


def hold_out(samples: Samples, path: Path, options: DataOptions) -> tuple[Samples, Samples]:
    """Nine tenths to train on and a seeded tenth to test on, each in its original order."""
    if options.only_tests:
        return samples, samples
    count = len(samples.labels)
    if count < 2:
        raise CkError(f"{path} needs at least 2 samples, to train and to test on, but has {count}")
    order = np.argsort(splitmix64(options.seed, HOLD_OUT, count), kind="stable")
    held = max(count // 10, 1)
    return _select(samples, np.sort(order[held:])), _select(samples, np.sort(order[:held]))


def _select(samples: Samples, rows: NDArray[np.intp]) -> Samples:
    return Samples(
        SelectedRows(samples.images, rows),
        SelectedRows(samples.labels, rows),
        {name: SelectedRows(column, rows) for name, column in samples.more.items()},
        lambda row: samples.locate(int(rows[row])),
    )


def scale_pixels(dataset: Dataset, path: Path, options: DataOptions) -> Dataset:
    """By --mean and --std, else as a pretrained model expects, else by the pixels' own."""
    shape = dataset.train.images.shape[1:]
    is_last = len(shape) == 3 and shape[0] not in CHANNEL_COUNTS and shape[2] in CHANNEL_COUNTS
    channels = shape[2 if is_last else 0] if len(shape) == 3 else 1
    usual = options.own_scaling or (IMAGENET if options.pretrained and channels == 3 else None)
    if usual is None and not (options.mean and options.std):
        mean, deviation = pixel_statistics(dataset.train.images)
        if deviation == 0:
            raise CkError(f"every pixel of the training images in {path} has the same value")
        if not options.mean and not options.std:
            scale, shift = 1 / deviation, -mean / deviation
            return replace(dataset, pixel_scale=scale, pixel_shift=shift, channels_last=is_last)
        usual = Recipe([mean / 255], [deviation / 255])
    recipe = (usual or Recipe([0], [1])).overridden(options.mean, options.std, None)
    for name, values in (("mean", recipe.mean), ("std", recipe.std)):
        if len(values) not in (1, channels):
            problem = f"--{name} has {len(values)} numbers for {channels} channel(s)"
            raise CkError(problem, hint="give one number, or one for each channel")
    means, deviations = np.broadcast_arrays(recipe.mean, recipe.std)
    return replace(
        dataset,
        pixel_scale=_as_scaling(1 / (255 * deviations)),
        pixel_shift=_as_scaling(-means / deviations),
        channels_last=is_last,
    )


def _as_scaling(values: NDArray[np.float64]) -> Scaling:
    return float(values[0]) if len(values) == 1 else tuple(values.tolist())
