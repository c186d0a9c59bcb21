"""A CK 2 command, translated into ck's ``Command`` and placeholders."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ck import CkError, as_flag, as_list, as_text, read_document
from ck_legacy.programs.keys import is_used
from ck_legacy.programs.staging import DATASET, ENTRY, WORK
from ck_package import payload
from ck_program import Command, Invocation

STREAM_KEYS = {"stdout": "run_cmd_out1", "stderr": "run_cmd_out2"}

_UP = r"(?<![\w./$-])\.\./"
_LARGEST_COPIED_DATASET = 2**28
_FIRST_DEVICE = {"CK_COMPUTE_PLATFORM_ID": "0", "CK_COMPUTE_DEVICE_ID": "0"}


@dataclass(frozen=True, eq=False, repr=False)
class Ck2Invocation(Invocation):
    """A command that runs in the ``tmp`` of a copy of its entry."""

    dataset_in_place: bool = False
    preamble: str = ""
    """Shell text from a hook, to run ahead of the command."""

    @property
    def work(self) -> Path:
        return self.folder / WORK

    @cached_property
    def recipe(self) -> Command:
        run_time, meta, is_remote = self.run_time, self.program.meta, self.machine.is_remote
        plain = Command.read(meta, self.command, is_remote)
        text = re.sub(_UP, "$#src_path#$", plain.shell_text) if is_remote else plain.shell_text
        device = _FIRST_DEVICE if is_used(run_time.get("need_compute_device")) else {}
        of_dataset = {name: f"$#dataset.{name}#$" for name in self._dataset_variables()}
        derived, printed = self.program.derived, as_list(meta.get("print_files_after_run"))
        files = {stream: run_time.get(key) for stream, key in STREAM_KEYS.items()}
        return plain._replace(
            shell_text=f"{self.preamble}\n{text}".lstrip(),
            shell="sh" if is_remote else "bash",  # they were written for bash, which a phone lacks
            variables={**device, **plain.variables, **of_dataset},
            forced_variables=run_time.get("run_set_env2") or {},
            input_files=(),  # they follow CK 2's rules, and are copied with the entry
            folders={n: Path(path) for n, path in derived.items() if n.startswith("ck_take_from_")},
            unsent=["tmp"],
            quiet_streams=[name for name, file in files.items() if file and file not in printed],
        )

    def values(self) -> dict[str, object]:
        values, is_remote = super().values(), self.machine.is_remote
        values["src_path_local"] = f"{self.folder / ENTRY}/"
        values["up_dir"] = "" if is_remote else "../"
        if not is_remote:
            values["src_path"] = values["src_path_local"]
            if self.copies_dataset:
                values["dataset_path"] = f"{self.folder / DATASET}/"
        if self.compilation and self.names_binary_alone:
            values["BIN_FILE"] = self.compilation.binary.name
        return {**self._dataset_values(), **values}

    def output_names(self) -> list[str]:
        """The files that are compared with a reference."""
        names = self.placeholders.words(as_list(self.run_time.get("run_correctness_output_files")))
        for name in names:
            if os.path.isabs(name) or ".." in Path(name).parts:
                raise CkError(f"the correctness file {name} must be inside the run's folder")
        return names

    @property
    def copies_dataset(self) -> bool:
        """Whether it gets a copy of the dataset, as bzip2 and others write beside their input."""
        if self.dataset_in_place or not self.dataset:
            return False
        if self.dataset.folder != self.dataset.entry.path:
            return False
        size = sum(file.stat().st_size for file in payload(self.dataset.folder))
        return size <= _LARGEST_COPIED_DATASET

    @property
    def names_binary_alone(self) -> bool:
        """Whether ``$#BIN_FILE#$`` is a name without a folder, as ``java`` wants a class."""
        return as_flag(self.program.meta.get("skip_add_prefix_for_target_file"))

    def _dataset_variables(self) -> dict[str, str]:
        if not (self.dataset and as_flag(self.command.get("add_dataset_file_to_env"))):
            return {}
        file = (self.dataset.folder / self.dataset.file_name).with_suffix(".json")
        values = read_document(file) if file.is_file() else {}
        return {name: as_text(value) for name, value in values.items()}

    def _dataset_values(self) -> dict[str, object]:
        if not self.dataset:
            return {}
        properties = self.dataset.entry.meta.get("cm_properties", {})
        own = properties.get("run_time", {}).get("run_cmd_main", {})
        files = {f"dataset_filename_{n}": name for n, name in enumerate(self.dataset.file_names)}
        variables = {f"dataset.{name}": v for name, v in self._dataset_variables().items()}
        return {**own, **files, **variables}
