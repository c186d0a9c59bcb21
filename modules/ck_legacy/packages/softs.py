"""Running a CK 2 ``soft``'s ``customize.py``, which describes a found file as an env."""

from __future__ import annotations

import copy
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ck import Cid, CkError, Context, Entry, NotFound, as_flag, as_text
from ck_legacy.packages.inputs import os_dict, os_inputs
from ck_legacy.packages.shell import effect, exports, literal_exports
from ck_package import Env, digest, file_digest, parse_version
from ck_platform import Target

if TYPE_CHECKING:
    from ck_legacy.scripts import Script

LAST_CHOICE = -1
"""The priority of a C compiler that comes from CK 2, which puts it after all of ours."""

_FOLDERS = {"BIN": "path_bin", "LIB": "path_lib", "INCLUDE": "path_include"}
_LIBRARY = re.compile(r"lib(.+)\.(?:a|so|dylib)")


def referenced(context: Context, owner: Entry, key: str) -> Entry:
    """The entry that a key of ``owner`` names, or ``owner`` itself without that key."""
    if not (reference := owner.checked_meta().get(key)):
        return owner
    if not isinstance(reference, Mapping):
        reference = {"data_uoa": reference}
    module = "soft" if key == "soft_uoa" else owner.module.name
    cid = Cid(module=reference.get("module_uoa") or module, entry=reference.get("data_uoa", ""))
    try:
        found = context.store.every_entry(cid)
    except NotFound:
        message = f"{owner}: its {key} is {cid}, which no repo has"
        raise NotFound(message, hint="pull or import the repo that holds it") from None
    return found[0]


class Hooks:
    """A Python file of hooks, which need not exist. It is run only when one is asked for."""

    def __init__(self, context: Context, path: Path) -> None:
        self._context = context
        self.path = path

    @property
    def identity(self) -> str:
        return file_digest(self.path) if self.path.is_file() else ""

    def has(self, name: str) -> bool:
        return self._script is not None and self._script.has(name)

    def call(
        self,
        name: str,
        inputs: dict[str, Any],
        folder: Path | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Call a hook, if it exists, in ``folder`` or else in an empty temporary one."""
        if not (self._script and self._script.has(name)):
            return {}
        with tempfile.TemporaryDirectory() as scratch:
            where = folder or Path(scratch)
            return self._script.call(name, inputs, folder=where, variables=variables)

    @cached_property
    def _script(self) -> Script | None:
        from ck_legacy import kernel
        from ck_legacy.scripts import load_script

        return load_script(self._context, self.path, kernel) if self.path.is_file() else None


class Soft:
    def __init__(self, context: Context, entry: Entry, host: Target, target: Target) -> None:
        self.context = context
        self.entry = entry
        self.host = host
        self.target = target
        self.customize: dict[str, Any] = entry.checked_meta().get("customize", {})
        lender = referenced(context, entry, "use_customize_script_from_another_entry")
        self.hooks = Hooks(context, lender.path / "customize.py")

    @property
    def identity(self) -> str:
        return digest(self.entry.meta, self.hooks.identity)

    def set_up(
        self,
        env: Env,
        customize: Mapping[str, Any],
        variables: Mapping[str, Any],
        deps: dict[str, Any],
        known: Mapping[str, str],
    ) -> Env:
        """Run the ``setup`` hook and return the env. ``known`` are its dependencies' variables."""
        inputs: dict[str, Any] = os_inputs(self.context, self.host, self.target) | {
            "cfg": copy.deepcopy(self.entry.meta),
            "customize": copy.deepcopy({**self.customize, **customize}),
            "deps": deps,
            "deps_copy": deps,
            "env": {**self.entry.meta.get("env", {}), **variables},
            "tags": list(env.tags),
            "full_path": env.full_path,
            "soft_name": self.entry.meta.get("soft_name", ""),
            "version": env.version,
            "version_split": split_version(env.version),
        }
        inputs["customize"] |= {"full_path": env.full_path, "version": env.version}
        result = self.hooks.call("setup", inputs, variables=known)
        script = _script(inputs["customize"], as_text(result.get("bat")), inputs["env"])
        found, paths = effect(self.entry, script, known)
        tags = list(dict.fromkeys(map(str, inputs["tags"])))
        env = replace(env, tags=tags, variables=found, paths=paths, customize=inputs["customize"])
        return with_libraries(env)


def split_version(version: str) -> list[int]:
    """A version's numbers. Trailing zeros are kept, since hooks index into the list."""
    parts = re.split(r"[._-]", version) if version else []
    return [sum(parse_version(part)) for part in parts]


def file_name(context: Context, owner: Entry, template: object, target: Target) -> str:
    """A ``soft_file`` or ``end_full_path`` with its placeholders filled in for the target."""
    facts, text = os_dict(context, target), as_text(template)
    values = {"sep": "/", "abi": facts.get("abi", ""), "processor": facts["processor"]}
    values |= {f"file_ext_{kind}": ending for kind, ending in facts["file_extensions"].items()}
    values["host_file_ext_exe2"] = ""  # .exe on Windows
    for name, value in values.items():
        text = text.replace(f"$#{name}#$", value)
    if unknown := re.search(r"\$#[^#]*#\$", text):
        raise CkError(f"{owner}: unknown placeholder {unknown[0]} in {template}")
    return text


def library_names(file: str) -> list[str]:
    """The name by which a library file is linked, if any: ``["z"]`` for ``libz.a``."""
    return [match[1]] if (match := _LIBRARY.fullmatch(os.path.basename(file))) else []


def with_libraries(env: Env) -> Env:
    """``env`` with its libraries and link flags, from what ``setup`` put in ``customize``."""
    customize = env.customize
    file = as_text(customize.get("dynamic_lib") or customize.get("static_lib"))
    names, folder = library_names(file), as_text(customize.get("path_lib"))
    flags = [] if names or not folder else [f"-L{folder}"]
    if file and not names and os.path.isfile(whole := os.path.join(folder, file)):
        flags.append(whole)
    return replace(env, libraries=names, link_flags=flags)


def toolchain_of(tags: Iterable[str]) -> str:
    """The toolchain of a native C compiler with these tags: ``gcc``, ``clang`` or empty."""
    present = set(tags)
    if not present.issuperset(("compiler", "lang-c")) or present & {"android", "ndk"}:
        return ""
    return "clang" if present & {"llvm", "clang"} else "gcc" if "gcc" in present else ""


def _script(customize: Mapping[str, Any], bat: str, variables: Mapping[str, Any]) -> str:
    """The text of CK 2's ``env.sh`` for an env, without the lines for its dependencies."""
    stem, folders = customize.get("env_prefix") or "", {}
    if stem.isidentifier():
        named = {f"{stem}_{ending}": key for ending, key in _FOLDERS.items()}
        folders = {
            name: customize.get(key) for name, key in {stem: "path_install", **named}.items()
        }
    own = {name: as_text(value) for name, value in variables.items()}
    for word in ("tool_prefix", "tool_postfix"):
        own = {k: v.replace(f"$#{word}#$", as_text(customize.get(word))) for k, v in own.items()}
    lines = [literal_exports({k: v for k, v in folders.items() if v}), bat, exports(own)]
    for name, key, skip in (
        ("PATH", "path_bin", "skip_add_to_path"),
        ("LD_LIBRARY_PATH", "path_lib", "skip_add_to_ld_path"),
    ):
        if customize.get(key) and not as_flag(customize.get(skip)):
            lines.append(f"{literal_exports({name: customize[key]}).strip()}:${name}")
    return "\n".join([*lines, f"export {stem}_SET=1" if folders else ""])
