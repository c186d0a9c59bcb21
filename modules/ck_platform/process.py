"""Running a command on this host so that nothing it starts outlives it."""

from __future__ import annotations

import contextlib
import fcntl
import math
import os
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ck import CkError
from ck_platform import process_tree

Sink = Callable[[bytes], object]

_SHOWN_BYTES = 4000
_SHOWN_LINES = 20
_PIPE_BYTES = 2**20  # the most that Linux grants by default
_PAUSE_S = 0.001
_CANCEL_POLL_S = 0.1
# A git hook's children inherit these, and any git among them would work on the user's repository.
_GIT_PLACE = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_CONFIG"),
    *("GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH"),
    *("GIT_IMPLICIT_WORK_TREE", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE", "GIT_NAMESPACE"),
)
# Reads a process group. If the pipe then closes, ck is dead: it ends the group, then the strays.
_WATCHDOG = 'read group && { read never; kill -s KILL -- "-$group"; exec "$@"; }'


@dataclass(frozen=True)
class ProcessResult:
    """How a command ended. ``status`` is as a shell gives it: 128 + N after signal N.

    ``usage`` holds what it and its children used, such as ``cpu_time``, if that was measured.
    """

    status: int
    seconds: float
    timed_out: bool = False
    usage: Mapping[str, float] = field(default_factory=dict)

    def __str__(self) -> str:
        with contextlib.suppress(ValueError):
            return f"status {self.status} ({signal.Signals(self.status - 128).name})"
        return f"status {self.status}"

    def failure(self, what: str, output: bytes) -> CkError:
        """An error that shows the last lines that the command printed."""
        lines = output[-_SHOWN_BYTES:].decode(errors="replace").strip().splitlines()[-_SHOWN_LINES:]
        return CkError("\n    ".join([f"{what} ended with {self}", *lines]))


Outcome = ProcessResult  # its name in ck 3.0.0, which transports import


def run_process(
    argv: Sequence[str],
    stdout: Sink,
    stderr: Sink,
    *,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
    stdin: IO[bytes] | None = None,
    cancelled: threading.Event | None = None,
) -> ProcessResult:
    """Run ``argv``, passing on its output as it comes. Input is empty by default.

    ``variables`` is the whole environment, or ``None`` for ck's own. Another thread can end
    the command by setting ``cancelled``, which counts as a time-out.
    """
    token = os.urandom(8).hex()
    environment = marked_variables(os.environ if variables is None else variables, token)
    with _watchdog(token) as watch:
        started = time.perf_counter()
        with _start(argv, folder, environment, stdin, stdout == stderr) as process:
            ended = None
            try:
                watch(process.pid)
                with suspending_together(lambda: [process.pid]):
                    ended = _relay(process, stdout, stderr, timeout_s, cancelled)
            finally:
                if ended is None:
                    process_tree.kill_tree(token, process.pid)
                _signal_group(process.pid, signal.SIGKILL)
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return ProcessResult(status, (ended or time.perf_counter()) - started, timed_out=ended is None)


def capture(
    argv: Sequence[str],
    *,
    timeout_s: float,
    variables: Mapping[str, str] | None = None,
    folder: Path | None = None,
) -> tuple[ProcessResult, str]:
    """Run a short command and return its two streams as one text."""
    output = bytearray()
    result = run_process(
        argv, output.extend, output.extend, folder=folder, variables=variables, timeout_s=timeout_s
    )
    return result, output.decode(errors="replace")


def marked_variables(variables: Mapping[str, str], token: str) -> dict[str, str]:
    """A command's environment, with the token by which its descendants can be found."""
    kept = {k: v for k, v in variables.items() if k not in _GIT_PLACE or v != os.environ.get(k)}
    tokens = f"{os.environ.get(process_tree.VARIABLE, '')} {token}"  # ck may run under ck
    return kept | {process_tree.VARIABLE: tokens.strip()}


def _start(
    argv: Sequence[str],
    folder: Path | None,
    environment: dict[str, str],
    stdin: IO[bytes] | None,
    is_merged: bool,
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            argv,
            cwd=folder,
            env=environment,
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if is_merged else subprocess.PIPE,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise CkError(f"cannot start {argv[0]}: {getattr(error, 'strerror', error)}") from error


@contextlib.contextmanager
def _watchdog(token: str) -> Iterator[Callable[[int], None]]:
    """Start a process that kills a group if ck is killed, so no orphan writes to its files."""
    argv = ["/bin/sh", "-c", _WATCHDOG, "sh", sys.executable, process_tree.__file__, token]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        argv, bufsize=0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as guard:
        assert guard.stdin
        pipe = guard.stdin.fileno()

        def watch(group: int) -> None:
            os.write(pipe, f"{group}\n".encode())

        try:
            yield watch
        finally:
            guard.kill()


@contextlib.contextmanager
def suspending_together(groups: Callable[[], Iterable[int]]) -> Iterator[None]:
    """Pass Ctrl-Z on, since the command has no terminal to get it from."""

    def suspend(number: int, frame: object) -> None:
        for group in (stopped := list(groups())):
            _signal_group(group, signal.SIGSTOP)
        os.kill(os.getpid(), signal.SIGSTOP)
        for group in stopped:
            _signal_group(group, signal.SIGCONT)

    is_ours = signal.getsignal(signal.SIGTSTP) is signal.SIG_DFL
    with contextlib.ExitStack() as stack:
        if is_ours and threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTSTP, signal.signal(signal.SIGTSTP, suspend))
        yield


def _signal_group(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _relay(
    process: subprocess.Popen[bytes],
    stdout: Sink,
    stderr: Sink,
    timeout_s: float | None,
    cancelled: threading.Event | None,
) -> float | None:
    """Copy output until the process ends, and return when that was: ``None`` on a time-out."""
    deadline = math.inf if timeout_s is None else time.monotonic() + timeout_s
    ended: list[float] = []
    wake, waker = os.pipe()

    def wait() -> None:  # in a thread, so that a slow sink does not add to the measured time
        process.wait()
        ended.append(time.perf_counter())
        os.close(waker)

    threading.Thread(target=wait, daemon=True).start()
    with selectors.DefaultSelector() as selector, open(wake, "rb") as wake_file:
        for pipe, sink in ((process.stdout, stdout), (process.stderr, stderr)):
            if pipe:
                with contextlib.suppress(AttributeError, OSError):
                    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
                selector.register(pipe, selectors.EVENT_READ, sink)
        selector.register(wake_file, selectors.EVENT_READ)
        while not ended:
            if time.monotonic() >= deadline or (cancelled and cancelled.is_set()):
                return None
            wait_s = min(deadline - time.monotonic(), _CANCEL_POLL_S if cancelled else 3600)
            # A reader that waits on the pipe is woken by every write, at the writer's expense.
            if 0 < _pump(selector, wait_s) < _PIPE_BYTES // 32 and not ended:
                time.sleep(_PAUSE_S)
        _pump(selector, 0)  # no pipe holds more, so anything further comes from a stray writer
    return ended[0]


def _pump(selector: selectors.BaseSelector, timeout_s: float) -> int:
    """Pass on what the pipes hold, and return how many bytes that was."""
    size = 0
    for key, _ in selector.select(timeout_s):
        if chunk := os.read(key.fd, _PIPE_BYTES):
            key.data(chunk)
            size += len(chunk)
        else:
            selector.unregister(key.fileobj)
    return size
