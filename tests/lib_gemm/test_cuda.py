"""The CUDA library: built by nvcc, run on the CPU from the same sources, and run on any GPU."""

import ctypes
import re
import sys
from pathlib import Path

import pytest

from lib_gemm.device_promises import DevicePromises
from lib_gemm.devices import Device, DeviceError, Library, assert_matches_numpy
from lib_gemm.harness import HERE, PACKAGE, link, run
from support import require

INCLUDE = f"-I{PACKAGE / 'include'}"


def install(cli, *options):
    require("nvcc")
    result = cli.json("install", "package:lib-gemm", "--tags=cuda", *options)
    return Path(result["path"], "lib/libgemm_cuda.so")


@pytest.fixture(autouse=True)
def _nothing_kept(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMM_CACHE_DIR", str(tmp_path))


def set_variables(monkeypatch, text):
    for name, _, value in (word.partition("=") for word in text.split()):
        monkeypatch.setenv(f"GEMM_CUDA_{name}", value)


@pytest.fixture(scope="module")
def cublas(tmp_path_factory):
    output, source = tmp_path_factory.mktemp("cublas") / "lib.so", HERE / "cuda_on_cpu/cublas.c"
    return link(require("cc"), output, "-shared", "-fPIC", source)


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    output, runtime = tmp_path_factory.mktemp("cuda") / "libgemm_cuda.so", HERE / "cuda_on_cpu"
    sources = [*PACKAGE.glob("cuda/*.cu"), runtime / "runtime.cc"]
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"]
    flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{runtime}"]
    # A GPU faults on a misaligned vector, which x86 may forgive.
    flags += ["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-fno-strict-aliasing"]
    in_c = link(require("cc"), output.with_name("c.o"), "-r", "-fPIC", *PACKAGE.glob("gpu/*.c"))
    run(require("c++"), *flags, *warnings, INCLUDE, in_c, "-x", "c++", *sources, "-o", output)
    return Library(output, "gemm_cuda")


@pytest.fixture(scope="module")
def on_gpu(shared_cli):
    return Library(install(shared_cli), "gemm_cuda")


class TestOnCpu(DevicePromises):
    # One multiprocessor is kept busy by the largest square that suits a shape.
    @pytest.fixture(params=["", "DEPTH=16", "SIDE=64", "BLOCKS=8", "KERNEL=cublas"])
    def device(self, request, on_cpu, cublas, monkeypatch):
        set_variables(monkeypatch, request.param)
        monkeypatch.setenv("GEMM_CUBLAS_LIBRARY", str(cublas))
        with Device(on_cpu) as device:
            yield device


@pytest.mark.gpu
class TestOnGpu(DevicePromises):
    @pytest.fixture(params=["", "DEPTH=16", "KERNEL=cublas"])
    def device(self, request, on_gpu, monkeypatch):
        set_variables(monkeypatch, request.param)
        if "cublas" in request.param:
            # This loads the cuBLAS that came with it, which the system's paths may lack.
            pytest.importorskip("torch")
        with Device(on_gpu) as device:
            yield device

    @pytest.mark.parametrize("transposes", ["NN", "NT", "TN", "TT"])
    def test_products_that_fill_the_gpu(self, device, transposes):
        for side in (500, 1000, 2100):
            assert_matches_numpy(device, side, side + 1, 203, beta=1, transposes=transposes)

    def test_a_batch_taller_than_a_grid(self, device):
        assert_matches_numpy(device, 2, 3, 4, batch=70000)


def test_cublas_multiplies_once_it_is_kept(on_cpu, cublas, monkeypatch):
    monkeypatch.setenv("GEMM_CUBLAS_LIBRARY", str(cublas))
    count = ctypes.c_int.in_dll(ctypes.CDLL(str(cublas)), "cublas_products")

    def products_by_cublas(variables, keep=0):
        count.value = 0
        with monkeypatch.context() as patch:
            set_variables(patch, variables)
            patch.setenv("GEMM_KEEP_SETTINGS", str(keep))
            with Device(on_cpu) as device:
                assert_matches_numpy(device, 2, 3, 4)
        return count.value

    assert [products_by_cublas("KERNEL=cublas"), products_by_cublas("")] == [1, 0]
    assert products_by_cublas("KERNEL=cublas", keep=1) == 1
    assert [products_by_cublas("SIDE=0"), products_by_cublas("KERNEL=tiled")] == [1, 0]


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ("KERNEL=fast", "GEMM_CUDA_KERNEL must be tiled or cublas, not fast"),
        ("SIDE=48", "GEMM_CUDA_SIDE must be a power of two from 32 to 128, not 48"),
        ("KERNEL=cublas", r"no cuBLAS \(libabsent.so: .* GEMM_CUBLAS_LIBRARY"),
    ],
)
def test_a_bad_setting_is_refused(on_cpu, monkeypatch, variables, message):
    set_variables(monkeypatch, variables)
    monkeypatch.setenv("GEMM_CUBLAS_LIBRARY", "libabsent.so")
    with pytest.raises(DeviceError, match=message):
        on_cpu.open(0)


@pytest.mark.parametrize(
    ("version", "message"),
    [("0", "no NVIDIA driver is installed"), ("12040", "supports CUDA 12.4, but .* with 13.0")],
)
def test_an_old_driver_is_told_from_none(on_cpu, monkeypatch, version, message):
    monkeypatch.setenv("FAKE_CUDA_DRIVER", version)
    with pytest.raises(DeviceError, match=message):
        on_cpu.open(0)


def test_the_installed_library_gives_one_line_without_a_gpu(cli):
    # CUDA reads which devices are visible only once, so this needs a process of its own.
    script = (
        "import ctypes, sys; library = ctypes.CDLL(sys.argv[1]);"
        "library.gemm_cuda_error.restype = ctypes.c_char_p;"
        "print(library.gemm_cuda_device_count(), library.gemm_cuda_error().decode())"
    )
    path = install(cli, "--cuda_compute_capabilities=8.0")
    output = run(sys.executable, "-c", script, path, CUDA_VISIBLE_DEVICES="")
    assert re.fullmatch(r"-1 no CUDA device: .+\n", output)


def test_kernels_keep_their_tiles_in_registers(tmp_path):
    checks = "-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error"
    output, source = tmp_path / "sgemm.cubin", PACKAGE / "cuda/sgemm.cu"
    run(require("nvcc"), "-arch=sm_80", "-cubin", checks, INCLUDE, source, "-o", output)
    assert b"sgemm" in output.read_bytes()
