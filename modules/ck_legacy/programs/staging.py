"""Copying entries for a build or run: CK 2's programs work in ``tmp``, and write to ``../``."""

from __future__ import annotations

import contextlib
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from ck_package import payload

ENTRY, WORK, DATASET = "entry", "entry/tmp", "dataset"

_SIBLING = r"(?:\.\./|#\$)\.\./(\w[\w.-]*)/"


def own_files(folder: Path) -> Iterator[Path]:
    """An entry's files, without what CK 2 left in its ``tmp``."""
    return (file for file in payload(folder) if file.relative_to(folder).parts[0] != "tmp")


def siblings(entry: Path, text: str) -> list[Path]:
    """The entries beside this one that ``text`` reaches, as in ``../../common/run.sh``."""
    names = re.findall(_SIBLING, text) if "../" in text else []
    folders = (entry.parent / name for name in sorted(set(names)))
    return [folder for folder in folders if folder.is_dir()]


class Stage:
    """Copies under ``root``, of which those that nothing changed can be deleted again."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._stamps: dict[Path, tuple[int, int]] = {}

    def add_program(self, entry: Path, text: str) -> None:
        for folder in siblings(entry, text):
            self.add(folder, folder.name)
        self.add(entry, ENTRY)
        (self._root / WORK).mkdir(parents=True)

    def add(self, folder: Path, name: str) -> None:
        (self._root / name).mkdir(parents=True, exist_ok=True)
        for file in own_files(folder):
            copy = self._root / name / file.relative_to(folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)
            # A zip file loses the mode of a script.
            copy.chmod(copy.stat().st_mode | (0o300 if copy.suffix == ".sh" else 0o200))
            self._stamps[copy] = _stamp(copy)

    def is_untouched(self, name: str) -> bool:
        """Whether the copy ``name`` holds just what it was given."""
        folder = self._root / name
        given = {file: stamp for file, stamp in self._stamps.items() if file.is_relative_to(folder)}
        return given == {file: _stamp(file) for file in payload(folder)}

    def clear(self) -> None:
        for copy, stamp in self._stamps.items():
            with contextlib.suppress(OSError):
                if _stamp(copy) == stamp:
                    copy.unlink()
                    for parent in copy.parents:
                        parent.rmdir()


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
