"""Which GPU architectures to build for, and whether a CUDA toolkit still has them."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterable

from ck import CkError, as_list
from ck_package.envs.env import Env
from ck_package.recipes.versions import VersionRange
from ck_platform import capture

# The first and last toolkit for each compute capability, from NVIDIA's release notes. A toolkit
# that is on disk is asked instead; this serves older ones, planned ones, and advice.
_TOOLKITS = {
    "3.0": ("", "10.2"),
    **dict.fromkeys(("3.5", "3.7"), ("", "11.8")),
    **dict.fromkeys(("5.0", "5.2", "5.3"), ("7.0", "12.9")),
    **dict.fromkeys(("6.0", "6.1", "6.2"), ("8.0", "12.9")),
    **dict.fromkeys(("7.0", "7.2"), ("9.1", "12.9")),
    "7.5": ("10.0", ""),
    "8.0": ("11.0", ""),
    "8.6": ("11.1", ""),
    "8.7": ("11.4", ""),
    **dict.fromkeys(("8.9", "9.0"), ("11.8", "")),
    "10.1": ("12.8", "12.9"),
    **dict.fromkeys(("10.0", "12.0"), ("12.8", "")),
    **dict.fromkeys(("10.3", "12.1"), ("12.9", "")),
    **dict.fromkeys(("8.8", "11.0"), ("13.0", "")),
}
# Code for X.0 runs on every X.Y, and the last one's PTX on anything newer.
_PORTABLE = ("6.0", "7.0", "7.5", "8.0", "9.0")
_PROBE_TIMEOUT_S = 20


def choose_capabilities(
    toolkit: Env, asked: object, others: Callable[[], Iterable[Env]]
) -> tuple[str, ...]:
    """Those asked for, else those of the GPUs that are not too old, else a portable set."""
    supported = supported_by(toolkit)
    wanted = [_normalised(word) for word in as_list(asked)]
    if not wanted:
        oldest = min(map(float, supported), default=0.0)
        present = _present()
        usable = [capability for capability in present if float(capability) >= oldest]
        if present and set(usable) <= set(supported):
            wanted = usable or present  # with every GPU too old, the refusal below says so
        else:
            wanted = [name for name in _PORTABLE if name in supported] or supported[-1:]
    for capability in wanted:
        if capability not in supported:
            raise _refusal(toolkit, capability, supported, others())
    return tuple(sorted(set(wanted), key=float))


def supported_by(toolkit: Env) -> list[str]:
    numbers = []
    if os.path.exists(toolkit.full_path):
        _, listing = capture([toolkit.full_path, "--list-gpu-arch"], timeout_s=_PROBE_TIMEOUT_S)
        numbers = re.findall(r"(?m)^compute_(\d+)\s*$", listing)
    series = ".".join(toolkit.version.split(".")[:2])
    known = [name for name, ends in _TOOLKITS.items() if series in VersionRange.between(*ends)]
    return sorted(map(_normalised, numbers) if numbers else known, key=float)


def _normalised(word: str) -> str:
    """``8.6`` for 8.6, 86, sm_86 and compute_86."""
    if not (match := re.fullmatch(r"(?:sm_|compute_)?([1-9]\d?)\.?(\d)", word)):
        raise CkError(f"{word!r} is not a compute capability", hint="write them as in 8.0,9.0")
    return f"{match[1]}.{match[2]}"


def _present() -> list[str]:
    if not (tool := shutil.which("nvidia-smi")):
        return []
    argv = [tool, "--query-gpu=compute_cap", "--format=csv,noheader"]
    return re.findall(r"(?m)^(\d+\.\d)\s*$", capture(argv, timeout_s=_PROBE_TIMEOUT_S)[1])


def _refusal(toolkit: Env, capability: str, supported: list[str], others: Iterable[Env]) -> CkError:
    message = (
        f"CUDA {toolkit.version} at {toolkit.full_path} cannot build for compute capability "
        f"{capability}; it has {', '.join(supported)}"
    )
    for other in others:
        if capability in supported_by(other):
            hint = (
                f"CUDA {other.version} at {other.full_path} can: add --deps.cuda=v{other.version}"
            )
            return CkError(message, hint=hint)
    if capability not in _TOOLKITS:
        return CkError(message, hint="no toolkit that ck knows of has it")
    first, last = _TOOLKITS[capability]
    span = f"CUDA {last} is the last that has it" if last else f"it needs CUDA {first} or later"
    return CkError(message, hint=f"{span}; install that, and point $CUDA_HOME at it")
