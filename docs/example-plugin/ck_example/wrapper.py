"""A machine that is this computer behind a command, such as ``nice`` or ``taskset -c 2``."""

import shlex
import shutil
import threading
from pathlib import Path

from ck_platform import Files, ProcessResult, Sink, Transport, run_process


class Wrapper(Transport):
    name = "wrapper"
    default_folder = "~"

    def shell(
        self,
        script: str,
        stdout: Sink,
        stderr: Sink,
        timeout_s: float | None = None,
        cancelled: threading.Event | None = None,
    ) -> ProcessResult:
        argv = [*shlex.split(self.address), "sh", "-c", script]
        return run_process(
            argv, stdout, stderr, folder=Path.home(), timeout_s=timeout_s, cancelled=cancelled
        )

    def push(self, files: Files, folder: str) -> None:
        for name, file in files.items():
            shutil.copyfile(file, Path(folder, name))

    def pull(self, folder: str, into: Path) -> None:
        shutil.copytree(folder, into)
