"""Dropout, whose mask is a hash of the step, the node's name and each element's position."""

import math
import zlib

import numpy as np

from ck import CkError
from ck_model.graph.graph import STEP_NUMBER, is_training
from ck_model.graph.layers import layer
from ck_model.graph.values import Value, constant
from ck_model.operators.registry import operator


@operator("Dropout", since=12)
def dropout(x: Value, ratio: float = 0.5, training_mode: bool = False, *, seed: int = 0) -> Value:
    """No mask is stored: going back draws it again."""
    if training_mode and not 0 <= ratio < 1:
        raise CkError(f"its ratio must be at least 0 and below 1, not {ratio:g}")
    if not (training_mode and ratio and is_training()):
        return x
    keep, width = float(np.float32(1 - ratio)), (1, *x.shape)[-1]
    rows = constant(np.arange(0, x.size, width).reshape(*x.shape[:-1], 1))
    salt = zlib.crc32(rows.origin.node.encode()) % 2**24
    positions = (rows + _hash(_hash(constant(salt)) + STEP_NUMBER)) + constant(np.arange(width))
    kept = _hash(positions).apply("fraction") < math.ceil(keep * 2**24) / 2**24
    return layer("dropout", kept.where(x / keep, 0), [x], keep=keep, salt=salt)


@operator("Dropout")
def old_dropout(x: Value, *, ratio: float = 0.5) -> Value:
    """Before opset 12 the mode is left to whatever runs the graph."""
    return dropout(x, ratio, training_mode=True)


def _hash(x: Value) -> Value:
    x = x.apply("xor_shift", 16) * 0x7FEB352D
    x = x.apply("xor_shift", 15) * (0x846CA68B - 2**32)
    return x.apply("xor_shift", 16)
