"""Running a downloaded scenario on a machine, laid out as the Android app lays it out."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import CkError, TimedOut, as_text
from ck_package import Placeholders, read_elves
from ck_platform import RUN_FOLDER, Job, Machine
from ck_program import Measurer, shell_command, tail
from ck_scenario.client.offer import Offer
from ck_scenario.scenario import Item
from ck_scenario.scratch import scratch_folder

FILES_FOLDER = "openscience"
_TIMER_FILE = "tmp-ck-timer.json"
_HEADING = "Prediction"
_KEPT_BYTES = 4000


@dataclass(frozen=True)
class Runner:
    """Runs a scenario whose ``files`` lie under ``local_path``, in ``FILES_FOLDER``."""

    offer: Offer
    machine: Machine
    items: Sequence[Item]
    local_path: Path
    files: Mapping[str, Path]
    image: Path | None
    timeout_s: float

    def check_loader(self) -> None:
        """Refuse an Android binary on another system, where the error would be "no such file"."""
        for item in self.items:
            file = self.files[item.place]
            is_dynamic = item.flag("executable") and any(
                e.has_interpreter for e in read_elves(file)
            )
            if is_dynamic and b"/system/bin/linker" in file.read_bytes():
                raise CkError(
                    f"{item.name} needs Android's own libraries, which {self.machine.name} lacks",
                    hint="attach a phone and name it with --target",
                )

    def run(self) -> tuple[dict[str, Any], str]:
        """The characteristics of one run, and its prediction."""
        with scratch_folder(self.local_path, "run") as folder:
            streams = folder / ".ck-stdout", folder / ".ck-stderr"
            outcome = self.machine.run(self._job(folder), *streams)
            printed, complaints = (tail(file, _KEPT_BYTES) for file in streams)
            if outcome.timed_out:
                raise TimedOut(f"{self.offer.name} timed out after {self.timeout_s:g} s")
            if outcome.status:
                raise outcome.failure(self.offer.name, complaints or printed)
            timer = _TIMER_FILE if (folder / _TIMER_FILE).exists() else ""
            no_values = Placeholders(self.offer.name, {})
            measurer = Measurer({"fine_grain_timer_file": timer}, folder, folder, no_values)
            return measurer.measure(outcome.seconds), _prediction(printed)

    def _job(self, folder: Path) -> Job:
        locate = self.machine.locate
        folders = {"crowd": {f"{FILES_FOLDER}/{place}": f for place, f in self.files.items()}}
        values = {"local_path": locate(self.local_path, "crowd")}
        if self.image:
            folders["image"] = {self.image.name: self.image}
            values["image"] = f"{locate(self.image.parent, 'image')}/{self.image.name}"
        placeholders = Placeholders(self.offer.name, values)
        argv = shell_command(as_text(self.offer.meta.get("cmd")), placeholders)
        variables = {"LD_LIBRARY_PATH": locate(folder, RUN_FOLDER)}
        return Job(argv, folder, variables, self.timeout_s, {}, self._inputs(folder), folders)

    def _inputs(self, folder: Path) -> dict[str, Path]:
        """The files to send.

        Code lies in the working folder. Under an emulator, a launcher has the program's name.
        """
        inputs = {}
        for item in self.items:
            if not any(map(item.flag, ("executable", "library", "copy_to_app_space"))):
                continue
            file = inputs[item.name] = self.files[item.place]
            if item.flag("executable"):
                file.chmod(0o755)
            (folder / item.name).unlink(missing_ok=True)
            if self.machine.emulated and item.flag("executable") and read_elves(file):
                (folder / item.name).symlink_to(self.machine.launcher(str(file)))
            elif not self.machine.is_remote:
                shutil.copy(file, folder / item.name)
        return inputs


def _prediction(printed: bytes) -> str:
    """What follows the heading that the app looks for, or all of it if there is none."""
    text = printed.decode(errors="replace").replace("\r", "").strip()
    return text.partition(_HEADING)[2].partition("\n")[2].strip() or text
