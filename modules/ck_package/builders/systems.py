"""The bundled build systems."""

from __future__ import annotations

import glob
import importlib.util
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ck import CkError, locked, remove_tree
from ck_package.builders.builder import Build, Builder
from ck_package.envs.env import Env, libraries_of
from ck_package.recipes.hashing import copy_payload, digest
from ck_package.steps import Step, StepRunner, base_variables, processor_count
from ck_package.toolchains.toolchain import tool_commands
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


class CmakeBuilder(Builder):
    name = "cmake"
    needs_compiler = True

    def steps(self, build: Build) -> list[Step]:
        cmake, tree = _tool(build, "cmake"), str(build.work / "build")
        tools = tool_commands(build.toolchain, build.work)
        libraries = ";".join(str(env.path) for env in build.deps.included)
        options = {
            "BUILD_TYPE": "Release",
            "INSTALL_PREFIX": build.prefix,
            "INSTALL_LIBDIR": "lib",
            "POSITION_INDEPENDENT_CODE": "ON",
            "PREFIX_PATH": libraries,
        }
        if not build.toolchain.has_cmake_file:
            options |= {"C_COMPILER": tools["CC"], "CXX_COMPILER": tools["CXX"]}
            options |= {"AR": tools["AR"], "RANLIB": tools["RANLIB"]}
        if build.toolchain.is_cross:  # keep find_library and its kin among the dependencies
            options["FIND_ROOT_PATH"] = libraries or os.devnull
            options |= {
                f"FIND_ROOT_PATH_MODE_{k}": "ONLY" for k in ("LIBRARY", "INCLUDE", "PACKAGE")
            }
            options |= {"FIND_ROOT_PATH_MODE_PROGRAM": "NEVER", "SKIP_RPATH": "ON"}
        own = build.placeholders.mapping(build.settings.get("options"))
        configure = [
            *(cmake, "-S", build.settings.get("folder", "."), "-B", tree),
            *(f"-DCMAKE_{name}={value}" for name, value in options.items()),
            *build.toolchain.cmake_options(),
            *(f"-D{name}={value}" for name, value in own.items()),
        ]
        return [
            Step("configure", [configure]),
            Step("build", [[cmake, "--build", tree, "--parallel", str(processor_count())]]),
            Step("install", [[cmake, "--install", tree]]),
        ]


class ScriptBuilder(Builder):
    """Runs a shell script of the package, which stops at its first failing command."""

    name = "script"

    def steps(self, build: Build) -> list[Step]:
        script = build.settings["script"]
        if not ("source" in build.recipe.meta or (build.recipe.entry.path / script).is_file()):
            raise CkError(f"{build.recipe.entry}: the script {script} is missing")
        arguments = build.placeholders.words(build.settings.get("arguments", ()))
        return [Step("script", [[shutil.which("bash") or "/bin/sh", "-e", script, *arguments]])]


def _tool(build: Build, name: str) -> str:
    """A build tool from the dependencies or ``PATH``. If it is missing, nothing is fetched."""
    for env in build.deps.every:
        if Path(env.full_path).name == name:
            return env.full_path
    variables = build.deps.build_variables(build.host, build.target)
    if found := shutil.which(name, path=variables.get("PATH")):
        return found
    raise CkError(f"{build.recipe.entry} needs {name}, which is not on PATH", hint="install it")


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


class PipBuilder(Builder):
    """Installs Python distributions into ``PREFIX/python``, for the Python that runs ck."""

    name = "pip"

    def identity(self) -> object:
        import sysconfig

        return [sys.implementation.cache_tag, sysconfig.get_platform()]

    def steps(self, build: Build) -> list[Step]:
        if build.target != build.host:
            raise CkError(f"{build.recipe.entry}: pip cannot install for {build.target.name}")
        _, *carried = _wheel_folders(build)
        offline = [f"--find-links={folder.as_uri()}" for folder in carried if folder.is_dir()]
        options = ["--target", str(build.prefix / "python"), *(["--no-index"] if offline else [])]
        return [Step("pip", [[*pip_command(), *options, *offline, *_requirements(build)]])]

    def finished(self, build: Build) -> Env:
        """Add a start-up module that reads ``.pth`` files, as ``PYTHONPATH`` does not."""
        folder, hook = build.prefix / "python", Path(__file__).with_name("sitecustomize.py.txt")
        if any(folder.glob("*.pth")) and not (folder / "sitecustomize.py").exists():
            shutil.copyfile(hook, folder / "sitecustomize.py")
        return super().finished(build)

    def fetch(self, build: Build) -> list[Path]:
        """Download wheels, so that the other machine needs nothing to build them with."""
        wheels, entry = _wheel_folders(build)[0], build.recipe.entry
        wanted = [w for w in _requirements(build) if w not in ("--no-compile", "--compile")]
        wheel = [sys.executable, "-m", "pip", "wheel", "--no-input", f"--wheel-dir={wheels}"]
        scratch, reporter = wheels.with_suffix(".part"), build.registry.context.reporter
        with locked(wheels.with_suffix(".lock")):
            for folder in (wheels, scratch):
                remove_tree(folder)
            copy_payload(entry.path, scratch)  # pip writes into a project that it builds
            log = wheels.with_suffix(".log")
            runner = StepRunner(str(build.recipe), scratch, log, base_variables(), reporter)
            runner.run([Step("pip", [[*wheel, *wanted]])])
            remove_tree(scratch)
        return [wheels]


def pip_command() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", "--no-input", "--no-user"]
    if uv := shutil.which("uv"):  # its virtual environments have no pip
        return [uv, "pip", "install", "--python", sys.executable]
    raise CkError("neither pip nor uv is installed", hint=f"{sys.executable} -m ensurepip")


def _requirements(build: Build) -> list[str]:
    return build.placeholders.flags(build.settings["requirements"])


def _wheel_folders(build: Build) -> list[Path]:
    from ck_package.sources.source import download_folders

    name = f"pip-{digest(_requirements(build))}"
    return [folder / name for folder in download_folders(build.registry.context)]
