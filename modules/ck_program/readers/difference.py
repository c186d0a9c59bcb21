"""Comparing an output with its reference."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import zip_longest
from typing import IO

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_LONGEST_LINE = 2**22


def first_difference(expected: IO[bytes], actual: IO[bytes], tolerance: float | None = None) -> str:
    """How two files differ, if so. Text may differ in line endings, and numbers by a ratio."""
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


def _close(left: str, right: str, tolerance: float) -> bool:
    numbers: list[Sequence[str]] = [_NUMBER.findall(line) for line in (left, right)]
    return _NUMBER.split(left) == _NUMBER.split(right) and all(
        math.isclose(float(a), float(b), rel_tol=tolerance) for a, b in zip(*numbers, strict=True)
    )
