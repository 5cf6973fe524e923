import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symid.latent.grid import DIFFERENTIATION, STAGES, Grid, Line
from symid.latent.law_rows import LawRows
from symid.latent.tridiagonal import Cholesky


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("order", range(5))
def test_derivatives_of_a_sine(order, periodic):
    line, points = Line(0, 2 * np.pi, 41, 2, periodic), np.linspace(0.5, 5, 30)
    derivative = line.at(points, order) @ np.sin(2 * line.nodes)
    np.testing.assert_allclose(derivative / 2**order, np.sin(2 * points + order * np.pi / 2), atol=1e-4)


@settings(deadline=None, max_examples=20)
@given(st.lists(st.floats(0.1, 3), min_size=1, max_size=5))
def test_a_cubic_in_time_is_exact_on_any_elements(durations):
    grid = Grid(np.cumsum([0, *durations]), [])
    np.testing.assert_allclose(grid.rate(grid.times**3), 3 * grid.times[1:] ** 2, atol=1e-8)
    assert grid.shares @ grid.times[1:] ** 2 == pytest.approx(sum(durations) ** 2 / 3)


@pytest.mark.parametrize("constant", [False, True])
def test_the_blocks_solve_the_dense_normal_equations(constant):
    random, grid, size = np.random.default_rng(0), Grid(np.array([0, 1, 1.5, 3]), []), 4
    levels = len(grid.times)
    parts = [random.normal(size=(1 if constant else levels, 3, size)) for _ in range(2)]
    local, mass = (np.broadcast_to(part, (levels, 3, size)) for part in parts)
    dense, weights = np.zeros((levels - 1, 3, levels, size)), random.uniform(1, 2, levels - 1)
    for row in range(levels - 1):
        element, stage = divmod(row, STAGES)
        dense[row, :, row + 1] += local[row + 1]
        for level, slope in enumerate(DIFFERENTIATION[stage] / grid.durations[element], STAGES * element):
            dense[row, :, level] += slope * mass[level]
    dense, columns = dense.reshape(-1, levels * size), random.normal(size=(levels - 1, 3, 2))
    rows, matrices = LawRows(grid, parts, weights), []
    for element in range(grid.elements):
        rows.add_gram(element, matrix := np.eye(4 * size).reshape(4, size, 4, size))
        matrices.append(matrix.reshape(4 * size, -1))
    factor = Cholesky(matrices)
    solution = factor.backward(factor.forward(rows.adjoint(columns).reshape(-1, 2)))
    weighted = dense.T * np.repeat(weights, 3)
    shared = np.diag(np.repeat(1 + np.isin(np.arange(levels), [3, 6]), size))
    np.testing.assert_allclose(
        solution, np.linalg.solve(weighted @ dense + shared, weighted @ columns.reshape(-1, 2)), atol=1e-8
    )
