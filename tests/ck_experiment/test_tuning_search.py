"""Spaces and strategies, on costs that are computed rather than measured."""

import itertools
import math
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ck import CkError
from ck_experiment.plugin import ck_strategies
from ck_experiment.tuning.space import Dimension, Space
from ck_experiment.tuning.strategy import Strategy, proposals

STRATEGIES = {strategy.name: strategy for strategy in ck_strategies()}
every_strategy = pytest.mark.parametrize("name", STRATEGIES)


def integer(low, high, **more):
    return {"type": "integer", "minimum": low, "maximum": high, **more}


def space_of(*constraints, **schemas):
    dimensions = (Dimension.declared(name, schema) for name, schema in schemas.items())
    return Space(dimensions, constraints)


def search(name, space, cost, budget, seed=0):
    history = {}
    for configuration in proposals(STRATEGIES.get(name, name)(space, seed), history, budget):
        assert configuration not in history
        history[configuration] = cost(*configuration)
    return history


@pytest.mark.parametrize(
    ("schema", "values"),
    [
        ({"enum": [32, 8, 16]}, [8, 16, 32]),
        ({"enum": ["b", "a"]}, ["b", "a"]),
        ({"default": True}, [False, True]),
        (integer(1, 20, multipleOf=8), [8, 16]),
        ({"type": "integer", "exclusiveMinimum": 0, "exclusiveMaximum": 4}, [1, 2, 3]),
        ({"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.5}, [0, 0.5, 1]),
        (
            {"type": "number", "minimum": 0.1, "maximum": 0.4, "multipleOf": 0.1},
            [0.1, 0.2, 0.3, 0.4],
        ),
        (integer(1, 3, multipleOf=0.1), [1, 2, 3]),
    ],
)
def test_a_schema_gives_its_values(schema, values):
    assert list(Dimension.declared("x", schema).values) == values


@pytest.mark.parametrize("schema", [{"type": "string"}, {"type": "integer", "minimum": 1}, {}])
def test_a_parameter_with_open_values_is_not_searched(schema):
    assert Dimension.declared("x", schema) is None


def test_a_wide_positive_range_is_logarithmic():
    rate = {"type": "number", "minimum": 1e-6, "maximum": 1, "default": 0.0123456}
    assert Dimension.declared("x", integer(1, 16384)).at(0.5) == 128
    assert Dimension.declared("x", integer(0, 16384)).at(0.5) == 8192
    assert Dimension.declared("x", rate).at(0.5) == 0.001
    assert 0.0123456 in Dimension.declared("x", rate).values


@given(st.integers(-(10**12), 10**12), st.integers(0, 10**12), st.floats(0, 1))
def test_a_position_leads_back_to_its_value(low, width, position):
    dimension = Dimension.declared("x", integer(low, low + width))
    value = dimension.at(position)
    assert low <= value <= low + width
    assert dimension.at(dimension.position(value)) == value


@settings(max_examples=25)
@given(st.sampled_from(["grid", "random"]), st.integers(1, 40), st.integers(2, 5), st.integers())
def test_a_large_budget_measures_exactly_the_valid_points(name, high, modulus, seed):
    space = space_of(f"(a + b) % {modulus} == 0", a=integer(1, high), b=integer(1, 4))
    every = itertools.product(range(1, high + 1), range(1, 5))
    valid = {(a, b) for a, b in every if (a + b) % modulus == 0}
    assert set(search(name, space, max, 1000, seed)) == valid


@every_strategy
def test_a_small_space_with_failures_is_exhausted(name):
    space = space_of("a % b == 0", a={"enum": [8, 12, 16]}, b=integer(1, 6), c={"enum": ["x", "y"]})
    history = search(name, space, lambda a, b, c: None if b == 2 else -a * b, 100)
    assert len(history) == 22
    assert all(a % b == 0 for a, b, _ in history)


@every_strategy
def test_a_vast_and_sparse_space_is_searched_alike_for_one_seed(name):
    free = {f"x{index}": integer(1, 10**9) for index in range(6)}
    rules = "a * b == 720", "c + a == 500"
    space = space_of(*rules, **free, **dict.fromkeys("abc", integer(1, 500)))
    first, again = (list(search(name, space, lambda *v: sum(v), 14, seed=3)) for _ in range(2))
    assert first == again
    assert len(first) == 14
    assert all(a * b == 720 and a + c == 500 for *_, a, b, c in first)


def test_grid_spans_a_range_before_it_refines_it():
    assert list(search("grid", space_of(a=integer(1, 256)), int, 5)) == [
        (value,) for value in (1, 16, 256, 4, 64)
    ]


def test_the_default_finds_an_optimum_beside_failures_that_random_search_misses():
    def cost(block, unroll, layout, rate):
        if block * unroll > 4096:
            return None
        distance = (
            math.log2(block / 300) ** 2 + (unroll - 6) ** 2 / 4 + math.log10(rate / 0.01) ** 2
        )
        return 1 + distance + (layout != "tiled")

    layouts = {"enum": ["rows", "tiled", "columns"]}
    rate = {"type": "number", "minimum": 1e-5, "maximum": 1}
    space = space_of(block=integer(1, 16384), unroll=integer(1, 16), layout=layouts, rate=rate)
    best = {
        n: min(filter(None, search(n, space, cost, 70).values())) for n in ("bayesian", "random")
    }
    assert best["bayesian"] < 1.3 < best["random"]


def test_a_careless_strategy_gets_no_invalid_or_repeated_point_measured():
    class Careless(Strategy):
        def suggest(self, history):
            return self.random.choice([(2,), (3,), (99,), ("two",), (2, 2)])

    space = space_of("a % 2 == 0", a=integer(1, 6))
    assert sorted(search(Careless, space, int, 10)) == [(2,), (4,), (6,)]


def test_an_empty_space_is_an_error():
    with pytest.raises(CkError, match="satisfies the constraints: a > b"):
        space_of("a > b", big=integer(1, 10**9), a=integer(1, 4), b=integer(4, 9)).check_not_empty()
    with pytest.raises(CkError, match="a has no possible value"):
        space_of(a=integer(5, 4))


@pytest.mark.parametrize("rule", ["a >", "len(a)", "typo > 1"])
def test_a_bad_constraint_is_named(rule):
    with pytest.raises(CkError, match="the constraint"):
        space_of(rule, a=integer(1, 4)).sample(Random(0))
