"""Registers the machine actions and the bundled transports."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ck import Context, Finding, hookimpl
from ck_platform import hooks

if TYPE_CHECKING:
    from ck_platform.transport import Transport


@hookimpl
def ck_hookspecs() -> list[object]:
    return [hooks]


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_platform import actions

    return [actions.add, actions.detect, actions.show]


@hookimpl
def ck_transports() -> list[type[Transport]]:
    from ck_platform.adb import Adb
    from ck_platform.ssh import Ssh

    return [Adb, Ssh]


@hookimpl
def ck_diagnose(context: Context) -> list[Finding]:
    from ck_platform.doctor import findings

    return list(findings(context))
