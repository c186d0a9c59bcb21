"""How ck reaches another machine: three operations, from which ``Remote`` builds the rest."""

from __future__ import annotations

import posixpath
import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ck import CkError, Reporter
from ck_platform.job import Files
from ck_platform.process import ProcessResult, Sink


class ConnectionLost(CkError):
    """The machine could not be reached or stopped answering. The program is not to blame."""

    code = 69  # EX_UNAVAILABLE


class Transport(ABC):
    """A way to reach a machine. ``settings`` is the meta of its ``machine`` entry."""

    name: ClassVar[str]
    default_folder: ClassVar[str]
    """Where ck makes its own folder there. A relative path starts where a shell does."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.address: str = settings["address"]
        # A folder of ck's own, since it deletes what it finds there.
        self.folder = posixpath.join(settings.get("folder") or self.default_folder, ".ck-remote")
        if self.address.startswith("-"):
            raise CkError(f"{self.address!r} is not an address")

    @classmethod
    def attached(cls, reporter: Reporter) -> list[str]:
        """The addresses of devices that are plugged in and ready."""
        return []

    @abstractmethod
    def shell(
        self,
        script: str,
        stdout: Sink,
        stderr: Sink,
        timeout_s: float | None = None,
        cancelled: threading.Event | None = None,
    ) -> ProcessResult:
        """Run a POSIX shell script there with no input. The status need not be the script's."""

    @abstractmethod
    def push(self, files: Files, folder: str) -> None:
        """Copy files to their paths within ``folder``, whose subfolders exist already."""

    @abstractmethod
    def pull(self, folder: str, into: Path) -> None:
        """Copy a whole folder to ``into``, which does not exist yet."""

    def close(self) -> None:  # noqa: B027
        """Close any connection."""


def find_client(name: str, package: str) -> str:
    if found := shutil.which(name):
        return found
    raise CkError(f"{name} is not on PATH", hint=f"install it (apt install {package})")


def last_lines(output: bytes | bytearray) -> str:
    """The end of what a failed client printed, on one line."""
    lines = output[-2000:].decode(errors="replace").strip().splitlines()
    return " ".join(line.strip() for line in lines[-3:]) or "no answer"
