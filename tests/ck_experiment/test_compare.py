"""Verdicts: how often they are wrong in simulation, and which points they are about."""

import random

import pytest

import ck
from ck_experiment.analysis.criteria import Criteria
from ck_experiment.analysis.verdicts import compare_points, compare_samples
from ck_experiment.records.points import Goal
from recordings import around, point, record

NOISES = {
    "normal": lambda chance: chance.gauss(1, 0.03),
    "wide": lambda chance: chance.gauss(1, 0.15),
    "skewed": lambda chance: 1 + chance.expovariate(5),
    "outliers": lambda chance: chance.gauss(1, 0.03) * (3 if chance.random() < 0.1 else 1),
    "coarse": lambda chance: round(chance.gauss(1, 0.05), 1),
}


def rate(noise, repetitions, points, trials, slowdown=1.0):
    """The share of trials with any verdict at all, or with a slowdown of one point found."""
    chance, hits = random.Random(0), 0

    def side(first):
        scales = enumerate([first] + [1] * (points - 1))
        draw = NOISES[noise]
        return [point({"i": i}, [s * draw(chance) for _ in range(repetitions)]) for i, s in scales]

    for _ in range(trials):
        verdicts = [c.verdict for c in compare_points(side(1), side(slowdown), Criteria()).points]
        hits += verdicts[0] == "worse" if slowdown > 1 else set(verdicts) != {"same"}
    return hits / trials


@pytest.mark.parametrize("noise", NOISES)
def test_identical_programs_rarely_differ(noise):
    """The exact rate is at most 4.3%, so it takes this many trials to show it below 5%."""
    chance, trials = random.Random(0), 6000
    draws = ([NOISES[noise](chance) for _ in range(20)] for _ in range(trials))
    changes = (compare_samples(values[:10], values[10:], Goal()) for values in draws)
    assert sum(change.verdict != "same" for change in changes) / trials <= 0.05


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("repetitions", "points", "trials"), [(3, 1, 1000), (8, 12, 200)])
def test_nor_with_few_repetitions_or_many_points(noise, repetitions, points, trials):
    assert rate(noise, repetitions, points, trials) <= 0.05


@pytest.mark.parametrize("points", [1, 20])
def test_a_tenth_slower_is_found(points):
    assert rate("normal", 10, points, 200, slowdown=1.1) >= 0.95


@pytest.mark.parametrize(
    ("old", "new", "goal", "verdict", "ratio"),
    [
        (around(1), around(1.5), Goal(), "worse", 1.5),
        (around(1), around(1.5), Goal(maximize=True), "better", 1.5),
        (around(1, 3), around(2, 3), Goal(), "worse", 2),
        (around(1, 200), around(1.015, 200), Goal(), "same", 1.015),
        (around(-10), around(-20), Goal(), "better", 2),
        ([0] * 5, [3] * 5, Goal(), "worse", None),
        ([7] * 2, [7] * 2, Goal(), "same", 1),
    ],
)
def test_verdict_needs_size_and_follows_the_goal(old, new, goal, verdict, ratio):
    change = compare_samples(old, new, goal)
    assert (change.verdict, change.ratio) == (verdict, pytest.approx(ratio))
    assert change.conclusive


def compare(*words):
    return ck.access(["compare", *words])


def verdicts(result):
    return [(each["params"], each["verdict"]) for each in result["points"]]


def test_points_pair_by_what_varies_and_the_rest_is_stated(cli):
    def side(flags, toolchain, times):
        built = {"toolchain": toolchain}
        return [point({"flags": flags, "tile": t}, around(s), provenance=built) for t, s in times]

    record("old", *side("-O1", "gcc 12", [(8, 1), (16, 1), (32, 1), (64, 1)]))
    record("new", *side("-O2", "gcc 13", [(32, 2), (16, 1), (8, 0.5)]))
    result = compare("experiment:old", "experiment:new", "--minimize=execution_time")
    expected = [({"tile": 8}, "better"), ({"tile": 16}, "same"), ({"tile": 32}, "worse")]
    assert (result["return"], verdicts(result)) == (0, expected)
    done = cli.fails("compare", "experiment:old", "experiment:new", "--fail_on_regression")
    for line in ("flags: -O1 -> -O2", "gcc 12 -> gcc 13", "tile=64 (only in the old)"):
        assert line in done.stdout
    assert "worse at 1 of 3 points" in done.stderr
    lenient = compare("experiment:old", "experiment:new", "--fail_on_regression", "--min_effect=2")
    assert lenient["return"] == 0


def test_point_that_reached_no_machine_does_not_keep_the_rest_from_pairing():
    old = [point({"i": i}, around(1), machine="a") for i in (1, 2)]
    new = [point({"i": 1}, around(1), machine="b"), point({"i": 2}, [], machine="", error="no")]
    assert [c.verdict for c in compare_points(old, new, Criteria()).points] == ["same", "worse"]


def test_latest_finished_recording_on_each_machine_counts():
    old = [point({}, around(1), machine=name) for name in "ab"]
    new = [
        point({}, around(5), machine="a", at=1),
        point({}, around(1), machine="a", at=2),
        point({}, [9, 9], machine="a", at=3, complete=False),
        point({}, around(2), machine="b", at=1),
    ]
    found = [(c.params, c.verdict) for c in compare_points(old, new, Criteria()).points]
    assert found == [({"machine": "a"}, "same"), ({"machine": "b"}, "worse")]


def test_one_experiment_has_two_sides():
    record("e", point({"flags": "-O1"}, around(2)), point({"flags": "-O2"}, around(1)))
    for sides in (["--old.flags=-O1", "--new.flags=-O2"], ["--old.flags=-O1"], ["--new.flags=-O2"]):
        assert verdicts(compare("experiment:e", *sides)) == [({}, "better")]
    overlapping = compare("experiment:e", "--old.flags=-O1", "--new.status=ok")
    assert "different points" in overlapping["error"]
    assert "two sides" in compare("experiment:e")["error"]


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (point({"i": 2}, around(1)), point({"i": 2}, error="crashed"), "worse at 1 of 2"),
        (point({"i": 3}, around(1)), point({"i": 2}, error="crashed"), "new points failed"),
        (point({"i": 2}, [1]), point({"i": 2}, [9]), "cannot judge 1 of 2"),
        (point({"i": 2}, [1, 1]), point({"i": 2}, [9, 9]), "cannot judge 1 of 2"),
        (point({"i": 2}, around(1)), point({"i": 2}, complete=False), "cannot judge 1 of 2"),
        (point({"i": 2}, error="crashed"), point({"i": 2}, error="crashed"), ""),
    ],
)
def test_gate_fails_on_new_failures_and_on_what_it_cannot_judge(old, new, error):
    record("old", point({"i": 1}, around(1)), old)
    record("new", point({"i": 1}, around(1)), new)
    result = compare("experiment:old", "experiment:new", "--fail_on_regression")
    assert result["return"] == bool(error)
    assert error in result.get("error", "")
    assert result["points"][0]["verdict"] == "same"


def test_single_runs_are_not_passed_off_as_the_same():
    (table,) = compare_points([point({}, [1])], [point({}, [9])], Criteria()).view()
    assert table.rows[0][-1] == "unknown (too few repetitions to tell)"


def test_nothing_to_compare_is_an_error():
    record("real", point({"i": 1}, around(1)), point({"i": 2}, around(1)))
    record("other", point({"i": 3}, around(1)))
    record("qemu", point({"i": 1}, around(1), emulated=True))
    record("empty")
    for words, error in {
        "experiment:other": "no point was measured on both sides",
        "experiment:qemu": "one side is emulated",
        "experiment:empty": "has no results",
        "experiment:real --minimize=execution_tim": "did you mean execution_time?",
        "experiment:real --min_effect=-1": "must not be negative",
    }.items():
        assert error in compare("experiment:real", *words.split())["error"]
