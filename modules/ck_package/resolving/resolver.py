"""Resolving dependencies into a complete plan, before anything is fetched or built."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ck import CkError, Context, NotFound, TagQuery, as_text, did_you_mean
from ck_package.builders.builder import Build, Dependencies
from ck_package.envs.env import Env, with_dependencies
from ck_package.envs.registry import Registry
from ck_package.installing.plan import Plan
from ck_package.recipes.needs import Need, read_needs, with_compiler
from ck_package.recipes.placeholders import Placeholders
from ck_package.recipes.recipe import Recipe
from ck_package.resolving.candidates import Candidate, Candidates
from ck_package.toolchains.toolchain import Language, Toolchain, toolchain_for
from ck_platform import Target, host_target

Chain = tuple[str, ...]


class Unsuitable(NotFound):
    """A candidate does not fit, though another may."""


@dataclass(eq=False, repr=False)
class Scope:
    """The target, compiler and libraries shared by all that is linked together.

    A program's ``target`` gains a ``libc`` if its compiler has to bring one.
    """

    target: Target
    toolchain: Toolchain | None = None
    chosen: list[Env] = field(default_factory=list)
    is_program: bool = False
    static: bool = False


class Resolver:
    """Chooses an env for each dependency. ``pins`` holds the user's ``--deps.KEY=VALUE``.

    Under a need's name that is an env's UID, or tags to add. ``NAME.PARAM`` and ``NAME.env.X`` are
    options of the package that meets it.
    """

    def __init__(self, context: Context, pins: Mapping[str, str] | None = None) -> None:
        self.context = context
        self.host = host_target(context)
        self.registry = Registry(context)
        self._pins = dict(pins or {})
        self._need_names: set[str] = set()
        self._candidates = Candidates(context, self.registry, self.host)
        self._envs: dict[str, Env] = {}
        self._builds: dict[str, Build] = {}
        self._rejected_compilers: dict[str, list[str]] = {}

    def plan(self, roots: Iterable[Env]) -> Plan:
        """The plan that provides ``roots``. Refuses any pin that no dependency has used."""
        for name in self._pins:
            if any(f"{name}.".startswith(f"{known}.") for known in self._need_names):
                continue
            known = f"the dependencies are: {', '.join(sorted(self._need_names)) or 'none'}"
            hint = did_you_mean(name, self._need_names) or known
            raise CkError(f"--deps.{name}: there is no such dependency", hint=hint)
        return self.partial_plan(roots)

    def partial_plan(self, roots: Iterable[Env]) -> Plan:
        """The plan that provides ``roots``, while other needs may still be unresolved."""
        envs = with_dependencies(roots, self.registry.envs | self._envs)
        return Plan(self.registry, envs, self._builds)

    def dependencies(
        self, deps: Mapping[str, Any], placeholders: Placeholders, scope: Scope, chain: Chain
    ) -> Dependencies:
        """Resolve a ``deps`` object. ``chain`` names its owner last, after those who need that."""
        direct, libraries, compiles = {}, {}, False
        for need in read_needs(self.context, deps, placeholders, self.host, scope.target):
            env = self._resolve(need, Scope(self.host) if need.for_host else scope, chain)
            direct[need.name] = env
            if env.toolchain:
                compiles = compiles or not need.for_host
            elif not need.for_host:
                libraries[env.uid] = need.linked
        known = self.registry.envs | self._envs

        def libraries_under(uids: Iterable[str]) -> list[Env]:
            found = with_dependencies((known[uid] for uid in uids), known)
            own = (env for env in found if env.serves(scope.target.key))
            return [env for env in own if not env.toolchain]

        resolved = Dependencies(
            direct=direct,
            every=with_dependencies(direct.values(), known),
            included=libraries_under(libraries),
            linked=libraries_under(uid for uid, linked in libraries.items() if linked),
            toolchain=scope.toolchain if compiles else None,
        )
        return self._with_languages(resolved, placeholders) if direct else resolved

    def install(self, recipe: Recipe, scope: Scope, chain: Chain = ()) -> Env:
        """Plan a package and all that it needs, and return the env that it is or will be."""
        link = f"{recipe.entry}" + f" for {scope.target.name}" * (scope.target != self.host)
        if link in chain:
            raise CkError(f"dependency cycle: {' -> '.join((*chain, link))}")
        check_platform(recipe.entry, recipe.meta, self.host, scope.target)
        builder = recipe.builder(self.context)
        deps = recipe.meta.get("deps", {})
        deps = with_compiler(deps) if builder.needs_compiler else deps
        resolved = self.dependencies(deps, recipe.placeholders, scope, (*chain, link))
        build = Build(self.registry, recipe, builder, self.host, scope.target, resolved)
        build = self._builds.get(build.uid, build)
        env = self.registry.usable(build.uid) or build.env
        self._envs[env.uid], self._builds[env.uid] = env, build
        return env

    def _resolve(self, need: Need, scope: Scope, chain: Chain) -> Env:
        self._need_names.add(need.name)
        options = _under(need.name, self._pins)
        need = need._replace(
            variables={**need.variables, **_under("env", options)},
            params={**need.params, **{k: v for k, v in options.items() if k[:4] != "env."}},
        )
        pin = self._pins.get(need.name, "")
        pinned = self.registry.usable(pin)
        if pin and not pinned:
            extra = TagQuery.parse(pin)
            required, excluded = (
                need.tags.required + extra.required,
                need.tags.excluded + extra.excluded,
            )
            need = need._replace(tags=TagQuery(required, excluded))
        for env in scope.chosen:
            if _satisfies(env, need):
                return env
        if pinned and not need.accepts(pinned.tags, pinned.version):
            raise CkError(f"--deps.{need.name}={pinned.uid} is {pinned}, which does not fit {need}")
        notes: list[str] = []
        hints = []
        ranked = self._candidates.ranked(need, scope.target, notes)
        for candidate in [self._candidates.recipe_of(pinned, need)] if pinned else ranked:
            try:
                return self._take(candidate, need, scope, chain)
            except Unsuitable as error:
                notes.append(error.message)
                hints.append(error.hint)
        reasons = "".join(
            "\n  - " + note.replace("\n", "\n    ") for note in _without_repeats(notes)
        )
        message = f"{' -> '.join(chain)} needs {need}, which nothing provides:{reasons}"
        raise Unsuitable(message, hint=need.hint or next(filter(None, hints), ""))

    def _with_languages(self, deps: Dependencies, own: Placeholders) -> Dependencies:
        """``deps`` with a compiler for each further language that they or the parameters name."""
        plugins, cache = self.context.plugins, self.context.home.cache
        tagged = {tag: env for env in reversed(deps.direct.values()) for tag in env.tags}
        named = {f"lang-{name.partition('_')[0]}" for name, value in own.values.items() if value}
        wanted = {tag for tag in (*tagged, *named) if tag.startswith("lang-")}
        recipe, languages = replace(own, variables=deps.variables), []
        for name in sorted(wanted.intersection(plugins.names("ck_toolchains"))):
            kind: type[Language] = plugins.find("ck_toolchains", name, "language")
            compiler = tagged.get(name)
            if found := kind.for_build(compiler, deps.toolchain, recipe, self._detected, cache):
                languages.append(found)
        toolchain = deps.toolchain and replace(deps.toolchain, languages=tuple(languages))
        values = {name: value for each in languages for name, value in each.values.items()}
        return replace(deps, toolchain=toolchain, language_values=values)

    def _detected(self, tags: str) -> Iterator[Env]:
        """The tools of this machine that have ``tags``, best first."""
        found = self._candidates.ranked(Need("", TagQuery.parse(tags)), self.host, [])
        return (candidate for candidate in found if isinstance(candidate, Env))

    def _take(self, candidate: Candidate, need: Need, scope: Scope, chain: Chain) -> Env:
        """Adopt a candidate, leaving ``scope`` as it was if that proves unsuitable."""
        trial = replace(scope, chosen=list(scope.chosen))
        if isinstance(candidate, Recipe):
            is_compiler = "toolchain" in candidate.meta
            env = self.install(candidate, Scope(self.host) if is_compiler else trial, chain)
        else:
            env = self._envs.setdefault(candidate.uid, self.registry.adopted(candidate))
            if _under(need.name, self._pins):
                raise Unsuitable(f"{env} is not built by ck, so it takes no options")
            if not env.toolchain and not env.serves(scope.target.key):
                raise Unsuitable(f"{env} is for {env.target}, not {scope.target.key}")
        if env.toolchain and need.is_compiler:
            self._use_compiler(env, need, trial)
        for other in trial.chosen:
            if other.uid != env.uid and not set(other.libraries).isdisjoint(env.libraries):
                raise Unsuitable(
                    f"{env} would be linked beside {other}, which the plan already uses; "
                    f"choose one for all with --deps.{need.name}=v{env.version}"
                )
        scope.target, scope.toolchain = trial.target, trial.toolchain
        scope.chosen = [*trial.chosen, env]
        return env

    def _use_compiler(self, env: Env, need: Need, scope: Scope) -> None:
        toolchain = toolchain_for(self.context, env, self.host, scope.target)
        if objection := toolchain.objection():
            reason = f"{env} cannot build for {scope.target.name}: {objection}"
            if toolchain.made_for == scope.target.system:
                self._rejected_compilers.setdefault(scope.target.name, []).append(reason)
            raise Unsuitable(reason)
        if scope.toolchain:
            raise Unsuitable(
                f"{env} would be linked with code from {scope.toolchain.compiler}; "
                f"use it throughout with --deps.{need.name}={need.tags}"
            )
        for reason in (
            self._rejected_compilers.get(scope.target.name, ()) if toolchain.limits() else ()
        ):
            self.context.store.warn(f"using {env}, because {reason}")
        scope.toolchain = toolchain.for_program(scope.static) if scope.is_program else toolchain
        scope.target = scope.toolchain.target


def check_platform(owner: object, meta: Mapping[str, Any], host: Target, target: Target) -> None:
    """Raise ``Unsuitable`` unless a meta's ``only_for_*_os_tags`` admit the host and target."""
    for role, platform in (("host", host), ("target", target)):
        tags = meta.get(f"only_for_{role}_os_tags")
        if not platform.has_any_tag(tags):
            wanted = f"a {role} tagged {TagQuery.parse(tags)}"
            raise Unsuitable(f"{owner} needs {wanted}, which {platform.name} is not")


def _without_repeats(notes: Iterable[str]) -> Iterator[str]:
    """The notes, with details that several versions of a package share given once."""
    seen = set()
    for note in dict.fromkeys(notes):
        heading, _, details = note.partition("\n")
        yield f"{heading} as above" if details and details in seen else note
        seen.add(details)


def _under(prefix: str, values: Mapping[str, str]) -> dict[str, str]:
    return {k[len(prefix) + 1 :]: v for k, v in values.items() if k.startswith(f"{prefix}.")}


def _satisfies(env: Env, need: Need) -> bool:
    given = {**env.origin.variables, **env.origin.params} if env.origin else {}
    wanted = {**need.variables, **need.params}
    same_options = all(as_text(given.get(name)) == value for name, value in wanted.items())
    return same_options and need.accepts(env.tags, env.version)
