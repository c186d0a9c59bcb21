"""Uploads as recordings of one experiment: each stored once, and on disk before the reply."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from starlette.exceptions import HTTPException

from ck import Entry, locked, write_atomically
from ck_experiment import RESULTS, Point, Recording, log_files, read_log, save
from ck_package import digest

_UPLOAD_ID = re.compile(r"-([0-9a-f]{32})\.jsonl$")


@dataclass(frozen=True)
class Deposit:
    """``files`` are by their place in the experiment's folder."""

    recording: Recording
    points: list[Point] = field(default_factory=list)
    files: Mapping[str, bytes] = field(default_factory=dict)


def upload_id(path: str) -> str:
    """A recording's name ends with it, so the folder's listing is the whole index."""
    match = _UPLOAD_ID.search(path)
    return match[1] if match else ""


class Archive:
    """Each call is given the experiment anew, since it may be moved or removed meanwhile."""

    def __init__(self, lock: Path) -> None:
        self._lock = lock
        self._paths: dict[str, str] = {}
        self._listed: object = None

    def find(self, entry: Entry, name: str) -> Recording | None:
        with self._opened(entry):
            return self._read(name)

    def keep(self, entry: Entry, name: str, content: object, make: Callable[[], Deposit]) -> bool:
        """Whether the upload was new. ``make`` may be slow, and is not called for a retry."""
        fingerprint = digest(content)
        if _is_retry(self.find(entry, name), name, fingerprint):
            return False
        deposit = make()
        with self._opened(entry):
            if _is_retry(self._read(name), name, fingerprint):
                return False
            recording = replace(
                deposit.recording,
                id=f"{deposit.recording.id.rpartition('-')[0]}-{name}",
                details={**deposit.recording.details, "upload": name, "digest": fingerprint},
            )
            for place, data in deposit.files.items():
                write_atomically(entry.path / place, data)
                _sync((entry.path / place).parent)
            path = save(entry, recording, deposit.points)
            for folder in (path.parent, entry.path):
                _sync(folder)
            self._paths[name], self._listed = str(path), _state(entry)
        return True

    @contextlib.contextmanager
    def _opened(self, entry: Entry) -> Iterator[None]:
        """A pull or another server may have changed the folder. The lock holds threads off too."""
        with locked(self._lock):
            if (state := _state(entry)) != self._listed:
                self._paths = {upload_id(path): path for path in log_files(entry)}
                self._listed = state
            yield

    def _read(self, name: str) -> Recording | None:
        path = self._paths.get(name)
        return read_log(path, lambda _: None)[0] if path and os.path.exists(path) else None


def _is_retry(earlier: Recording | None, name: str, fingerprint: str) -> bool:
    if earlier and earlier.details.get("digest") != fingerprint:
        raise HTTPException(409, f"an upload with the id {name} and other content is already here")
    return earlier is not None


def _state(entry: Entry) -> tuple[str, int]:
    folder = entry.path / RESULTS
    return entry.folder, folder.stat().st_mtime_ns if folder.is_dir() else 0


def _sync(folder: Path) -> None:
    """A rename outlives a power cut only once its folder is on disk."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
