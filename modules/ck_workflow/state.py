"""The commands that a run has started and finished, kept for ``--resume``."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ck import CkError, Context, Entry, locked, to_plain, write_atomically

_ROOM_FOR_A_RESULT = 2**17


class State:
    """A file of JSON lines, one for each command: its digest and, once it is done, its result."""

    def __init__(self, path: Path, earlier: list[dict[str, Any]]) -> None:
        self._path = path
        self._earlier = iter(earlier)
        self._lines: list[str] = []

    def recall(self, request: Mapping[str, Any]) -> dict[str, Any] | None:
        """The earlier run's record of the next command, if both runs agree up to here."""
        record = next(self._earlier, None)
        if record and record["command"] == _digest(request):
            if "result" in record:
                self._lines.append(json.dumps(record))
            return record
        self._earlier = iter(())
        return None

    @contextlib.contextmanager
    def running(self, request: Mapping[str, Any]) -> Iterator[None]:
        """Note that a command starts, and hold back the disk space for noting its result.

        Otherwise one that fills the disk would be done yet not noted, and could not be repeated.
        """
        reserve = self._path.with_suffix(".reserve")
        try:
            with _saving("it was not started"):
                reserve.write_bytes(os.urandom(sum(map(len, self._lines)) + _ROOM_FOR_A_RESULT))
                self._write(json.dumps({"command": _digest(request)}))
            yield
        finally:
            reserve.unlink(missing_ok=True)

    def finish(self, request: Mapping[str, Any], result: Any) -> None:
        self._lines.append(json.dumps({"command": _digest(request), "result": result}))
        with _saving("it is done, but --resume will run it again"):
            self._write()

    def _write(self, *unfinished: str) -> None:
        write_atomically(self._path, "\n".join([*self._lines, *unfinished, ""]).encode())


@contextlib.contextmanager
def _saving(consequence: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CkError(f"cannot save progress ({error.strerror}), so {consequence}") from error


@contextlib.contextmanager
def opened(
    context: Context, entry: Entry, values: Mapping[str, Any], resume: bool
) -> Iterator[State]:
    """Lock and open a run's state. Each set of parameter values has a file of its own."""
    folder = context.home.tools / "workflows" / _digest([entry.repo.uid, entry.uid])
    path = folder / f"{_digest(values)}.jsonl"
    waiting = f"Waiting for another run of {entry} with the same parameters"
    with locked(path.with_suffix(".lock"), on_wait=lambda: context.reporter.note(waiting)):
        folder.chmod(0o700)  # results may repeat a secret that their command was given
        if (
            not resume
        ):  # works on a full disk, where the last run's record would pass for this one's
            path.write_bytes(b"")
        earlier = _earlier_run(path) if resume else []
        if resume and not earlier:
            context.reporter.note("There is no run to resume, so this one starts at the first step")
        yield State(path, earlier)


def _earlier_run(own: Path) -> list[dict[str, Any]]:
    """The last run with these parameters, else the last with others that is not still going."""
    if own.exists():
        return _read(own)
    for path in sorted(own.parent.glob("*.jsonl"), key=lambda path: -path.stat().st_mtime_ns):
        lock = locked(path.with_suffix(".lock"), shared=True, on_wait=_refuse_to_wait)
        with contextlib.suppress(BlockingIOError), lock:
            return _read(path)
    return []


def _refuse_to_wait() -> None:
    raise BlockingIOError


def _read(path: Path) -> list[dict[str, Any]]:
    with contextlib.suppress(ValueError):
        records = [json.loads(line) for line in path.read_bytes().splitlines()]
        if all(isinstance(record, dict) and "command" in record for record in records):
            return records
    raise CkError(f"{path} is damaged", hint="leave out --resume, to start at the first step")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(to_plain(value), sort_keys=True).encode()).hexdigest()[:16]
