import numpy as np
import pytest
import xarray as xr

import symid
from symid import systems
from symid.systems import add_noise

NAVIER_STOKES = "V_t = -a*dot(V, grad(V)) + nu*laplacian(V) - b*V - grad(p); div(V) = 0"
VELOCITY = {"V": ["u", "v"]}


@pytest.fixture(scope="module")
def box():
    return systems.navier_stokes(points=64, modes=4, frames=41, duration=3)


@pytest.fixture(scope="module")
def view(box):
    return add_noise(box.isel(x=slice(44), y=slice(40)), 0.015)


@pytest.fixture(scope="module")
def model(view):
    return symid.discover(view)


def coefficients(model):
    return [term.coefficient for term in model.record.statements[0].terms]


def taylor_green(viscosity=0.05):
    """An exact solution, and its pressure."""
    t, x = np.linspace(0, 2, 21), np.arange(48) * 2 * np.pi / 48
    grid = xr.Dataset(coords={"t": t, "x": x, "y": x})
    decay = np.exp(-2 * viscosity * grid.t)
    flow = grid.assign(u=decay * np.sin(grid.x) * np.cos(grid.y), v=-decay * np.cos(grid.x) * np.sin(grid.y))
    return flow, decay**2 * (np.cos(2 * grid.x) + np.cos(2 * grid.y)) / 4


def test_a_cropped_flow_needs_no_options(model, view, error_of):
    assert error_of(model, view) < 0.02 and model.status == "identified"
    assert "(V·∇)V" in str(model) and "∇·V = 0" in str(model) and "taken as a flow" in str(model)
    assert r"\nabla" in model.latex()


def test_the_json_has_a_flow_in_components(model):
    record = model.to_dict()
    assert [equation["lhs"] for equation in record["equations"]] == ["u_t", "v_t"]
    assert "p_x" in record["equations"][0]["rhs"] and "v*u_y" in record["equations"][0]["rhs"]
    assert record["constraints"] == ["u_x + v_y = 0"]
    assert str(symid.Model.from_dict(record)) == str(model)


def test_a_flow_validates_with_edges_from_the_data_and_a_wrong_one_does_not(model, view):
    assert model.validate(view).status == "agrees"
    assert model.validate(view.assign_coords(t=1.5 * view.t)).status == "disagrees"


def test_a_flow_simulates_another_start(model):
    other = systems.navier_stokes(points=64, modes=4, frames=3, duration=1, seed=1)
    run = model.simulate(other.isel(t=0), other.t.values, periodic="x,y")
    assert float((run.u - other.u).std() / other.u.std()) < 0.01


def test_the_pressure_of_an_exact_solution_is_recovered(model):
    flow, pressure = taylor_green()
    assert float((model.pressure(flow) - pressure).std() / pressure.std()) < 0.02


@pytest.mark.parametrize(
    "changed",
    [
        lambda d: d.rename(x="y", y="x", u="v", v="u").pipe(lambda e: e.assign(u=-e.u).assign_coords(x=-e.x)),
        lambda d: d.assign(u=-d.u).assign_coords(x=-d.x),
    ],
    ids=["rotated", "mirrored"],
)
def test_the_frame_does_not_matter(model, view, changed):
    assert coefficients(symid.discover(changed(view))) == pytest.approx(coefficients(model), rel=5e-3)


def test_rows_that_run_downward_flip_no_sign_in_silence(model, view):
    image = symid.discover(view.assign_coords(y=-view.y))
    assert coefficients(image) == pytest.approx(coefficients(model), rel=5e-3)
    assert "v is counted against the axis y" in str(image)


def test_a_declared_flow_has_its_own_names(view):
    fitted = symid.discover(view, NAVIER_STOKES, vectors=VELOCITY).parameters
    assert fitted == pytest.approx({"a": 1, "nu": 0.02, "b": 0.1}, rel=0.03)


@pytest.mark.slow
def test_tiles_and_dask_change_nothing(box):
    noisy = add_noise(box, 0.05)
    alone, chunked = (
        symid.discover(symid.Experiment.of(data, tile_points=40_000), NAVIER_STOKES, vectors=VELOCITY)
        for data in (noisy, noisy.chunk(t=10))
    )
    assert chunked.parameters == pytest.approx(alone.parameters, rel=1e-9)
    assert alone.parameters["nu"] == pytest.approx(0.02, rel=0.03)


@pytest.mark.long
def test_two_species_called_u_and_v_stay_two_species():
    assert not symid.discover(add_noise(systems.lambda_omega(), 0.02)).scope.vectors


@pytest.mark.slow
@pytest.mark.parametrize("system", [systems.shallow_water, systems.toner_tu])
def test_declared_vectors_get_isotropic_terms(system, error_of):
    clean = system(points=48, frames=41, duration=2)
    assert error_of(symid.discover(add_noise(clean, 0.05), vectors=VELOCITY), clean) < 0.03


def test_a_steady_force_of_unknown_shape_is_eliminated_and_recovered():
    grid = taylor_green()[0].drop_vars(["u", "v"])
    forced = np.sin(2 * grid.y) + 0 * grid.x
    # Parallel shear is not advected, so each of its modes relaxes by itself.
    u = forced * (1 - np.exp(-0.4 * grid.t)) + np.exp(-0.1 * grid.t) * np.cos(grid.y)
    flow = add_noise(grid.assign(u=u, v=0.3 + 0 * u), 0.002)
    ansatz = "V_t = nu*laplacian(V) + F(x, y) - grad(p); div(V) = 0"
    model = symid.discover(flow, ansatz, vectors=VELOCITY, periodic="x,y")
    assert model.parameters["nu"] == pytest.approx(0.1, rel=0.02)
    force = next(iter(model.force(flow).values()))
    assert float((force - 0.4 * forced).std()) < 0.02


@pytest.mark.long
def test_scattered_samples_give_the_viscosity(box):
    table = add_noise(box, 0.01).to_dataframe().sample(5000, random_state=0).reset_index()
    model = symid.discover(table, NAVIER_STOKES, vectors=VELOCITY)
    assert model.parameters["nu"] == pytest.approx(0.02, rel=0.03)
    assert model.validate(table).status == "agrees"


@pytest.mark.parametrize(
    ("ansatz", "vectors", "words"),
    [
        ("V_t = a*V + b*u", VELOCITY, "adds a (vector to a scalar|scalar to a vector)"),
        ("V_t = nu*laplacian(V) - grad(p)", VELOCITY, r"Add div\(V\) = 0"),
        ("V_t = a*V", {"V": ["u", "w"]}, "needs the field w"),
        ("V_t = a*V", {"V": ["u"]}, "a field for each of the axes x, y"),
        ("V_t = a*V; u_x - u_y = 0", VELOCITY, "Cannot use the constraint"),
    ],
)
def test_faults_are_named(view, ansatz, vectors, words):
    with pytest.raises(symid.InputError, match=words):
        symid.discover(view, ansatz, vectors=vectors)


def test_an_image_that_is_mirrored_in_x_keeps_the_sign_of_advection(view, model):
    mirrored = symid.discover(view.isel(x=slice(None, None, -1)).assign_coords(x=view.x.values))
    assert mirrored.record.vectors["V"].signs == [-1, 1]
    assert coefficients(mirrored) == pytest.approx(coefficients(model), rel=0.02)


@pytest.mark.long
def test_a_forecast_that_the_cap_on_work_cuts_short_has_not_diverged():
    flow = systems.navier_stokes(points=128, frames=80, viscosity=-0.1, hyperviscosity=0.005, drag=0.2)
    model = symid.discover(systems.add_noise(flow.isel(x=slice(96), y=slice(96)), 0.02, seed=0))
    assert model.status == "identified"
