"""Finds the header, rows and numbers of a CSV or TSV file, as people and spreadsheets write it."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ck import CkError

SEPARATORS = "\t;|, "
"""By precedence: where semicolons separate the cells, commas are decimal marks."""
SAMPLED_LINES = 100
MISSING = ("", "?", "-", "na", "n/a", "#n/a", "nan", "null")
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")

Row = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""


@dataclass(frozen=True)
class Table:
    """Where a file's table lies."""

    path: Path
    separator: str
    header: list[str]
    """Empty if there is none."""
    width: int
    first_line: int

    def rows(self) -> Iterator[Row]:
        """The rows below the header that are not blank."""
        for line, cells in _read_rows(self.path, self.separator):
            if line < self.first_line:
                continue
            if len(cells) != self.width:
                problem = f"{len(cells)} values where the table has {self.width} columns"
                raise CkError(f"{self.path}, line {line}: {problem}")
            yield line, cells


def find_table(path: Path, known_names: Sequence[str]) -> Table:
    """The table in a file. A row with one of the known names, in lower case, is a header."""
    separator, sample = _find_separator(path)
    width = Counter(len(cells) for _, cells in sample if len(cells) > 1).most_common(1)[0][0]
    start = next(index for index, (_, cells) in enumerate(sample) if len(cells) == width)
    # In a narrow table, a title with a separator in it is as wide as the header.
    below = sample[start + 1][1] if start + 1 < len(sample) else []
    if len(below) == width and not is_number(sample[start][1][0]) and _is_words(below):
        start += 1
    line, cells = sample[start]
    has_header = _is_header(cells, known_names)
    for above, title in sample[:start]:
        if is_number(title[0]) or (len(title) > 1 and not has_header and title[0][:1] != "#"):
            problem = f"{len(title)} values where the table has {width} columns"
            raise CkError(f"{path}, line {above}: {problem}")
    if has_header:
        return Table(path, separator, [cells[0].lstrip("# "), *cells[1:]], width, line + 1)
    numbered = [str(index) for index in range(width - 1)]
    if width > 3 and numbered in (cells[:-1], cells[1:] if not cells[0] else None):
        problem = f"{path}, line {line}: {', '.join(cells[:3])}, ... may be a header or a sample"
        raise CkError(problem, hint="give the table a header that names one column label")
    return Table(path, separator, [], width, line)


def uses_decimal_commas(table: Table, columns: Sequence[int]) -> bool:
    """Whether numbers are written as 1,5. A file that may mean thousands by it is refused."""
    first: dict[str, tuple[int, str]] = {}
    for line, cells in table.rows():
        if "comma" not in first and "point" in first and "," not in "".join(cells):
            continue
        for cell in (cells[column] for column in columns):
            if ("," in cell or "." in cell) and is_number(cell):
                mark = "point" if "." in cell else "comma"
                first.setdefault(mark, (line, cell))
                if mark == "comma" and not MAYBE_THOUSANDS.fullmatch(cell):
                    first.setdefault("decimal comma", (line, cell))
    if "comma" in first and ("point" in first or "decimal comma" not in first):
        line, cell = first["comma"]
        raise CkError(
            f"{table.path}, line {line}: the comma in '{cell}' may mark decimals or thousands",
            hint="write every number with a decimal point and no thousands separator",
        )
    return "comma" in first


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def _is_words(cells: Sequence[str]) -> bool:
    return not any(is_number(cell) or cell.lower() in MISSING for cell in cells)


def _is_header(cells: Sequence[str], known_names: Sequence[str]) -> bool:
    *features, last = (cell.lower() for cell in cells)
    is_name = [not is_number(cell) and cell not in (*MISSING, "inf", "-inf") for cell in features]
    # A y among numbers is as likely to be a yes.
    if any(cell in known_names and cell != "y" for cell in (*features, last)):
        return True
    return any(is_name) and not is_number(last)


def _find_separator(path: Path) -> tuple[str, list[Row]]:
    """The first separator that splits half of the first lines, and those lines."""
    lines = list(islice(_read_lines(path), SAMPLED_LINES))
    for separator in sorted(SEPARATORS, key=lambda mark: _breaks_quotes(lines, mark)):
        rows = list(_split(path, lines, separator))
        if rows and 2 * sum(len(cells) > 1 for _, cells in rows) >= len(rows):
            return separator, rows
    raise CkError(f"{path} is not a table with columns of features and a column of labels")


def _breaks_quotes(lines: Sequence[str], separator: str) -> bool:
    """Whether the first quoted cell is followed by something else."""
    ends = (re.match(r'"(?:[^"]|"")*"(?!")([^\r\n])', line) for line in lines)
    return next((end[1] != separator for end in ends if end), False)


def _read_lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from file
    except UnicodeDecodeError as error:
        raise CkError(f"{path} is not UTF-8 text", hint="save it as UTF-8") from error


def _read_rows(path: Path, separator: str) -> Iterator[Row]:
    return _split(path, _read_lines(path), separator)


def _split(path: Path, lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise CkError(f"{path}, line {reader.line_num}: {error}") from error
