"""Real Dask clusters on loopback, whose workers have homes of their own."""

import contextlib
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from subjects import META, add_program, medians, recorded, runs
from support import Cli, has_ended, wait_until

# Fails if another timing is under way. The first run of size 3 hangs, for its worker to be killed.
EXCLUSIVE = """
[ "$1" = 3 ] && mkdir "$SHARED/hung" 2>/dev/null && echo $PPID > "$SHARED/pid" && sleep 300
mkdir "$SHARED/busy" || exit 9
sleep 0.05
rmdir "$SHARED/busy"
"""


@contextlib.contextmanager
def dask(cli, role, *words):
    argv = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host=127.0.0.1", *words]
    argv += ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    with (
        open(cli.home / "dask.log", "w") as log,
        subprocess.Popen(argv, env=cli.env, cwd=cli.home, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def test_lost_worker_loses_no_point_and_duplicates_none(cli, tmp_path):
    table = cli.home / "table.txt"
    table.write_text("sent along")
    params = META["params"] | {"table": {"type": "string", "format": "path"}}
    meta = {"params": params, "run_vars": {"SHARED": str(tmp_path), "TABLE": "$#table#$"}}
    own_copy = (
        'case $0:$TABLE in "$HOME"*:"$HOME"*) grep -q along "$TABLE";; *) false;; esac || exit'
    )
    add_program(cli, before=own_copy + EXCLUSIVE, meta=meta)
    homes, file = [Cli(tmp_path / name) for name in "ab"], tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask(cli, "scheduler", "--port=0", f"--scheduler-file={file}"))
        joining = ("--no-nanny", "--nthreads=2", f"--scheduler-file={file}")
        workers = [stack.enter_context(dask(home, "worker", *joining)) for home in homes]
        for home in homes:
            wait_until(lambda: "Registered to" in (home.home / "dask.log").read_text(), "a worker")  # noqa: B023
        words = ["--sweep.size=1,2,3,4,5,6", "--repetitions=2", "--warmups=0", f"--table={table}"]
        address = json.loads(file.read_text())["address"]
        client = cli.start("benchmark", "program:p", f"--scheduler={address}", "--out=json", *words)
        stack.enter_context(client)
        stack.callback(client.kill)
        pid = tmp_path / "pid"
        wait_until(lambda: client.poll() or (pid.exists() and pid.read_text()), "the hanging run")
        assert client.poll() is None, client.communicate()
        above = psutil.Process(int(pid.read_text())).ppid()  # the program's parent is the meter
        next(worker for worker in workers if worker.pid == above).kill()
        stdout, stderr = client.communicate(timeout=120)
    assert client.returncode == 0, stdout + stderr
    assert medians(json.loads(stdout)) == [100, 200, 300, 400, 500, 600]
    (lines,) = recorded(cli.repos)
    assert sorted(line["params"]["size"] for line in lines if "params" in line) == [
        1,
        2,
        3,
        4,
        5,
        6,
    ]
    assert sum("sample" in line for line in lines) == 12
    assert runs(cli) == [] and all(runs(home) for home in homes)


def test_local_cluster_builds_for_itself_and_listens_only_on_loopback(cli):
    cli.ok("add", "program:c", "--template=c")
    words = ("--size=100", "--sweep.flags=-O1,-Wrong", "--repetitions=2", "--out=json")
    addresses = set()
    with cli.start("benchmark", "program:c", "--workers=1", *words) as client:

        def has_finished():
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(client.pid)
                for process in (root, *root.children(recursive=True)):
                    listening = (c for c in process.net_connections() if c.status == "LISTEN")
                    addresses.update(connection.laddr.ip for connection in listening)
            return client.poll() is not None

        wait_until(has_finished, "the sweep", limit_s=180)
        good, bad = json.loads(client.stdout.read())["points"]
    assert good["statistics"]["answer"]["n"] == 2 and "-Wrong" in bad["error"]
    assert client.returncode == 1 and addresses == {"127.0.0.1"}


def test_ctrl_c_ends_a_local_cluster_quietly(cli):
    add_program(cli, before='echo $$ > "$HOME/pid"; sleep 300')
    with cli.start("benchmark", "program:p", "--workers=1", start_new_session=True) as client:
        pid = cli.home / "pid"
        wait_until(lambda: pid.exists() and pid.read_text(), "the run")
        os.killpg(client.pid, signal.SIGINT)  # as a terminal does
        stderr = client.communicate(timeout=60)[1]
    assert client.returncode == 130 and "--resume" in stderr and "Traceback" not in stderr, stderr
    wait_until(lambda: has_ended(int(pid.read_text())), "the program to end")


@pytest.mark.parametrize(
    ("scheduler", "complaint"),
    [
        ("missing.json", "neither a file nor an address"),
        ("other.json", "not a Dask scheduler file"),
        ("tcp://127.0.0.1", "missing port"),
    ],
)
def test_mistaken_scheduler_is_refused_without_a_traceback(cli, scheduler, complaint):
    add_program(cli)
    (cli.home / "other.json").write_text("{}")
    assert complaint in cli.fails("benchmark", "program:p", f"--scheduler={scheduler}").stderr
    assert recorded(cli.repos) == []


@pytest.mark.parametrize("is_local", [True, False])
def test_programs_get_the_variables_of_the_user_and_none_of_dask(cli, tmp_path, is_local):
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED")
    add_program(cli, before=f'echo {" ".join(f"${{{n}-unset}}" for n in names)} > "$HOME/seen"')
    cli.env = {k: v for k, v in cli.env.items() if k not in names} | {"OMP_NUM_THREADS": "1"}
    cli.env |= {} if is_local else {"PYTHONHASHSEED": "7"}
    file = tmp_path / "scheduler.json"
    with contextlib.ExitStack() as stack:
        if not is_local:
            stack.enter_context(dask(cli, "scheduler", "--port=0", f"--scheduler-file={file}"))
            stack.enter_context(dask(cli, "worker", f"--scheduler-file={file}"))
            wait_until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler")
        cluster = "--workers=1" if is_local else f"--scheduler={file}"
        words = ("benchmark", "program:p", cluster, "--env.API_TOKEN=hunter2", "--resume")
        cli.ok(*words, "--repetitions=1")
        cli.ok(*words, "--repetitions=2")
    seed = "unset" if is_local else "7"
    assert (cli.home / "seen").read_text().split() == ["1", "unset", "unset", seed]
    (lines,) = recorded(cli.repos)
    assert lines[1]["provenance"]["inherited"]["OMP_NUM_THREADS"] == "1"
    assert "hunter2" not in json.dumps(lines)
