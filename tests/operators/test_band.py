"""Banded matrices against the same matrices written out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from symid.operators.band import CACHED_NUMBERS, Band

quick = settings(max_examples=60, deadline=None, derandomize=True)
shapes = {"size": st.integers(3, 150), "stride": st.integers(1, 7), "periodic": st.booleans()}
widths, firsts = st.integers(1, 40), st.integers(-30, 10)


def written_out(size, stride, periodic, width, first, seed=0):
    """A random band, and its matrix as plain loops make it."""
    anchors = np.arange(0, size, stride)
    weights, matrix = (
        np.random.default_rng(seed).normal(size=(len(anchors), width)),
        np.zeros((len(anchors), size)),
    )
    for row, k in np.ndindex(weights.shape):
        column = anchors[row] + first + k
        weights[row, k] *= periodic or 0 <= column < size
        matrix[row, column % size] += weights[row, k]
    return Band(anchors, first, weights, size, periodic), matrix


@quick
@given(**shapes, width=widths, first=firsts, axis=st.integers(0, 2), unit=st.sampled_from([1, 1 + 2j]))
def test_a_band_acts_along_one_axis(size, stride, periodic, width, first, axis, unit):
    band, matrix = written_out(size, stride, periodic, width, first)
    values = unit * np.moveaxis(np.random.default_rng(1).normal(size=(size, 9, 7)), 0, axis)
    assert np.allclose(band.along(values, axis), np.apply_along_axis(matrix.dot, axis, values))


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("after", [(), (7,)])
def test_a_band_acts_on_more_values_than_the_cache_holds(periodic, after):
    band, matrix = written_out(150, 2, periodic, 9, -4)
    lines = int(2.5 * CACHED_NUMBERS / np.prod((150, *after)))
    values = np.random.default_rng(1).normal(size=(lines, 150, *after))
    assert np.allclose(band.along(values, 1), np.einsum("rs,ls...->lr...", matrix, values, optimize=True))


@quick
@given(**shapes, width=widths, first=firsts)
def test_products_and_transposes_are_those_of_the_matrices(size, stride, periodic, width, first):
    band, matrix = written_out(size, stride, periodic, width, first)
    square, square_matrix = written_out(size, 1, periodic, 4, -1, seed=1)
    assert np.allclose((band @ square).dense(), matrix @ square_matrix)
    points = np.arange(1, size, 3)
    assert np.allclose(band.transposed(points).along(np.eye(band.rows), 0), matrix[:, points].T)


@quick
@given(**shapes, width=widths, first=firsts, length=widths, shift=firsts)
def test_bands_after_stencils_multiply_entry_by_entry(size, stride, periodic, width, first, length, shift):
    band, matrix = written_out(size, stride, periodic, width, first)
    stencil, shifted = np.random.default_rng(2).normal(size=length), np.zeros((size, size))
    for row in range(size):
        if periodic or 0 <= row + shift <= size - length:
            np.add.at(shifted[row], (row + shift + np.arange(length)) % size, stencil)
    moved, unmoved = band.after_stencil(stencil, shift), band.after_stencil(np.ones(1), 0)
    assert np.allclose(moved.dense(), matrix @ shifted)
    columns, values = moved.times(unmoved)
    product = np.zeros(matrix.shape)
    np.add.at(product, (np.arange(band.rows)[:, None], columns), values)
    assert np.allclose(product, (matrix @ shifted) * matrix)
