from itertools import combinations

import numpy as np
import pytest

from symid.inference.subsets import SubsetSearch

ROWS, COLUMNS = 25, 9


def misfit_of(columns, target):
    columns = columns / np.linalg.norm(columns, axis=0)
    return np.sum((target - columns @ np.linalg.lstsq(columns, target)[0]) ** 2)


@pytest.mark.parametrize("seed", range(12))
def test_the_search_finds_what_brute_force_does(seed):
    """The columns are nearly collinear, as derivatives are, and on very different scales."""
    random = np.random.default_rng(seed)
    columns = random.normal(size=(ROWS, 3)) @ random.normal(size=(3, COLUMNS))
    columns += 0.1 * random.normal(size=columns.shape)
    target = 10 * columns[:, :4] @ random.normal(size=4) + random.normal(size=ROWS)
    columns *= 10 ** random.uniform(-6, 6, COLUMNS)
    costs, forced = random.uniform(3, 9, COLUMNS), random.normal(size=(ROWS, seed % 3))
    allowed = np.arange(COLUMNS) != seed
    scores = {
        subset: misfit_of(np.hstack([forced, columns[:, subset]]), target) + costs[list(subset)].sum()
        for size in range(COLUMNS + 1)
        for subset in combinations(np.flatnonzero(allowed).tolist(), size)
    }
    search = SubsetSearch(columns, target, costs, forced)
    best = search.best(allowed)
    assert best == min(scores, key=scores.get)
    assert search.score(best) == pytest.approx(scores[best])


def test_two_terms_that_almost_cancel_are_found_among_many():
    random = np.random.default_rng(0)
    columns = random.normal(size=(60, 40))
    columns[:, 31] = columns[:, 7] + 0.01 * random.normal(size=60)
    target = 1000 * (columns[:, 31] - columns[:, 7])
    search = SubsetSearch(columns, target, np.full(40, 10.0), np.zeros((60, 0)))
    assert search.best(np.ones(40, bool)) == (7, 31)


def test_of_two_equal_columns_the_cheaper_is_taken_and_an_empty_one_never():
    column = np.random.default_rng(0).normal(size=ROWS)
    columns = np.column_stack([column, 0 * column, 3 * column])
    search = SubsetSearch(columns, 10 * column, np.array([5.0, 1.0, 4.0]), np.zeros((ROWS, 0)))
    assert search.best(np.ones(3, bool)) == (2,)


@pytest.mark.parametrize("subset", [(), (1, 4, 6), (0, 2, 8)])
def test_polishing_records_the_least_squares_misfit_of_each_neighbour(subset):
    random = np.random.default_rng(0)
    columns, target = random.normal(size=(ROWS, COLUMNS)), random.normal(size=ROWS)
    columns[:, 8] = columns[:, 0] - columns[:, 2]
    search = SubsetSearch(columns, target, np.ones(COLUMNS), np.zeros((ROWS, 0)))
    search.polish(subset, np.ones(COLUMNS, bool))
    assert search.seen == pytest.approx({s: misfit_of(columns[:, s], target) for s in search.seen})
