"""Matrix products."""

import math

from ck import CkError
from ck_model.graph.movement import expand, reshape, transpose
from ck_model.graph.products import flip, matmul
from ck_model.graph.reductions import total
from ck_model.graph.values import Value
from ck_model.operators.registry import operator


@operator("MatMul")
def product(a: Value, b: Value) -> Value:
    return matmul(a, b)


@operator("Gemm")
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Value:
    y = matmul(flip(a) if transA else a, flip(b) if transB else b) * alpha
    return y if c is None else y + c * beta


@operator("Einsum")
def einsum(*values: Value, equation: str) -> Value:
    """From left to right, each pair as one batched product."""
    terms, wanted = _letters(equation, values)
    lengths: dict[str, int] = {}
    for value, term in zip(values, terms, strict=True):
        lengths |= {c: max(n, lengths.get(c, 1)) for c, n in zip(term, value.shape, strict=True)}

    def grouped(value: Value, term: str, *groups: str) -> Value:
        """With an axis for each group of letters, summed over those in none."""
        kept = "".join(groups)
        summed = [axis for axis, letter in enumerate(term) if letter not in kept]
        value = total(expand(value, map(lengths.__getitem__, term)), summed)
        value = transpose(value, [*map(term.index, kept), *summed])
        return reshape(value, (math.prod(map(lengths.__getitem__, group)) for group in groups))

    result, left = values[0], terms[0]
    for number, right in enumerate(terms[1:], 1):
        later = wanted + "".join(terms[number + 1 :])
        batch = "".join(c for c in left if c in right and c in later)
        depth = "".join(c for c in left if c in right and c not in later)
        rows = "".join(c for c in left if c not in right and c in later)
        columns = "".join(c for c in right if c not in left and c in later)
        a, b = (
            grouped(result, left, *batch, rows, depth),
            grouped(values[number], right, *batch, depth, columns),
        )
        left = batch + rows + columns
        result = reshape(matmul(a, b), map(lengths.__getitem__, left))
    return grouped(result, left, *wanted)


def _letters(equation: str, values: tuple[Value, ...]) -> tuple[list[str], str]:
    """Those of each input and of the result, with digits for the axes of an ellipsis."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    terms = [
        term.replace("...", "9876543210"[10 - (value.rank - len(term) + 3) :])
        for term, value in zip(given.split(","), values, strict=True)
    ]
    if any(len(set(term)) < len(term) for term in terms):
        raise CkError("it cannot take a diagonal")
    letters = "".join(terms)
    ellipsis = "".join(sorted(set(filter(str.isdigit, letters)), reverse=True))
    once = "".join(sorted(c for c in letters if c.isalpha() and letters.count(c) == 1))
    return terms, wanted.replace("...", ellipsis) if arrow else ellipsis + once
