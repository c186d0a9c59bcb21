"""A compiler env applied to one target: the commands that compile, archive and link."""

from __future__ import annotations

import os
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from ck import CkError, Context, write_atomically
from ck_package.envs.env import Env
from ck_package.recipes.placeholders import Placeholders
from ck_package.steps import Step
from ck_platform import Target

_CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".C")
# Compilers read these, so they belong to a build's identity.
SEARCH_VARIABLES = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH")
_DRIVER_VARIABLES = (
    *("GCC_EXEC_PREFIX", "COMPILER_PATH", "LD_RUN_PATH", "CCC_OVERRIDE_OPTIONS"),
    *("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
)
_FLAGS = {
    "FLAGS_OUTPUT": "-o ",
    "FLAGS_CREATE_OBJ": "-c",
    "FLAGS_CREATE_ASM": "-S",
    "FLAG_PREFIX_INCLUDE": "-I",
    "FLAG_PREFIX_LIB_DIR": "-L",
    "FLAG_PREFIX_VAR": "-D",
    "OPT_SPEED": "-O3",
    "OPT_SPEED_SAFE": "-O2",
    "OPT_ALL_WARNINGS": "-Wall",
    "OPT_SIZE": "-Os",
    "FLAGS_DLL": "-shared -fPIC",
    "FLAGS_STATIC_LIB": "-fPIC",
    "FLAGS_STATIC_BIN": "-static -fPIC",
    "OBJ_EXT": ".o",
    "LIB_EXT": ".a",
    "DLL_EXT": ".so",
    "EXE_EXT": ".out",
    "ASM_EXT": ".s",
    "EXTRA_LIB_M": "-lm",
    "EXTRA_LIB_DL": "-ldl",
    "EXTRA_LIB_RT": "-lrt",
    "EXTRA_LIB_Z": "-lz",
    "MAKE": "make",
    "OBJDUMP": "objdump -d",
    "COMPILER_FLAG_CPP0X": "-std=c++0x",
    "COMPILER_FLAG_CPP11": "-std=c++11",
    "COMPILER_FLAG_CPP14": "-std=c++14",
    "COMPILER_FLAG_CPP17": "-std=c++17",
    "COMPILER_FLAG_CPP1Z": "-std=c++1z",
    "COMPILER_FLAG_GPROF": "-pg",
    "COMPILER_FLAG_STD90": "-std=c90",
    "COMPILER_FLAG_STD99": "-std=c99",
    "COMPILER_FLAG_STD_GNU89": "-std=gnu89",
    "COMPILER_FLAG_OPENMP": "-fopenmp",
    "COMPILER_FLAG_PTHREAD_LIB": "-lpthread",
    "COMPILER_ENABLE_EXCEPTIONS": "-fexceptions",
    "COMPILER_FLAGS_OBLIGATORY": "",
}


_ADDING_SCRIPT = """#!/bin/sh
: >> {used}
for word; do
    case $word in
    -c | -E | -S | -M | -MM) exec {tool} "$@" {compiling} ;;
    -shared | -r) is_library=yes ;;
    -Wl,--version) {tool} "$@" | sed 's/^zig ld/LLD/'; exit ;; # the name that Meson knows it by
    esac
done
[ "$is_library" ] && exec {tool} "$@" {compiling} {linking}
exec {tool} "$@" {compiling} {linking} {programs}
"""
COMPILER_WAS_USED = "compiler-was-used"


class AddedFlags(NamedTuple):
    """Flags that follow a build system's own, and so win. ``own`` are the user's among them."""

    compiling: Sequence[str] = ()
    linking: Sequence[str] = ()
    programs: Sequence[str] = ()
    """For linking an executable."""
    own: Sequence[str] = ()


class Language(ABC):
    """A compiler of one more language, whose objects the C compiler links.

    It joins a build that depends on an env tagged with its ``name``, such as ``lang-cuda``, or
    that sets one of its parameters, whose names then start ``cuda_``.
    """

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]

    @classmethod
    @abstractmethod
    def for_build(
        cls,
        compiler: Env | None,
        toolchain: Toolchain | None,
        recipe: Placeholders,
        detect: Callable[[str], Iterable[Env]],
        cache: Path,
    ) -> Language | None:
        """``compiler`` made to suit a build. ``detect`` finds this machine's tools by tags."""

    @property
    @abstractmethod
    def identity(self) -> list[str]:
        """Everything that can change the code that it makes, for a build's UID."""

    @property
    def values(self) -> dict[str, object]:
        """The placeholders that it gives the recipe."""
        return {}

    @abstractmethod
    def compile(self, source: Path, output: Path, flags: Sequence[str]) -> list[str]:
        """The command that compiles a file, given the C compiler's flags."""

    @abstractmethod
    def link_flags(self) -> list[str]:
        """The flags that link its runtime."""


@dataclass(frozen=True)
class Toolchain:
    """A driver with gcc's flags that builds for the host. Subclasses say how theirs differs."""

    name: ClassVar[str]
    made_for: ClassVar[str] = ""
    """A system for which the user expects this toolchain, and is told if it is passed over."""
    has_cmake_file: ClassVar[bool] = False
    """Whether ``cmake_options`` names a toolchain file, which then chooses the tools."""

    compiler: Env
    host: Target
    target: Target
    work: Path = Path()
    """The scratch folder of the package that is being built, for ``preparation`` to use."""
    languages: tuple[Language, ...] = ()
    added: AddedFlags | None = field(default=None, kw_only=True)
    """What the scripts of ``tool_commands`` add to each of a build system's commands."""

    @property
    def nvcc(self) -> Language | None:
        """CUDA among its ``languages``, as ck 3.0.0 offered it to subclasses."""
        return next((each for each in self.languages if each.name == "lang-cuda"), None)

    @property
    def is_cross(self) -> bool:
        return self.target.name != self.host.name

    def objection(self) -> str:
        """Why this compiler cannot build for the target, or an empty string if it can."""
        return "" if self.target.key == self.host.key else f"it builds only for {self.host.name}"

    def for_program(self, static: bool) -> Toolchain:
        """The toolchain for a program and its libraries, whose target may have another libc."""
        return self

    def limits(self) -> str:
        """A note for the user on what it cannot do for this target, or an empty string."""
        return ""

    @property
    def identity(self) -> list[str]:
        seen = () if self.is_cross else SEARCH_VARIABLES
        others = [part for language in self.languages for part in language.identity]
        driver = [f"{name}={os.environ[name]}" for name in _DRIVER_VARIABLES if name in os.environ]
        return [self.compiler.uid, *(os.environ.get(name, "") for name in seen), *others, *driver]

    def preparation(self) -> list[Step]:
        """Steps that come before a package's own."""
        return []

    def system_libraries(self) -> Path | None:
        """A folder of stubs that export what the device's libraries do."""
        return None

    def is_static(self, asked: bool) -> bool:
        return asked

    def program_flags(self, static: bool) -> list[str]:
        return ["-static"] if static else []

    def cc(self) -> list[str]:
        return self._as_invoked(self.compiler.full_path)

    def cxx(self) -> list[str]:
        raise NotImplementedError

    def binutil(self, name: str) -> list[str]:
        """The command for ``ar`` or ``ranlib``."""
        beside = Path(self.compiler.full_path).with_name(name)
        if beside.exists():
            return [str(beside)]
        import shutil

        return [shutil.which(name) or name]

    def compile(self, source: Path, output: Path, flags: Sequence[str]) -> list[str]:
        for language in self._languages_of([source]):
            return language.compile(source, output, flags)
        if source.suffix == ".cu":  # gcc would take it for a linker's input, and say little
            hint = 'depend on {"tags": "compiler,lang-cuda", "force_target_as_host": true}'
            raise CkError(f"{source.name} needs a CUDA toolkit", hint=hint)
        return [*self._driver([source]), *flags, "-c", str(source), "-o", str(output)]

    def archive(self, objects: Iterable[Path], output: Path) -> list[str]:
        return [*self.binutil("ar"), "rcs", str(output), *map(str, objects)]

    def link_library(self, objects: dict[Path, Path], output: Path, flags: list[str]) -> list[str]:
        """``objects`` maps each source to its object file."""
        soname = [] if self.target.system == "macos" else [f"-Wl,-soname,{output.name}"]
        return self.link_program(objects, output, ["-shared", *soname, *flags])

    def link_program(self, objects: dict[Path, Path], output: Path, flags: list[str]) -> list[str]:
        runtimes = [flag for each in self._languages_of(objects) for flag in each.link_flags()]
        command = [*self._driver(objects), *map(str, objects.values()), "-o", str(output)]
        return [*command, *flags, *runtimes]

    def include_flags(self, deps: Iterable[Env]) -> list[str]:
        return [f"-I{env.include_folder}" for env in deps]

    def library_flags(self, deps: Sequence[Env]) -> list[str]:
        """Flags that link ``deps``, which come each after its own dependencies."""
        flags = []
        for env in reversed(deps):
            for folder in map(str, env.library_folders if env.libraries else ()):
                # -Xlinker, because -Wl would split a folder's name at its commas.
                rpath = ["-Xlinker", "-rpath", "-Xlinker", folder]
                flags += [f"-L{folder}", *(rpath if self.target.key == self.host.key else [])]
            flags += [*(f"-l{name}" for name in env.libraries), *env.link_flags]
        return flags

    def cmake_options(self) -> list[str]:
        """What CMake needs to know besides the tools."""
        if not self.is_cross:
            return []
        # Told of Android, CMake would look for an NDK.
        return ["-DCMAKE_SYSTEM_NAME=Linux", f"-DCMAKE_SYSTEM_PROCESSOR={self.target.architecture}"]

    def tools(self) -> dict[str, list[str]]:
        """The commands that build systems expect in variables of these names."""
        archivers = {name.upper(): self.binutil(name) for name in ("ar", "ranlib")}
        return {"CC": self.cc(), "CXX": self.cxx(), **archivers}

    def variables(self) -> dict[str, str]:
        """``CK_CC`` and its kin, in which scripts and metas spell their commands."""
        tools = {name: shlex.join(argv) for name, argv in self.tools().items()}
        version = {"CK_COMPILER_VERSION": self.compiler.version}
        return _flag_variables(self.name, self.target) | tool_variables(tools) | version

    def _as_invoked(self, driver: str, is_cxx: bool = False) -> list[str]:
        """A driver between the launcher and the flags that ``CC="ccache gcc -m64"`` gives it."""
        launcher, flags = (self.compiler.customize.get(key, ()) for key in ("launcher", "flags"))
        return [*launcher, driver, *(f for f in flags if not (is_cxx and f.startswith("-std=")))]

    def _languages_of(self, sources: Iterable[Path]) -> list[Language]:
        suffixes = {source.suffix for source in sources}
        return [language for language in self.languages if suffixes.intersection(language.suffixes)]

    def _driver(self, sources: Iterable[Path]) -> list[str]:
        return self.cxx() if any(path.suffix in _CXX_SUFFIXES for path in sources) else self.cc()


class Gcc(Toolchain):
    name = "gcc"

    def cxx(self) -> list[str]:
        """The C++ driver: ``g++-12`` beside ``gcc-12``, and ``c++`` beside ``cc``."""
        path = Path(self.compiler.full_path)
        name = path.name.replace("gcc", "g++") if "gcc" in path.name else "c++"
        return self._as_invoked(str(path.with_name(name)), is_cxx=True)


class Clang(Toolchain):
    name = "clang"

    def cxx(self) -> list[str]:
        return [*self._as_invoked(self.compiler.full_path, is_cxx=True), "--driver-mode=g++"]


def toolchain_for(context: Context, compiler: Env, host: Target, target: Target) -> Toolchain:
    kind: type[Toolchain] = context.plugins.find("ck_toolchains", compiler.toolchain, "toolchain")
    return kind(compiler, host, target)


def with_compiler_variables(context: Context, env: Env, host: Target) -> Env:
    """A compiler's env with ``CK_CC`` and its kin, as they are when building for the host."""
    if not env.toolchain or (toolchain := toolchain_for(context, env, host, host)).objection():
        return env
    return replace(env, variables=toolchain.variables() | env.variables)


def _flag_variables(toolchain: str, target: Target) -> dict[str, str]:
    flags = _FLAGS | {
        "COMPILER_TOOLCHAIN_NAME": "gcc" if toolchain == "gcc" else "clang",
        "LB_OUTPUT": "-o " if toolchain == "gcc" else "",  # only GNU ar takes it
        "EXTRA_LIB_ATOMIC": "" if toolchain == "zig" else "-latomic",
        "LINKER_FLAG_OPENMP": "-lgomp -lrt" if toolchain == "gcc" else "-fopenmp",
    }
    if target.system == "android":
        flags |= {
            # Bionic has these in libc, and no libraries of their names.
            "EXTRA_LIB_RT": "",
            "COMPILER_FLAG_PTHREAD_LIB": "",
            "ANDROID_ABI": target.abi,
            "ANDROID_API_LEVEL": str(target.api),
            "ANDROID_NDK_PLATFORM": f"android-{target.api}",
        }
    return {f"CK_{name}": value for name, value in flags.items()}


def tool_variables(commands: Mapping[str, str]) -> dict[str, str]:
    """The ``CK_*`` variables for the shell commands ``CC``, ``CXX``, ``AR`` and ``RANLIB``."""
    named = {f"CK_{name}": command for name, command in commands.items()}
    return named | {"CK_LB": f"{commands['AR']} rcs"}


def tool_commands(toolchain: Toolchain, work: Path) -> dict[str, str]:
    """The full path of one executable for each of ``CC``, ``CXX``, ``AR`` and ``RANLIB``.

    Build systems disagree on how to split ``$CC``, so a tool with leading arguments, or with spaces
    in its path, gets a script in ``work/bin``. So does a compiler that has flags to add.
    """
    adding = ("CC", "CXX") if toolchain.added is not None else ()
    return {
        name: argv[0]
        if shlex.join(argv) == argv[0] and name not in adding
        else str(work / "bin" / f"ck-{name.lower()}")
        for name, argv in toolchain.tools().items()
    }


def install_shims(toolchain: Toolchain, work: Path) -> dict[str, str]:
    """Write the scripts that ``tool_commands`` names, and return the variables for the tools."""
    tools, commands = toolchain.tools(), tool_commands(toolchain, work)
    for name, command in commands.items():
        if [command] != tools[name]:
            text = f'#!/bin/sh\nexec {shlex.join(tools[name])} "$@"\n'
            if toolchain.added is not None and name in ("CC", "CXX"):
                words = {"tool": tools[name], "used": [str(work / COMPILER_WAS_USED)]}
                words |= toolchain.added._asdict()
                text = _ADDING_SCRIPT.format_map({k: shlex.join(v) for k, v in words.items()})
            script = Path(command)
            if not script.exists() or script.read_bytes() != os.fsencode(text):
                write_atomically(script, os.fsencode(text), executable=True)
            commands[name] = Path(command).name
    return commands | tool_variables(commands)
