from functools import reduce

import numpy as np
import pytest

from symid.prediction.kronecker import Kronecker, apply, stacked


def dense(operator):
    return sum(reduce(np.kron, term) for term in operator.terms)


@pytest.mark.parametrize("seed", range(5))
def test_products_sums_and_transposes_equal_those_of_full_matrices(seed):
    random = np.random.default_rng(seed)
    rows, middle, columns = random.integers(1, 5, (3, 3))
    first, second, third = (
        Kronecker([[random.normal(size=shape) for shape in zip(*sizes, strict=True)]])
        for sizes in [(rows, middle), (rows, middle), (middle, columns)]
    )
    operator, vectors = (first + 2.5 * second) @ third, random.normal(size=(2, 3, columns.prod()))
    matrix = (dense(first) + 2.5 * dense(second)) @ dense(third)
    assert apply(operator, vectors) == pytest.approx(vectors @ matrix.T)
    assert apply(operator, vectors) @ operator == pytest.approx(vectors @ matrix.T @ matrix)


def test_stacked_operators_are_stacked_matrices():
    random = np.random.default_rng(0)
    parts = [Kronecker([[random.normal(size=shape) for shape in [(1, 2), (3, 4), (2, 2)]]]) for _ in range(3)]
    assert dense(stacked(parts)) == pytest.approx(np.vstack(list(map(dense, parts))))


def test_diagonal_blocks_act_as_their_full_matrix():
    random = np.random.default_rng(0)
    blocks, vectors = random.normal(size=(3, 3, 4)), random.normal(size=(5, 12))
    assert apply(blocks, vectors) == pytest.approx(
        vectors @ np.block([list(map(np.diag, r)) for r in blocks]).T
    )
