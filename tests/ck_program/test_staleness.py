"""What is run is what is on disk, wherever a build's inputs lie."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from ck_package.toolchains.tracing import prerequisites
from support import git, require, script

MAIN = """#include <stdio.h>
#include <by_cpath.h>
#include <by_isystem.h>
#include <sub/shadowed.h>
#define NAMED <by_macro.h>
#include NAMED
int by_path(void), whole(void), packaged(void);
int main(void) {
    printf("%d %d %d %d %d ", SOURCE, BY_CPATH, BY_ISYSTEM, SHADOWED, BY_MACRO);
    printf("%d %d %d %d %d %d", RESPONSE, FLAG, VARIABLE, by_path(), whole(), packaged());
}"""


def printed(cli, *options, **settings):
    result = cli.json("run", "program:p", *options, **settings)
    return (Path(result["path"]) / "stdout.txt").read_text()


def write(path, text):
    """An edit that leaves the time as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    before = path.stat() if path.exists() else None
    path.write_text(text)
    if before:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def archive(path, source, language="c"):
    path.parent.mkdir(parents=True, exist_ok=True)
    compile_it = ["cc", "-x", language, "-fPIC", "-c", "-", "-o", "member.o"]
    subprocess.run(compile_it, input=source, text=True, cwd=path.parent, check=True)
    subprocess.run(["ar", "rcs", path, "member.o"], cwd=path.parent, check=True)


class Project:
    """A program that prints one number for each of its inputs."""

    NAMES = (
        *("source", "by_cpath", "by_isystem", "shadowed", "by_macro", "response"),
        *("flag", "variable", "by_path", "whole", "packaged"),
    )

    def __init__(self, cli, outside):
        self.cli, self.outside, self.values, self.depth = cli, outside, {}, 20
        flags = [f"-I{outside}/package"]
        build = {"system": "cc", "library": "q", "sources": ["q.c"], "flags": flags}
        source = "#include <q.h>\nint packaged(void) { return PACKAGED; }"
        cli.add("package:q", {"tags": ["q"], "build": build}, {"q.c": source})
        whole = ["-Wl,--whole-archive", f"{outside}/libwhole.a", "-Wl,--no-whole-archive"]
        meta = {
            "source_files": ["main.c"],
            "compile_deps": {"q": {"tags": "q"}},
            "include_dirs": [f"{outside}/layer {n}" for n in range(self.depth)],
            "compile_flags": ["-isystem", f"{outside}/system", "@flags.rsp", "-DVARIABLE=$<<V>>$"],
            "link_flags": ["-lby_path", f"-Wl,{','.join(w.removeprefix('-Wl,') for w in whole)}"],
        }
        self.folder = cli.add("program:p", meta)
        write(self.folder / "flags.rsp", f"'@{outside}/inner.rsp'")
        cli.env |= {"CPATH": f"{outside}/cpath", "LIBRARY_PATH": f"{outside}/libraries"}
        for name in self.NAMES:
            self.set(name, 10)

    def set(self, name, value):
        self.values[name], outside = value, self.outside
        define, function = f"#define {name.upper()} {value}\n", f"int {name}() {{return {value};}}"
        headers = {"by_cpath": "cpath", "by_isystem": "system", "by_macro": "cpath"}
        if name in headers:
            write(outside / headers[name] / f"{name}.h", define)
        elif name == "shadowed":  # a new file, earlier on the search path
            self.depth -= 1
            write(outside / f"layer {self.depth}/sub/shadowed.h", define)
        elif name == "source":
            write(self.folder / "main.c", define + MAIN)
        elif name == "packaged":
            write(outside / "package/q.h", define)
        elif name == "response":
            write(outside / "inner.rsp", f"-DRESPONSE={value}")
        elif name == "by_path":
            archive(outside / "libraries/libby_path.a", function)
        elif name == "whole":
            archive(outside / "libwhole.a", function)

    def run(self):
        flag, variable = self.values["flag"], self.values["variable"]
        numbers = printed(self.cli, f"--flags=-DFLAG={flag}", f"--env.V={variable}").split()
        return dict(zip(self.NAMES, map(int, numbers), strict=True))


@pytest.mark.parametrize(("compiler", "seed"), [("gcc", 1), ("clang", 2)])
def test_random_edits_never_meet_a_stale_binary(cli, tmp_path, compiler, seed):
    cli.env["CC"] = require(compiler)
    project, chance = Project(cli, tmp_path / "out side#$"), random.Random(seed)
    assert project.run() == project.values
    # Three values, so that edits are often undone and an earlier build could be mistaken for it.
    for name in [*chance.sample(Project.NAMES, 11), *chance.choices(Project.NAMES, k=6)]:
        project.set(name, chance.choice([v for v in (10, 11, 12) if v != project.values[name]]))
        assert project.run() == project.values, name
    options = f"--flags=-DFLAG={project.values['flag']}", f"--env.V={project.values['variable']}"
    cli.ok("gc")
    assert cli.json("run", "program:p", *options)["built"] == []


def test_make_rules_are_read_with_their_escapes():
    rules = "a.o: a.c b\\ c/d\\#$$.h \\\n /e.h\n\nf.o: /e.h\n/e.h:\n"
    assert prerequisites(rules) == [Path("a.c"), Path("b c/d#$.h"), Path("/e.h")]


def test_a_header_that_appears_is_noticed(cli):
    text = '#if __has_include("n.h")\n#include "n.h"\n#else\n#define N 1\n#endif\n'
    main = f'#include <stdio.h>\n{text}int main(void) {{ printf("%d", N); }}'
    folder = cli.add("program:p", {"source_files": ["main.c"]}, {"main.c": main})
    assert printed(cli) == "1"
    write(folder / "n.h", "#define N 2")
    assert printed(cli) == "2"


def test_a_file_that_assembly_includes_is_noticed(cli):
    blob = '__asm__(".data\\nblob: .incbin \\"n.txt\\"\\n.byte 0\\n.text");extern char blob[];'
    main = f'#include <stdio.h>\n{blob}\nint main(void) {{ printf("%s", blob); }}'
    folder = cli.add("program:p", {"source_files": ["main.c"]}, {"main.c": main})
    for text in "12":
        write(folder / "n.txt", text)
        assert printed(cli) == text


@pytest.mark.parametrize("named", ["", "/default.profdata"])
def test_new_profile_data_is_compiled_in(cli, tmp_path, named):
    cli.env["CC"], merge = require("clang"), require("llvm-profdata")
    main = "int main(int count, char **words) { return count > 9; }"
    cli.add("program:p", {"source_files": ["main.c"]}, {"main.c": main})
    built = []
    for repeats in (1, 2, 2):
        write(tmp_path / "profile.txt", f"other\n1\n1\n{repeats}\n")
        argv = [merge, "merge", "profile.txt", "-o", "default.profdata"]
        subprocess.run(argv, cwd=tmp_path, check=True)
        built += [cli.json("run", "program:p", f"--flags=-fprofile-use={tmp_path}{named}")["built"]]
    assert built == [["main.c"], ["main.c"], []]


@pytest.mark.parametrize("script_text", [None, '$CC -I"$OUT" ../main.c -o a.out'])
def test_a_ck2_program_follows_outside_headers(cli, tmp_path, script_text):
    meta = {"source_files": ["main.c"], "process_in_tmp": "yes"}
    if script_text:
        command = script_text.replace("$CC", "$<<CK_CC>>$").replace("$OUT", str(tmp_path))
        meta |= {"use_compile_script": "yes", "compile_cmds": {"default": {"cmd": command}}}
    else:
        cli.env["CPATH"] = str(tmp_path)
    main = '#include <stdio.h>\n#include <n.h>\nint main(void) { printf("%d", N); }'
    cli.add("program:p", meta, {"main.c": main})
    for value in "12":
        write(tmp_path / "n.h", f"#define N {value}")
        assert printed(cli) == value


BUILDS = {
    "script": '$CC -isystem "$OUT" -c v.c; mkdir "$INSTALL_DIR/lib"\n'
    'ar rcs "$INSTALL_DIR/lib/libv.a" v.o',
    "cmake": "cmake_minimum_required(VERSION 3.16)\nproject(v C)\nadd_library(v STATIC v.c)\n"
    'target_include_directories(v SYSTEM PRIVATE "$ENV{OUT}")\ninstall(TARGETS v)',
}


def library_user(cli):
    main = '#include <stdio.h>\nint v(void); int main(void) { printf("%d", v()); }'
    meta = {"source_files": ["main.c"], "compile_deps": {"v": {"tags": "v"}}}
    cli.add("program:p", meta, {"main.c": main})


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("system", BUILDS)
def test_any_build_system_follows_outside_headers(cli, tmp_path, system, compiler):
    require("cmake")
    cli.env |= {"CC": require(compiler), "OUT": str(tmp_path / "o u t")}
    name = {"script": "build.sh", "cmake": "CMakeLists.txt"}[system]
    build = {"system": system, **({"script": name} if system == "script" else {})}
    files = {name: BUILDS[system], "v.c": "#include <n.h>\nint v(void) { return N; }"}
    cli.add("package:v", {"tags": ["v"], "libraries": ["v"], "build": build}, files)
    library_user(cli)
    for value in "12":
        write(tmp_path / "o u t/n.h", f"#define N {value}")
        assert printed(cli) == value
    assert cli.json("run", "program:p")["built"] == []


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ('$CC -c "$OUT/n.c" -o v.o', "n.c"),
        ('cd "$OUT/empty"; gcc -I.. -c "$PACKAGE_DIR/v.c" -o "$PACKAGE_DIR/v.o"; cd -', "n.h"),
        ('$CC -MMD -isystem "$OUT" -c v.c', "n.h"),
    ],
)
def test_a_script_is_followed_wherever_it_compiles(cli, tmp_path, command, edited):
    (tmp_path / "out/empty").mkdir(parents=True)
    cli.env["OUT"] = str(tmp_path / "out")
    text = f'{command}\nmkdir "$INSTALL_DIR/lib"; ar rcs "$INSTALL_DIR/lib/libv.a" v.o'
    meta = {"tags": ["v"], "libraries": ["v"], "build": {"system": "script", "script": "b.sh"}}
    meta["deps"] = {"compiler": {"tags": "compiler,lang-c"}}
    cli.add("package:v", meta, {"b.sh": text, "v.c": "#include <n.h>"})
    library_user(cli)
    for value in "12":
        write(tmp_path / "out" / edited, f"int v(void) {{ return {value}; }}")
        assert printed(cli) == value
    assert cli.json("run", "program:p")["built"] == []


def test_a_link_to_a_system_folder_and_a_thin_archive_are_followed(cli, tmp_path):
    link, flags = tmp_path / "the current version", [str(tmp_path / "libthin.a")]
    main = '#include <stdio.h>\n#include <n.h>\nint v(); int main() { printf("%d%d", N, v()); }'
    meta = {"source_files": ["main.c"], "compile_flags": ["-isystem", str(link)]}
    cli.add("program:p", {**meta, "link_flags": flags}, {"main.c": main})
    for header, member in ("11", "21", "22"):
        write(tmp_path / header / "n.h", f"#define N {header}")
        link.unlink(missing_ok=True)
        link.symlink_to(header)
        archive(tmp_path / "unused.a", f"int v(void) {{ return {member}; }}")
        if header == "1":
            subprocess.run(["ar", "rcsT", "libthin.a", "member.o"], cwd=tmp_path, check=True)
        assert printed(cli) == header + member


def test_a_linker_without_dependency_files_still_links(cli, tmp_path):
    refuse = 'case "$*" in *--dependency-file*) echo "ld: unrecognized --dependency-file"; exit 1;;'
    cli.env["CC"] = str(script(tmp_path / "gcc", f'{refuse} esac; exec {require("gcc")} "$@"'))
    main = '#include <stdio.h>\nint v(void); int main(void) { printf("%d", v()); }'
    meta = {"source_files": ["main.c"], "link_flags": [f"-L{tmp_path}", "-lv"]}
    cli.add("program:p", meta, {"main.c": main})
    for value in "12":
        archive(tmp_path / "libv.a", f"int v(void) {{ return {value}; }}")
        assert printed(cli) == value


def test_cc_may_be_a_command(cli):
    require("ccache"), require("clang"), require("g++")
    main = '#include <cstdio>\nint main() { printf("%d %d", N, __clang__); }'
    cli.add("program:p", {"source_files": ["main.cpp"]}, {"main.cpp": main})
    assert printed(cli, env={"CC": "clang -DN=1 -std=c99"}) == "1 1"
    cache = {"CCACHE_DIR": str(cli.home / "ccache")}
    assert printed(cli, env={"CC": "ccache clang -DN=2", **cache}) == "2 1"
    assert any((cli.home / "ccache").iterdir())
    assert "ignoring CXX=clang++" in cli.fails("run", "program:p", env={"CXX": "clang++"}).stderr


def git_package(cli, upstream, revision):
    build = {"system": "cc", "library": "v", "sources": ["v.c"]}
    source = {"git": str(upstream), "revision": revision}
    cli.add("package:v", {"tags": ["v"], "build": build, "source": source})
    library_user(cli)


def publish(upstream, value):
    write(upstream / "v.c", f"int v(void) {{ return {value}; }}")
    git(upstream, "init", "-q")
    git(upstream, "add", "--renormalize" if (upstream / ".git/index").exists() else "-A", ".")
    git(upstream, "commit", "-qm", "Change")
    git(upstream, "tag", "-fam", "Latest", "latest")


@pytest.mark.parametrize("revision", ["main", "latest", "HEAD"])
def test_a_branch_or_tag_is_followed_and_being_offline_is_said(cli, tmp_path, revision):
    git_package(cli, upstream := tmp_path / "upstream", revision)
    for value in "12":
        publish(upstream, value)
        assert printed(cli) == value
    commit = git(upstream, "rev-parse", "HEAD")
    upstream.rename(tmp_path / "gone")
    done = cli.ok("run", "program:p")
    assert done.stdout.startswith("2\n")
    assert done.stderr.count(f"using {commit[:12]}, as last time") == 1


def test_a_git_hooks_variables_reach_no_git_of_ours(cli, tmp_path):
    for name in ("upstream", "mine"):
        publish(tmp_path / name, 7)
    git_package(cli, tmp_path / "upstream", "latest")
    own = tmp_path / "mine/.git"
    assert printed(cli, env={"GIT_DIR": str(own), "GIT_INDEX_FILE": str(own / "index")}) == "7"
    assert git(own.parent, "status", "--short", "--branch") == "## main"


def test_a_moved_home_keeps_the_options_that_were_installed(cli):
    build = {"system": "cc", "library": "v", "sources": ["v.c"], "flags": ["-DN=$#n#$"]}
    meta = {"tags": ["v"], "build": build, "params": {"n": {"default": 1}}}
    cli.add("package:v", meta, {"v.c": "int v(void) { return N; }"})
    library_user(cli)
    cli.ok("install", "package:v", "--n=128")
    old = cli.home
    for name in ("first", "second"):
        (new := cli.home / name).mkdir()
        for variable, folder in (("CK_REPOS", "CK"), ("CK_TOOLS", "CK-TOOLS")):
            cli.env[variable] = str(shutil.move(old / folder, new / folder))
        cli.ok("gc")
        assert printed(cli) == "128"
        old = new
