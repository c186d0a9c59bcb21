"""Models: a network as a graph of operations, lowered to a plan that train-bench executes."""

from typing import TYPE_CHECKING

from ck import lazy_exports

if TYPE_CHECKING:
    from ck_model.compiling.preparing import load_plan
    from ck_model.compiling.trained import TRAINER_TAG, find_trainer
    from ck_model.passes.placement import parse_device, place
    from ck_model.plans.arena import checked_arena
    from ck_model.plans.plan import Plan
    from ck_model.plans.views import Tensor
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
