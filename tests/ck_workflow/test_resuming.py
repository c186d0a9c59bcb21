import json
import shlex
import signal
import subprocess

import pytest

import ck
from support import CK, missing, require, wait_until

# Logs its word, then waits while the file hold-WORD exists, and fails if fail-WORD does.
SCRIPT = """cd "{}"; echo $1 >>log
while [ -e hold-$1 ]; do sleep 0.02; done
[ ! -e fail-$1 ]
"""
FLOW = """
    params: {last: c}
    steps:
      - {name: first, run: "run program:say --word=a"}
      - {matrix: {word: [b1, b2]}, run: "run program:say --word=$#word#$"}
      - run program:say --word=$#last#$$#steps.first.params.word#$
"""


@pytest.fixture
def said(cli, tmp_path):
    """Adds program:say, and returns the function that reads its log."""
    command = {"run_time": {"run_cmd_main": "sh $#src_path#$say.sh $#word#$"}}
    meta = {"no_compile": "yes", "params": {"word": {}}, "run_cmds": {"default": command}}
    cli.add("program:say", meta, {"say.sh": SCRIPT.format(tmp_path)})
    (tmp_path / "log").touch()
    return lambda: (tmp_path / "log").read_text().split()


def statuses(*words):
    return [step["status"] for step in ck.access(["run", *words])["steps"]]


def test_resume_redoes_the_failed_step_and_those_after(workflow, said, tmp_path):
    workflow(FLOW, "inner")
    cid = workflow("steps: [run workflow:inner]")
    (tmp_path / "fail-b2").touch()
    assert statuses(cid) == ["done", "done", "failed"]
    (tmp_path / "fail-b2").unlink()
    assert statuses(cid, "--resume") == ["kept", "kept", "done", "done"]
    assert said() == ["a", "b1", "b2", "b2", "ca"]
    assert statuses(cid, "--resume") == ["kept"] * 4
    assert statuses(cid) == ["done"] * 4


def test_resume_redoes_a_changed_step_and_those_after(workflow, said):
    cid = workflow(FLOW)
    assert statuses(cid, "--resume") == ["done"] * 4
    workflow(FLOW.replace("b1", "new"))
    assert statuses(cid, "--resume") == ["kept", "done", "done", "done"]
    assert statuses(cid, "--resume", "--last=z") == ["kept", "kept", "kept", "done"]
    assert said()[4:] == ["new", "b2", "ca", "za"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_resume_goes_on_after_a_signal(workflow, said, cli, tmp_path, number):
    cid = workflow(FLOW)
    (tmp_path / "hold-b2").touch()
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with cli.start("run", cid, preexec_fn=restore) as process:
        try:
            wait_until(lambda: "b2" in said(), "the third command")
            process.send_signal(number)
            assert process.wait(60) != 0
        finally:
            (tmp_path / "hold-b2").unlink()
    assert statuses(cid, "--resume") == ["kept", "kept", "done", "done"]


def test_two_runs_with_the_same_parameters_take_turns(workflow, said, cli, tmp_path):
    cid = workflow(FLOW)
    (tmp_path / "hold-ca").touch()
    with cli.start("run", cid) as first:
        try:
            wait_until(lambda: "ca" in said(), "the last command")
            assert statuses(cid, "--last=z", "--resume") == ["done"] * 4
            second = cli.start("run", cid, "--resume")
            assert "Waiting for another run" in second.stderr.readline()
        finally:
            (tmp_path / "hold-ca").unlink()
        assert second.communicate()[0].count(" kept") == 4
        assert (first.wait(), second.returncode) == (0, 0)
    assert said() == ["a", "b1", "b2", "ca", "a", "b1", "b2", "za"]


def test_only_the_interrupted_step_is_told_to_resume(workflow, said, tmp_path):
    cid = workflow("""
        steps:
          - benchmark program:say --sweep.word=a,b --repetitions=2 --record_uoa=one
          - benchmark program:say --word=c --repetitions=2 --record_uoa=two
    """)
    (tmp_path / "fail-b").touch()
    assert statuses(cid) == ["failed"]
    (tmp_path / "fail-b").unlink()
    before = len(said())
    steps = ck.access(["run", cid, "--resume"])["steps"]
    assert ["--resume" in step["command"] for step in steps] == [True, False]
    assert set(said()[before:]) == {"b", "c"}


def test_a_damaged_record_is_named_and_a_fresh_run_replaces_it(workflow, cli):
    cid = workflow("steps: [version]")
    assert statuses(cid) == ["done"]
    (record,) = cli.tools.glob("workflows/*/*.jsonl")
    record.write_text('{"comm')
    assert f"{record} is damaged" in ck.access(["run", cid, "--resume"])["error"]
    assert statuses(cid) == ["done"]


def on_a_small_disk(cli, text):
    """Run a script with $CK_TOOLS on a small tmpfs, in a private mount namespace."""
    unshare = [require("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        missing("mount namespaces are not allowed here")
    start = f"""set -e; ck() {{ {shlex.join(CK)} "$@"; }}
        mkdir -p CK-TOOLS; mount -t tmpfs -o size=1m tmpfs CK-TOOLS"""
    argv = [*unshare, "sh", "-c", f"{start}\n{text}"]
    done = subprocess.run(argv, cwd=cli.home, env=cli.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_step_that_fills_the_disk_is_not_repeated(workflow, said, cli, tmp_path):
    fill = f'echo fill >>"{tmp_path}/log"; cat /dev/zero >CK-TOOLS/filler 2>&- || true'
    filling = {"run": "virtual env --tags=compiler", "options": {"shell_cmd": fill}}
    cid = workflow(
        json.dumps({"steps": ["detect soft --tags=compiler", filling, "run program:say --word=a"]})
    )
    text = f"! ck run {cid}; rm CK-TOOLS/filler; ck run {cid} --resume"
    assert "add --resume" in on_a_small_disk(cli, text)
    assert said() == ["fill", "a"]


def test_a_run_that_a_full_disk_kept_from_starting_is_not_taken_for_done(workflow, said, cli):
    cid = workflow(FLOW)
    fill = "cat /dev/zero >CK-TOOLS/filler || true"
    text = f"ck run {cid}; {fill}; ! ck run {cid}; rm CK-TOOLS/filler; ck run {cid} --resume"
    on_a_small_disk(cli, text)
    assert said() == ["a", "b1", "b2", "ca"] * 2
