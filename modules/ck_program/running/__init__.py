"""Planning a run and carrying it out."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_program.running.run import Run
else:
    __getattr__ = lazy_exports(__name__)

__all__ = ["Run"]
