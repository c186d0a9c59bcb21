"""Compiling ``.cu`` files. The objects are linked by the C compiler, with CUDA's static runtime."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ck import CkError, write_atomically
from ck_package.envs.env import Env
from ck_package.envs.registry import file_stamp
from ck_package.recipes.hashing import digest
from ck_package.recipes.placeholders import Placeholders
from ck_package.recipes.versions import VersionRange
from ck_package.toolchains.cuda_architectures import choose_capabilities
from ck_package.toolchains.toolchain import Language, Toolchain
from ck_platform import capture

_CAPABILITIES = "cuda_compute_capabilities"
_TRIAL = "#include <cmath>\n__global__ void trial(float *x) { *x = std::sqrt(*x); }\n"
_TRIAL_TIMEOUT_S = 120
_OWN_FLAGS = ("-MD", "-I", "-D", "-U", "-O0", "-O1", "-O2", "-O3", "-std=c++")
_WITH_VALUE = ("-I", "-D", "-U", "-include", "-isystem", "-MF")
# A library exports this, so that a program's own kernels are built for the same GPUs.
_INHERITED = "CK_CUDA_COMPUTE_CAPABILITIES"


@dataclass(frozen=True)
class Cuda(Language):
    """nvcc. A build with no C compiler of its own has no ``host_compiler``."""

    name = "lang-cuda"
    suffixes = (".cu",)

    toolkit: Env
    host_compiler: Path
    capabilities: tuple[str, ...]

    @classmethod
    def fitted(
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
                raise CkError(
                    f"{recipe.owner}: --{_CAPABILITIES} needs a CUDA build, as with --tags=cuda"
                )
            return None
        asked = asked or recipe.variables.get(_INHERITED)
        capabilities = choose_capabilities(compiler, asked, lambda: detect(f"compiler,{cls.name}"))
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
        if "-MF" in flags and self.toolkit.version in VersionRange.between("", "10.1.999"):
            flags = [flag for flag in flags[: flags.index("-MF")] if flag != "-MD"]  # it has none
        return [*driver, *_translated(flags), "-c", str(source), "-o", str(output)]

    def link_flags(self) -> list[str]:
        """Installed toolkits keep their libraries in lib64, and NVIDIA's wheels in lib."""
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
            refusals[driver] = _trial(toolkit, driver)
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


def _trial(toolkit: Env, driver: Path) -> str:
    """Why nvcc cannot compile with ``driver``, or an empty string if it can."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "trial.cu").write_text(_TRIAL)
        argv = [toolkit.full_path, "-ccbin", str(driver), "-c", str(source), "-o", f"{source}.o"]
        outcome, output = capture(argv, timeout_s=_TRIAL_TIMEOUT_S)
    errors = [line.strip() for line in output.splitlines() if "error" in line or "fatal" in line]
    return next(iter(errors), f"nvcc ended with {outcome}")[-300:] if outcome.status else ""


def _translated(flags: Sequence[str]) -> Iterator[str]:
    """A C compiler's flags for nvcc, which takes a few itself and passes on the rest."""
    for previous, flag in zip(["", *flags], flags, strict=False):
        if flag.startswith(_OWN_FLAGS) or flag in _WITH_VALUE or previous in _WITH_VALUE:
            yield flag
        elif not flag.startswith(("-std=", "-Wl,")):
            yield "-Xcompiler=" + flag.replace(",", "\\,")
