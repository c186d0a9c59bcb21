"""Runs through a real sshd, and through the real adb client and adbd in both protocols."""

import json
import os
import re
import signal
from pathlib import Path

import pytest

from devices import SERIAL, Network, age_adb, cut_connections, start_adbd, start_sshd
from projects import Checkout
from support import has_ended, require, wait_until

ODD = """a b 'c' "d" $HOME $(e) `f` \\n * é"""


def connect(cli, network, kind):
    """Registers `machine:far`, and returns its server."""
    if kind == "ssh":
        server, options = start_sshd(network)
    else:
        server, options = start_adbd(network), [f"--adb={SERIAL}"]
        if kind == "old adb":
            age_adb(network, r"\r\r")
    cli.env |= network.env
    cli.ok("add", "machine:far", *options, f"--folder={network.folder}/far's side")
    return server


@pytest.fixture
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("net")) as network:
        yield network


@pytest.fixture(params=["ssh", "adb", "old adb"])
def far(request, cli, network):
    return connect(cli, network, request.param)


def program(cli, text, files=None, command=None, **run_time):
    run_time["argv"] = ["sh", "$#src_path#$main.sh"]
    meta = {"run_cmds": {"default": {**(command or {}), "run_time": run_time}}}
    return cli.add("program:p", meta, {"main.sh": text, **(files or {})})


def test_arguments_data_and_outputs_arrive_intact_and_only_changes_are_pushed(cli, far, network):
    data = cli.add(
        "dataset:d", {"tags": ["t"], "dataset_files": ["a $b"]}, {"a $b": "1", "sub/c": "2"}
    )
    text = """for word in "$1" "$V"; do cat <<END\n$word\nEND\ndone; echo warned >&2
    mkdir out; cat "$CK_DATASET_PATH$CK_DATASET_FILENAME" in/bytes > "out/a copy"
    echo $PWD > where"""
    folder = program(
        cli, text, {"in/bytes": ""}, {"dataset_tags": ["t"]}, run_input_files=["in/bytes"]
    )
    (folder / "in/bytes").write_bytes(bytes(range(256)))
    words = ["run", "program:p", "--target=far", "--out=json", f"--env.V={ODD}", "--", ODD]

    def run():
        done = cli.ok(*words)
        return json.loads(done.stdout), done.stderr

    result, notes = run()
    outputs = Path(result["path"])
    assert (outputs / "stdout.txt").read_bytes() == f"{ODD}\n{ODD}\n".encode()
    assert (outputs / "stderr.txt").read_text() == "warned\n"
    assert (outputs / "out/a copy").read_bytes() == b"1" + bytes(range(256))
    assert (outputs / "where").read_text().startswith(str(network.folder))
    assert (result["machine"], result["emulated"]) == ("far", False)
    assert re.search("Pushing [56] files", notes)  # with the meter, where that can be built
    assert "Pushing" not in run()[1]
    (data / "a $b").write_text("9")
    (data / "sub/c").unlink()
    next(network.folder.glob("far's side/.ck-remote/programs/*/src/main.sh")).unlink()
    result, notes = run()
    assert "Pushing 2 files" in notes
    assert (Path(result["path"]) / "out/a copy").read_bytes()[:1] == b"9"
    assert not list(network.folder.glob("far's side/.ck-remote/datasets/*/sub/c"))


def test_the_true_exit_status_is_reported(cli, far):
    program(cli, 'echo last words >&2; eval "$1"')
    for ending, status in (("exit 255", "status 255"), ("kill -SEGV $$", "status 139 (SIGSEGV)")):
        done = cli.fails("run", "program:p", "--target=far", "--", ending)
        assert (done.returncode, status in done.stderr) == (1, True), done.stderr
        assert "    last words" in done.stderr


def test_a_pipeline_fails_with_any_stage_but_a_closed_pipe(cli, far):
    text = "sh -c $#first#$ | sh -c 'read line; echo $line'"
    command = {"run_time": {"run_cmd_main": text}}
    cli.add("program:p", {"params": {"first": {"default": ""}}, "run_cmds": {"default": command}})
    words = ["run", "program:p", "--target=far"]
    assert cli.ok(*words, "--first=while echo y; do :; done").stdout.startswith("y\n")
    assert "SIGSEGV" in cli.fails(*words, "--first=kill -SEGV $$").stderr


def test_output_is_shown_live_and_saved_whole(cli, network):
    connect(cli, network, "ssh")
    go = network.folder / "go"
    program(cli, f"echo ready; until test -e {go}; do sleep 0.05; done; seq 400000 >/dev/stdout")
    with cli.start("run", "program:p", "--target=far") as process:
        assert process.stdout.readline() == "ready\n"
        go.touch()
        folder = Path(process.communicate()[0].rpartition("Files: ")[2].strip())
    assert (folder / "stdout.txt").read_text().split() == ["ready", *map(str, range(1, 400001))]


@pytest.mark.parametrize("ending", ["time-out", signal.SIGINT, signal.SIGKILL])
def test_the_remote_processes_end_with_the_run(cli, far, network, ending):
    pid = network.folder / "pid"
    program(
        cli, f'[ "$1" ] && exit; trap "" HUP TERM; CK_REMOTE_RUN= sleep 600 & echo $! > {pid}; wait'
    )
    timeout = ["--timeout=2"] if ending == "time-out" else []
    with cli.start("run", "program:p", "--target=far", *timeout) as process:
        wait_until(lambda: pid.exists() and pid.read_text(), "the program")
        if not timeout:
            process.send_signal(ending)
        assert process.wait() == {"time-out": 8, signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    wait_until(lambda: has_ended(int(pid.read_text())), "the remote child to end")
    cli.ok("run", "program:p", "--target=far", "--", "the device is free again")


def test_one_run_at_a_time_holds_a_device(cli, far, network):
    program(cli, f"echo in >> {network.folder}/log; sleep 2; echo out >> {network.folder}/log")
    runs = [cli.start("run", "program:p", "--target=far") for _ in range(2)]
    notes = "".join(run.communicate()[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], notes
    assert (network.folder / "log").read_text().split() == ["in", "out", "in", "out"]


@pytest.mark.parametrize("kind", ["ssh", "adb"])
def test_a_lost_connection_is_told_apart_from_a_failed_program(cli, network, kind):
    server, pid = connect(cli, network, kind), network.folder / "pid"
    program(cli, f"echo $$ > {pid}; sleep 20")
    with cli.start("run", "program:p", "--target=far") as process:
        wait_until(pid.exists, "the program")
        cut_connections(server)
        server.kill()
        assert "lost the connection to far" in process.communicate()[1]
    assert process.returncode == 69
    done = cli.fails("run", "program:p", "--target=far")
    assert (done.returncode, "far" in done.stderr) == (69, True), done.stderr


def test_a_cut_is_not_blamed_on_a_talkative_program_when_the_machine_comes_back(cli, network):
    server, pid = connect(cli, network, "ssh"), network.folder / "pid"
    program(cli, f"echo $$ > {pid}; while echo go; do sleep 0.01; done")
    with cli.start("run", "program:p", "--target=far", "--quiet") as process:
        wait_until(pid.exists, "the program")
        cut_connections(server)
        assert process.wait() == 69


def test_an_untidy_program_and_machine_lose_nothing(cli, far, network):
    own = network.folder / "far's side/run/thesis"
    own.parent.mkdir(parents=True)
    own.touch()
    (network.folder / ".bashrc").write_text("echo Welcome")
    lock = own.parent.with_name(".ck-remote") / "lock"
    lock.parent.mkdir()
    lock.write_text("1 of-a-dead-run with-a-reused-id")
    link = f"{require('ln')} -s"
    program(cli, f"echo 1; mkdir c; echo 2 > c/f; chmod 555 c; {link} . loop; trap : TERM; kill 0")
    done = cli.ok("run", "program:p", "--target=far", "--out=json")
    outputs = Path(json.loads(done.stdout)["path"])
    assert [(outputs / name).read_text() for name in ("stdout.txt", "c/f")] == ["1\n", "2\n"]
    assert "not pulled: loop" in done.stderr
    assert own.exists()


@pytest.mark.full
def test_train_bench_runs_over_ssh_with_its_shared_library(cli, network):
    connect(cli, network, "ssh")
    options = ["run", "program:train-bench", "--steps=5", "--threads=1"]
    here, there = (cli.json(*options, *more)["characteristics"] for more in ([], ["--target=far"]))
    assert there["final_loss"] == here["final_loss"]
    assert list(network.folder.glob("far's side/.ck-remote/programs/*/bin/libgemm.so"))
    (facts,) = cli.json("show", "machine:far")["machines"]
    assert facts["cores"] == cli.json("show", "machine:host")["machines"][0]["cores"] > 0


def test_a_phone_is_detected_and_chooses_the_target(cli, network, zig_cache):
    connect(cli, network, "old adb")
    cli.env |= zig_cache
    phone = cli.json("detect", "machine")["machines"][1:]
    expected = {"name": "far", "model": "Acme Phone One", "os": "Android 6.0 (API 23)"}
    assert [expected.items() <= facts.items() for facts in phone] == [True]
    cli.ok("add", "program:mine", "--template=c")
    for option in ("--target=far", "--target_os=android21-x86_64"):
        result = cli.json("run", "program:mine", "--size=2", option)
        assert (result["machine"], result["target_os"]) == ("far", "android21-x86_64")
        assert result["characteristics"]["answer"] == 1.25
    for target in ("android21-arm64", "android24-x86_64"):
        error = cli.fails("run", "program:mine", "--target=far", f"--target_os={target}").stderr
        assert f"(API 23) on x86_64, x86, and cannot run {target}" in error


def test_a_command_takes_its_files_along_and_is_measured_there(cli, far, zig_cache):
    (cli.home / "big.txt").write_text("text")
    (cli.home / "private").write_text("")
    cpu = min(os.sched_getaffinity(0))
    text = 'cat "$0" copy /proc/self/status; [ ! -e private ]'
    words = [
        "--target=far",
        f"--cpus={cpu}",
        "--prepare=cat big.txt > copy",
        "--",
        "sh",
        "-c",
        text,
    ]
    result = cli.json("run", *words, "big.txt", env=zig_cache)
    output = (Path(result["path"]) / "stdout.txt").read_text()
    assert output.startswith("texttext") and f"Cpus_allowed_list:\t{cpu}\n" in output
    assert 0 < result["characteristics"]["peak_memory_mb"] < 10
    said = cli.fails("run", "--target=far", "--prepare=echo no luck; exit 3", "--", "cat").stderr
    assert "status 3\n    no luck" in said


def test_a_projects_build_goes_along_with_its_own_shared_library(cli, network):
    connect(cli, network, "ssh")
    cases = [{"name": "a", "execution_time": 2}]
    files = {
        "ck.yaml": "programs: {p: {build: {system: cmake}, target_file: p, results: cases}}",
        "CMakeLists.txt": "project(p C)\nset(CMAKE_SKIP_RPATH ON)\nadd_subdirectory(lib)\n"
        "add_executable(p p.c)\ntarget_link_libraries(p own)",
        "lib/CMakeLists.txt": "add_library(own SHARED own.c)",
        "lib/own.c": f"char *text = {json.dumps(json.dumps({'cases': cases}))};",
        "p.c": "#include <stdio.h>\nextern char *text;\n"
        'int main() { fputs(text, fopen("cases.json", "w")); }',
    }
    assert Checkout(cli, files).json("run", "--target=far")["cases"] == cases
    assert list(network.folder.rglob("*.o")) == []
