"""Intervals, tests and fronts, against scipy, brute force and simulation."""

import operator
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ck_experiment.records.points import Goal
from ck_experiment.statistics.pareto import front
from ck_experiment.statistics.significance import holm, shift
from ck_experiment.statistics.summaries import Summary, summaries
from recordings import point


@pytest.mark.parametrize("count", [2, 3, 5, 6, 10, 30])
def test_interval_holds_the_true_median(count):
    draw = random.Random(count).lognormvariate
    intervals = [Summary.of([draw(0, 1) for _ in range(count)]).ci95 for _ in range(2000)]
    # The bounds leave three standard errors for the simulation itself.
    assert 0.935 <= sum(low <= 1 <= high for low, high in intervals) / 2000 <= 0.99


@pytest.mark.parametrize("count", [6, 9, 10, 17, 100, 1000, 5000])
def test_interval_is_the_narrowest_that_the_binomial_allows(count):
    low, high = Summary.of(range(count)).ci95
    assert high == count - 1 - low
    assert stats.binom.cdf(low, count, 0.5) <= 0.025 < stats.binom.cdf(low + 1, count, 0.5)


@given(st.lists(st.floats(-1e100, 1e100), min_size=2, max_size=12))
def test_median_lies_in_its_interval(values):
    summary = Summary.of(values)
    assert summary.ci95[0] <= summary.median <= summary.ci95[1]


def test_one_value_has_no_interval_and_a_failed_point_no_summary():
    assert Summary.of([3]).ci95 is None
    assert Summary.of([3, 3]).ci95 == (3, 3)
    assert summaries(point({}, [1, 2], error="wrong answer")) == {}


@pytest.mark.parametrize(("m", "n"), [(4, 4), (5, 12), (10, 10), (50, 50), (60, 70), (900, 500)])
def test_rank_test_agrees_with_scipy(m, n):
    draw = random.Random(m).gauss
    old, new = [draw(0, 1) for _ in range(m)], [draw(0.3, 1) for _ in range(n)]
    method = "exact" if m * n <= 2500 else "asymptotic"
    found = shift(old, new, 0.05)
    assert found.p == pytest.approx(stats.mannwhitneyu(old, new, method=method).pvalue)
    for end in found.interval:
        moved = [value - end for value in new]
        assert 0.02 < stats.mannwhitneyu(old, moved, method=method).pvalue < 0.12


def test_t_test_agrees_with_scipy():
    old, new = [1.0, 1.2, 1.1], [1.5, 2.0]
    expected = stats.ttest_ind(new, old, equal_var=False).pvalue
    assert shift(old, new, 0.05)[2:] == (pytest.approx(expected), "welch")


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@given(st.lists(st.tuples(*[st.integers(0, 4)] * 3), max_size=15), st.integers(1, 3))
def test_front_is_what_nothing_beats(triples, count):
    goals = [Goal(), Goal("b", maximize=True), Goal("c")][:count]
    points = [
        point({"i": i}, [a], measured={"b": -b, "c": c}) for i, (a, b, c) in enumerate(triples)
    ]
    costs = [triple[:count] for triple in triples]
    beaten = [any(o != cost and all(map(operator.le, o, cost)) for o in costs) for cost in costs]
    expected = [i for i, lost in enumerate(beaten) if not lost]
    assert sorted(p.params["i"] for p in front(points, goals)) == expected


def test_failed_and_emulated_points_do_not_rank_with_real_ones():
    real, emulated = point({}, [3]), point({}, [2], emulated=True)
    assert front([point({}, [1], error="wrong"), emulated, real], [Goal()]) == [real]
    assert front([emulated], [Goal()]) == [emulated]
