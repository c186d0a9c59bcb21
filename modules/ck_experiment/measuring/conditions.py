"""Whether a machine was fit to be timed: its heat, its clocks, and the spread of the timings."""

from __future__ import annotations

import contextlib
import socket
import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ck import CkError
from ck_platform import Machine

_CHANGING = ("temperatures_c", "clocks_mhz")
_READING_INTERVAL_S = 5
_HOT_CELSIUS = 80
_HOT_SURFACE_CELSIUS = 45  # phones slow down to spare the hand and the battery
_SURFACES = ("skin", "batt")
_WARMED_CELSIUS = 20
_NOISY_SPREAD = 0.05
_MIN_VALUES = 4
_MAD_TO_DEVIATION = 1.4826


class Monitor:
    """Reads a machine now and then, between runs. It changes no setting."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        summary = machine.describe().summary()
        name = machine.name if machine.is_remote else socket.gethostname()
        self.facts = {"name": name, **{k: v for k, v in summary.items() if k not in _CHANGING}}
        self._keep(summary)

    def reading(self, max_age_s: float = _READING_INTERVAL_S) -> dict[str, Any]:
        if time.monotonic() - self._read_at > max_age_s:
            with contextlib.suppress(CkError):  # the next run reports a lost connection
                self._keep(self._machine.describe().summary())
        return self._latest

    @staticmethod
    def warnings(
        readings: Sequence[Mapping[str, Any]], name: str, values: Sequence[float]
    ) -> list[str]:
        """Why the values of a characteristic, measured during these readings, are in doubt."""
        return [*heat_warnings(readings), *noise_warnings(name, values)]

    def _keep(self, summary: Mapping[str, Any]) -> None:
        self._latest = {key: summary[key] for key in _CHANGING if key in summary}
        self._read_at = time.monotonic()


def heat_warnings(readings: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """A warning for the first sensor that was too hot or warmed too much, if any."""
    series: dict[str, list[float]] = {}
    for reading in readings:
        for sensor, celsius in reading.get("temperatures_c", {}).items():
            series.setdefault(sensor, []).append(celsius)
    for sensor, values in series.items():
        is_surface = any(word in sensor.lower() for word in _SURFACES)
        limit = _HOT_SURFACE_CELSIUS if is_surface else _HOT_CELSIUS
        if max(values) >= limit or max(values) - values[0] >= _WARMED_CELSIUS:
            course = f"{sensor} went from {values[0]:g} to {max(values):g} °C"
            yield f"the machine is hot, and may have slowed down: {course}; --cooldown pauses it"
            return


def noise_warnings(name: str, values: Sequence[float]) -> Iterator[str]:
    """A warning if the values vary much. By the median deviation, one stray run does not count."""
    if len(values) < _MIN_VALUES or not (middle := statistics.median(values)):
        return
    deviation = _MAD_TO_DEVIATION * statistics.median(abs(value - middle) for value in values)
    if (spread := deviation / abs(middle)) > _NOISY_SPREAD:
        yield f"the machine is noisy: {name} varies by {spread:.0%} from run to run"
