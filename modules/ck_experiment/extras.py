"""Libraries that only some commands need."""

from __future__ import annotations

from importlib.util import find_spec

from ck import CkError


def require(purpose: str, **requirements: str) -> None:
    """Fail with a pip command unless modules are there. Keywords are MODULE="requirement"."""
    if lacking := [wanted for module, wanted in requirements.items() if not find_spec(module)]:
        hint = "pip install " + " ".join(f"'{wanted}'" for wanted in lacking)
        raise CkError(f"{purpose} needs a package that is not installed", hint=hint)
