"""Weights files: the parameters and constants of a plan, in its order and its layouts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ck import CkError
from ck_model.plans.plan import Parameter, Plan
from ck_model.plans.views import Tensor

Weights = Mapping[str, NDArray[Any]]
"""By name, in the shapes that the model gives them."""


def word_type(tensor: Tensor) -> np.dtype[Any]:
    return np.dtype("<f4" if tensor.dtype == "float" else "<i4")


def as_stored(parameter: Parameter, values: NDArray[Any]) -> NDArray[Any]:
    """The elements in the order in which they lie in memory."""
    shaped = np.broadcast_to(values, parameter.tensor.shape)
    return (shaped.transpose(parameter.order) if parameter.order else shaped).ravel()


def as_shaped(parameter: Parameter, stored: NDArray[Any]) -> NDArray[Any]:
    """The inverse of `as_stored`, as a view."""
    shape = parameter.tensor.shape
    order = parameter.order or tuple(range(len(shape)))
    return stored.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def weight_words(plan: Plan, weights: Weights) -> NDArray[np.int32]:
    """The content of a weights file."""
    words = np.empty(sum(item.tensor.size for item in plan.parameters), "<i4")
    for name, part in split_words(plan, words).items():
        part[...] = weights[name]
    return words


def split_words(plan: Plan, words: NDArray[np.int32]) -> dict[str, NDArray[Any]]:
    weights, end = {}, 0
    for parameter in plan.parameters:
        tensor = parameter.tensor
        start, end = end, end + tensor.size
        weights[tensor.name] = as_shaped(parameter, words[start:end].view(word_type(tensor)))
    return weights


def read_weights(path: Path, plan: Plan) -> dict[str, NDArray[Any]]:
    count = sum(item.tensor.size for item in plan.parameters)
    if not path.is_file() or path.stat().st_size != 4 * count:
        raise CkError(f"{path} does not hold the {count:,} weights of this model")
    return split_words(plan, np.fromfile(path, "<i4"))
