"""Benchmarks in a git project that is larger than its ck repo."""

import json
import subprocess

import pytest

from subjects import META, add_program, medians, recorded, runs
from support import git, require, wait_until

ONCE = ("--repetitions=1", "--warmups=0", "--minimize=cost")
AGAINST = ("benchmark", "program:c", "--against=HEAD", *ONCE)
MAIN = '#include <stdio.h>\n#include "cost.h"\nint main(void) { printf("cost %d", COST); }\n'
FILES = ("-c", "protocol.file.allow=always")


@pytest.fixture
def project(cli):
    folder = cli.home / "project"
    cli.ok("add", "repo:team", f"--path={folder / 'ck'}")
    git(folder, "init")
    return folder


def commit(folder):
    git(folder, "add", ".")
    git(folder, "commit", "-m", "more")


def header(folder, cost):
    folder.mkdir(exist_ok=True)
    (folder / "cost.h").write_text(f"#define COST {cost}\n")


def add_c(cli, argv=("$#BIN_FILE#$",), **meta):
    run_time = {"argv": argv, "metrics": {"cost": r"cost (\d+)"}}
    meta |= {"source_files": ["main.c"], "run_cmds": {"default": {"run_time": run_time}}}
    cli.add("team:program:c", meta, {"main.c": MAIN})


def add_submodule(project):
    header(library := project.parent / "library", 1)
    git(library, "init")
    commit(library)
    git(project, *FILES, "submodule", "add", library, "include")


def diff(cli):
    header, point, *_ = recorded(cli.repos)[-1]
    return (header["provenance"] | point["provenance"])["repos"]["team"]["diff"]


def test_revision_has_the_files_above_the_repo(cli, project):
    add_c(cli, include_dirs=["../../../include"])
    header(project / "include", 1)
    commit(project)
    header(project / "include", 2)
    assert medians(cli.json(*AGAINST)) == [1, 2]
    assert git(project, "status", "--short") == "M include/cost.h"


def test_revision_has_its_submodules_even_those_since_removed(cli, project):
    add_c(cli, include_dirs=["../../../include"])
    add_submodule(project)
    commit(project)
    header(project / "include", 2)
    assert medians(cli.json(*AGAINST)) == [1, 2]
    cli.ok("benchmark", "program:c", *ONCE)
    assert "+++ b/include/cost.h" in diff(cli)
    commit(project / "include")
    cli.ok("benchmark", "program:c", *ONCE)
    assert "+Subproject commit" in diff(cli)
    git(project, "rm", "-f", "include")
    header(project / "include", 3)
    assert medians(cli.json(*AGAINST, env={"CK_TOOLS": str(cli.home / "fresh")})) == [1, 3]


def test_revision_has_its_lfs_content(cli, project):
    require("git-lfs")
    git(project, "lfs", "install", "--local")
    git(project, "lfs", "track", "*.txt")
    add_c(cli, ["cat", "$#src_path#$../../../data.txt"], no_compile="yes")
    (project / "data.txt").write_text("cost 1")
    commit(project)
    (project / "data.txt").write_text("cost 2")
    assert medians(cli.json(*AGAINST, env={"GIT_LFS_SKIP_SMUDGE": "1"})) == [1, 2]
    git(project, "lfs", "uninstall", "--local")
    unaided = {"CK_TOOLS": str(cli.home / "fresh"), "GIT_CONFIG_NOSYSTEM": "1"}
    assert "only the LFS pointer of data.txt" in cli.fails(*AGAINST, env=unaided).stderr


@pytest.mark.parametrize("route", ["meta", "flags", "CPATH", "link", "command", "package"])
def test_old_side_never_reads_the_live_checkout(cli, project, route):
    header(include := project / "include", 1)
    words, env = [], {}
    if route == "command":
        add_c(cli, ["sed", "s/COST/cost/", str(include / "cost.h")], no_compile="yes")
    elif route == "package":
        build = {"system": "cc", "library": "k", "sources": ["k.c"], "flags": [f"-I{include}"]}
        meta = {"tags": ["k"], "build": build, "end_full_path_universal": "lib/libk.a"}
        cli.add("team:package:k", meta, {"k.c": '#include "cost.h"\nint k(void) { return COST; }'})
        add_c(cli, include_dirs=["../../../include"], compile_deps={"k": {"tags": "k"}})
    else:
        add_c(cli, include_dirs=[str(include)] * (route == "meta"))
        words = [f"--flags=-I'{include}'"] * (route == "flags")
        env = {"CPATH": str(include)} if route == "CPATH" else {}
        if route == "link":
            (project / "ck/program/c/cost.h").symlink_to(include / "cost.h")
    commit(project)
    header(include, 2)
    assert "from the live checkout" in cli.fails(*AGAINST, *words, env=env).stderr


def test_file_that_a_package_reads_is_watched_like_the_programs_own(cli, project):
    header(include := project / "include", 1)
    build = {"system": "cc", "library": "k", "sources": ["k.c"]}
    meta = {"tags": ["k"], "build": build, "end_full_path_universal": "lib/libk.a"}
    source = f'#include "{include}/cost.h"\nint k(void) {{ return COST; }}'
    cli.add("team:package:k", meta, {"k.c": source})
    add_c(cli, compile_deps={"k": {"tags": "k"}})
    header(project / "ck/program/c", 7)
    commit(project)
    assert medians(cli.json(*AGAINST)) == [7, 7]
    header(include, 2)
    assert "cost.h from the live checkout" in cli.fails(*AGAINST).stderr
    cli.ok("benchmark", "program:c", *ONCE)
    assert "+#define COST 2" in diff(cli)


def test_both_sides_may_share_data_and_tools_within_the_project(cli, project):
    params = {"data": {"type": "string", "format": "path"}}
    add_c(cli, ["sh", "-c", '"$0" < "$1"', "$#BIN_FILE#$", "$#data#$"], params=params)
    header(project / "ck/program/c", 1)
    commit(project)
    header(project / "ck/program/c", 2)
    (data := project / "data").touch()
    env = {"CK_TOOLS": str(project / "tools")}
    assert medians(cli.json(*AGAINST, f"--data={data}", env=env)) == [1, 2]


@pytest.mark.parametrize("state", ["changed", "untracked", "ignored"])
def test_input_outside_the_entry_makes_the_tree_dirty(cli, project, state):
    add_c(cli, include_dirs=["../../../include"])
    (project / ".gitignore").write_text("cost.h" * (state == "ignored"))
    if state == "changed":
        header(project / "include", 1)
    commit(project)
    header(project / "include", 2)
    (project / "unread.txt").write_text("beside the point")
    cli.ok("benchmark", "program:c", *ONCE)
    assert "+#define COST 2" in diff(cli) and "unread" not in diff(cli)


@pytest.mark.parametrize(
    ("action", "command", "is_killed"),
    [
        (["benchmark", "--repetitions=10"], "stash -u", False),
        (["benchmark", "--repetitions=10"], "stash -u", True),
        (["benchmark", "--repetitions=10"], "clean -fdx", False),
        (["autotune", "--repetitions=5", "--sweep.step=1,2"], "stash -u", False),
    ],
)
@pytest.mark.parametrize("is_committed", [True, False])
def test_git_takes_no_samples_away(cli, project, action, command, is_killed, is_committed):
    pause = 'while [ -e "$HOME/hold$(wc -l < "$HOME/runs")" ]; do sleep 0.05; done'
    add_program(cli, "team:program:p", pause)
    if is_committed:
        cli.ok("add", "team:experiment:e")
    commit(project)
    words = (action[0], "program:p", *action[1:], "--warmups=0", "--record_uoa=team::e")
    (cli.home / "hold3").touch()
    (project / "work.txt").touch()
    if is_killed:
        (cli.home / "hold6").touch()
    with cli.start(*words) as process:
        wait_until(lambda: len(runs(cli)) == 3, "the third run")
        git(project, *command.split())
        (cli.home / "hold3").unlink()
        if is_killed:
            wait_until(lambda: len(runs(cli)) == 6, "the sixth run")
            process.kill()
        assert (process.wait() != 0) == is_killed
    if is_killed:
        cli.ok(*words, "--resume")
        assert len(runs(cli)) == 11

    def samples():
        return sum(p["statistics"]["cost"]["n"] for p in cli.json("show", "experiment:e")["points"])

    assert samples() == 10
    if "stash" in command:
        popped = subprocess.run(["git", "stash", "pop"], cwd=project, capture_output=True)
        assert (project / "work.txt").exists() and not (is_committed and popped.returncode)
    assert samples() == 10 and cli.json("validate", "experiment:e")["problems"] == []


def test_no_secret_reaches_a_recording_report_or_export(cli, project):
    talkative = 'echo "$API_TOKEN $LICENCE $DB $CI_PASSWORD $(cat "${0%/*}/.env") $*" >&2'
    meta = {"secrets": ["LICENCE"]}
    folder = add_program(cli, "team:program:p", f'{talkative}; [ "$1" = 1 ] || exit 3', meta)
    commit(project)
    (folder / ".env").write_text("STRIPE_KEY=hunter2-a\n")
    (folder / "notes.py").write_text(
        'api_key = "hunter2-b"  # see ftp://me:hunter2-c@example.org\n'
    )
    given = ["API_TOKEN=hunter2-d", "LICENCE=hunter2-e", "DB=pg://me:hunter2-f@db/x", "LEVEL=3"]
    words = [*(f"--env.{text}" for text in given), "--sweep.size=1,2", "--cmd_key=default", *ONCE]
    words += ["--", "--password", "hunter2-g"]
    cli.fails("benchmark", "program:p", *words, env={"CI_PASSWORD": "hunter2-h"})
    cli.ok("report", "experiment:p")
    (lines,) = recorded(cli.repos)
    export = cli.ok("export", "experiment:p").stdout
    for text in (json.dumps(lines), export, (cli.home / "report.html").read_text()):
        assert "hunter2" not in text and "status 3" in text
    params, provenance = lines[1]["params"], lines[0]["provenance"] | lines[1]["provenance"]
    kept = ("env.API_TOKEN", "env.DB", "env.LEVEL", "cmd_key")
    assert [params[key] for key in kept] == ["<secret>", "pg://<secret>@db/x", "3", "default"]
    assert ".env" not in provenance["files"] and "STRIPE" not in diff(cli) and "notes" in diff(cli)


def test_secret_comes_from_the_environment_and_leaves_no_hash(cli):
    add_program(cli, before='echo "$API_TOKEN" > "$HOME/seen"')
    words, seen = ("benchmark", "program:p", "--warmups=0"), cli.home / "seen"
    first, second = (cli.json(*words, "--repetitions=1", f"--env.API_TOKEN={v}") for v in "ab")
    assert first["points"][0]["id"] == second["points"][0]["id"]
    assert len({json.dumps(lines[0]["details"]) for lines in recorded(cli.repos)}) == 1
    for again in (("replay", "experiment:p"), (*words, "--repetitions=2", "--resume")):
        assert "API_TOKEN is not set" in cli.fails(*again).stderr
        cli.ok(*again, env={"API_TOKEN": again[0]})
        assert seen.read_text() == f"{again[0]}\n"
    assert len(recorded(cli.repos)) == 2
    swept = cli.json(*words, "--repetitions=1", "--sweep.env.API_TOKEN=a,b")["points"]
    assert [point["params"]["env.API_TOKEN"] for point in swept] == ["<secret>#1", "<secret>#2"]
    assert "give them again" in cli.fails(*words, "--sweep.env.API_TOKEN=<secret>#1,x").stderr


def test_secret_option_of_a_dependency_is_not_recorded(cli):
    cli.add("package:k", {"tags": ["k"], "build": {"system": "copy"}}, {"data": ""})
    add_program(cli, meta={"run_deps": {"k": {"tags": "k"}}})
    cli.ok("install", "package:k", "--env.HF_TOKEN=abc", "--env.SIZE=2")
    cli.ok("benchmark", "program:p", *ONCE)
    dependency = recorded(cli.repos)[0][1]["provenance"]["deps"]["k"]
    assert (sorted(dependency["options"]), dependency["uid"]) == (
        ["HF_TOKEN=<secret>", "SIZE=2"],
        "",
    )


def test_word_that_is_also_an_inherited_password_stays_a_choice(cli):
    add_program(cli, meta={"params": META["params"] | {"db": {"type": "string"}}})
    env = {"POSTGRES_PASSWORD": "postgres", "CI_TOKEN": "hunter2-a"}
    result = cli.json("benchmark", "program:p", "--sweep.db=postgres,hunter2-a", *ONCE, env=env)
    assert [point["params"]["db"] for point in result["points"]] == ["postgres", "<secret>#2"]


@pytest.mark.parametrize("name", ["key", "token"])
def test_sweep_in_another_order_is_never_paired_by_position(cli, name):
    argv = ["echo", "cost", f"$#{name}#$"]
    run_cmds = {"default": {"run_time": {"argv": argv, "metrics": {"cost": r"cost (\d+)"}}}}
    add_program(cli, meta={"params": META["params"] | {name: {}}, "run_cmds": run_cmds})
    words = ("benchmark", "program:p", "--repetitions=2", "--warmups=0", "--minimize=cost")
    cli.ok(*words, f"--sweep.{name}=100,900")
    again = cli.ok(*words, f"--sweep.{name}=900,100", *["--resume"] * (name == "token"))
    compare = ("compare", "experiment:p", "--new.recording=latest")
    if name == "key":
        assert [point["ratio"] for point in cli.json(*compare)["points"]] == [1, 1]
    else:
        assert "starting anew" in again.stderr and "a swept secret" in cli.fails(*compare).stderr
