"""An env: one detected or installed tool or library, and how to use it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ck import as_flag, as_list, as_text
from ck_package.recipes.placeholders import Placeholders, check_variable_names
from ck_package.recipes.versions import parse_version
from ck_platform import Target

_TARGET_TAG = "target-os-"
_OWN_CUSTOMIZE = ("full_path", "sort", "version")
_LIBRARY_FOLDERS = ("lib", "lib64", f"lib/{os.uname().machine}-linux-gnu")  # the last is Debian's
_PREFIX_PATHS = {
    "PATH": ("bin", "python/bin"),
    "LD_LIBRARY_PATH": _LIBRARY_FOLDERS,
    "PYTHONPATH": ("python",),
    "PKG_CONFIG_PATH": tuple(f"{folder}/pkgconfig" for folder in (*_LIBRARY_FOLDERS, "share")),
    "CMAKE_PREFIX_PATH": ("",),
}


@dataclass(frozen=True)
class Origin:
    """How ck made an env, which is enough to make it again. CK 2's envs have none."""

    target: str
    """The key of the target that it serves."""
    stamp: str
    """A digest of the detected file or of the recipe, to tell when that has changed."""
    variations: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    requested_at: float = 0.0
    """When the user last asked for it by name; 0 if it only came as a dependency."""

    @property
    def options(self) -> list[str]:
        settings = {**self.variables, **self.params}
        return [*self.variations, *(f"{name}={as_text(v)}" for name, v in settings.items())]


@dataclass(frozen=True)
class Env:
    """A tool or library. ``uid`` hashes all that can change it; ``deps`` holds other envs' UIDs."""

    uid: str
    name: str
    version: str
    tags: list[str]
    path: Path
    origin: Origin | None
    package_uid: str = ""
    soft_uid: str = ""
    full_path: str = ""
    priority: float = 0
    toolchain: str = ""
    libraries: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    deps: dict[str, str] = field(default_factory=dict)
    setup: dict[str, Any] = field(default_factory=dict)
    customize: dict[str, Any] = field(default_factory=dict)
    """Further facts, of which ``path_include`` and ``path_lib`` overrule the usual layout."""
    paths: dict[str, list[str]] | None = None
    """Its search paths, if they do not follow from the layout."""
    build_only: list[str] = field(default_factory=list)
    """The names of those ``deps`` that its ``env.sh`` leaves out."""

    def __str__(self) -> str:
        options = ", ".join(self.origin.options) if self.origin else ""
        return f"{self.name} {self.version}".strip() + (f" ({options})" if options else "")

    @property
    def target(self) -> str:
        """The key of the target that it serves, or an empty string if it serves any."""
        if self.origin:
            return self.origin.target
        names = (tag.removeprefix(_TARGET_TAG) for tag in self.tags if tag.startswith(_TARGET_TAG))
        return next(names, "")

    @property
    def target_uid(self) -> str:
        return as_text(self.setup.get("target_os_uid") or self.setup.get("target_os_uoa"))

    def serves(self, key: str) -> bool:
        return self.target in ("", key)

    def settle(self, installed: Env) -> None:
        """Overwrite this planned env with the installed one, for all who hold it."""
        vars(self).update(vars(installed))

    @property
    def include_folder(self) -> Path:
        return Path(self.customize.get("path_include") or self.path / "include")

    @property
    def library_folder(self) -> Path:
        return self.library_folders[0]

    @property
    def library_folders(self) -> list[Path]:
        """The folders that hold its libraries, or ``lib`` until it is installed."""
        if stated := self.customize.get("path_lib"):
            return [Path(stated)]
        if self.soft_uid:
            return [Path(self.full_path).parent]
        folders = [self.path / name for name in _LIBRARY_FOLDERS]
        return [folder for folder in folders if any(folder.glob("lib*.*"))] or folders[:1]

    def search_paths(self) -> dict[str, list[str]]:
        """Folders to put in front of ``PATH`` and its kin."""
        if self.paths is not None:
            return self.paths
        if self.package_uid:
            folders = {n: [self.path / sub for sub in subs] for n, subs in _PREFIX_PATHS.items()}
        elif self.libraries:
            folders = {"LD_LIBRARY_PATH": [self.library_folder]}
        else:
            is_tool = os.access(self.full_path, os.X_OK)
            folders = {"PATH": [Path(self.full_path).parent] if is_tool else []}
        return {name: [str(f) for f in found if f.is_dir()] for name, found in folders.items()}

    def to_meta(self) -> dict[str, Any]:
        """The meta of its ``env`` entry, under CK 2's keys wherever CK 2 has one."""
        customize = {"full_path": self.full_path, "sort": self.priority, "version": self.version}
        deps = {name: {"uoa": uid} for name, uid in self.deps.items()}
        for name in self.build_only:
            deps[name]["skip_from_bat"] = "yes"
        return {
            **({} if self.paths is None else {"search_paths": self.paths}),
            "customize": self.customize | customize,
            "deps": deps,
            "env": self.variables,
            "env_script": "env.sh",
            "install_location": str(self.path),
            "libraries": self.libraries,
            "link_flags": self.link_flags,
            "origin": vars(self.origin) if self.origin else None,
            "package_uoa": self.package_uid,
            "setup": self.setup,
            "soft_name": self.name,
            "soft_uoa": self.soft_uid,
            "tags": self.tags,
            "toolchain": self.toolchain,
        }

    @classmethod
    def from_meta(cls, uid: str, meta: Mapping[str, Any]) -> Env:
        customize, setup = meta.get("customize", {}), meta.get("setup", {})
        deps = {name: dep for name, dep in meta.get("deps", {}).items() if "uoa" in dep}
        names = (meta.get("soft_name"), customize.get("used_package_uoa"), meta.get("soft_alias"))
        return cls(
            uid=uid,
            name=next(filter(None, [*names, uid])),
            version=as_text(setup.get("version") or customize.get("version")),
            tags=as_list(meta.get("tags")),
            path=Path(meta.get("install_location") or customize.get("full_path") or ""),
            origin=Origin(**meta["origin"]) if meta.get("origin") else None,
            package_uid=meta.get("package_uoa", ""),
            soft_uid=meta.get("soft_uoa", ""),
            full_path=customize.get("full_path", ""),
            priority=customize.get("sort", 0),
            toolchain=meta.get("toolchain", ""),
            libraries=meta.get("libraries", []),
            link_flags=meta.get("link_flags", []),
            variables={name: as_text(value) for name, value in meta.get("env", {}).items()},
            deps={name: dep["uoa"] for name, dep in deps.items()},
            setup=setup,
            customize={k: value for k, value in customize.items() if k not in _OWN_CUSTOMIZE},
            paths=meta.get("search_paths"),
            build_only=[name for name, dep in deps.items() if as_flag(dep.get("skip_from_bat"))],
        )


def with_dependencies(
    roots: Iterable[Env], known: Mapping[str, Env], build_only: bool = True
) -> list[Env]:
    """``roots`` and all that they depend on, each after its own dependencies."""
    ordered: dict[str, Env] = {}
    seen: set[str] = set()

    def visit(env: Env) -> None:
        if env.uid not in seen:
            seen.add(env.uid)
            for name, uid in env.deps.items():
                if uid in known and (build_only or name not in env.build_only):
                    visit(known[uid])
            ordered[env.uid] = env

    for root in roots:
        visit(root)
    return list(ordered.values())


def activated(envs: Iterable[Env], base: Mapping[str, str]) -> dict[str, str]:
    """The variables ``base`` with each env's laid over them in turn."""
    variables = dict(base)
    for env in envs:
        variables |= env.variables
        for name, folders in env.search_paths().items():
            present = [part for part in variables.get(name, "").split(os.pathsep) if part]
            # Moving /usr/bin to the front would shadow the user's own python, cmake and so on.
            if added := [folder for folder in folders if folder not in present]:
                variables[name] = os.pathsep.join(added + present)
    return variables


def shell_script(envs: Iterable[Env]) -> str:
    """An ``env.sh`` that sets the variables as ``activated`` does."""
    lines = []
    for env in envs:
        lines += [f"export {name}={shlex.quote(value)}" for name, value in env.variables.items()]
        for name, folders in env.search_paths().items():
            for folder in map(shlex.quote, reversed(folders)):
                prepend = f'export {name}={folder}"${{{name}:+:${name}}}"'
                lines.append(f'case ":${{{name}-}}:" in *:{folder}:*) ;; *) {prepend} ;; esac')
    return "\n".join([*lines, ""])


def automatic_tags(version: str, host: Target, target: Target) -> list[str]:
    """The tags for an env's platforms and version: ``v1``, ``v1.2`` and ``v1.2.3`` for 1.2.3."""
    platform = [f"host-os-{host.name}", f"{_TARGET_TAG}{target.name}", f"{target.bits}bits"]
    parts = version.split(".") if version else []
    return [*platform, *("v" + ".".join(parts[: count + 1]) for count in range(len(parts)))]


def is_declared_tag(tag: str) -> bool:
    """Whether a meta declares such a tag. Others, like ``v1.2``, come with the env."""
    return not re.match(rf"v\d|host-os-|{_TARGET_TAG}|(32|64)bits$", tag)


def libraries_of(build: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The libraries that a ``cc`` build makes, each with its ``sources`` and ``flags``."""
    return {build["library"]: build, **build.get("more", {})} if "library" in build else {}


def with_exports(
    env: Env, meta: Mapping[str, Any], placeholders: Placeholders, host: Target, target: Target
) -> Env:
    """``env`` completed with the variables, libraries and tags that ``meta`` gives it."""
    customize = meta.get("customize", {})
    placeholders = placeholders.plus(prefix=env.path, full_path=env.full_path, version=env.version)
    env = replace(
        env,
        tags=list(dict.fromkeys([*env.tags, *automatic_tags(env.version, host, target)])),
        priority=customize.get("sort", 0),
        toolchain=meta.get("toolchain", ""),
        libraries=as_list(meta.get("libraries", list(libraries_of(meta.get("build", {}))))),
        link_flags=placeholders.flags(meta.get("link_flags", ())),
        # Not CK 2's target_os_uoa: in a shared home, its `show env` dies of an os that it lacks.
        # Without that key it also never chooses one of our envs.
        setup={
            "target_os_uid": target.uid,
            "target_os_bits": str(target.bits),
            "version": env.version,
            "version_split": list(parse_version(env.version)),
        },
    )
    stem = customize.get("env_prefix") or "CK_ENV_" + re.sub(r"[^A-Z0-9]", "_", env.name.upper())
    folders = {stem: env.path}
    if env.libraries:
        folders |= {f"{stem}_INCLUDE": env.include_folder, f"{stem}_LIB": env.library_folder}
    variables = {name: str(folder) for name, folder in folders.items()}
    variables |= placeholders.mapping(meta.get("env"))
    check_variable_names(variables)
    return replace(env, variables=variables)
