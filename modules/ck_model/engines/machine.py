"""Facts about this machine and process, read as the native engine reads them."""

import os
import platform
import sys
from pathlib import Path

from ck import CkError


def count_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def processor_name() -> str:
    names = (_read_field("/proc/cpuinfo", key) for key in ("Hardware", "model name"))
    return next(filter(None, names), platform.machine())


def peak_memory_mb() -> float:
    """getrusage is the last resort: on Linux its peak includes the parent's from before exec."""
    if field := _read_field("/proc/self/status", "VmHWM"):
        return int(field.split()[0]) / 1024
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def require_gpu(number: int, count: int, framework: str) -> None:
    if count == 0:
        raise CkError(
            f"{framework} finds no CUDA device",
            hint="--device=cuda needs an NVIDIA GPU, its driver and the framework's cuda variation",
        )
    if number >= count:
        raise CkError(f"there is no cuda:{number}: {framework} finds {count}, numbered from 0")


def _read_field(path: str, key: str) -> str | None:
    try:
        lines = Path(path).read_text(errors="replace").splitlines()
    except OSError:
        return None
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(key)), None)
