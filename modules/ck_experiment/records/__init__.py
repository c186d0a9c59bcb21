"""Points and recordings, and the files that hold them."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_experiment.records.points import Goal, Point, Recording
else:
    __getattr__ = lazy_exports(__name__)

__all__ = ["Goal", "Point", "Recording"]
