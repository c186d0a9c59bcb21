"""The hook by which other plugins add transports."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ck import hookspec

if TYPE_CHECKING:
    from ck_platform.transport import Transport


@hookspec
def ck_transports() -> Iterable[type[Transport]]:
    """Ways to reach a machine, which its entry chooses by name in ``transport``."""
    return ()
