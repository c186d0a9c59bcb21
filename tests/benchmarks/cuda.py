"""Print our speed on an NVIDIA GPU as ratios to cuBLAS and PyTorch; above 1, ours is faster.

    python tests/benchmarks/cuda.py [--models=mlp,lenet] [--record=FILE]

This needs a GPU, and a CUDA build of PyTorch, through which it also calls cuBLAS. TF32 is off.
The two sides take turns. Products must give NumPy's answer, and training the same loss.
"""

import argparse
import json
import math
import os
import shutil
import statistics
import sys
from functools import partial
from unittest import mock

from device_gemm import Ours, installed_library, print_comparison

import ck
from lib_gemm.devices import Device, DeviceError

NEEDS_GPU = "This benchmark needs an NVIDIA GPU"
SHAPES = [(512, 512, 512), (1024, 1024, 1024), (4096, 4096, 4096), (128, 784, 256)]
MODELS = "mlp,lenet,resnet18,gpt,mobilenet-v2"
SLICE_DEPTHS = "8", "16"
# The rate is low enough that rounding differences do not grow into different losses.
TRAINING = {"device": "cuda", "batch_size": 128, "learning_rate": 0.001, "seed": 0}


def import_torch():
    try:
        import torch
    except ImportError:
        sys.exit("This benchmark needs a CUDA build of PyTorch: pip install torch")
    if not torch.cuda.is_available():
        sys.exit(f"{NEEDS_GPU} that PyTorch {torch.__version__} can use.")
    torch.set_float32_matmul_precision("highest")
    return torch


class CuBlas:
    def __init__(self, torch, a, b):
        self.torch = torch
        self.a, self.b = (torch.from_numpy(each).cuda() for each in (a, b))
        self.c = self.a.new_zeros(len(a), b.shape[1])

    def queue(self):
        self.torch.mm(self.a, self.b, out=self.c)

    def finish(self):
        self.torch.cuda.synchronize()

    def result(self):
        return self.c.cpu().numpy().ravel()


def train(model, engine, steps):
    params = TRAINING | {"model": model, "engine": engine, "steps": steps}
    result = ck.access({"action": "run", "cid": "program:train-bench", "params": params})
    if result["return"]:
        raise DeviceError(f"{engine}: {result['error']}")
    return result["characteristics"]["step_ms"], result["characteristics"]["final_loss"]


def compare_training(model, steps, rounds):
    """Return the medians of our milliseconds, PyTorch's and their ratio."""
    rows = []
    for _ in range(rounds):
        our_ms, our_loss = train(model, "native", steps)
        their_ms, their_loss = train(model, "torch", steps)
        if not math.isclose(our_loss, their_loss, rel_tol=1e-2):
            raise DeviceError(f"our final loss is {our_loss}, but PyTorch's is {their_loss}")
        rows.append((our_ms, their_ms, their_ms / our_ms))
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def time_products(torch, record):
    library = installed_library("cuda", "gemm_cuda")
    print(f"{library.describe(0).name.decode()}, PyTorch {torch.__version__}")
    for depth in SLICE_DEPTHS:
        print(f"\nGEMM_CUDA_DEPTH={depth}")
        with mock.patch.dict(os.environ, GEMM_CUDA_DEPTH=depth), Device(library) as device:
            makers = partial(Ours, device), partial(CuBlas, torch)
            for shape, row in print_comparison(makers, "cuBLAS", SHAPES, rounds=5).items():
                figures = dict(zip(("gflops", "cublas_gflops", "ratio"), row, strict=True))
                record(sgemm=shape, depth=int(depth), **figures)


def time_training(options, record):
    """Returns how many models failed. One that does leaves the others their turn."""
    failures = 0
    print(f"\n{'model':<17}{'train-bench':>13}{'PyTorch':>10}{'ratio':>8}   (ms)")
    for model in options.models.split(","):
        try:
            ours, theirs, ratio = compare_training(model, options.steps, options.rounds)
        except DeviceError as error:
            failures += 1
            record(model=model, error=str(error))
            print(f"{model:<17}{error}", flush=True)
        else:
            record(model=model, step_ms=ours, pytorch_step_ms=theirs, ratio=ratio)
            print(f"{model:<17}{ours:>13.3f}{theirs:>10.3f}{ratio:>8.2f}", flush=True)
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", default=MODELS, help="models (default: %(default)s)")
    parser.add_argument("--steps", type=int, default=30, help="training steps in each turn")
    parser.add_argument("--rounds", type=int, default=2, help="training turns for each side")
    parser.add_argument("--record", default=os.devnull, help="a file for a line of JSON a row")
    options = parser.parse_args()
    if not shutil.which("nvidia-smi"):
        sys.exit(f"{NEEDS_GPU}, and there is no NVIDIA driver here (no nvidia-smi).")
    with open(options.record, "w") as file:

        def record(**row):
            print(json.dumps(row), file=file, flush=True)

        time_products(import_torch(), record)
        return 1 if time_training(options, record) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except DeviceError as error:
        sys.exit(str(error))
