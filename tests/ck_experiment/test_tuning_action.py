"""``ck autotune`` on real programs."""

import copy
import shlex
from random import Random
from types import SimpleNamespace

import pytest
from markupsafe import Markup

import ck
from ck import Cid, Context
from ck_experiment.measuring.rounds import Settings
from ck_experiment.measuring.sweeps import to_options
from ck_experiment.records.file_format import read_recording
from ck_experiment.records.points import Goal, Point, Recording
from ck_experiment.tuning.search import Problem, Search
from devices import Network, start_sshd
from subjects import add_program
from support import Cli, require, script

# The cost is least at tile=32 unroll=4, but for tile=8, which is faster and wrong.
BENCH = """echo "$1 $2" >> "$LOG"
[ "$1" = 64 ] && exit 3
[ "$1" = 8 ] && echo "cost 1" && exit 0
echo "cost $(( 10 + ($1 - 32) * ($1 - 32) + ($2 - 4) * ($2 - 4) + ${EXTRA:-0} ))"
echo PASSED
"""
META = {
    "no_compile": "yes",
    "params": {
        "tile": {"type": "integer", "enum": [8, 16, 32, 64], "default": 16},
        "unroll": {"type": "integer", "minimum": 1, "maximum": 5, "default": 2},
        "title": {"type": "string", "default": "free"},
    },
    "constraints": ["tile % unroll == 0"],
    "run_cmds": {
        "default": {
            "run_time": {
                "argv": ["sh", "$#src_path#$bench.sh", "$#tile#$", "$#unroll#$"],
                "metrics": {"cost": "cost (\\d+)"},
                "checks": [{"matches": "^PASSED$"}],
            }
        }
    },
}


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs.log"


@pytest.fixture(scope="module")
def cli(shared_cli):
    shared_cli.add("program:toy", META, {"bench.sh": BENCH})
    return shared_cli


@pytest.fixture
def tune(cli, log, monkeypatch):
    monkeypatch.setenv("CK_REPOS", str(cli.repos))
    monkeypatch.setenv("CK_TOOLS", str(cli.tools))
    common = ["autotune", "program:toy", f"--env.LOG={log}", "--repetitions=1"]
    return lambda *words: ck.access([*common, *words])


def test_the_best_right_answer_wins_and_each_point_runs_once(tune, log, cli):
    result = tune("--minimize=cost", "--budget=40", "--record_uoa=tuned")
    runs = log.read_text().splitlines()
    assert (result["return"], result["evaluations"], result["failed"]) == (0, 12, 6)
    assert (result["best"]["params"]["tile"], result["best"]["params"]["unroll"]) == (32, 4)
    assert (result["best"]["value"], result["default"]["value"]) == (10, 270)
    assert runs[0] == "16 2"
    assert len(runs) == len(set(runs)) == 12

    [path] = cli.repos.glob("local/experiment/tuned/results/*.jsonl")
    recording, points = read_recording(path, pytest.fail)
    assert (recording.kind, recording.goal.name) == ("autotune", "cost")
    assert "--budget=40" in recording.command
    assert [f"{p.params['tile']} {p.params['unroll']}" for p in points] == runs

    confirmed = ck.access([*shlex.split(result["confirm"])[1:], "--repetitions=1"])
    assert {10, 270} < {point["statistics"]["cost"]["median"] for point in confirmed["points"]}


def test_the_report_gives_the_gain_over_the_defaults(tune, tmp_path):
    assert tune("--minimize=cost", "--budget=40", "--record_uoa=gained")["return"] == 0
    ck.access(["report", "experiment:gained", f"--file={tmp_path / 'r.html'}"])
    text = Markup((tmp_path / "r.html").read_text().replace("><", "> <")).striptags()
    assert "Against the defaults -96.3%" in text
    assert "choice best default tile 32 16 unroll 4 2" in text


@pytest.mark.parametrize(("names", "runs"), [("cost,execution_time", 0), ("cost,size", 1)])
def test_a_list_of_goals_fails_at_once(tune, log, names, runs):
    log.touch()
    assert "a search has one goal" in tune(f"--minimize={names}")["error"]
    assert len(log.read_text().splitlines()) == runs


@pytest.mark.parametrize("name", ["cost (p50, ms)", "cost,execution_time"])
def test_a_goal_may_have_a_comma_in_its_name(cli, name):
    meta = copy.deepcopy(META)
    meta["run_cmds"]["default"]["run_time"]["metrics"][name] = "cost (\\d+)"
    program = f"program:comma{len(name)}"
    cli.add(program, meta, {"bench.sh": BENCH})
    words = ["--env.LOG=/dev/null", "--tile=32", "--repetitions=1", f"--minimize={name}"]
    assert cli.json("autotune", program, *words)["best"]["value"] == 10


def test_flags_fix_parameters_and_sweeps_list_values(tune):
    result = tune("--maximize=cost", "--tile=32", "--sweep.unroll=1,3,4", "--sweep.env.EXTRA=0,100")
    assert (result["evaluations"], result["best"]["value"], result["default"]) == (4, 119, None)
    assert result["best"]["params"]["env.EXTRA"] == "100"


def test_resume_spends_only_the_rest_of_the_budget(tune, log):
    first = tune("--minimize=cost", "--budget=5", "--sweep.env.EXTRA=0,1")
    second = tune("--minimize=cost", "--budget=8", "--sweep.env.EXTRA=0,1", "--resume")
    assert (first["evaluations"], second["evaluations"]) == (5, 8)
    assert second["recording"] == first["recording"]
    assert len(log.read_text().splitlines()) == 8


def test_a_lost_machine_stops_the_search_and_costs_no_budget(tmp_path, tmp_path_factory, log):
    cli, unplugged = Cli(tmp_path / "own"), tmp_path / "unplugged"
    pulls_the_cable = f'[ "$(wc -l < "$LOG")" = 2 ] && : > {unplugged}\necho cost 5; echo PASSED'
    cli.add("program:toy", META, {"bench.sh": f'echo "$1 $2" >> "$LOG"\n{pulls_the_cable}'})
    with Network(tmp_path_factory.mktemp("net")) as network:
        _, options = start_sshd(network)
        ssh = network.folder / "bin/ssh"
        real = ssh.rename(ssh.with_name("real-ssh"))
        script(ssh, f'[ -e {unplugged} ] && exit 255; exec {real} "$@"')
        cli.env |= network.env
        cli.ok("add", "machine:far", *options, f"--folder={network.folder}/far")
        words = "program:toy", "--target=far", f"--env.LOG={log}", "--repetitions=1", "--budget=5"
        done = cli.fails("autotune", *words)
        assert (done.returncode, "--resume does the rest" in done.stderr) == (69, True), done.stderr
        unplugged.unlink()
        result = cli.json("autotune", *words, "--resume")
    assert (result["evaluations"], result["failed"]) == (5, 0)
    assert "inherited" not in next(cli.repos.rglob("*.jsonl")).read_text()  # ssh passes none on
    assert len(log.read_text().splitlines()) == 6


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--budget=0"], "--budget must be"),
        (["--strategy=randon"], "unknown strategy 'randon'"),
        (["--tile=16", "--unroll=2"], "nothing to search"),
        (["--unroll=3"], "no configuration that satisfies"),
        (["--tile=64"], "all 3 points failed"),
        (["--minimize=cots", "--sweep.tile=16,32"], "no number named cots"),
    ],
)
def test_a_search_that_cannot_succeed_says_why(tune, log, words, message):
    result = tune(*words)
    assert result["return"] != 0
    assert message in result["error"]
    assert not log.exists() or len(log.read_text().splitlines()) <= 3


def test_the_winner_of_gemm_bench_installs_without_a_build(cli):
    require("cc")
    small = "--m=65", "--n=33", "--k=70", "--seconds=0", "--deps.gemm.env.OPTFLAGS=-O0"
    words = "program:gemm-bench", "--maximize=gflops", "--budget=2", "--repetitions=1", *small
    result = cli.json("autotune", *words)
    [command] = result["install"]
    assert (result["evaluations"], result["failed"]) == (2, 0)
    assert command.startswith("ck install package:lib-gemm ")
    assert f"--params.kc={result['best']['params']['kc']} " in command
    assert cli.json(*shlex.split(command)[1:])["cached"]


def test_an_emulated_point_cannot_beat_a_real_one():
    active = SimpleNamespace(settings=Settings(Goal("cost")))
    search, recording = Search(None, active, None), Recording.new("autotune", "program:toy")
    emulated = Point(recording, "a", {}, samples=[{"cost": 1}], emulated=True)
    real = Point(recording, "b", {}, samples=[{"cost": 5}])
    search.add(("emulator",), emulated)
    assert search.best() is emulated
    search.add(("host",), real)
    assert search.best() is real
    assert search.ranked(("emulator",)) is None


def test_number_or_switch_keeps_its_type_in_a_search(cli, monkeypatch):
    monkeypatch.setenv("CK_REPOS", str(cli.repos))
    entry = Context().store.entry(Cid.parse(f"program:{add_program(cli).name}"))
    problem = Problem(entry, {}, {"repeat": [2, 3], "speed": [False, True], "env.N": ["1", "2"]})
    choices = problem.choices(problem.space.sample(Random(0)))
    assert [type(choices[key]) for key in ("repeat", "speed", "env.N")] == [int, bool, str]
    assert to_options(entry, choices).repeat in (2, 3)
