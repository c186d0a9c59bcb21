"""Reads a folder with a subfolder of images for each class."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck import CkError
from ck_model.data.cache import cached_arrays, new_array
from ck_model.data.dataset import Dataset, InputSpec, Misfit, Samples
from ck_model.data.fitting import TEST_PARTS, hold_out, scale_pixels
from ck_model.data.folders import list_folder
from ck_model.data.options import DataOptions
from ck_model.data.preprocessing import ImageInput, image_input

ANNOTATION_SUFFIXES = (".txt", ".md", ".json", ".xml", ".csv")
MAX_THREADS = 8

Classes = dict[str, list[Path]]


def read_images(folder: Path, spec: InputSpec, options: DataOptions, cache: Path) -> Dataset:
    options.allow_only("size", "mean", "std", path=folder, kind="images")
    parts = [_list_classes(part) for part in _find_parts(folder)]
    names = tuple(parts[0])
    if len(names) < 2:
        raise CkError(f"{folder} needs a subfolder of images for each of two or more classes")
    _refuse_parts_as_classes(folder, names)
    for name, files in parts[-1].items():
        if name not in names:
            raise CkError(f"{files[0]} is of the class '{name}', which has no training images")
    target = _image_input(folder, spec, options.size)
    files = [file for classes in parts for files in classes.values() for file in files]
    pixels = cached_arrays(cache, files, target, lambda to: _decode(files, target, to))["pixels"]
    count = sum(map(len, parts[0].values()))
    train = _samples(parts[0], names, pixels[:count])
    if len(parts) == 2:
        test = _samples(parts[1], names, pixels[count:])
    else:
        train, test = hold_out(train, folder, options)
    return scale_pixels(Dataset(train, test, 1.0, 0.0, class_names=names), folder, options)


def is_annotation(file: Path) -> bool:
    return file.suffix.lower() in ANNOTATION_SUFFIXES


def _find_parts(folder: Path) -> list[Path]:
    """The folder of training classes, and that of test classes if there is one."""
    found = {path.name.lower(): path for path in list_folder(folder) if path.is_dir()}
    tests = [found[name] for name in TEST_PARTS if name in found]
    others = sorted(found.keys() - {"train", *TEST_PARTS})
    if "train" not in found or (others and not tests and not _has_only_folders(found["train"])):
        return [folder]  # A train is also a vehicle.
    if others:
        problem = f"{found[others[0]]} is beside the folder train, but is neither test nor val"
        raise CkError(problem, hint="move or rename it")
    return [found["train"], *tests[:1]]


def _refuse_parts_as_classes(folder: Path, names: Sequence[str]) -> None:
    classes = [folder / name for name in names]
    if all(path.is_dir() and _has_only_folders(path) for path in classes):
        inner, *others = {tuple(item.name for item in list_folder(path)) for path in classes}
        if len(inner) > 1 and not others:
            raise CkError(
                f"the classes in {folder} may be {', '.join(names[:3])} or {', '.join(inner[:3])}",
                hint="lay the images out as CLASS/IMAGE, or as train/CLASS/IMAGE and test/...",
            )


def _has_only_folders(folder: Path) -> bool:
    return {path.is_dir() for path in list_folder(folder)} == {True}


def _list_classes(folder: Path) -> Classes:
    classes = {}
    for path in list_folder(folder):
        if path.is_dir():
            classes[path.name] = list(_list_images(path))
            if not classes[path.name]:
                raise CkError(f"the class {path} has no images", hint="add some, or remove it")
        elif not is_annotation(path):
            raise CkError(f"{path} has no class", hint="move it into the subfolder of its class")
    if not classes:
        raise CkError(f"{folder} has no subfolders of images")
    return classes


def _list_images(folder: Path) -> Iterator[Path]:
    for path in list_folder(folder):
        if path.is_dir():
            yield from _list_images(path)
        elif not path.is_file():
            raise CkError(f"cannot read the image {path}: it is not a file, nor a link to one")
        elif not is_annotation(path):
            yield path


def _image_input(folder: Path, spec: InputSpec, size: int | None) -> ImageInput:
    if spec.dtype != "float":
        raise Misfit(f"the model's input '{spec.name}' is tokens, but {folder} holds images")
    sample = [length or 0 for length in spec.sample]
    try:
        image_input(sample, None)
    except CkError as error:
        raise Misfit(f"the model cannot take the images in {folder}: {error}") from error
    try:
        return image_input(sample, size)
    except CkError as error:
        raise CkError(f"the model cannot take images of that size: {error}") from error


def _samples(classes: Classes, names: Sequence[str], pixels: NDArray[Any]) -> Samples:
    files = [file for files in classes.values() for file in files]
    numbers = np.array([names.index(name) for name in classes], np.int32)
    labels = numbers.repeat([len(files) for files in classes.values()])
    return Samples(pixels, labels, locate=lambda row: str(files[row]))


def _decode(files: Sequence[Path], target: ImageInput, folder: Path) -> None:
    if find_spec("PIL") is None:
        raise CkError("images need the package pillow", hint="pip install 'pillow>=10'")
    column = new_array(folder / "pixels.npy", (len(files), *target.shape), np.uint8)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MAX_THREADS)) as pool:
        for row, pixels in enumerate(pool.map(lambda file: _read_pixels(file, target), files)):
            column[row] = pixels


def _read_pixels(file: Path, target: ImageInput) -> NDArray[np.uint8]:
    from PIL import Image, ImageOps

    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I;16"):  # Pillow's conversion clips instead of scaling.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        if image.mode in ("I", "F"):
            raise ValueError("its pixels have 32 bits, and no known range")
        if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("RGB" if target.channels == 3 else "L")
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        problem = f"cannot read the image {file}: {error}"
        raise CkError(problem, hint="replace or remove it") from error
    pixels = np.asarray(
        ImageOps.fit(image, (target.width, target.height), Image.Resampling.BILINEAR)
    )
    if target.channels == 3 and not target.channels_last:
        pixels = pixels.transpose(2, 0, 1)
    return pixels.reshape(target.shape)
