"""What plugins tell ``ck doctor``."""

from typing import NamedTuple


class Finding(NamedTuple):
    """One thing that this machine can or cannot do, and in that case how to get it."""

    subject: str
    ok: bool
    detail: str
    remedy: str = ""
