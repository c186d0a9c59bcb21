"""Reads a CSV or TSV file with a row of features and a label for each sample."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck import CkError, did_you_mean
from ck_model.data.cache import cached_arrays, new_array
from ck_model.data.columns import format_shape
from ck_model.data.dataset import Dataset, InputSpec, Misfit, Samples
from ck_model.data.delimited import MISSING, Table, find_table, is_number, uses_decimal_commas
from ck_model.data.fitting import hold_out
from ck_model.data.options import DataOptions

LABEL_NAMES = ("label", "target", "class", "y")
INTEGER = re.compile(r"[-+]?\d{1,9}")
COLUMN_TYPES = {"float": np.float32, "int": np.int32, "bool": np.uint8}
NUMBER_KINDS = {"float": "a finite number", "int": "a whole number", "bool": "0 or 1"}

Cells = Sequence[str] | Mapping[int, str]
"""A row's cells, by column."""


def read_table(path: Path, spec: InputSpec, options: DataOptions, cache: Path) -> Dataset:
    options.allow_only("label_column", path=path, kind="a table")
    name = options.label_column
    columns = cached_arrays(cache, [path], (spec, name), lambda to: _decode(path, spec, name, to))
    lines = columns["lines"]
    samples = Samples(
        columns["features"], columns["labels"], locate=lambda row: f"{path}, line {lines[row]}"
    )
    train, test = hold_out(samples, path, options)
    return Dataset(train, test, 1.0, 0.0, class_names=tuple(columns["classes"].tolist()))


def _decode(path: Path, spec: InputSpec, label_column: str, folder: Path) -> None:
    names = (label_column.lower(),) if label_column and not label_column.isdecimal() else ()
    table = find_table(path, (*names, *LABEL_NAMES))
    label = _find_label_column(table, label_column)
    has_index = table.header[:1] in ([""], ["Unnamed: 0"])  # As pandas and R number their rows.
    features = [column for column in range(int(has_index), table.width) if column != label]
    commas = uses_decimal_commas(table, [*features, label])
    labels = {line: cells[label] for line, cells in table.rows()}
    if not labels:
        raise CkError(f"{path} has a header but no samples")
    shape = _fit_features(table, features, label, spec)
    values = new_array(folder / "features.npy", (len(labels), *shape), COLUMN_TYPES[spec.dtype])
    for row, (line, cells) in enumerate(table.rows()):
        values[row] = _numbers(table, line, cells, features, spec.dtype, commas).reshape(shape)
    numbers, classes = _labels(table, label, labels, commas)
    np.save(folder / "labels.npy", numbers)
    np.save(folder / "classes.npy", np.array(classes, str))
    np.save(folder / "lines.npy", np.array(list(labels)))


def _find_label_column(table: Table, asked: str) -> int:
    names = [name.lower() for name in table.header]
    if asked:
        found = [index for index, name in enumerate(table.header) if name == asked]
        found = found or [index for index, name in enumerate(names) if name == asked.lower()]
        if not found and asked.isdecimal() and 1 <= int(asked) <= table.width:
            return int(asked) - 1
        if not found:
            hint = f"give a name in its header, or a number from 1 to {table.width}"
            hint = did_you_mean(asked, table.header) or hint
            raise CkError(f"{table.path} has no column '{asked}'", hint=hint)
    else:
        # Beside a label, y is a coordinate.
        found = [index for index, name in enumerate(names) if name in LABEL_NAMES and name != "y"]
        found = found or [index for index, name in enumerate(names) if name == "y"]
    if len(found) > 1:
        both = " and ".join(_name(table, column) for column in found)
        problem = f"{table.path} may have its labels in {both}"
        raise CkError(problem, hint="choose by name or number with --label_column")
    return found[0] if found else table.width - 1


def _name(table: Table, column: int) -> str:
    return f"column '{table.header[column]}'" if table.header else f"column {column + 1}"


def _fit_features(
    table: Table, features: Sequence[int], label: int, spec: InputSpec
) -> tuple[int, ...]:
    fixed = math.prod(length or 1 for length in spec.sample)
    shape = tuple(length or len(features) // fixed for length in spec.sample)
    if not features or spec.sample.count(None) > 1 or math.prod(shape) != len(features):
        raise Misfit(
            f"the model's input '{spec.name}' has shape {format_shape(spec.sample) or 1}, but "
            f"{table.path} has {len(features)} features beside the labels in {_name(table, label)}"
        )
    return shape


def _numbers(
    table: Table, line: int, cells: Cells, columns: Sequence[int], kind: str, commas: bool
) -> NDArray[np.float64]:
    texts = [cells[column].replace(",", ".") if commas else cells[column] for column in columns]
    try:
        values = np.array(list(map(float, texts)))
    except ValueError:
        values = np.array([float(text) if is_number(text) else math.nan for text in texts])
    if kind == "float":
        is_right = np.abs(values) <= np.finfo(np.float32).max
    elif kind == "int":
        is_right = (np.abs(values) < 2**31) & (values == np.floor(values))
    else:
        is_right = (values == 0) | (values == 1)
    if not is_right.all():
        column = columns[is_right.argmin()]
        problem = f"{_name(table, column)} holds '{cells[column]}', not {NUMBER_KINDS[kind]}"
        hint = "every column but the labels must hold numbers; --label_column names the labels"
        raise CkError(f"{table.path}, line {line}: {problem}", hint=hint)
    return values


def _labels(
    table: Table, column: int, labels: dict[int, str], commas: bool
) -> tuple[NDArray[Any], list[str]]:
    """Class numbers or targets for the labels, which are by line, and the names of any classes."""
    are_numbers = 2 * sum(map(is_number, labels.values())) > len(labels)
    spellings: dict[str, str] = {}
    for line, text in labels.items():
        place = f"{table.path}, line {line}: the label in {_name(table, column)}"
        if text.lower() in MISSING:
            raise CkError(f"{place} is missing" + f" ('{text}')" * bool(text))
        if is_number(text) != are_numbers:
            others = "numbers" if are_numbers else "names"
            raise CkError(f"{place} is '{text}', but the other labels are {others}")
        if not are_numbers and len(text) > 1 and spellings.setdefault(text.lower(), text) != text:
            raise CkError(f"{place} is '{text}', but an earlier one is '{spellings[text.lower()]}'")
    if not are_numbers:
        numbers = {name: number for number, name in enumerate(sorted(set(labels.values())))}
        return np.array([numbers[text] for text in labels.values()], np.int32), list(numbers)
    if all(map(INTEGER.fullmatch, labels.values())):
        return np.array(list(map(int, labels.values())), np.int32), []
    targets = [
        _numbers(table, line, {column: text}, [column], "float", commas)[0]
        for line, text in labels.items()
    ]
    return np.array(targets, np.float32), []
