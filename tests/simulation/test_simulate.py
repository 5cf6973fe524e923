"""Every kind of law, against exact solutions."""

import numpy as np
import pytest
import sympy
import xarray as xr
from scipy.interpolate import NdBSpline, make_interp_spline
from scipy.special import j0

from symid.errors import InputError
from symid.simulation import Wall, simulate
from symid.symbolic.curves import spline_function
from symid.symbolic.parser import parse_equations, parse_expression
from symid.symbolic.scope import Scope

CIRCLE = np.arange(64) * 2 * np.pi / 64


def law(text, fields="u", space="x", expand=True, **curves):
    scope = Scope(tuple(fields), tuple(space))
    sides = [equation.split("=") for equation in text.split(";")]
    stated = [sympy.Eq(*(parse_expression(side, scope, curves) for side in pair)) for pair in sides]
    return [sympy.Eq(equation.lhs, equation.rhs.doit()) for equation in stated] if expand else stated


def field(function, **coords):
    mesh = np.meshgrid(*coords.values(), indexing="ij")
    return xr.DataArray(function(*mesh), coords=coords, dims=list(coords), name="u")


def spline(name, function, low, high, count=41):
    points = np.linspace(low, high, count)
    curve = make_interp_spline(points, function(points))
    return spline_function(name, NdBSpline((curve.t,), curve.c, 3))


def error(run, exact):
    assert run.status == "completed", run.reason
    assert run.u.shape == exact.shape
    return float(np.abs(run.u - exact).max() / np.abs(exact).max())


def soliton(t, x):
    return 2 / np.cosh(x - 4 * t) ** 2


@pytest.mark.parametrize(
    ("text", "solution"),
    [
        ("u_t = 0.3*u_xx - u_x", lambda t, x: np.exp(-1.2 * t) * np.sin(2 * (x - t))),
        ("u_t = sin(3*t)*u", lambda t, x: np.exp((1 - np.cos(3 * t)) / 3) * np.sin(x)),
        ("u_t = u_xx + (5*cos(5*t) + sin(5*t))*sin(x)", lambda t, x: np.sin(5 * t) * np.sin(x) + 0.1),
        ("u_t = 0.5*I*u_xx + I*Abs(u)**2*u", lambda t, x: 2 * np.exp(1j * (3 * x - 0.5 * t))),
        ("u_t = u_x**2 + u_xx", lambda t, x: np.log(2 + np.exp(-t) * np.cos(x))),
        (
            "u_t = convolve(exp(-4*x**2), u)",
            lambda t, x: np.exp(t * np.sqrt(np.pi / 4) / np.e) * np.cos(4 * x),
        ),
        ("u_t = u(x - 0.3) - u", lambda t, x: np.exp(1j * x + (np.exp(-0.3j) - 1) * t).real),
    ],
)
def test_periodic_laws_follow_exact_solutions_at_uneven_times(text, solution):
    exact = field(solution, t=np.array([0.5, 0.51, 1.2, 3.0]), x=CIRCLE)
    assert error(simulate(law(text), exact.isel(t=0), exact.t, periodic="x"), exact) < 5e-5


def test_kdv_soliton_keeps_its_shape_and_speed():
    exact = field(soliton, t=np.linspace(-1, 1, 5), x=np.linspace(-16, 16, 256, endpoint=False))
    assert error(simulate(law("u_t = -6*u*u_x - u_xxx"), exact.isel(t=0), exact.t), exact) < 2e-4


def test_a_soliton_leaves_a_cropped_view():
    exact = field(soliton, t=np.linspace(0, 1.5, 151), x=np.linspace(-4, 4, 80))
    run = simulate(law("u_t = -6*u*u_x - u_xxx"), exact, exact.t, tolerance=1e-5)
    assert error(run, exact) < 2e-3
    assert "edges follow the given frames" in run.notes


def test_a_named_stencil_accuracy_gives_the_lattice_rate():
    start, step = field(lambda x: np.sin(8 * x), x=CIRCLE), CIRCLE[1]
    run = simulate(law("u_t = u_xx"), start, [0.05], periodic="x", accuracy={"x": 2})
    assert np.allclose(run.u[0], start * np.exp(0.05 * (2 * np.cos(8 * step) - 2) / step**2))


@pytest.mark.parametrize("noise", [0, 0.002])
def test_a_spot_on_a_flat_background_meets_walls_and_does_not_wrap(noise):
    def spot(t, x, y):
        def images(s, centre):  # in no-flux walls at 0 and 12
            places = [sign * centre + 24 * turn for sign in (1, -1) for turn in (-1, 0, 1)]
            return sum(np.exp(-((s - place) ** 2) / (4 * t)) for place in places)

        return 0.1 + images(x, 4) * images(y, 7) / (4 * t)

    exact = field(spot, t=[0.25, 6], x=np.linspace(0, 12, 64), y=np.linspace(0, 12, 64))
    start = exact[0] + noise * np.random.default_rng(0).standard_normal(exact[0].shape)
    run = simulate(law("u_t = laplacian(u)", space="xy"), start, [6])
    assert error(run, exact[1:]) < 0.005
    assert "periodic" not in run.boundary
    assert "declare it periodic" in run.notes


def test_a_periodic_end_point_given_twice_comes_back():
    exact = field(lambda t, x: np.sin(x - t), t=np.array([0.0, 1.0]), x=np.linspace(0, 2 * np.pi, 33))
    assert error(simulate(law("u_t = -u_x"), exact.isel(t=0), exact.t, periodic="x"), exact) < 1e-9


@pytest.mark.parametrize(
    ("points", "boundary", "solution"),
    [
        (np.linspace(0, np.pi, 40), "neumann", lambda t, x: np.exp(-t) * np.cos(x)),
        ((np.arange(40) + 0.5) * np.pi / 40, "neumann", lambda t, x: np.exp(-t) * np.cos(x)),
        (
            np.linspace(0, np.pi, 40),
            {"x": (1, "dirichlet=3")},
            lambda t, x: 1 + 2 * x / np.pi + np.exp(-t) * np.sin(x),
        ),
        (
            np.linspace(0, np.pi, 40),
            {"x": ("dirichlet", "neumann=2")},
            lambda t, x: 2 * x + np.exp(-t / 4) * np.sin(x / 2),
        ),
        (
            (np.arange(40) + 40.5) * np.pi / 40,
            {"x": Wall("dirichlet", offset=0.5)},
            lambda t, x: np.exp(-t) * np.sin(x),
        ),
        (np.pi * np.linspace(0, 1, 60) ** 1.3, "neumann", lambda t, x: np.exp(-t) * np.cos(x)),
    ],
)
def test_walls(points, boundary, solution):
    exact = field(solution, t=np.array([0, 0.3, 2]), x=points)
    assert error(simulate(law("u_t = u_xx"), exact.isel(t=0), exact.t, boundary=boundary), exact) < 2e-5


def test_a_lone_frame_without_a_condition_gets_no_flux_walls_and_says_so():
    exact = field(lambda t, x: np.exp(-t) * np.cos(x), t=np.array([0.0, 1]), x=np.linspace(0, np.pi, 40))
    run = simulate(law("u_t = u_xx"), exact.isel(t=0), exact.t)
    assert error(run, exact) < 1e-5
    assert "no-flux walls were assumed" in run.notes
    assert run.boundary == "x: Neumann 0 on the end point"


def test_three_dimensions_with_mixed_axes():
    wall = np.linspace(0, np.pi, 20)
    exact = field(
        lambda t, x, y, z: np.exp(-3 * t) * np.sin(x) * np.cos(y) * np.sin(z) + 0 * t,
        t=np.array([0.0, 1.0]),
        x=CIRCLE[::2],
        y=wall,
        z=wall,
    )
    boundary = {"y": "neumann", "z": "dirichlet"}
    run = simulate(
        law("u_t = laplacian(u)", space="xyz"), exact.isel(t=0), exact.t, periodic="x", boundary=boundary
    )
    assert "Chebyshev" in run.method
    assert error(run, exact) < 2e-4


def test_a_coefficient_that_varies_in_space():
    exact = field(lambda t, r: np.exp(-t) * j0(r), t=np.linspace(0, 1, 21), r=np.linspace(0.5, 4, 40))
    assert error(simulate(law("u_t = u_rr + u_r/r", space="r"), exact, exact.t), exact) < 1e-5


def test_a_complex_field_between_walls():
    exact = field(
        lambda t, x: np.exp(-(1 + 2j) * t) * np.cos(x), t=np.array([0.0, 1]), x=np.linspace(0, np.pi, 80)
    )
    run = simulate(law("u_t = (1 + 2*I)*u_xx"), exact.isel(t=0), exact.t, boundary="neumann")
    assert error(run, exact) < 1e-5


def test_a_damped_wave_takes_its_velocity_from_frames_or_a_variable():
    equation, rate = law("u_tt = u_xx - 0.2*u_t"), -0.1 + 1j * np.sqrt(4 - 0.01)
    exact = field(lambda t, x: np.exp(rate * t + 2j * x).real, t=np.linspace(0, 3, 151), x=CIRCLE)
    assert error(simulate(equation, exact[:6], exact.t[5:]), exact[5:]) < 1e-4
    start = xr.Dataset({"u": exact[0], "u_t": ("x", (rate * np.exp(2j * CIRCLE)).real)})
    assert error(simulate(equation, start, exact.t[::50]), exact[::50]) < 1e-4
    assert "starts at zero" in simulate(equation, exact[0], [1.0]).notes


def test_a_system_and_an_input_field():
    times = np.linspace(0, 2, 41)
    u = field(lambda t, x: np.cos(t) * np.sin(x), t=times, x=CIRCLE)
    v = field(lambda t, x: -np.sin(t) * np.cos(x), t=times, x=CIRCLE).rename("v")
    data = xr.merge([u, v])
    assert error(simulate(law("u_t = -v_x; v_t = -u_x", "uv"), data.isel(t=0), times), u) < 1e-5
    driven = simulate(law("u_t = -v_x", "uv"), u[0], times[::20], inputs=v)
    assert error(driven, u[::20]) < 1e-5
    with pytest.raises(InputError, match="inputs= names 'w'"):
        simulate(law("u_t = -v_x", "uv"), u[0], times[::20], inputs=xr.Dataset({"v": v, "w": v}))
    with pytest.raises(InputError, match="inputs="):
        simulate(law("u_t = -v_x", "uv"), u[0], times)


@pytest.mark.parametrize("expand", [True, False])
def test_a_shock_moves_at_the_rankine_hugoniot_speed_without_ringing(expand):
    x = np.linspace(-1, 3, 201)
    for flux in ("u**2/2", "g(u)"):
        equation = law(f"u_t = -diff({flux}, x)", expand=expand, g=spline("g", lambda u: u**2 / 2, -1, 3))
        run = simulate(
            equation, field(lambda x: 2.0 * (x < 0.01), x=x), [2.0], boundary="neumann", tolerance=1e-4
        )
        assert np.interp(-1, -run.u[0].values, x) == pytest.approx(2.01, abs=0.01)
        assert np.abs(run.u - 1).max() < 1.01


@pytest.mark.parametrize(
    "right",
    ["2*u*u_xx + 2*u_x**2", "diff(u**2, x, 2)", "diff(D(u)*u_x, x)", "diff((u - 0.5)**2, x, 2) + u_xx"],
)
def test_a_porous_front_follows_barenblatt_and_survives_a_negative_speck(right):
    exact = field(
        lambda t, x: np.maximum(1 - x**2 / (12 * t ** (2 / 3)), 0) / t ** (1 / 3),
        t=np.array([1.0, 4.0]),
        x=np.linspace(-8, 8, 161),
    )
    start = exact[0].copy()
    start[5] = -0.002
    equation = law(f"u_t = {right}", expand=False, D=spline("D", lambda u: 2 * u, -1, 2))
    assert error(simulate(equation, start, exact.t, tolerance=1e-4), exact) < 0.02


@pytest.mark.parametrize("boundary", ["periodic", "neumann"])
@pytest.mark.parametrize(
    "text",
    [
        "u_t = -0.05*diff(u + u**3, x, 4); v_t = diff(u**2, x, 2)",
        "u_t = -0.05*diff(exp(u)*u_x, x, 3); v_t = diff(diff(sin(u), x, 2) + v, x, 2)",
    ],
)
def test_stated_fluxes_conserve_the_total_and_match_their_expansion(text, boundary):
    start = field(lambda x: 1 + 0.5 * np.cos(x), x=CIRCLE + CIRCLE[1] / 2)
    start = xr.Dataset({"u": start, "v": start})
    stated, expanded = (
        simulate(law(text, "uv", expand=expand), start, [0.5], boundary=boundary) for expand in (False, True)
    )
    assert [float(stated[name].mean()) for name in "uv"] == pytest.approx([1, 1], abs=1e-10)
    xr.testing.assert_allclose(stated, expanded, atol=1e-4)


def test_an_axis_that_wrapped_in_the_fit_wraps_if_its_ends_join():
    exact = field(lambda t, x: np.exp(8 * np.cos(x - t - np.pi)), t=np.array([0.0, 4.0]), x=CIRCLE)
    run = simulate(law("u_t = -u_x"), exact[0], exact.t, wraps=["x"])
    assert error(run, exact) < 1e-6
    assert "as in the record that was fitted" in run.notes
    assert "Neumann" in simulate(law("u_t = -u_x"), exact[0, :36], [0.1], wraps=["x"]).boundary


def test_splines_of_high_derivatives_do_not_make_a_run_stiff():
    curves = {"f": spline("f", lambda s: -s, -50, 50), "exp": spline("gamma", lambda s: 3 * s, -2, 2)}
    exact = field(lambda t, x: np.exp(2 * t) * np.sin(x), t=np.array([0.0, 1]), x=CIRCLE)
    equation = law("u_t = f(u_xxxx) + g(u)", f=curves["f"], g=curves["exp"])
    assert error(simulate(equation, exact[0], exact.t), exact) < 1e-4


def test_a_spline_kernel_ends_with_its_support():
    kernel = spline("K", lambda s: 1 - s**2, -1, 1)
    rate = 4 * (np.sin(1) - np.cos(1))
    exact = field(
        lambda t, x: np.exp(rate * t) * np.cos(x), t=np.linspace(0, 1, 21), x=np.arange(200) * np.pi / 100
    )
    equation = law("u_t = convolve(K(x), u)", K=kernel)
    assert error(simulate(equation, exact[0], exact.t), exact) < 1e-3
    assert error(simulate(equation, exact[:, :150], exact.t), exact[:, :150]) < 1e-3


def test_a_delay_without_space():
    equation, times = law("u_t = -u(t - 1)", space=""), np.linspace(0, 2, 9)
    run = simulate(equation, xr.DataArray(1.0), times)
    assert np.allclose(run.u, 1 - times + np.maximum(times - 1, 0) ** 2 / 2, atol=1e-4)
    assert "state is held" in run.notes


def test_a_delayed_pde_reads_its_history_between_frames():
    equation = law(f"u_t = u_xx + u - u(t - {np.pi / 2})")
    exact = field(lambda t, x: np.cos(t) * np.sin(x), t=np.arange(-20, 60) * 0.1, x=CIRCLE)
    assert error(simulate(equation, exact[:21], exact.t[20:]), exact[20:]) < 1e-4


def test_a_lattice_map_is_iterated_exactly():
    frames = [np.random.default_rng(0).random(20)] * 2
    for _ in range(10):
        now, before = frames[-1], frames[-2]
        frames.append(3 * now * (1 - now) + 0.1 * np.roll(now, 1) ** 2 + 0.05 * np.roll(before, -1))
    exact = xr.DataArray(frames, coords={"t": np.arange(12.0), "x": np.arange(20.0)})
    equation = law("u(t + 1) = 3*u*(1 - u) + 0.1*u(x - 1)**2 + 0.05*u(x + 1, t - 1)")
    assert error(simulate(equation, exact[:2], exact.t[1::2], periodic="x"), exact[1::2]) < 1e-12
    with pytest.raises(InputError, match="whole steps"):
        simulate(equation, exact[:2], [1.5], periodic="x")


def test_gaps_are_bridged_and_holes_stay_holes():
    exact = field(lambda t, x: np.exp(-t) * np.sin(x), t=np.linspace(0, 1, 21), x=CIRCLE)
    hole = abs(exact.x - 2) < 0.5
    data = exact.where(~hole).where(np.random.default_rng(0).random(exact.shape) > 0.05)
    run = simulate(law("u_t = u_xx"), data, exact.t, periodic="x")
    assert error(run, exact) < 5e-3
    assert run.u.where(hole, drop=True).isnull().all()
    assert run.u.where(abs(exact.x - 2) > 0.7, drop=True).notnull().all()


def test_leaving_the_supported_range_is_noted():
    run = simulate(law("u_t = u", space=""), xr.DataArray(1.0), np.arange(4.0), ranges={"u": (0, 5)})
    assert "u leaves the range 0 to 5 that the data supported at t = 2" in run.notes


@pytest.mark.parametrize("boundary", ["periodic", "neumann"])
@pytest.mark.parametrize(
    ("text", "cause", "frames"),
    [
        ("u_t = -u_xx", "ill-posed", 1),
        ("u_tt = -u_xx", "ill-posed", 1),
        ("u_t = (0.5 - u)*u_xx", "ill-posed", None),
        ("u_t = 0.01*u_xx + 0.9*u**2", "blows up", 3),
        ("u_t = sqrt(u)", "domain|number", 1),
    ],
)
def test_divergence_ends_with_its_cause_and_the_frames_so_far(text, cause, frames, boundary):
    run = simulate(
        law(text), field(np.cos, x=CIRCLE), np.arange(0, 5, 0.5), boundary=boundary, tolerance=1e-4
    )
    assert run.status == "diverged"
    assert any(word in run.reason for word in cause.split("|")), run.reason
    assert frames in (None, run.sizes["t"])
    assert np.isfinite(run.u).all()


def test_a_blow_up_through_a_tabulated_flux_is_a_divergence():
    equation = law(
        "u_t = diff(D(u)*u_x, x) + u**5", expand=False, D=spline("D", lambda u: 1e-3 + 0 * u, 0, 3)
    )
    run = simulate(equation, field(lambda x: 2 + np.cos(x), x=CIRCLE), [1.0], periodic="x", tolerance=1e-2)
    assert run.status == "diverged"


def test_a_state_of_zeros_stays_zero():
    run = simulate(law("u_t = u_xx + u - u**3"), field(np.zeros_like, x=CIRCLE), [1.0], periodic="x")
    assert run.status == "completed"
    assert not run.u.any()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("u_t = D*u_xx", {}, "D has no numerical value"),
        ("u_t = f(u)", {}, "unknown curve"),
        ("u_t = u*u_xxt**2", {}, "Only a constant times a derivative in space"),
        ("u_t = u_xx", {"t": [2, 1]}, "ascending"),
        ("u_t = u_xx", {"t": [-1]}, "before the initial frame"),
        ("u_t = u_xx", {"boundary": {"y": "neumann"}}, "space axes are: x"),
        ("u_t = u_xx", {"boundary": "robin"}, "Unknown boundary condition"),
        ("u_t = u_xx", {"boundary": "dirichlet=one"}, "needs a number"),
        ("u_t = u_xx", {"boundary": ("periodic", "neumann")}, "both ends"),
        ("u_t = u_xx", {"accuracy": {"x": 3}}, "even number"),
        ("u_t = u_xx", {"boundary": "robin", "periodic": "x"}, "Unknown boundary condition"),
        ("u_t = u_xx", {"boundary": "data=1"}, "takes no value"),
        ("u_t = u_xx", {"boundary": {"x": {"u": 0, "w": 1}}}, "names 'w', but the fields"),
        ("u_t = u_xx", {"accuracy": {"y": 2}}, "accuracy= names 'y'"),
        ("u_t = u_xx", {"accuracy": 2}, "accuracy= must be a mapping"),
        ("u_t = u_xx", {"ranges": {"w": (0, 1)}}, "ranges= names 'w'"),
        ("u_t = u_xx", {"ranges": (0, 1)}, "ranges= must be a mapping"),
        ("u_t = u_xx", {"ranges": {"u": 1}}, "two numbers"),
        ("u_t = u_xx", {"ranges": {"u": (1, 0)}}, "two numbers"),
        ("u_t = u_xx", {"forces": {"w": 0.1}}, "forces= names 'w'"),
        ("u_t = u_xx", {"forces": 0}, "forces= must be a mapping"),
        ("u_t = u_xx", {"forces": {"u": 0.1}}, "must be a Forcing"),
        ("u_t = u_xx", {"wraps": "y"}, "wraps= names 'y'"),
        ("u_t = u_xx", {"wraps": True}, "wraps= must name axes"),
        ("u_t = u_xx", {"initial": CIRCLE}, "xarray"),
        ("u_t = u_xx", {"initial": field(np.sin, y=CIRCLE)}, "need an axis x"),
        ("u_t = u_xx", {"initial": field(np.sin, x=CIRCLE) * np.nan}, "finite numbers"),
        ("u_t = u_xxxx", {"initial": field(np.sin, x=CIRCLE[:4])}, "at least 5 points"),
    ],
)
def test_bad_input_is_named(text, options, message):
    with pytest.raises(InputError, match=message):
        simulate(
            parse_equations(text, Scope(("u",), ("x",))),
            **{"initial": field(np.sin, x=CIRCLE), "t": [1], **options},
        )
