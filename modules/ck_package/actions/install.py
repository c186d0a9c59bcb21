"""``ck install`` and ``ck uninstall``."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Entry, NotFound, TagQuery, action, did_you_mean
from ck_package.envs.env import Env, with_dependencies
from ck_package.envs.fingerprints import have_same_key
from ck_package.envs.registry import Registry
from ck_package.installing.plan import PlanItem
from ck_package.recipes.parameters import declared_options
from ck_package.recipes.recipe import Recipe, offered_tags
from ck_package.recipes.versions import parse_version
from ck_package.resolving.resolver import Resolver, Scope
from ck_platform import find_target


@dataclass(frozen=True)
class Installed:
    env_data_uid: str
    path: Path
    cached: bool
    plan: list[PlanItem] = field(default_factory=list)
    _name: str = ""

    def view(self) -> Iterator[str]:
        yield from (line for item in self.plan for line in item.lines())
        if not self.plan:
            verb = "Already installed:" if self.cached else "Installed"
            yield f"{verb} {self._name} in {self.path} (env {self.env_data_uid})"


@dataclass(frozen=True)
class Uninstalled:
    removed: list[str]
    _names: list[str]

    def view(self) -> Iterator[str]:
        yield from [f"Removed {name}" for name in self._names] or ["Nothing to remove"]


@action(
    "install",
    module="package",
    parameters=declared_options,
    each=True,
    reserved=("target", "rebuild", "reinstall", "install_path", "force"),
    featured=5,
)
def install(
    context: Context,
    cid: Cid,
    *,
    target_os: str = "",
    tags: Sequence[str] = (),
    env: Mapping[str, str] | None = None,
    params: Mapping[str, Any] | None = None,
    deps: Mapping[str, str] | None = None,
    dry_run: bool = False,
    accept_license: bool = False,
) -> Installed:
    """Build a package and whatever it needs, unless that very build exists.

    Programs then use the package with these options, until it is installed with others.

    Args:
        target_os: What to build for, instead of this machine.
        tags: Variations to turn on, or off with -NAME. Without an entry, also selects the package.
        env: A variable for the build, such as --env.OPTFLAGS=-O2.
        params: A parameter that the package declares; --NAME=VALUE is short for it.
        deps: Meet the dependency NAME with the env of this UID, or one with these tags too.
        dry_run: Print the plan with each command, and do nothing.
        accept_license: Accept the package's licence, if it has one to accept, without being asked.

    Example:
        ck install package:lib-gemm
        ck install package:lib-gemm --env.OPTFLAGS=-O2 --kc=192 --dry-run
        ck install package:lib-gemm --target_os=android21-arm64 --dry-run
    """
    query = TagQuery.parse(tags)
    recipe = Recipe.choose(context, _package(context, cid, query), query, env, params)
    resolver = Resolver(context, deps)
    target = find_target(context, target_os)
    made = resolver.install(recipe, Scope(resolver.host if "toolchain" in recipe.meta else target))
    plan = resolver.plan([made])
    if dry_run:
        cached = resolver.registry.usable(made.uid) is not None
        return Installed(made.uid, made.path, cached, plan.describe())
    with plan.carried_out(accept_license) as built:
        remember_request(resolver.registry, made)
    return Installed(made.uid, made.path, made not in built, _name=str(made))


def remember_request(registry: Registry, env: Env) -> None:
    """Make ``env`` the one that is preferred among its package's or soft's, and safe from gc."""
    assert env.origin
    requested = [
        (other, other.origin)
        for other in registry.envs.values()
        if other.origin and other.origin.requested_at and other.origin.target == env.origin.target
        if (other.package_uid, other.soft_uid) == (env.package_uid, env.soft_uid)
    ]
    if requested and max(requested, key=lambda pair: pair[1].requested_at)[0].uid == env.uid:
        return
    registry.register(replace(env, origin=replace(env.origin, requested_at=time.time())))
    for other, origin in requested:
        is_rebuilt = other.uid != env.uid and have_same_key(env.uid, other.uid)
        is_outdated = origin.stamp != env.origin.stamp or is_rebuilt
        if env.package_uid and origin.options == env.origin.options and is_outdated:
            registry.register(replace(other, origin=replace(origin, requested_at=0)))


def _package(context: Context, cid: Cid, query: TagQuery) -> Entry:
    if cid.entry or not query:
        entry = context.store.entry(cid)
        offered = offered_tags(entry)
        for tag in (*query.required, *query.excluded):
            if tag not in offered:
                variations = ", ".join(entry.checked_meta().get("variations", ())) or "none"
                hint = did_you_mean(tag, offered) or f"its variations are: {variations}"
                raise CkError(f"{entry} has no variation or tag {tag!r}", hint=hint)
        return entry
    wanted, refused = TagQuery(query.required), TagQuery((), query.excluded)
    found = list(context.store.search(cid, refused, lambda e: wanted.accepts(offered_tags(e))))
    if not found:
        raise NotFound(f"no package has the tags {query}", hint="ck ls package lists them")
    newest = max(found, key=lambda e: parse_version(Recipe.choose(context, e, query).version))
    if len(found) > 1:
        context.reporter.note(f"Chose {newest}, the newest of {len(found)} with these tags")
    return newest


@action("uninstall", module="package")
def uninstall(
    context: Context,
    cid: Cid,
    *,
    target_os: str = "",
    tags: Sequence[str] = (),
    force: bool = False,
) -> Uninstalled:
    """Delete the builds of a package.

    Args:
        target_os: Only the builds for this target.
        tags: Only the builds with these tags.
        force: Also delete the builds that depend on them.

    Example:
        ck uninstall package:lib-plan
    """
    registry, query = Registry(context), TagQuery.parse(tags)
    # An env outlives its package's entry, and can still be removed by that name.
    known = any(env.name == cid.entry for env in registry.envs.values())
    entries = context.store.entries(cid) if known else context.store.every_entry(cid)
    uids = {entry.uid for entry in entries}
    target = find_target(context, target_os).uid if target_os else ""
    chosen = [
        env
        for env in registry.envs.values()
        if env.origin and env.package_uid and query.accepts(env.tags)
        if (env.package_uid in uids if uids else env.name == cid.entry)
        if target in ("", env.target_uid)
    ]
    return _remove(registry, chosen, force)


@action("uninstall", module="env")
def uninstall_env(context: Context, cid: Cid, *, force: bool = False) -> Uninstalled:
    """Delete one installed env, or forget a detected one.

    Args:
        force: Also delete the builds that depend on it.

    Example:
        ck search env --tags=lib,gemm | ck uninstall --force -
    """
    registry = Registry(context)
    entry = context.store.entry(cid._replace(repo=cid.repo or "local"))
    env = registry.envs.get(entry.uid)
    if not (env and env.origin):
        hint = f"ck rm {entry} forgets it and leaves its files"
        message = f"{entry} was not made by this ck, so its files are not ck's to delete"
        raise CkError(message, hint=hint)
    return _remove(registry, [env], force)


def _remove(registry: Registry, chosen: Iterable[Env], force: bool) -> Uninstalled:
    uids = {env.uid for env in chosen}
    removed = [
        env
        for env in with_dependencies(registry.envs.values(), registry.envs)
        if env.origin and any(dep.uid in uids for dep in with_dependencies([env], registry.envs))
    ]
    names = {env.uid: f"{env} (env {env.uid})" for env in removed}
    if not force and (dependants := [name for uid, name in names.items() if uid not in uids]):
        raise CkError(f"still needed by {', '.join(dependants)}", hint="--force removes those too")
    for env in reversed(removed):
        registry.remove(env)
    return Uninstalled(list(names), list(names.values()))
