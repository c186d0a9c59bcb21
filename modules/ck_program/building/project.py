"""A program that has a build system of its own, whose tree is brought up to date in place."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from ck import CkError, dump_json, write_atomically
from ck_package import (
    PLACEHOLDER,
    InUse,
    PlanItem,
    Recipe,
    Workspace,
    builder_of,
    digest,
    fingerprints,
    is_current,
    own_files,
    read_record,
    split_flags,
)
from ck_platform import host_target
from ck_program.building.compilation import Compilation, compile_meta_digest
from ck_program.building.system import BUILD_RECORD

_FLAG_KEYS = ("compile_flags", "link_flags", "extra_ld_vars", "build_compiler_vars")
_INTERMEDIATE = re.compile(
    r"(^|/)(CMakeFiles|meson-(private|logs|info)|[^/]+\.p|\.deps|autom4te\.cache)/"
    r"|\.(o|a|d|lo|la|c|cc|cpp|h|hpp|cmake|ninja)$"
)


class ProjectCompilation(Compilation):
    """Each choice of tools and flags has a tree, and another while that one is being timed."""

    @cached_property
    def uid(self) -> str:
        stem = self._key[:12]
        trees = (f"{stem}{number:04x}" for number in itertools.count())
        known = sorted(path.name for path in self._program_folder.glob(f"{stem}????"))
        current = (uid for uid in known if self._is_current(self._program_folder / uid))
        return next(current, None) or next(filter(self._is_idle, trees))

    @property
    def output(self) -> Path:
        return self._workspace.builder.output(self._workspace)

    @property
    def binary(self) -> Path:
        return self.output / str(self.program.meta.get("target_file", ""))

    @property
    def is_python(self) -> bool:
        return bool(self._settings["system"] == "venv")

    @property
    def shared_libraries(self) -> list[Path]:
        return [] if self._workspace.is_static else self.deps.shared_libraries

    @property
    def products(self) -> dict[str, Path]:
        made = {f.relative_to(self.output).as_posix(): f for f in self.output.rglob("*")}
        kept = {
            name: f for name, f in made.items() if f.is_file() and not _INTERMEDIATE.search(name)
        }
        return {file.name: file for file in self.shared_libraries} | kept

    @property
    def tool(self) -> str:
        """The compiler, and for Python each distribution, which a build may have resolved anew."""
        installed = sorted(
            path.stem for path in self.output.glob("lib/*/site-packages/*.dist-info")
        )
        return ", ".join([*([super().tool] if self.deps.toolchain else []), *installed])

    @property
    def content_digest(self) -> str:
        record = self.record
        outside = [record["read"][name][0] for name in record["own"]]
        return digest(self._choices, record["files"], outside)

    @property
    def is_built(self) -> bool:
        return self._is_current(self.folder)

    def sources_and_headers(self) -> list[Path]:
        return []  # all that it has are its entry's own files

    def describe(self) -> PlanItem:
        origin, path = str(self.program.entry), str(self.folder)
        if self.is_built:
            return PlanItem("use", str(self.program), origin, path, [])
        name = f"{self.program} for {self.target.name}"
        return PlanItem("build", name, origin, path, self._workspace.lines())

    @contextlib.contextmanager
    def held(self) -> Iterator[list[str]]:
        with self.registry.using([self.uid]), contextlib.ExitStack() as stack:
            with self.registry.building(self.uid, str(self.program)):
                changed = [] if self.is_built else self._build()
                stack.enter_context(self.registry.using([f"{self.uid}-timed"]))
            self._check_compiler()
            yield changed

    def build(self) -> list[str]:
        with self.held() as changed:
            return changed

    def _build(self) -> list[str]:
        entry, started = self.program.entry, time.perf_counter()
        with self.registry.removing(f"{self.uid}-timed", f"the build of {self.program}"):
            tool = f" and {self.toolchain.compiler}" if self.deps.toolchain else ""
            version = "" if not entry.path.is_relative_to(self._cache) else " as it was,"
            self.registry.context.reporter.note(
                f"Building {self.program}{version} for {self.target.name} "
                f"with {self._settings['system']}{tool}"
            )
            self.registry.mention_limits(self.toolchain.limits() if self.deps.toolchain else "")
            read, files = self._sources(self.record)
            (self.folder / BUILD_RECORD).unlink(missing_ok=True)
            built = self._workspace.update(files)
            # A log that grows beside the sources is no reason to fail.
            tracked = map(str, own_files(entry, untracked=False))
            if not is_current({path: read[path] for path in tracked if path in read}):
                raise self._edited()
            record = {
                "compilation_time": time.perf_counter() - started,
                "envs": [env.uid for env in self.deps.every],
                "meta": compile_meta_digest(entry.meta),
                "own": [name for name in built["own"] if not self._is_of_dependency(Path(name))],
                "read": built["read"],
                "sources": read,
                "files": files,
            }
            write_atomically(self.folder / BUILD_RECORD, dump_json(record))
        return list(built["changed"])

    def _check_compiler(self) -> None:
        """Refuse a build that was to have another compiler or flags, and cannot have had them."""
        if not self.deps.toolchain or self._settings["system"] == "cargo":
            return
        has_flags = self.flags or self.lflags or self.speed or self.static
        is_asked = has_flags or self.names_compiler or self.toolchain.is_cross
        is_asked = is_asked or any(map(self.program.meta.get, _FLAG_KEYS))
        if is_asked and not self._workspace.used_compiler:
            raise CkError(
                f"{self.program} was built without the compiler and flags that were asked for",
                hint="its rules must compile with $(CC) or $(CXX)",
            )

    def _is_current(self, folder: Path) -> bool:
        if not (record := read_record(folder / BUILD_RECORD)):
            return False
        return record["files"] == self._sources(record)[1] and is_current(record["read"])

    def _is_idle(self, uid: str) -> bool:
        with contextlib.suppress(InUse), self.registry.removing(f"{uid}-timed", uid):
            return True
        return False

    def _sources(self, record: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
        """The fingerprint of each file by its path, and its digest and mode by its name."""
        entry = self.program.entry
        read = fingerprints(own_files(entry), record.get("sources"))
        return read, {
            os.path.relpath(path, entry.path): content[:32] + "x" * os.access(path, os.X_OK)
            for path, (content, _) in read.items()
        }

    @property
    def _cache(self) -> Path:
        return self.registry.context.home.cache / "checkouts"

    @cached_property
    def _settings(self) -> dict[str, Any]:
        """The ``build``. A Python environment also gets the tool whose results are read."""
        meta, plugins = self.program.meta, self.registry.context.plugins
        settings = dict(meta["build"])
        if settings["system"] == "venv" and meta.get("results") in plugins.names("ck_readers"):
            reader = plugins.find("ck_readers", meta["results"], "reader")
            settings["requirements"] = [*settings.get("requirements", ()), *reader.requirements]
        return settings

    @cached_property
    def _choices(self) -> str:
        """A digest of all that decides the build besides its files."""
        templates = [self._settings, *map(self.program.meta.get, _FLAG_KEYS)]
        values = {**self.program.derived, **self.program.params}
        used = [
            values.get(found["name"].lstrip("?"))
            if found["name"]
            else self.variables.get(found["variable"])
            for found in PLACEHOLDER.finditer(json.dumps(templates))
        ]
        tools = [self.target.key, self.deps.toolchain and self.toolchain.identity, self.deps.uids]
        flags = [self.flags, self.lflags, self.speed, self.static]
        return digest(templates, used, tools, flags, self._builder.identity())

    @property
    def _key(self) -> str:
        return digest(self.program.entry.repo.uid, self._choices)

    @cached_property
    def _builder(self) -> Any:
        return builder_of(self.registry.context, self.program.entry, self._settings)

    @cached_property
    def _workspace(self) -> Workspace:
        values = self.program.placeholders
        return Workspace(
            self.registry,
            Recipe(self.program.entry, [], {}, self.program.params),
            self._builder,
            host_target(self.registry.context),
            self.target,
            self.deps,
            self.folder,
            self._settings,
            type(values)(values.owner, values.values, self.variables),
            [*(["-O3"] if self.speed else []), *split_flags(self.flags)],
            split_flags(self.lflags),
            self.static,
        )
