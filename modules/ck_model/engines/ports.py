"""A model's inputs and outputs, as its file declares them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype[Any]
    axes: tuple[int | str, ...]
    """An open axis is its name, or "" if it has none."""
    scale: float = 0.0
    """If not 0, a stored `q` stands for `scale * (q - zero_point)`."""
    zero_point: int = 0

    @property
    def is_real(self) -> bool:
        """Whether it holds floats, or integers that stand for them."""
        return self.dtype.kind == "f" or self.scale != 0

    @property
    def holds_bytes(self) -> bool:
        return self.dtype.kind in "iu" and self.dtype.itemsize == 1

    @property
    def word_type(self) -> np.dtype[Any]:
        """That of its values in the files of a run."""
        return np.dtype("<f4" if self.is_real else "<i4")

    @property
    def pixel_scaling(self) -> tuple[float, float]:
        """The scale and the shift by which an input of bytes gets the pixels themselves."""
        step = self.scale or 1.0
        return step, step * (int(np.iinfo(self.dtype).min) - self.zero_point)

    def encoded(self, values: Array) -> Array:
        """The values as the model stores them."""
        if self.dtype.kind in "iu" and values.dtype.kind == "f":
            limits = np.iinfo(self.dtype)
            steps = np.rint(values / (self.scale or 1) + self.zero_point)
            values = np.clip(steps, limits.min, limits.max)
        return np.asarray(values, self.dtype, order="C")

    def decoded(self, stored: Array) -> Array:
        """The inverse of `encoded`, as words."""
        values = stored.astype(self.word_type, copy=False)
        return np.asarray((values - self.zero_point) * self.scale) if self.scale else values
