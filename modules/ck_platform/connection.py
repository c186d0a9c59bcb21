"""Running scripts with a reliable exit status, and locking a machine, over any transport."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ck import CkError, Reporter
from ck_platform.facts import script
from ck_platform.transport import ConnectionLost, Transport, last_lines

_COMMAND_TIMEOUT_S = 120
_RELEASE_TIMEOUT_S = 20


def script_prologue(root: str, token: str) -> str:
    """Shell text that sets ``root`` and ``token`` and defines ``stop.sh``'s functions."""
    return f"root={shlex.quote(root)} token={token}\n{script('stop')}"


@dataclass(frozen=True)
class Connection:
    name: str
    transport: Transport

    def ask(self, text: str, timeout_s: float = _COMMAND_TIMEOUT_S) -> str:
        """Run a script that must succeed, and return its output with plain line endings.

        Before Android 7, adb exits 0 whatever happened. So the script prints its own status after a
        marker, and a missing marker means that the connection failed.
        """
        marker = f"ck-status-{os.urandom(6).hex()}:"
        output, errors = bytearray(), bytearray()
        wrapped = f'(\n{text}\n)\necho "{marker}$?"'
        self.transport.shell(wrapped, output.extend, errors.extend, timeout_s)
        answer = re.sub(r"\r+\n", "\n", output.decode(errors="replace"))
        printed, _, status = answer.partition(marker)
        if not status.endswith("\n"):
            raise ConnectionLost(f"cannot reach {self.name}: {last_lines(errors or output)}")
        if status.split()[0] != "0":
            raise CkError(f"{self.name}: {last_lines(errors or printed.encode())}")
        return printed

    @contextlib.contextmanager
    def locked(self, root: str, token: str, reporter: Reporter) -> Iterator[Callable[[], bool]]:
        """Hold the machine's lock against all other users. Leaving ends the run's processes.

        The lock belongs to a process there that lives as long as its connection, so it is also
        freed, and the run ended, if ck is killed or the cable is pulled. The function that this
        gives says whether the lock is still held.
        """
        prologue = script_prologue(root, token)
        holder = _LockHolder(self, prologue + script("hold"), reporter)
        holder.start()
        try:
            holder.ready.wait()
            if not holder.process_id:
                self.ask("true")  # tells a lost connection from a folder that cannot be written
                raise CkError(f"cannot lock {self.name}: {last_lines(holder.output)}")
            yield holder.is_alive
        finally:
            if holder.process_id:
                tidy = 'ck_prune "$root/run"; rm -rf "$root/run"; rm "$root/lock"'
                tidy += f"; kill -9 {holder.process_id}"
                ours = 'case $(cat "$root/lock") in *$token*)'
                with contextlib.suppress(CkError):
                    self.ask(f"{prologue}ck_stop; {ours} {tidy};; esac", _RELEASE_TIMEOUT_S)
            holder.cancelled.set()
            holder.join()


class _LockHolder(threading.Thread):
    """Runs ``hold.sh``. ``ready`` is set once that has the lock or has ended."""

    def __init__(self, connection: Connection, text: str, reporter: Reporter) -> None:
        super().__init__(daemon=True)
        self.ready, self.cancelled = threading.Event(), threading.Event()
        self.process_id = 0
        self.output = bytearray()
        self._connection, self._text, self._reporter = connection, text, reporter

    def run(self) -> None:
        try:
            self._connection.transport.shell(
                self._text, self._read_output, self._read_output, None, self.cancelled
            )
        except CkError as error:
            self.output.extend(error.message.encode())
        finally:
            self.ready.set()

    def _read_output(self, chunk: bytes) -> None:
        if self.process_id:
            return
        was_waiting = b"ck:waiting" in self.output
        self.output.extend(chunk)
        if match := re.search(rb"ck:holding (\d+)\s", self.output):
            self.process_id = int(match[1])
            self.ready.set()
        elif b"ck:waiting" in self.output and not was_waiting:
            name, folder = self._connection.name, self._connection.transport.folder
            self._reporter.note(f"Waiting for the run on {name} that holds {folder}/lock")
