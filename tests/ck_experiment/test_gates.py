"""A gate that cannot judge fails and says why, and notices what else differs."""

import json
import os
from pathlib import Path

import pytest

import ck
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.verdicts import compare_points
from ck_experiment.records.experiments import recording_files
from recordings import around, point, record
from subjects import add_program, recorded, runs

GATE = "--fail_on_regression"
SWEEP = ("benchmark", "program:p", "--sweep.size=1,2", "--minimize=cost", "--repetitions=4")


def without_size_2(lines):
    """As a cluster's client leaves it when killed: what is there is complete."""
    gone = next(json.loads(line)["point"] for line in lines if '"size":2' in line)
    return [line for line in lines if gone not in line and "finished" not in line]


FLAWS = {
    "empty": (lambda lines: [], "is empty"),
    "header": (lambda lines: lines[:1], "is incomplete"),
    "later": (lambda lines: [lines[0].replace(":1,", ":2,", 1), *lines[1:]], "needs a newer ck"),
    "damaged": (lambda lines: [*lines[:4], "{oops\n", *lines[5:]], "damaged at line 5"),
    "conflict": (lambda lines: [*lines[:4], "<<<<<<< HEAD\n", *lines[4:]], "conflict marker"),
    "killed": (lambda lines: lines[:-4], "is incomplete"),
    "points missing": (without_size_2, "is incomplete"),
}


@pytest.fixture(scope="module")
def nights(shared_cli):
    add_program(shared_cli)
    for name in ("base", "p", "p", "p"):
        shared_cli.ok(*SWEEP, f"--record_uoa={name}")
    return {path: path.read_text() for path in sorted(shared_cli.repos.rglob("p/results/*"))}


@pytest.fixture
def series(nights, shared_cli, monkeypatch):
    monkeypatch.setenv("CK_REPOS", str(shared_cli.repos))
    monkeypatch.setenv("HOME", str(shared_cli.home))
    for path, text in nights.items():
        path.write_text(text)
    return list(nights)


def spoil(path, flaw):
    path.write_text("".join(FLAWS[flaw][0](path.read_text().splitlines(keepends=True))))


@pytest.mark.parametrize("flaw", FLAWS)
def test_flawed_newest_recording_fails_every_gate(series, flaw):
    gates = [
        "compare experiment:p --new.recording=latest",
        "compare experiment:base experiment:p",
        "compare experiment:p experiment:base",
        "replay experiment:p",
    ]
    assert [ck.access(f"{gate} {GATE}")["return"] for gate in gates] == [0] * 4
    spoil(series[-1], flaw)
    for gate in gates:
        error = ck.access(f"{gate} {GATE}").get("error", "")
        assert FLAWS[flaw][1] in error and series[-1].name in error, gate
    earlier = f"compare experiment:base experiment:p --new.recording={series[0].stem} {GATE}"
    assert ck.access(earlier)["return"] == 0


@pytest.mark.parametrize("flaw", ["header", "later"])
def test_flawed_second_recording_is_named_as_the_cause(series, shared_cli, flaw):
    series[0].unlink()
    spoil(series[-1], flaw)
    said = shared_cli.fails("compare", "experiment:p", "--new.recording=latest").stderr
    assert FLAWS[flaw][1] in said and "hint: record it again" in said
    assert "narrow" not in said and "must choose" not in said


@pytest.mark.parametrize("flaw", ["empty", "killed"])
def test_a_lost_night_does_not_fail_the_next(series, flaw):
    spoil(series[1], flaw)
    assert ck.access(f"compare experiment:p --new.recording=latest {GATE}")["return"] == 0


@pytest.mark.parametrize("flaw", FLAWS)
def test_validate_reports_damage_but_not_interruption(series, flaw):
    spoil(series[-1], flaw)
    result, cause = ck.access("validate experiment:p"), FLAWS[flaw][1]
    is_damage = cause != "is incomplete"
    assert (bool(result["return"]), cause in str(result)) == (is_damage, is_damage)


def test_recording_without_an_end_mark_is_judged_by_its_points():
    entry = record("e", point({}, around(1)), point({}, around(1), at=2))
    assert "finished" not in Path(recording_files(entry)[-1]).read_text()
    assert ck.access(f"compare experiment:e --new.recording=latest {GATE}")["return"] == 0
    record("e", point({}, around(1), at=3, complete=False))
    assert "incomplete" in ck.access(f"compare experiment:e --new.recording=latest {GATE}")["error"]


def on(name, seconds, at, params=None, **facts):
    machine = {"name": name, "cpu": "Xeon", "cores": 4, "memory_mb": 16000 + at} | facts
    return point(params or {}, around(seconds), at=at, provenance={"machine": machine})


def test_hosts_pair_by_their_hardware_and_devices_by_name():
    def verdicts(old, new):
        return [(c.old, c.verdict) for c in compare_points(old, new, Criteria()).points]

    hosts = [on("ci-1", 5, 1), on("ci-2", 1, 2), on("big", 9, 3, cores=64)]
    assert verdicts(hosts, [on("ci-3", 2, 4)]) == [(1, "worse")]
    phones = [on("mine", 1, 1, os="Android 14"), on("yours", 2, 2, os="Android 14")]
    assert verdicts(phones, [on("mine", 2, 3, os="Android 14")]) == [(1, "worse")]
    boards = [on(name, time, time, {"target": name}) for name, time in (("a", 1), ("b", 2))]
    assert verdicts(boards, [on("a", 2, 3, {"target": "a"})]) == [(1, "worse")]


def test_inherited_variables_and_affinity_are_noticed(cli):
    add_program(cli)
    words = ("benchmark", "program:p", "--minimize=cost", "--warmups=0")
    one, two = ({"OMP_NUM_THREADS": count, "COLOUR": count} for count in "12")
    first = cli.json(*words, "--repetitions=2", env=one)
    done = cli.ok(*words, "--repetitions=3", "--resume", env=two)
    assert "OMP_NUM_THREADS: 1 -> 2" in done.stderr and len(runs(cli)) == 5
    differences = cli.json("compare", "experiment:p", "--new.recording=latest")["differences"]
    assert differences == {"inherited.OMP_NUM_THREADS": {"old": ["1"], "new": ["2"]}}
    cpus = os.sched_getaffinity(0)
    pinned = {"preexec_fn": lambda: os.sched_setaffinity(0, {min(cpus)})}
    changes = cli.json("replay", "experiment:p", env=one, **pinned)["changes"]
    assert changes[0] == "inherited OMP_NUM_THREADS: 2 -> 1"
    assert ("cpu_affinity" in changes[-1]) == (len(cpus) > 1)

    older, newer = sorted(cli.repos.rglob("*.jsonl"))
    lines = recorded(cli.repos)[0]
    del lines[1]["provenance"]["inherited"]
    older.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert cli.json("compare", "experiment:p", "--new.recording=latest")["differences"] == {}
    newer.unlink()
    assert cli.json("replay", "experiment:p", env=two)["changes"] == []
    before = len(runs(cli))
    resumed = cli.json(*words, "--repetitions=3", "--resume", env=two)
    assert (resumed["recording"], len(runs(cli))) == (first["recording"], before + 1)


@pytest.mark.parametrize(
    ("name", "value", "fails"),
    [("step_ms", 0, True), ("load_time", -1, True), ("lost_per_s", 0, False), ("loss", 0, False)],
)
def test_a_time_must_be_above_zero(cli, name, value, fails):
    run_time = {"argv": ["echo", f"got {value}"], "metrics": {name: r"got (\S+)"}}
    add_program(cli, meta={"run_cmds": {"default": {"run_time": run_time}}})
    done = cli.run("benchmark", "program:p", f"--minimize={name}", "--repetitions=1")
    assert (bool(done.returncode), "must be above zero" in done.stderr) == (fails, fails)


def test_recorded_time_of_zero_is_not_judged_better():
    record("e", point({}, around(1)), point({}, [0] * 10, at=2))
    error = ck.access(f"compare experiment:e --new.recording=latest {GATE}")["error"]
    assert "a time of zero or less" in error


def test_sweep_of_flags_needs_something_to_compile(cli):
    add_program(cli)
    assert "compiles nothing" in cli.fails("benchmark", "program:p", "--sweep.flags=-O1,-O2").stderr
    assert recorded(cli.repos) == []
