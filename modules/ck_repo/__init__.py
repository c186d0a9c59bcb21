"""Sharing repos through git and zip files."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_repo.git.client import Git, is_clone
    from ck_repo.secrets.redaction import Secrets
    from ck_repo.secrets.rules import HIDDEN, is_secret_file, is_secret_name
else:
    __getattr__ = lazy_exports(__name__)

__all__ = ["HIDDEN", "Git", "Secrets", "is_clone", "is_secret_file", "is_secret_name"]
