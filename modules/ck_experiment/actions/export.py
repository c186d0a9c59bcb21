"""``ck export experiment``: every repetition, for pandas or a spreadsheet."""

from __future__ import annotations

import contextlib
import csv
import functools
import io
import json
import os
import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from ck import Cid, CkError, Context, action, staged_file
from ck_experiment.analysis.filters import COMMIT, chosen_points, outcome, why_empty
from ck_experiment.records.experiments import MODULE
from ck_experiment.records.points import Point

_FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_LEADING = ("recording", "time", "subject", "point", "machine", "status", "emulated", "repetition")
_TRAILING = ("error", "warnings")
_NESTED = (list, dict)
# An apostrophe is marked too, so that taking one off always gives the text back.
_FORMULA = re.compile(r"['\t\r\n]|\s*[-+=@\uff0d\uff0b\uff1d\uff20]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


@dataclass
class Exported:
    """The result of ``ck export``. ``text`` holds the table when no file was asked for."""

    path: Path | None
    format: str
    rows: int
    columns: list[str]
    text: str

    def view(self) -> Iterator[str]:
        if self.path:
            yield f"Wrote {self.rows} rows to {self.path}"
        elif self.text:
            yield self.text.replace("\r\n", "\n").removesuffix("\n")


@action("export", module=MODULE)
def export(
    context: Context,
    cid: Cid,
    *,
    file: Path | None = None,
    format: Literal["csv", "jsonl"] | None = None,
    where: Mapping[str, str] | None = None,
    verbatim: bool = False,
) -> Exported:
    """Write an experiment as a table with a row for each repetition.

    Args:
        file: Where to write. Without it the table is printed.
        format: By default what the file's suffix says, or csv when printing.
        where: Conditions on the points, as for ck show experiment.
        verbatim: In CSV, put no apostrophe before text that a spreadsheet would take for a
            formula, such as -O2. For programs only.

    Example:
        ck export experiment:tiles --file=tiles.csv
        ck export experiment:tiles --format=jsonl --where.status=ok
    """
    chosen = format or (_FORMATS.get(file.suffix.lower()) if file else "csv")
    if not chosen:
        raise CkError(
            f"cannot tell a format from the name {file}", hint="add --format=csv or jsonl"
        )
    entry = context.store.entry(cid)
    printed = io.StringIO(newline="")
    destination = _replacing(file) if file else contextlib.nullcontext(printed)
    with destination as stream, tempfile.TemporaryFile() as spool:
        rows = Rows(chosen_points(context, entry, where), spool)
        if chosen == "jsonl":
            columns, encode = rows.columns, json.JSONEncoder(separators=(",", ":")).encode
            stream.writelines(encode(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
        elif marked := write_csv(rows, stream, verbatim=verbatim):
            note = f"Text such as {marked[:20]!r} has an apostrophe before it, for spreadsheets."
            context.reporter.note(f"{note} --verbatim leaves that out.")
    if not rows.count:
        context.reporter.warn(why_empty(entry, where))
    text = printed.getvalue().encode(errors="backslashreplace").decode()
    return Exported(file, chosen, rows.count, rows.columns, text)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[IO[str]]:
    """A stream whose text takes the place of ``path`` only once it is all there."""
    if path.exists() and not path.is_file():
        raise CkError(f"{path} is not an ordinary file", hint="leave out --file to print the table")
    with (
        staged_file(path.resolve()) as staged,
        staged.open("x", encoding="utf-8", errors="backslashreplace", newline="") as stream,
    ):
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


class Rows:
    """A row for each repetition.

    The columns are known only after the last point, so until then points wait in ``spool``.
    """

    def __init__(self, points: Iterable[Point], spool: IO[bytes]) -> None:
        self._spool = spool
        self._points = self.count = 0
        self._choices: dict[str, Any] = {}
        self._characteristics: dict[str, Any] = {}
        for point in points:
            self._add(point)

    @property
    def columns(self) -> list[str]:
        """The column names.

        A name that is taken gets ``params.`` or ``characteristics.`` before it.
        """
        names = dict.fromkeys((*_LEADING, *_TRAILING))
        groups = {"params.": self._choices, "characteristics.": self._characteristics}
        for prefix, group in groups.items():
            for name in group:
                column = name
                while column in names or (column != name and column in group):
                    column = prefix + column
                names[column] = None
        own = list(names)[len(_LEADING) + len(_TRAILING) :]
        return [*_LEADING, *own, *_TRAILING, f"ck.{COMMIT}" if COMMIT in names else COMMIT]

    def __iter__(self) -> Iterator[list[Any]]:
        self._spool.seek(0)
        for _ in range(self._points):
            leading, params, samples, trailing = pickle.load(self._spool)
            choices = [*map(params.get, self._choices)]
            for number, sample in enumerate(samples or [{}], 1):
                measured = map(sample.get, self._characteristics)
                yield [*leading, number if samples else None, *choices, *measured, *trailing]

    def _add(self, point: Point) -> None:
        samples = [] if point.error else point.samples  # a wrong answer has no timing
        self._choices.update(point.params)
        for sample in samples:
            self._characteristics.update(sample)
        recording = point.recording
        origin = (recording.id, recording.time, recording.subject, point.id, point.machine)
        leading = (*origin, outcome(point), point.emulated)
        trailing = (
            point.error or None,
            "; ".join(map(str, point.warnings)) or None,
            point.commit or None,
        )
        self._spool.write(pickle.dumps((leading, point.params, samples, trailing)))
        self._points += 1
        self.count += len(samples) or 1


def write_csv(rows: Rows, file: IO[str], *, verbatim: bool) -> str:
    """Write the rows as CSV, and return one of the texts that got an apostrophe, if any did."""
    marked = ""

    @functools.lru_cache(maxsize=1024)  # most text repeats from row to row
    def cell(text: str) -> str:
        nonlocal marked
        if not verbatim and _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text):
            marked, text = text, f"'{text}"
        return text.replace("\0", "\ufffd")  # pandas would end the cell there

    writer = csv.writer(file)
    writer.writerow(map(cell, rows.columns))
    for row in rows:
        flat = [json.dumps(value) if type(value) in _NESTED else value for value in row]
        writer.writerow([cell(value) if type(value) is str else value for value in flat])
    return marked
