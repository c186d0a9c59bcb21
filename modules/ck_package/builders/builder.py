"""One planned install, its dependencies, and the interface of a build system."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ck import CkError, as_list
from ck_package.envs.env import Env, Origin, activated, with_exports
from ck_package.envs.fingerprints import choose_uid
from ck_package.envs.registry import FINISHED, Registry
from ck_package.recipes.hashing import digest
from ck_package.recipes.placeholders import Placeholders
from ck_package.recipes.recipe import Recipe
from ck_package.steps import Step, base_variables
from ck_package.toolchains.toolchain import (
    SEARCH_VARIABLES,
    AddedFlags,
    Toolchain,
    with_compiler_variables,
)
from ck_platform import Target

# Every identity has held this, and without it all that is installed would be built again.
_ALWAYS_HASHED: dict[str, object] = {"cuda_compute_capabilities": []}
_LIBRARY_PATHS = ("PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH")
_HOST_ONLY = (
    *SEARCH_VARIABLES,
    *_LIBRARY_PATHS,
    *("CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "CMAKE_TOOLCHAIN_FILE", "LD_RUN_PATH"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Dependencies:
    """Resolved needs. In the lists, each env comes after its own dependencies."""

    direct: dict[str, Env]
    every: list[Env]
    included: list[Env]
    linked: list[Env]
    toolchain: Toolchain | None
    language_values: Mapping[str, object] = field(default_factory=dict)

    def require_toolchain(self, owner: object) -> Toolchain:
        if self.toolchain is None:
            raise CkError(f"{owner}: none of its dependencies is a C compiler for the target")
        return self.toolchain

    @property
    def capabilities(self) -> tuple[str, ...]:
        """The GPU architectures to build for, as ck 3.0.0 offered them to builders."""
        return tuple(as_list(self.language_values.get("cuda_compute_capabilities")))

    @property
    def uids(self) -> dict[str, str]:
        return {name: env.uid for name, env in self.direct.items()}

    @property
    def variables(self) -> dict[str, str]:
        """Their variables, and over those the compiler's as they are for the target."""
        variables = {name: value for env in self.every for name, value in env.variables.items()}
        return variables | (self.toolchain.variables() if self.toolchain else {})

    @property
    def values(self) -> dict[str, object]:
        """The placeholders that they give."""
        values = dict(self.language_values)
        for name, env in self.direct.items():
            values[f"deps.{name}"] = env.path
            values[f"deps.{name}.version"] = env.version
            values[f"deps.{name}.series"] = ".".join(env.version.split(".")[:2])
        return values

    @property
    def shared_libraries(self) -> list[Path]:
        """The shared libraries that the linked packages installed."""
        folders = [
            folder for env in self.linked if env.package_uid for folder in env.library_folders
        ]
        return sorted(path for f in folders for name in ("*.so", "*.so.*") for path in f.glob(name))

    def build_variables(self, host: Target, target: Target) -> dict[str, str]:
        """A build's environment: it finds tools on the host, and libraries for the target."""
        if target.name == host.name:
            return activated(self.every, base_variables())
        libraries = [env for env in self.every if env.target == target.key]
        variables = activated((env for env in self.every if env not in libraries), base_variables())
        variables = {name: value for name, value in variables.items() if name not in _HOST_ONLY}
        for env in libraries:
            variables |= env.variables
        found = activated(libraries, {})
        variables |= {name: found[name] for name in _LIBRARY_PATHS if name in found}
        # This replaces pkg-config's built-in folders, which are the host's.
        return variables | {"PKG_CONFIG_LIBDIR": found.get("PKG_CONFIG_PATH", os.devnull)}

    def checking_steps(self, made: Path) -> list[Step]:
        """After a cross-build, the step that checks that a binary, or a folder's, will load."""
        if not ((toolchain := self.toolchain) and toolchain.is_cross):
            return []

        def check() -> None:
            from ck_package.toolchains.elf import check_binaries

            files = [path for path in (made, *sorted(made.rglob("*"))) if path.is_file()]
            shipped = [*self.shared_libraries, *files]
            real = [path for path in files if not path.is_symlink()]
            check_binaries(real, toolchain.target, shipped, toolchain.system_libraries())

        return [Step("inspect", task=check, description=f"the ELF code in {made}")]


class Builder(ABC):
    """A build system. Its steps run in ``build.sources`` and must fill ``build.prefix``.

    For a program ``build.installs`` is false, and the steps need only fill ``output``.
    """

    name: ClassVar[str]
    needs_compiler: ClassVar[bool] = False
    keys: ClassVar[tuple[str, ...] | None] = None
    """The keys of ``build`` that it reads besides ``system``, if others are to be refused."""
    knows_headers: ClassVar[bool] = True
    """Whether it can be trusted to compile again all that a changed file reaches."""

    def identity(self) -> object:
        """Whatever else, outside the recipe and its dependencies, can change the result."""
        return None

    def fetch(self, build: Build) -> list[Path]:
        """Download now what the steps would, as files or folders of the download cache."""
        return []

    def variables(self, build: Build) -> Mapping[str, str]:
        """The variables for its steps, besides the dependencies' and those of every build."""
        return build.recipe.placeholders.variables

    def planned(self, build: Build, env: Env) -> Env:
        """``env`` completed with what the recipe gives its users, as far as a plan can tell."""
        meta = build.recipe.meta
        if main_file := build.placeholders.fill(meta.get("end_full_path_universal")):
            env = replace(env, full_path=str(build.prefix / main_file))
        return with_exports(env, meta, build.placeholders, build.host, build.target)

    def finished(self, build: Build) -> Env:
        """Check what the steps made, and return its env."""
        if build.env.full_path and not Path(build.env.full_path).exists():
            raise CkError(f"the build did not make {build.env.full_path}")
        return build.env

    def product(self, build: Build) -> Path:
        """The folder in which all code must suit the target."""
        return build.prefix

    def output(self, build: Build) -> Path:
        """The folder in which a program's executables are: its ``$#build_path#$``."""
        return build.prefix

    def can_update(self, changed: Collection[str]) -> bool:
        """Whether its steps, run again after these sources changed, give what a new build would."""
        return False

    def added_flags(self, build: Build) -> AddedFlags | None:
        """The flags that the compilers it is given add to its own."""
        return build.flags

    @abstractmethod
    def steps(self, build: Build) -> list[Step]:
        """The build's steps. Called before anything is fetched, for the plan, and again after."""


@dataclass(frozen=True, eq=False, repr=False)
class Build:
    """One planned install: a recipe with its target and resolved dependencies."""

    registry: Registry
    recipe: Recipe
    builder: Builder
    host: Target
    target: Target
    deps: Dependencies

    installs: ClassVar[bool] = True

    @property
    def is_static(self) -> bool:
        """Whether it is a program that must be linked with no shared library."""
        return False

    @property
    def flags(self) -> AddedFlags | None:
        """A program's flags, which are to win over its build system's."""
        return None

    @property
    def search_flags(self) -> AddedFlags:
        """The flags by which a compiler finds the dependencies."""
        toolchain, envs = self.deps.require_toolchain(self.recipe.entry), self.deps.included
        folders = [str(folder) for env in envs for folder in env.library_folders]
        linking = [f"-L{folder}" for folder in folders]
        for folder in folders if self.target.key == self.host.key else ():
            linking += ["-Xlinker", "-rpath", "-Xlinker", folder]
        return AddedFlags(toolchain.include_flags(envs), linking)

    @cached_property
    def uid(self) -> str:
        """A hash of its inputs, which include the files that it read outside the recipe."""
        recipe, toolchain = self.recipe, self.deps.toolchain
        values = {**recipe.placeholders.values, **_ALWAYS_HASHED, **self.deps.language_values}
        options = [recipe.variations, values, recipe.placeholders.variables]
        tools = [toolchain.identity if toolchain else None, self.builder.identity()]
        parts = [recipe.entry.uid, recipe.stamp, options, self.target.key, self.deps.uids, tools]
        if "source" in recipe.meta:
            from ck_package.sources.source import resolved_commits

            parts += resolved_commits(self.registry.context, recipe)
        return choose_uid(digest(*parts), self.registry.prefixes, FINISHED)

    @property
    def prefix(self) -> Path:
        parts = filter(None, (self.recipe.entry.name, self.recipe.version, self.target.name))
        return self.registry.prefixes / folder_name("-".join(parts), self.uid)

    @property
    def work(self) -> Path:
        """Scratch space, kept after a failure and deleted after a success."""
        return self.registry.work / self.prefix.name

    @property
    def sources(self) -> Path:
        return self.work / "src"

    @property
    def settings(self) -> Mapping[str, Any]:
        """The recipe's ``build`` object."""
        return dict(self.recipe.meta.get("build", {}))

    @property
    def toolchain(self) -> Toolchain:
        toolchain = self.deps.require_toolchain(self.recipe.entry)
        return replace(toolchain, work=self.work, added=self.builder.added_flags(self))

    @property
    def placeholders(self) -> Placeholders:
        own = self.recipe.placeholders
        values = {**own.values, **self.deps.values, "prefix": self.prefix, "source": self.sources}
        return Placeholders(own.owner, values, {**self.deps.variables, **own.variables})

    @cached_property
    def env(self) -> Env:
        recipe, compiler = self.recipe, self.deps.toolchain and self.deps.toolchain.compiler
        given = (recipe.variations, recipe.given_variables, recipe.given_params)
        env = Env(
            uid=self.uid,
            name=recipe.entry.name,
            version=recipe.version,
            tags=[*recipe.tags, *([f"compiled-by-{compiler.toolchain}"] if compiler else [])],
            path=self.prefix,
            origin=Origin(self.target.key, recipe.stamp, *given),
            package_uid=recipe.entry.uid,
            deps=self.deps.uids,
        )
        env = self.builder.planned(self, env)
        return with_compiler_variables(self.registry.context, env, self.host)


def folder_name(label: str, identity: str) -> str:
    """A readable folder name that build tools accept and that ends in the identity."""
    return f"{re.sub(r'[^A-Za-z0-9._-]+', '_', label)[:100].lstrip('.')}-{identity}"
