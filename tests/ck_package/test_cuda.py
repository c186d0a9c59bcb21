"""Choosing toolkits, architectures and host compilers, with stand-ins for the toolkits not here."""

import os
import shlex
import subprocess

import pytest

from support import ROOT, require, script

INSTALL = ["install", "package:lib-gemm", "--tags=cuda", "--dry-run"]
JAX = ["install", "package:lib-jax-src", "--cuda_compute_capabilities=7.5", "--dry-run"]
NVCC = """case "$*" in
  --version) echo "Cuda compilation tools, release {series}, V{version}" ;;
  --list-gpu-arch) {listing} ;;
  *-ccbin*{refused}*) echo "error: unsupported GNU version!"; exit 1 ;;
esac"""


@pytest.fixture
def toolkit(cli, tmp_path):
    """Makes toolkits that outrank any real one, in folders whose names have spaces."""
    cli.env["PATH"] = f"{tmp_path}/bin:{cli.env['PATH']}"
    script(tmp_path / "bin/nvidia-smi", 'printf "$GPUS"')

    def make(version, architectures="", refused="nothing", chosen=True):
        root = tmp_path / f"NVIDIA GPU Toolkit/v{version}"
        listing = f"printf 'compute_%s\\n' {architectures}" if architectures else "exit 1"
        series = version.rpartition(".")[0]
        script(
            root / "bin/nvcc",
            NVCC.format(series=series, version=version, listing=listing, refused=refused),
        )
        cli.env["CUDA_HOME" if chosen else "CK_DIRS"] = str(root)
        return root

    return make


def nvcc_command(cli, *options, **settings):
    commands = cli.json(*INSTALL, *options, **settings)["plan"][-1]["commands"]
    return next(shlex.split(line) for line in commands if "-gencode" in line)


def architectures(command):
    return [word.rpartition("code=")[2] for word in command if word.startswith("-gencode")]


def test_architectures_are_those_asked_for_else_present_else_portable(cli, toolkit):
    root = toolkit("13.0.88", "75 80 86 89 90")
    asked = nvcc_command(cli, "--cuda_compute_capabilities=9.0,sm_80")
    assert asked[0] == str(root / "bin/nvcc")
    assert architectures(asked) == ["sm_80", "sm_90", "compute_90"]
    present = nvcc_command(cli, env={"GPUS": "8.6\\n8.6\\n"})
    assert architectures(present) == ["sm_86", "compute_86"]
    portable = ["sm_75", "sm_80", "sm_90", "compute_90"]
    assert architectures(nvcc_command(cli)) == portable
    assert architectures(nvcc_command(cli, env={"GPUS": "12.0\\n"})) == portable


def test_a_dropped_architecture_is_refused_naming_a_toolkit_that_has_it(cli, toolkit):
    toolkit("13.0.88", "75 80")
    asked = "--cuda_compute_capabilities=6.1"
    assert "CUDA 12.9 is the last that has it" in cli.fails(*INSTALL[:-1], asked).stderr
    assert not (cli.tools / "packages").exists()
    old = toolkit("10.1.243", chosen=False)
    assert f"{old}/bin/nvcc can: add --deps.cuda=v10.1.243" in cli.fails(*INSTALL, asked).stderr
    assert nvcc_command(cli, asked, "--deps.cuda=v10.1.243")[0] == str(old / "bin/nvcc")
    versions = {item["version"] for item in cli.json("detect", "soft:compiler.cuda")["lst"]}
    assert {"13.0.88", "10.1.243"} <= versions
    assert "not a compute capability" in cli.fails(*INSTALL, "--cuda_compute_capabilities=x").stderr


def test_a_host_compiler_that_nvcc_refuses_is_replaced(cli, toolkit):
    require("g++"), require("clang++")
    toolkit("12.1.0", "80", refused="/g++")
    command = nvcc_command(cli)
    assert "clang++" in command[command.index("-ccbin") + 1]
    toolkit("12.1.1", "80", refused="++")
    assert "unsupported GNU version" in cli.fails(*INSTALL).stderr


def test_a_gpu_too_old_for_the_toolkit_does_not_stop_a_build_for_another(cli, toolkit):
    toolkit("13.0.88", "75 80 86 89 90 100 120")
    for gpus in ("8.9\\n6.1\\n", "6.1\\n8.9\\n"):
        assert architectures(nvcc_command(cli, env={"GPUS": gpus})) == ["sm_89", "compute_89"]
    assert architectures(nvcc_command(cli, env={"GPUS": "6.1\\n10.3\\n"}))[-1] == "compute_90"
    assert "CUDA 12.9 is the last" in cli.fails(*INSTALL, env={"GPUS": "6.1\\n"}).stderr


def add_cudnn(root, version):
    macros = zip(("MAJOR", "MINOR", "PATCHLEVEL"), version.split("."), strict=True)
    (root / "include").mkdir()
    header = "".join(f"#define CUDNN_{name} {value}\n" for name, value in macros)
    (root / "include/cudnn.h").write_text(header)


def jax_command(cli, *options):
    return shlex.split(cli.json(*JAX, *options)["plan"][-1]["commands"][-1])


def test_jax_gets_its_build_arguments_from_the_envs_that_fit_its_age(cli, toolkit):
    old = toolkit("10.1.243", chosen=False)
    add_cudnn(old, "7.6.4")
    add_cudnn(toolkit("13.0.88", "75 80"), "9.998.0")
    expected = [f"--cuda_path={old}", f"--cudnn_path={old}", "--cuda_version=10.1"]
    expected += ["--enable_cuda", "--cudnn_version=7.6.4", "--cuda_compute_capabilities=7.5"]
    assert set(expected) <= set(jax_command(cli))
    current = jax_command(cli, "--tags=current", "--python=python3.12")
    assert current[3:6] == ["python3.12", "build/build.py", "build"]
    assert {"--cuda_version=13.0.0", "--cudnn_version=9.998.0"} <= set(current)
    assert "--enable_cuda" not in current


def test_the_old_jax_refuses_a_new_cuda(cli, toolkit):
    add_cudnn(toolkit("13.0.88", "75 80"), "9.12.0")
    assert "--tags=current" in cli.fails(*JAX).stderr


@pytest.mark.parametrize(
    ("given", "wheels", "installed"),
    [([], "jaxlib-1", "dist/jaxlib-1.whl ."), (["PYTHON"], "jax-1", "dist/jax-1.whl")],
)
def test_jaxs_script_installs_what_the_build_made(tmp_path, given, wheels, installed):
    python = str(script(tmp_path / "python", f'mkdir -p dist; touch dist/{wheels}.whl; echo "$@"'))
    (tmp_path / "jax").mkdir()
    variables = {"INSTALL_DIR": "P", "JAX_DEFAULT_PYTHON": "false" if given else python}
    argv = ["bash", "-e", ROOT / "repos/ck-ml/package/lib-jax-src/build.sh"]
    argv += [*(python for _ in given), "build/build.py"]
    output = subprocess.check_output(argv, cwd=tmp_path, env=os.environ | variables, text=True)
    assert output == f"build/build.py\n-m pip install --target P/python {installed}\n"


def test_a_users_program_compiles_cuda_with_the_real_toolkit(cli):
    require("nvcc")
    source = """#include <cstdio>
    __global__ void nothing() {}
    int main() { int count = 0; cudaGetDeviceCount(&count); std::printf("%d\\n", ANSWER); }"""
    deps = {"cuda": {"tags": "compiler,lang-cuda", "force_target_as_host": True}}
    meta = {
        "source_files": ["main.cu"],
        "compile_deps": deps,
        "compile_flags": ["-DANSWER=42", "-Wall"],
    }
    cli.add("program:p", meta, {"main.cu": source})
    assert cli.ok("run", "program:p").stdout.startswith("42\n")


@pytest.mark.full
def test_nvidias_wheels_build_lib_gemm(cli):
    wheels = cli.json("install", "package:compiler-cuda")
    pin = f"--deps.cuda={wheels['env_data_uid']}"
    assert nvcc_command(cli, pin)[0].startswith(wheels["path"])
    made = cli.json(*INSTALL[:-1], pin, "--cuda_compute_capabilities=8.0")
    assert (cli.tools / made["path"] / "lib/libgemm_cuda.so").exists()
