"""Programs with a build system of their own: out of tree, incremental, and never stale."""

import json
import os
import shutil
from pathlib import Path

import pytest

from projects import Checkout
from support import ROOT, Cli, git, require, snapshot, tiny_wheel

SOURCES = {
    "bench.c": """
        #include <stdio.h>
        #include "value.h"
        #ifndef EXTRA
        #define EXTRA 0
        #endif
        int main(void) {
            printf("value %d\\n", BASE + other() + EXTRA);
        #ifdef __clang__
            puts("by clang");
        #endif
        #ifndef __OPTIMIZE__
            puts("unoptimized");
        #endif
        }""",
    "other.c": "int other(void) { return 1; }",
    "value.h": "#define BASE 10\nint other(void);\n",
}
DESCRIPTIONS = {
    "cmake": {
        "CMakeLists.txt": """
            cmake_minimum_required(VERSION 3.16)
            project(p C)
            file(WRITE ${CMAKE_SOURCE_DIR}/litter "")
            add_executable(bench bench.c other.c)"""
    },
    "meson": {"meson.build": "project('p', 'c')\nexecutable('bench', 'bench.c', 'other.c')"},
    # It fixes its compiler and flags, and knows nothing of its header.
    "make": {"Makefile": "CC = gcc\nCFLAGS = -O2\nbench: bench.o other.o\n"},
    "autotools": {
        "configure.ac": """
            AC_INIT([p], [1])
            AM_INIT_AUTOMAKE([foreign])
            AC_PROG_CC
            AC_CONFIG_FILES([Makefile])
            AC_OUTPUT""",
        "Makefile.am": "bin_PROGRAMS = bench\nbench_SOURCES = bench.c other.c\n",
    },
}
TOOLS = {"autotools": "autoreconf"}


def project_of(cli, system, more="", files=None):
    require(TOOLS.get(system, system))
    text = f"""
    programs:
      bench:
        build: {{system: {system}}}
        run: ["$#build_path#$bench"]
        metrics: {{value: 'value (\\d+)'}}
        {more}
    """
    return Checkout(cli, {"ck.yaml": text, **SOURCES, **DESCRIPTIONS[system], **(files or {})})


def value(project, *words):
    return project.json("run", *words)["characteristics"]["value"]


def object_times(cli):
    return {f.name: f.stat().st_mtime_ns for f in (cli.tools / "builds").rglob("*bench*.o")}


@pytest.mark.parametrize("system", DESCRIPTIONS)
def test_each_edit_reaches_the_binary_and_only_what_it_must_is_compiled(cli, system):
    project = project_of(cli, system)
    before = snapshot(project.path)
    assert value(project) == 11
    assert snapshot(project.path) == before
    assert project.json("run")["built"] == []
    compiled = object_times(cli)
    project.write({"other.c": "int other(void) { return 2; }"})
    assert value(project) == 12
    assert object_times(cli) == compiled != {}
    project.write({"value.h": "#define BASE 20\nint other(void);\n"})
    assert value(project) == 22


@pytest.mark.parametrize("system", DESCRIPTIONS)
def test_the_compiler_and_flags_win_over_the_projects_own(cli, system):
    require("clang")
    project = project_of(cli, system)
    output = project.ok("run", "--deps.compiler=clang", "--flags=-DEXTRA=100 -O0").stdout
    assert "value 111\nby clang\nunoptimized\n" in output


@pytest.mark.parametrize("system", DESCRIPTIONS)
@pytest.mark.full
def test_it_builds_for_android_and_runs_emulated(cli, system, zig_cache):
    require("qemu-aarch64")
    project = project_of(cli, system)
    result = project.json("run", "--target=emulator", "--target_os=android21-arm64", env=zig_cache)
    assert (result["emulated"], result["characteristics"]["value"]) == (True, 11)
    assert "peak_memory_mb" not in result["characteristics"]


@pytest.mark.parametrize("system", DESCRIPTIONS)
def test_a_package_installs_with_it(tmp_path_factory, system):
    cli = Cli(tmp_path_factory.mktemp("plain"))
    cli.env["CK_TOOLS"] = str(cli.home.parent / "tools")  # make install cannot bear a space
    require(TOOLS.get(system, system))
    files = {**SOURCES, **DESCRIPTIONS[system]}
    additions = {
        "CMakeLists.txt": "\ninstall(TARGETS bench)",
        "meson.build": "\nexecutable('also', 'bench.c', 'other.c', install: true)",
        "Makefile": "install:\n\tinstall -D bench $(PREFIX)/bin/bench\n",
    }
    files = {
        name: "\n".join(line.lstrip(" ") for line in text.split("\n")) + additions.get(name, "")
        for name, text in files.items()
    }
    cli.add("package:p", {"build": {"system": system}}, files)
    cli.ok("install", "package:p")
    assert len(list(cli.home.parent.glob("tools/packages/p-*/bin/*"))) == 1


@pytest.mark.parametrize("system", ["make", "cmake"])
def test_a_dependency_is_found(cli, system):
    library = {
        "tags": ["dep"],
        "build": {"system": "cc", "library": "dep", "sources": ["d.c"], "headers": ["d.h"]},
    }
    cli.add("package:dep", library, {"d.c": "int dep(void) { return 7; }", "d.h": "int dep(void);"})
    files = {
        "other.c": "#include <d.h>\nint other(void) { return dep(); }",
        "Makefile": "LDFLAGS =\nLDLIBS = -ldep\nbench: bench.o other.o\n",
        "CMakeLists.txt": "project(p C)\nfind_library(D dep REQUIRED)\n"
        "add_executable(bench bench.c other.c)\ntarget_link_libraries(bench ${D})",
    }
    assert value(project_of(cli, system, "compile_deps: {dep: {tags: dep}}", files)) == 17


def test_what_an_earlier_make_left_in_the_checkout_is_not_timed(cli):
    project = project_of(cli, "make")
    project.write({"other.c": "int other(void) { return 5; }"})
    shutil.copy(require("true"), project.path / "bench")
    assert value(project) == 15


def test_a_source_that_the_makefile_forgot_is_compiled_again(cli):
    files = {"Makefile": "bench: bench.c\n\t$(CC) -o bench bench.c other.c\n"}
    project = project_of(cli, "make", files=files)
    assert value(project) == 11
    project.write({"other.c": "int other(void) { return 2; }"})
    assert value(project) == 12


def test_flags_that_a_makefile_would_ignore_are_refused(cli):
    project = project_of(cli, "make", files={"Makefile": "bench:\n\tgcc -o bench *.c\n"})
    assert value(project) == 11
    for _ in range(2):
        assert "$(CC)" in project.fails("run", "--flags=-O3").stderr


def test_a_changed_default_of_cmake_and_a_header_outside_are_noticed(cli):
    def lists(default):
        option = f"set(N {default} CACHE STRING n)\nadd_definitions(-DEXTRA=${{N}})"
        return f"project(p C)\n{option}\nadd_executable(bench bench.c other.c)"

    (outside := cli.home / "one.h").write_text("#define ONE 1")
    other = f'#include "{outside}"\nint other(void) {{ return ONE; }}'
    project = project_of(cli, "cmake", files={"CMakeLists.txt": lists(100), "other.c": other})
    assert value(project) == 111
    project.write({"CMakeLists.txt": lists(200)})
    assert value(project) == 211
    outside.write_text("#define ONE 2")
    assert value(project) == 212


def test_a_failed_build_shows_the_compilers_message_and_names_the_log(cli):
    project = project_of(cli, "cmake")
    project.write({"other.c": "int other(void) { return missing; }"})
    said = project.fails("run").stderr
    assert f"{project.path}/other.c:1:" in said and "missing" in said
    assert "build.log" in said
    project.write({"other.c": "int other(void) { return 3; }"})
    assert value(project) == 13


def test_an_earlier_revision_is_built_with_its_submodules_and_todays_file(cli):
    library = Checkout(cli, {"other.c": SOURCES["other.c"]}, "library")
    project = project_of(cli, "make", files={"Makefile": "bench: bench.o lib/other.o\n"})
    git(project.path, "-c", "protocol.file.allow=always", "submodule", "add", library.path, "lib")
    git(project.path, "rm", "--cached", "ck.yaml")
    git(project.path, "commit", "-m", "Before ck")
    project.write({"lib/other.c": "int other(void) { return 9; }"})
    result = project.json("benchmark", "--against=HEAD", "--minimize=value", "--repetitions=1")
    assert [point["statistics"]["value"]["median"] for point in result["points"]] == [11, 19]


def test_a_tree_that_is_being_timed_is_left_alone(cli):
    project = project_of(cli, "make")
    inner = f"cd $#src_path#$ && echo '{SOURCES['other.c'].replace('1', '2')}' > other.c"
    inner += " && $#python#$ -m ck run"
    assert value(project, f"--prepare={inner}") == 11
    assert value(project) == 12


def test_cargo_builds_binaries_and_takes_rustflags(cli):
    require("cargo")
    files = {
        "Cargo.toml": '[package]\nname = "bench"\nversion = "1.0.0"\nedition = "2021"\n',
        "src/main.rs": 'fn main() { println!("value {}", if cfg!(more) { 2 } else { 1 }); }',
        "ck.yaml": "programs: {b: {build: {system: cargo}, target_file: bench,"
        " run: ['$#BIN_FILE#$'], metrics: {value: '(\\d+)'}}}",
    }
    project = Checkout(with_rust(cli), files)
    assert [value(project), value(project, "--flags=--cfg more")] == [1, 2]
    assert git(project.path, "status", "--short") == ""


def with_rust(cli):
    cli.env.setdefault("RUSTUP_HOME", str(Path.home() / ".rustup"))
    return cli


@pytest.mark.full
def test_criterion_runs_from_what_init_writes(cli):
    registry = "/usr/share/cargo/registry"
    files = {
        "Cargo.toml": '[package]\nname = "p"\nversion = "1.0.0"\nedition = "2021"\n'
        '[dev-dependencies]\ncriterion = "0.3"\n[[bench]]\nname = "speed"\nharness = false\n',
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "debian"\n'
        f'[source.debian]\ndirectory = "{registry}"\n',
        "src/lib.rs": "",
        "benches/speed.rs": """
            use criterion::*;
            use std::time::Duration;
            fn all(c: &mut Criterion) {
                for ms in [1, 4] {
                    let pause = Duration::from_millis(ms);
                    let name = format!("sleep/{}", ms);
                    c.bench_function(&name, |b| b.iter(|| std::thread::sleep(pause)));
                }
            }
            criterion_group!(group, all);
            criterion_main!(group);""",
    }
    project = Checkout(with_rust(cli), files)
    project.ok("init")
    result = project.json(
        "run", "program:speed", "--cases=*/4", "--", "--warm-up-time=1", "--measurement-time=1"
    )
    (case,) = result["cases"]
    assert case["name"] == "sleep/4" and case["execution_time"] >= 0.004
    imported = cli.json("import", "experiment:e", f"--file={result['path']}/criterion")
    assert imported["points"][0]["statistics"]["execution_time"]["median"] == case["execution_time"]


BACKEND = """
import zipfile
def build_wheel(folder, *_, **__):
    with zipfile.ZipFile(f"{folder}/own-1-py3-none-any.whl", "w") as wheel:
        wheel.write("src/own.py", "own.py")
        facts = "Metadata-Version: 2.1\\nName: own\\nVersion: 1\\nRequires-Dist: tiny"
        wheel.writestr("own-1.dist-info/METADATA", facts)
        wheel.writestr("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("own-1.dist-info/RECORD", "")
    return "own-1-py3-none-any.whl"
"""


@pytest.mark.parametrize("needs", ["pyproject.toml", "requirements.txt"])
def test_each_version_of_a_python_project_has_its_own_environment(cli, tmp_path, needs):
    tiny_wheel(tmp_path)
    cli.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": tmp_path.as_uri()}
    texts = {
        "pyproject.toml": "[build-system]\nrequires = []\n"
        'build-backend = "backend"\nbackend-path = ["."]\n',
        "requirements.txt": "tiny\n",
    }
    files = {
        "ck.yaml": "programs: {api: {run: [python, -c, 'import tiny, own'],"
        " metrics: {value: 'value (\\d+)'}}}",
        "src/own.py": "print('value 1')",
        "backend.py": BACKEND,
        needs: texts[needs],
    }
    project = Checkout(cli, files)
    assert value(project) == 1
    project.write({"src/own.py": "print('value 2')"})
    result = project.json("benchmark", "--against=HEAD", "--minimize=value", "--repetitions=1")
    assert [point["statistics"]["value"]["median"] for point in result["points"]] == [1, 2]
    assert git(project.path, "status", "--short", "--ignored") == "M src/own.py"
    assert "has no compiler" in project.fails("run", "--flags=-O3").stderr


@pytest.mark.parametrize("system", DESCRIPTIONS)
def test_init_writes_a_file_that_runs(cli, system):
    project = project_of(cli, system)
    assert "exists" in project.fails("init").stderr
    (project.path / "ck.yaml").unlink()
    (project.path / "sub").mkdir()
    assert project.json("init", cwd=project.path / "sub")["programs"] == ["bench"]
    assert "value 11" in project.ok("run").stdout
    assert git(project.path, "status", "--short") == "M ck.yaml"


def test_init_finds_google_benchmark_and_pytest_benchmark(cli):
    files = {file.name: file.read_text() for file in (ROOT / "docs/example-project").iterdir()}
    files["tests/test_speed.py"] = "def test_len(benchmark):\n    benchmark(len, '')\n"
    project = Checkout(cli, files, "api-1.2")
    project.ok("init")
    metas = {n: project.json("load", f"program:{n}")["dict"] for n in ("matrix_bench", "api")}
    assert [meta["results"] for meta in metas.values()] == ["google-benchmark", "pytest-benchmark"]
    assert "tests/test_speed.py" in json.dumps(metas["api"]["run"])
    assert "found no benchmark" in cli.fails("init", cwd=cli.tools).stderr


def test_a_script_that_the_rules_forgot_is_run_again_and_a_note_builds_nothing(cli):
    rules = "bench: bench.o other.o\nbench.o: made.h\nmade.h:\n\tsh make.sh > made.h\n"
    files = {"Makefile": rules, "value.h": '#include "made.h"\nint other(void);', "notes": ""}
    project = project_of(cli, "make", files={**files, "make.sh": "echo '#define BASE 10'"})
    assert value(project) == 11
    project.write({"make.sh": "echo '#define BASE 30'"})
    assert value(project) == 31
    compiled = object_times(cli)
    project.write({"notes": "More"})
    assert value(project) == 31
    assert object_times(cli) == compiled or os.statvfs(cli.tools).f_flag & os.ST_NOATIME
