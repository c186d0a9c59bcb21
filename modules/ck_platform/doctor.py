"""The checks of adb, ssh and qemu for ``ck doctor``."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from ck import CkError, Context, Finding
from ck_platform.adb import find_adb
from ck_platform.machine import find_qemu
from ck_platform.target import find_target
from ck_platform.transport import find_client


def findings(context: Context) -> Iterator[Finding]:
    tools: dict[str, Callable[[], str]] = {
        "Run over adb": find_adb,
        "Run over ssh": lambda: find_client("ssh", "openssh-client"),
        "Emulate arm64": lambda: find_qemu(find_target(context, "android21-arm64")),
        "Emulate arm-v7a": lambda: find_qemu(find_target(context, "android21-arm-v7a")),
    }
    for subject, find in tools.items():
        try:
            yield Finding(subject, True, find())
        except CkError as error:
            yield Finding(subject, False, error.message, error.hint)
