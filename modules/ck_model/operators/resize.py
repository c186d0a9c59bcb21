"""Resizing, as gathers along one axis at a time."""

from collections.abc import Callable

import numpy as np

from ck import CkError
from ck_model.graph.indexing import gather
from ck_model.graph.movement import move_axis, positive_axis
from ck_model.graph.values import Array, Value, constant
from ck_model.operators.registry import Floats, Ints, operator

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@operator("Resize", since=11)
def resize(
    x: Value,
    roi: Floats = (),
    scales: Floats = (),
    sizes: Ints = (),
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: Ints = (),
    antialias: bool = False,
    keep_aspect_ratio_policy: str = "stretch",
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    extrapolation_value: float = 0.0,
) -> Value:
    """`roi` and the last three attributes concern only modes that are refused."""
    if mode not in ("nearest", "linear") or antialias or keep_aspect_ratio_policy != "stretch":
        raise CkError("it can only stretch, by nearest or linear, without antialiasing")
    rank, y = x.rank, move_axis(x, 1, -1) if x.rank > 2 else x
    for number, axis in enumerate(axes or range(rank)):
        axis = positive_axis(axis, rank)
        old = x.shape[axis]
        scale = sizes[number] / old if sizes else scales[number]
        new = sizes[number] if sizes else int(old * scale)
        if scale == 1:
            continue
        places = _sources(coordinate_transformation_mode, old, new, scale).clip(0, old - 1)
        # The channels go last, as a convolution has them.
        moved = axis if axis == 0 or rank == 2 else rank - 1 if axis == 1 else axis - 1
        if mode == "nearest":
            y = _rows(y, ROUNDINGS[nearest_mode](places), moved)
        else:
            share = (places % 1).reshape(-1, *[1] * (rank - 1 - moved))
            below, above = (_rows(y, side(places), moved) for side in (np.floor, np.ceil))
            y = below * constant(1 - share) + above * constant(share)
    return move_axis(y, -1, 1) if rank > 2 else y


@operator("Resize", "Upsample")
def old_resize(x: Value, scales: Floats, *, mode: str = "nearest") -> Value:
    return resize(
        x, (), scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


def _rows(x: Value, places: Array, axis: int) -> Value:
    return gather(x, constant(places.astype(int)), axis)


def _sources(mode: str, old: int, new: int, scale: float) -> Array:
    """Where in the input each element of the result lies."""
    places = np.arange(new, dtype=np.float64)
    centred = (places + 0.5) / scale - 0.5
    modes = {
        "asymmetric": places / scale,
        "align_corners": places * (old - 1) / max(new - 1, 1),
        "half_pixel": centred,
        "half_pixel_symmetric": centred + old / 2 * (1 - new / (old * scale)),
        "pytorch_half_pixel": centred if new > 1 else places,
    }
    if mode not in modes:
        raise CkError(f"its coordinate_transformation_mode must be one of {', '.join(modes)}")
    return modes[mode]
