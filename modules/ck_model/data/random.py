"""Seeded random numbers that are the same on every machine and in the C runtime."""

import numpy as np
from numpy.typing import NDArray

from ck import CkError

MAX_SEED = 2**64 - 1


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise CkError(f"the seed must be from 0 to {MAX_SEED}, not {seed}")


def random_fractions(seed: int, position: int, count: int) -> NDArray[np.float64]:
    return np.asarray((splitmix64(seed, position, count) >> np.uint64(11)) / 2.0**53)


def splitmix64(seed: int, position: int, count: int) -> NDArray[np.uint64]:
    """Part of a SplitMix64 stream. NumPy's generators may change between its versions."""
    counters = np.arange(1, count + 1, dtype=np.uint64) + np.uint64(position)
    values = counters * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ (values >> np.uint64(31)), np.uint64)
