"""Writing a recording as it is measured, so that an interruption loses nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from ck import CkError, Entry, Reporter, write_atomically
from ck_experiment.records.experiments import copy_path, recording_path
from ck_experiment.records.file_format import encode, header_line, point_lines
from ck_experiment.records.points import Point, Recording


def save_recording(entry: Entry, recording: Recording, points: Iterable[Point] = ()) -> Path:
    """Write a recording's file whole."""
    path = recording_path(entry, recording.id)
    lines = [header_line(recording), *(line for point in points for line in point_lines(point))]
    write_atomically(path, b"".join(lines))
    return path


class Recorder:
    """Changes points as they are measured. Only its subclass writes the changes to a file."""

    def __init__(self) -> None:
        self.last: Point | None = None

    def start(self, point: Point) -> None:
        """Begin a point with what it holds so far, in place of any earlier try."""
        last = self.last
        is_alike = (
            last and point.case and last.provenance is point.provenance and last.id != point.id
        )
        self._append(b"".join(point_lines(point, last.id if last and is_alike else "")))
        self.last = point

    def withdraw(self, point_id: str) -> None:
        """Take back a failed point whose cases have now been measured."""
        self._append(encode({"point": point_id, "withdrawn": True}))

    def sample(self, point: Point, characteristics: dict[str, Any]) -> None:
        point.samples.append(characteristics)
        self._append(encode({"point": point.id, "sample": characteristics}))

    def update(self, point: Point, **fields: Any) -> None:
        vars(point).update(fields)
        self._append(encode({"point": point.id, **fields}))

    def _append(self, lines: bytes) -> None:
        pass


class FileRecorder(Recorder):
    """The only writer of a saved recording.

    ``git stash -u``, ``clean`` or ``checkout`` may delete the file, which can still be read while
    it is open. It is then written again under a new name, so that a stash can still be popped.
    """

    def __init__(self, entry: Entry, path: Path, reporter: Reporter) -> None:
        super().__init__()
        self._entry_files = {file: file.read_bytes() for file in _defining_files(entry)}
        self._path, self._reporter, self._was_deleted = path, reporter, False
        self._file = _opened_alone(path)
        self._file.seek(self._file.read().rfind(b"\n") + 1)
        self._file.truncate()  # the half of a line that a full disk or a power cut left

    def finish(self, point_id: str) -> None:
        """Mark the recording as whole, on a point's line since older readers know no other."""
        self._append(encode({"point": point_id, "finished": True}))

    def close(self) -> None:
        self._keep_on_disk()
        with self._file:
            os.fsync(self._file.fileno())
        # Only now, since git will not pop a stash over these, not even over equal copies.
        if self._was_deleted and (gone := [f for f in self._entry_files if not f.exists()]):
            for file in gone:
                write_atomically(file, self._entry_files[file])
            self._reporter.warn(
                "the experiment's deleted .cm files are back; if they were stashed,"
                " git stash pop will say that they exist, restore the rest, and keep the stash"
            )

    def _append(self, lines: bytes) -> None:
        self._file.write(lines)
        self._file.flush()
        self._keep_on_disk()

    def _keep_on_disk(self) -> None:
        if os.fstat(self._file.fileno()).st_nlink:
            return
        self._file.seek(0)
        lines, path = self._file.read(), copy_path(self._path)
        try:
            write_atomically(path, lines)
            deleted, self._file = self._file, _opened_alone(path)
            deleted.close()
            self._file.seek(0, os.SEEK_END)
            self._was_deleted = True
        except FileNotFoundError:  # git has just deleted the new folder too
            self._keep_on_disk()
        self._reporter.warn(f"the recording was deleted while in use, and goes on in {path}")


def _defining_files(entry: Entry) -> list[Path]:
    """The files without which an entry's folder is no entry."""
    files = [entry.repo.path / ".ckr.json", *entry.path.glob(".cm/*.json")]
    for folder, uid in ((entry.path, entry.uid), (entry.path.parent, entry.module.uid)):
        files += [folder.parent / ".cm" / n for n in (f"alias-a-{folder.name}", f"alias-u-{uid}")]
    return [file for file in files if file.is_file()]


def _opened_alone(path: Path) -> BinaryIO:
    import fcntl

    file = path.open("r+b")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise CkError(f"another ck is still recording into {path}", code=32) from None
    return file
