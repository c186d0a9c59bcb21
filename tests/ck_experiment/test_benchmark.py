import json
import signal

import pytest
from jsonschema import Draft202012Validator

import ck
from ck_experiment.measuring.conditions import heat_warnings, noise_warnings
from subjects import add_program, medians, recorded, runs
from support import ROOT, git, require, wait_until

FEW = ("--repetitions=2", "--warmups=0")


def test_points_warm_up_and_then_take_turns(cli):
    add_program(cli)
    result = cli.json("benchmark", "program:p", "--sweep.size=1,2,3", "--repetitions=8")
    assert [point["params"] for point in result["points"]] == [
        {"size": size, "step": 1} for size in (1, 2, 3)
    ]
    cost = {"n": 8, "min": 200, "median": 200, "mean": 200, "ci95": [200, 200]}
    assert result["points"][1]["statistics"]["cost"] == cost
    rounds = [tuple(runs(cli)[start : start + 3]) for start in range(0, 27, 3)]
    assert len(runs(cli)) == 27 and {tuple(sorted(turns)) for turns in rounds} == {(1, 2, 3)}
    assert len(set(rounds)) > 1


def test_precision_stops_a_steady_program_early_and_warns_of_a_noisy_one(cli):
    add_program(cli)
    words = ("benchmark", "program:p", "--minimize=cost", "--precision=0.01")
    assert cli.json(*words)["points"][0]["statistics"]["cost"]["n"] == 6
    add_program(cli, "program:noisy", 'set -- $(wc -l < "$HOME/runs") 1')
    done = cli.ok("benchmark", "program:noisy", *words[2:], "--repetitions=9")
    assert "9 repetitions were too few" in done.stderr and "noisy" in done.stderr


def test_sweep_crosses_compilers_flags_and_package_options_and_builds_each_once(cli):
    require("clang")
    library = {
        "tags": ["lib", "k"],
        "params": {"k": {"type": "integer", "default": 1}},
        "build": {"system": "cc", "library": "k", "sources": ["k.c"], "flags": ["-DK=$#k#$"]},
        "end_full_path_universal": "lib/libk.a",
    }
    cli.add("package:k", library, {"k.c": "int k(void) { return K; }"})
    source = """#include <stdio.h>
        int k(void);
        int main(void) {
        #ifdef __clang__
            printf("cost %d", 1000 + 10 * k() + N);
        #else
            printf("cost %d", 10 * k() + N);
        #endif
        }"""
    run_time = {"argv": ["$#BIN_FILE#$"], "metrics": {"cost": r"cost (\d+)"}}
    meta = {
        "source_files": ["main.c"],
        "compile_deps": {"k": {"tags": "lib,k"}},
        "run_cmds": {"default": {"run_time": run_time}},
    }
    cli.add("program:c", meta, {"main.c": source})
    sweep = ["deps.compiler=gcc,clang", "deps.k.k=2,3", 'flags=["-DN=5 -Wp,-DX"]', "env.UNUSED=a,b"]
    result = cli.json("benchmark", "program:c", *FEW, *(f"--sweep.{axis}" for axis in sweep))
    assert medians(result) == [25, 25, 35, 35, 1025, 1025, 1035, 1035]
    assert len(list(cli.tools.glob("builds/*/*/ck-build.json"))) == 4
    assert "has no parameter j" in cli.fails("run", "program:c", "--deps.k.j=1").stderr


def test_failed_point_is_recorded_and_the_rest_go_on(cli):
    add_program(cli, before='[ "$1" = 2 ] && [ ! -e "$HOME/fixed" ] && echo broken >&2 && exit 3')
    words = ("benchmark", "program:p", "--sweep.size=1,2,3", *FEW, "--out=json")
    result = json.loads(cli.fails(*words).stdout)
    assert medians(result) == [100, None, 300] and "broken" in result["points"][1]["error"]
    assert "1 of 3 points failed" in result["error"] and "size=2" in result["error"]
    (cli.home / "fixed").touch()
    (cli.home / "runs").unlink()
    assert medians(json.loads(cli.ok(*words, "--resume").stdout)) == [100, 200, 300]
    assert runs(cli) == [2, 2] and len(recorded(cli.repos)) == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_sweep_resumes_with_only_the_rest(cli, number):
    add_program(cli, before='[ $(wc -l < "$HOME/runs") = 4 ] && sleep 60')
    words = ("benchmark", "program:p", "--sweep.size=1,2", "--repetitions=3", "--warmups=0")
    with cli.start(*words) as process:
        wait_until(lambda: len(runs(cli)) == 4, "the fourth run")
        assert "still recording" in cli.fails(*words, "--resume").stderr
        process.send_signal(number)
        assert process.wait() != 0
    (log,) = cli.repos.rglob("*.jsonl")
    log.write_bytes(log.read_bytes() + b'{"point":"half a li')
    result = cli.json(*words, "--resume")
    assert [point["statistics"]["cost"]["n"] for point in result["points"]] == [3, 3]
    assert len(runs(cli)) == 7
    assert sum("sample" in line for line in recorded(cli.repos)[0]) == 6 + 3


def test_record_has_the_commit_and_diff_and_only_declared_variables(cli):
    repo = cli.home / "project" / "ck"
    cli.ok("add", "repo:team", f"--path={repo}")
    folder = add_program(cli, "team:program:p")
    git(repo.parent, "init")
    git(repo.parent, "add", ".")
    git(repo.parent, "commit", "-m", "first")
    (folder / "notes.txt").write_text("not yet added\n")
    cli.ok("benchmark", "program:p", *FEW, "--env.LEVEL=3", env={"SECRET": "hunter2"})
    ((header, point, *rest),) = recorded(cli.repos)
    state = header["provenance"]["repos"]["team"]
    assert state["commit"] == git(repo, "rev-parse", "HEAD") and "+not yet added" in state["diff"]
    assert git(repo, "status", "--short").startswith("??")
    assert point["provenance"]["variables"] == {"MODE": "plain", "LEVEL": "3"}
    assert point["provenance"]["machine"]["cores"] > 0
    assert header["command"].startswith("ck benchmark program:p --env.LEVEL=3")
    assert "hunter2" not in json.dumps([header, point, rest])
    schema = Draft202012Validator(json.loads((ROOT / "schemas/record.schema.json").read_text()))
    assert [error for line in (header, point, *rest) for error in schema.iter_errors(line)] == []


def test_against_a_revision_takes_turns_with_it_and_fails_a_regression(cli):
    cli.ok("add", "repo:team")
    folder = add_program(cli, "team:program:p")
    git(folder.parent.parent, "init")
    git(folder, "add", "../..")
    git(folder, "commit", "-m", "first")
    words = ("benchmark", "program:p", "--against=HEAD", "--minimize=cost", "--fail_on_regression")
    assert cli.json(*words)["comparison"]["points"][0]["verdict"] == "same"
    (folder / "bench.sh").write_text("echo cost 500")
    result = json.loads(cli.fails(*words, "--out=json").stdout)
    assert [point["params"]["version"] for point in result["points"]] == ["HEAD", "current"]
    (change,) = result["comparison"]["points"]
    assert (change["verdict"], change["ratio"]) == ("worse", pytest.approx(1.25))
    git(folder, "commit", "-am", "second")
    assert cli.json("replay", "experiment:p")["statistics"]["cost"]["median"] == 400
    add_program(cli, "program:other")
    assert medians(cli.json("benchmark", "program:p", "--against=program:other", *FEW)) == [
        400,
        500,
    ]


def test_no_gate_passes_what_it_cannot_judge(cli):
    add_program(cli)
    once = ("--repetitions=1", "--fail_on_regression")
    against = cli.fails("benchmark", "program:p", "--against=program:p", *once)
    assert "cannot judge 1 of 1" in against.stderr
    assert "cannot judge" in cli.fails("replay", "experiment:p", *once).stderr
    assert "for 5%, write 0.05" in cli.ok("replay", "experiment:p", "--min_effect=5").stderr


def test_resumed_versions_still_take_turns(cli):
    add_program(cli, before='[ -e "$HOME/fixed" ] || exit 3')
    rival = add_program(cli, "program:rival")
    words = ("benchmark", "program:p", "--against=program:rival", *FEW)
    first = json.loads(cli.fails(*words, "--out=json").stdout)
    (cli.home / "fixed").touch()
    (cli.home / "runs").unlink()
    assert cli.json(*words, "--resume")["recording"] == first["recording"]
    assert len(runs(cli)) == 4
    (rival / "bench.sh").write_text("echo cost 7")
    assert medians(cli.json(*words, "--resume")) == [7, 400]


def test_resume_warns_of_a_changed_program_and_keeps_to_one_goal(cli):
    folder = add_program(cli)
    words = ("benchmark", "program:p", "--repetitions=6", "--resume")
    cli.ok(*words)
    assert "has changed" not in cli.ok(*words).stderr
    (folder / "bench.sh").write_text("echo cost 7")
    assert "has changed since" in cli.ok(*words).stderr
    assert medians(cli.json(*words, "--minimize=cost")) == [7]


def test_equal_builds_fail_once_and_are_reported_once(cli):
    library = {
        "tags": ["lib", "k"],
        "build": {"system": "cc", "library": "k", "sources": ["k.c"]},
        "end_full_path_universal": "lib/libk.a",
    }
    cli.add("package:k", library, {"k.c": "#error unfinished"})
    add_program(cli, meta={"run_deps": {"k": {"tags": "lib,k"}}})
    stderr = cli.fails("benchmark", "program:p", "--sweep.size=1,2,3").stderr
    assert "3 of 3 points failed" in stderr and "size=1 (and 2 more)" in stderr
    assert stderr.count("Installing k") == 1


def test_replay_says_what_changed_and_whether_the_result_holds(cli):
    folder = add_program(cli)
    first = cli.json("benchmark", "program:p", "--sweep.size=2,1", "--minimize=cost")
    same = cli.json("replay", "experiment:p")
    assert (same["params"]["size"], same["changes"], same["holds"]) == (1, [], True)
    (folder / "bench.sh").write_text("echo cost 300")
    point = f"--point={first['points'][0]['id']}"
    done = cli.fails("replay", "experiment:p", point, "--fail_on_regression")
    assert "file bench.sh: changed" in done.stdout and "was 200 and is 300" in done.stdout
    assert len(recorded(cli.repos)) == 1


def test_two_homes_create_one_experiment_and_merge_through_git(cli, tmp_path):
    git(tmp_path, "init", "--bare", "team.git")
    homes = [cli, type(cli)(tmp_path / "second")]
    for home in homes:
        (home.home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.org\n")
    cli.ok("pull", "repo:team", f"--url={tmp_path / 'team.git'}")
    add_program(cli, "team:program:p")
    cli.ok("push", "repo:team")
    homes[1].ok("pull", "repo:team", f"--url={tmp_path / 'team.git'}")
    for size, home in enumerate(homes, 1):
        home.ok("benchmark", "program:p", f"--size={size}", "--record_uoa=team::shared", *FEW)
    cli.ok("push", "repo:team")
    clone = homes[1].repos / "team"
    git(clone, "add", ".")
    git(clone, "commit", "-m", "mine")
    git(clone, "pull", "--no-rebase")  # plain git, with none of ck's help in merging
    assert [lines[1]["params"]["size"] for lines in recorded(clone)] == [1, 2]
    homes[1].ok("validate", "team:experiment:shared")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--sweep.sise=1,2", "did you mean size?"),
        ("--sweep.size=1,x", "must be of type integer"),
        ("--sweep.size=0,1", "less than the minimum"),
        ("--sweep.size=", "needs a list"),
        ("--size=1 --sweep.size=2,3", "given twice"),
        ("--size=5 --sweep.step=2,3", "no point meets the constraints"),
        (f"--sweep.size={list(range(1, 5002))} --sweep.step=1,2".replace(", ", ","), "the limit"),
        ("--repetitions=0", "--repetitions must be"),
        ("--precision=2", "fraction"),
        ("--against=HEAD", "has no commits"),
        ("--against=program:p --min_effect=-1", "must not be negative"),
        ("--sweep.arguments=a,'b", "no closing quotation"),
        ("--record_uoa=nowhere::e", "repo 'nowhere' not found"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_request_is_refused_before_anything_runs(cli, words, complaint):
    add_program(cli)
    assert complaint in ck.access(["benchmark", "program:p", *words.split()])["error"]
    assert recorded(cli.repos) == []


def test_points_that_break_a_constraint_are_left_out(cli):
    add_program(cli)
    result = cli.json("benchmark", "program:p", "--sweep.step=1,2,3", *FEW)
    assert medians(result) == [400, 200]


@pytest.mark.parametrize(
    ("sensor", "course", "is_hot"),
    [
        ("cpu", (55, 60), False),
        ("cpu", (70, 85), True),
        ("cpu", (35, 60), True),
        ("battery", (44, 46), True),
    ],
)
def test_heat_is_judged_by_sensor(sensor, course, is_hot):
    readings = [{"temperatures_c": {sensor: celsius}} for celsius in course]
    assert bool(list(heat_warnings(readings))) == is_hot


def test_one_stray_run_is_not_noise():
    assert list(noise_warnings("t", [1.0, 1.01, 0.99, 1.0, 5.0])) == []
    assert "30%" in next(noise_warnings("t", [1.0, 1.2, 0.8, 1.3, 0.7]))


def test_tables_give_units_and_leave_out_routine_results(cli):
    metrics = {"repeat": r"repeat (\d+)", "return_code": r"code (\d+)", "cost": r"cost (\d+)"}
    run_time = {"argv": ["echo", "repeat 1 code 0 cost 5"], "metrics": metrics}
    add_program(cli, meta={"run_cmds": {"default": {"run_time": run_time}}})
    words = ("benchmark", "program:p", "--repetitions=2", "--warmups=0")
    assert {"repeat", "return_code"} <= set(cli.json(*words)["points"][0]["statistics"])
    compare = ("compare", "experiment:p", "--new.recording=latest")
    for command in (words, ("show", "experiment:p"), compare):
        table = cli.ok(*command).stdout
        assert "execution_time (s)" in table and "repeat" not in table and "return_" not in table
