"""A CK 2 command's placeholders, variables and files."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ck import as_flag, as_text, read_document
from ck_legacy.programs.keys import is_used
from ck_legacy.programs.staging import DATASET, ENTRY, WORK, own_files
from ck_package import Placeholders, digest, payload
from ck_platform import Files
from ck_program import Invocation

_UP = re.compile(r"(?<![\w./$-])\.\./")
_LARGEST_COPIED_DATASET = 2**28
_FIRST_DEVICE = {"CK_COMPUTE_PLATFORM_ID": "0", "CK_COMPUTE_DEVICE_ID": "0"}


@dataclass(frozen=True)
class Ck2Invocation(Invocation):
    dataset_in_place: bool = False
    preamble: str = ""
    """Shell text from a hook, to run ahead of the command."""

    @property
    def work(self) -> Path:
        return self.folder / WORK

    @property
    def run_time(self) -> Mapping[str, Any]:
        """Without ``run_input_files``, which follow CK 2's rules and are copied apart."""
        run_time = {k: v for k, v in super().run_time.items() if k != "run_input_files"}
        for key in ("run_cmd_main", "run_cmd_main_remote"):
            if text := run_time.get(key):
                text = _UP.sub("$#src_path#$", text) if self.machine.is_remote else text
                run_time[key] = f"{self.preamble}\n{text}".lstrip()
        return run_time

    @property
    def copies_dataset(self) -> bool:
        """Programs such as bzip2 write beside their input. A large dataset is used in place."""
        if self.dataset_in_place or not self.dataset:
            return False
        if self.dataset.folder != self.dataset.entry.path:
            return False
        size = sum(file.stat().st_size for file in payload(self.dataset.folder))
        return size <= _LARGEST_COPIED_DATASET

    @property
    def names_binary_alone(self) -> bool:
        """As ``java`` wants a class."""
        return as_flag(self.program.meta.get("skip_add_prefix_for_target_file"))

    def _argv(self) -> list[str]:
        """CK 2's commands were written for bash, which a phone lacks."""
        argv = super()._argv()
        is_text = "argv" not in self.run_time
        return ["bash", *argv[1:]] if is_text and not self.machine.is_remote else argv

    def _own(self, known: Placeholders) -> dict[str, str]:
        device = _FIRST_DEVICE if is_used(self.run_time.get("need_compute_device")) else {}
        strongest = known.mapping(self.run_time.get("run_set_env2"))
        declared = super()._own(known)
        return {**device, **declared, **self._dataset_variables(), **self.variables, **strongest}

    def _dataset_variables(self) -> dict[str, str]:
        if not (self.dataset and as_flag(self.command.get("add_dataset_file_to_env"))):
            return {}
        file = (self.dataset.folder / self.dataset.file_name).with_suffix(".json")
        values = read_document(file) if file.is_file() else {}
        return {name: as_text(value) for name, value in values.items()}

    def _values(self) -> dict[str, object]:
        values, is_remote = super()._values(), self.machine.is_remote
        values["src_path_local"] = f"{self.folder / ENTRY}/"
        values["up_dir"] = "" if is_remote else "../"
        for name, folder in self._taken().items():
            values[name] = f"{self.machine.locate(folder, self._label(digest(name)))}/"
        if not is_remote:
            values["src_path"] = values["src_path_local"]
            if self.compilation:
                values["BIN_FILE"] = self.machine.launcher(str(self.compilation.binary))
            if self.copies_dataset:
                values["dataset_path"] = f"{self.folder / DATASET}/"
        if self.compilation and self.names_binary_alone:
            values["BIN_FILE"] = self.compilation.binary.name
        return {**self._dataset_values(), **values}

    def _dataset_values(self) -> dict[str, object]:
        if not self.dataset:
            return {}
        properties = self.dataset.entry.meta.get("cm_properties", {})
        own = properties.get("run_time", {}).get("run_cmd_main", {})
        files = {f"dataset_filename_{n}": name for n, name in enumerate(self.dataset.file_names)}
        return {**own, **files}

    def _taken(self) -> dict[str, Path]:
        items = self.program.derived.items()
        return {name: Path(path) for name, path in items if name.startswith("ck_take_from_")}

    def _folders_to_send(self) -> dict[str, Files]:
        sent, folders = super()._folders_to_send(), {digest(n): f for n, f in self._taken().items()}
        if self.compilation and not self.compilation.binary.exists():
            del sent[self._label("bin")]
        if self._mentions("src_path"):
            folders["src"] = self.program.entry.path
        for part, folder in folders.items():
            files = {file.relative_to(folder).as_posix(): file for file in own_files(folder)}
            sent[self._label(part)] = files
        return sent

    def _mentions(self, placeholder: str) -> bool:
        return super()._mentions(placeholder) or f"$#{placeholder}#$" in json.dumps(self.run_time)
