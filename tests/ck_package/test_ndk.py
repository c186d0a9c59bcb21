"""The NDK toolchain, against a stand-in tree that wraps the system's clang and lld."""

import hashlib
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from ck_package.toolchains.android import HEADERS
from ck_package.toolchains.elf import read_elves
from support import on_terminal, require, script

TARGET = "--target_os=android21-arm64"
LLVM = "toolchains/llvm/prebuilt/linux-x86_64"
STUB = "void puts(void) {}"
# Static programs take the cross glibc, which stands in for bionic's libc.a.
CLANG = """echo "$@" >> {log}
for word; do case $word in
  --target=*) api=${{word##*android}} ;;
  -static) exec {clang} "$@" --target=aarch64-linux-gnu -fuse-ld=lld ;;
esac; done
exec {clang} "$@" -Qunused-arguments -fuse-ld=lld -nostdlibinc -isystem {headers} \\
  -nostdlib -Wl,-e,main -L{stubs}/$api -lc"""
TOOLCHAIN_FILE = """set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ANDROID_PLATFORM)
string(REPLACE android- "" level ${ANDROID_PLATFORM})
set(CMAKE_C_COMPILER ${CMAKE_CURRENT_LIST_DIR}/../../%s/bin/clang)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-android${level})
"""
FILES = {
    "greet.c": '#include <stdio.h>\nvoid greet(void) { puts("hello"); }\n',
    "CMakeLists.txt": "cmake_minimum_required(VERSION 3.15)\nproject(greet C)\n"
    "add_library(greet SHARED greet.c)\ninstall(TARGETS greet)\n",
}


def make_ndk(root, version="27.2.1", lowest=21):
    stubs = root / LLVM / "sysroot/usr/lib/aarch64-linux-android"
    paths = {"log": root / "calls", "clang": require("clang"), "headers": HEADERS, "stubs": stubs}
    quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
    script(root / LLVM / "bin/clang", CLANG.format(**quoted))
    script(root / LLVM / "bin/llvm-ar", f'exec {require("llvm-ar")} "$@"')
    platforms = {"min": lowest, "max": 35, "aliases": {"25": 24, "L": 21}}
    for name, text in {
        "source.properties": f"Pkg.Desc = Android NDK\nPkg.Revision = {version}\n",
        "meta/platforms.json": json.dumps(platforms),
        "build/cmake/android.toolchain.cmake": TOOLCHAIN_FILE % LLVM,
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (stubs / "21").mkdir(parents=True)
    link = [paths["clang"], "--target=aarch64-linux-android21", "-fuse-ld=lld", "-shared", "-w"]
    for name, text in {"libc.so": STUB, "libm.so": ""}.items():
        output = ["-nostdlib", f"-Wl,-soname,{name}", "-xc", "-", "-o", stubs / "21" / name]
        subprocess.run([*link, "-fno-builtin", *output], input=text, text=True, check=True)
    shutil.copytree(stubs / "21", stubs / "24")
    return root


@pytest.fixture
def ndk(cli):
    return make_ndk(cli.home / "Android/Sdk/ndk/27.2.1")


def add_greet(cli, system="cc"):
    settings = {"library": "greet", "sources": ["*.c"]} if system == "cc" else {}
    meta = {"tags": ["greet"], "libraries": ["greet"], "build": {"system": system, **settings}}
    cli.add("package:greet", meta, FILES)


def plan(cli, *words, **options):
    return cli.ok("install", "package:lib-gemm", "--dry-run", *words, **options)


@pytest.mark.parametrize("system", ["cc", "cmake"])
def test_an_ndk_builds_libraries_for_16_kib_pages(cli, ndk, system):
    require("cmake")
    add_greet(cli, system)
    prefix = Path(cli.json("install", "package:greet", TARGET)["path"])
    [elf] = read_elves(prefix / "lib/libgreet.so")
    assert (elf.architecture, min(elf.alignments)) == ("aarch64", 16384)
    assert "--target=aarch64-linux-android21" in (ndk / "calls").read_text()
    log = (prefix / "ck-build.log").read_text()
    assert ("android.toolchain.cmake" if system == "cmake" else "llvm-ar") in log


def test_a_program_is_dynamic_unless_asked_to_be_static(cli, ndk):
    add_greet(cli)
    meta = {"source_files": ["main.c"], "compile_deps": {"greet": {"tags": "greet"}}}
    cli.add("program:hello", meta, {"main.c": "void greet(void); int main(void) { greet(); }"})
    [elf] = read_elves(Path(cli.json("compile", "program:hello", TARGET)["path"]) / "a.out")
    assert "libgreet.so" in elf.needed
    assert (elf.is_position_independent, elf.search_paths) == (True, [])
    static = Path(cli.json("compile", "program:hello", TARGET, "--static")["path"]) / "a.out"
    assert subprocess.check_output([require("qemu-aarch64"), static]) == b"hello\n"


def test_a_dynamic_program_must_be_position_independent(cli, ndk):
    cli.add("program:fixed", {"source_files": ["main.c"]}, {"main.c": "int main(void) {}"})
    failed = cli.fails("compile", "program:fixed", TARGET, "--lflags=-Wl,-no-pie")
    assert "not a position-independent executable" in failed.stderr


def test_the_cxx_runtime_is_linked_statically(cli, ndk):
    cli.add("program:plus", {"source_files": ["main.cpp"]}, {"main.cpp": "int main() {}"})
    assert "-static-libstdc++" in cli.ok("compile", "program:plus", TARGET, "--dry-run").stdout


def test_the_newest_ndk_that_covers_the_level_is_taken(cli, tmp_path):
    make_ndk(tmp_path / "sdk/ndk-bundle", "21.4.1")
    make_ndk(tmp_path / "sdk/ndk/29.0.1", "29.0.1", lowest=24)
    sdk = {"ANDROID_HOME": str(tmp_path / "sdk")}
    assert "use android-ndk 21.4.1" in plan(cli, TARGET, env=sdk).stdout
    newest = plan(cli, "--target_os=android25-arm64", env=sdk).stdout
    assert "use android-ndk 29.0.1" in newest
    assert "--target=aarch64-linux-android24" in newest


@pytest.mark.parametrize("variable", ["ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK"])
def test_a_variable_chooses_the_ndk_but_never_for_the_host(cli, ndk, tmp_path, variable):
    named = {variable: str(make_ndk(tmp_path / "older", "23.1.1"))}
    assert "use android-ndk 23.1.1" in plan(cli, TARGET, env=named).stdout
    assert "android-ndk" not in plan(cli, env=named).stdout


@pytest.mark.parametrize(
    ("version", "reason"), [("18.1.1", "r19 or later"), ("27.2.1", "API 21 to 35, not 19")]
)
def test_an_unfit_ndk_gives_way_to_zig_with_the_reason(cli, version, reason):
    make_ndk(cli.home / "Android/Sdk/ndk-bundle", version)
    done = plan(cli, "--target_os=android19-arm-v7a")
    assert reason in done.stderr
    assert "build compiler-zig" in done.stdout
    assert "--target=armv7a-linux-androideabi19" in done.stdout


def test_the_bundled_ndk_is_never_chosen_unasked(cli):
    failed = cli.fails("install", "package:lib-gemm", TARGET, "--deps.compiler=ndk", "--dry-run")
    assert "has a licence to accept: ck install package:android-ndk" in failed.stderr


@pytest.fixture
def licensed(cli, tmp_path):
    """The bundled recipe, with a stand-in's zip as its source."""
    make_ndk(tmp_path / "android-ndk")
    archive = Path(shutil.make_archive(tmp_path / "ndk", "zip", tmp_path, "android-ndk"))
    source = {"url": archive.as_uri(), "sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    cli.add("package:my-ndk", cli.json("load", "package:android-ndk")["dict"] | {"source": source})
    return "package:my-ndk"


def test_nothing_is_fetched_until_the_licence_is_accepted(cli, licensed):
    assert "--accept_license" in cli.fails("install", licensed).stderr
    assert "have not accepted" in on_terminal(cli, "install", licensed, typed="n\n")
    assert not (cli.tools / "downloads").exists()
    assert "Installed" in on_terminal(cli, "install", licensed, typed="y\n")


def test_an_installed_ndk_is_preferred_for_android_only(cli, licensed):
    cli.ok("install", licensed, "--accept_license")
    add_greet(cli)
    assert "with my-ndk" in cli.ok("install", "package:greet", TARGET).stderr
    assert "my-ndk" not in plan(cli).stdout


def test_training_on_a_phones_gpu_is_planned_with_the_ndk_and_asks_for_one(cli, tmp_path):
    answers = "echo ro.build.version.sdk=30; echo ro.product.cpu.abilist=arm64-v8a"
    script(tmp_path / "bin/adb", f'{answers}; eval "$4"')
    cli.env["PATH"] = f"{tmp_path}/bin:{cli.env['PATH']}"
    cli.ok("add", "machine:phone", "--adb=serial")
    words = ["run", "program:train-bench", "--device=opencl", "--target=phone", "--dry-run"]
    assert "hint: a phone's OpenCL" in (error := cli.fails(*words).stderr)
    assert error.rstrip().endswith("ck install package:android-ndk")
    root = make_ndk(cli.home / "Android/Sdk/ndk/27.2.1")
    _, gemm, runtime, program, run = cli.json(*words)["plan"]
    for item, source in ((gemm, " opencl/"), (runtime, " opencl/"), (program, "/src/main.c")):
        compiles = [line for line in item["commands"] if " -c " in line]
        assert any(source in line for line in compiles)
        assert all(str(root) in line and "aarch64-linux-android21" in line for line in compiles)
    link = next(line for line in program["commands"] if "-lgemm_opencl" in line)
    assert "-static" not in shlex.split(link)
    assert "--device=opencl" in run["commands"][0]
    assert "/data/local/tmp/.ck-remote/programs/" in run["commands"][1]
