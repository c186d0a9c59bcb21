"""Output for people: plain lines in a pipe, and colour and progress bars on a terminal."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, TextIO

from ck.errors import CkError
from ck.reporter import Progress, Reporter
from ck.values import as_text, blocks_of

if TYPE_CHECKING:
    from ck.views import Curve, Table

_BOLD, _DIM, _RED, _YELLOW, _CYAN = 1, 2, 31, 33, 36
# Names and descriptions come from other people's repos, and must not steer the terminal.
_CONTROLS = dict.fromkeys((*range(9), *range(11, 32), *range(127, 160)), "?")


class Console(Reporter):
    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet

    def note(self, text: str) -> None:
        if not self._quiet:
            _write(sys.stderr, text, _DIM)

    def warn(self, text: str) -> None:
        _write(sys.stderr, f"warning: {text}", _YELLOW)

    def output(self, line: str, *, is_error: bool = False) -> None:
        if not self._quiet:
            print(line, file=sys.stderr if is_error else sys.stdout, flush=True)

    def confirm(self, question: str) -> bool | None:
        if not sys.stdin.isatty():
            return None
        print(f"{question.translate(_CONTROLS)} [y/N] ", end="", file=sys.stderr, flush=True)
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    @contextlib.contextmanager
    def progress(self, label: str) -> Iterator[Progress]:
        from ck.cli import progress

        if self._quiet:
            yield Progress()
        elif _is_terminal(sys.stderr):
            with progress.bar(label.translate(_CONTROLS)) as bar:
                yield bar
        else:
            yield progress.Milestones(label, self.note)

    def show(self, result: object, error: CkError | None) -> None:
        for block in blocks_of(result):
            if isinstance(block, str):
                _write(sys.stdout, block)
            else:
                _draw(block)
        if error:
            sys.stdout.flush()
            _write(sys.stderr, f"error: {error.message}", _RED)
            if error.hint:
                _write(sys.stderr, f"hint: {error.hint}", _CYAN)


def _is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _write(stream: TextIO, text: str, style: int = 0) -> None:
    if not text.isprintable():
        text = text.translate(_CONTROLS)
    if style and _is_terminal(stream) and not os.environ.get("NO_COLOR"):
        text = f"\x1b[{style}m{text}\x1b[0m"
    stream.write(f"{text}\n")


def _draw(block: object) -> None:
    from ck.views import Curve, Table

    if isinstance(block, Table):
        _write_table(block)
    elif isinstance(block, Curve):
        _write_curve(block)
    else:
        _write(sys.stdout, str(block))


def _write_table(table: Table) -> None:
    rows = [[_cell(value) for value in row] for row in (table.headers, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        _write(sys.stdout, line.rstrip(), 0 if number else _BOLD)


def _cell(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else as_text(value)


def _write_curve(curve: Curve) -> None:
    if _is_terminal(sys.stdout) and len(curve.points) > 1:
        from ck.cli.chart import draw

        width = min(os.get_terminal_size(sys.stdout.fileno()).columns or 80, 80)
        _write(sys.stdout, curve.label, _BOLD)
        _write(sys.stdout, "\n".join(draw(curve.points, width)) + "\n", _CYAN)
