"""A program's output files: followed while it runs, and searched afterwards in bounded memory."""

from __future__ import annotations

import contextlib
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from ck import CkError, Reporter

_SHOWN_LINES = 2000
_MOST_PROGRESS_LINES = 20_000
_POLL_S = 0.1
_BYTES_PER_POLL = 2**14
_WINDOW = 2**22
_LONGEST_MATCH = 2**20

Curves = dict[str, list[tuple[float, float]]]


def matches(pattern: re.Pattern[str], file: Path) -> Iterator[re.Match[str]]:
    """Each match in a text file, which is searched through overlapping windows."""
    with file.open(encoding="utf-8", errors="replace") as stream:
        text, position = stream.read(_WINDOW), 0
        while more := stream.read(_WINDOW):
            settled = len(text) - _LONGEST_MATCH  # a later match may go on in the next window
            for match in pattern.finditer(text, position):
                if match.start() >= settled:
                    break
                if match.end() == len(text):
                    raise CkError(
                        f"a match of {pattern.pattern} in {file.name} is longer than 1 MB"
                    )
                yield match
                position = match.end()
            kept = settled - _LONGEST_MATCH  # for `^`, and whatever else looks behind
            text, position = text[kept:] + more, max(position, settled) - kept
        yield from pattern.finditer(text, position)


def tail(file: Path, size: int) -> bytes:
    """The last ``size`` bytes of a file."""
    with file.open("rb") as stream:
        stream.seek(max(stream.seek(0, os.SEEK_END) - size, 0))
        return stream.read()


class Watcher:
    """Shows a program's lines, except those that report progress, which move a bar instead.

    In ``pattern``, the groups ``step`` and ``total`` say how far it is, and each other named
    group is the next point of a curve. ``files`` says of each file whether it is standard error.
    """

    def __init__(
        self,
        reporter: Reporter,
        files: Mapping[Path, bool],
        pattern: re.Pattern[str] | None,
        advance: Callable[..., None],
    ) -> None:
        self._reporter = reporter
        self._files = files
        self._pattern = pattern
        self._advance = advance
        self._positions = dict.fromkeys(files, 0)
        self._shown = 0
        self._steps = 0

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Look ten times a second, reading so little that the program keeps its processor."""
        ended = threading.Event()

        def follow() -> None:
            with contextlib.suppress(OSError):  # the last look raises it again
                while not ended.wait(_POLL_S):
                    self._look(is_running=True)

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
        while self._shown <= _SHOWN_LINES and self._look(is_running=False):
            pass

    def _look(self, is_running: bool) -> bool:
        """Take the next lines of each file, and tell whether there were any."""
        before = dict(self._positions)
        for file, is_error in self._files.items():
            if not file.exists() or (self._shown > _SHOWN_LINES and not self._pattern):
                continue
            with file.open("rb") as stream:
                if self._shown > _SHOWN_LINES:  # only the latest progress matters now
                    stream.seek(max(file.stat().st_size - _BYTES_PER_POLL // 16, before[file]))
                    stream.readline(_BYTES_PER_POLL)
                else:
                    stream.seek(before[file])
                data = stream.read(_BYTES_PER_POLL)
                whole = data[: data.rfind(b"\n") + 1]
                is_last = not is_running and len(data) < _BYTES_PER_POLL
                if is_last or (not whole and len(data) == _BYTES_PER_POLL):
                    whole = data
                self._positions[file] = stream.tell() - len(data) + len(whole)
            for line in whole.removesuffix(b"\n").split(b"\n") if whole else ():
                self._take(line.rstrip(b"\r").decode(errors="replace"), is_error)
        return self._positions != before

    def _take(self, line: str, is_error: bool) -> None:
        if self._pattern and (match := self._pattern.search(line)):
            self._steps += 1
            numbers = _numbers(match)
            step, total = numbers.pop("step", self._steps), numbers.pop("total", None)
            self._advance(step, total, " ".join(f"{name} {v:.4g}" for name, v in numbers.items()))
            if self._steps < _MOST_PROGRESS_LINES:
                return
            self._shown = max(self._shown, _SHOWN_LINES)
        self._shown += 1
        if self._shown <= _SHOWN_LINES:
            self._reporter.output(line, is_error=is_error)
        elif self._shown == _SHOWN_LINES + 1:
            self._reporter.note("The rest of the output goes only to the run's folder")


def read_curves(pattern: re.Pattern[str], files: Mapping[Path, bool]) -> Curves:
    """The curves that progress lines draw. A very long one is thinned evenly."""
    curves: Curves = {}
    stride = 1
    found = (match for file in files if file.exists() for match in matches(pattern, file))
    for count, match in enumerate(found, 1):
        if count % stride:
            continue
        numbers = _numbers(match)
        step, _ = numbers.pop("step", count), numbers.pop("total", None)
        for name, value in numbers.items():
            curves.setdefault(name, []).append((step, value))
        if count == stride * _MOST_PROGRESS_LINES:
            curves, stride = {name: points[1::2] for name, points in curves.items()}, stride * 2
    return curves


def _numbers(match: re.Match[str]) -> dict[str, float]:
    numbers = {}
    for name, text in match.groupdict().items():
        with contextlib.suppress(TypeError, ValueError):
            if math.isfinite(float(text)):
                numbers[name] = float(text)
    return numbers
