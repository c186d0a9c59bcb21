"""A program's output: never in its way, read whole, and never misread."""

import re
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ck import CkError
from ck_program.readers import output
from ck_program.readers.numbers import captured_value
from support import CK, missing

MANUAL = r"([\d.]+) GFLOPS"


def shell_program(cli, text, command=None, **run_time):
    command = {**(command or {}), "run_time": {"run_cmd_main": text, **run_time}}
    cli.add("program:p", {"run_cmds": {"default": command}})


def value(pattern, text):
    return captured_value(re.search(pattern, text, re.MULTILINE))


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (MANUAL, "rate 1.2e+03 GFLOPS", 1200),
        (MANUAL, "rate 5E-2 GFLOPS", 0.05),
        (MANUAL, "rate -3.5 GFLOPS", -3.5),
        (MANUAL, "run-7 GFLOPS", 7),
        (MANUAL, "rate 1'234.5 GFLOPS", 1234.5),
        (MANUAL, "n=3, 12.5 GFLOPS", 12.5),
        (r"took ([\d.]+)", "took 1.5e-3.", 0.0015),
        (r"took ([\d.]+)", "took 12.5.", 12.5),
        (r"took (\d+)", "took 3.75 ms", 3.75),
        (r".*(\d+) ms", "took 123 ms", 123),
        (r"(\d+) ms", "took .25 ms", 0.25),
        (r"([\d.,]+) ms", "1,234.5 ms", 1234.5),
        (r"([\d,]+) cycles", "1,234,567 cycles", 1234567),
        (r"^\d+,([\d.]+)$", "128,256.5", 256.5),
        (r"^(\d+),", "12,5", 12),
        (r"l1_(\d+)", "l1_128", 128),
        (r"v(\d+)\.\d+", "v3.11", 3),
        (r"version (\S+)", "version 1.2.3", "1.2.3"),
        (r"shape (\S+)", "shape 1,3,224", "1,3,224"),
    ],
)
def test_a_metric_is_the_whole_number(pattern, text, expected):
    assert value(pattern, text) == expected


@pytest.mark.parametrize("number", ["1,234.5", "12,5", "1,234", "1.234,5", "1,234,567"])
@pytest.mark.parametrize(
    "pattern", [MANUAL, r"rate ([\d.]+)", r"rate (\d+)", r"n=4, .*?([\d.]+) GFLOPS, ok"]
)
def test_a_number_with_a_comma_outside_the_group_is_refused(pattern, number):
    with pytest.raises(CkError, match=re.escape(repr(number))):
        value(pattern, f"n=4, rate {number} GFLOPS, ok")


def test_part_of_a_clock_reading_is_no_number():
    for pattern in (r"([\d.]+)elapsed", r"user (\d+)"):
        with pytest.raises(CkError, match=r"1:02\.50"):
            value(pattern, "user 1:02.50elapsed")
    assert value(r"\d+:([\d.]+)elapsed", "1:02.50elapsed") == 2.5
    assert value(r"([\d.]+) ms", "core0:12.5 ms") == 12.5


@given(
    st.floats(-1e30, 1e30),
    st.sampled_from(["{:g}", "{:.3f}", "{:e}", "{:,.2f}", "{:E}", "{!r}"]),
    st.sampled_from([MANUAL, r"(\d+) GFLOPS", r"rate -?([\d.]+)", r"rate (\S+)", r"(\d+\.?\d*)"]),
)
def test_a_printed_number_is_read_right_or_refused(number, form, pattern):
    text = form.format(number)
    try:
        assert value(pattern, f"rate {text} GFLOPS") == float(text.replace(",", ""))
    except CkError:
        assert "," in text


@given(st.lists(st.text("ab1 ", max_size=6)), st.sampled_from([r"^a+", r"\d+$", r"b\n.", r"\ba"]))
def test_searching_by_windows_finds_what_searching_at_once_does(tmp_path_factory, lines, regex):
    file, pattern = tmp_path_factory.getbasetemp() / "windows.txt", re.compile(regex, re.MULTILINE)
    file.write_text(text := "\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(output, "_WINDOW", 20)
        patch.setattr(output, "_LONGEST_MATCH", 8)
        assert [match[0] for match in output.matches(pattern, file)] == pattern.findall(text)


def test_all_output_is_saved_and_only_its_start_is_shown(cli):
    text = "seq 5; seq 6 3000000 > /dev/stdout"
    metrics = {"last": r"^(\d+)$", "sum": {"regex": r"^(\d)$", "pick": "sum"}}
    shell_program(cli, text, metrics=metrics, checks=[{"matches": "^2999999$"}])
    done = cli.ok("run", "program:p")
    assert done.stdout.splitlines()[:2000] == list(map(str, range(1, 2001)))
    assert "\n2001\n" not in done.stdout
    characteristics = cli.json("run", "program:p")["characteristics"]
    assert (characteristics["last"], characteristics["sum"]) == (3000000, 45)


def test_lines_are_shown_while_the_program_runs(cli):
    shell_program(cli, "echo ready; until test -e ~/go; do sleep 0.05; done; printf done")
    with cli.start("run", "program:p") as process:
        assert process.stdout.readline() == "ready\n"
        (cli.home / "go").touch()
        assert process.communicate()[0].startswith("done\n")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("sh -c 'kill -SEGV $$' | tee log", "SIGSEGV"),
        ("false | yes | head -1", "status 1"),
        ("sh -c 'exit 3' | tee log; cat log", "status 3"),
        ("sh -c 'exit 3' | tee log && true", "status 3"),
        ("false | tee log; exec true", "a stage of a pipeline failed"),
        ("trap 'rm log' EXIT; false | tee log", "a stage of a pipeline failed"),
        ("true | sh -c 'exit 4'", "status 4"),
    ],
)
def test_a_failed_stage_of_a_pipeline_fails_the_run(cli, text, complaint):
    shell_program(cli, text)
    assert complaint in cli.fails("run", "program:p").stderr


@pytest.mark.parametrize(
    "text",
    [
        "yes 'a|b' | head -1",
        "yes | head -0 && echo 'a|b'",
        "false || echo 'a|b'",
        "if echo x | grep -q y; then exit 1; fi; false; test $? = 1 && echo 'a|b'",
    ],
)
def test_a_good_pipeline_passes(cli, text):
    shell_program(cli, text)
    assert (Path(cli.json("run", "program:p")["path"]) / "stdout.txt").read_text() == "a|b\n"


def test_output_cut_short_by_a_full_disk_has_no_timing(cli):
    shell_program(cli, "head -c 3000000 /dev/zero; true")
    (runs := cli.tools / "runs").mkdir(parents=True)
    private = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && "$@"', runs]
    if subprocess.run([*private, "true"]).returncode:
        missing("this user cannot mount a small file system")
    argv = [*private, *CK, "run", "program:p", "--quiet"]
    done = subprocess.run(argv, env=cli.env, capture_output=True, text=True)
    assert done.returncode == 1
    assert "cut short" in done.stderr


def test_output_cut_short_by_a_size_limit_has_no_timing(cli):
    shell_program(cli, f"{sys.executable} -c 'print(3000000 * chr(120))'; true")
    cli.ok("run", "program:p", "--quiet")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    assert "cut short: File too large" in cli.fails("run", "program:p", preexec_fn=limit).stderr


@pytest.mark.parametrize("seconds", ["0", "-1.5", "NaN", "true"])
def test_a_time_must_be_above_zero(cli, seconds):
    shell_program(cli, f"""echo '{{"execution_time": {seconds}}}' > t""", fine_grain_timer_file="t")
    assert "which is no time" in cli.fails("run", "program:p").stderr


def test_a_nan_that_nothing_judges_is_left_out(cli):
    text = """echo '{"execution_time": 2, "a": NaN, "b": [Infinity]}' > t; echo m=-nan"""
    shell_program(cli, text, fine_grain_timer_file="t", metrics={"m": r"m=(\S+)"})
    assert "leaving out a" in cli.ok("run", "program:p").stderr
    assert cli.json("run", "program:p")["characteristics"].keys().isdisjoint("abm")
    cli.fails("benchmark", "program:p", "--minimize=a", "--repetitions=1")


@pytest.mark.parametrize("words", [("run", "--speed"), ("benchmark", "--sweep.flags=-O1,-O2")])
def test_compiler_options_need_something_to_compile(cli, words):
    shell_program(cli, "true")
    assert "would change nothing" in cli.fails(words[0], "program:p", words[1]).stderr
