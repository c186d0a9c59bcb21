"""The steps of a build: printed by a dry run, and carried out with a log."""

from __future__ import annotations

import os
import shlex
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ck import CkError, Reporter
from ck_platform import run_process

_SHOWN_BYTES = 4000
# A shell's leftovers would change the bytes without changing the identity. --env sets them.
_AMBIENT_FLAGS = (
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "LDFLAGS",
    "DESTDIR",
    "RUSTFLAGS",
    "CARGO_ENCODED_RUSTFLAGS",
    "MAKEFLAGS",
)


@dataclass(frozen=True)
class Step:
    """A build step: ``commands`` that may run in parallel, or a ``task`` that ck does itself.

    ``retry`` is given what a failed command printed, and may return another step to take instead.
    """

    name: str
    commands: Sequence[Sequence[str]] = ()
    task: Callable[[], object] | None = None
    description: str = ""
    retry: Callable[[str], Step | None] | None = None

    def lines(self) -> list[str]:
        return [shlex.join(argv) for argv in self.commands] or [f"{self.name} {self.description}"]


def base_variables() -> dict[str, str]:
    """The environment that a build starts from."""
    inherited = {name: value for name, value in os.environ.items() if name not in _AMBIENT_FLAGS}
    # In its direct mode, ccache misses a new header that hides an old one.
    return inherited | {"CCACHE_NODIRECT": "1"}


def processor_count() -> int:
    """How many processors this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class StepRunner(NamedTuple):
    """Runs steps in ``folder``, and stops at the first that fails, naming it and the log."""

    owner: str
    folder: Path
    log: Path
    variables: Mapping[str, str]
    reporter: Reporter

    def run(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._write(f"== {step.name} {step.description}".rstrip().encode() + b"\n")
            try:
                if step.task:
                    step.task()
                else:
                    with self.reporter.progress(f"{self.owner}: {step.name}"):
                        self._run_commands(step.commands)
            except (CkError, OSError) as error:
                cause = error.message if isinstance(error, CkError) else str(error)
                self._write(f"== failed: {cause.splitlines()[0]}\n".encode(errors="replace"))
                if step.retry and (instead := step.retry(cause)):
                    self.run([instead])
                    continue
                hints = filter(None, [getattr(error, "hint", ""), f"the log is {self.log}"])
                message = f"{self.owner}: step {step.name} failed: {cause}"
                raise CkError(message, hint="; ".join(hints)) from error

    def _run_commands(self, commands: Sequence[Sequence[str]]) -> None:
        if len(commands) == 1:
            self._run_command(commands[0])
            return
        from concurrent.futures import ThreadPoolExecutor

        pool, cancelled = ThreadPoolExecutor(processor_count()), threading.Event()
        try:
            list(pool.map(lambda argv: self._run_command(argv, cancelled), commands))
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)

    def _run_command(self, argv: Sequence[str], cancelled: threading.Event | None = None) -> None:
        """Run and log a command: live if it runs alone, and else in one piece at its end."""
        heading = os.fsencode(f"$ {shlex.join(argv)}\n")
        output, alone = bytearray(), cancelled is None

        def collect(chunk: bytes) -> None:
            output.extend(chunk)
            if alone:
                self._write(chunk)
                del output[:-_SHOWN_BYTES]

        self._write(heading if alone else b"")
        result = run_process(
            argv,
            collect,
            collect,
            folder=self.folder,
            variables=self.variables,
            cancelled=cancelled,
        )
        self._write(b"" if alone else heading + output)
        if result.status:
            raise result.failure(os.path.basename(argv[0]), bytes(output))

    def _write(self, data: bytes) -> None:
        with self.log.open("ab") as file:
            file.write(data)
