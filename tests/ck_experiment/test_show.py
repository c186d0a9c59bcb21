"""The table of an experiment, its filters, and the schemas of what is stored."""

import json

import pytest
from jsonschema import Draft202012Validator

import ck
from ck_experiment.analysis.filters import matching
from ck_experiment.records.experiments import recording_files
from recordings import around, point, record
from support import ROOT

POINTS = [
    point({"tile": 8, "flags": "-O2"}, around(3), measured={"score": 9}),
    point({"tile": 16, "flags": "-O2"}, around(2), measured={"score": 1}, warnings=["hot"]),
    point({"tile": 32, "flags": "-O2"}, around(1), measured={"score": 5}, machine="phone"),
    point({"tile": 64, "flags": "-O2"}, [0.1], error="wrong answer\nat 3"),
    point({"tile": 4, "flags": "-O2"}, [0.2], measured={"score": 10}, emulated=True, at=2),
    point({"tile": 8, "flags": "-Wl,-O1"}, [7], complete=False, at=2),
]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"tile": "8,32.0"}, [0, 2, 5]),
        ({"params.tile": ">8,<=32"}, [1, 2]),
        ({"flags": "-Wl,-O1"}, [5]),
        ({"flags": "!-O2"}, [5]),
        ({"execution_time": "<2.5", "status": "!emulated"}, [1, 2]),
        ({"status": "failed,noisy,incomplete"}, [1, 3, 5]),
        ({"machine": "phone"}, [2]),
        ({"recording": "latest"}, [4, 5]),
        ({"recording": "latest", "machine": "phone"}, [2]),
        ({"recording": "20260101-000000002"}, [4, 5]),
        ({"point": POINTS[1].id}, [1]),
    ],
)
def test_conditions(where, expected):
    assert list(matching(POINTS, where)) == [POINTS[index] for index in expected]


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("--where.tiles=8", "did you mean tile?"),
        ("--where.tile=<big", "cannot read the condition"),
        ("--where.status=bad", "no status is called bad"),
        ("--minimize=scor", "did you mean score?"),
        ("--minimize=score --maximize=score", "cannot both"),
        ("--pareto", "needs goals"),
    ],
)
def test_mistakes_are_named(words, error):
    record("e", *POINTS)
    assert error in ck.access(["show", "experiment:e", *words.split()])["error"]


def test_table_sorts_and_marks(cli):
    record("e", *POINTS)
    goals = ("--minimize=execution_time", "--maximize=score")
    _, _, *rows = cli.ok("show", "experiment:e", *goals).stdout.splitlines()
    assert [row.split()[0] for row in rows] == [POINTS[i].id for i in (2, 1, 0, 4, 3, 5)]
    notes = ["pareto", "noisy", "pareto", "emulated", "failed: wrong answer", "incomplete"]
    assert [row.rpartition("  ")[2] for row in rows] == notes
    assert "0.9922 .. 1.008" in rows[0]
    kept = ck.access(["show", "experiment:e", *goals, "--pareto"])["points"]
    assert [row["params"]["tile"] for row in kept] == [32, 8]


def test_a_parameter_named_n_is_told_from_the_count_of_runs(cli):
    record("e", point({"n": 7}, [1, 1]), point({"n": 8}, [2, 2]))
    *_, headers, first, _ = cli.ok("show", "experiment:e").stdout.splitlines()
    assert (headers.split()[1:3], first.split()[1:3]) == (["n", "runs"], ["7", "2"])


def test_recordings_are_not_pooled():
    record("e", point({}, [1, 1]), point({}, [5, 5, 5], at=2))
    rows = ck.access("show experiment:e")["points"]
    found = [row["statistics"]["execution_time"] for row in rows]
    assert [(each["n"], each["median"]) for each in found] == [(2, 1), (3, 5)]


def test_long_table_is_cut_and_says_so(cli):
    record("e", point({"i": -1}, error="crashed"), *(point({"i": i}, [i]) for i in range(3000)))
    lines = cli.ok("show", "experiment:e", "--maximize=execution_time").stdout.splitlines()
    assert lines[2].split()[1] == "2999"
    assert lines[102:] == ["The best 100 of 3001 points (3000 ok, 1 failed). --limit=0 shows all."]


def test_lines_follow_their_schema():
    schema = Draft202012Validator(json.loads((ROOT / "schemas/record.schema.json").read_text()))
    for path in recording_files(record("e", *POINTS, point({}, [1], curves={"loss": [[0, 2.3]]}))):
        with open(path) as file:
            for line in file:
                schema.validate(json.loads(line))
    for wrong in ({}, {"point": "a", "sample": 3}, {"point": "a", "sample": {}, "error": "x"}):
        assert not schema.is_valid(wrong)


def test_ck2_experiment_is_valid():
    entry = record("e")
    meta = {"meta": {}, "added": {"iso_datetime": "2018"}, "points": "1", "tags": ["old"]}
    meta |= {"pipeline_uoa": "program", "pipeline_uid": "b0ac08fe1d3c2615"}
    (entry.path / ".cm/meta.json").write_text(json.dumps(meta))
    assert ck.access("validate experiment:e")["problems"] == []
    assert ck.access("show experiment:e")["points"] == []


def test_a_name_may_have_a_comma_in_it(cli):
    name = "latency (p50, ms)"
    record("e", *(point({"i": i}, [1], measured={name: 9 - i}) for i in (1, 2)))
    shown = cli.json("show", "experiment:e", f"--minimize={name},execution_time")
    assert [row["params"]["i"] for row in shown["points"]] == [2, 1]
    assert name in cli.ok("show", "experiment:e", f"--characteristics={name}").stdout
    cli.ok("report", "experiment:e", f"--maximize={name}")
    assert f"Highest {name}" in (cli.home / "report.html").read_text()


def test_samples_of_a_point_may_differ_in_their_names(cli):
    uneven = point({}, [1, 2, 3])
    uneven.samples[1]["misses"] = 7
    record("e", uneven)
    statistics = cli.json("show", "experiment:e")["points"][0]["statistics"]
    assert (statistics["execution_time"]["n"], statistics["misses"]["n"]) == (3, 1)
    rows = cli.ok("export", "experiment:e", "--format=jsonl").stdout.splitlines()
    assert [json.loads(row)["misses"] for row in rows] == [None, 7, None]
    assert cli.json("report", "experiment:e", "--minimize=misses")["points"] == 1
