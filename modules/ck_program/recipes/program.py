"""A program entry with its parameters chosen."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ck import Cid, CkError, Context, Entry, as_flag, did_you_mean, to_plain
from ck_package import Placeholders, folder_name, resolve_parameters
from ck_program.recipes.command import requests
from ck_program.recipes.meta import spelled_out
from ck_program.recipes.options import RunOptions

_PLAIN_KEYS = {"argv", "checks", "fine_grain_timer_file", "metrics", "progress", "run_input_files"}


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A program entry and its parameters. ``derived`` holds what its ``inspect`` steps gave."""

    entry: Entry
    params: dict[str, Any]
    derived: dict[str, Any] = field(default_factory=dict)
    dialect: Any = None
    """A ``Dialect`` or ``None``. That type names the later stages, so it cannot be named here."""

    @classmethod
    def choose(
        cls,
        context: Context,
        cid: Cid,
        params: Mapping[str, Any] | None,
        options: RunOptions | None = None,
    ) -> Program:
        """With the options of a run, its ``inspect`` steps learn which dataset the user named."""
        entry = context.store.entry(cid)
        dialect = _dialect_of(context, entry)
        kind: type[Program] = dialect.program if dialect else cls
        program = kind(entry, resolve_parameters(entry, params or {}), dialect=dialect)
        if entry.meta.get("source_files") and "build" in entry.meta and not entry.project:
            context.store.warn(f"{entry}: build is ignored, since it has source_files")
        named = {key: getattr(options, key, "") or None for key in ("dataset_uoa", "dataset_file")}
        known = Placeholders(str(entry), {**named, **program.placeholders.values})
        for request in requests(entry.meta.get("inspect", ()), known):
            program.derived.update(to_plain(context.call(request)) or {})
        return program

    def __str__(self) -> str:
        return f"program:{self.entry.name}"

    @cached_property
    def meta(self) -> dict[str, Any]:
        return spelled_out(self.entry)

    @property
    def is_bare_command(self) -> bool:
        """Whether it stands for the words after ``--``, which run in the current folder."""
        return bool(self.entry.project and not self.entry.project.file)

    @property
    def has_build_system(self) -> bool:
        return "system" in self.meta.get("build", ()) and not self.meta.get("source_files")

    @property
    def compiles(self) -> bool:
        has_recipe = self.meta.get("source_files") or self.has_build_system
        return bool(has_recipe) and not as_flag(self.meta.get("no_compile"))

    @property
    def placeholders(self) -> Placeholders:
        values = {**self.derived, **self.params, "src_path": f"{self.entry.path}/"}
        return Placeholders(str(self.entry), values)

    @property
    def commands(self) -> dict[str, dict[str, Any]]:
        """The ``run_cmds`` whose ``when`` suits the parameters."""
        has_binary = self.compiles and ("target_file" in self.meta or not self.has_build_system)
        implied = {"default": {"run_time": {"argv": ["$#BIN_FILE#$"]}}} if has_binary else {}
        every: dict[str, dict[str, Any]] = self.meta.get("run_cmds") or implied
        return {k: c for k, c in every.items() if self.placeholders.meet(c.get("when", {}))}

    def compiles_for(self, command: Mapping[str, Any]) -> bool:
        return self.compiles and not as_flag(command.get("no_compile"))

    def steps(self, stage: str, command: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The ``prepare`` or ``finish`` steps: the command's own, else the program's."""
        return list(command.get(stage, self.meta.get(stage, ())))

    def compile_deps(self, command: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self.meta.get("compile_deps", {}))

    def options_for_run(self, context: Context, given: RunOptions) -> RunOptions:
        """The options that ``ck run`` uses. A dialect may add what an earlier command chose."""
        return given

    def run_deps(self, command: Mapping[str, Any]) -> dict[str, Any]:
        return {**self.meta.get("run_deps", {}), **command.get("run_deps", {})}

    def prepared_from(self, context: Context, command: Mapping[str, Any]) -> list[Entry]:
        """The entries that its ``prepare`` steps name."""
        texts = self.placeholders.words(step.get("cid") for step in self.steps("prepare", command))
        return [context.store.entry(cid) for cid in map(Cid.parse, texts) if cid.entry]

    def files(self, patterns: Iterable[str]) -> list[Path]:
        """The files that names or patterns relative to the entry stand for.

        A name must exist, and of several patterns at least one must match.
        """
        folder, wanted = self.entry.path, self.placeholders.words(patterns)
        found, unmatched = [], []
        for pattern in wanted:
            names = [pattern] if (folder / pattern).exists() else _matching(pattern, folder)
            found += [folder / name for name in names]
            unmatched += [] if names else [pattern]
        for pattern in unmatched:
            if not (found and set(pattern) & set("*?[")):
                raise CkError(f"{self.entry}: no file matches {pattern} in {folder}")
        return list(dict.fromkeys(found))

    def command(self, context: Context, key: str) -> dict[str, Any]:
        """One of ``run_cmds``: the one named, else ``default``, else the first by name."""
        if not (commands := self.commands):
            if self.has_build_system:
                raise self.entry.error([], "nothing to run", 'add run: ["$#build_path#$NAME"]')
            raise CkError(
                f"{self.entry} has nothing to run: no source_files, and no command that fits"
            )
        if not key:
            key = "default" if "default" in commands else min(commands)
            if key != "default" and len(commands) > 1:
                others = ", ".join(sorted(commands))
                context.reporter.note(f"Running {key}, the first of {others}; --cmd_key chooses")
        if key not in commands:
            hint = did_you_mean(key, commands) or f"its commands are: {', '.join(commands)}"
            raise CkError(f"{self.entry} has no command {key!r}", hint=hint)
        return commands[key]


def folder_of(root: Path, program: Entry) -> Path:
    """Where a program's builds or runs lie under ``root``."""
    return root / folder_name(program.name, program.uid)


def _matching(pattern: str, folder: Path) -> list[str]:
    import glob

    return sorted(glob.glob(pattern, root_dir=folder, recursive=True))


def _dialect_of(context: Context, entry: Entry) -> Any:
    """The dialect that a plugin offers for it. Plain scripts are spared the loading of plugins."""
    meta = entry.checked_meta()
    if entry.project:
        return None
    keys = [set(command["run_time"]) for command in meta.get("run_cmds", {}).values()]
    if keys and all(map(_PLAIN_KEYS.issuperset, keys)) and "source_files" not in meta:
        return None
    return next(iter(context.plugins.collect("ck_program_dialects", entry=entry)), None)
