"""Android devices, through the adb client. Every command names one serial."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import shlex
import shutil
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

from ck import CkError, Reporter
from ck_platform.job import Files
from ck_platform.process import ProcessResult, Sink, capture, run_process
from ck_platform.transport import ConnectionLost, Transport, find_client, last_lines

_LONGEST_COMMAND_BYTES = 900  # before Android 7, adb cuts a command at about 1 KB
_FILES_PER_PUSH = 100
_LISTING_TIMEOUT_S = 30
_USB_DEVICES = Path("/sys/bus/usb/devices")
_SDK_VARIABLES = ("ANDROID_HOME", "ANDROID_SDK_ROOT")
_SDK_FOLDERS = ("~/Android/Sdk", "~/Library/Android/sdk")


class Adb(Transport):
    name = "adb"
    default_folder = "/data/local/tmp"

    @classmethod
    def attached(cls, reporter: Reporter) -> list[str]:
        try:
            result, listing = capture([find_adb(), "devices"], timeout_s=_LISTING_TIMEOUT_S)
        except CkError:
            return []
        if result.status:
            reporter.warn(f"adb devices failed: {last_lines(listing.encode())}")
        ready = []
        for serial, _, state in (line.strip().partition("\t") for line in listing.splitlines()):
            if state == "device":
                ready.append(serial)
            elif state:
                reporter.warn(f"the device {serial} cannot be used: adb says that it is {state}")
        return [serial for serial in ready if os.environ.get("ANDROID_SERIAL", "") in ("", serial)]

    def shell(
        self,
        script: str,
        stdout: Sink,
        stderr: Sink,
        timeout_s: float | None = None,
        cancelled: threading.Event | None = None,
    ) -> ProcessResult:
        command = f"{{\n{script}\n}} </dev/null"
        if len(os.fsencode(command)) > _LONGEST_COMMAND_BYTES:
            command = self._by_file(command)
        argv = [*self._client(), "shell", command]
        return run_process(argv, stdout, stderr, timeout_s=timeout_s, cancelled=cancelled)

    def push(self, files: Files, folder: str) -> None:
        by_folder = defaultdict(list)
        for name, file in files.items():
            if posixpath.basename(name) == file.name and not file.is_symlink():
                by_folder[posixpath.dirname(f"{folder}/{name}")].append(str(file))
            else:  # adb would keep the local name, and copy a link as a link
                self._transfer("push", str(file.resolve()), f"{folder}/{name}")
        for target, sources in by_folder.items():
            for start in range(0, len(sources), _FILES_PER_PUSH):
                self._transfer("push", *sources[start : start + _FILES_PER_PUSH], f"{target}/")

    def pull(self, folder: str, into: Path) -> None:
        self._transfer("pull", folder, str(into))

    def _client(self) -> list[str]:
        return [find_adb(), "-s", self.address]

    def _by_file(self, command: str) -> str:
        """Send a long command as a script that deletes itself, and return what runs that."""
        remote = f"{self.folder}/script-{os.urandom(6).hex()}"
        with tempfile.NamedTemporaryFile() as file:
            file.write(os.fsencode(f'rm "$0"\n{command}\n'))
            file.flush()
            self._transfer("push", file.name, remote)
        return f"exec sh {shlex.quote(remote)}"

    def _transfer(self, *arguments: str) -> None:
        output = bytearray()
        if run_process([*self._client(), *arguments], output.extend, output.extend).status:
            state = capture([*self._client(), "get-state"], timeout_s=_LISTING_TIMEOUT_S)[1]
            kind = CkError if state.strip() == "device" else ConnectionLost
            raise kind(f"adb {arguments[0]} failed for {self.address}: {last_lines(output)}")


def may_be_attached(serial: str) -> bool:
    """Whether a USB device has this serial, or an adb server runs. This starts no server."""
    for file in _USB_DEVICES.glob("*/serial"):
        with contextlib.suppress(OSError):
            if file.read_bytes().strip() == os.fsencode(serial):
                return True
    # adb starts a server for "localhost", but takes a numeric address for another machine's.
    variables = dict(os.environ)
    if variables.get("ANDROID_ADB_SERVER_ADDRESS", "") in ("", "localhost"):
        variables["ANDROID_ADB_SERVER_ADDRESS"] = "127.0.0.1"
    if local := re.fullmatch(r"tcp:(?:localhost:)?(\d+)", variables.get("ADB_SERVER_SOCKET", "")):
        variables["ADB_SERVER_SOCKET"] = f"tcp:127.0.0.1:{local[1]}"
    try:
        argv = [find_adb(), "devices"]
        return not capture(argv, timeout_s=_LISTING_TIMEOUT_S, variables=variables)[0].status
    except CkError:
        return False


def find_adb() -> str:
    """The path of adb, from ``PATH`` or else from an Android SDK."""
    roots = [*filter(None, map(os.environ.get, _SDK_VARIABLES)), *_SDK_FOLDERS]
    folders = os.pathsep.join(os.path.expanduser(f"{root}/platform-tools") for root in roots)
    return shutil.which("adb") or shutil.which("adb", path=folders) or find_client("adb", "adb")
