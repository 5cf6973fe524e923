"""The noise that a Gram predicts, against Grams of sampled noise."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from symid import systems
from symid.ansatz.canonical import canonical
from symid.ansatz.reading import problems_from
from symid.ansatz.scope import Scope
from symid.assembly.block import Block
from symid.assembly.demand import demand_of
from symid.assembly.layout import Layout
from symid.assembly.run import Run
from symid.assembly.survey import Survey
from symid.data.noise import Noise

AXES, SCOPE = ("t", "x"), Scope(("u",), ("x",))
STD, DRAWS = 0.05, 200
WHITE, BLURRED = (1.0,), tuple(np.array([1, 2, 1]) / np.sqrt(6))
LAW = {"a": -1.0, "D": 0.1, "c": 0.0}


@pytest.fixture(scope="module")
def clean():
    return systems.burgers(points=192, frames=81, duration=3)


def survey_of(runs, colour=WHITE, ansatz="u_t = a*u*u_x + D*u_xx + c*u**3"):
    """The survey, its layout, and the coefficients of the true law."""
    (problem,) = problems_from(canonical(ansatz, SCOPE), SCOPE)
    noise = {"u": Noise(STD**2, (WHITE, colour))}
    runs = [replace(Run.of(run, AXES, ()), noise=noise) for run in runs]
    survey = Survey(runs, demand_of([problem], AXES, True, None))
    layout = Layout(problem, survey)
    law = layout.fixed.copy()
    for atom in layout.atoms:
        law[atom.column] -= atom.scale * LAW[layout.terms[atom.term].name]
    return survey, layout, law


def noise_like(values, colour, random):
    return STD * ndimage.convolve1d(random.normal(size=values.shape), np.array(colour), axis=1, mode="wrap")


def test_clean_columns_obey_the_law(clean):
    survey, layout, law = survey_of([clean])
    gram = survey.gram(layout.features, layout.weights, None)
    assert gram.residual(law) < 1e-6 * gram.residual(layout.fixed)


@pytest.mark.parametrize(
    ("colour", "has_hole"),
    [(WHITE, False), (BLURRED, False), (WHITE, True)],
    ids=["white", "blurred", "hole"],
)
def test_predicted_noise_and_scatter_match_sampled_noise(colour, has_hole, clean):
    random = np.random.default_rng(0)
    if has_hole:
        clean = clean.where((abs(clean.x - 8) > 0.5) | (abs(clean.t - 1.5) > 0.3))
    survey, layout, law = survey_of([clean + noise_like(clean.u, colour, random)], colour)
    gram, grid = survey.gram(layout.features, layout.weights, law), survey.runs[0].read[0][0]

    def columns():
        fields = {"u": clean.u.values + noise_like(clean.u, colour, random)}
        return Block(grid, fields, survey.plans[0]).columns(layout.features, layout.weights)[0]

    draws = np.array([columns() for _ in range(DRAWS)])
    errors = draws - draws.mean(axis=0)
    noise = np.einsum("dri,drj->ij", errors, errors) / (DRAWS - 1)
    sizes = np.sqrt(np.outer(np.diag(noise), np.diag(noise)))
    noisy = np.ix_(*[np.diag(gram.noise) > 0] * 2)
    assert np.abs((gram.noise - noise)[noisy] / sizes[noisy]).max() < 0.1

    moments = np.einsum("dri,dr->di", draws, draws @ law) - gram.noise @ law
    fitted = [atom.column for atom in layout.atoms]
    deviations = np.sqrt(np.diag(gram.scatter))[fitted]
    assert moments.std(axis=0)[fitted] == pytest.approx(deviations, rel=0.15)
    assert (np.abs(moments.mean(axis=0))[fitted] < 0.3 * deviations).all()


def test_the_grams_of_runs_add_up(clean):
    runs = [clean, clean.isel(x=slice(20, 120), t=slice(None, None, 2))]
    both, layout, law = survey_of(runs)
    whole = both.gram(layout.features, layout.weights, law)
    first, second = (survey_of([run])[0].gram(layout.features, layout.weights, law) for run in runs)
    assert whole.rows == first.rows + second.rows
    for name in ("data", "noise", "scatter"):
        assert getattr(whole, name) == pytest.approx(getattr(first, name) + getattr(second, name))
