"""These build with the host's compiler, through a row that maps this machine's ABI to it."""

import json
import os
import platform
import subprocess

import pytest

from ck import locked
from hosting import meta_of
from support import require, snapshot

S, ALL = "experiment.scenario.mobile", "experiment.bench.dnn.mobile"
ABI, HOST = (
    ("x86_64", "linux-64") if platform.machine() == "x86_64" else ("arm64-v8a", "linux-arm64")
)
ROW = {"engine": "Mine", "program_uoa": "hello", "target_os": {ABI: HOST}}
GENERATE = ("generate", ALL, "--prune_engine=Mine")
OLD = f"code/00000000000000aa/{ABI}"
BINARY = {"filename": "classification", "path": OLD, "executable": "yes", "supported_abi": [ABI]}
SCENARIO = {"engine": "Mine", "prog_uoa": [ROW], "supported_abi": [ABI], "cmd": "./classification"}


def source(word):
    return f'#include <stdio.h>\nint main(void) {{ puts("{word}"); }}\n'


@pytest.fixture
def hello(cli):
    require("cc")
    meta = {"source_files": ["main.c"], "target_file": "hello", "program_version": "2.0"}
    return cli.add("program:hello", meta, {"main.c": source("one")}) / "main.c"


def add_net(cli, name="net", items=(), files=None, **more):
    meta = SCENARIO | {"files": [BINARY | {"md5": "0" * 32}, *items]} | more
    return cli.add(f"{S}:{name}", meta, {f"{OLD}/classification": "old", **(files or {})})


def file_of(folder, name, holder=None):
    (item,) = (item for item in meta_of(folder)["files"] if item["filename"] == name)
    return (holder or folder) / item["path"] / name


def output_of(binary, **variables):
    return subprocess.check_output([binary], text=True, env=os.environ | variables).strip()


def test_a_binary_of_equal_size_is_swapped_and_a_second_run_changes_nothing(cli, hello):
    net = add_net(cli)
    assert cli.json(*GENERATE)["updated"] == ["net"]
    first = file_of(net, "classification")
    size = first.stat().st_size
    assert output_of(first) == "one"
    assert meta_of(net)["engine_meta"][ABI]["program_version"] == "2.0"
    cli.ok("process", S, "--url_prefix=https://example.org/s")
    before = snapshot(net)
    assert cli.json(*GENERATE)["updated"] == []
    assert snapshot(net) == before

    hello.write_text(source("two"))
    assert cli.json(*GENERATE)["updated"] == ["net"]
    second = file_of(net, "classification")
    assert (output_of(second), second.stat().st_size) == ("two", size)
    assert list((net / "code").iterdir()) == [second.parent.parent]
    assert second != first
    cli.ok("process", S, "--check")

    second.write_text("damaged")
    assert cli.json(*GENERATE)["updated"] == ["net"]
    assert output_of(second) == "two"


def test_live_borrowers_are_updated_and_outdated_ones_keep_their_bytes(cli, hello):
    net = add_net(cli)
    borrowing = SCENARIO | {"files": [BINARY | {"from_data_uoa": "net"}]}
    live = cli.add(
        f"{S}:live", borrowing | {"cmd": f"$#local_path#$/openscience/{OLD}/classification"}
    )
    old = cli.add(f"{S}:old", borrowing | {"outdated": "yes"})
    own = add_net(cli, "older", outdated="yes")
    before = snapshot(old), snapshot(own)
    assert sorted(cli.json(*GENERATE)["updated"]) == ["live", "net"]
    binary = file_of(live, "classification", net)
    assert output_of(binary) == "one"
    assert meta_of(live)["cmd"].endswith(str(binary.relative_to(net)))
    assert meta_of(live)["engine_meta"] == meta_of(net)["engine_meta"]
    assert (snapshot(old), snapshot(own)) == before
    assert file_of(old, "classification", net).read_text() == "old"


def test_pruning_leaves_other_abis_and_engines_as_they_are(cli, hello):
    arm = BINARY | {"path": "code/00000000000000aa/armeabi-v7a", "supported_abi": ["armeabi-v7a"]}
    recorded = {"armeabi-v7a": {"program_version": "1.0"}}
    files = {f"{arm['path']}/classification": "arm"}
    net = add_net(
        cli, "net", [arm], files, supported_abi=[ABI, "armeabi-v7a"], engine_meta=recorded
    )
    add_net(cli, "caffe", engine="Caffe CPU")
    assert cli.json(*GENERATE, f"--prune_target_os={HOST}")["updated"] == ["net"]
    assert meta_of(net)["files"][1] == arm
    assert (net / arm["path"] / "classification").read_text() == "arm"
    assert meta_of(net)["engine_meta"]["armeabi-v7a"] == recorded["armeabi-v7a"]
    assert "android21-arm-v7a" in cli.fails(*GENERATE, "--prune_target_os=android21-arm").stderr
    assert "Mine" in cli.fails("generate", ALL, "--prune_engine=Mien").stderr


def test_every_missing_entry_is_named_before_anything_changes(cli, hello):
    add_net(cli)
    add_net(cli, "net-caffe", engine="Caffe CPU")
    add_net(cli, "net-results_page", prog_uoa=[ROW | {"target_os": {ABI: "my-results_page"}}])
    add_net(cli, "net-data", prepare=[{"action": "lower", "cid": "model:absent"}])
    add_net(cli, "net-loan", files={}, supported_abi=["mips"])
    before = snapshot(cli.repos / "local" / S)
    error = cli.fails("generate", f"{S}:net*").stderr
    for name in "473c67d70ebe45a9", "net-caffe", "os:my-results_page", "model:absent", "mips":
        assert name in error
    assert snapshot(cli.repos / "local" / S) == before
    assert not (cli.tools / "builds").exists()


@pytest.mark.parametrize(
    ("content", "fault"),
    [("!<arch>\n", "is a static archive"), ("<html>", "is not an ELF file"), (None, "is missing")],
)
def test_a_library_that_could_not_load_stops_every_change(cli, hello, content, fault):
    add_net(cli, "fine")
    library = BINARY | {"filename": "libengine.so", "library": "yes"}
    add_net(cli, "net", [library], {f"{OLD}/libengine.so": content} if content else {})
    before = snapshot(cli.repos / "local" / S)
    assert f"libengine.so {fault}" in cli.fails(*GENERATE).stderr
    assert snapshot(cli.repos / "local" / S) == before


def test_a_needed_library_ships_with_the_program_or_is_named(cli, hello):
    net = add_net(cli)
    borrower = cli.add(f"{S}:live", SCENARIO | {"files": [BINARY | {"from_data_uoa": "net"}]})
    hello.write_text("int word(void);\nint main(void) { return word(); }\n")
    library = hello.with_name("word.c")
    library.write_text('#include <stdio.h>\nint word(void) { return puts("shared") < 0; }\n')
    subprocess.run(
        ["cc", "-shared", "-fPIC", library, "-o", library.with_name("libword.so")], check=True
    )
    flags = {"link_flags": ["-L$#src_path#$", "-lword"]}
    cli.ok("update", "program:hello", "@@", input=json.dumps({"dict": flags}))
    assert "needs libword.so, which the scenario does not ship" in cli.fails(*GENERATE).stderr

    build = {"system": "script", "script": "install.sh"}
    package = cli.add(
        "package:word",
        {"tags": ["word"], "version": "1", "libraries": ["word"], "build": build},
        {"install.sh": 'mkdir "$INSTALL_DIR/lib"; cp "$PACKAGE_DIR/libword.so" "$INSTALL_DIR/lib"'},
    )
    library.with_name("libword.so").rename(package / "libword.so")
    needs = {"link_flags": [], "compile_deps": {"word": {"tags": "word"}}}
    cli.ok("update", "program:hello", "@@", input=json.dumps({"dict": needs}))
    cli.ok(*GENERATE)
    shipped = file_of(borrower, "libword.so", net)
    assert (
        output_of(file_of(net, "classification"), LD_LIBRARY_PATH=str(shipped.parent)) == "shared"
    )


def test_a_url_of_the_old_binary_is_not_kept_for_the_new_one(cli, hello):
    hosted = BINARY | {"url": "https://example.org/classification", "md5": "0" * 32}
    net = cli.add(f"{S}:net", SCENARIO | {"files": [hosted]})
    assert hosted["url"] in cli.ok(*GENERATE).stderr
    assert "url" not in meta_of(net)["files"][0]


def test_a_users_module_entry_adds_engines(cli, hello):
    net = add_net(cli, prog_uoa=[])
    assert "no program serves the engine 'Mine'" in cli.fails(*GENERATE).stderr
    cli.ok("cp", f"default:module:{ALL}", "local::")
    table = cli.repos / "local/module" / ALL / ".cm/meta.json"
    table.write_text(json.dumps({"prog_uoa": [{"engine": "Mine"}]}))
    assert "program_uoa" in cli.fails(*GENERATE).stderr
    table.write_text(json.dumps({"prog_uoa": [ROW]}))
    cli.ok(*GENERATE)
    assert output_of(file_of(net, "classification")) == "one"


def test_a_template_is_filled_once_and_its_data_follows_its_inputs(cli, hello):
    template = SCENARIO | {
        "template": "yes",
        "cmd": "./hello $#word#$ $#data_path#$",
        "params": {"word": {"default": "hi"}, "table": {"format": "path"}},
        "required_params": ["table"],
        "prepared_files": [{"from": "$#table#$", "model_weights": "yes"}],
    }
    cli.add(f"{S}:greet-template", template)
    cli.ok("add", "repo:team")
    (table := cli.home / "t[1].txt").write_text("1")
    fill = ("generate", f"{S}:greet-template", "--name=team::greet")
    assert "needs --table" in cli.fails(*fill).stderr
    assert cli.json(*fill, f"--table={table}", "--word=a; b")["updated"] == ["greet"]
    assert cli.json(*fill, f"--table={table}", "--word=a; b")["updated"] == []
    assert "other parameters" in cli.fails(*fill, f"--table={table}").stderr
    greet = cli.repos / "team" / S / "greet"
    assert "hôme" not in json.dumps(meta_of(greet), ensure_ascii=False)

    (greet / "inputs/table" / table.name).write_text("2")
    assert cli.json(*GENERATE)["updated"] == ["greet"]
    data = file_of(greet, table.name)
    assert data.read_text() == "2"
    assert list((greet / "data").iterdir()) == [data.parent]
    folder = f"$#local_path#$/openscience/{data.parent.relative_to(greet)}"
    assert meta_of(greet)["cmd"] == f"./hello 'a; b' {folder}"


def test_a_template_filled_twice_gives_two_titles(cli, hello):
    cli.add(f"{S}:greet-template", SCENARIO | {"template": "yes", "title": "CPU: Hi"})
    for name in ("one", "two", "two"):
        cli.ok("generate", f"{S}:greet-template", f"--name={name}")
    titles = [meta_of(cli.repos / "local" / S / name)["title"] for name in ("one", "two")]
    assert titles == ["CPU: Hi", "CPU: Hi (two)"]


def test_the_workflow_publishes_a_new_version_and_touches_only_it_and_its_borrowers(cli, hello):
    net = add_net(cli)
    borrower = cli.add(f"{S}:live", SCENARIO | {"files": [BINARY | {"from_data_uoa": "net"}]})
    other = add_net(cli, "other", [{"path": "data/1", "filename": "missing"}])
    before = snapshot(other)
    cli.ok(
        "run",
        "workflow:release-scenarios",
        "--scenarios=net*",
        "--url_prefix=https://example.org/s",
    )
    assert file_of(net, "classification").read_text() == "old"
    (item,) = meta_of(net.with_name("net-v2"))["files"]
    published = cli.home / "scenarios" / item["url"].removeprefix("https://example.org/s/")
    assert published.read_bytes() == file_of(net.with_name("net-v2"), "classification").read_bytes()
    assert published.read_bytes().startswith(b"\x7fELF")
    assert meta_of(borrower)["files"][0]["url"] == item["url"]
    assert snapshot(other) == before
    assert "net-v2" in cli.fails("generate", f"{S}:net").stderr


def test_the_folder_of_a_killed_generate_is_removed_by_the_next(cli, hello):
    add_net(cli)
    (left := cli.tools / ".ck-generate-abcd1234/0/work").mkdir(parents=True)
    with locked(cli.tools / ".ck-generate.lock", shared=True):  # as one that is still going
        cli.ok(*GENERATE)
    assert left.exists()
    cli.ok(*GENERATE)
    assert not list(cli.tools.glob(".ck-generate-*"))
