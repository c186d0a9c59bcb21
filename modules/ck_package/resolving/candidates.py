"""What could meet a need, best first.

1. A tool that a variable such as ``CC`` names.
2. What the user installed, what was detected before, and what can be detected now: by
   ``customize.sort``, then the highest version, then the one asked for last.
3. Packages: by ``customize.sort``, then the highest version, then lookup order. One with a
   licence to accept is never among them.

For a compiler, those that ck can drive or that it ships go through all three before any other.

An installed package stands for its options, not its files. It is planned again, and so rebuilt
if its recipe has changed or the plan uses another compiler.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from ck import Cid, CkError, Context, Entry, TagQuery, as_flag
from ck_package.envs.env import Env, automatic_tags, is_declared_tag
from ck_package.envs.registry import Registry, is_intact
from ck_package.recipes.needs import Need
from ck_package.recipes.recipe import Recipe, offered_tags
from ck_package.recipes.versions import parse_version
from ck_package.resolving.detection import Detector, detector_for, unshadowed
from ck_platform import Target

Candidate = Env | Recipe


class Candidates:
    def __init__(self, context: Context, registry: Registry, host: Target) -> None:
        self._context = context
        self._registry = registry
        self._host = host
        self._entries = cache(lambda kind: list(context.store.search(Cid(module=kind), TagQuery())))
        self._detectors: dict[tuple[str, str], Detector | None] = {}

    def ranked(self, need: Need, target: Target, notes: list[str]) -> Iterator[Candidate]:
        """Yield the candidates for a need, probing only as needed. Misses go to ``notes``."""
        if not need.is_compiler:
            yield from self._ranked(need, target, notes, lambda _: True)
            return
        yield from self._ranked(need, target, notes, _is_preferred_compiler)
        more: list[str] = []
        yield from self._ranked(need, target, more, _is_fallback_compiler)
        notes += [note for note in more if not note.startswith("no ")]

    def _ranked(
        self, need: Need, target: Target, notes: list[str], among: Callable[[Entry | Env], bool]
    ) -> Iterator[Candidate]:
        softs = self._softs_for(need, target)
        detectors = list(self._detectors_for(filter(among, softs), target))
        yield from self._matching(need, self._from_variables(need, detectors), notes)
        envs = self._registry.envs.values()
        known = [env for env in envs if among(env) and self._is_offered(env, need, target)]
        priorities = {env.priority for env in known} | {_priority(d.soft.meta) for d in detectors}
        if not any(need.tags.accepts(env.tags) for env in known):
            notes.append(f"no env for {target.name} has these tags")
        for priority in sorted(priorities, reverse=True):
            equals = [env for env in known if env.priority == priority]
            yield from (self.recipe_of(env, need) for env in self._matching(need, equals, notes))
            for detector in (d for d in detectors if _priority(d.soft.meta) == priority):
                yield from self._detected(detector, need, known, notes)
        if need.detects and not softs:
            notes.append(f"no soft with these tags can be detected for {target.name}")
        yield from self._recipes(filter(among, self._entries("package")), need, target, notes)

    def recipe_of(self, env: Env, need: Need) -> Candidate:
        """The recipe that an installed env came from, or the env itself if there is none."""
        package = self._package(env.package_uid) if env.package_uid else None
        if not (package and env.origin):
            return env
        chosen = env.origin.variations
        others = [name for name in package.meta.get("variations", ()) if name not in chosen]
        declared = package.meta.get("params", ())
        params = {name: value for name, value in env.origin.params.items() if name in declared}
        tags, variables = TagQuery(tuple(chosen), tuple(others)), env.origin.variables
        given = {**variables, **need.variables}, {**params, **need.params}
        return Recipe.choose(self._context, package, tags, *given)

    def _detected(
        self, detector: Detector, need: Need, known: list[Env], notes: list[str]
    ) -> Iterator[Env]:
        seen = False
        for found in detector.rounds():
            seen = seen or bool(found)
            yield from self._matching(need, (env for env in found if env not in known), notes)
        if not seen:
            notes.append(f"soft:{detector.soft.name} {detector.account()}")

    def _from_variables(self, need: Need, detectors: list[Detector]) -> list[Env]:
        """The tools that variables name, marked so as not to be offered once those are unset."""
        found = [
            replace(env, origin=replace(env.origin, variables=detector.settings()))
            for detector in detectors
            for env in detector.chosen_by_variables()
            if env.origin
        ]
        for name, value in (item for d in detectors if not found for item in d.settings().items()):
            self._context.store.warn(f"ignoring {name}={value}: it is not a known {need.tags}")
        cxx, cc = (os.environ.get(name, "").split() for name in ("CXX", "CC"))
        is_implied = cc and {word for word in cxx if word[0] == "-"}.issubset(cc)
        if cxx and not is_implied and any("CC" in d.rules.get("variables", ()) for d in detectors):
            cause = "ck takes the C++ compiler that goes with CC, and the flags in CC"
            self._context.store.warn(f"ignoring CXX={' '.join(cxx)}: {cause}")
        return found

    def _package(self, uid: str) -> Entry | None:
        return next(self._context.store.entries(Cid(module="package", entry=uid)), None)

    def _is_offered(self, env: Env, need: Need, target: Target) -> bool:
        if env.origin is None:
            return env.serves(target.key) and is_intact(env)
        if (env.package_uid or env.origin.variables) and not env.origin.requested_at:
            return False
        wanted = self._host if need.is_compiler and env.toolchain else target
        # An install for the target's own libc still says which options the user wants.
        keys = (wanted.key, wanted.name) if env.package_uid else (wanted.key,)
        # A request for a package outlives its files, as when the home is moved.
        return env.origin.target in keys and bool(
            is_intact(env) or (env.package_uid and self._package(env.package_uid))
        )

    def _softs_for(self, need: Need, target: Target) -> list[Entry]:
        if not (need.detects and (need.is_compiler or target == self._host)):
            return []
        fixed = TagQuery(tuple(filter(is_declared_tag, need.tags.required)), need.tags.excluded)
        return [
            soft
            for soft in unshadowed(
                soft for soft in self._entries("soft") if fixed.accepts(soft.tags)
            )
            if as_flag(soft.meta.get("auto_detect", "detect" in soft.meta))
            if target.has_any_tag(soft.meta.get("only_for_target_os_tags"))
        ]

    def _detectors_for(self, softs: Iterable[Entry], target: Target) -> Iterator[Detector]:
        for soft in softs:
            key = soft.uid, "" if "detect" in soft.meta else target.key
            if key not in self._detectors:
                self._detectors[key] = detector_for(self._context, soft, self._host, target)
            if detector := self._detectors[key]:
                yield detector

    def _matching(self, need: Need, envs: Iterable[Env], notes: list[str]) -> Iterator[Env]:
        for env in sorted(envs, key=preference, reverse=True):
            if need.accepts(env.tags, env.version):
                yield env
            elif need.tags.accepts(env.tags):
                notes.append(f"{env} at {env.full_path or env.path} is not {need.versions}")

    def _recipes(
        self, packages: Iterable[Entry], need: Need, target: Target, notes: list[str]
    ) -> list[Recipe]:
        declared = TagQuery(tuple(filter(is_declared_tag, need.tags.required)))
        offering = [entry for entry in packages if declared.accepts(offered_tags(entry))]
        if not offering:
            repos = ", ".join(repo.name for repo in self._context.store.repos)
            notes.append(f"no package in the repos {repos} has these tags")
        recipes = []
        for entry in offering:
            if "license" in entry.meta:
                notes.append(f"{entry} has a licence to accept: ck install package:{entry.name}")
                continue
            try:
                recipe = Recipe.choose(self._context, entry, need.tags, need.variables, need.params)
            except CkError as error:
                self._context.store.warn(f"skipping {entry}: {error.message}")
                notes.append(error.message)
                continue
            tags = [*recipe.tags, *automatic_tags(recipe.version, self._host, target)]
            if need.accepts(tags, recipe.version):
                recipes.append(recipe)
            else:
                notes.append(f"{recipe} {recipe.version} has the wrong version or tags")
        recipes.sort(key=lambda r: (_priority(r.meta), parse_version(r.version)), reverse=True)
        return recipes


def preference(env: Env) -> tuple[object, ...]:
    """A sort key by which the preferred env is the greatest."""
    return env.priority, parse_version(env.version), env.origin.requested_at if env.origin else 0


def _is_preferred_compiler(compiler: Entry | Env) -> bool:
    if isinstance(compiler, Env):
        return bool(compiler.origin) and (bool(compiler.toolchain) or compiler.paths is None)
    return compiler.repo.read_only or not compiler.meta.keys().isdisjoint(("toolchain", "detect"))


def _is_fallback_compiler(compiler: Entry | Env) -> bool:
    """Whether to try it last. A C compiler that ck may not drive installs only by name."""
    is_package = isinstance(compiler, Entry) and compiler.module.name == "package"
    return not (_is_preferred_compiler(compiler) or (is_package and "lang-c" in compiler.tags))


def _priority(meta: dict[str, Any]) -> float:
    return float(meta.get("customize", {}).get("sort", 0))
