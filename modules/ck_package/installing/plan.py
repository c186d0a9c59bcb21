"""The plan of a command: describing it for a dry run, and carrying it out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ck import CkError, Reporter
from ck_package.builders.builder import Build
from ck_package.envs.env import Env
from ck_package.envs.registry import Registry
from ck_package.recipes.hashing import payload
from ck_package.recipes.recipe import Recipe


@dataclass(frozen=True, repr=False)
class PlanItem:
    """One line of a dry run. ``action`` is ``use``, ``build`` or ``run``."""

    action: str
    name: str
    origin: str
    path: str
    commands: list[str]

    def lines(self) -> Iterator[str]:
        yield f"{self.action} {self.name} from {self.origin}"
        yield f"    {'at' if self.action == 'use' else 'in'} {self.path}"
        yield from (f"    {command}" for command in self.commands)


class Plan(NamedTuple):
    """The envs that a command needs, in order, and the build of each that is a package's."""

    registry: Registry
    envs: list[Env]
    builds: Mapping[str, Build]

    def describe(self) -> list[PlanItem]:
        """List what would be done. Raises if a tool or file that a step needs is missing."""
        return [self._describe(env) for env in self.envs]

    @contextlib.contextmanager
    def carried_out(self, accept_license: bool = False) -> Iterator[list[Env]]:
        """Make what is missing and keep it all from being removed. Gives the envs it built."""
        with self.registry.using(env.uid for env in self.envs):
            if missing := [env.uid for env in self.envs if not self.registry.usable(env.uid)]:
                self.describe()
            for uid in (uid for uid in missing if uid in self.builds and not accept_license):
                _require_acceptance(self.registry.context.reporter, self.builds[uid].recipe)
            yield [env for env in self.envs if self._provide(env)]

    def downloads(self) -> list[dict[str, Path]]:
        """Fetch all that its builds would. Gives each one's files by their place in a repo."""
        from ck_package.sources.source import CARRIED_DOWNLOADS, read_sources

        fetched = []
        for build in (self.builds[env.uid] for env in self.envs if env.uid in self.builds):
            fetched += [each.fetch(self.registry.context) for each in read_sources(build.recipe)]
            fetched += build.builder.fetch(build)
        found = [(path.parent, payload(path) if path.is_dir() else [path]) for path in fetched]
        return [{f"{CARRIED_DOWNLOADS}/{f.relative_to(top)}": f for f in fs} for top, fs in found]

    def _provide(self, env: Env) -> bool:
        if made := self.registry.usable(env.uid):
            if env.uid in self.builds:  # perhaps by another process, since the plan was made
                env.settle(made)
            return False
        if not env.origin:
            raise CkError(f"{env} (env {env.uid}) is gone from {env.full_path or env.path}")
        if env.uid in self.builds:
            from ck_package.installing.installer import install

            return install(self.builds[env.uid])
        self.registry.context.reporter.note(f"Detected {env} at {env.full_path}")
        self.registry.register(env)
        return False

    def _describe(self, env: Env) -> PlanItem:
        from ck_package.installing.installer import build_steps, source_steps

        build = self.builds.get(env.uid)
        if build is None:
            origin = "this machine" if env.soft_uid else "a package that is gone"
            origin = origin if env.origin else f"env:{env.uid}"
            return PlanItem("use", str(env), origin, env.full_path or str(env.path), [])
        if self.registry.usable(env.uid):
            return PlanItem("use", str(env), str(build.recipe.entry), str(env.path), [])
        steps = [*source_steps(build), *build_steps(build)]
        commands = [line for step in steps for line in step.lines()]
        name = f"{env} for {build.target.name}"
        return PlanItem("build", name, str(build.recipe.entry), str(env.path), commands)


def _require_acceptance(reporter: Reporter, recipe: Recipe) -> None:
    """Ask the user to accept a recipe's ``license``, if any. No answer is a refusal."""
    if terms := recipe.meta.get("license"):
        statement = f"{recipe} is under the {terms['name']} ({terms['url']})"
        if not reporter.confirm(f"{statement}. Do you accept it?"):
            hint = f"read it, then: ck install {recipe} --accept_license"
            raise CkError(f"{statement}, which you have not accepted", hint=hint)
