"""Translating clang's ARM flags for ``zig cc``, which has its own names for processors.

Run as a script, it does so for a command line and executes it: that is a recipe's ``$CC``.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable

_ARCHITECTURE = re.compile(r"-march=armv(\d(?:\.\d)?)-?a((?:\+[\w-]+)*)")
_FEATURES = {"fp16": "fullfp16", "simd": "neon", "fp": "fp_armv8", "rdma": "rdm"}
_FLOAT_UNITS = {"neon-vfpv4": "+vfp4", "neon-fp16": "+fp16", "neon-fp-armv8": "+fp_armv8"}


def translated(argv: Iterable[str]) -> list[str]:
    """``argv`` with zig's ARM flags, and without the float ABI, which its libc chooses."""
    words: list[str] = []
    processor, unit = "", ""
    for word in argv:
        if match := _ARCHITECTURE.fullmatch(word):
            features = "".join(map(_feature, match[2].split("+")[1:]))
            processor = f"generic+v{match[1].replace('.', '_')}a+neon{features}"
        elif word.startswith("-mcpu="):
            processor = word.removeprefix("-mcpu=")
        elif word.startswith("-mfpu="):
            unit = _FLOAT_UNITS.get(word.removeprefix("-mfpu="), "")
        elif not word.startswith("-mfloat-abi="):
            words.append(word)
    return [*words, f"-mcpu={processor}{unit}"] if processor else words


def _feature(name: str) -> str:
    bare = name.removeprefix("no")
    return ("+" if bare == name else "-") + _FEATURES.get(bare, bare).replace("-", "_")


if __name__ == "__main__":
    os.execv(sys.argv[1], translated(sys.argv[1:]))
