import json
import os
from pathlib import Path

import pytest

from support import has_ended, on_terminal, snapshot, wait_until


def shell_program(cli, text, meta=None, command=None, files=None, **run_time):
    command = {**(command or {}), "run_time": {"run_cmd_main": text, **run_time}}
    return cli.add("program:p", {"run_cmds": {"default": command}, **(meta or {})}, files)


def printed(cli, *options):
    return (Path(cli.json("run", "program:p", *options)["path"]) / "stdout.txt").read_text()


@pytest.mark.parametrize("template", ["c", "python"])
def test_a_template_runs_at_once_and_leaves_its_entry_alone(cli, template):
    cli.ok("add", "program:my bench", f"--template={template}")
    before = snapshot(cli.repos / "local/program")
    result = cli.json("run", "program:my bench", "--size=2")
    assert result["characteristics"]["answer"] == 1.25
    assert result["characteristics"]["execution_time"] > 0
    assert result["emulated"] is False
    assert snapshot(cli.repos / "local/program") == before


def test_parameters_are_typed_checked_and_constrained(cli):
    params = {
        "tile": {"type": "integer", "enum": [8, 16], "default": 16},
        "unroll_by": {"type": "integer", "minimum": 1, "maximum": 8, "default": 2},
        "timeout": {"type": "boolean", "default": False},
        "repeat": {"type": "integer"},
    }
    meta = {"params": params, "constraints": ["tile % unroll_by == 0"]}
    shell_program(cli, "echo $#tile#$ $#unroll_by#$ $#timeout#$ $#repeat#$", meta)
    assert printed(cli) == "16 2 no\n"
    options = ["--tile=8", "--unroll-by=4", "--params.timeout", "--timeout=60", "--params.repeat=3"]
    assert printed(cli, *options) == "8 4 yes 3\n"
    for option, complaint in [
        ("--tile=12", "12 is not one of [8, 16]"),
        ("--unroll_by=9", "greater than the maximum of 8"),
        ("--unroll_by=3", "does not hold for tile=16, unroll_by=3"),
        ("--params.tyle=8", "did you mean tile?"),
        ("--repeat=3", "write --params.repeat"),
    ]:
        assert complaint in cli.fails("run", "program:p", option).stderr


def test_arguments_and_variables_arrive_intact(cli):
    argv = ["sh", "-c", 'printf "%s|" "$@" "$A" "$B"', "sh", "$#text#$", "--n=$#unset#$"]
    meta = {
        "params": {"text": {"type": "string"}, "unset": {"type": "integer"}},
        "run_vars": {"A": "<$#text#$>", "B": "old"},
        "run_cmds": {"default": {"run_time": {"argv": argv}}},
    }
    cli.add("program:p", meta)
    text = "a 'b' $(c) $#unset#$"
    assert printed(cli, f"--text={text}", "--env.B=new", "--", "x y") == f"{text}|x y|<{text}>|new|"


def test_a_dataset_is_chosen_by_tags_or_by_name(cli):
    for name, tags in (("a", ["text"]), ("b", ["csv"]), ("c", ["csv"])):
        files = {"one file": f"{name}1", "two": f"{name}2"}
        cli.add(f"dataset:{name}", {"tags": tags, "dataset_files": list(files)}, files)
    shell_program(
        cli, "cat $#dataset_path#$$#dataset_filename#$", command={"dataset_tags": ["csv"]}
    )
    assert "the first of 2" in cli.ok("run", "program:p").stderr
    assert printed(cli) == "b1"
    assert printed(cli, "--dataset_uoa=a", "--dataset_file=two") == "a2"
    assert "is missing" in cli.fails("run", "program:p", "--dataset_file=three").stderr


def test_metrics_come_from_the_timer_file_and_from_any_output(cli):
    text = """echo 'rate 10 MB/s'; echo 'rate 2.5e1 MB/s'; echo 'mode fast' >&2
    echo '{"execution_time": 0.5, "more": {"a": 1}}' > timer.json"""
    metrics = {
        "last": r"rate (\S+)",
        "mean": {"regex": r"^rate (\S+)", "pick": "mean"},
        "mode": {"regex": r"mode (\w+)", "file": "stderr"},
    }
    shell_program(cli, text, metrics=metrics, fine_grain_timer_file="timer.json")
    expected = {"execution_time": 0.5, "more": {"a": 1}, "last": 25.0, "mean": 17.5, "mode": "fast"}
    assert cli.json("run", "program:p")["characteristics"].items() > expected.items()


@pytest.mark.parametrize(
    ("text", "run_time", "complaint"),
    [
        ("echo broken >&2; exit 3", {}, "status 3\n    broken"),
        ("kill -SEGV $$", {}, "SIGSEGV"),
        ("true", {"fine_grain_timer_file": "t.json"}, "did not write t.json"),
        ("echo", {"metrics": {"m": r"m=(\d+)"}}, "metric m: nothing in stdout matches"),
        ("echo nan", {"metrics": {"m": r"\S+"}, "checks": [{"metric": "m", "max": 4}]}, "m is nan"),
        ("echo 12,5 ms", {"metrics": {"m": r"([\d.]+) ms"}}, "m: cannot tell which number '12,5'"),
        ("echo", {"metrics": {"m": "("}}, "bad regular expression"),
        ("echo FAIL", {"checks": [{"matches": "^PASS$"}]}, "nothing in stdout matches"),
        ("echo FAIL", {"checks": [{"lacks": "FAIL"}]}, "stdout contains 'FAIL'"),
        ("echo 5", {"metrics": {"m": r"\d"}, "checks": [{"metric": "m", "max": 4}]}, "above 4"),
        ("echo x 1.1", {"checks": [{"same_as": "ref", "tolerance": 0.01}]}, "expected 'x 1.0'"),
        ("echo $#nope#$", {}, "unknown placeholder $#nope#$"),
        ("true", {"post_process_cmds": ["x"]}, "post_process_cmds"),
    ],
)
def test_a_wrong_run_fails_and_has_no_timing(cli, text, run_time, complaint):
    shell_program(cli, text, files={"ref": "x 1.0\n"}, **run_time)
    result = json.loads(cli.fails("run", "program:p", "--out=json").stdout)
    assert complaint in result["error"]
    assert "characteristics" not in result


def test_right_answers_pass_their_checks(cli):
    checks = [{"file": "out", "same_as": "ref", "tolerance": 0.01}, {"matches": "^1$"}]
    text = "echo x 1.001 > out; cat input; exit 1"
    files = {"ref": "x 1.0\r\n", "input": "1"}
    command = {"ignore_return_code": "yes"}
    shell_program(cli, text, None, command, files, checks=checks, run_input_files=["input"])
    folder = Path(cli.json("run", "program:p")["path"])
    assert sorted(os.listdir(folder)) == [
        ".ck-home",
        "ck-run.json",
        "out",
        "stderr.txt",
        "stdout.txt",
    ]


def test_a_time_out_ends_the_whole_tree_with_status_8(cli):
    shell_program(cli, "sleep 600 & echo $! > ~/pid; wait")
    assert cli.fails("run", "program:p", "--timeout=1").returncode == 8
    wait_until(lambda: has_ended(int((cli.home / "pid").read_text())), "the child to end")


def test_progress_lines_draw_a_bar_and_a_curve_on_a_terminal(cli):
    pattern = r"(?P<step>\d)/(?P<total>\d) loss (?P<loss>\S+)"
    shell_program(cli, "echo 1/2 loss 4; echo hello; echo 2/2 loss 1", progress=pattern)
    assert cli.json("run", "program:p")["curves"] == {"loss": [[1, 4], [2, 1]]}
    screen = on_terminal(cli, "run", "program:p")
    for expected in ("hello", "100%", "4 ┤█", "execution_time"):
        assert expected in screen
    assert "\x1b" not in cli.ok("run", "program:p").stdout


def test_a_misspelled_or_misplaced_check_is_pointed_out(cli):
    shell_program(cli, "true", check=[{"matches": "PASSED"}])
    for _ in range(2):
        assert (
            "unknown key check is ignored; did you mean checks?"
            in cli.ok("run", "program:p").stderr
        )
    assert (
        "belongs in a command's run_time"
        in cli.fails("add", "program:q", "--dict.checks=[]").stderr
    )


def test_input_files_keep_their_folders(cli):
    files = {"a/x": "1", "b/x": "2"}
    shell_program(cli, "cat a/x b/x", files=files, run_input_files=list(files))
    assert printed(cli) == "12"


def test_parameters_and_inspection_choose_the_command_and_its_steps(cli):
    cli.add("dataset:d")
    words = ["echo", "$#data_uoa#$", "--with-file$#?file#$", "$#file#$"]
    meta = {
        "params": {"mode": {"default": "a"}, "file": {"type": "string", "format": "path"}},
        "inspect": [{"action": "find", "cid": "dataset:d*"}],
        "finish": [{"action": "add$#?file#$", "cid": "dataset:finished"}],
        "run_cmds": {
            "first": {"when": {"mode": "a"}, "run_time": {"argv": words}},
            "second": {"when": {"mode": ["b", "c"]}, "run_time": {"argv": ["echo", "second"]}},
        },
    }
    cli.add("program:p", meta)
    assert (printed(cli), printed(cli, "--mode=c")) == ("d\n", "second\n")
    cli.fails("find", "dataset:finished")
    assert printed(cli, "--file=x") == f"d --with-file {cli.home}/x\n"
    cli.ok("find", "dataset:finished")
    assert "no command that fits" in cli.fails("run", "program:p", "--mode=z").stderr
