"""What a run tells ck: progress lines and characteristics, in the native engine's forms."""

import json
import statistics
from pathlib import Path

from options import Options

from ck_model.engines.machine import peak_memory_mb

Characteristics = dict[str, str | float]

MAX_PROGRESS_LINES = 200


class Progress:
    """A line shows the mean loss of the steps since the line before."""

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._interval = -(-steps // MAX_PROGRESS_LINES)
        self._losses: list[float] = []

    def add(self, step: int, loss: float) -> None:
        self._losses.append(loss)
        if len(self._losses) == self._interval or step == self._steps:
            print(
                f"step {step}/{self._steps} loss {statistics.fmean(self._losses):.7g}", flush=True
            )
            self._losses.clear()


def speed(durations_ms: list[float], batch_size: int | None) -> Characteristics:
    step_ms = statistics.median(durations_ms)
    rate = {"samples_per_s": round(batch_size * 1e3 / step_ms, 1)} if batch_size else {}
    return {"step_ms": step_ms, **rate, "steps": len(durations_ms)}


def write_report(path: Path, measured: Characteristics, options: Options) -> None:
    common = {
        "engine": options.engine,
        "device_type": "cpu" if options.gpu is None else "gpu",
        "threads": options.threads,
        "peak_memory_mb": round(peak_memory_mb(), 1),
    }
    path.write_text(json.dumps(measured | common, indent=2, allow_nan=False) + "\n")
