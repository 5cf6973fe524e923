import numpy as np

from symid.operators.least_squares import scaled_lstsq

DESIGN = np.random.default_rng(0).normal(size=(20, 3))


def test_the_solution_does_not_depend_on_the_units_of_the_columns():
    units, target = np.array([1e-18, 1.0, 1e12]), np.arange(20.0)
    assert np.allclose(scaled_lstsq(DESIGN * units, target) * units, np.linalg.lstsq(DESIGN, target)[0])


def test_several_complex_targets_are_solved_at_once():
    coefficients = np.array([[1, 2j], [3, 4], [5j, 6]])
    assert np.allclose(scaled_lstsq(DESIGN, DESIGN @ coefficients), coefficients)


def test_a_zero_column_gets_nothing_and_copies_share_evenly():
    column = DESIGN[:, 0]
    assert np.allclose(
        scaled_lstsq(np.column_stack([column, 0 * column, 10 * column]), column), [0.5, 0, 0.05]
    )


def test_no_columns_give_no_coefficients():
    assert scaled_lstsq(DESIGN[:, :0], np.ones(20)).shape == (0,)
