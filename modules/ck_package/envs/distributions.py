"""Finding distributions in the Python that runs ck, without importing them."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path


def distribution_files(name: str, requires: Iterable[str]) -> list[Path]:
    """The METADATA of the one that Python would import, if each pattern of ``requires`` matches."""
    installed: dict[str, Path] = {}
    for folder in filter(None, sys.path):
        with contextlib.suppress(OSError):
            for child in fnmatch.filter(os.listdir(folder), "*.dist-info"):
                installed.setdefault(
                    _canonical(child.partition("-")[0]), Path(folder, child, "METADATA")
                )
    is_complete = all(fnmatch.filter(installed, _canonical(pattern)) for pattern in requires)
    return [installed[_canonical(name)]] if is_complete and _canonical(name) in installed else []


def is_of_another_python(file: Path) -> bool:
    return file.parent.suffix == ".dist-info" and str(file.parent.parent) not in sys.path


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
