"""Runs a plan's prediction or step in the C runtime, on arrays of the test's choosing."""

import hashlib
import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ck import locked
from ck_model.plans.arena import plan_arena
from ck_model.plans.plan import RATE, STEP_NUMBER, Parameter, Plan
from ck_model.plans.text import plan_bytes
from ck_model.plans.weights import read_weights, weight_words
from ck_model.schedule import initial_weights
from lib_gemm.harness import run
from support import ROOT, require

PLAN, GEMM = (ROOT / "repos/ck-ml/package" / name for name in ("lib-plan", "lib-gemm"))
MAIN = ROOT / "tests/lib_plan/predict.c"


def build_runtime(cache):
    """With the OpenCL back end, and unoptimised to save time. It is kept until a source changes."""
    files = sorted([MAIN, *PLAN.glob("**/*.[ch]"), *GEMM.glob("**/*.[ch]")])
    folder = cache / hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]
    cc = [require("cc"), "-std=gnu11", "-pthread", "-DWITH_OPENCL"]
    cc += [f"-I{package / 'include'}" for package in (PLAN, GEMM)]
    opencl, executable = folder / "libgemm_opencl.so", folder / "predict"
    with locked(cache / "lock"):
        if not executable.exists():
            folder.mkdir(exist_ok=True)
            sources = [*GEMM.glob("opencl/*.c"), *GEMM.glob("gpu/*.c")]
            run(*cc, "-shared", "-fPIC", "-fvisibility=hidden", *sources, "-ldl", "-o", opencl)
            sources = [MAIN, *PLAN.glob("**/*.c"), *GEMM.glob("src/*.c"), opencl]
            run(*cc, *sources, "-lm", "-ldl", "-o", executable)
    return executable


@dataclass(frozen=True)
class Runtime:
    executable: Path
    folder: Path
    device: str = "cpu"
    variables: dict | None = None

    def predict(self, plan, inputs):
        """The outputs."""
        after = self._run(plan, plan.predictions, dict(zip(plan.inputs, inputs, strict=True)))
        return [after[output.name] for output in plan.outputs]

    def step(self, plan, inputs, labels, rate, weights=None):
        """The loss, and every weight afterwards."""
        feeds = dict(zip(plan.inputs, inputs, strict=True))
        feeds |= {p.tensor: weights[p.tensor.name] for p in plan.parameters if weights}
        feeds |= {plan.labels: np.reshape(labels, plan.labels.shape), RATE: rate, STEP_NUMBER: 0}
        after = self._run(plan, plan.operations, feeds)
        return float(after[plan.loss.name]), after

    def _run(self, plan, operations, feeds):
        """The ports are made parameters, so that the weights file brings them in and out."""
        ports = (Parameter(port, values=feeds.get(port, 0)) for port in (*plan.ports, *plan.state))
        kept = (replace(p, values=feeds.get(p.tensor, p.values)) for p in plan.parameters)
        placed = tuple(replace(operation, device=self.device) for operation in operations)
        plan = Plan((), plan.outputs[:1], (*kept, *ports), (), placed)
        (self.folder / "plan.txt").write_bytes(plan_bytes(plan, plan_arena(plan)))
        weight_words(plan, initial_weights(plan, 0)).tofile(self.folder / "weights.bin")
        variables = os.environ | {"GEMM_NUM_THREADS": "1"} | (self.variables or {})
        done = subprocess.run(
            self.executable, cwd=self.folder, env=variables, capture_output=True, timeout=600
        )
        assert done.returncode == 0, done.stderr.decode()
        return {k: np.array(v) for k, v in read_weights(self.folder / "after.bin", plan).items()}
