"""Programs over lib-plan's CPU back end, built with AddressSanitizer and UBSan."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from ck import locked
from support import ROOT, require

ML = ROOT / "repos/ck-ml"
PLAN, GEMM = ML / "package/lib-plan", ML / "package/lib-gemm"
INCLUDES = [f"-I{folder}" for folder in (PLAN / "include", PLAN / "src", GEMM / "include")]
FLAGS = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-fno-strict-aliasing", *INCLUDES]
SANITIZERS = ["-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build(tmp_path_factory, name, sources, *flags):
    executable = tmp_path_factory.mktemp("program") / name
    objects = _library_objects(tmp_path_factory)
    argv = [require("gcc"), *FLAGS, *SANITIZERS, *flags, *sources, *objects, "-lm", "-pthread"]
    subprocess.run([*argv, "-o", executable], check=True)
    return executable


def _library_objects(tmp_path_factory):
    """Compiled once for all of pytest's workers. lib-gemm has sanitizer tests of its own."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "lib-plan-objects"
    folder.mkdir(exist_ok=True)
    gcc = [require("gcc"), *FLAGS]
    commands = [[*gcc, "-O1", "-r", *GEMM.glob("src/*.c"), "-o", "lib-gemm.o"]]
    commands += [[*gcc, *SANITIZERS, "-c", source] for source in PLAN.glob("src/**/*.c")]
    with locked(folder / "lock"), ThreadPoolExecutor(os.cpu_count()) as pool:
        if not (folder / "done").exists():
            list(pool.map(lambda argv: subprocess.run(argv, cwd=folder, check=True), commands))
            (folder / "done").touch()
    return sorted(folder.glob("*.o"))
