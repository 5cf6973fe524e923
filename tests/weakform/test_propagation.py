"""The noise that a Gram predicts, against Grams of sampled noise."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from symid import systems
from symid.observation.noise import Noise
from symid.observation.observations import Experiment
from symid.symbolic.canonical import canonical
from symid.symbolic.decomposition import libraries_from
from symid.symbolic.scope import Scope
from symid.weakform.assembler import Assembler
from symid.weakform.block import Block
from symid.weakform.design import requirements_of
from symid.weakform.evidence import WeakEvidence

WEIGHTS, SCOPE = {"u": 2.0}, Scope(("u",), ("x",))
STD, DRAWS = 0.05, 200
WHITE, BLURRED = (1.0,), tuple(np.array([1, 2, 1]) / np.sqrt(6))
LAW = {"a": -1.0, "D": 0.1, "c": 0.0}


@pytest.fixture(scope="module")
def clean():
    return systems.burgers(points=192, frames=81, duration=3)


def assembled(runs, correlation_filter=WHITE, ansatz="u_t = a*u*u_x + D*u_xx + c*u**3"):
    """The assembler, its dictionary, and the coefficients of the true law."""
    (library,) = libraries_from(canonical(ansatz, SCOPE), SCOPE)
    noise = {"u": Noise(STD**2, (WHITE, correlation_filter))}
    observations = Experiment.of(runs).remeasured(lambda measurement: replace(measurement, noise=noise))
    source = WeakEvidence(Assembler(observations, requirements_of([library], True, None)))
    dictionary = source.dictionary(library)
    law = dictionary.fixed.copy()
    for atom in dictionary.atoms:
        law[atom.column] -= atom.scale * LAW[dictionary.terms[atom.term].name]
    return source.assembler, dictionary, law


def noise_like(values, correlation_filter, random):
    return STD * ndimage.convolve1d(
        random.normal(size=values.shape), np.array(correlation_filter), axis=1, mode="wrap"
    )


def test_clean_columns_obey_the_law(clean):
    assembler, dictionary, law = assembled([clean])
    gram = assembler.gram(dictionary.features, WEIGHTS, None)
    assert gram.residual(law) < 1e-6 * gram.residual(dictionary.fixed)


@pytest.mark.parametrize(
    ("correlation_filter", "has_hole"),
    [(WHITE, False), (BLURRED, False), (WHITE, True)],
    ids=["white", "blurred", "hole"],
)
def test_predicted_noise_and_covariance_match_sampled_noise(correlation_filter, has_hole, clean):
    random = np.random.default_rng(0)
    if has_hole:
        clean = clean.where((abs(clean.x - 8) > 0.5) | (abs(clean.t - 1.5) > 0.3))
    assembler, dictionary, law = assembled(
        [clean + noise_like(clean.u, correlation_filter, random)], correlation_filter
    )
    gram, tile = assembler.gram(dictionary.features, WEIGHTS, law), assembler.runs[0].recording.pilot_tiles[0]

    def columns():
        fields = {"u": clean.u.values + noise_like(clean.u, correlation_filter, random)}
        return Block(replace(tile, fields=fields), assembler.designs[0]).columns(
            dictionary.features, WEIGHTS
        )[0]

    draws = np.array([columns() for _ in range(DRAWS)])
    errors = draws - draws.mean(axis=0)
    noise = np.einsum("dri,drj->ij", errors, errors) / (DRAWS - 1)
    sizes = np.sqrt(np.outer(np.diag(noise), np.diag(noise)))
    noisy = np.ix_(*[np.diag(gram.noise) > 0] * 2)
    assert np.abs((gram.noise - noise)[noisy] / sizes[noisy]).max() < 0.1

    moments = np.einsum("dri,dr->di", draws, draws @ law) - gram.noise @ law
    fitted = [atom.column for atom in dictionary.atoms]
    deviations = np.sqrt(np.diag(gram.covariance))[fitted]
    assert moments.std(axis=0)[fitted] == pytest.approx(deviations, rel=0.15)
    assert (np.abs(moments.mean(axis=0))[fitted] < 0.3 * deviations).all()


def test_the_grams_of_runs_add_up(clean):
    runs = [clean, clean.isel(x=slice(20, 120), t=slice(None, None, 2))]
    both, dictionary, law = assembled(runs)
    whole = both.gram(dictionary.features, WEIGHTS, law)
    first, second = (assembled([run])[0].gram(dictionary.features, WEIGHTS, law) for run in runs)
    assert whole.rows == first.rows + second.rows
    for name in ("data", "noise", "covariance"):
        assert getattr(whole, name) == pytest.approx(getattr(first, name) + getattr(second, name))
