"""Recognising secrets, by one set of rules for what is recorded and for what is shared."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_repo.secrets.redaction import Secrets
    from ck_repo.secrets.rules import HIDDEN
else:
    __getattr__ = lazy_exports(__name__)

__all__ = ["HIDDEN", "Secrets"]
