"""The builders that drive a project's own build system."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Collection, Mapping
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import ClassVar

from ck import CkError
from ck_package.builders.builder import Build, Builder
from ck_package.steps import Step, processor_count
from ck_package.toolchains.toolchain import AddedFlags, tool_commands
from ck_platform import Target, capture

_GNU_PROCESSORS = {"armv7a": "arm"}
_MESON_PROCESSORS = {"armv7a": "arm", "i686": "x86"}


class _ExternalBuilder(Builder):
    needs_compiler = True
    descriptions: ClassVar[tuple[str, ...]] = ()
    """The files that say how to build. A tree remembers too much of them to be kept."""

    def output(self, build: Build) -> Path:
        return build.work / "build"

    def can_update(self, changed: Collection[str]) -> bool:
        names = map(os.path.basename, changed)
        return not any(fnmatch(name, pattern) for name in names for pattern in self.descriptions)


class CmakeBuilder(_ExternalBuilder):
    name = "cmake"
    keys = ("folder", "options", "targets")
    descriptions = ("CMakeLists.txt", "*.cmake")

    def steps(self, build: Build) -> list[Step]:
        cmake, tree, toolchain = _tool(build, "cmake"), str(self.output(build)), build.toolchain
        tools = tool_commands(toolchain, build.work)
        libraries = ";".join(str(env.path) for env in build.deps.included)
        options = {"BUILD_TYPE": "Release", "INSTALL_PREFIX": build.prefix, "INSTALL_LIBDIR": "lib"}
        options |= {"POSITION_INDEPENDENT_CODE": "ON"} if build.installs else {}
        options["PREFIX_PATH"] = libraries
        if not toolchain.has_cmake_file:
            options |= {"C_COMPILER": tools["CC"], "CXX_COMPILER": tools["CXX"]}
            options |= {"AR": tools["AR"], "RANLIB": tools["RANLIB"]}
        if toolchain.is_cross:  # keep find_library and its kin among the dependencies
            options["FIND_ROOT_PATH"] = libraries or os.devnull
            options |= {
                f"FIND_ROOT_PATH_MODE_{k}": "ONLY" for k in ("LIBRARY", "INCLUDE", "PACKAGE")
            }
            options |= {"FIND_ROOT_PATH_MODE_PROGRAM": "NEVER", "SKIP_RPATH": "ON"}
        configure = [
            *(cmake, "-S", _folder(build), "-B", tree),
            *(f"-DCMAKE_{name}={value}" for name, value in options.items()),
            *toolchain.cmake_options(),
            *(
                _cmake_flags(toolchain.added)
                if toolchain.has_cmake_file and toolchain.added
                else ()
            ),
            *(["-DBUILD_SHARED_LIBS=OFF"] if build.is_static else []),
            *_options(build, "-D"),
        ]
        targets = [word for target in _targets(build) for word in ("--target", target)]
        make = [cmake, "--build", tree, "--parallel", str(processor_count()), *targets]
        steps = [Step("configure", [configure]), Step("build", [make])]
        return steps + [Step("install", [[cmake, "--install", tree]])] * build.installs


def _cmake_flags(flags: AddedFlags) -> list[str]:
    """The flags as CMake's own variables, for a toolchain file that chooses the compilers."""
    import shlex

    compiling = shlex.join(["-O3", "-DNDEBUG", *flags.compiling])
    return [
        *(f"-DCMAKE_{language}_FLAGS_RELEASE={compiling}" for language in ("C", "CXX")),
        f"-DCMAKE_SHARED_LINKER_FLAGS_RELEASE={shlex.join(flags.linking)}",
        f"-DCMAKE_EXE_LINKER_FLAGS_RELEASE={shlex.join([*flags.linking, *flags.programs])}",
    ]


class MesonBuilder(_ExternalBuilder):
    name = "meson"
    keys = ("folder", "options", "targets")
    descriptions = ("meson.build", "meson.options", "meson_options.txt", "*.wrap")

    def added_flags(self, build: Build) -> AddedFlags:
        return build.flags or build.search_flags

    def steps(self, build: Build) -> list[Step]:
        meson, tree, file = _tool(build, "meson"), self.output(build), build.work / "machine.ini"
        setup = [
            *(meson, "setup", str(tree), _folder(build), "--buildtype=release"),
            *(f"--prefix={build.prefix}", "--libdir=lib"),
            f"--{'cross' if build.toolchain.is_cross else 'native'}-file={file}",
            *(["--default-library=static"] if build.is_static else []),
            *_options(build, "-D"),
        ]
        describe = partial(file.write_text, _machine_file(build), "utf-8")
        first = [Step("describe", task=describe, description=f"the tools in {file}")]
        first.append(Step("configure", [setup]))
        return [
            *([] if (tree / "build.ninja").exists() else first),
            Step("build", [[meson, "compile", "-C", str(tree), *_targets(build)]]),
            *([Step("install", [[meson, "install", "-C", str(tree)]])] * build.installs),
        ]


def _machine_file(build: Build) -> str:
    tools, target = tool_commands(build.toolchain, build.work), build.target
    binaries = {"c": tools["CC"], "cpp": tools["CXX"], "ar": tools["AR"]}
    sections = {"binaries": binaries}
    if build.toolchain.is_cross:
        binaries["pkgconfig"] = "pkg-config"
        sections["host_machine"] = {
            "system": "linux" if target.libc else target.system,
            "cpu_family": _MESON_PROCESSORS.get(target.architecture, target.architecture),
            "cpu": target.architecture,
            "endian": "little",
        }
    return "".join(
        f"[{title}]\n" + "".join(f"{key} = '''{value}'''\n" for key, value in values.items())
        for title, values in sections.items()
    )


class MakeBuilder(_ExternalBuilder):
    """Runs make among the sources, which are a copy."""

    name = "make"
    keys: ClassVar[tuple[str, ...] | None] = ("folder", "options", "targets")
    descriptions: ClassVar[tuple[str, ...]] = ("*[Mm]akefile*", "*.mk", "*.mak", "*.make")
    knows_headers = False

    def output(self, build: Build) -> Path:
        return build.sources / _folder(build)

    def added_flags(self, build: Build) -> AddedFlags:
        return build.flags or build.search_flags

    def steps(self, build: Build) -> list[Step]:
        tools = tool_commands(build.toolchain, build.work)
        # By name, since make splits a path at its spaces. Only here do they win over a Makefile's.
        compilers = [f"{name}={Path(tools[name]).name}" for name in ("CC", "CXX")]
        prefixes = [f"{name}={build.prefix}" for name in ("PREFIX", "prefix") if build.installs]
        return self._making(build, [*compilers, *prefixes, *_options(build, "")])

    def _making(self, build: Build, settings: list[str]) -> list[Step]:
        make = [_tool(build, "make"), "-C", _folder(build), *settings]
        steps = [Step("build", [[*make, f"-j{processor_count()}", *_targets(build)]])]
        return steps + [Step("install", [[*make, "install"]])] * build.installs


class AutotoolsBuilder(MakeBuilder):
    name = "autotools"
    keys = ("folder", "arguments", "targets")
    descriptions = (*MakeBuilder.descriptions, "configure*", "*.m4", "*.am", "*.in")

    def steps(self, build: Build) -> list[Step]:
        arguments = [
            *([f"--prefix={build.prefix}", f"--libdir={build.prefix}/lib"] * build.installs),
            *([f"--host={_triple(build.target, _GNU_PROCESSORS)}"] * build.toolchain.is_cross),
            *(["--disable-shared", "--enable-static"] * build.is_static),
            *build.placeholders.words(build.settings.get("arguments", ())),
        ]
        text = 'cd "$0" && { [ -f configure ] || autoreconf -fi; } && sh ./configure "$@"'
        configure = Step("configure", [["sh", "-c", text, _folder(build), *arguments]])
        is_configured = (self.output(build) / "config.status").exists()
        return [*([] if is_configured else [configure]), *self._making(build, [])]


class CargoBuilder(_ExternalBuilder):
    """Builds in release mode, and gathers the executables under the names of their targets."""

    name = "cargo"
    keys = ("folder", "arguments")

    def identity(self) -> object:
        rustc = shutil.which("rustc")
        return rustc and capture([rustc, "-vV"], timeout_s=60)[1]

    def output(self, build: Build) -> Path:
        return build.prefix / "bin"

    def added_flags(self, build: Build) -> AddedFlags:
        return build.search_flags._replace(linking=(build.flags or build.search_flags).linking)

    def variables(self, build: Build) -> Mapping[str, str]:
        flags = [*(build.flags.own if build.flags else ())]
        flags += ["-Ctarget-feature=+crt-static"] * build.is_static
        own = {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)} if flags else {}
        return {**super().variables(build), **own}

    def steps(self, build: Build) -> list[Step]:
        target, listing = build.target, build.work / "artifacts.jsonl"
        # For musl, Rust brings its own start-up files, which a C driver would add again.
        linker = "rust-lld" if target.libc else tool_commands(build.toolchain, build.work)["CC"]
        triple = _triple(target, {"armv7a": "armv7"}, "-unknown" * _lacks_bionic(target))
        command = [
            *(_tool(build, "cargo"), "build", "--release", f"--target-dir={build.work / 'build'}"),
            f"--manifest-path={_folder(build)}/Cargo.toml",
            f"--config=target.'cfg(all())'.linker={json.dumps(linker, ensure_ascii=False)}",
            "--message-format=json-render-diagnostics",
            *([f"--target={triple}"] if build.toolchain.is_cross or target.libc else []),
            *build.placeholders.words(
                build.settings.get("arguments", [] if build.installs else ["--bins", "--benches"])
            ),
        ]
        gather = partial(_gather_artifacts, listing, build.prefix)
        return [
            Step("build", [["sh", "-c", 'exec "$@" > "$0"', str(listing), *command]]),
            Step("gather", task=gather, description=f"what it made in {build.prefix}"),
        ]


def _gather_artifacts(listing: Path, prefix: Path) -> None:
    for folder in ("bin", "lib"):
        shutil.rmtree(prefix / folder, ignore_errors=True)
        (prefix / folder).mkdir(parents=True)
    for message in map(json.loads, listing.read_bytes().splitlines()):
        if message.get("reason") != "compiler-artifact":
            continue
        kinds, is_test = set(message["target"]["kind"]), message["profile"]["test"]
        if message["executable"] and ("bench" in kinds or not is_test):
            shutil.copy(message["executable"], prefix / "bin" / message["target"]["name"])
        elif kinds & {"staticlib", "cdylib"} and not is_test:
            for file in message["filenames"]:
                shutil.copy(file, prefix / "lib")


def _lacks_bionic(target: Target) -> bool:
    return target.system != "android" or bool(target.libc)


def _triple(target: Target, processors: Mapping[str, str], vendor: str = "") -> str:
    libc = target.libc or ("gnu" if _lacks_bionic(target) else "android")
    floats = "" if target.architecture != "armv7a" else "eabi" + "hf" * _lacks_bionic(target)
    processor = processors.get(target.architecture, target.architecture)
    return f"{processor}{vendor}-linux-{libc}{floats}"


def _folder(build: Build) -> str:
    return build.placeholders.fill(build.settings.get("folder", "."))


def _options(build: Build, start: str) -> list[str]:
    """``options`` as words. ck spells a boolean yes or no, which Meson does not take."""
    given = build.settings.get("options", {})
    spelled = {k: str(v).lower() if isinstance(v, bool) else v for k, v in given.items()}
    return [f"{start}{name}={value}" for name, value in build.placeholders.mapping(spelled).items()]


def _targets(build: Build) -> list[str]:
    return build.placeholders.words(build.settings.get("targets", ()))


def _tool(build: Build, name: str) -> str:
    """A build tool from the dependencies or ``PATH``. If it is missing, nothing is fetched."""
    for env in build.deps.every:
        if Path(env.full_path).name == name:
            return env.full_path
    variables = build.deps.build_variables(build.host, build.target)
    if found := shutil.which(name, path=variables.get("PATH")):
        return found
    raise CkError(f"{build.recipe.entry} needs {name}, which is not on PATH", hint="install it")
