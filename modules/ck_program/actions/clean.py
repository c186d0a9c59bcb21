"""``ck clean`` and ``ck gc``: deleting what can be made again."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Entry, action
from ck_package import Env, InUse, Registry, is_current, read_record
from ck_program.building.compilation import builds_folder, compile_meta_digest
from ck_program.building.system import BUILD_RECORD
from ck_program.recipes.program import folder_of
from ck_program.running.run import RUN_RECORD, runs_folder


@dataclass
class Swept:
    removed: list[Path] = field(default_factory=list)
    freed_bytes: int = 0
    dry_run: bool = False

    def view(self) -> Iterator[str]:
        verb = "Would remove" if self.dry_run else "Removed"
        yield from (f"{verb} {path}" for path in self.removed)
        yield f"{self.freed_bytes / 1e6:.1f} MB in all" if self.removed else "Nothing to remove"


class _Sweeper:
    """Removes things one at a time, passing over any that a running command is using."""

    def __init__(self, context: Context, dry_run: bool = False) -> None:
        self.registry = Registry(context)
        self.swept = Swept(dry_run=dry_run)

    def folder(self, path: Path, identity: str) -> None:
        with self._counting(path):
            self.registry.remove_folder(path, identity, self.swept.dry_run)

    def env(self, env: Env) -> None:
        entry_folder = self.registry.context.home.local_repo / "env" / env.uid
        with self._counting(env.path if env.package_uid else entry_folder):
            if not self.swept.dry_run:
                self.registry.remove(env)

    @contextlib.contextmanager
    def _counting(self, path: Path) -> Iterator[None]:
        size = _size(path)
        try:
            yield
        except InUse as error:
            self.registry.context.reporter.note(f"Keeping: {error.message}")
            return
        self.swept.removed.append(path)
        self.swept.freed_bytes += size


@action("clean", module="program")
def clean(context: Context, cid: Cid) -> Swept:
    """Delete a program's builds and the folders of its runs.

    Example:
        ck clean program:train-bench
    """
    sweeper = _Sweeper(context)
    for program in context.store.every_entry(cid) if cid.entry else context.store.meant(cid):
        for root in (builds_folder(context), runs_folder(context)):
            for folder in sweeper.registry.claimed(folder_of(root, program)):
                sweeper.folder(folder, folder.name)
    return sweeper.swept


@action("gc")
def gc(context: Context, *, dry_run: bool = False) -> Swept:
    """Delete the builds, runs and installs that nothing uses.

    It keeps what you installed by name, each program's up-to-date builds, its last run and last
    successful run, all that those depend on, and the download cache. It touches only what this
    home made.

    Args:
        dry_run: List what would go, and delete nothing.

    Example:
        ck gc --dry-run
    """
    sweeper = _Sweeper(context, dry_run)
    registry, programs = sweeper.registry, list(context.store.entries(Cid(module="program")))
    current = registry.current_envs()
    kept: dict[Path, dict[str, Any]] = {}
    for program in programs:
        for folder in registry.claimed(folder_of(builds_folder(context), program)):
            if _is_current(record := read_record(folder / BUILD_RECORD), program, current):
                kept[folder] = record
        runs = registry.claimed(folder_of(runs_folder(context), program))
        records = [(folder, read_record(folder / RUN_RECORD)) for folder in runs]
        kept.update(records[-1:] + [run for run in records if "characteristics" in run[1]][-1:])
    for parent in (*builds_folder(context).glob("*"), *runs_folder(context).glob("*")):
        for folder in registry.claimed(parent):
            if folder not in kept:
                sweeper.folder(folder, folder.name)
    used = current & {uid for record in kept.values() for uid in record.get("envs", ())}
    for env in registry.unused_envs(used):
        sweeper.env(env)
    _sweep_remains(sweeper)
    return sweeper.swept


def _is_current(record: dict[str, Any], program: Entry, envs: set[str]) -> bool:
    try:
        return (
            record["meta"] == compile_meta_digest(program.meta)
            and envs.issuperset(record["envs"])
            and is_current({**record["read"], **record.get("sources", {})})
        )
    except (KeyError, OSError, CkError):
        return False


def _sweep_remains(sweeper: _Sweeper) -> None:
    """Remove what failed installs left, and finished ones whose env entry was deleted."""
    registry = sweeper.registry
    for folder in [*registry.claimed(registry.work), *registry.claimed(registry.prefixes)]:
        uid = folder.name.rpartition("-")[2]
        is_registered = any(registry.context.store.entries(Cid("local", "env", uid)))
        if folder.parent == registry.work or not is_registered:
            sweeper.folder(folder, uid)


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
