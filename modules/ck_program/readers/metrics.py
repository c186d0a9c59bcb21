"""Reading a finished run's numbers, and checking its answers. A wrong answer has no timing."""

from __future__ import annotations

import io
import math
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from typing import IO, Any

from ck import CkError, Reporter, read_document
from ck_package import Placeholders, compile_regex
from ck_program.readers.numbers import captured_value
from ck_program.readers.output import matches

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_LONGEST_LINE = 2**22


@dataclass(frozen=True)
class Measurer:
    """``run_time`` is the command's object of that name, and ``folder`` the run's."""

    run_time: Mapping[str, Any]
    folder: Path
    entry_folder: Path
    placeholders: Placeholders
    reporter: Reporter = field(default_factory=Reporter)

    def stream_file(self, stream: str) -> Path:
        key = {"stdout": "run_cmd_out1", "stderr": "run_cmd_out2"}[stream]
        return self.folder / (self.placeholders.fill(self.run_time.get(key)) or f"{stream}.txt")

    def measure(self, seconds: float, reported: Mapping[str, Any] | None = None) -> dict[str, Any]:
        characteristics: dict[str, Any] = {"execution_time": seconds, **(reported or {})}
        if timer_file := self.run_time.get("fine_grain_timer_file"):
            characteristics |= read_document(self._output(timer_file))
        for name, rule in self.run_time.get("metrics", {}).items():
            characteristics[name] = self._metric(
                name, {"regex": rule} if isinstance(rule, str) else rule
            )
        time = characteristics["execution_time"]
        if type(time) not in (int, float) or not 0 < time < math.inf:
            raise CkError(f"it reported execution_time as {time!r:.80}, which is no time")
        for check in self.run_time.get("checks", ()):
            self._check(check, characteristics)
        for name in [name for name, value in characteristics.items() if not _is_finite(value)]:
            value = characteristics.pop(name)
            self.reporter.warn(f"leaving out {name}, which was reported as {value!r:.80}")
        return characteristics

    def _output(self, name: str) -> Path:
        is_stream = name in ("stdout", "stderr")
        path = self.stream_file(name) if is_stream else self.folder / self.placeholders.fill(name)
        if not path.is_file():
            raise CkError(f"it did not write {path.name}")
        return path

    def _matches(self, regex: str, rule: Mapping[str, Any]) -> Iterator[re.Match[str]]:
        pattern = compile_regex(regex, self.placeholders.owner)
        return matches(pattern, self._output(rule.get("file", "stdout")))

    def _metric(self, name: str, rule: Mapping[str, Any]) -> Any:
        found, pick = self._matches(rule["regex"], rule), rule.get("pick", "last")
        if not (first := next(found, None)):
            place = rule.get("file", "stdout")
            raise CkError(f"metric {name}: nothing in {place} matches {rule['regex']}")
        try:
            if pick in ("first", "last"):
                return captured_value(
                    first if pick == "first" else deque(chain([first], found), 1)[0]
                )
            return _combined(pick, map(captured_value, chain([first], found)))
        except CkError as error:
            raise CkError(f"metric {name}: {error.message}", hint=error.hint) from error

    def _check(self, check: Mapping[str, Any], characteristics: Mapping[str, Any]) -> None:
        place = check.get("file", "stdout")
        if "metric" in check:
            _check_bounds(check, characteristics)
        if "matches" in check and not any(self._matches(check["matches"], check)):
            raise CkError(f"check failed: nothing in {place} matches {check['matches']}")
        for found in self._matches(check["lacks"], check) if "lacks" in check else ():
            raise CkError(f"check failed: {place} contains {found[0]!r}")
        if "same_as" in check:
            reference = self.entry_folder / self.placeholders.fill(check["same_as"])
            if not reference.is_file():
                raise CkError(f"the reference output {reference} is missing")
            with reference.open("rb") as expected, self._output(place).open("rb") as actual:
                difference = first_difference(expected, actual, check.get("tolerance"))
            if difference:
                raise CkError(f"check failed: {place} differs from {reference.name}: {difference}")


def first_difference(expected: IO[bytes], actual: IO[bytes], tolerance: float | None = None) -> str:
    """Binary files must be equal. Text may differ in line endings, and in numbers by a ratio."""
    chunks = (iter(partial(file.read, _LONGEST_LINE), b"") for file in (expected, actual))
    if all(left == right for left, right in zip_longest(*chunks)):
        return ""
    try:
        for number, (left, right) in enumerate(zip_longest(_lines(expected), _lines(actual)), 1):
            if left is None or right is None:
                if left or right:  # empty lines at the end do not count
                    counts = (sum(1 for _ in _lines(file)) for file in (expected, actual))
                    return "expected {} lines, got {}".format(*counts)
            elif left != right and (tolerance is None or not _close(left, right, tolerance)):
                return f"line {number}: expected {left[:80]!r}, got {right[:80]!r}"
    except UnicodeError:
        sizes = (file.seek(0, os.SEEK_END) for file in (expected, actual))
        return "expected {:,} bytes, got {:,} other bytes".format(*sizes)
    return ""


def _lines(file: IO[bytes]) -> Iterator[str]:
    file.seek(0)
    encoding = "utf-16" if file.read(2) in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
    file.seek(0)
    text = io.TextIOWrapper(file, encoding, newline="\n")
    try:
        while line := text.readline(_LONGEST_LINE):
            if "\0" in line:
                raise UnicodeError
            yield line.removesuffix("\n").removesuffix("\r")
    finally:
        text.detach()


def _combined(pick: str, values: Iterable[Any]) -> float:
    total, count, least, most = 0, 0, math.inf, -math.inf
    for value in values:
        if isinstance(value, str):
            raise CkError(f"{pick} needs numbers, got {value!r:.80}")
        if math.isnan(value):
            return math.nan
        total, count, least, most = total + value, count + 1, min(least, value), max(most, value)
    return {"min": least, "max": most, "sum": total, "mean": total / count}[pick]


def _close(left: str, right: str, tolerance: float) -> bool:
    numbers: list[Sequence[str]] = [_NUMBER.findall(line) for line in (left, right)]
    return _NUMBER.split(left) == _NUMBER.split(right) and all(
        math.isclose(float(a), float(b), rel_tol=tolerance) for a, b in zip(*numbers, strict=True)
    )


def _check_bounds(check: Mapping[str, Any], characteristics: Mapping[str, Any]) -> None:
    name, value = check["metric"], characteristics.get(check["metric"])
    if not isinstance(value, (int, float)):
        raise CkError(f"check failed: {name} is {'missing' if value is None else 'not a number'}")
    if not _is_finite(value):
        raise CkError(f"check failed: {name} is {value}")
    if value < check.get("min", value):
        raise CkError(f"check failed: {name} is {value}, below {check['min']}")
    if value > check.get("max", value):
        raise CkError(f"check failed: {name} is {value}, above {check['max']}")


def _is_finite(value: object) -> bool:
    if isinstance(value, (list, dict)):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)
