import numpy as np
import pytest

from symid.inference.prior import FreeCurve, Prior
from symid.inference.selection import Selector

AT = np.linspace(-1, 1, 200)
DEGREE, CUBIC = 15, (0, 1, 2, 3)


def support_for(curve):
    """Columns: the target, Legendre polynomials, and two others, of which the first is in the target."""
    random = np.random.default_rng(0)
    others = random.normal(size=(len(AT), 2))
    target = curve + 5 * others[:, 0] + random.normal(size=len(AT))
    matrix = np.column_stack([target, np.polynomial.legendre.legvander(AT, DEGREE), others])
    unit = np.eye(matrix.shape[1])
    free = FreeCurve(unit[:, 1 : DEGREE + 2], np.maximum(np.arange(DEGREE + 1.0) - 2, 0), CUBIC, 40.0)
    prior = Prior(unit[0], unit[:, [1, 2, 3, 4, -2, -1]], np.full(6, 10.0), {0: free})
    return Selector(matrix, prior, lambda coefficients: 1.0).best(np.ones(6, bool), [0])


@pytest.mark.parametrize(("curve", "atoms"), [(0 * AT, (4,)), (20 * AT, (1, 4)), (20 * AT**3, (1, 3, 4))])
def test_a_polynomial_needs_no_free_curve(curve, atoms):
    support = support_for(curve)
    assert (support.atoms, support.curves) == (atoms, {})


def test_a_bend_that_no_atom_follows_frees_the_curve_as_far_as_needed():
    support = support_for(20 * np.polynomial.Legendre.basis(7)(AT) + 20 * AT)
    assert (support.atoms, support.curves) == ((4,), {0: 8})
    assert support.misfit == pytest.approx(len(AT), rel=0.25)


def test_four_terms_that_matter_only_together_are_found():
    random = np.random.default_rng(0)
    columns, true = random.normal(size=(200, 30)), [3, 11, 17, 28]
    columns[:, 28] = -columns[:, true[:3]].sum(axis=1) + 0.01 * random.normal(size=200)
    target = -1000 * columns[:, true].sum(axis=1) + random.normal(size=200)
    prior = Prior(np.eye(31)[0], np.eye(31)[:, 1:], np.full(30, 10.0), {})
    selector = Selector(np.column_stack([target, columns]), prior, lambda coefficients: 1.0)
    assert list(selector.best_short(np.ones(30, bool)).atoms) == true
    assert selector.best_short(np.zeros(30, bool)).atoms == ()
