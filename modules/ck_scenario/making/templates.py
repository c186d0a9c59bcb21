"""Turning a template and its parameters into a new scenario's meta and input files."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ck import Cid, CkError, as_text
from ck_package import PLACEHOLDER, file_digest, resolve_parameters
from ck_scenario.making.versions import split_version
from ck_scenario.scenario import Scenario

_TEMPLATE_KEYS = ("template", "params", "required_params", "constraints", "_base_entry")
_UNSET = object()


def default_name(template: Scenario) -> str:
    name = template.entry.name
    return name.removesuffix("-template") if name.endswith("-template") else f"{name}-v1"


@dataclass(frozen=True)
class TemplateInstance:
    """A template with the ``given`` parameters, which becomes the scenario ``cid``."""

    template: Scenario
    cid: Cid
    given: Mapping[str, Any]

    @cached_property
    def params(self) -> dict[str, Any]:
        return resolve_parameters(self.template.entry, self.given)

    @property
    def lacking(self) -> list[str]:
        required = self.template.meta.get("required_params", ())
        return [name for name in required if self.params.get(name) is None]

    def has_made(self, scenario: Scenario) -> bool:
        """Whether the scenario is a version of the one that this would make."""
        is_namesake = split_version(scenario.entry.name)[0] == split_version(self.cid.entry)[0]
        return is_namesake and scenario.meta.get("from_template") == self.template.entry.uid

    @cached_property
    def recorded_params(self) -> dict[str, Any]:
        """The parameters, with a file's digest for its path, which means nothing elsewhere."""
        chosen = {name: value for name, value in self.params.items() if value is not None}
        return chosen | {name: file_digest(file) for name, file in self._files.items()}

    def meta(self) -> dict[str, Any]:
        """The new meta. Other placeholders stay, for ``prepare`` and the device."""
        inputs = {name: f"$#src_path#$inputs/{name}/{f.name}" for name, f in self._files.items()}
        values = {"name": self.cid.entry, **self.params, **inputs}
        kept = {k: v for k, v in self.template.meta.items() if k not in _TEMPLATE_KEYS}
        meta: dict[str, Any] = _filled(kept, values, as_text)
        if isinstance(cmd := _filled(kept.get("cmd"), values, _shell_word), str):
            meta["cmd"] = cmd
        return meta | {
            "build_abi": self.template.abis,
            "supported_abi": [],
            "from_template": self.template.entry.uid,
            "template_params": self.recorded_params,
        }

    def copy_inputs(self, folder: Path) -> None:
        """Copy the template's files and the user's, so that the scenario can be made again."""
        source = self.template.entry.path
        copies = {
            path.relative_to(source): path
            for path in source.rglob("*")
            if path.is_file() and ".cm" not in path.relative_to(source).parts
        }
        copies |= {Path("inputs", name, file.name): file for name, file in self._files.items()}
        for inside, file in copies.items():
            (folder / inside).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / inside)

    @cached_property
    def _files(self) -> dict[str, Path]:
        declared = self.template.meta.get("params", {})
        files = {
            name: Path(value) if name in self.given else self.template.entry.path / value
            for name, value in self.params.items()
            if value is not None and declared[name].get("format") == "path"
        }
        for name, file in files.items():
            if not file.is_file():
                raise CkError(f"--{name}: there is no file {file}")
        return files


def _shell_word(value: object) -> str:
    return shlex.quote(as_text(value))


def _filled(node: Any, values: Mapping[str, Any], as_word: Callable[[object], str]) -> Any:
    """Fill in parameters, leaving out a key or list item that mentions an unset one."""
    if isinstance(node, dict):
        pairs = ((key, _filled(value, values, as_word)) for key, value in node.items())
        return {key: value for key, value in pairs if value is not _UNSET}
    if isinstance(node, list):
        return [v for item in node if (v := _filled(item, values, as_word)) is not _UNSET]
    if not isinstance(node, str):
        return node
    if any(values.get(match["name"], "") is None for match in PLACEHOLDER.finditer(node)):
        return _UNSET
    return PLACEHOLDER.sub(
        lambda m: as_word(values[m["name"]]) if m["name"] in values else m[0], node
    )
