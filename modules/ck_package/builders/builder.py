"""One planned install: a recipe with its target and dependencies settled."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ck import CkError
from ck_package.envs.env import Env, Origin
from ck_package.envs.exports import with_exports
from ck_package.envs.fingerprints import choose_uid
from ck_package.envs.registry import FINISHED, Registry
from ck_package.recipes.hashing import digest
from ck_package.recipes.placeholders import Placeholders
from ck_package.recipes.recipe import Recipe
from ck_package.sources.source import moving_commits
from ck_package.steps import Step
from ck_package.toolchains import cross
from ck_package.toolchains.toolchain import Toolchain, with_compiler_variables
from ck_platform import Target

# Every identity has held this, and without it all that is installed would be built again.
_ALWAYS_HASHED: dict[str, object] = {"cuda_compute_capabilities": []}


@dataclass(frozen=True)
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
        return cross.shared_libraries(self.linked)

    def build_variables(self, host: Target, target: Target) -> dict[str, str]:
        """The environment in which to build with them."""
        return cross.build_variables(self.every, host, target)

    def checking_steps(self, binary: Path) -> list[Step]:
        """After a cross-build, the step that checks that a program will load on its target."""
        return cross.checking_steps(self.toolchain, binary, self.linked)


class Builder(ABC):
    """A build system. Its steps run in ``build.sources`` and must fill ``build.prefix``."""

    name: ClassVar[str]
    needs_compiler: ClassVar[bool] = False

    def identity(self) -> object:
        """Whatever else, outside the recipe and its dependencies, can change the result."""
        return None

    def fetch(self, build: Build) -> list[Path]:
        """Download now what the steps would, as files or folders of the download cache."""
        return []

    def variables(self, build: Build) -> Mapping[str, str]:
        """What its steps see besides the variables of the dependencies and of every build."""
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

    @abstractmethod
    def steps(self, build: Build) -> list[Step]:
        """Called before anything is fetched, to check and print the plan, and again after."""


@dataclass(frozen=True)
class Build:
    registry: Registry
    recipe: Recipe
    builder: Builder
    host: Target
    target: Target
    deps: Dependencies

    @cached_property
    def uid(self) -> str:
        """Its identity. A change to a file that it read outside the recipe gives it another."""
        recipe, toolchain = self.recipe, self.deps.toolchain
        values = {**recipe.placeholders.values, **_ALWAYS_HASHED, **self.deps.language_values}
        options = [recipe.variations, values, recipe.placeholders.variables]
        tools = [toolchain.identity if toolchain else None, self.builder.identity()]
        parts = [recipe.entry.uid, recipe.stamp, options, self.target.key, self.deps.uids, tools]
        commits = moving_commits(self.registry.context, recipe)
        return choose_uid(digest(*parts, *commits), self.registry.prefixes, FINISHED)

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
        return replace(self.deps.require_toolchain(self.recipe.entry), work=self.work)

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
    """A name that people can read, that build tools accept, and that ends in the identity."""
    return f"{re.sub(r'[^A-Za-z0-9._-]+', '_', label)[:100].lstrip('.')}-{identity}"
