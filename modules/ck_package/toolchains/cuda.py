"""Compiling ``.cu`` files with nvcc, for GPU architectures that its toolkit supports."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ck import CkError, as_list, write_atomically
from ck_package.envs.env import Env
from ck_package.envs.registry import file_stamp
from ck_package.recipes.hashing import digest
from ck_package.recipes.placeholders import Placeholders
from ck_package.recipes.versions import VersionRange
from ck_package.toolchains.toolchain import Language, Toolchain
from ck_platform import capture

_CAPABILITIES = "cuda_compute_capabilities"
_TRIAL = "#include <cmath>\n__global__ void trial(float *x) { *x = std::sqrt(*x); }\n"
_TRIAL_TIMEOUT_S = 120
_OWN_FLAGS = ("-MD", "-I", "-D", "-U", "-O0", "-O1", "-O2", "-O3", "-std=c++")
_WITH_VALUE = ("-I", "-D", "-U", "-include", "-isystem", "-MF")
# A library exports this, so that a program's own kernels are built for the same GPUs.
_INHERITED = "CK_CUDA_COMPUTE_CAPABILITIES"
# The first and last toolkit for each compute capability, from NVIDIA's release notes. A toolkit
# that is on disk is asked instead; this serves older ones, planned ones, and advice.
_TOOLKITS = {
    "3.0": ("", "10.2"),
    **dict.fromkeys(("3.5", "3.7"), ("", "11.8")),
    **dict.fromkeys(("5.0", "5.2", "5.3"), ("7.0", "12.9")),
    **dict.fromkeys(("6.0", "6.1", "6.2"), ("8.0", "12.9")),
    **dict.fromkeys(("7.0", "7.2"), ("9.1", "12.9")),
    "7.5": ("10.0", ""),
    "8.0": ("11.0", ""),
    "8.6": ("11.1", ""),
    "8.7": ("11.4", ""),
    **dict.fromkeys(("8.9", "9.0"), ("11.8", "")),
    "10.1": ("12.8", "12.9"),
    **dict.fromkeys(("10.0", "12.0"), ("12.8", "")),
    **dict.fromkeys(("10.3", "12.1"), ("12.9", "")),
    **dict.fromkeys(("8.8", "11.0"), ("13.0", "")),
}
# Code for X.0 runs on every X.Y, and the last one's PTX on anything newer.
_PORTABLE = ("6.0", "7.0", "7.5", "8.0", "9.0")
_PROBE_TIMEOUT_S = 20


@dataclass(frozen=True)
class Cuda(Language):
    """The nvcc compiler. A build with no C compiler of its own has no ``host_compiler``."""

    name = "lang-cuda"
    suffixes = (".cu",)

    toolkit: Env
    host_compiler: Path
    capabilities: tuple[str, ...]

    @classmethod
    def for_build(
        cls,
        compiler: Env | None,
        toolchain: Toolchain | None,
        recipe: Placeholders,
        detect: Callable[[str], Iterable[Env]],
        cache: Path,
    ) -> Cuda | None:
        """Choose and check the GPU architectures and nvcc's host compiler."""
        asked = recipe.values.get(_CAPABILITIES)
        if compiler is None:
            if asked:
                cause = f"--{_CAPABILITIES} needs a CUDA build, as with --tags=cuda"
                raise CkError(f"{recipe.owner}: {cause}")
            return None
        asked = asked or recipe.variables.get(_INHERITED)
        capabilities = _choose_capabilities(compiler, asked, detect(f"compiler,{cls.name}"))
        if toolchain is None:
            return cls(compiler, Path(), capabilities)
        if toolchain.is_cross or toolchain.target.libc:
            raise CkError(f"{recipe.owner}: CUDA code cannot be built for {toolchain.target.key}")
        compilers = chain([toolchain.compiler], detect("compiler,lang-cpp"))
        return cls(compiler, _choose_host_compiler(compiler, compilers, cache), capabilities)

    @property
    def identity(self) -> list[str]:
        return [self.toolkit.uid, file_stamp(self.host_compiler), *self.capabilities]

    @property
    def values(self) -> dict[str, object]:
        return {_CAPABILITIES: ",".join(self.capabilities)}

    def compile(self, source: Path, output: Path, flags: Sequence[str]) -> list[str]:
        numbers = [capability.replace(".", "") for capability in self.capabilities]
        code = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]
        ptx = f"-gencode=arch=compute_{numbers[-1]},code=compute_{numbers[-1]}"
        driver = [self.toolkit.full_path, "-ccbin", str(self.host_compiler), *code, ptx]
        if "-MF" in flags and self.toolkit.version in VersionRange("", "10.1.999"):
            flags = [flag for flag in flags[: flags.index("-MF")] if flag != "-MD"]  # it has none
        return [*driver, *_translated(flags), "-c", str(source), "-o", str(output)]

    def link_flags(self) -> list[str]:
        """Link the static runtime, from lib64 in a toolkit or lib in NVIDIA's wheels."""
        root = Path(self.toolkit.full_path).parent.parent
        libraries = ("cudart_static", "stdc++", "dl", "rt", "pthread")
        return [f"-L{root / 'lib64'}", f"-L{root / 'lib'}", *(f"-l{name}" for name in libraries)]


def _choose_host_compiler(toolkit: Env, compilers: Iterable[Env], cache: Path) -> Path:
    """The C++ driver of the first of ``compilers`` that this nvcc accepts, found by trying.

    Each toolkit refuses compilers newer than itself, and overriding that brings stranger errors.
    """
    refusals = {}
    for driver in filter(None, map(_cxx_driver, compilers)):
        passed = cache / "nvcc" / digest(toolkit.uid, file_stamp(driver))
        if passed.exists() or not os.path.exists(toolkit.full_path):
            return driver
        if driver not in refusals:
            refusals[driver] = _try_compiling(toolkit, driver)
        if not refusals[driver]:
            write_atomically(passed, b"")
            return driver
    tried = "".join(f"\n  - {driver}: {cause}" for driver, cause in refusals.items())
    raise CkError(
        f"CUDA {toolkit.version} has no host compiler that it accepts{tried and ':'}{tried}",
        hint="install a g++ that this toolkit supports, such as g++-12",
    )


def _cxx_driver(compiler: Env) -> Path | None:
    """``g++-12`` beside ``gcc-12``, or ``clang++`` beside ``clang``, if it is installed."""
    path = Path(compiler.full_path)
    names = {"gcc": "g++", "clang": "clang++"}
    if compiler.toolchain not in names:
        return None
    name = path.name.replace(compiler.toolchain, names[compiler.toolchain])
    driver = path.with_name("c++" if name == path.name else name)
    return driver if driver.exists() else None


def _try_compiling(toolkit: Env, driver: Path) -> str:
    """Why nvcc cannot compile with ``driver``, or an empty string if it can."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "trial.cu").write_text(_TRIAL)
        argv = [toolkit.full_path, "-ccbin", str(driver), "-c", str(source), "-o", f"{source}.o"]
        result, output = capture(argv, timeout_s=_TRIAL_TIMEOUT_S)
    errors = [line.strip() for line in output.splitlines() if "error" in line or "fatal" in line]
    return next(iter(errors), f"nvcc ended with {result}")[-300:] if result.status else ""


def _translated(flags: Sequence[str]) -> Iterator[str]:
    """A C compiler's flags for nvcc, which takes a few itself and passes on the rest."""
    for previous, flag in zip(["", *flags], flags, strict=False):
        if flag.startswith(_OWN_FLAGS) or flag in _WITH_VALUE or previous in _WITH_VALUE:
            yield flag
        elif not flag.startswith(("-std=", "-Wl,")):
            yield "-Xcompiler=" + flag.replace(",", "\\,")


def _choose_capabilities(toolkit: Env, asked: object, others: Iterable[Env]) -> tuple[str, ...]:
    """The compute capabilities asked for, else the usable GPUs', else a portable set."""
    supported = _supported_by(toolkit)
    wanted = [_normalised(word) for word in as_list(asked)]
    if not wanted:
        oldest = min(map(float, supported), default=0.0)
        present = _installed_gpus()
        usable = [capability for capability in present if float(capability) >= oldest]
        if present and set(usable) <= set(supported):
            wanted = usable or present  # with every GPU too old, the refusal below says so
        else:
            wanted = [name for name in _PORTABLE if name in supported] or supported[-1:]
    for capability in wanted:
        if capability not in supported:
            raise _unsupported_error(toolkit, capability, supported, others)
    return tuple(sorted(set(wanted), key=float))


def _supported_by(toolkit: Env) -> list[str]:
    numbers = []
    if os.path.exists(toolkit.full_path):
        _, listing = capture([toolkit.full_path, "--list-gpu-arch"], timeout_s=_PROBE_TIMEOUT_S)
        numbers = re.findall(r"(?m)^compute_(\d+)\s*$", listing)
    series = ".".join(toolkit.version.split(".")[:2])
    known = [name for name, ends in _TOOLKITS.items() if series in VersionRange(*ends)]
    return sorted(map(_normalised, numbers) if numbers else known, key=float)


def _normalised(word: str) -> str:
    """``8.6`` for 8.6, 86, sm_86 and compute_86."""
    if not (match := re.fullmatch(r"(?:sm_|compute_)?([1-9]\d?)\.?(\d)", word)):
        raise CkError(f"{word!r} is not a compute capability", hint="write them as in 8.0,9.0")
    return f"{match[1]}.{match[2]}"


def _unsupported_error(
    toolkit: Env, capability: str, supported: list[str], others: Iterable[Env]
) -> CkError:
    message = (
        f"CUDA {toolkit.version} at {toolkit.full_path} cannot build for compute capability "
        f"{capability}; it has {', '.join(supported)}"
    )
    for other in others:
        if capability in _supported_by(other):
            option = f"--deps.cuda=v{other.version}"
            return CkError(
                message, hint=f"CUDA {other.version} at {other.full_path} can: add {option}"
            )
    if capability not in _TOOLKITS:
        return CkError(message, hint="no toolkit that ck knows of has it")
    first, last = _TOOLKITS[capability]
    span = f"CUDA {last} is the last that has it" if last else f"it needs CUDA {first} or later"
    return CkError(message, hint=f"{span}; install that, and point $CUDA_HOME at it")


def _installed_gpus() -> list[str]:
    if not (tool := shutil.which("nvidia-smi")):
        return []
    argv = [tool, "--query-gpu=compute_cap", "--format=csv,noheader"]
    return re.findall(r"(?m)^(\d+\.\d)\s*$", capture(argv, timeout_s=_PROBE_TIMEOUT_S)[1])
