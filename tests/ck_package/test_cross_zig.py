"""Cross-builds with the real zig, on a machine that has no NDK."""

import os
import subprocess
from pathlib import Path

import pytest

from ck_package.toolchains.elf import read_elves
from ck_package.toolchains.zig_flags import translated
from support import missing, require, script

SOFTFP = "-O2 -march=armv7-a -mfloat-abi=softfp -mfpu=neon"
COMPILER = {"compiler": {"tags": "compiler,lang-c"}}
PROBE = Path(__file__).with_name("bionic_probe.c")
CMAKE_LISTS = """cmake_minimum_required(VERSION 3.15)
project(top)
include(CheckFunctionExists)
check_function_exists(strlen HAS_STRLEN)
check_function_exists(gnu_get_libc_version HAS_GLIBC)
find_library(HOSTS hosts)
find_library(BASE base REQUIRED)
if(HOSTS OR HAS_GLIBC OR NOT HAS_STRLEN)
  message(FATAL_ERROR "saw the host")
endif()
add_library(top SHARED top.c)
target_link_libraries(top ${BASE})
install(TARGETS top)
"""


@pytest.fixture
def zig(shared_cli, zig_cache):
    shared_cli.env |= zig_cache
    return shared_cli


def install(cli, package, target, *words, **options):
    words = (f"package:{package}", f"--target_os={target}", "--deps.compiler=zig", *words)
    return Path(cli.json("install", *words, **options)["path"])


def add_library(cli, name, source, flags=("-O2",)):
    build = {"system": "cc", "library": name, "sources": ["*.c"], "flags": list(flags)}
    cli.add(f"package:{name}", {"tags": ["lib", name], "build": build}, {"code.c": source})


def output_of(*argv):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("target", "architecture"),
    [
        ("android21-arm64", "aarch64"),
        ("android19-arm-v7a", "armv7a"),
        ("android30-x86_64", "x86_64"),
        ("android21-x86", "i686"),
    ],
)
def test_a_library_is_built_for_bionic_and_ships_no_stub(zig, target, architecture):
    prefix = install(zig, "lib-gemm", target)
    [elf] = read_elves(prefix / "lib/libgemm.so")
    assert elf.architecture == architecture
    assert set(elf.needed) == {"libc.so", "libm.so"}
    assert min(elf.alignments) >= 16384
    assert "cblas_sgemm" in elf.exported
    assert not any(name.startswith("__aeabi") for name in elf.exported | elf.imported)
    assert ("pthread_atfork" in elf.imported) == (target != "android30-x86_64")
    assert sorted(path.name for path in prefix.rglob("lib*.*")) == ["libgemm.a", "libgemm.so"]
    dynamic = output_of(require("readelf"), "-d", prefix / "lib/libgemm.so")
    assert "(HASH)" in dynamic
    assert "(GNU_HASH)" in dynamic


def test_64_bit_android_before_21_is_refused(cli):
    failed = cli.fails("install", "package:lib-gemm", "--target_os=android19-arm64")
    assert "only from API 21" in failed.stderr


@pytest.mark.full
def test_a_program_takes_the_installed_options_despite_their_float_abi(zig):
    target = "android21-arm-v7a"
    prefix = install(zig, "lib-gemm", target, f"--env.OPTFLAGS={SOFTFP}", "--kc=96")
    assert SOFTFP in (prefix / "ck-build.log").read_text()
    assert prefix != install(zig, "lib-gemm", target, "--dry-run")
    source = """#include <stdio.h>
        void cblas_sgemm(int, int, int, int, int, int, float, const float *, int,
                         const float *, int, float, float *, int);
        int main(void) {
            float a = 3, b = 7, c = 0;
            cblas_sgemm(101, 111, 111, 1, 1, 1, 2, &a, 1, &b, 1, 0, &c, 1);
            printf("%g", c);
        }"""
    meta = {"source_files": ["main.c"], "compile_deps": {"gemm": {"tags": "lib,gemm"}}}
    zig.add("program:product", meta, {"main.c": source})
    words = ("program:product", f"--target_os={target}", "--deps.compiler=zig")
    said = zig.ok("compile", *words).stderr
    assert "kc=96" in said
    assert said.count("no dlopen") == 1
    binary = Path(zig.json("compile", *words)["path"]) / "a.out"
    [elf] = read_elves(binary)
    assert (elf.hard_float, elf.is_position_independent, elf.needed) == (True, True, [])
    assert output_of(require("qemu-arm"), "-cpu", "cortex-a9", binary) == "42"


def test_a_chain_builds_for_the_target_and_its_tool_for_the_host(zig, tmp_path):
    require("cmake")
    tool = 'mkdir "$INSTALL_DIR/bin"; $CC tool.c -o "$INSTALL_DIR/bin/generate"'
    build = {"system": "script", "script": "build.sh"}
    text = 'int puts(const char *); int main(void) { puts("int base(void) { return 1; }"); }'
    meta = {"tags": ["generator"], "deps": COMPILER, "build": build}
    zig.add("package:generator", meta, {"build.sh": tool, "tool.c": text})
    base = """test -z "$CPATH"; generate > base.c; mkdir "$INSTALL_DIR/lib"
        $CC -shared -fPIC -Wl,-soname,libbase.so base.c -o "$INSTALL_DIR/lib/libbase.so" """
    deps = {**COMPILER, "generator": {"tags": "generator", "force_target_as_host": "yes"}}
    zig.add("package:base", {"tags": ["base"], "deps": deps, "build": build}, {"build.sh": base})
    meta = {"deps": {"base": {"tags": "base"}}, "build": {"system": "cmake"}}
    top = "int base(void); int top(void) { return base(); }"
    zig.add("package:top", meta, {"CMakeLists.txt": CMAKE_LISTS, "top.c": top})
    script(tmp_path / "lib/libhosts.so", "")
    host = {"CPATH": str(tmp_path), "CMAKE_PREFIX_PATH": str(tmp_path)}
    done = zig.ok("install", "package:top", "--target_os=android21-arm64", env=host)
    assert "generator for linux-" in done.stderr
    assert done.stderr.count("ck install package:android-ndk") == 1
    [elf] = read_elves(next(zig.tools.glob("packages/top-*/lib/libtop.so")))
    assert (elf.architecture, elf.search_paths) == ("aarch64", [])
    assert "libbase.so" in elf.needed


def test_a_function_links_only_from_the_api_level_that_has_it(zig):
    add_library(zig, "dice", "int rand(void); int roll(void) { return rand(); }")
    failed = zig.fails("install", "package:dice", "--target_os=android19-arm-v7a")
    assert "undefined symbol: rand" in failed.stderr
    [elf] = read_elves(install(zig, "dice", "android21-arm-v7a") / "lib/libdice.so")
    assert "rand" in elf.imported


@pytest.mark.parametrize(
    ("name", "flags", "source", "fault"),
    [
        ("pages", ["-Wl,-z,max-page-size=4096"], "int x;", "pages of 4096 bytes"),
        ("rpath", ["-Wl,-rpath,/opt/lib"], "int x;", "looks for libraries in /opt/lib"),
        ("text", ["-Wl,-z,notext"], 'int x; __asm__(".text\\n.word x");', "text relocations"),
        ("loose", ["-Wl,-z,undefs"], "void gone(void); void f(void) { gone(); }", "uses gone"),
    ],
)
def test_a_library_that_would_not_load_is_not_registered(zig, name, flags, source, fault):
    add_library(zig, name, source, flags)
    failed = zig.fails("install", f"package:{name}", "--target_os=android21-arm-v7a")
    assert "step inspect failed" in failed.stderr
    assert fault in failed.stderr
    assert zig.json("search", "env", f"--tags=lib,{name}")["lst"] == []
    assert not list(zig.tools.glob(f"packages/{name}-*"))


def test_an_archive_with_the_wrong_float_abi_is_caught(zig):
    text = """$CC --target=armv7a-linux-gnueabihf -mfloat-abi=hard -c code.c
        $AR rcs "$INSTALL_DIR/libfloats.a" code.o"""
    meta = {"deps": COMPILER, "build": {"system": "script", "script": "build.sh"}}
    zig.add("package:floats", meta, {"build.sh": text, "code.c": "float f(float x) { return x; }"})
    failed = zig.fails("install", "package:floats", "--target_os=android21-arm-v7a")
    assert "libfloats.a has the hard-float ABI" in failed.stderr


@pytest.mark.full
def test_a_script_gets_softfp_flags_translated_for_a_program(zig):
    text = f"""mkdir "$INSTALL_DIR/lib"; $CC {SOFTFP} -fPIC -c code.c
        $AR rcs "$INSTALL_DIR/lib/libhalf.a" code.o"""
    build = {"system": "script", "script": "build.sh"}
    meta = {"tags": ["half"], "libraries": ["half"], "deps": COMPILER, "build": build}
    source = "float half(float x) { return x / 2; }"
    zig.add("package:half", meta, {"build.sh": text, "code.c": source})
    main = '#include <stdio.h>\nfloat half(float); int main(void) { printf("%g", half(5)); }'
    meta = {"source_files": ["main.c"], "compile_deps": {"half": {"tags": "half"}}}
    zig.add("program:halve", meta, {"main.c": main})
    folder = Path(zig.json("compile", "program:halve", "--target_os=android19-arm-v7a")["path"])
    assert output_of(require("qemu-arm"), folder / "a.out") == "2.5"


def test_a_script_that_uses_the_hosts_compiler_is_caught(zig):
    text = f'{require("gcc")} -shared -fPIC code.c -o "$INSTALL_DIR/libstray.so"'
    meta = {"deps": COMPILER, "build": {"system": "script", "script": "build.sh"}}
    source = 'int puts(const char *); void f(void) { puts(""); }'
    zig.add("package:stray", meta, {"build.sh": text, "code.c": source})
    failed = zig.fails("install", "package:stray", "--target_os=android21-arm-v7a")
    assert f"libstray.so is for {os.uname().machine}, not armv7a" in failed.stderr
    assert "needs libc.so.6, which the device lacks" in failed.stderr


def test_the_runtime_computes_what_libgcc_does_on_v7a(zig, tmp_path):
    """The same functions, once over ck's hidden runtime and once over libgcc."""
    glibc = Path("/usr/arm-linux-gnueabi")
    if not glibc.is_dir():
        missing("libc6-dev-armel-cross is not installed")
    add_library(zig, "probe", PROBE.read_text())
    folder = install(zig, "probe", "android23-arm-v7a") / "lib"
    for name in ("libc", "libm"):
        (tmp_path / f"{name}.so").symlink_to(glibc / f"lib/{name}.so.6")
    clang = [require("clang"), "--target=armv7a-linux-gnueabi", "-fuse-ld=lld", "-DMAIN", PROBE]
    output_of(*clang, f"-L{folder}", "-lprobe", "-o", tmp_path / "probe")
    path = f"LD_LIBRARY_PATH={folder}:{tmp_path}"
    assert output_of(require("qemu-arm"), "-L", glibc, "-E", path, tmp_path / "probe") == "same\n"


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (SOFTFP, "-O2 -mcpu=generic+v7a+neon"),
        ("-mcpu=generic+v7a+neon -mfpu=neon-vfpv4", "-mcpu=generic+v7a+neon+vfp4"),
        ("-march=armv8.2-a+fp16+nocrc -g", "-g -mcpu=generic+v8_2a+neon+fullfp16-crc"),
    ],
)
def test_arm_flags_are_put_in_zigs_words(flags, expected):
    assert translated(flags.split()) == expected.split()
