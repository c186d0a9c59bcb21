"""Test and time ck on an NVIDIA GPU, and write one file of results within a time limit.

    python tests/benchmarks/gpu.py --download=3.12    # beforehand, with a network and ck installed
    python tests/benchmarks/gpu.py [--minutes=9]      # on the GPU's machine, with its own Python

The second needs no network once the wheels are there. It uses the nvcc, PyTorch, NumPy and SciPy
that are installed, and adds what else it needs to a temporary environment.
"""

import argparse
import contextlib
import importlib.metadata
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
WHEELS = ROOT / ".gpu-wheels"
ALREADY_THERE = ("torch", "numpy", "scipy")
FOR_TESTS = ("pytest>=8", "pytest-xdist>=3.5", "hypothesis>=6.100")
# pip would leave out the last two, which only Python 3.10 needs, unless it ran on that itself.
FOR_INSTALLING = ("hatchling>=1.27", "editables", "exceptiongroup", "tomli")
TESTS = (
    "tests/lib_gemm/test_cuda.py",
    "tests/lib_gemm/test_tuning.py",
    "tests/lib_plan/test_primitives.py",
    "tests/train_bench/test_devices.py",
)
TESTS_SHARE, GRACE_S = 0.5, 10
DESCRIBE_TORCH = "import torch; print(torch.__version__, torch.cuda.get_device_name())"


def download(python_version):
    own = [line for line in importlib.metadata.requires("ck-workflows") if "extra ==" not in line]
    wanted = [line for line in own if not line.startswith(ALREADY_THERE)]
    shutil.rmtree(WHEELS, ignore_errors=True)
    options = f"--dest={WHEELS}", "--only-binary=:all:", f"--python-version={python_version}"
    pip = sys.executable, "-m", "pip", "download", "--quiet"
    subprocess.run([*pip, *options, *wanted, *FOR_TESTS, *FOR_INSTALLING], check=True)
    mebibytes = sum(wheel.stat().st_size for wheel in WHEELS.iterdir()) / 2**20
    print(f"{WHEELS} holds {mebibytes:.1f} MiB; take it along with the checkout")


def describe_machine():
    questions = {
        "gpu": ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"],
        "nvcc": ["nvcc", "--version"],
        "torch": [sys.executable, "-c", DESCRIBE_TORCH],
    }
    facts = {}
    for name, argv in questions.items():
        if not shutil.which(argv[0]):
            sys.exit(f"This needs an NVIDIA GPU and CUDA, and there is no {argv[0]} here.")
        done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
        *_, facts[name] = (done.stderr if done.returncode else done.stdout).strip().split("\n")
        if done.returncode:
            sys.exit(f"This needs an NVIDIA GPU that {name} can use: {facts[name]}")
    return facts


def run_until(deadline, argv, variables):
    """Returns "passed", "failed" or "out of time". An interrupt lets pytest write its report."""
    with subprocess.Popen(argv, cwd=ROOT, env=variables, start_new_session=True) as process:
        try:
            return "failed" if process.wait(max(deadline - time.monotonic(), 0)) else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_S / 2)
            return "out of time"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def make_environment(folder):
    """It sees this Python's packages, even if those are in a virtual environment themselves."""
    venv.create(folder, symlinks=True)
    [site] = folder.glob("lib/python*/site-packages")
    (site / "outer.pth").write_text("\n".join(p for p in sys.path if p.endswith("-packages")))
    return folder / "bin/python"


def read_tests(report):
    results = {"passed": 0, "skipped": {}, "failed": {}}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        name = f"{case.get('classname')}::{case.get('name')}"
        faults = [*case.iter("failure"), *case.iter("error")]
        if faults:
            results["failed"][name] = (faults[0].text or "")[-2000:]
        elif (skipped := case.find("skipped")) is not None:
            results["skipped"][name] = skipped.get("message")
        elif case.get("name"):  # the test that an interrupt cuts short has none
            results["passed"] += 1
    return results


def read_ratios(record):
    return [*map(json.loads, record.read_text().splitlines())] if record.exists() else []


def run_stages(scratch, file, limit_s):
    """Returns whether every stage passed. The file is written after each."""
    start, results = time.monotonic(), {"machine": describe_machine(), "stages": {}}
    python, report, record = make_environment(scratch / "venv"), scratch / "xml", scratch / "jsonl"
    homes = {name: str(scratch / name) for name in ("CK_REPOS", "CK_TOOLS", "GEMM_CACHE_DIR")}
    variables = os.environ | homes | {"CI": "true", "PYTHONUNBUFFERED": "1"}
    offline = ["--no-index", f"--find-links={WHEELS}"] if WHEELS.is_dir() else []
    pytest = ["pytest", "-q", "-m", "gpu and not full", f"-n={len(TESTS)}", "--dist=loadfile"]
    stages = {
        "install": (1, ["-m", "pip", "install", "--quiet", *offline, "--editable=.", *FOR_TESTS]),
        "tests": (TESTS_SHARE, ["-m", *pytest, "--tb=short", f"--junitxml={report}", *TESTS]),
        "benchmark": (1, ["tests/benchmarks/cuda.py", f"--record={record}"]),
    }
    for name, (share, words) in stages.items():
        deadline = start + share * limit_s - GRACE_S
        results["stages"][name] = run_until(deadline, [python, *words], variables)
        results |= {"tests": read_tests(report), "ratios": read_ratios(record)}
        results["seconds"] = round(time.monotonic() - start)
        file.write_text(json.dumps(results, indent=2) + "\n")
        if results["stages"]["install"] != "passed":
            break
    print(f"{file}: " + ", ".join(f"{name} {end}" for name, end in results["stages"].items()))
    return set(results["stages"].values()) == {"passed"}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--download", metavar="VERSION", help="only fetch wheels for that Python")
    parser.add_argument("--file", type=Path, default="gpu-results.json", help="for the results")
    parser.add_argument("--minutes", type=float, default=9, help="the time limit")
    options = parser.parse_args()
    if options.download:
        return download(options.download)
    if not options.file.parent.is_dir():
        parser.error(f"there is no folder {options.file.parent}")
    with tempfile.TemporaryDirectory(prefix="ck-gpu-") as scratch:
        return 0 if run_stages(Path(scratch), options.file, 60 * options.minutes) else 1


if __name__ == "__main__":
    sys.exit(main())
