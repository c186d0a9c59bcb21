"""Packages as other people's builds lay them out."""

import zipfile
from pathlib import Path

import pytest

from support import require

MAIN = '#include <stdio.h>\nint v(void); int main(void) { printf("%d", v()); }'


def printed(cli):
    return (Path(cli.json("run", "program:p")["path"]) / "stdout.txt").read_text()


def package(cli, text, files):
    meta = {
        "tags": ["v"],
        "libraries": ["v"],
        "deps": {"compiler": {"tags": "compiler,lang-c"}},
        "build": {"system": "script", "script": "build.sh"},
    }
    cli.add("package:v", meta, {"build.sh": text, **files})
    program = {"source_files": ["main.c"], "compile_deps": {"v": {"tags": "v"}}}
    cli.add("program:p", program, {"main.c": MAIN})


@pytest.mark.parametrize("descriptions", ["lib64", "share"])
def test_lib64_and_pkgconfig_folders_are_found(cli, descriptions):
    require("pkg-config")
    text = f"""mkdir -p "$INSTALL_DIR/lib64" "$INSTALL_DIR/{descriptions}/pkgconfig"
    $CC -shared -fPIC v.c -o "$INSTALL_DIR/lib64/libv.so"
    cp v.pc "$INSTALL_DIR/{descriptions}/pkgconfig" """
    files = {"v.c": "int v(void) { return 64; }", "v.pc": "Name: v\nDescription: v\nVersion: 4\n"}
    package(cli, text, files)
    assert printed(cli) == "64"
    command = '--shell_cmd=pkg-config --modversion v; ls "$CK_ENV_V_LIB/libv.so" >&2'
    assert cli.ok("virtual", "env", "--tags=v", command).stdout == "4\n"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_a_c_program_links_a_static_cpp_library(cli, compiler):
    cli.env["CC"] = require(compiler)
    text = 'mkdir "$INSTALL_DIR/lib"; $CXX -c v.cpp; $AR rcs "$INSTALL_DIR/lib/libv.a" v.o'
    source = '#include <string>\nextern "C" int v() { return std::string(99, 0).size(); }'
    package(cli, text, {"v.cpp": source})
    assert printed(cli) == "99"


def test_the_pth_files_of_every_pip_package_apply(cli):
    for name in "ab":
        build = {"system": "pip", "requirements": ["--no-index", f"{name}-1-py3-none-any.whl"]}
        folder = cli.add(f"package:{name}", {"tags": [name], "build": build})
        with zipfile.ZipFile(folder / build["requirements"][1], "w") as wheel:
            wheel.writestr(f"{name}.pth", "inner\n")
            wheel.writestr(f"inner/{name}.py", f"print({name!r})")
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 1"
            wheel.writestr(f"{name}-1.dist-info/METADATA", metadata)
            wheel.writestr(f"{name}-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
            wheel.writestr(f"{name}-1.dist-info/RECORD", "")
    command = {"run_time": {"argv": ["$#python#$", "-c", "import a, b"]}}
    deps = {name: {"tags": name} for name in "ab"}
    cli.add("program:p", {"run_deps": deps, "run_cmds": {"default": command}})
    assert printed(cli) == "a\nb\n"
