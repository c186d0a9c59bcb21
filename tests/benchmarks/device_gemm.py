"""Times lib-gemm against another library on one device; shared by opencl.py and cuda.py."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

import ck

sys.path.insert(0, str(Path(__file__).parents[1]))
from lib_gemm.devices import Library, Matrix, Product, random_stack

TURN_S = 0.05


def access(action, cid, **options):
    result = ck.access({"action": action, "cid": cid, **options})
    if result["return"]:
        sys.exit(result["error"])
    return result


def installed_library(variation, prefix):
    folder = access("install", "package:lib-gemm", tags=variation)["path"]
    return Library(Path(folder, f"lib/libgemm_{variation}.so"), prefix)


class Ours:
    """A contender: `queue` starts the product, `finish` waits, and `result` returns C."""

    def __init__(self, device, a, b):
        (m, k), n = a.shape, b.shape[1]
        arrays = a, b, np.zeros((m, n), np.float32)
        matrices = (Matrix(device.upload(each), 0, 0, each.shape[1]) for each in arrays)
        self.device, self.product = device, Product(False, False, m, n, k, 1, 1, 0, *matrices)

    def queue(self):
        self.device.sgemm(self.product)

    def finish(self):
        self.device.finish()

    def result(self):
        return self.device.download(self.product.c.buffer, self.product.m * self.product.n)


def seconds_per_call(contender, calls):
    start = time.perf_counter()
    for _ in range(calls):
        contender.queue()
    contender.finish()
    return (time.perf_counter() - start) / calls


def compare(makers, m, k, n, rounds):
    """Return each contender's median GFLOPS, and the median ratio over adjacent turns."""
    a, b = random_stack(m, k), random_stack(k, n)
    expected = (a.astype(float) @ b.astype(float)).ravel()
    contenders = [make(a, b) for make in makers]
    for contender in contenders:
        contender.queue()
        np.testing.assert_allclose(contender.result(), expected, rtol=0, atol=4e-6 * k)
    turns = [(each, 1 + int(TURN_S / seconds_per_call(each, 2))) for each in contenders]
    seconds = [[seconds_per_call(*turn) for turn in turns] for _ in range(rounds)]
    ours, theirs = 2e-9 * m * k * n / np.transpose(seconds)
    return [statistics.median(column) for column in (ours, theirs, ours / theirs)]


def print_comparison(makers, rival, shapes, rounds):
    """Also returns the rows, by their shapes."""
    rows = {}
    print(f"{'m x k x n':<20}{'lib-gemm':>10}{rival:>10}{'ratio':>8}   (GFLOPS)", flush=True)
    for shape in shapes:
        name = "x".join(map(str, shape))
        ours, theirs, ratio = rows[name] = compare(makers, *shape, rounds)
        print(f"{name:<20}{ours:>10.1f}{theirs:>10.1f}{ratio:>8.2f}", flush=True)
    return rows
