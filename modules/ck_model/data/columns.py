"""Columns: arrays with a row for each sample, which may be too large to hold in memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

CHUNK_VALUES = 2**22


class Column(Protocol):
    """An array, a mapped file, or some rows of either. Values are uint8, int32 or float32."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | list[int], /) -> NDArray[Any]: ...


@dataclass(frozen=True, eq=False)
class SelectedRows:
    """Some rows of a column, read only when they are asked for."""

    column: Column
    rows: NDArray[np.intp]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.column.shape[1:])

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.column.dtype

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | list[int], /) -> NDArray[Any]:
        return self.column[self.rows[rows].tolist()]


def chunks(column: Column) -> Iterator[tuple[int, NDArray[Any]]]:
    """The column in pieces of a few megabytes, each with the number of its first row."""
    step = max(CHUNK_VALUES // max(math.prod(column.shape[1:]), 1), 1)
    for first in range(0, len(column), step):
        yield first, column[first : first + step]


def find_first(
    column: Column, is_wrong: Callable[[NDArray[Any]], NDArray[np.bool_]]
) -> tuple[int, Any] | None:
    """The row and the value of the first element that is wrong, if there is one."""
    for first, chunk in chunks(column):
        if (wrong := is_wrong(chunk)).any():
            index = np.unravel_index(wrong.argmax(), wrong.shape)
            return first + int(index[0]), chunk[index]
    return None


def format_shape(shape: Sequence[int | str | None]) -> str:
    return "x".join("?" if length is None else str(length) for length in shape)
