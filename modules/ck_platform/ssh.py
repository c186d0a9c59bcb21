"""Other computers, through the OpenSSH client and so with the user's own keys and settings."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import tarfile
import tempfile
import threading
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from ck import CkError, unpack
from ck_platform.job import Files
from ck_platform.process import ProcessResult, Sink, capture, run_process
from ck_platform.transport import ConnectionLost, Transport, find_client, last_lines

_ADDRESS = re.compile(r"(?:([\w.@+\\-]+)@)?(?:\[([\w:.%]+)\]|(\w[\w.-]*))(?::([0-9]{1,5}))?")
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "LogLevel=ERROR")
# What a config sets up for logging in by hand would replace, starve or disturb ck's commands.
_PLAIN_SESSION = ("ClearAllForwardings=yes", "ForwardX11=no", "PermitLocalCommand=no")
_PLAIN_SESSION_IF_KNOWN = (
    "RemoteCommand=none",
    "SessionType=default",
    "StdinNull=no",
    "ForkAfterAuthentication=no",
)
_START = "ck-output-starts-here"
_CONNECTION_FAILED = 255
_LOCAL_TIMEOUT_S = 10


class Ssh(Transport):
    name = "ssh"
    default_folder = "~"

    def __init__(self, settings: Mapping[str, Any]) -> None:
        super().__init__(settings)
        if not (match := _ADDRESS.fullmatch(self.address)):
            raise CkError(
                f"{self.address!r} is not an ssh address", hint="write [USER@]HOST[:PORT]"
            )
        user, ipv6, host, port = match.groups()
        config = os.path.expanduser(settings.get("ssh_config", ""))
        given = (("-F", config), ("-l", user), ("-p", port))
        self._flags = [word for flag, value in given if value for word in (flag, value)]
        self._host: str = ipv6 or host
        self._cleanup = contextlib.ExitStack()

    def shell(
        self,
        script: str,
        stdout: Sink,
        stderr: Sink,
        timeout_s: float | None = None,
        cancelled: threading.Event | None = None,
    ) -> ProcessResult:
        # The script goes as input, so that a login shell such as fish or csh never parses it.
        with tempfile.TemporaryFile() as file:
            file.write(os.fsencode(f"{{\n{script}\n}} </dev/null\n"))
            file.seek(0)
            argv, stdout = [*self._client, f"echo {_START} && exec sh"], _after_start(stdout)
            return run_process(
                argv, stdout, stderr, timeout_s=timeout_s, stdin=file, cancelled=cancelled
            )

    def push(self, files: Files, folder: str) -> None:
        with tempfile.TemporaryFile() as packed:
            with tarfile.open(fileobj=packed, mode="w", dereference=True) as tar:
                for name, file in files.items():
                    tar.add(file, name)
            packed.seek(0)
            self._transfer(["tar", "-xmof", "-", "-C", folder], lambda _: None, packed)

    def pull(self, folder: str, into: Path) -> None:
        archive, unpacked = into.with_suffix(".tar"), into.with_suffix(".unpacked")
        parent, name = os.path.split(folder)
        with archive.open("wb") as file:
            self._transfer(["tar", "-cf", "-", "-C", parent, name], file.write)
        unpack(archive, unpacked).rename(into)

    def close(self) -> None:
        self._cleanup.close()
        vars(self).pop("_client", None)

    @cached_property
    def _client(self) -> list[str]:
        """The ssh command. All commands of a run share a connection: the user's, or a new one."""
        program = find_client("ssh", "openssh-client")
        newer = [option for option in _PLAIN_SESSION_IF_KNOWN if _knows(program, option)]
        options = (*_OPTIONS, *_PLAIN_SESSION, *newer)
        ssh = [program, "-T", *self._flags, *(f"-o{option}" for option in options)]
        config = capture([*ssh, "-G", self._host], timeout_s=_LOCAL_TIMEOUT_S)[1]
        if "\ncontrolpath " not in config:
            # Under /tmp, because a socket's path must be short and ssh splits it at spaces.
            folder = self._cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix="ck-", dir="/tmp")
            )
            ssh += ["-oControlMaster=auto", f"-oControlPath={folder}/ssh", "-oControlPersist=60"]
            self._cleanup.callback(
                capture, [*ssh, "-O", "exit", self._host], timeout_s=_LOCAL_TIMEOUT_S
            )
        elif re.search(r"(?m)^controlmaster (true|ask)$", config):
            ssh.append("-oControlMaster=no")  # else each command complains that the socket exists
        return [*ssh, "--", self._host]

    def _transfer(self, command: list[str], stdout: Sink, stdin: IO[bytes] | None = None) -> None:
        errors = bytearray()
        argv = [*self._client, f"echo {_START} && {shlex.join(command)}"]
        if status := run_process(argv, _after_start(stdout), errors.extend, stdin=stdin).status:
            kind = ConnectionLost if status == _CONNECTION_FAILED else CkError
            raise kind(f"copying failed for {self.address}: {last_lines(errors)}")


def _knows(ssh: str, option: str) -> bool:
    """Whether a client takes an option. Passing IgnoreUnknown would displace the user's own."""
    return not capture([ssh, f"-o{option}", "-V"], timeout_s=_LOCAL_TIMEOUT_S)[0].status


def _after_start(sink: Sink) -> Sink:
    """Wrap a sink so that it drops what the login shell's start-up files printed."""
    marker, preamble = f"{_START}\n".encode(), bytearray()

    def filtered(chunk: bytes) -> None:
        if not preamble.endswith(marker):
            before, found, chunk = (bytes(preamble) + chunk).partition(marker)
            preamble[:] = before + found
        if chunk:
            sink(chunk)

    return filtered
