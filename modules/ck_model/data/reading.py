"""Reads a dataset of any kind, as its path shows it to be."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ck import CkError
from ck_model.data.arrays import read_arrays
from ck_model.data.dataset import Dataset, InputSpec, Misfit, read_dataset
from ck_model.data.fitting import fit_sample, scale_pixels
from ck_model.data.folders import list_folder
from ck_model.data.images import is_annotation, read_images
from ck_model.data.options import DataOptions
from ck_model.data.random import check_seed
from ck_model.data.tables import read_table
from ck_model.data.text import TOKENIZER_FILE, read_text

__all__ = ["DataOptions", "Misfit", "entry_data", "holds_idx", "read_data"]

IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


def read_data(
    path: Path, inputs: Sequence[InputSpec], options: DataOptions, cache: Path
) -> Dataset:
    """The data at `path`, in the shapes of the model's inputs. What is decoded stays in `cache`."""
    check_seed(options.seed)
    if path.is_dir():
        return _read_folder(path, inputs, options, cache)
    if not path.is_file():
        raise CkError(f"{path}: no such file or folder")
    if path.suffix.lower() == ".npz":
        return read_arrays(path, inputs, options, cache)
    if path.suffix.lower() in (".csv", ".tsv"):
        return read_table(path, inputs[0], options, cache)
    return read_text(path, inputs[0], options, cache)


def entry_data(folder: Path, file_name: str) -> Path:
    """A dataset entry's chosen file, or its folder if the data is many files."""
    is_one_file = (
        Path(file_name).suffix.lower() not in IMAGE_SUFFIXES and file_name != TOKENIZER_FILE
    )
    if is_one_file and not (folder / file_name).is_dir() and not holds_idx(folder):
        return folder / file_name
    return folder


def holds_idx(path: Path) -> bool:
    return any(path.glob("*-ubyte")) or any(path.glob("*-ubyte.gz"))


def _read_folder(
    folder: Path, inputs: Sequence[InputSpec], options: DataOptions, cache: Path
) -> Dataset:
    paths = [path for path in list_folder(folder) if path.name != TOKENIZER_FILE]
    if holds_idx(folder):
        return _read_idx(folder, inputs[0], options)
    files = [path for path in paths if not path.is_dir()]
    if len(paths) == 1 and (files or paths[0].name.lower() != "train"):
        return read_data(paths[0], inputs, options, cache)
    # A table beside folders may hold the labels, and then the folders are not classes.
    if len(paths) > len(files) and all(is_annotation(f) and f.suffix != ".csv" for f in files):
        return read_images(folder, inputs[0], options, cache)
    names = [path.name for path in sorted(paths, key=Path.is_dir)]
    found = ", ".join(names[:5] + ["..."] * (len(names) > 5)) or "no data"
    raise CkError(
        f"{folder} is not one dataset: it holds {found}",
        hint="give one .npz, CSV or text file, or a folder with a subfolder of images for each "
        "of two or more classes",
    )


def _read_idx(folder: Path, spec: InputSpec, options: DataOptions) -> Dataset:
    options.allow_only("mean", "std", path=folder, kind="IDX files")
    dataset = read_dataset(folder)
    if spec.dtype != "float":
        raise Misfit(f"the model's input '{spec.name}' is tokens, but the dataset holds images")
    shape = fit_sample(dataset.train.images.shape[1:], spec, "the dataset's images")
    train, test = (
        replace(part, images=part.images[:].reshape(-1, *shape))
        for part in (dataset.train, dataset.test)
    )
    dataset = replace(dataset, train=train, test=test)
    is_given = options.mean or options.std or options.own_scaling
    return scale_pixels(dataset, folder, options) if is_given else dataset
