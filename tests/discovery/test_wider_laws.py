"""Conservative laws, curved geometry, control parameters, and a time derivative on the right."""

import numpy as np
import pytest
import xarray as xr

import symid
from symid import systems
from symid.systems import add_noise


@pytest.mark.parametrize(
    ("system", "printed"),
    [
        (systems.thin_film, "∇·(h**3*∇∇²h)"),
        (systems.benjamin_bona_mahony, "∇²u_t"),
        pytest.param(systems.keller_segel, "∇·(n*∇c)", marks=pytest.mark.long),
    ],
)
def test_the_search_grows_to_wider_laws(system, printed, error_of):
    clean = system()
    model = symid.discover(noisy := add_noise(clean, 0.02))
    assert error_of(model, clean) < 0.02 and printed in str(model)
    assert model.validate(noisy).status == "agrees"


@pytest.mark.parametrize(("dimensions", "geometry"), [(1, "cartesian"), (2, "polar"), (3, "spherical")])
def test_the_search_finds_what_a_radius_is(dimensions, geometry, error_of):
    clean = systems.radial_colony(dimensions=dimensions)
    model = symid.discover(noisy := add_noise(clean, 0.01))
    assert error_of(model, clean) < 0.02 and model.record.geometry == geometry
    assert model.validate(noisy).status == "agrees"


def test_a_declared_laplacian_along_a_radius_asks_for_the_geometry():
    data, ansatz = systems.radial_colony(), "u_t = D*laplacian(u) + f(u)"
    with pytest.raises(symid.InputError, match="geometry"):
        symid.discover(data, ansatz)
    assert symid.discover(data, ansatz, geometry="polar").parameters["D"] == pytest.approx(0.5, rel=0.005)


def test_latitude_and_longitude_are_on_a_sphere():
    data = add_noise(systems.heat_on_sphere(), 0.02)
    model = symid.discover(data, "u_t = D*laplacian(u)")
    assert model.parameters["D"] == pytest.approx(0.01, rel=0.01) and model.record.geometry == "sphere"
    assert model.validate(data).status == "agrees"


@pytest.mark.slow
def test_diffusion_is_found_on_a_noisy_sphere_with_no_ansatz():
    model = symid.discover(add_noise(systems.heat_on_sphere(), 0.02))
    (term,) = model.record.statements[0].terms
    assert (term.term, term.coefficient) == ("∇²u", pytest.approx(0.01, rel=0.01))


def decaying(diffusivity, rate, seed):
    """Exact modes of u_t = diffusivity*u_xx + rate*u."""
    grid = xr.Dataset(coords={"t": np.linspace(0, 2, 50), "x": np.arange(96) * 2 * np.pi / 96})
    phases = np.random.default_rng(seed).uniform(0, 6, 5)
    waves = [
        np.exp((rate - diffusivity * k**2) * grid.t) * np.cos(k * grid.x + p) for k, p in enumerate(phases, 1)
    ]
    return grid.assign(u=sum(waves))


@pytest.fixture(scope="module")
def pumped():
    return [add_noise(decaying(0.1, p - 1, seed), 0.02).assign(P=p) for seed, p in enumerate([0.6, 1.1, 1.5])]


def test_the_search_finds_how_a_coefficient_depends_on_a_control(pumped, error_of):
    model = symid.discover(pumped)
    assert error_of(model, "u_t = 0.1*u_xx + P*u - u") < 0.02
    true = decaying(0.1, 0.3, 7)
    run = model.simulate(true.isel(t=0), true.t.values, controls={"P": 1.3}, periodic="x")
    assert float(abs(run.u - true.u).max()) < 0.02


def test_a_declared_curve_of_a_control():
    runs = [
        add_noise(decaying(0.05 * p**2, 0, seed), 0.02).assign(P=p) for seed, p in enumerate([1, 1.5, 2, 2.5])
    ]
    (curve,) = symid.discover(runs, "u_t = D(P)*u_xx").record.equations[0].curves
    assert curve.value == pytest.approx(0.05 * np.array(curve.at) ** 2, rel=0.02)


def test_a_control_missing_from_one_run_is_named(pumped):
    with pytest.raises(symid.InputError, match="control P is missing from run 2"):
        symid.discover([pumped[0], pumped[1].drop_vars("P"), pumped[2]])
