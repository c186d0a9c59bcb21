"""Builds predict.c with all of lib-plan's back ends, and runs plans with it."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from ck_model.plans.arena import Arena, plan_arena
from ck_model.plans.text import plan_bytes
from ck_model.plans.weights import read_weights, weight_words
from lib_gemm.arm import V7A
from lib_gemm.harness import run
from support import ROOT, require

PLAN, GEMM = (ROOT / "repos/ck-ml/package" / name for name in ("lib-plan", "lib-gemm"))
HERE = Path(__file__).parent
EMULATOR = ROOT / "tests/lib_gemm/cuda_on_cpu"
INCLUDES = [f"-I{PLAN / 'include'}", f"-I{GEMM / 'include'}"]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
CUDA_SOURCES = [*PLAN.glob("cuda/*.cu"), *GEMM.glob("cuda/*.cu")]
# A GPU faults on a misaligned vector, and need not wrap an integer round as x86 does.
TRAPS = ["-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"]
NOTHING_KEPT = {"GEMM_CACHE_DIR": ""}


def package_flags():
    flags = json.loads((PLAN / ".cm/meta.json").read_text())["build"]["flags"]
    return [flag for flag in flags if "$" not in flag]


def compile_all(command, sources, folder):
    folder.mkdir()
    objects = [folder / f"{number}-{source.stem}.o" for number, source in enumerate(sources)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda a, b: run(*command, *INCLUDES, "-c", a, "-o", b), sources, objects))
    return objects


def compile_host(folder):
    """All but the CUDA sources. The CPU's kernels get the flags that the package gives them."""
    cc = [require("cc"), "-std=gnu11", *WARNINGS, "-pthread", "-DWITH_OPENCL", "-DWITH_CUDA"]
    tuned = sorted(PLAN.glob("src/cpu/*.c"), reverse=True)
    plain = [*{*PLAN.glob("**/*.c")} - {*tuned}, HERE / "predict.c"]
    # A library of its own, since it too has a function called `fail`.
    opencl = folder / "libgemm_opencl.so"
    shared = ["-shared", "-fPIC", "-fvisibility=hidden", *INCLUDES]
    run(*cc, *shared, *GEMM.glob("opencl/*.c"), *GEMM.glob("gpu/*.c"), "-ldl", "-o", opencl)
    return [
        *compile_all([*cc, *package_flags()], tuned, folder / "cpu"),
        *compile_all([*cc, *TRAPS], plain, folder / "plain"),
        *compile_all([*cc, "-O1"], [*GEMM.glob("src/*.c")], folder / "gemm"),
        opencl,
    ]


def link_with_emulated_cuda(host, folder):
    cxx = [require("c++"), "-std=c++17", "-O1", "-fno-strict-aliasing", *WARNINGS, *TRAPS]
    cxx += ["-Wno-unknown-pragmas", f"-I{EMULATOR}", "-x", "c++"]
    objects = compile_all(cxx, [*CUDA_SOURCES, EMULATOR / "runtime.cc"], folder / "cuda")
    run(require("c++"), *objects, *host, "-pthread", "-ldl", "-o", folder / "predict")
    return folder / "predict"


def link_with_cuda(host, folder):
    nvcc = [require("nvcc"), "-O3", "-arch=native"]
    objects = compile_all(nvcc, CUDA_SOURCES, folder / "cuda")
    run(*nvcc, *objects, *host, "-ldl", "-o", folder / "predict")
    return folder / "predict"


def link_with_16_lanes(host, folder):
    """For the CPU alone. Its AVX2 kernels have AVX-512's width and tiles."""
    flags = [*package_flags(), "-Wno-psabi", f"-I{PLAN / 'src/cpu'}", *INCLUDES]
    others = [path for path in host if not path.name.endswith("vectors_avx2.o")]
    no_cuda = ["-Wl,--defsym=cuda_backend=opencl_backend", "-pthread", "-lm"]
    run(require("cc"), *flags, HERE / "wide.c", *others, *no_cuda, "-o", folder / "predict")
    return folder / "predict"


def link_for_arm(arm, folder):
    """Returns the command that runs it."""
    sources = [*PLAN.glob("src/**/*.c"), *GEMM.glob("src/*.c"), HERE / "predict.c"]
    flags = [*package_flags(), *INCLUDES, *(["-mfpu=neon"] if arm is V7A else []), "-static"]
    executable = arm.link(folder / "predict", *flags, *sources, "-lm")
    return require(arm.qemu), "-cpu", arm.cpu, executable


@dataclass(frozen=True)
class Backend:
    command: tuple
    device: str
    variables: dict = field(default_factory=dict)

    def predict(self, plan, weights, folder, *, repeats=1, first_word=0):
        """The weights afterwards, and the name of lib-gemm's CPU kernel."""
        placed = tuple(replace(operation, device=self.device) for operation in plan.predictions)
        arena = plan_arena(plan)
        offsets = {name: first_word + offset for name, offset in arena.offsets.items()}
        text = plan_bytes(
            replace(plan, predictions=placed), Arena(first_word + arena.size, offsets)
        )
        (folder / "plan.txt").write_bytes(text)
        weight_words(plan, weights).tofile(folder / "weights.bin")
        argv, variables = [*self.command, str(repeats)], os.environ | NOTHING_KEPT | self.variables
        done = subprocess.run(
            argv, cwd=folder, env=variables, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return read_weights(folder / "after.bin", plan), done.stdout.strip()
