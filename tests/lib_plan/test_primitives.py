"""Every primitive on every back end, against NumPy. CUDA's run on the CPU, and on any GPU."""

import functools
import os
import re
from dataclasses import replace

import numpy as np
import pytest

from ck_model.evaluator import Evaluator
from lib_gemm.arm import ARM64, V7A
from lib_gemm.harness import IS_ARM64, KERNELS, run
from lib_plan import backends
from lib_plan.backends import Backend
from lib_plan.cases import SORTS, Cases, convolutions, instructions, matmuls, one_of_each
from support import require
from train_bench.pocl import pocl_variables

# lib-plan has one width of vector for both of lib-gemm's narrowest kernels.
CPUS = [f"{kernel}-{threads}" for kernel in KERNELS[:-1] for threads in (1, 3)]
CUDAS = ["emulated", pytest.param("cuda", marks=pytest.mark.gpu)]
each_sort = pytest.mark.parametrize("sort", SORTS, ids=lambda sort: sort.__name__)


@pytest.fixture(scope="module")
def host_objects(tmp_path_factory):
    return backends.compile_host(tmp_path_factory.mktemp("host"))


@pytest.fixture(scope="module")
def emulating(host_objects, tmp_path_factory):
    return backends.link_with_emulated_cuda(host_objects, tmp_path_factory.mktemp("emulated"))


@pytest.fixture(scope="module")
def with_cuda(host_objects, tmp_path_factory):
    return backends.link_with_cuda(host_objects, tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="module")
def wide(host_objects, tmp_path_factory):
    if IS_ARM64:
        pytest.skip("no ARM processor has vectors of 16 floats")
    return backends.link_with_16_lanes(host_objects, tmp_path_factory.mktemp("wide"))


@pytest.fixture(scope="module")
def arm64(tmp_path_factory):
    return backends.link_for_arm(ARM64, tmp_path_factory.mktemp("arm64"))


@pytest.fixture(scope="module")
def v7a(tmp_path_factory):
    return backends.link_for_arm(V7A, tmp_path_factory.mktemp("v7a"))


@pytest.fixture
def backend(request, pocl_cache):
    built = request.getfixturevalue
    if request.param in ("emulated", "cuda"):
        return Backend((built("with_cuda" if request.param == "cuda" else "emulating"),), "cuda:0")
    if request.param == "opencl":
        return Backend((built("emulating"),), "opencl:0", pocl_variables(pocl_cache))
    if request.param == "wide":
        return Backend((built("wide"),), "cpu", {"GEMM_KERNEL": "avx2"})
    if request.param in ("arm64", "v7a"):
        return Backend(built(request.param), "cpu")
    kernel, threads = request.param.split("-")
    return Backend(
        (built("emulating"),), "cpu", {"GEMM_KERNEL": kernel, "GEMM_NUM_THREADS": threads}
    )


def on(*names):
    return pytest.mark.parametrize("backend", names, indirect=True)


@functools.lru_cache(maxsize=2)
def reference(sort, seed, repeats):
    sort(cases := Cases(seed))
    evaluator = Evaluator(plan := cases.plan(), cases.weights)
    with np.errstate(all="ignore"):
        for _ in range(repeats):
            evaluator.predict(())
        after = {
            name: evaluator.weights[name].astype(old.dtype) for name, old in cases.weights.items()
        }
    return plan, cases.weights, after


def check(backend, sort, folder, seed=0, repeats=1, **options):
    plan, before, expected = reference(sort, seed, repeats)
    actual, kernel = backend.predict(plan, before, folder, repeats=repeats, **options)
    if kernel != backend.variables.get("GEMM_KERNEL", kernel):
        pytest.skip("this CPU cannot run that kernel")
    # Elsewhere the values are whole, and a wrong one is far off.
    tolerance = {"rtol": 5e-6, "atol": 1e-6} if sort is instructions else {"rtol": 0, "atol": 0.01}
    for name, values in expected.items():
        if not np.array_equal(actual[name], values):
            users = [item for item in plan.predictions if name in [t.name for t in item.outputs]]
            limits = tolerance if values.dtype == np.float32 else {"rtol": 0}
            np.testing.assert_allclose(actual[name], values, **limits, err_msg=f"{name} of {users}")


@on(*CPUS, "opencl", *CUDAS)
@each_sort
def test_a_back_end_agrees_with_numpy(backend, sort, tmp_path):
    check(backend, sort, tmp_path)


@pytest.mark.full
@on(*CPUS, "opencl", *CUDAS)
@each_sort
@pytest.mark.parametrize("seed", range(1, 6))
def test_more_shapes(backend, sort, seed, tmp_path):
    check(backend, sort, tmp_path, seed)


@pytest.mark.full
@on("wide", "arm64", "v7a")
@each_sort
def test_the_vectors_that_this_machine_may_lack(backend, sort, tmp_path):
    check(backend, sort, tmp_path)


@on(pytest.param("opencl", marks=pytest.mark.full), *CUDAS)
@pytest.mark.parametrize("sort", [matmuls, convolutions], ids=lambda sort: sort.__name__)
def test_other_tile_and_work_sizes_give_the_same_answers(backend, sort, tmp_path):
    sizes = {"PLAN_SQUARE": "8", "PLAN_BUSY_GROUPS": "8", "PLAN_GROUP_SIDE": "4"}
    check(replace(backend, variables=backend.variables | sizes), sort, tmp_path)


@pytest.mark.full
@on("opencl")
@each_sort
@pytest.mark.parametrize("limit", [1, 16])
def test_opencl_keeps_within_a_small_limit_on_groups(backend, sort, limit, tmp_path):
    variables = backend.variables | {"POCL_MAX_WORK_GROUP_SIZE": str(limit)}
    check(replace(backend, variables=variables), sort, tmp_path)


@on(CPUS[-1], "opencl", *CUDAS)
def test_later_runs_do_the_same_work_as_the_first(backend, tmp_path):
    """On CUDA they replay a graph."""
    check(backend, one_of_each, tmp_path, repeats=3)


@on(CPUS[-1], "opencl", *CUDAS)
def test_a_device_gives_the_same_bits_each_time(backend, tmp_path):
    plan, whole, _ = reference(one_of_each, 0, 3)
    random = np.random.default_rng(0)
    weights = {name: values * random.uniform(1, 2, values.shape) for name, values in whole.items()}
    weights = {name: values.astype(whole[name].dtype) for name, values in weights.items()}
    first, second = (backend.predict(plan, weights, tmp_path)[0] for _ in range(2))
    assert all(first[name].tobytes() == second[name].tobytes() for name in first)


@on(CPUS[-1], *CUDAS)
def test_tensors_may_lie_far_into_the_arena(backend, tmp_path):
    """Past 2^31 words if the system will promise 8 GiB, which stay untouched; else 2^31 bytes."""
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    check(backend, one_of_each, tmp_path, first_word=2**31 if memory_bytes > 10e9 else 2**29)


def test_nvcc_compiles_the_kernels_without_warnings_or_spills(tmp_path):
    checks = ["-Werror=all-warnings", "-Xptxas=--warn-on-spills,--warning-as-error"]
    source, output = backends.PLAN / "cuda/cuda.cu", tmp_path / "kernels.cubin"
    run(require("nvcc"), "-arch=sm_80", "-cubin", *checks, *backends.INCLUDES, source, "-o", output)
    assert re.search(rb"product_kernel", output.read_bytes())
