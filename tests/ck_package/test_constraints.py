import pytest
from hypothesis import given
from hypothesis import strategies as st

from ck import CkError
from ck_package.recipes.constraints import check_constraints, holds

terms = st.recursive(
    st.sampled_from(["a", "b", "2", "0"]),
    lambda inner: st.tuples(
        inner, st.sampled_from(["+", "-", "*", "//", "%", "<", "=="]), inner
    ).map(lambda parts: f"({' '.join(parts)})"),
    max_leaves=6,
)


@given(
    terms, terms, st.sampled_from(["and", "or", "and not"]), st.integers(-4, 4), st.integers(-4, 4)
)
def test_a_constraint_means_what_it_means_in_python(left, right, joiner, a, b):
    constraint, values = f"{left} {joiner} {right}", {"a": a, "b": b}
    try:
        expected = bool(eval(constraint, dict(values)))
    except ZeroDivisionError:
        expected = False
    assert holds(constraint, values) == expected


@pytest.mark.parametrize("constraint", ["open('x')", "a.real", "[a][0]", "c > 1", "'x' * a", "a >"])
def test_anything_but_arithmetic_is_refused(constraint):
    with pytest.raises(CkError, match="cannot evaluate"):
        check_constraints("owner", [constraint], {"a": 1})


def test_a_huge_power_ends_at_once():
    assert not holds("9 ** 9 ** 9 ** 9 > 0", {})
