"""The builders that need no build system: copying, compiling a list of files, and a script."""

from __future__ import annotations

import glob
import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ck import CkError
from ck_package.builders.builder import Build, Builder
from ck_package.envs.env import libraries_of
from ck_package.steps import Step
from ck_package.toolchains.tracing import compile_step, link_step


class CopyBuilder(Builder):
    """Installs the sources as they are: data, headers or prebuilt files."""

    name = "copy"

    def steps(self, build: Build) -> list[Step]:
        copy = partial(shutil.copytree, build.sources, build.prefix, True, dirs_exist_ok=True)
        return [Step("copy", task=copy, description=f"the sources to {build.prefix}")]


class CcBuilder(Builder):
    """Compiles a list of C or C++ files into a static and a shared library."""

    name = "cc"
    needs_compiler = True

    def steps(self, build: Build) -> list[Step]:
        copy = partial(_lay_out_prefix, build, _expand(build, build.settings.get("headers", ())))
        steps = [Step("copy", task=copy, description=f"headers to {build.prefix / 'include'}")]
        for name, settings in libraries_of(build.settings).items():
            steps += self._library(build, name, settings)
        return steps

    def _library(self, build: Build, name: str, settings: Mapping[str, Any]) -> list[Step]:
        toolchain, stem = build.toolchain, build.prefix / "lib" / f"lib{name}"
        sources = enumerate(_expand(build, settings["sources"]))
        objects = {path: build.work / f"{name}-{n}-{path.stem}.o" for n, path in sources}
        own_flags = build.placeholders.flags(settings.get("flags", ["-O2"]))
        flags = ["-fPIC", "-Iinclude", *toolchain.include_flags(build.deps.included), *own_flags]
        libraries = toolchain.library_flags(build.deps.linked)
        linked = [*own_flags, *libraries, *build.env.link_flags, "-lm"]
        return [
            compile_step(toolchain, objects, lambda _: flags),
            Step("archive", [toolchain.archive(objects.values(), Path(f"{stem}.a"))]),
            link_step(toolchain.link_library, objects, Path(f"{stem}.so"), linked),
        ]


class ScriptBuilder(Builder):
    """Runs a shell script of the package, which stops at its first failing command."""

    name = "script"

    def output(self, build: Build) -> Path:
        return build.sources

    def steps(self, build: Build) -> list[Step]:
        script = build.settings["script"]
        if not ("source" in build.recipe.meta or (build.recipe.entry.path / script).is_file()):
            raise CkError(f"{build.recipe.entry}: the script {script} is missing")
        arguments = build.placeholders.words(build.settings.get("arguments", ()))
        return [Step("script", [[shutil.which("bash") or "/bin/sh", "-e", script, *arguments]])]


def _expand(build: Build, patterns: Iterable[str]) -> list[Path]:
    """Patterns as paths within the sources. One stays as it is until its files are fetched."""
    fetched = build.sources.is_dir()
    root = build.sources if fetched else build.recipe.entry.path
    paths = []
    for pattern in build.placeholders.words(patterns):
        found = sorted(glob.glob(pattern, root_dir=root, recursive=True))
        if not found and "source" not in build.recipe.meta and not fetched:
            raise CkError(f"{build.recipe.entry}: no file matches {pattern}")
        paths += [Path(name) for name in found or [pattern]]
    return list(dict.fromkeys(paths))


def _lay_out_prefix(build: Build, headers: Iterable[Path]) -> None:
    """Make ``lib`` and copy the headers, which keep their path below any ``include``."""
    (build.prefix / "lib").mkdir(exist_ok=True)
    for header in headers:
        _, inside, below = f"/{header.as_posix()}".rpartition("/include/")
        target = build.prefix / "include" / (below if inside else header.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(build.sources / header, target)
