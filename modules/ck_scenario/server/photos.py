"""An experiment's uploaded photos, and which of them its owner has approved."""

from __future__ import annotations

import contextlib
import hashlib
from dataclasses import dataclass
from pathlib import Path

from ck import write_atomically

PHOTOS = "mispredictions"
_APPROVALS = "approved"


@dataclass(frozen=True)
class Photo:
    """An approval holds the file's hash, so it does not pass to other bytes under that name."""

    experiment: Path
    name: str

    @property
    def id(self) -> str:
        return self.file.stem

    @property
    def file(self) -> Path:
        return self.experiment / PHOTOS / self.name

    @property
    def exists(self) -> bool:
        """Whether it is a file of the experiment's own, and no link to elsewhere."""
        return self.file.is_file() and self.file.resolve().is_relative_to(self.experiment.resolve())

    def approved_bytes(self) -> bytes:
        """Its content if that is approved, and otherwise nothing."""
        with contextlib.suppress(FileNotFoundError):
            if self.exists:
                approval, data = self._approval.read_bytes(), self.file.read_bytes()
                return data if approval.strip() == _hash(data) else b""
        return b""

    def approve(self) -> None:
        write_atomically(self._approval, _hash(self.file.read_bytes()) + b"\n")

    def withdraw(self) -> None:
        self._approval.unlink(missing_ok=True)

    def reject(self) -> None:
        self.withdraw()
        self.file.unlink(missing_ok=True)

    @property
    def _approval(self) -> Path:
        return self.experiment / _APPROVALS / f"{self.name}.sha256"


def stored_photos(experiment: Path) -> list[Photo]:
    found = (Photo(experiment, file.name) for file in sorted(experiment.glob(f"{PHOTOS}/[!.]*")))
    return [photo for photo in found if photo.exists]


def is_photo(file: Path) -> bool:
    """Whether a path leads to an uploaded photo of any experiment."""
    return file.resolve().match(f"experiment/*/{PHOTOS}/*")


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
