"""Models: a network as a graph of operations, lowered to a plan that train-bench executes."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_model.arena import checked_arena
    from ck_model.loading import load_plan
    from ck_model.placement import parse_device, place
    from ck_model.plan import Plan, Tensor
    from ck_model.trained import TRAINER_TAG, find_trainer
else:
    __getattr__ = lazy_exports(__name__)

__all__ = [
    "TRAINER_TAG",
    "Plan",
    "Tensor",
    "checked_arena",
    "find_trainer",
    "load_plan",
    "parse_device",
    "place",
]
