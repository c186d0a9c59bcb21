"""``ck bundle``: a program with all that it needs, as a zip file that installs with no network."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

from ck import Cid, CkError, Context, Entry, Repo, action, dump_json, pack
from ck_package import Plan, Resolver, Scope, declared_options, digest, own_files, payload
from ck_platform import find_target
from ck_program.building.planning import plan_compilation
from ck_program.recipes.datasets import choose_dataset
from ck_program.recipes.meta import spelled_out
from ck_program.recipes.options import CompileOptions
from ck_program.recipes.program import Program
from ck_repo import is_secret_file

Members = dict[str, Path | bytes]


@dataclass(frozen=True)
class Bundled:
    path: Path
    entries: list[str]
    downloads: int

    def view(self) -> Iterator[str]:
        yield from (f"Packed {entry}" for entry in self.entries)
        size = f"{self.path.stat().st_size / 1e6:.1f} MB"
        yield f"Wrote {self.path} ({size}; downloads: {self.downloads})"
        yield f"On the other machine: ck add repo --zip={quote(self.path.name)}"


@action("bundle", module="program", parameters=declared_options)
def bundle(
    context: Context,
    cid: Cid,
    *,
    file: Path | None = None,
    params: Mapping[str, Any] | None = None,
    dataset_uoa: str = "",
    target_os: str = "",
    deps: Mapping[str, str] | None = None,
) -> Bundled:
    """Pack a program with the entries and downloads that it needs, to install with no network.

    Tools that are detected here must be on the other machine too. If it has no compiler, add
    --deps.compiler=zig to pack one.

    Args:
        file: The zip file to write, instead of NAME-bundle.zip.
        params: A parameter, where it selects a dependency or an entry to pack.
        dataset_uoa: The dataset to pack, instead of the one that each command would take.
        target_os: The target that it will be built for.
        deps: Meet the dependency NAME with the env of this UID, or one with these tags too.

    Example:
        ck bundle program:train-bench --model=lenet
    """
    program, resolver = Program.choose(context, cid, params), Resolver(context, deps)
    scope, name = Scope(find_target(context, target_os)), f"{program.entry.name}-bundle"
    packed, plan = needs(resolver, program, program.commands.values(), scope, dataset_uoa)
    members = repo_members(name, packed)
    for secret in [name for name in members if is_secret_file(Path(name))]:
        context.reporter.warn(f"leaving out {secret}, which may hold secrets")
        del members[secret]
    downloads = plan.downloads()
    members |= {name: file for files in downloads for name, file in files.items()}
    archive = file or Path(f"{name}.zip").absolute()
    pack(archive, members)
    return Bundled(archive, [str(entry) for entry in packed], len(downloads))


def repo_members(name: str, entries: list[Entry]) -> Members:
    """The files of a repo that holds just these entries."""
    members: Members = {".ckr.json": Repo(name, digest(name, entries[0].uid), Path()).descriptor()}
    for entry in entries:
        members |= _entry_members(entry)
    return members


def needs(
    resolver: Resolver,
    program: Program,
    commands: Iterable[Mapping[str, Any]],
    scope: Scope,
    dataset_uoa: str,
) -> tuple[list[Entry], Plan]:
    """The entries, the program's own first, and the plan that serve some of its commands."""
    store, owner, fill = resolver.context.store, str(program.entry), program.placeholders
    entries, envs = [program.entry], []
    for command in commands:
        if compilation := plan_compilation(resolver, program, scope, CompileOptions(), command):
            envs += compilation.deps.every
            compilers = [compilation.toolchain.compiler] if not program.has_build_system else []
            with resolver.partial_plan(compilers).carried_out():
                files = compilation.sources_and_headers()
            entries += _holders(resolver.context, program.entry, files)
        entries += program.prepared_from(resolver.context, command)
        envs += resolver.dependencies(program.run_deps(command), fill, scope, (owner,)).every
        if dataset := choose_dataset(resolver, owner, command, dataset_uoa, ""):
            entries.append(dataset.entry)
            envs += dataset.envs
    plan = resolver.plan(envs)
    for env in plan.envs:
        module = "package" if env.package_uid else "soft"
        entries.append(store.entry(Cid(module=module, entry=env.package_uid or env.soft_uid)))
    return _with_bases(entries), plan


def _holders(context: Context, program: Entry, files: Iterable[Path]) -> Iterator[Entry]:
    """The other entries whose files the program compiles, as in ``../common/timer.c``."""
    for file in files:
        if not file.is_relative_to(program.path.resolve()):
            try:
                yield context.store.entry(context.store.address_of(file))
            except CkError:
                context.store.warn(f"{file} is in no entry, so the bundle lacks it")


def _with_bases(entries: list[Entry]) -> list[Entry]:
    """Each entry once, with the entries that it inherits from."""
    found: dict[tuple[str, str], Entry] = {}
    for entry in (member for child in entries for member in (child, *child.bases())):
        rival = found.setdefault((entry.module.name, entry.name), entry)
        if rival.uid != entry.uid:
            raise CkError(f"both {rival} and {entry} are needed, and one repo cannot hold both")
    return list(found.values())


def _entry_members(entry: Entry) -> Members:
    module, folder = entry.module, f"{entry.module.name}/{entry.name}"
    members: Members = {}
    for parent, name, uid in ((".cm", *module), (f"{module.name}/.cm", entry.name, entry.uid)):
        if name != uid:
            members[f"{parent}/alias-a-{name}"] = f"{uid}\n".encode()
            members[f"{parent}/alias-u-{uid}"] = f"{name}\n".encode()
    if entry.project:
        meta = spelled_out(entry) if module.name == "program" else entry.meta
        members[f"{folder}/.cm/meta.json"] = dump_json(meta)
    for path in (*([] if entry.project else payload(entry.path / ".cm")), *own_files(entry)):
        members[f"{folder}/{os.path.relpath(path, entry.path)}"] = path
    return members
