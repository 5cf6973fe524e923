"""Each example is checked against the equation that it states."""

import inspect
from functools import partial

import numpy as np
import pytest
import sympy
import xarray as xr
from sympy.core.function import AppliedUndef

from symid import systems
from symid.errors import InputError
from symid.symbolic.curves import convolve
from symid.symbolic.parser import parse_equations
from symid.symbolic.scope import Scope

# Central weights for first and second derivatives in time, of accuracy 6.
TIME_WEIGHTS = {
    1: np.array([-1, 9, -45, 0, 45, -9, 1]) / 60,
    2: np.array([2, -27, 270, -490, 270, -27, 2]) / 180,
}
SHORT = {"duration": 0.5, "frames": 21}


def step_of(data, axis):
    return float(data[axis][1] - data[axis][0])


def differentiate(values, data, axis, order):
    index, step = list(data.u.dims).index(axis), step_of(data, axis)
    if axis == "t":
        return sum(w * np.roll(values, 3 - i, 0) for i, w in enumerate(TIME_WEIGHTS[order])) / step**order
    wavenumbers = 2 * np.pi * np.fft.fftfreq(data.sizes[axis], step)
    return np.moveaxis(
        np.fft.ifft((1j * wavenumbers) ** order * np.fft.fft(np.moveaxis(values, index, -1))), -1, index
    )


def five_point(values, data, axis, order):
    if axis == "t":
        return differentiate(values, data, axis, order)
    index = list(data.u.dims).index(axis)
    for _ in range(order // 2):
        padding = [(1, 1) if i == index else (0, 0) for i in range(values.ndim)]
        padded = np.pad(values, padding, mode="wrap" if data.periodic else "edge")
        values = np.diff(padded, 2, axis=index) / step_of(data, axis) ** 2
    return values


def evaluate(expression, data, derivative):
    """The values of a canonical expression on the data's grid. Shifts wrap around, in time too."""
    if isinstance(expression, AppliedUndef):
        axes = [*data.u.dims[1:], "t"]
        shifts = [float(at - sympy.Symbol(axis)) for at, axis in zip(expression.args, axes, strict=True)]
        cells = {axis: -round(shift / step_of(data, axis)) for axis, shift in zip(axes, shifts, strict=True)}
        return data[expression.name].roll(cells).values
    if isinstance(expression, sympy.Derivative):
        values = evaluate(expression.expr, data, derivative)
        for axis, order in expression.variable_count:
            values = derivative(values, data, axis.name, int(order))
        return values
    if isinstance(expression, convolve):
        count, step = data.sizes["x"], step_of(data, "x")
        kernel = sympy.lambdify(sympy.Symbol("x"), expression.args[0])(np.fft.fftfreq(count) * count * step)
        return (
            np.fft.ifft(np.fft.fft(kernel) * np.fft.fft(evaluate(expression.args[1], data, derivative)))
            * step
        )
    if expression.is_Symbol:
        return data[expression.name].broadcast_like(data.u).values
    parts = {
        p: sympy.Dummy() for p in expression.atoms(AppliedUndef, sympy.Derivative, convolve, sympy.Symbol)
    }
    flat = expression.xreplace(parts)
    parts = {part: dummy for part, dummy in parts.items() if flat.has(dummy)}
    values = [np.real_if_close(evaluate(part, data, derivative), tol=1e-6) for part in parts]
    return sympy.lambdify(list(parts.values()), flat)(*values)


def sides(data, derivative=differentiate):
    scope = Scope(tuple(data.data_vars), data.u.dims[1:])
    return [
        [evaluate(side, data, derivative) for side in e.args] for e in parse_equations(data.equation, scope)
    ]


def residual(data, frames=slice(3, -3), derivative=differentiate):
    pairs = sides(data, derivative)
    return max(np.linalg.norm((left - right)[frames]) / np.linalg.norm(left[frames]) for left, right in pairs)


EXAMPLES = [
    partial(systems.heat, dimensions=2, points=32, **SHORT),
    partial(systems.advection_diffusion, speed=-2.0, **SHORT),
    partial(systems.burgers, advection=0.7, **SHORT),
    partial(systems.kdv, dispersion=0.8, **SHORT),
    partial(systems.kuramoto_sivashinsky, antidiffusion=1.2, **SHORT),
    partial(systems.flame_front, hyperviscosity=1.5, **SHORT),
    partial(systems.damped_wave, **SHORT),
    partial(systems.fisher, rate=2.0, **SHORT),
    partial(systems.allen_cahn, dimensions=3, points=32, duration=0.2, frames=9),
    partial(systems.cahn_hilliard, dimensions=2, mobility=0.5, **SHORT),
    partial(systems.swift_hohenberg, k=0.9, **SHORT),
    partial(systems.reaction_diffusion, lambda u: -np.sin(2 * u), formula="-sin(2*u)", **SHORT),
    partial(systems.nonlinear_diffusion, lambda u: 0.1 + 0.1 * u**2, formula="0.1 + 0.1*u**2", duration=0.5),
    partial(systems.slope_driven_growth, np.cos, formula="cos(u_x)", **SHORT),
    partial(systems.fitzhugh_nagumo, **SHORT),
    partial(systems.gray_scott, duration=10.0, frames=11),
    partial(systems.lambda_omega, beta=2.0, **SHORT),
    partial(systems.nonlinear_schroedinger, **SHORT),
    partial(systems.ginzburg_landau, **SHORT),
    partial(systems.varying_speed, **SHORT),
    partial(systems.varying_rate, **SHORT),
    partial(systems.oscillating_source, **SHORT),
    partial(systems.steady_source, **SHORT),
    partial(systems.nonlocal_coupling, **SHORT),
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.func.__name__)
def test_an_example_obeys_its_equation(example):
    data = example()
    assert data.u.dims[0] == "t"
    assert data.periodic == ",".join(data.u.dims[1:])
    assert residual(data) < 1e-4


@pytest.mark.parametrize(("example", "delay"), [(systems.mackey_glass, 17), (systems.delayed_diffusion, 2)])
def test_a_delayed_example_obeys_its_equation(example, delay):
    assert residual(example(duration=3 * delay, frames=151), frames=slice(50, -3)) < 1e-4


def test_the_lattice_obeys_its_map():
    assert residual(systems.coupled_map_lattice(frames=20), frames=slice(-1)) < 1e-13


def test_baer_eiswirth_obeys_its_equation_on_five_points():
    data = systems.baer_eiswirth(points=48, spin_up=6.0, duration=0.2, frames=21)
    assert data.periodic == ""
    assert float(data.u.max()) > 0.9
    assert residual(data, derivative=five_point) < 1e-4


def test_the_frames_of_the_paper_are_euler_steps():
    data = systems.paper_swift_hohenberg(step=40)
    assert data.u.shape == (3, 100, 100)
    np.testing.assert_allclose(data.t, [39e-4, 40e-4, 41e-4])
    ((_, rate),) = sides(data, five_point)
    np.testing.assert_allclose(np.diff(data.u, axis=0) / 1e-4, rate[:2], atol=1e-8)


def test_an_example_shows_its_keywords_and_refuses_others():
    parameters = inspect.signature(systems.burgers).parameters
    assert list(parameters) == ["advection", "viscosity", "length", "points", "duration", "frames", "seed"]
    assert parameters["frames"].default == 151
    with pytest.raises(TypeError, match="length"):
        systems.varying_speed(length=3.0)


def test_a_seed_fixes_the_solution_at_any_resolution():
    coarse, fine = (systems.burgers(points=points, seed=3, **SHORT) for points in (128, 256))
    xr.testing.assert_allclose(coarse, fine.isel(x=slice(None, None, 2)), atol=1e-7)
    xr.testing.assert_identical(fine, systems.burgers(seed=3, **SHORT))
    assert not np.allclose(fine.u, systems.burgers(seed=4, **SHORT).u)


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (partial(systems.heat, dimensions=4), "dimensions"),
        (partial(systems.heat, points=2), "points"),
        (partial(systems.heat, frames=1), "frames"),
        (partial(systems.heat, duration=-1.0), "duration"),
        (partial(systems.heat, diffusivity=-1.0), "blew up"),
        (partial(systems.mackey_glass, delay=0), "delay"),
        (partial(systems.reaction_diffusion, np.log), "not finite"),
        (partial(systems.nonlinear_diffusion, np.negative), "positive"),
    ],
)
def test_bad_settings_are_refused(example, message):
    with pytest.raises(InputError, match=message):
        example()
