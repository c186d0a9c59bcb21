"""Keeps what the compiler made of a model, so that an unchanged one is lowered only once."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ck import Context
from ck_model.data.cache import cached_arrays
from ck_model.graph.values import Array
from ck_model.plans.arena import check_sizes
from ck_model.plans.document import plan_from_json, plan_to_json
from ck_model.plans.plan import Plan
from ck_model.plans.weights import as_stored
from ck_model.schedule import initial_weights

PLUGIN_FOLDER = Path(__file__).parents[1]


@dataclass(frozen=True)
class Lowered:
    plan: Plan
    facts: dict[str, Any]
    """Whatever else its maker wants to keep, as JSON."""
    arrays: Mapping[str, Array]
    """Likewise. A cached one also has the content of the weights file, as `weights`."""


def lowered_once(
    context: Context,
    files: Iterable[Path],
    settings: object,
    seed: int,
    lower: Callable[[], Lowered],
) -> Lowered:
    """`lower` is called only if the files, the `repr` of the settings or the compiler changed."""

    def write(folder: Path) -> None:
        made = lower()
        check_sizes(made.plan)
        document = json.dumps({"plan": plan_to_json(made.plan), "facts": made.facts})
        np.save(folder / "document.npy", np.frombuffer(document.encode(), np.uint8))
        _save_weights(folder / "weights.npy", made.plan, seed)
        for name, array in made.arrays.items():
            np.save(folder / f"{name}.npy", array)

    model_files = list(files)
    sources = [*model_files, *sorted(PLUGIN_FOLDER.rglob("*.py"))]
    key = settings, seed, version("onnx") if model_files else ""
    arrays = cached_arrays(context.home.cache / "plans", sources, key, write)
    document = json.loads(arrays.pop("document").tobytes())
    return Lowered(plan_from_json(document["plan"]), document["facts"], arrays)


def _save_weights(file: Path, plan: Plan, seed: int) -> None:
    """One at a time, so that a large model is never in memory whole."""
    count = sum(parameter.tensor.size for parameter in plan.parameters)
    with open(file, "wb") as stream:
        header = {"descr": "<i4", "fortran_order": False, "shape": (count,)}
        np.lib.format.write_array_header_1_0(stream, header)
        for parameter in plan.parameters:
            (values,) = initial_weights(replace(plan, parameters=(parameter,)), seed).values()
            as_stored(parameter, values).tofile(stream)
