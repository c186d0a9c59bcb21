"""What this plugin adds. Many commands load this file, so each hook imports its own code."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ck import hookimpl

if TYPE_CHECKING:
    from ck_platform import Transport


@hookimpl
def ck_actions() -> list[Callable[..., object]]:
    from ck_example.deadline import enforce

    return [enforce]


@hookimpl
def ck_transports() -> list[type[Transport]]:
    from ck_example.wrapper import Wrapper

    return [Wrapper]
