"""Device placement: which device should run each operation of a training step."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_placement.search import Strategy
else:
    __getattr__ = lazy_exports(__name__)

__all__ = ["Strategy"]
