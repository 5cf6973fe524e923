"""Exact solutions on a line, under light that has a gain for each frame."""

import numpy as np
import pytest
import xarray as xr

import symid
from symid.discovery.flicker import FlickerFitter, is_explained
from symid.evidence.problem import Problem
from symid.observation.observations import Observations

TRANSPORT = "c_t = D*c_xx - v*c_x - k*c"


def plume(seed, gains=None):
    """D = 0.05, v = 0.3 and k = 0.04, with four missing frames, and by default 1% of 1/f flicker."""
    random, x = np.random.default_rng(seed), np.linspace(0, 20, 128)
    t = np.cumsum(random.uniform(0.2, 0.4, 80))[:, None]
    pink = np.fft.irfft(np.fft.rfft(random.normal(size=80)) / np.sqrt(np.arange(41).clip(1)))[:, None]
    c = sum(
        height * np.sqrt(w / (w + 0.1 * t)) * np.exp(-((x - start - 0.3 * t) ** 2) / (2 * w + 0.2 * t))
        for height, start, w in ((1, 4, 0.3), (0.6, 8, 0.8))
    )
    c = c * np.exp(-0.04 * t) * (gains(t) if gains else 1 + 0.01 * (pink - pink.mean()) / pink.std())
    c += random.normal(0, 0.005, c.shape)
    c[30:34] = np.nan
    return xr.Dataset({"c": (("t", "x"), c)}, {"t": t.ravel(), "x": x})


def band(seed, decay=0.0):
    """Five pictures with D = 0.03 and 2% of flicker."""
    random, x, t = np.random.default_rng(seed), np.arange(60) / 4, 5 * 2.0 ** np.arange(5)[:, None]
    c = 20 + 200 * np.sqrt(0.5 / (0.5 + 0.06 * t)) * np.exp(-((x - 7) ** 2) / (1 + 0.12 * t))
    c = c * np.exp(-decay * t) * (1 + 0.02 * random.normal(size=t.shape)) + random.normal(size=c.shape)
    return xr.Dataset({"c": (("t", "x"), c)}, {"t": t.ravel(), "x": x})


def holds(model, **truth):
    return all(model.intervals[name][0] < value < model.intervals[name][1] for name, value in truth.items())


@pytest.mark.long
@pytest.mark.parametrize("decay", [0, 0.01])
def test_five_pictures_get_no_source_and_keep_a_true_decay(decay):
    model = symid.discover(band(2, decay))
    assert model.status == "identified" and set(model.terms) == {"c_xx", *["c"] * bool(decay)}
    assert holds(model, D=0.03) and (not decay or holds(model, k=decay))
    assert [effect.effect for effect in model.record.instrument] == ["flicker"]


@pytest.mark.slow
def test_slow_flicker_makes_no_quadratic_decay():
    best, other = symid.compare(plume(1), {"plain": TRANSPORT, "mixed": f"{TRANSPORT} - b*c**2"}).models
    assert best.name == "plain" and holds(best.model, D=0.05, v=0.3, k=0.04) and holds(other.model, b=0)
    assert best.model.record.instrument[0].size == pytest.approx(0.01, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("gains", [np.ones_like, lambda t: 1 + 0.02 * np.sin(t), lambda t: 1 + 2e-4 * t**2])
def test_a_rate_that_changes_smoothly_is_no_flicker(gains):
    assert not is_explained(FlickerFitter(Problem(Observations.of(plume(0, gains)), None)).fitted())
