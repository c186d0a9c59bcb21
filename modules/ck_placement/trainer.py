"""Profiles and times a real model, by running the program that trains models."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from ctypes.util import find_library
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ck import CkError, Context, Entry, dump_json, remove_tree
from ck_experiment import Monitor, ProvenanceCollector, QuietReporter
from ck_model import TRAINER_TAG, find_trainer
from ck_placement.profiles import Profile
from ck_platform import Machine, Target, machine_for
from ck_program import Launch, Program, RunOptions

# Enough to move the loss, and too little to make an unknown model diverge.
_LEARNING_RATE = 0.001
_CHECKED_STEPS = 5
_TIMED_MS = 300
_TIMED_STEPS = range(3, 200)


@dataclass
class Trainer:
    """Runs the program that trains models.

    ``params`` are the program's, and say what to train. A placement here maps each operation's id
    to the name of a device.
    """

    context: Context
    program: Entry
    params: Mapping[str, Any]
    machine: Machine
    target: Target
    provenance: dict[str, Any] = field(default_factory=dict)

    @classmethod
    @contextlib.contextmanager
    def on(cls, context: Context, target: str, params: Mapping[str, Any]) -> Iterator[Trainer]:
        if (program := find_trainer(context)) is None:
            raise CkError(f"no program is tagged {TRAINER_TAG}, so there is nothing to profile")
        with machine_for(context, target, "") as (machine, built_for):
            if machine.emulated:
                raise CkError("an emulator's timings say nothing of a device, so it cannot place")
            yield cls(Context(QuietReporter(context.reporter)), program, params, machine, built_for)

    def profile(self, device: str) -> Profile:
        # Said now, since the program would say it only after a CUDA compiler had been installed.
        if device.startswith("cuda") and not self.machine.is_remote and not find_library("cuda"):
            raise CkError(f"cannot use {device}: no NVIDIA driver is installed")
        launch = self._launch(device=device, steps=1, profile=True)
        with launch.ready():
            try:
                results = _results(launch)
            except CkError as error:
                cause = error.message.splitlines()[-1].rpartition(f"{device}: ")[2].strip()
                raise CkError(f"cannot use {device}: {cause}") from error
        self.provenance = {
            **ProvenanceCollector().describe(launch),
            "machine": Monitor(self.machine).facts,
        }
        return Profile(**results["profile"])

    def loss(self, placement: Mapping[str, str]) -> float:
        """The loss after a few steps, which are the same for every placement."""
        return float(self._train(placement, _CHECKED_STEPS)["final_loss"])

    def step_ms(self, placement: Mapping[str, str], expected_ms: float) -> float:
        """The time of a step. The faster it is expected to be, the more steps are timed."""
        steps = min(max(_TIMED_MS / max(expected_ms, 1), _TIMED_STEPS.start), _TIMED_STEPS.stop)
        return float(self._train(placement, round(steps))["step_ms"])

    def _train(self, placement: Mapping[str, str], steps: int) -> dict[str, Any]:
        with TemporaryDirectory(prefix="ck-place-") as folder:
            file = Path(folder, "placement.json")
            file.write_bytes(dump_json({"placement": placement}))
            launch = self._launch(placement=str(file), steps=steps)
            with launch.ready():
                return _results(launch)

    def _launch(self, **more: object) -> Launch:
        params = {**self.params, "learning_rate": _LEARNING_RATE, **more}
        program = Program.choose(self.context, self.program.cid, params)
        return Launch.planned(self.context, program, RunOptions(params), self.machine, self.target)


def _results(launch: Launch) -> dict[str, Any]:
    """Run, and remove the run's folder unless it fails, since a search makes hundreds."""
    characteristics, _ = launch.run.execute()
    remove_tree(launch.run.invocation.folder)
    return characteristics
