"""The interface of a machine that runs programs, and the two local ones: host and emulator."""

from __future__ import annotations

import contextlib
import errno
import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ck import CkError, TimedOut, write_atomically
from ck_platform.job import Files as Files  # where transports of ck 3.0.0 import it
from ck_platform.job import Job
from ck_platform.process import ProcessResult, Sink, capture, run_process

if TYPE_CHECKING:
    from ck_platform.facts import Facts
    from ck_platform.meter import Meter
    from ck_platform.target import Target

RUN_FOLDER = "run/work"
"""The label of a job's working folder."""

BASH_AS_SH = ["bash", "-p", "+B", "-O", "xpg_echo"]
"""With dash's ``echo``, and no brace expansion or start-up file."""

_SPARE_BYTES = 2**16
_SHORT_RUN_S = 0.01
_QEMU_NAMES = {"armv7a": "arm", "i686": "i386"}
_DESCRIBE_TIMEOUT_S = 30


class Machine(ABC):
    """A place where jobs run: this computer, an emulator, or another machine."""

    name: str
    is_remote = False
    emulated = False

    def locate(self, folder: Path, label: str) -> str:
        """The path on the machine of a local folder that is sent under ``label``."""
        return str(folder)

    def launcher(self, binary: str) -> str:
        """The executable that starts a binary, given its path on the machine."""
        return binary

    @abstractmethod
    def describe(self) -> Facts:
        """Read its current facts, clocks and temperatures included."""

    @abstractmethod
    def run(self, job: Job, stdout: Path, stderr: Path) -> ProcessResult:
        """Run a job to its end, appending its streams to two files, or both to one.

        The bytes pass unread through a pipe: given the file itself, a job that opens /dev/stderr
        would empty it. A time-out or an exception ends all that the job started.
        """

    @property
    def pipeline_shell(self) -> list[str]:
        """A shell that runs ``sh`` text and has ``PIPESTATUS``, or nothing if there is none."""
        import shutil

        if os.path.realpath(shutil.which("sh") or "").endswith("bash"):
            return ["sh"]
        return BASH_AS_SH if shutil.which("bash") else []

    def close(self) -> None:  # noqa: B027
        """Close any connection."""


class Host(Machine):
    """This computer."""

    name = "host"
    _meter: Meter | None = None

    def describe(self) -> Facts:
        from ck_platform.facts import Facts, script

        text = script("identify") + script("describe")
        return Facts.parse(capture(["sh", "-c", text], timeout_s=_DESCRIBE_TIMEOUT_S)[1])

    def run(self, job: Job, stdout: Path, stderr: Path) -> ProcessResult:
        if job.prepare:
            output = bytearray()
            check_prepared(_run_here(job, job.prepare, output.extend, output.extend), output)
        if job.meter:
            result = self._started(str(job.meter)).run(job, stdout, stderr)
        else:
            with _saving(stdout) as out, _saving(stderr) as err:
                result = _run_here(job, job.argv, out, out if stdout == stderr else err)
        _check_room(job.folder, result.seconds)
        return result

    def close(self) -> None:
        if self._meter:
            self._meter.close()

    def _started(self, binary: str) -> Meter:
        if not (self._meter and self._meter.is_running):
            from ck_platform.meter import Meter

            self._meter = Meter(binary)
        return self._meter


def check_prepared(result: ProcessResult, output: bytes | bytearray) -> None:
    if result.timed_out:
        raise TimedOut("the --prepare command timed out")
    if result.status:
        raise result.failure("the --prepare command", bytes(output))


def _run_here(job: Job, argv: Sequence[str], stdout: Sink, stderr: Sink) -> ProcessResult:
    folder, variables = job.start_in or job.folder, {**os.environ, **job.variables}
    return run_process(
        argv, stdout, stderr, folder=folder, variables=variables, timeout_s=job.timeout_s
    )


@contextlib.contextmanager
def _saving(path: Path) -> Iterator[Sink]:
    def save(chunk: bytes) -> None:
        try:
            while chunk:
                chunk = chunk[file.write(chunk) :]
        except OSError as error:
            raise CkError(f"the output was cut short: {error.strerror} for {path}") from error

    with path.open("ab", buffering=0) as file:
        yield save


def _check_room(folder: Path, seconds: float) -> None:
    """Raise if the disk is full, since few programs notice a write that fails.

    Only a write shows a spent quota, and that would cost a very short run too much.
    """
    if seconds < _SHORT_RUN_S and (disk := os.statvfs(folder)).f_bavail * disk.f_frsize > 2**30:
        return
    probe = folder / ".ck-room"
    try:
        probe.write_bytes(os.urandom(_SPARE_BYTES))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            message = f"{error.strerror} for {folder}, so the output may be cut short"
            raise CkError(message, hint="ck gc deletes old runs") from error
    finally:
        probe.unlink(missing_ok=True)


class Emulator(Host):
    """qemu-user, which checks a foreign binary's answers and says nothing of its speed."""

    name = "emulator"
    emulated = True

    def __init__(self, target: Target, cache: Path) -> None:
        self.qemu = find_qemu(target)
        self._launchers = cache / "launchers"
        self._scripts: dict[Path, str] = {}

    def launcher(self, binary: str) -> str:
        """A script that runs the binary under qemu, and so fits anywhere in shell text."""
        import hashlib

        path = self._launchers / hashlib.sha256(os.fsencode(binary)).hexdigest()[:16]
        path /= Path(binary).name
        self._scripts[path] = f'#!/bin/sh\nexec {shlex.join([self.qemu, binary])} "$@"\n'
        return str(path)

    def run(self, job: Job, stdout: Path, stderr: Path) -> ProcessResult:
        for path, text in self._scripts.items():
            if not os.access(path, os.X_OK) or path.read_bytes() != os.fsencode(text):
                write_atomically(path, os.fsencode(text), executable=True)
        return super().run(job, stdout, stderr)


def find_qemu(target: Target) -> str:
    import shutil

    name = f"qemu-{_QEMU_NAMES.get(target.architecture, target.architecture)}"
    if found := shutil.which(name) or shutil.which(f"{name}-static"):
        return found
    raise CkError(
        f"emulating {target.name} needs {name}, which is not on PATH",
        hint="install qemu-user (apt install qemu-user), or name a device with --target",
    )
