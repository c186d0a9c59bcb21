"""A scenario's data: its ``prepare`` steps, and the ``prepared_files`` that they leave."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ck import Cid, CkError, Context, to_plain
from ck_package import Placeholders, digest, file_digest, payload
from ck_program import as_command, requests

_NOT_INPUTS = ("code", "data")


class Prepared(NamedTuple):
    file: Path
    flags: dict[str, Any]


@dataclass(frozen=True)
class Preparation:
    """Runs the steps. ``source`` is the scenario's folder, or for a new one what it will hold."""

    context: Context
    owner: str
    meta: Mapping[str, Any]
    source: Path

    @property
    def steps(self) -> list[dict[str, Any]]:
        return list(self.meta.get("prepare", ()))

    @property
    def outputs(self) -> list[dict[str, Any]]:
        return list(self.meta.get("prepared_files", ()))

    @property
    def addresses(self) -> list[Cid]:
        """The entries that the steps name."""
        texts = (step.get("cid", "") for step in self.steps)
        return [cid for cid in (Cid.parse(t) for t in texts if "$#" not in t) if cid.entry]

    def stamp(self) -> str:
        """A digest of the steps, the metas of the entries that they name, and the input files."""
        inputs = {
            str(inside): file_digest(path)
            for path in payload(self.source)
            if (inside := path.relative_to(self.source)).parts[0] not in _NOT_INPUTS
        }
        metas = [self.context.store.entry(cid).meta for cid in self.addresses]
        return digest(self.steps, self.outputs, inputs, metas)

    def check(self) -> None:
        """Check that each step's action and options exist."""
        for step in self.steps:
            options = dict.fromkeys(step.get("options", ()))
            if "$#" not in (cid := step.get("cid", "")):
                self.context.check({**options, "action": step["action"], "cid": cid})

    def run(self, work: Path) -> list[Prepared]:
        fill = Placeholders(self.owner, {"src_path": f"{self.source}/", "work_path": f"{work}/"})
        for step in self.steps:
            for request in requests([step], fill):
                self.context.reporter.note(f"Preparing {self.owner}: {as_command(request)}")
                result = to_plain(self.context.call(request)) or {}
                if name := step.get("name"):
                    fill = fill.plus(**{f"steps.{name}.{key}": v for key, v in result.items()})
        found = [each for output in self.outputs for each in _matches(output, fill)]
        names = [each.file.name for each in found]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise CkError(f"{self.owner}: two prepared_files are named {twice}")
        return found


def _matches(output: Mapping[str, Any], fill: Placeholders) -> Iterator[Prepared]:
    """The matching files. Only the name is a pattern, since a folder's path may have brackets."""
    folder, pattern = os.path.split(
        os.path.join(fill.fill("$#work_path#$"), fill.fill(output["from"]))
    )
    names = (
        [pattern] if os.path.isfile(f"{folder}/{pattern}") else glob.glob(pattern, root_dir=folder)
    )
    files = [file for name in sorted(names) if (file := Path(folder, name)).is_file()]
    if not files:
        raise CkError(f"{fill.owner}: its steps left no file {pattern} in {folder}")
    flags = {key: value for key, value in output.items() if key != "from"}
    yield from (Prepared(file, flags) for file in files)
