"""Reference outputs, in ``program.output`` entries laid out as CK 2's are."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ck import Cid, Context, Draft, as_list
from ck_legacy.programs.invocation import Ck2Invocation
from ck_legacy.programs.keys import REPEAT
from ck_legacy.programs.program import BUILD_OPTIONS, as_typed
from ck_package import payload

Outputs = dict[str, bytes]

_MODULE = "program.output"
_BUILD_NOTE = "ck-built-with.txt"


class Reference:
    """The reference output of one command, dataset, file and repeat count."""

    def __init__(self, context: Context, call: Ck2Invocation) -> None:
        self._store = context.store
        self._program = call.program.entry
        self._entry = f"program-uid-{self._program.uid}"
        self._name = _folder_name(call)
        self._built_with = _built_with(call)

    @property
    def folder(self) -> Path | None:
        entries = self._store.entries(Cid(module=_MODULE, entry=self._entry))
        return next(filter(Path.is_dir, (entry.path / self._name for entry in entries)), None)

    def build_difference(self) -> str:
        """How this run's binary was built otherwise than the reference's, if that is known."""
        note = folder / _BUILD_NOTE if (folder := self.folder) else None
        then = note.read_text("utf-8", "replace").strip() if note and note.is_file() else ""
        if then in ("", self._built_with):
            return ""
        return f"the reference was built with {then}, and this run with {self._built_with}"

    def record(self, outputs: Outputs) -> Path:
        """Store the outputs in ``local``, which is looked in first."""
        cid, local = Cid("local", _MODULE, self._entry), self._store.repo("local")
        if self._built_with:
            outputs = {_BUILD_NOTE: os.fsencode(f"{self._built_with}\n"), **outputs}
        files = {f"{self._name}/{name}": content for name, content in outputs.items()}
        with self._store.changing(local) as change:
            entry = next(self._store.entries(cid), None)
            if entry is None:
                draft = Draft({}, self._program.tags, files=files)
                return self._store.add(cid, draft, within=change).path / self._name
            folder = entry.path / self._name
            for file in payload(folder) if folder.is_dir() else ():
                if file.relative_to(folder).as_posix() not in outputs:
                    change.remove(file)
            for name, content in files.items():
                change.write(entry.path / name, content)
        return folder


def read_outputs(call: Ck2Invocation) -> Outputs:
    """The outputs that exist, with the paths of this run's copies changed to the originals'."""
    values = call.placeholders.values
    originals = {values["src_path"]: call.program.entry.path}
    if call.dataset:
        originals[values["dataset_path"]] = call.dataset.folder
    outputs = {}
    for name in call.output_names():
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            outputs[name] = (call.work / name).read_bytes()
            for copy, original in originals.items():
                paths = os.fsencode(str(copy)), os.fsencode(f"{original}/")
                outputs[name] = outputs[name].replace(*paths)
    return outputs


def _built_with(call: Ck2Invocation) -> str:
    if not (build := call.compilation):
        return ""
    options = as_typed({name: getattr(build, name) for name in BUILD_OPTIONS})
    return f"{build.toolchain.compiler} for {build.target.name} ({options or 'no options'})"


def _folder_name(call: Ck2Invocation) -> str:
    variables: Mapping[str, str] = call.declared_variables
    parts = [call.command["cmd_key"], call.dataset.entry.uid if call.dataset else ""]
    parts += [call.dataset.file_name] if call.dataset and call.dataset.file_name else []
    parts.append(variables.get(REPEAT, "1"))
    parts += [variables.get(n, "") for n in as_list(call.run_time.get("run_correctness_vars"))]
    return re.sub(r"[/\0]", "_", "-".join([*parts, *call.arguments]))
