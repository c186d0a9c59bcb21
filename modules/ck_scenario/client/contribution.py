"""Running an offered scenario, and making its uploads. Nothing here names the volunteer."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ck
from ck import CkError, Context, locked
from ck_experiment import Monitor
from ck_platform import Facts, machine_for
from ck_scenario.client.download import verified_files
from ck_scenario.client.offer import Offer, Platform
from ck_scenario.client.runner import FILES_FOLDER, Runner
from ck_scenario.scenario import IMAGE, first_number


@dataclass(frozen=True)
class RunSettings:
    target: str
    target_os: str
    image: Path | None
    repetitions: int
    timeout_s: float
    device_name: str


def contribute(
    context: Context, offer: Offer, folder: Path, settings: RunSettings
) -> dict[str, Any]:
    """Download into ``folder``, verify, run, and return the result to upload."""
    if settings.image and IMAGE not in str(offer.meta.get("cmd")):
        raise CkError(f"{offer.name} takes no image")

    def say_waiting() -> None:
        context.reporter.note("Waiting for another ck crowdsource to finish")

    with (
        locked(folder.parent / ".lock", on_wait=say_waiting),
        machine_for(context, settings.target, settings.target_os) as (machine, target),
    ):
        facts = Facts({}) if machine.emulated else machine.describe()
        abis = facts.abis if facts.api and not settings.target_os else [target.abi]
        android = first_number(facts.first("ro.build.version.release")) or 0
        abi = offer.abi_for(Platform(abis, android))
        items = offer.items(abi)
        files = verified_files(context.reporter, items, folder / FILES_FOLDER)
        defaults = (files[item.place] for item in items if item.flag("default_image"))
        image = settings.image or next(defaults, None)
        runner = Runner(offer, machine, items, folder, files, image, settings.timeout_s)
        if not facts.api:
            runner.check_loader()
        return {
            "id": os.urandom(16).hex(),
            "ck": ck.__version__,
            "scenario": offer.uid,
            "device": _device(facts, abi, settings.device_name, machine.emulated),
            "emulated": machine.emulated,
            "files": {item.place: item.raw.get("sha256") or item.raw["md5"] for item in items},
            **({"image": {"name": image.name}} if image else {}),
            **_measure(context, runner, settings.repetitions),
        }


def misprediction(result: dict[str, Any], image: Path, correct_answer: str) -> dict[str, Any]:
    return {
        "id": os.urandom(16).hex(),
        "result": result["id"],
        "prediction": result["prediction"],
        "correct_answer": correct_answer,
        "image_base64": base64.b64encode(image.read_bytes()).decode(),
    }


def _measure(context: Context, runner: Runner, repetitions: int) -> dict[str, Any]:
    """Run once to warm up, as the app does, and then measure."""
    monitor, runs = Monitor(runner.machine), []
    before = monitor.reading()
    with context.reporter.progress(f"Running {runner.offer.name}") as progress:
        for done in range(repetitions + 1):
            progress.update(done, repetitions + 1)
            runs.append(runner.run())
    after = monitor.reading(max_age_s=0)
    samples = [characteristics for characteristics, _ in runs[1:]]
    times = [sample["execution_time"] for sample in samples]
    return {
        "samples": samples,
        "prediction": runs[-1][1],
        "conditions": {} if runner.machine.emulated else {"before": before, "after": after},
        "warnings": monitor.warnings([before, after], "execution_time", times),
    }


def _device(facts: Facts, abi: str, name: str, emulated: bool) -> dict[str, Any]:
    known: dict[str, Any] = facts.summary()
    model = f"qemu {abi}" if emulated else known.get("model") or known.get("cpu")
    device = {key: known.get(key) for key in ("os", "cpu", "cores", "memory_mb")}
    device |= {"name": name or model, "abi": abi, "gpu": ", ".join(known.get("gpus", ()))}
    return {key: value for key, value in device.items() if value}
