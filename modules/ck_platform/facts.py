"""What is known of a machine, read from the ``key=value`` lines of ck's shell scripts."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ck import CkError, Context, as_list
from ck_platform.target import PROCESSORS, Target, architecture_of, find_target, native_target

# Code for this level runs on every later Android, so one build serves all of those phones.
_BASELINE_API = 21
_SAME_KIND = 1.05
_PLAUSIBLE_CELSIUS = (1, 150)


def script(name: str) -> str:
    """One of the scripts in ``scripts/``, without its comments."""
    text = (Path(__file__).with_name("scripts") / f"{name}.sh").read_text()
    return re.sub(r"(?m)^\s*#.*\n", "", text)


@dataclass(frozen=True)
class Facts:
    """A machine's properties by key. Any may be missing, as devices limit what a shell reads."""

    values: dict[str, list[str]]

    @classmethod
    def parse(cls, text: str) -> Facts:
        values = defaultdict(list)
        for line in text.splitlines():
            key, _, value = line.partition("=")
            if value.strip():
                values[key].append(" ".join(value.split()))
        return cls(dict(values))

    def first(self, *keys: str) -> str:
        return next((self.values[key][0] for key in keys if key in self.values), "")

    @property
    def api(self) -> int:
        """Android's API level, or 0 for another system."""
        level = self.first("ro.build.version.sdk")
        return int(level) if level.isdecimal() else 0

    @property
    def abis(self) -> list[str]:
        """The ABIs that it runs, best first."""
        if not self.api:
            return [architecture_of(self.first("machine"))]
        older = [self.first("ro.product.cpu.abi"), self.first("ro.product.cpu.abi2")]
        return as_list(self.first("ro.product.cpu.abilist") or older)

    @property
    def platform(self) -> str:
        android = f"Android {self.first('ro.build.version.release')} (API {self.api})"
        return android if self.api else self.first("os", "kernel")

    @property
    def model(self) -> str:
        names = (self.first("ro.product.manufacturer"), self.first("ro.product.model", "model"))
        return " ".join(filter(None, names))

    def cluster(self, name: str) -> list[int]:
        """The ``little`` cores, which are the slowest, or the ``big`` ones, which are the rest."""
        found = (re.fullmatch(r"speed_khz\.(\d+)/cpufreq", key) for key in self.values)
        speeds = {int(key[1]): khz for key in found if key for khz in self._numbers(key[0])}
        # The best cores of one kind may be sold as a little faster than the others.
        limit = _SAME_KIND * min(speeds.values(), default=0)
        little = sorted(cpu for cpu, khz in speeds.items() if khz <= limit)
        if len(little) == len(speeds):
            raise CkError(
                f"--cpus={name}: the machine shows only one kind of core", hint="list numbers"
            )
        return little if name == "little" else sorted(speeds.keys() - little)

    def target(self, context: Context) -> Target:
        """The default target for this machine."""
        if not self.api:
            return native_target(context, self.first("kernel"), self.abis[0])
        endings = {processor.abi: processor.ending for processor in PROCESSORS.values()}
        for abi in self.abis:
            if abi in endings:
                return find_target(context, f"android{min(self.api, _BASELINE_API)}-{endings[abi]}")
        theirs = ", ".join(self.abis) or "unknown"
        raise CkError(f"the device's ABIs are {theirs}, and ck builds for {', '.join(endings)}")

    def can_run(self, context: Context, target: Target) -> bool:
        if self.api:
            return target.system == "android" and target.abi in self.abis and target.api <= self.api
        own = self.target(context)
        return (own.system, own.architecture) == (target.system, target.architecture)

    def summary(self) -> dict[str, object]:
        """What ``ck show machine`` reports. Whatever could not be read is left out."""
        memory = self._numbers("memory_kb")
        summary = {
            "model": self.model,
            "os": self.platform,
            "abis": self.abis,
            "cpu": self.first("ro.soc.model", "chip", "cpu", "ro.board.platform"),
            "cores": len(self.values.get("core", ())),
            "memory_mb": round(memory[0] / 1024) if memory else 0,
            "gpus": self.values.get("gpu") or self.values.get("ro.hardware.egl"),
            "clocks_mhz": self._megahertz("clock_khz")
            or list(map(round, self._numbers("clock_mhz"))),
            "max_clocks_mhz": self._megahertz("max_clock_khz"),
            "governors": sorted(set(self.values.get("governor", ()))),
            "temperatures_c": self._temperatures(),
        }
        return {key: value for key, value in summary.items() if value}

    def _numbers(self, key: str) -> list[float]:
        return [
            float(text) for text in self.values.get(key, ()) if re.fullmatch(r"\d+\.?\d*", text)
        ]

    def _megahertz(self, key: str) -> list[int]:
        return [round(kilohertz / 1000) for kilohertz in self._numbers(key)]

    def _temperatures(self) -> dict[str, float]:
        """Degrees Celsius by sensor. Most count in thousandths, and older ones in degrees."""
        found = {}
        for line in self.values.get("temperature", ()):
            reading, _, sensor = line.partition(" ")
            if reading.isdecimal():
                celsius = int(reading) / (1000 if int(reading) >= 1000 else 1)
                if _PLAUSIBLE_CELSIUS[0] <= celsius <= _PLAUSIBLE_CELSIUS[1]:
                    found[sensor] = round(celsius, 1)
        return found
