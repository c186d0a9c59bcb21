"""Reads an .npz file of inputs and labels."""

import shutil
import zipfile
import zlib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ck import CkError
from ck_model.data.cache import cached_arrays, new_array
from ck_model.data.columns import chunks, find_first, format_shape
from ck_model.data.dataset import Dataset, InputSpec, Misfit, Samples
from ck_model.data.fitting import TEST_PARTS, fit_sample, hold_out, matches, scale_pixels
from ck_model.data.options import DataOptions

Arrays = dict[str, NDArray[Any]]
"""By their names in the file: one to train on, and perhaps one to test on."""

ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError)


def read_arrays(
    path: Path, inputs: Sequence[InputSpec], options: DataOptions, cache: Path
) -> Dataset:
    options.allow_only("mean", "std", path=path, kind="arrays")
    columns = cached_arrays(cache, [path], tuple(inputs), lambda to: _decode(path, inputs, to))
    if "labels-1" in columns:
        train = _samples(columns, 0, inputs, f"{path}, training row")
        test = _samples(columns, 1, inputs, f"{path}, test row")
    else:
        train, test = hold_out(_samples(columns, 0, inputs, f"{path}, row"), path, options)
    dataset = Dataset(train, test, 1.0, 0.0)
    if inputs[0].dtype == "float" and train.images.dtype == np.uint8:
        return scale_pixels(dataset, path, options)
    options.allow_only(path=path, kind="numbers that are used as they are")
    return dataset


def _samples(columns: Arrays, part: int, inputs: Sequence[InputSpec], place: str) -> Samples:
    more = {
        spec.name: columns[key]
        for index, spec in enumerate(inputs[1:], 1)
        if (key := f"input{index}-{part}") in columns
    }
    first, labels = columns[f"input0-{part}"], columns[f"labels-{part}"]
    return Samples(first, labels, more, lambda row: f"{place} {row}")


def _decode(path: Path, inputs: Sequence[InputSpec], folder: Path) -> None:
    unpacked = folder / "unpacked"
    unpacked.mkdir()
    try:
        with zipfile.ZipFile(path) as archive:
            _convert_archive(path, archive, inputs, unpacked, folder)
    except ARCHIVE_ERRORS as error:
        problem = f"cannot read {path}: {error}"
        raise CkError(problem, hint="write it with numpy.savez") from error
    shutil.rmtree(unpacked)


def _convert_archive(
    path: Path, archive: zipfile.ZipFile, inputs: Sequence[InputSpec], unpacked: Path, folder: Path
) -> None:
    present = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    test = next((end for end in TEST_PARTS if {f"x_{end}", f"y_{end}"} & {*present}), "")

    def unpack(stem: str) -> Arrays:
        return {
            name: _unpack(path, archive, name, unpacked / str(present.index(name)))
            for name in _part_names(path, stem, present, test)
        }

    labels = unpack("y")
    _check_sizes(path, labels, labels)
    has_floats = any(array.dtype.kind == "f" for array in labels.values())
    _write(path, labels, np.float32 if has_floats else np.int32, folder / "labels")
    for index, spec in enumerate(inputs):
        if index and spec.name in ("x", "y"):
            problem = f"the model's input '{spec.name}' cannot be read from {path}"
            raise Misfit(f"{problem}, where x is the first input and y the labels")
        if index == 0 or {spec.name + end for end in ("", "_train", f"_{test}")} & set(present):
            arrays = unpack(spec.name if index else "x")
            _check_sizes(path, arrays, labels)
            _write_input(path, arrays, spec, index == 0, folder / f"input{index}")


def _part_names(path: Path, stem: str, present: Collection[str], test: str) -> list[str]:
    if stem in present and f"{stem}_train" in present:
        raise CkError(f"{path} has both {stem} and {stem}_train", hint="keep one of them")
    train = f"{stem}_train" if f"{stem}_train" in present else stem
    names = [train, f"{stem}_{test}"] if test else [train]
    for name in names:
        if name not in present:
            raise CkError(
                f"{path} has no array {name}; it has {', '.join(present) or 'none'}",
                hint="save x and y, or x_train and y_train, and perhaps x_test and y_test",
            )
    return names


def _unpack(path: Path, archive: zipfile.ZipFile, name: str, file: Path) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as source, file.open("wb") as target:
        shutil.copyfileobj(source, target)
    hint = "save arrays of numbers whose rows all have one shape"
    try:
        array = np.asarray(np.lib.format.open_memmap(file, "r"))
    except ValueError as error:
        raise CkError(f"cannot read {name} in {path}: {error}", hint=hint) from error
    if array.dtype.kind not in "biuf":
        raise CkError(f"{name} in {path} holds {array.dtype}, not real numbers", hint=hint)
    if array.ndim == 0 or array.size == 0:
        raise CkError(f"{name} in {path} has no samples")
    return array


def _check_sizes(path: Path, arrays: Arrays, labels: Arrays) -> None:
    for name, label_name in zip(arrays, labels, strict=True):
        if (rows := len(arrays[name])) != (wanted := len(labels[label_name])):
            raise CkError(f"{path} has {rows} rows in {name} but {wanted} in {label_name}")
    if len({array.shape[1:] for array in arrays.values()}) > 1:
        shapes = (f"{name} is {format_shape(array.shape)}" for name, array in arrays.items())
        raise CkError(f"the samples in {path} differ in shape: {' and '.join(shapes)}")


def _write_input(path: Path, arrays: Arrays, spec: InputSpec, is_first: bool, stem: Path) -> None:
    name, first = next(iter(arrays.items()))
    if spec.dtype == "int" and any(array.dtype.kind == "f" for array in arrays.values()):
        raise Misfit(f"the model's input '{spec.name}' is integers, but {name} in {path} is floats")
    are_bytes = {array.dtype == np.uint8 for array in arrays.values()}
    are_pixels = is_first and spec.dtype == "float" and True in are_bytes
    if are_pixels and False in are_bytes:
        types = " and ".join(f"{name} is {array.dtype}" for name, array in arrays.items())
        raise CkError(f"in {path}, {types}", hint="save both as pixels, or both as floats")
    shape = first.shape[1:]
    is_colour = are_pixels and len(shape) == 3 and shape[2] == 3
    if is_colour and not matches(shape, spec) and matches((3, *shape[:2]), spec):
        arrays = {name: array.transpose(0, 3, 1, 2) for name, array in arrays.items()}
        shape = (3, *shape[:2])
    shape = fit_sample(shape, spec, f"the samples of {name} in {path}")
    if spec.dtype == "bool":
        for name, array in arrays.items():
            if found := find_first(array, lambda values: (values != 0) & (values != 1)):
                raise CkError(f"{path}, row {found[0]}: {name} holds {found[1]}, not 0 or 1")
    dtype = {"float": np.uint8 if are_pixels else np.float32, "int": np.int32, "bool": np.uint8}
    _write(path, arrays, dtype[spec.dtype], stem, shape)


def _write(
    path: Path, arrays: Arrays, dtype: DTypeLike, stem: Path, shape: tuple[int, ...] | None = None
) -> None:
    for part, (name, array) in enumerate(arrays.items()):
        sample = array.shape[1:] if shape is None else shape
        column = new_array(Path(f"{stem}-{part}.npy"), (len(array), *sample), dtype)
        for first, chunk in chunks(array):
            with np.errstate(over="ignore"):
                values = chunk.astype(dtype)
            wrong = ~np.isfinite(values) if values.dtype.kind == "f" else values != chunk
            if wrong.any():
                index = np.argwhere(wrong)[0]
                problem = f"{name} holds {chunk[tuple(index)]}, not a finite {values.dtype}"
                raise CkError(f"{path}, row {first + index[0]}: {problem}")
            column[first : first + len(chunk)] = values.reshape(len(chunk), *sample)
