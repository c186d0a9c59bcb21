"""The OpenCL library on this machine's first device, which PoCL can provide."""

import ctypes
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from lib_gemm.device_promises import DevicePromises, small_product
from lib_gemm.devices import Argument, Device, DeviceError, Library, assert_matches_numpy
from lib_gemm.harness import FLAGS, HERE, PACKAGE, link, run
from support import missing, require

SOURCES = sorted([*PACKAGE.glob("opencl/*.c"), *PACKAGE.glob("gpu/*.c")])
SIZES = ("GROUP_ROWS", "GROUP_COLUMNS", "ITEM_ROWS", "ITEM_COLUMNS", "DEPTH")
FILL = b"""kernel void fill(global float *to, int count) {
    if (get_global_id(0) < count) to[get_global_id(0)] = VALUE;
}"""


@pytest.fixture(scope="module", autouse=True)
def settings(pocl_cache, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("GEMM_CL_")]:
            patch.delenv(name)
        patch.setenv("POCL_CACHE_DIR", pocl_cache["POCL_CACHE_DIR"])
        patch.setenv("GEMM_CACHE_DIR", str(tmp_path_factory.mktemp("kernels")))
        yield


@pytest.fixture(scope="module")
def installed(shared_cli):
    result = shared_cli.json("install", "package:lib-gemm", "--tags=opencl")
    return Path(result["path"], "lib/libgemm_opencl.so")


@pytest.fixture(scope="module")
def library(installed):
    library = Library(installed, "gemm_cl")
    try:
        library.device_count()
    except DeviceError as error:
        missing(str(error))
    return library


@pytest.fixture
def device(library):
    with Device(library) as device:
        yield device


@pytest.fixture(scope="module")
def phone_path(library, tmp_path_factory):
    """An Android build in front of a stand-in driver, with one work size compiled in."""
    output = tmp_path_factory.mktemp("phone") / "libgemm_opencl.so"
    flags = ["-O0", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,--wrap=dlopen,--wrap=dlsym"]
    macros = ["-D__ANDROID__", "-DGEMM_CL_ITEM_COLUMNS=2", f"-I{PACKAGE / 'opencl'}"]
    return link(require("cc"), output, *flags, *macros, *SOURCES, HERE / "phone.c", "-ldl")


@pytest.fixture
def phone(phone_path, tmp_path, monkeypatch):
    """A copy, so that it looks for its driver afresh, with an empty cache."""
    monkeypatch.setenv("PHONE_DRIVER", "libOpenCL.so")
    monkeypatch.setenv("GEMM_CACHE_DIR", str(tmp_path / "new" / "cache"))
    return Library(shutil.copy(phone_path, tmp_path), "gemm_cl")


def set_variables(monkeypatch, prefix, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(prefix + name, str(value))


def fill(library, value=7, source=FILL):
    """Build and run a kernel over 5 of 6 floats, in groups that do not divide 5."""
    with Device(library) as device:
        program = library.build(device.handle, source, f"-DVALUE={value}".encode())
        buffer = device.upload(np.zeros(6, np.float32))
        values = ctypes.c_void_p(buffer), ctypes.c_int(5)
        arguments = [(ctypes.addressof(each), ctypes.sizeof(each)) for each in values]
        sizes = ctypes.c_size_t(5), ctypes.c_size_t(4)
        library.launch(library.kernel(program, b"fill"), 2, (Argument * 2)(*arguments), 1, *sizes)
        assert device.download(buffer, 6).tolist() == [value] * 5 + [0]
        library.free_program(program)


def compilations(phone, **options):
    counter = ctypes.c_int.in_dll(phone.library, "phone_compilations")
    counter.value = 0
    fill(phone, **options)
    return counter.value


class TestProducts(DevicePromises):
    @pytest.fixture(
        scope="class",
        params=[
            ("cpu",),
            ("gpu",),
            ("mobile",),
            ("cpu", 2, 3, 3, 1, 7),
            ("gpu", 3, 5, 3, 2, 7),
            pytest.param(("mobile", 3, 2, 12, 8), marks=pytest.mark.full),
        ],
        ids=lambda settings: "-".join(map(str, settings)),
    )
    @staticmethod
    def device(request, library):
        with pytest.MonkeyPatch.context() as patch:
            variables = dict(zip(("KERNEL", *SIZES), request.param, strict=False))
            set_variables(patch, "GEMM_CL_", **variables)
            device = Device(library)
        with device:
            yield device


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_sources_have_no_warnings(compiler):
    assert run(require(compiler), *FLAGS, "-fsyntax-only", *SOURCES) == ""


def test_pocl_is_listed_as_a_cpu(library, shared_cli):
    devices = [library.describe(index) for index in range(library.device_count())]
    output = shared_cli.ok("run", "program:list-opencl-devices").stdout
    for index, info in enumerate(devices):
        assert f"opencl:{index}  {info.type.decode()}  {info.name.decode()}" in output
        assert info.type == b"cpu" or not info.name.startswith((b"pthread", b"cpu"))


def test_listing_without_a_driver_fails_with_the_reason(shared_cli):
    done = shared_cli.fails("run", "program:list-opencl-devices", "--env.GEMM_OPENCL_LIBRARY=none")
    assert "no OpenCL driver (none: " in done.stdout + done.stderr


def test_a_library_that_is_not_opencl_is_named(installed, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMM_OPENCL_LIBRARY", "libm.so.6")
    with pytest.raises(DeviceError, match=r"no OpenCL driver \(libm.so.6 lacks clGetPlatformIDs"):
        Library(shutil.copy(installed, tmp_path), "gemm_cl").open(0)


@pytest.mark.parametrize("changes", [{"m": 5}, {"transpose_a": True, "k": 5}])
def test_a_matrix_beyond_its_buffer_is_refused(device, changes):
    with pytest.raises(DeviceError, match="needs 20 floats, but its buffer has 16"):
        device.sgemm(small_product(device, **changes))


def test_a_compiler_error_is_one_line(device):
    with pytest.raises(DeviceError, match=r"\AOpenCL cannot build a program: .*VALUE.*\Z"):
        device.library.build(device.handle, FILL, None)


def test_a_program_keeps_its_kernels_and_names_an_absent_one(library, device):
    program = library.build(device.handle, FILL, b"-DVALUE=7")
    kernel = library.kernel(program, b"fill")
    with pytest.raises(DeviceError, match="kernel spill: the program has no such kernel"):
        library.kernel(program, b"spill")
    assert library.kernel(program, b"fill") == kernel
    assert 1 <= library.kernel_group_size(kernel) <= library.describe(0).max_group_size
    library.free_program(program)


@pytest.mark.parametrize(
    "path",
    [
        "/vendor/lib64/libOpenCL.so",
        "/system/vendor/lib64/egl/libGLES_mali.so",
        "/vendor/lib64/libPVROCL.so",
        "libOpenCL-pixel.so",
    ],
)
def test_a_phones_driver_is_found(phone, monkeypatch, path):
    monkeypatch.setenv("PHONE_DRIVER", path)
    assert phone.describe(0).type == b"gpu"


def test_a_phone_without_a_driver_says_so(phone, monkeypatch):
    monkeypatch.setenv("PHONE_DRIVER", "none")
    with pytest.raises(DeviceError, match=r"no OpenCL driver .* GEMM_OPENCL_LIBRARY"):
        phone.device_count()


def test_work_sizes_shrink_to_the_device_and_then_to_the_kernel(phone, monkeypatch):
    set_variables(monkeypatch, "PHONE_", SIDE=8, GROUP=32, LOCAL_BYTES=1024, KERNEL_GROUP=16)
    monkeypatch.setenv("GEMM_CACHE_DIR", "")
    with Device(phone) as device:
        assert_matches_numpy(device, 40, 41, 42)
    assert list((ctypes.c_size_t * 3).in_dll(phone.library, "phone_last_group")) == [4, 4, 1]


@pytest.mark.parametrize(
    ("name", "local_type", "item_columns", "group"),
    [
        ("Mali-G78", 2, 4, [16, 4, 1]),
        ("QUALCOMM Adreno(TM)", 1, 4, [16, 4, 1]),
        ("Desktop", 1, 4, [16, 16, 1]),
        ("Mali-G78", 2, 2, [16, 16, 1]),
    ],
)
def test_a_phones_gpu_gets_the_mobile_kernel_if_the_sizes_allow(
    phone, monkeypatch, name, local_type, item_columns, group
):
    set_variables(monkeypatch, "PHONE_", NAME=name, LOCAL_TYPE=local_type)
    set_variables(monkeypatch, "GEMM_", CACHE_DIR="", CL_ITEM_COLUMNS=item_columns)
    with Device(phone) as device:
        assert_matches_numpy(device, 9, 10, 11)
    assert list((ctypes.c_size_t * 3).in_dll(phone.library, "phone_last_group")) == group


def test_kept_sizes_yield_to_any_variable_and_to_the_devices_limits(library, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMM_CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        set_variables(patch, "GEMM_", KEEP_SETTINGS=1, CL_KERNEL="gpu", CL_GROUP_ROWS=2)
        library.close(library.open(0))
        set_variables(patch, "GEMM_CL_", GROUP_ROWS=1024, GROUP_COLUMNS=1024)
        with pytest.raises(DeviceError, match="limit"):
            library.open(0)
    (path,) = tmp_path.iterdir()
    assert path.read_text() == "GEMM_CL_GROUP_ROWS=2\nGEMM_CL_KERNEL=gpu\n"
    path.write_text("GEMM_CL_KERNEL=gpu\nGEMM_CL_GROUP_ROWS=1024\nGEMM_CL_GROUP_COLUMNS=1024")
    library.close(library.open(0))
    path.write_text("GEMM_CL_KERNEL=fast")
    with pytest.raises(DeviceError, match=f"GEMM_CL_KERNEL in {path} must be"):
        library.open(0)
    monkeypatch.setenv("GEMM_CL_DEPTH", "8")
    library.close(library.open(0))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"GROUP_ROWS": 32, "GROUP_COLUMNS": 16}, "32 x 16 exceeds the device's limit of 256"),
        ({"GROUP_ROWS": 512}, "GEMM_CL_GROUP_ROWS is 512, above the device's limit of 256"),
        # 16 x 4 rows and 16 x 2 columns: the 2 is compiled in.
        ({"GROUP_ROWS": 16, "GROUP_COLUMNS": 16, "DEPTH": 100}, "need 39200 bytes of local memory"),
        ({"ITEM_COLUMNS": 3}, "GEMM_CL_ITEM_COLUMNS must be 1, 2, 4, 8 or 16"),
        ({"DEPTH": "deep"}, "GEMM_CL_DEPTH must be a whole number"),
        ({"KERNEL": "fast"}, "GEMM_CL_KERNEL must be cpu, gpu or mobile"),
        ({"KERNEL": "mobile"}, "GEMM_CL_ITEM_COLUMNS must be multiples of 4"),
    ],
)
def test_chosen_work_sizes_are_refused_rather_than_changed(phone, monkeypatch, sizes, message):
    set_variables(monkeypatch, "GEMM_CL_", **sizes)
    with pytest.raises(DeviceError, match=message):
        phone.open(0)


def test_the_cache_is_keyed_by_source_options_and_driver(phone, monkeypatch):
    assert [compilations(phone), compilations(phone)] == [1, 0]
    assert compilations(phone, value=8) == 1
    assert compilations(phone, source=FILL + b"\n") == 1
    assert compilations(phone) == 0
    monkeypatch.setenv("PHONE_VERSION", "2")
    assert compilations(phone) == 1


def test_a_damaged_or_refused_binary_is_replaced(phone, tmp_path, monkeypatch):
    fill(phone)
    (path,) = (tmp_path / "new/cache").iterdir()
    whole = path.read_bytes()
    for damaged in (b"", b"\xff" * 99, whole[:-1], whole[:-200] + b"\x55" * 200):
        path.write_bytes(damaged)
        assert [compilations(phone), compilations(phone)] == [1, 0]
    monkeypatch.setenv("PHONE_REFUSES_BINARIES", "yes")
    assert compilations(phone) == 1


def test_a_cache_that_cannot_be_written_is_harmless(phone, tmp_path, monkeypatch):
    fill(phone)
    (path,) = (tmp_path / "new/cache").iterdir()
    path.unlink()
    path.mkdir()
    assert compilations(phone) == 1
    assert list(path.parent.iterdir()) == [path]
    monkeypatch.setenv("GEMM_CACHE_DIR", f"{os.devnull}/cache")
    assert compilations(phone) == 1


def test_the_default_cache_is_the_first_private_folder(phone, tmp_path, monkeypatch):
    monkeypatch.delenv("GEMM_CACHE_DIR")
    set_variables(monkeypatch, "", XDG_CACHE_HOME="", HOME=tmp_path, TMPDIR=tmp_path)
    fill(phone)
    assert len(list(tmp_path.glob(".cache/lib-gemm/*.bin"))) == 1
    (tmp_path / ".cache/lib-gemm").chmod(0o777)
    assert compilations(phone) == 1
    assert len(list(tmp_path.glob(f"lib-gemm-{os.geteuid()}/*.bin"))) == 1
