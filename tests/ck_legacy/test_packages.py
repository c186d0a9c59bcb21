"""CK 2's packages, softs and envs, each feature on a small entry of our own."""

import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ck_legacy.packages.shell import effect, exports
from ck_package.toolchains.elf import read_elves
from support import require, script, snapshot

COMPILER = {"tags": "compiler,lang-c", "local": "yes", "name": "C compiler"}
LIBRARY_SOURCE = """
#include <sys/time.h>
int answer(void) { struct timeval now; return 42 + gettimeofday(&now, 0); }
"""
LIBRARY_SCRIPT = """
mkdir lib include && cp "$PACKAGE_DIR/answer.h" include
$CK_CC $CK_OPT_SPEED $CK_FLAGS_STATIC_LIB $CK_FLAGS_CREATE_OBJ "$PACKAGE_DIR/answer.c" || exit 1
$CK_LB ${CK_LB_OUTPUT}lib/libanswer$CK_LIB_EXT answer$CK_OBJ_EXT
echo scribble > "$PACKAGE_DIR/scribble"
"""
LIBRARY_SETUP = """
import os
def setup(i):
    cus = i['customize']
    top = os.path.dirname(os.path.dirname(cus['full_path']))
    cus.update(path_lib=top + '/lib', path_include=top + '/include', static_lib='libanswer.a')
    i['env']['ANSWER_BITS'] = i['target_os_dict']['bits']
    i['env']['ANSWER_CC'] = i['deps']['compiler']['dict']['env']['CK_CC']
    i['env']['ANSWER_HEADER'] = '$CK_ENV_ANSWER_INCLUDE/answer.h'
    return {'return': 0, 'bat': 'export PYTHONPATH="%s/py":$PYTHONPATH\\n' % top}
"""
TOOL_HOOKS = """
def limit(i):
    return {'return': 0, 'list': [f for f in i['list'] if 'beta' not in f]}
def parse_version(i):
    return {'return': 0, 'version': i['output'][0].split()[-1]}
def setup(i):
    i['env']['FROB'] = i['customize']['full_path']
    i['env']['FROB_MINOR'] = i['version_split'][1]
    return {'return': 0, 'bat': ''}
"""


def add_library(cli):
    soft = {"tags": ["lib", "answer"], "customize": {"env_prefix": "CK_ENV_ANSWER"}}
    cli.add("soft:lib.answer", soft, {"customize.py": LIBRARY_SETUP})
    meta = {
        "tags": ["lib", "answer"],
        "customize": {"version": "4.2"},
        "deps": {"compiler": COMPILER},
        "process_script": "install",
        "soft_uoa": "lib.answer",
        "end_full_path": dict.fromkeys(("linux", "android"), "lib$#sep#$libanswer$#file_ext_lib#$"),
    }
    files = {"answer.c": LIBRARY_SOURCE, "answer.h": "int answer(void);"}
    return cli.add("package:lib-answer", meta, {"install.sh": LIBRARY_SCRIPT, **files})


def add_package(cli, name, text="true", files=None, **meta):
    meta = {"tags": [name], "process_script": "install", **meta}
    return cli.add(f"package:{name}", meta, {"install.sh": text, **(files or {})})


def add_tool(cli, **customize):
    customize = {
        "env_prefix": "CK_ENV_FROB",
        "soft_file": {"linux": "frob"},
        "soft_version_cmd": {"linux": "--version > $#filename#$"},
        **customize,
    }
    meta = {"tags": ["tool", "frob"], "auto_detect": "yes", "customize": customize}
    cli.add("soft:tool.frob", meta, {"customize.py": TOOL_HOOKS})


def made(cli, name, *words, **options):
    """What the package's script wrote to `out`."""
    path = cli.json("install", f"package:{name}", *words, **options)["path"]
    return Path(path, "out").read_text().strip()


def echo(cli, tags, text):
    return cli.ok("virtual", "env", f"--tags={tags}", f'--shell_cmd=echo "{text}"').stdout.strip()


def test_script_builds_a_library_that_programs_link_and_leaves_the_entry_alone(cli):
    entry = add_library(cli)
    before = snapshot(entry)
    meta = {
        "source_files": ["main.c"],
        "compile_deps": {"answer": {"tags": "lib,answer"}},
        "run_cmds": {"default": {"run_time": {"argv": ["$#BIN_FILE#$"]}}},
    }
    source = '#include <answer.h>\n#include <stdio.h>\nint main() { printf("%d!", answer()); }'
    cli.add("program:ask", meta, {"main.c": source})
    assert "42!" in cli.ok("run", "program:ask").stdout
    assert snapshot(entry) == before

    installed = cli.json("install", "package:lib-answer")
    assert installed["cached"]
    prefix = installed["path"]
    shown = echo(cli, "answer", "$ANSWER_BITS $ANSWER_HEADER ${PYTHONPATH%%:*} $CK_OPT_SIZE")
    assert shown == f"64 {prefix}/include/answer.h {prefix}/py -Os"
    env_sh = Path(cli.json("find", f"env:{installed['env_data_uid']}")["path"], "env.sh")
    sourced = subprocess.check_output(["sh", "-c", '. "$0"; echo "$CK_ENV_ANSWER_LIB"', env_sh])
    assert sourced.decode().strip() == f"{prefix}/lib"


def test_first_build_of_our_program_sees_what_only_the_install_tells(cli):
    add_library(cli)
    cli.ok("update", "package:lib-answer", "--dict.end_full_path.linux=include/answer.h")
    meta = {
        "source_files": ["main.c"],
        "compile_deps": {"answer": {"tags": "lib,answer"}},
        "build_compiler_vars": {"BITS": "$<<ANSWER_BITS>>$"},
        "run_cmds": {"default": {"run_time": {"argv": ["$#BIN_FILE#$"]}}},
    }
    source = (
        '#include <answer.h>\n#include <stdio.h>\nint main() { printf("%d!", answer() + BITS); }'
    )
    cli.add("program:ask", meta, {"main.c": source})
    assert "106!" in cli.ok("run", "program:ask").stdout
    assert cli.json("run", "program:ask")["built"] == []
    cli.ok("update", "program:ask", "--dict.build_compiler_vars.BITS=$<<UNSET>>$ 0")
    assert "42!" in cli.ok("run", "program:ask").stdout


def test_script_that_goes_on_after_a_failed_clone_shows_why_and_touches_no_other_repo(cli):
    subprocess.run(["git", "init", "-q", cli.tools], check=True)
    add_package(cli, "p", "git clone ./absent src; cd src; git config a.b c; . ./make.sh")
    assert "'./absent' does not exist" in cli.fails("install", "package:p").stderr
    assert "[a]" not in (cli.tools / ".git/config").read_text()


def test_same_script_builds_for_android(cli, zig_cache):
    add_library(cli)
    words = ("package:lib-answer", "--target_os=android21-arm64", "--deps.compiler=zig")
    prefix = Path(cli.json("install", *words, env=zig_cache)["path"])
    assert [elf.architecture for elf in read_elves(prefix / "lib/libanswer.a")] == ["aarch64"]


def test_variables_come_from_the_meta_then_variations_then_the_user(cli):
    variables = {"V": "1", "*FILE": "x-$<<V>>$.tar", "DIR": "$CK_TARGET_OS_ID$#sep#$a"}
    add_package(
        cli,
        "p",
        'echo "$FILE $DIR $PACKAGE_VERSION" > out',
        customize={"*version": "$<<V>>$.0", "install_env": variables},
        variations={"two": {"extra_env": {"V": "2"}}},
    )
    assert made(cli, "p") == "x-1.tar linux/a 1.0"
    assert made(cli, "p", "--tags=two") == "x-2.tar linux/a 2.0"
    assert made(cli, "p", "--tags=two", "--env.FILE=$(id)") == "$(id) linux/a 2.0"
    assert len(cli.json("show", "env", "--tags=p")["lst"]) == 3


def test_borrowed_script_and_hooks_run_and_belong_to_the_identity(cli):
    hooks = """
def pre_path(i): return {'return': 0, 'install_env': {'A': i['host_os_dict']['ck_name']}}
def setup(i): return {'return': 0, 'install_env': {'B': i['customize']['install_env']['A'] + '!'}}
def post_setup(i):
    open(i['install_path'] + '/out', 'a').write('after')
    return {'return': 0}
"""
    text = 'echo $B $(cat "$ORIGINAL_PACKAGE_DIR/own" "$PACKAGE_DIR/lent") > out'
    lender = cli.add("package:lender", {}, {"install.sh": text, "custom.py": hooks, "lent": "1"})
    keys = ("use_scripts_from_another_entry", "use_preprocess_scripts_from_another_entry")
    add_package(cli, "p", "false", {"own": "0"}, **{key: {"data_uoa": "lender"} for key in keys})
    assert made(cli, "p") == "linux! 01\nafter"
    (lender / "lent").write_text("2")
    assert made(cli, "p") == "linux! 02\nafter"


def test_hook_is_given_the_compiler_as_files(cli):
    hooks = """
import os
def setup(i):
    known = i['deps']['compiler']['dict']
    assert os.path.isdir(known['env'][known['customize']['env_prefix']])
    return {'return': 0, 'install_env': {'TOOL': known['env']['CK_CXX']}}
"""
    require("clang")
    text = '"$TOOL" --version > out'
    add_package(cli, "p", text, {"custom.py": hooks}, deps={"compiler": COMPILER})
    assert "clang" in made(cli, "p", "--deps.compiler=clang")


def test_dry_run_runs_neither_script_nor_hooks(cli):
    mark = cli.home / "mark"
    add_package(cli, "p", f'touch "{mark}"', {"custom.py": f"open({str(mark)!r}, 'w')"})
    shown = cli.ok("install", "package:p", "--dry-run").stdout
    assert "install.sh" in shown
    assert "custom.py" in shown
    assert not mark.exists()


@pytest.mark.parametrize(
    ("text", "meta", "reason"),
    [
        ("echo broken; false", {}, "broken"),
        ("true", {"end_full_path_universal": "bin/p"}, "did not make"),
        ("true", {"soft_uoa": "absent"}, "soft:absent, which no repo has"),
        ("true", {"process_script": "other"}, "has no other.sh"),
        ("ls $INSTALL_DIR/obj", {}, "set CK_TOOLS to a folder without one"),
    ],
)
def test_failed_install_says_why_and_registers_nothing(cli, text, meta, reason):
    add_package(cli, "p", text, **meta)
    assert reason in cli.fails("install", "package:p").stderr
    assert not list(cli.repos.glob("local/env/*/env.sh"))


def test_dependency_keys_choose_drop_and_hide_dependencies(cli):
    for name in ("a", "b", "c"):
        add_package(cli, name, tags=["dep", name], env={name.upper(): name})
    deps = {
        "by_os": {"tags": "dep", "update_tags_by_target_platform2": {"linux": "c", "win": "a"}},
        "either": {"tags": "dep", "or_tags": "nothing;b,~c", "skip_from_bat": "yes"},
        "asked": {
            "tags": "dep",
            "enable_if_env": {"X": ["1"]},
            "update_tags_if_env": {"a": {"X": 1}},
        },
        "never": {"tags": "absent", "disable_if_env": [{"CK_TARGET_OS_ID": "linux"}]},
    }
    add_package(cli, "p", 'echo "$A$B$C" > out', deps=deps)
    assert made(cli, "p") == "bc"
    assert made(cli, "p", "--env.X=1") == "abc"
    assert echo(cli, "p", "$A$B$C") == "ac"


def test_soft_is_found_by_its_file_and_described_by_its_hooks(cli):
    add_tool(cli, limit_recursion_dir_search={"linux": 2})
    for folder, version in (("a/bin", "2.0"), ("beta", "3.0"), ("too/deep/down", "4.0")):
        script(cli.home / "apps" / folder / "frob", f"echo frob {version}")
    found = cli.json("detect", "soft:tool.frob", f"--search_dirs={cli.home / 'apps'}")
    assert [env["version"] for env in found["lst"]] == ["2.0"]
    assert echo(cli, "frob,v2", "$FROB $FROB_MINOR") == f"{cli.home}/apps/a/bin/frob 0"


def test_dependency_takes_the_first_file_that_fits_unless_told_not_to_detect(cli):
    add_tool(cli)
    tools = [script(cli.home / v / "frob", f"echo frob {v}") for v in ("1.0", "2.0", "3.0")]
    path = {"PATH": ":".join([*(str(tool.parent) for tool in tools), cli.env["PATH"]])}
    add_package(cli, "p", 'echo "$FROB" > out', deps={"f": {"tags": "frob", "version_from": [2]}})
    add_package(cli, "q", deps={"f": {"tags": "frob", "version_from": [3], "skip_default": "yes"}})
    assert made(cli, "p", env=path) == str(tools[1])
    assert "nothing provides" in cli.fails("install", "package:q", env=path).stderr


def test_our_compilers_come_before_those_of_a_ck2_repo(cli):
    cli.ok("add", "repo:old")
    customize = {"sort": 100, "soft_file": {"linux": "gcc"}}
    meta = {"tags": ["compiler", "gcc", "lang-c"], "auto_detect": "yes", "customize": customize}
    mark = cli.home / "mark"
    for name in ("compiler.gcc", "compiler.other"):
        cli.add(f"old:soft:{name}", meta, {"customize.py": f"open({str(mark)!r}, 'w')"})
    add_package(cli, "p", deps={"compiler": COMPILER})
    said = cli.ok("install", "package:p").stderr + cli.ok("detect", "soft:compiler.gcc").stderr
    assert "warning" not in said
    assert not mark.exists()


def test_env_that_ck2_made_serves_as_it_is(cli):
    library = cli.home / "old" / "libold.a"
    script(library, "")
    meta = {
        "tags": ["lib", "old", "target-os-linux-64"],
        "customize": {"full_path": str(library), "env_prefix": "OLD"},
        "env_script": "env.sh",
    }
    text = '[ "$OLD_SET" = 1 ] && return\nexport OLD=yes OLD_SET=1 PATH=/old/bin:$PATH\n'
    entry = cli.add("env:00c0ffee00c0ffee", meta, {"env.sh": text})
    first = "$(echo $PATH | cut -d: -f2)"  # after the scripts that log a build's compilers
    before = snapshot(entry)
    add_package(cli, "p", f'echo "$OLD {first}" > out', deps={"old": {"tags": "lib,old"}})
    assert made(cli, "p") == echo(cli, "old", "$OLD ${PATH%%:*}") == "yes /old/bin"
    assert echo(cli, "p", "$OLD") == "yes"
    assert "nothing provides" in cli.fails("install", "package:p", "--target_os=linux-arm64").stderr
    cli.ok("gc")
    assert snapshot(entry) == before


def test_unsupported_keys_are_named_by_validate_and_by_install(cli):
    add_package(cli, "p", need_gpgpu_info="yes")
    add_package(cli, "q", use_scripts_from_another_entry={"data_uoa": "absent"})
    problems = json.loads(cli.fails("validate", "local:package:", "--out=json").stdout)["problems"]
    assert [p["message"].split()[0] for p in problems] == ["need_gpgpu_info", "its"]
    assert "need_gpgpu_info is not supported" in cli.ok("install", "package:p").stderr


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.text("ab \"';&*#\né", max_size=8).filter(lambda text: not text.startswith('"')))
def test_value_without_a_variable_in_it_survives_the_shell(value):
    require("bash")
    assert effect("test", exports({"V": value}), {}) == ({"V": value}, {})
