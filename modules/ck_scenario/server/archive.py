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
from ck_experiment import RESULTS, Point, Recording, read_recording, recording_files, save_recording
from ck_package import digest

_UPLOAD_ID = re.compile(r"-([0-9a-f]{32})\.jsonl$")


@dataclass(frozen=True)
class StoredUpload:
    """An upload as a recording, with ``files`` by their place in the experiment's folder."""

    recording: Recording
    points: list[Point] = field(default_factory=list)
    files: Mapping[str, bytes] = field(default_factory=dict)


def upload_id(path: str) -> str:
    """The upload's id, with which a recording's file name ends."""
    match = _UPLOAD_ID.search(path)
    return match[1] if match else ""


class Archive:
    """Stores uploads. Each call is given the experiment, which may be moved meanwhile."""

    def __init__(self, lock: Path) -> None:
        self._lock = lock
        self._paths: dict[str, str] = {}
        self._listed: object = None

    def find(self, entry: Entry, name: str) -> Recording | None:
        with self._opened(entry):
            return self._read(name)

    def keep(
        self, entry: Entry, name: str, content: object, make: Callable[[], StoredUpload]
    ) -> bool:
        """Store an upload, and return whether it was new. ``make`` is not called for a retry."""
        fingerprint = digest(content)
        if _is_retry(self.find(entry, name), name, fingerprint):
            return False
        stored = make()
        with self._opened(entry):
            if _is_retry(self._read(name), name, fingerprint):
                return False
            recording = replace(
                stored.recording,
                id=f"{stored.recording.id.rpartition('-')[0]}-{name}",
                details={**stored.recording.details, "upload": name, "digest": fingerprint},
            )
            for place, data in stored.files.items():
                write_atomically(entry.path / place, data)
                _sync((entry.path / place).parent)
            path = save_recording(entry, recording, stored.points)
            for folder in (path.parent, entry.path):
                _sync(folder)
            self._paths[name], self._listed = str(path), _state(entry)
        return True

    @contextlib.contextmanager
    def _opened(self, entry: Entry) -> Iterator[None]:
        """Lock the folder, and list it again if a pull or another server has changed it."""
        with locked(self._lock):
            if (state := _state(entry)) != self._listed:
                self._paths = {upload_id(path): path for path in recording_files(entry)}
                self._listed = state
            yield

    def _read(self, name: str) -> Recording | None:
        path = self._paths.get(name)
        return read_recording(path, lambda _: None)[0] if path and os.path.exists(path) else None


def _is_retry(earlier: Recording | None, name: str, fingerprint: str) -> bool:
    if earlier and earlier.details.get("digest") != fingerprint:
        raise HTTPException(409, f"an upload with the id {name} and other content is already here")
    return earlier is not None


def _state(entry: Entry) -> tuple[str, int]:
    folder = entry.path / RESULTS
    return entry.folder, folder.stat().st_mtime_ns if folder.is_dir() else 0


def _sync(folder: Path) -> None:
    """Flush a folder to disk, so that a rename in it outlives a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
