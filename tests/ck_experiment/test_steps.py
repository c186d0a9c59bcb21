"""The detector of steps, on series whose truth is known."""

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ck_experiment.statistics.steps import find_steps


def noisy(levels, seed=0, noise=0.01):
    return numpy.log(levels) + numpy.random.default_rng(seed).normal(0, noise, len(levels))


def places(values):
    return [step.place for step in find_steps(values, 0.002)]


@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([1] * 30 + [1.1] * 30, [30]),
        ([1] * 4 + [1.5] * 4, [4]),
        ([1] * 20 + [1.2] * 2, [20]),
        ([1] * 20 + [1.2] * 3 + [1] * 20, [20, 23]),
        ([1] * 40 + [1.2] * 40 + [1.4] * 5 + [0.9] * 40, [40, 80, 85]),
        ([1] * 20 + [3] + [1] * 20, []),
        ([1] * 20 + [3], []),
        ([3] + [1] * 20, []),
        ([1] * 20 + [2, 2] + [1] * 20, []),
        ([1] * 20 + [2, 1, 2, 1, 2] + [1] * 20, []),
        (list(numpy.linspace(1, 1.3, 200)), []),
        ([1, 1, 2], []),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_levels_are_steps_and_outliers_and_slopes_are_not(levels, expected, noise):
    assert places(noisy(levels, noise=noise)) == expected


@pytest.mark.parametrize("length", [4, 5, 10, 30])
@pytest.mark.parametrize("between", [[1.5], [1.2, 1.2], [1.2, 2]])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_rise_in_stages_is_found_whole(length, between, noise):
    for seed in range(10):
        found = find_steps(noisy([1] * length + between + [3] * length, seed, noise), 0.002)
        assert numpy.exp(sum(step.size for step in found)) > 2
        assert all(length - (noise > 0) <= step.place <= length + 3 for step in found)


def test_a_rise_that_is_still_going_on_is_one_step_that_may_start_at_its_foot():
    (step,) = find_steps(noisy([1] * 6 + [2, 4, 8]), 0.002)
    assert step.places.start == 6


def test_the_interval_holds_the_true_ratio_as_often_as_it_says():
    steps = [find_steps(noisy([1] * 30 + [1.2] * 30, seed, 0.03), 0.002) for seed in range(200)]
    assert sum(len(found) == 1 for found in steps) >= 190
    held = [abs(found[0].size - numpy.log(1.2)) < 1.96 * found[0].error for found in steps]
    assert 180 <= sum(held) <= 199


@given(st.lists(st.sampled_from([1, 1.01, 1.5, 2, 1e9]), max_size=80))
def test_any_series_gives_steps_in_order_and_within_it(levels):
    found = find_steps(numpy.log(numpy.array(levels, float)), 0.002)
    assert [step.place for step in found] == sorted({step.place for step in found})
    assert all(step.place in step.places and 2 <= step.place <= len(levels) - 2 for step in found)
